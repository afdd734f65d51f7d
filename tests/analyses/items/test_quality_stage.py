"""Item analysis of a study, and the stage that stores it."""

import re

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.analyses.items.stage import Quality
from groupscore.data.published import Published
from groupscore.engine.local import LocalDataset
from groupscore.quality.items.sections import Sections
from numpy.testing import assert_allclose
from support.item_studies import FAST, HARDER_FOR_MALES, MISKEYED, faulty_study
from support.studies import Simulated

BOOKLETS = pd.DataFrame({"booklet": [1, 1, 2, 2, 3, 3], "block": [1, 2, 3, 1, 2, 3], "position": [1, 2] * 3})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    made = faulty_study(tmp_path_factory.mktemp("quality"))
    made.study(FAST).run()
    return made


@pytest.fixture
def study(made):
    return made.study(FAST)


def replicated(study, students, statistic):
    """A statistic of a weighted frame, and its jackknife error."""
    weights = study.export("weights").drop(columns="id")
    full, *others = (statistic(students.assign(weight=weights[name])) for name in weights)
    return full, np.sqrt(((np.array(others) - full) ** 2).sum(axis=0))


def test_a_run_stores_what_it_finds(study):
    statistics, fit, dif = (study.export(name) for name in ("item_statistics", "item_fit", "item_dif"))
    assert statistics[statistics["flag"].str.contains("wrong key")]["item"].tolist() == [MISKEYED]
    assert fit["item"][fit["rmsd"].idxmax()] == MISKEYED and "misfit" in fit["flag"][fit["rmsd"].idxmax()]
    assert set(dif["variable"]) == {"sex", "group"}
    assert dif.query("variable == 'sex' and flag.str.contains('large')")["item"].tolist() == [HARDER_FOR_MALES]
    for stored, asked in (
        (statistics, study.reliability("items")),
        (fit, study.fit()),
        (dif, study.dif(["sex", "group"])),
    ):
        assert_allclose(stored[(numbers := asked.select_dtypes("number")).columns].astype(float), numbers, atol=1e-9)
    pd.testing.assert_frame_equal(study.export("item_curves").drop(columns="group"), study.fit("curves"))


def test_a_study_gives_what_its_file_gives(made, study):
    for show in ("test", "items"):
        ours, plain = (
            study.reliability(show, by="sex"),
            groupscore.reliability(made.students, show, by="sex", items=made.items),
        )
        numbers = plain.select_dtypes("number").drop(columns="se", errors="ignore")
        assert_allclose(ours[numbers.columns], numbers, atol=1e-9)
    prior = {"prior": (0, 1), "scale": (250, 50)}
    ours, plain = study.score("map", **prior), groupscore.score(made.students, "map", items=made.items, **prior)
    assert_allclose(ours[["number", "geometry_se"]], plain[["number", "geometry_se"]], atol=1e-4)


def test_errors_are_those_of_the_replicates(made, study):
    block = made.items.query("block == 1")["item"].tolist()
    item = made.items.query("block == 1 and max_score == 1")["item"].iloc[0]
    subscale = made.items.set_index("item")["subscale"]
    alike = [name for name in block if subscale[name] == subscale[item]]

    def delta_and_alpha(students):
        met = students.dropna(subset=item)
        weight, total = met["weight"].to_numpy(), met[alike].sum(axis=1).astype(int)
        table = np.zeros((total.max() + 1, 2, 2))
        np.add.at(table, (total, met["sex"] - 1, met[item].astype(int)), weight)
        share = 1 / np.maximum(table.sum(axis=(1, 2)), 1e-9)
        odds = (table[:, 0, 1] * table[:, 1, 0]) @ share / ((table[:, 0, 0] * table[:, 1, 1]) @ share)
        matrix = np.cov(met[block].T, aweights=weight)
        return np.array([-2.35 * np.log(odds), 8 / 7 * (1 - np.trace(matrix) / matrix.sum())])

    wanted, errors = replicated(study, made.students[[*block, "sex"]], delta_and_alpha)
    delta = study.dif("sex", per="block").set_index("item").loc[item]
    alpha = study.reliability().query("statistic == 'alpha'").iloc[0]
    assert_allclose([delta["plain_estimate"], alpha["estimate"]], wanted)
    assert_allclose([delta["plain_se"], alpha["se"]], errors, rtol=0.03)


def test_positions(made, study):
    block = made.items.query("block == 1")

    def later_less_first(students):
        met = (students[students["booklet"] == booklet] for booklet in (1, 2))
        first, later = (np.average(each[block["item"]].sum(axis=1), weights=each["weight"]) for each in met)
        return 100 * (later - first) / block["max_score"].sum()

    found = study.reliability("positions", booklets=BOOKLETS).query(
        "block == '1' and position == 2 and term == 'correct'"
    )
    wanted, error = replicated(study, made.students[[*block["item"], "booklet"]], later_less_first)
    assert found["difference"].item() == pytest.approx(wanted)
    assert found["difference_se"].item() == pytest.approx(error, rel=0.02)
    with pytest.raises(InputError, match=r"met block 3, but .* does not have it"):
        study.reliability("positions", booklets=BOOKLETS[:-1])


def test_scores_follow_the_truth_on_the_reporting_scale(made, study):
    found, truth = study.score("wle"), 250 + 50 * made.assessment.theta
    assert found["id"].tolist() == made.students["student"].tolist()
    assert_allclose(found["composite"], (found["number"] + found["geometry"]) / 2)
    assert ((found["number"] - truth[:, 0]) / found["number_se"]).std() == pytest.approx(1, abs=0.12)
    assert study.score(where={"sex": "Male"})["id"].tolist() == made.students.query("sex == 2")["student"].tolist()
    assert set(study.information("reliability")["section"]) == {"1+2", "1+3", "2+3"}


def test_the_simulation_finds_both_faults(study):
    found = study.fit("simulation", by="sex", replications=30).query("sex == 2 and flag != ''")
    assert found["item"][found.query("statistic == 'item_rest'")["z"].idxmin()] == MISKEYED
    assert HARDER_FOR_MALES in set(found.query("statistic == 'mean' and z < 0")["item"])


def test_small_groups_are_withheld(made):
    study = made.study(FAST | {"reporting": {"suppress": True, "min_students": 200}})
    calls = study.reliability(by="group"), study.reliability("items", by="group"), study.fit(by="group")
    for found, column in zip((*calls, study.dif("group")), ("estimate", "mean", "rmsd", "estimate"), strict=True):
        small = found["group"] == 4 if "group" in found else found["focal"] == "4"
        assert found[column][small].isna().all() and found["flag"][small].str.startswith("suppressed").all()
        assert found[column][~small].notna().any()
    assert 4 not in set(study.fit("curves", by="group")["group"])


def test_a_group_in_one_school_has_no_error_and_few_schools_are_withheld(made, study):
    chosen = {"where": {"school": [1, 2]}}
    for found in (study.dif("school", **chosen), study.reliability(by="school", **chosen)):
        assert found["estimate"].notna().any() and found["se"].isna().all()
        assert set(found["flag"]) == {"no standard error: all students are in one school"}
    strict = made.study(FAST | {"reporting": {"suppress": True, "min_students": 0, "min_schools": 3}})
    found = strict.reliability("options", **chosen)
    assert found[["students", "percent"]].isna().all(axis=None) and set(found["flag"]) == {
        "suppressed: fewer than 3 schools"
    }


@pytest.mark.slow
def test_the_stage_is_repeated_only_for_its_own_inputs(tmp_path):
    made = Simulated(tmp_path, students=300, strata=6)

    def ran(changes):
        stages = made.study(FAST | changes).run()
        return stages["stage"][stages["status"] == "ran"].tolist()

    assert ran({"quality.enabled": False}) == ["ingest", "calibrate", "condition"]
    assert [ran({}), ran({"seed": 2}), ran({"quality.dif": []})] == [["quality"], ["condition"], ["quality"]]
    with pytest.raises(InputError, match="no groups to compare"):
        made.study(FAST).export("item_dif")
    with pytest.raises(InputError, match="no variable 'sax'"):
        ran({"quality.dif": "sax"})


@pytest.mark.slow
def test_a_tiny_sample_with_omits_and_calibration_groups_still_has_its_tables(tmp_path):
    made = Simulated(tmp_path, students=90)
    frame = made.students.assign(weight=lambda rows: rows["weight"] * (rows.index > 0))
    frame.loc[1, made.items["item"]] = frame.loc[1, made.items["item"]] * 0 + 9
    settings = {"design": {"method": "srs", "weight": "weight"}, "scoring.codes.omitted": 9, "conditioning.main": []}
    study = made.study(
        FAST | settings | {"quality.dif": ["sex", "resources"], "calibration.groups": "sex"}, students=frame
    )
    study.run()
    assert set(study.export("item_dif")["variable"]) == {"sex"}
    assert set(study.dif(["group", "resources"])["category"]) == {""}
    assert set(study.export("item_fit")["group"]) == {"all", "sex=1", "sex=2"}
    omitted = study.export("item_statistics").query("percent_omitted > 0")
    weight = frame["weight"].to_numpy()[:, None] * frame[omitted["item"]].notna()
    assert len(omitted) == 16
    assert_allclose(omitted["mean"], (frame[omitted["item"]].replace(9, 0) * weight).sum() / weight.sum())


def test_data_past_a_limit_leave_a_reason_and_the_run_goes_on(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("groupscore.analyses.items.stage._MOST_ITEMS", 3)
    study = Simulated(tmp_path, students=300, strata=6).study(FAST)
    study.run()
    assert study.runs()["status"].tolist() == ["current"] and "no item statistics" in caplog.text
    with pytest.raises(InputError, match=r"no item_fit\. There are 8 items in one section"):
        study.export("item_fit")


def test_the_stage_takes_two_passes_and_the_same_dif_from_three(made, study, monkeypatch):
    passes, take = [], LocalDataset.sum
    monkeypatch.setattr(LocalDataset, "sum", lambda *arguments: passes.append(1) or take(*arguments))
    run = Published.of(study, "calibrate")
    early = Quality(study.settings)._tables(run, {})["item_dif"]
    assert len(passes) == 2
    monkeypatch.setattr("groupscore.analyses.items.matching._MOST_EARLY_CELLS", 1000)
    late = Quality(study.settings)._tables(run, {})["item_dif"]
    assert len(passes) == 5
    pd.testing.assert_frame_equal(early.to_pandas(), late.to_pandas())


def test_a_fault_of_our_own_is_not_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr("groupscore.analyses.items.stage.ResponseData", lambda *_, **__: int("fault"))
    with pytest.raises(ValueError, match="fault"):
        Simulated(tmp_path, students=90, strata=6).study(FAST).run()


@pytest.mark.slow
def test_a_group_that_is_erased_leaves_no_name_in_the_stored_tables(tmp_path):
    made = Simulated(tmp_path, students=300, strata=6)
    frame = made.students.assign(home=["Aviary"] * 40 + ["Barn", "Croft"] * 130, wing=["Zoo"] * 40 + ["Main"] * 260)
    keys = FAST | {"quality.dif": ["home", "wing", "sex"], "calibration.groups": "home"}
    study = made.study(keys, students=frame)
    study.run()
    assert "home=Aviary" in set(study.export("item_fit")["group"]) and "Zoo" in set(study.export("item_dif")["focal"])
    study.erase(frame["student"][:40].tolist())
    for file in (tmp_path / "lake").glob("item_*/**/*.parquet"):
        assert "_delta_log" in file.parts or not re.search("Aviary|Zoo", pd.read_parquet(file).to_csv())
    study = made.study(keys, students=frame)
    assert set(study.export("item_fit")["group"]) == {"all", "home=Barn", "home=Croft"}
    assert set(study.export("item_dif")["variable"]) == {"sex"}


def test_a_spark_dataframe_gives_the_same(made, spark):
    """The stage on Spark is compared with the local one among the engines' tests."""
    scores = made.students.filter(regex="item00[1-8]").dropna()[:200]
    on_spark = groupscore.reliability(spark.createDataFrame(scores), "items")
    pd.testing.assert_frame_equal(on_spark, groupscore.reliability(scores, "items"), atol=1e-9)


def test_stored_dif_outlives_a_block_that_one_group_lacks(tmp_path):
    made = Simulated(tmp_path, students=900, strata=6)
    block, students = made.items.query("block == 1")["item"].tolist(), made.students
    students.loc[students["sex"] == 2, block] = np.nan
    study = made.study(FAST | {"quality.dif": ["sex"]}, students=students)
    study.run()
    stored = study.export("item_dif")
    assert stored["estimate"].isna().equals(stored["item"].isin(block))
    without = groupscore.dif(students, "sex", items=made.items.query("block != 1"), per="form")
    assert_allclose(stored["estimate"].dropna(), without["estimate"])


@pytest.mark.parametrize("name", ["item_fit", "item_dif"])
def test_the_lake_keeps_the_column_names_of_its_format(study, name):
    stored = study.lake.small(name, Published.of(study, "quality").stages["quality"]).to_pandas()
    exported = study.export(name)
    assert "p_unadjusted" not in stored and "p_adjusted" not in exported
    assert_allclose(exported[["p_unadjusted", "p"]], stored[["p", "p_adjusted"]])
    assert (exported["p"] > exported["p_unadjusted"]).any() and not (exported["p"] < exported["p_unadjusted"]).any()


def test_blocks_gathered_from_many_forms_give_what_the_forms_own_sheets_do(study, monkeypatch):
    def tables():
        return study.reliability("items", per="block"), study.fit(per="block"), study.dif("sex", per="block")

    expected, gathered, real = tables(), [], Sections.gathered
    monkeypatch.setattr("groupscore.analyses.items.response_data._MOST_FORMS", 1)
    monkeypatch.setattr("groupscore.quality.items.sections._MOST_GATHERED", 700)
    monkeypatch.setattr(Sections, "gathered", lambda *arguments: gathered.append(1) or real(*arguments))
    for found, wanted in zip(tables(), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, atol=1e-9)
    assert len(gathered) >= 4
