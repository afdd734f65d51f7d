"""Trend tables, against simulated truth and hand calculations from the cycles' own tables."""

import io
import runpy

import numpy as np
import pandas as pd
import pytest
import yaml
from groupscore import InputError, Study
from groupscore.simulation.cycles import CyclePlan
from scipy import stats
from support.cycles import LOOSE, QUICK, SimulatedTrend
from support.shared import ROOT, shared
from support.studies import command


def test_the_base_regains_its_published_mean_and_sd(three):
    base = three.study(cycle=2015)
    for score, published in yaml.safe_load(three.file.read_text())["trend"]["published"].items():
        for statistic in ("mean", "sd"):
            assert base.estimate(score, statistic)["estimate"].item() == pytest.approx(published[statistic], abs=1e-6)


def test_changes_cover_the_truth_and_planted_drift_is_split(three):
    study = three.study()
    changes = study.trend("composite")
    assert list(zip(changes["cycle"], changes["against"], strict=True)) == [
        ("2018", "2015"),
        ("2021", "2015"),
        ("2021", "2018"),
    ]
    for row in changes.itertuples():
        assert row.estimate == pytest.approx(three.true_mean(row.cycle) - three.true_mean(row.against), abs=3)
        assert 0.3 < row.link_error < 3 and row.se**2 == pytest.approx(row.se_a**2 + row.se_b**2 + row.link_error**2)
    split = study.drift().query("split")
    assert split[["cycle", "item"]].to_numpy().tolist() == [["2018", "item014"], ["2021", "item021"]]
    items = [study.cycle(name).export("items").set_index("item") for name in three.cycles]
    assert items[1].loc["item014", "b"] - items[0].loc["item014", "b"] == pytest.approx(0.8, abs=0.25)
    assert len({tuple(each.loc["item020", ["a", "b", "b_se"]]) for each in items}) == 1


def test_every_reader_sees_a_cycle_on_the_trend_scale(three, capsys):
    study, row = three.study(), three.study().trend("composite", a={"sex": 1}, b={"sex": 2}).iloc[0]
    middle = study.cycle(2018)
    assert middle.gap("composite", a={"sex": 1}, b={"sex": 2})["estimate"].item() == pytest.approx(row["estimate_a"])
    assert middle.regress("composite ~ sex")["estimate"][1] == pytest.approx(-row["estimate_a"])
    assert middle.export("scores").filter(like="composite").to_numpy().mean() == pytest.approx(
        three.true_mean("2018"), abs=3
    )
    assert len(middle.export("item_statistics")) >= 24
    code, out, error = command(capsys, "estimate", three.file, "--score", "composite", "--format", "csv")
    assert code == 0 and "Reading 2021, the latest cycle" in error
    assert "study.cycle(NAME)" in error and "Cycle: 2021." in error
    assert "Cycle: 2018." in str(middle.estimate("composite", by="sex").contrast("a - b", a={"sex": 1}, b={"sex": 2}))
    assert "Cycle: " not in str(middle.trend("composite"))
    assert pd.read_csv(io.StringIO(out))["estimate"].item() == pytest.approx(three.true_mean("2021"), abs=3)
    code, out, _ = command(
        capsys, "trend", three.file, "--score", "number", "--against", "2015", "--by", "sex", "--format", "csv"
    )
    assert code == 0 and pd.read_csv(io.StringIO(out))["against"].tolist() == [2015] * 4


def test_a_stated_link_error_moves_only_what_a_shift_moves(three):
    study, pair = three.study({"trend.link_error": {"composite": {"2015-2018": 4}}}), {"against": "previous"}
    assert study.trend("composite", by="sex", **pair)["link_error"][:2].tolist() == pytest.approx([4, 4])
    assert study.trend("composite", "percentile", at=90, **pair)["link_error"][0] == pytest.approx(4)
    assert study.trend("composite", "sd", **pair)["link_error"][0] == 0
    assert study.trend("composite", a={"sex": 1}, b="all", **pair)["link_error"][0] == 0
    assert study.trend("resources", **pair)["link_error"][0] == 0
    above = study.trend("composite", "levels", **pair).query("term == 'At or above Proficient'").iloc[0]
    density = (stats.norm.pdf(275, 250, 49) + stats.norm.pdf(275, 265, 54)) / 2
    assert above["link_error"] == pytest.approx(100 * density * 4, rel=0.1)


def test_an_estimated_link_moves_a_gap_as_it_moves_the_sd(three):
    study = three.study()
    sd, gap = study.trend("number", "sd").iloc[0], study.trend("number", a={"group": 1}, b={"group": 3}).iloc[0]
    assert gap["link_error"] / gap["estimate_a"] == pytest.approx(sd["link_error"] / sd["estimate_a"])


@pytest.fixture(scope="module")
def turkey(tmp_path_factory):
    lake = tmp_path_factory.mktemp("turkey") / "lake"
    files = {f"cycles.{year}.students": shared(f"data/international/pisa{year}_tur.csv.gz") for year in (2015, 2018)}

    def study(overrides=None):
        return Study.load(ROOT / "conf/trend/pisa-turkiye.yaml", files | {"lake": lake} | (overrides or {}))

    study().run()
    return study


def pisa_mean(year, subject):
    """And its variance, by Fay's replicates and Rubin's rules."""
    rows = pd.read_csv(shared(f"data/international/pisa{year}_tur.csv.gz"))
    weights = rows[["W_FSTUWT", *rows.filter(like="W_FSTURWT")]].to_numpy()
    means = weights.T @ rows.filter(regex=rf"PV\d+{subject}").to_numpy() / weights.sum(axis=0)[:, None]
    return means[0].mean(), ((means[1:] - means[0]) ** 2).sum(axis=0).mean() / 20 + 1.1 * means[0].var(ddof=1)


def test_a_pisa_change_by_hand(turkey):
    (before, after), variances = zip(*(pisa_mean(year, "READ") for year in (2015, 2018)), strict=True)
    change = turkey().trend("reading").iloc[0]
    assert [change["estimate"], change["se"] ** 2] == pytest.approx([after - before, sum(variances) + 3.93**2])
    by_sex = turkey().trend("math", by="ST004D01T")
    assert by_sex["p"].tolist() == pytest.approx(stats.false_discovery_control(by_sex["p_unadjusted"]))


def test_the_published_link_error_is_named_and_a_stated_one_wins(turkey):
    published = turkey().trend("math")
    assert published["link_error"][0] == pytest.approx(2.33)
    assert "PISA 2018 Results" in published.attrs["variance"]
    assert turkey({"trend.link_error": {"math": 1}}).trend("math")["link_error"][0] == pytest.approx(1)


def test_a_pisa_trend_needs_its_link_error(turkey, tmp_path):
    (tmp_path / "pisa.yaml").write_text("like: pisa\nscores: {math: {link_errors: null}}")
    without = turkey({"preset": tmp_path / "pisa.yaml", "lake": tmp_path / "lake"})
    without.run()
    with pytest.raises(InputError, match=r"need their link error.*math between 2015 and 2018"):
        without.trend("math")
    gap = without.trend("math", a={"ST004D01T": 1}, b={"ST004D01T": 2}).iloc[0]
    assert gap["se"] == pytest.approx(np.hypot(gap["se_a"], gap["se_b"]))
    with pytest.raises(InputError, match=r"'maths' is no score or pair of cycles. Did you mean 'math'"):
        turkey({"trend.link_error": {"maths": 2}}).trend("math")


def scored_study(folder, frames, **keys):
    cycles = {name: {"students": frame} for name, frame in frames.items()}
    study = Study({"cycles": cycles, "design": {"method": "srs"}, "scores": {"s": "pv*"}} | keys, folder=folder)
    study.run()
    return study


def test_cells_are_matched_by_code_and_an_average_counts_the_link_once(tmp_path):
    random = np.random.default_rng(1)
    frames = {
        year: pd.DataFrame({"country": np.repeat(countries, 50), "pv1": random.normal(year, 10, 150)})
        for year, countries in ((2010, ["B", "C", "D"]), (2005, ["A", "B", "C"]))
    }
    study = scored_study(tmp_path, frames, design={"method": "srs", "independent": "country"}, trend={"link_error": 3})
    rows = study.trend("s", by="country").set_index("country")
    later, earlier = (each.groupby("country")["pv1"] for each in frames.values())
    pd.testing.assert_series_equal(rows["estimate"].sort_index(), later.mean() - earlier.mean(), check_names=False)
    assert rows.loc["B", "se"] == pytest.approx(np.sqrt(later.sem()["B"] ** 2 + earlier.sem()["B"] ** 2 + 9))
    assert rows["flag"].to_dict() == {"B": "", "C": "", "D": "no students (2005)", "A": "no students (2010)"}
    assert study.trend("s", where={"country": ["B", "C"]}, pool="average")["link_error"].item() == pytest.approx(3)


def test_a_bridge_carries_the_scale_to_items_that_all_changed(tmp_path):
    """From 2021 on, a new mode makes every item harder; 2018 and 2021 are samples of one population."""
    mode = dict.fromkeys(range(12), 0.5)
    plans = [CyclePlan(700), CyclePlan(700, 0.2), CyclePlan(700, 0.2, 1, mode), CyclePlan(700, 0.6, 1, mode)]
    trend = SimulatedTrend(tmp_path, plans, 12)
    study = trend.study({"trend.bridges": {2021: 2018}})
    study.run()
    rows = study.trend("number").set_index(["cycle", "against"])
    assert rows.loc[("2021", "2018"), "estimate"] == pytest.approx(0, abs=1e-6)  # draws have seven digits
    assert "the bridge fixes this difference" in rows.loc[("2021", "2018"), "flag"]
    assert study.trend("number", "sd", against="previous")["estimate"][1] == pytest.approx(
        0, abs=1e-6
    )  # draws have seven digits
    across, before, after = (rows.loc[pair] for pair in (("2024", "2015"), ("2018", "2015"), ("2024", "2021")))
    assert across["estimate"] == pytest.approx(30, abs=2 * across["se"])
    # The later change is measured in a unit that the bridge and the earlier link have made a little uncertain.
    assert 1 < across["se"] / np.hypot(before["se"], after["se"]) < 1.1
    assert rows.loc[("2021", "2015"), "se"] == pytest.approx(before["se"], rel=0.01)


def test_a_cycle_with_scores_joins_through_its_stated_error(two):
    scores = pd.DataFrame({"pv1": np.linspace(150, 330, 200)})
    older = {"students": scores, "design": {"method": "srs"}, "scores": {"number": "pv*"}}
    study = two.study({"cycles.2012": older, "trend.link_error": {"2012-2015": 2}})
    assert study.run().query("status == 'ran'")["stage"].tolist() == ["ingest", "trend"]
    first, whole, second = study.trend("number")["link_error"]
    assert first == pytest.approx(2) and whole == pytest.approx(np.hypot(2, second))
    with pytest.raises(InputError, match="Nothing ties number in cycle 2015 to the scores of 2012"):
        two.study({"cycles.2012": older, "trend.published": None}).run()


def test_the_bridge_example_recovers_the_change(tmp_path):
    runpy.run_path(str(ROOT / "conf/trend/simulate.py"))["write"](tmp_path, students=300)
    file = tmp_path / "bridge.yaml"
    file.write_text((ROOT / "conf/trend/bridge.yaml").read_text())
    study = Study.load(file, QUICK | LOOSE | {"conditioning.plausible_values": 2, "conditioning.components": "none"})
    study.run()
    whole = study.trend("composite", against="2015").iloc[-1]
    assert whole["estimate"] == pytest.approx(15, abs=2.5 * whole["se"])
