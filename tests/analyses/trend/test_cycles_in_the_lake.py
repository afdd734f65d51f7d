"""Refreshing, history, erasure and bad input in a study of several cycles."""

import pandas as pd
import pytest
from groupscore import GateError, InputError, Study
from groupscore.lake.cycle import CycleLake
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.pipeline.cycles.plan import Plan
from support.cycles import QUICK
from support.studies import command, snapshot


def edit(file, change):
    read, write = (pd.read_csv, "to_csv") if file.suffix == ".csv" else (pd.read_parquet, "to_parquet")
    getattr(change(read(file)), write)(file, index=False)


def ids(study, cycle):
    return set(study.cycle(cycle).export("scores")["id"])


def test_a_refresh_with_nothing_new_writes_nothing(two):
    before = snapshot(two.folder)
    assert set(two.study().run()["status"]) == {"skipped"}
    assert snapshot(two.folder) == before


def test_new_published_figures_are_a_run_to_compare_roll_back_and_prune(two):
    tables = {"tables": [{"score": "number"}]}
    two.study(tables).run()
    first = two.study().trend("number")
    study = two.study(tables | {"trend.published": {"mean": 500, "sd": 100}})
    assert set(study.run().query("status == 'skipped'")["stage"]) == {"ingest", "calibrate"}
    assert study.trend("number")["estimate_b"].item() == pytest.approx(500)
    assert study.diff().set_index("cycle").loc["2015", "after"] == pytest.approx(500)
    assert study.diff(show="inputs")["input"].tolist() == ["setting trend"]
    pd.testing.assert_frame_equal(two.study(run=2).trend("number"), first)
    assert study.rollback()["students"].tolist() == [700] * 4
    with pytest.raises(GateError, match="rolled back"):
        study.run()
    assert study.prune(1, now=True)["status"].tolist() == ["pruned"] * 3 + ["current"]
    assert len(list(two.folder.glob("lake/plausible_values/fingerprint=*/*/*.parquet"))) == 2
    pd.testing.assert_frame_equal(two.study().trend("number"), first)
    assert len(two.study().drift()) == 8


def test_a_later_base_and_reordered_items_give_the_same_change_in_its_own_units(two):
    before = two.study().trend("number").iloc[0]
    sd = two.study(cycle=2018).estimate("number", "sd")["estimate"].item()
    edit(
        two.folder / "2018/items.csv",
        lambda items: items[::-1].assign(item=items["item"].str.upper()),
    )
    study = two.study({"trend.base": 2018, "trend.published": {"mean": 0, "sd": 2 * sd}})
    study.run()
    after = study.trend("number").iloc[0]
    assert after["estimate_a"] == pytest.approx(0, abs=1e-6)  # draws have seven digits
    assert after["estimate"] == pytest.approx(2 * before["estimate"], rel=0.02)
    # The link's stretch now acts on the other cycle's mean, so its error is a little different.
    assert after["se"] == pytest.approx(2 * before["se"], rel=0.1)


GIVEN = {"trend.published": None, "calibration.parameters": "given"}


def test_cycles_on_one_bank_are_tested_for_drift_and_others_keep_their_own_scales(two):
    edit(two.folder / "2018/students.parquet", lambda rows: rows.assign(item007=rows.item007 * (rows.index % 3 == 0)))
    study = two.study(GIVEN)
    study.run()
    change = study.trend("number").iloc[0]
    assert study.drift().query("split")[["cycle", "item"]].to_numpy().tolist() == [["2018", "item007"]]
    assert change["estimate_a"] == pytest.approx(two.true_mean("2018"), abs=4) and change["link_error"] > 0
    edit(two.folder / "2018/scales.csv", lambda scales: scales.assign(location=240))
    assert not Plan(two.study(GIVEN).cycles).together
    edit(two.folder / "2015/scales.csv", lambda scales: scales.assign(location=240))
    assert Plan(two.study(GIVEN).cycles).together
    edit(two.folder / "2018/items.csv", lambda items: items.assign(b=items.b + 0.2))
    study = two.study(GIVEN)
    assert study.run().query("status == 'ran' and stage == 'calibrate'")["cycle"].tolist() == ["2015", "2018"]
    assert study.trend("number")["link_error"].item() == 0


def test_another_cycle_is_another_sample_to_link_scores(_two):
    earlier, later = (_two.study(cycle=name) for name in (2015, 2018))
    sds = [each.estimate("number", "sd")["estimate"].item() for each in (earlier, later)]
    found = earlier.link_scores("number", "number", target_study=later)
    assert found["estimate"][0] == pytest.approx(sds[1] / sds[0], rel=0.01) and found["se"][0] > 0.03


def test_one_cycles_failed_gate_holds_back_all(two):
    edit(two.folder / "2018/students.parquet", lambda rows: rows[:200])
    with pytest.raises(GateError, match="in cycle 2018, the students of all went from 300 to 200"):
        two.study({"gates.max_sample_change": 0.1}).run()
    assert two.study().trend("number")["n_a"].item() == 300


def test_erasure_reaches_every_cycle_and_spares_a_namesake(two):
    study = two.study()
    with pytest.raises(InputError, match="is in the cycles 2015, 2018, so nobody was erased"):
        study.erase(7)
    assert study.erase(7, where={"cycle": 2015})["students"].item() == 1
    with pytest.raises(InputError, match="is in the cycles 2015, 2018"):
        study.erase(7)
    assert study.erase(8, where={"cycle": [2015, 2018]})["students"].item() == 2
    assert study.erase(350)["students"].item() == 1
    for refresh in (lambda: None, study.run):
        refresh()
        assert set(range(1, 401)) - ids(study, 2015) == {7, 8, 350}
        assert set(range(1, 301)) - ids(study, 2018) == {8}


def test_a_student_erased_before_the_study_became_a_cycle_stays_out(two):
    alone = Study.load(two.folder / "2015/study.yaml", QUICK, lake=two.folder / "new")
    alone.ingest()
    alone.erase(350)
    with pytest.raises(InputError, match="shares_erasures"):
        two.study(lake=two.folder / "new").ingest()
    study = two.study({"shares_erasures": True}, lake=two.folder / "new")
    study.ingest()
    assert 350 not in set(study.cycle(2015).export("weights")["id"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trend.base": 2012}, "no cycle '2012' .trend.base.. Choose from: 2015, 2018"),
        ({"trend.bas": 2015}, "Did you mean 'base'"),
        ({"trend.bridges": {2015: 2018}}, "2015 needs `items`, and must come after 2018"),
        ({"trend.published": {"reading": {"mean": 1, "sd": 1}}}, "trend.published has reading, but the scale needs"),
        ({"trend.published.number.sd": 0}, "published.number.sd: Input should be greater than 0"),
        ({"trend.drift.split": "item099"}, "no cycle has the item 'item099'"),
        ({"trend.link_error": {"2015-2019": 1}}, "Did you mean '2015-2018'"),
        ({"trend.published": None, "calibration.origin": None}, "Nothing ties number in cycle 2015 to the constants"),
        ({"trend.published": None, "trend.base": 2018}, "A new scale has its origin in 2015"),
        ({"cycles.2018": "absent.yaml"}, "Cannot read .*absent.yaml"),
        ({"cycles.2019.seed": 2}, "Cannot set cycles.2019.seed: there is no such cycle"),
        ({"cycles": ["a.yaml"]}, "`cycles` gives each cycle's study file"),
        ({"cycles.2018.design.weight": "wait"}, "Cycle 2018: .*'wait'"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(_two, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        _two.study(overrides, lake=tmp_path / "new").run()
    assert not (tmp_path / "new").exists()


def test_items_that_do_not_match_are_named(two, capsys):
    edit(two.folder / "2018/items.csv", lambda items: items.replace({"model": {"2PL": "Rasch"}}))
    code, _, error = command(capsys, "run", two.file)
    assert code == 2 and "is 2PL in number in cycle 2015, but Rasch in number in cycle 2018" in error


def test_a_score_of_a_common_item_need_be_earned_in_one_cycle_only(two):
    edit(two.folder / "2018/students.parquet", lambda rows: rows.assign(item007=0 * rows.item007))
    study = two.study()
    study.calibrate()
    assert study.drift().set_index("item").loc["item007", "flag"].startswith("kept: a split would leave")
    message = "Cycle 201.: the responses, column 'item007': everybody got this item wrong"
    for overrides in ({"trend.drift.split": "item007"}, {"cycles": {2018: "2018/study.yaml"}}):
        with pytest.raises(InputError, match=message):
            two.study(overrides).calibrate()
    edit(two.folder / "2015/students.parquet", lambda rows: rows.assign(item007=0 * rows.item007))
    with pytest.raises(InputError, match=message):
        two.study().calibrate()


def test_a_weak_link_is_flagged_and_a_broken_one_refused(two, caplog):
    common = [f"item{number:03d}" for number in range(5, 13)]
    study = two.study({"trend.drift.split": common[3:]})
    study.run()
    assert caplog.text.count("Weakly linked to cycle 2015") == 1
    assert study.trend("number")["flag"].item() == "weak link: 3 common items of number"
    with pytest.raises(InputError, match="links cycle 2018 to cycle 2015"):
        two.study({"trend.drift.split": common}).run()


def test_spark_calibrates_cycles_as_the_local_engine_does(_two, spark, monkeypatch):
    """The stage alone, with few passes, and with its tables caught before they are written."""
    loose, written = GIVEN | {"calibration.tolerance": 0.05}, []
    monkeypatch.setattr(Lake, "write_small", lambda _lake, _name, table, _fingerprint: written.append(table))
    run = _two.study().whole_lake.published()[0]
    for study in (_two.study(loose, spark=spark), _two.study(loose)):
        ingests = {
            name: Ingested(CycleLake(study.whole_lake, name), record)
            for name, record in run.in_each_cycle("ingest").items()
        }
        Plan(study.cycles).together["2015"].run(ingests)
        study.whole_lake.engine.release()
    for found, expected in zip(written[:6], written[6:], strict=True):
        pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), atol=1e-4, rtol=1e-3)
