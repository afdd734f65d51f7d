"""Students who come after a run are scored under its items and population models."""

import json
import runpy
import shutil

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError, Study
from support.shared import ROOT
from support.studies import Simulated, command

QUICK = {"calibration": {"parameters": "given"}, "quality.enabled": False, "tables": []}
QUICK |= {"conditioning.plausible_values": 5}


def ran(simulated, keys=None, **data):
    study = simulated.study(QUICK | (keys or {}), **data)
    study.run()
    return study


def assert_as_stored(study, students, scope=()):
    """The lake keeps single precision."""
    names = ["id", *scope]
    scored = study.score(students=students).set_index(names)
    stored = study.export("posteriors").merge(study.export("scores"), on=names).set_index(names)
    assert list(scored.columns) == [*stored.columns, "flag"]
    pd.testing.assert_frame_equal(scored[stored.columns], stored.loc[scored.index], atol=2e-3, rtol=0)
    return scored


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """One state has few schools, and so an effect for each. The other takes the schoolmates' means."""
    simulated = Simulated(tmp_path_factory.mktemp("late"), students=2000, jurisdictions=2, strata=20)
    students = simulated.students
    many = students["state"] == 1
    simulated.students = students[many | students["school"].isin(students["school"][~many].unique()[:16])]
    simulated.students.to_parquet(simulated.folder / "students.parquet")
    study = ran(simulated)
    assert study.export("models")["school_effects"].tolist() == ["schoolmates", "fixed"]
    return simulated, study


def test_students_of_the_run_get_what_it_stored_in_any_company(states):
    simulated, study = states
    assert (assert_as_stored(study, simulated.students, ["state"])["flag"] == "").all()
    few = simulated.students.sample(7, random_state=1).drop(columns=["weight", "stratum", "unit"])
    assert assert_as_stored(study, few.rename(columns=str.upper), ["state"]).reset_index()["id"].tolist() == [
        *few["student"]
    ]


def test_the_command_reads_a_file_and_writes_one(states, tmp_path, capsys):
    simulated, study = states
    simulated.students.head(30).to_csv(tmp_path / "late.csv", index=False)
    arguments = ["score", simulated.file, "--students", tmp_path / "late.csv", "--out", tmp_path / "scored.csv"]
    keys = [word for name, value in QUICK.items() for word in ("--set", f"{name}={json.dumps(value)}")]
    assert command(capsys, *arguments, *keys)[0] == 0
    expected = study.export("posteriors")["composite_mean"].head(30)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored.csv")["composite_mean"], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(state=[1, 3]), r"column 'state', row 2: the run has no such jurisdiction.*1, 2"),
        (lambda rows: rows.assign(sex=[1, 7]), r"column 'sex', row 2: no student of the run has '7'"),
        (lambda rows: rows.assign(sex="Female"), r"column 'sex', row 1: .* is not a number"),
        (lambda rows: rows.assign(item001=[0, 8]), r"column 'item001', row 2: the response code '8' is not declared"),
        (lambda rows: rows.drop(columns=["school", "group"]), r"has no column group, school"),
        (
            lambda rows: rows.rename(columns={"item002": "itme002"}),
            r"no column for the item item002, but has 'itme002'",
        ),
        (lambda rows: rows.filter(regex="^(?!item)"), r"no column for the item item001"),
    ],
)
def test_bad_records_are_refused(states, change, message):
    simulated, study = states
    with pytest.raises(InputError, match=message):
        study.score(students=change(simulated.students.head(2)))


def test_a_block_under_other_names_is_refused_and_one_left_empty_was_not_presented(states):
    simulated, study = states
    block = simulated.items.query("block == block.iloc[0]")["item"].tolist()
    with pytest.raises(InputError, match=f"no column for the item {block[0]}.*leave its cells empty"):
        study.score(students=simulated.students.rename(columns={name: f"Q{name[-2:]}" for name in block}))
    without = simulated.students[simulated.students[block].isna().all(axis=1)].head(5)
    assert len(assert_as_stored(study, without.assign(**dict.fromkeys(block)), ["state"])) == 5


def test_options_of_individual_scores_are_refused(states):
    with pytest.raises(InputError, match="--method does not go with --students"):
        states[1].score("wle", students=states[0].students)


def test_a_value_that_the_model_did_not_see_counts_as_the_average(states):
    simulated, study = states
    blank = simulated.students.head(1).assign(student=-1, **dict.fromkeys(simulated.items["item"], np.nan))
    scored = study.score(students=pd.concat([blank.assign(group=code) for code in (1, 2, 3, 4, np.nan)]))
    assert scored["flag"].tolist() == [*["no responses"] * 4, "no responses; new value of group"]
    own = simulated.students.query("state == 1")
    shares = own.groupby("group")["weight"].sum() / own["weight"].sum()
    means = scored["composite_mean"].to_numpy()
    assert np.ptp(means[:4]) > 10 and means[4] == pytest.approx(means[:4] @ shares, abs=1)


def test_a_number_far_outside_the_run_counts_as_the_average(states):
    simulated, study = states
    own, student = simulated.students.query("state == 1"), simulated.students.head(1).assign(student=-1)
    mean, top = np.average(own["resources"], weights=own["weight"]), simulated.students["resources"].max()
    scored = study.score(students=pd.concat([student.assign(resources=each) for each in (mean, 999, -99, top + 1)]))
    assert scored["flag"].tolist() == ["", *["new value of resources"] * 2, ""]
    means = scored["composite_mean"].to_numpy()
    assert means[1:3] == pytest.approx(means[0], abs=1) and means[3] > means[0] + 3


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Three fifths of 240 very different schools are in the run, and a short test leaves much to the model."""
    plan = {"students": 4800, "school_size": 20, "items": 9, "subscales": 1, "school_variance": 0.5, "questions": 0}
    simulated = Simulated(tmp_path_factory.mktemp("schools"), **plan)
    students = simulated.students.assign(truth=250 + 50 * simulated.assessment.theta[:, 0])
    is_late = (students["school"] % 5 < 2) | (students.index % 20 < 4)
    students[~is_late].drop(columns="truth").to_parquet(simulated.folder / "students.parquet")
    return simulated, students[is_late].reset_index(drop=True)


@pytest.mark.parametrize("shape", ["normal", "learnt"])
def test_late_posteriors_cover_the_truth_in_known_and_new_schools(sample, shape):
    simulated, late = sample
    scored = ran(simulated, {"conditioning.shape": shape}, lake=shape).score(students=late)
    assert (scored["flag"] == "new school").tolist() == (late["school"] % 5 < 2).tolist()
    errors = (scored["number_mean"] - late["truth"]) / scored["number_sd"]
    drawn = scored.filter(like="number_pv").sub(scored["number_mean"], axis=0).div(scored["number_sd"], axis=0)
    for _, rows in scored.groupby("flag"):
        assert errors[rows.index].mean() == pytest.approx(0, abs=0.12)
        # Over seeds this averages 1.01, as for the run's own students, with an SD of 0.04.
        assert errors[rows.index].std() == pytest.approx(1, abs=0.1)
        assert drawn.loc[rows.index].to_numpy().std() == pytest.approx(1, abs=0.04)
    widths = scored.groupby("flag")["number_sd"].mean()
    assert widths["new school"] > 1.1 * widths[""]


def test_a_new_school_is_scored_much_as_by_a_model_without_schools(sample):
    simulated, late = sample
    late, keys = late[late["school"] % 5 < 2], {"conditioning.shape": "normal"}
    integrated = ran(simulated, keys, lake="normal").score(students=late)
    pooled = ran(simulated, keys | {"conditioning.school_effects": False}, lake="pooled").score(students=late)
    assert (integrated["number_mean"] - pooled["number_mean"]).abs().mean() < 1.5
    assert integrated["number_sd"].mean() == pytest.approx(pooled["number_sd"].mean(), rel=0.03)


def test_raw_codes_joins_derived_variables_and_content_scales_are_those_of_the_run(tmp_path):
    simulated = Simulated(tmp_path, students=1200, models=(("3PL", 1),), strata=24)
    names, students = simulated.items["item"].tolist(), simulated.students
    random = np.random.default_rng(0)
    answers = students[names].map(lambda score: {0: "A", 1: "C"}.get(score))
    answers = answers.mask(answers.notna() & (random.random(answers.shape) < 0.05), "8")
    students = students.assign(**answers, grade=np.where(students.index % 9, 8, 7), left_out=students.index % 50 == 1)
    students = students.assign(language=random.choice(["Welsh", "English"], 1200), left_out=students["left_out"] * 1)
    students["resources"] = students["resources"].mask(students.index % 7 == 0, -99)
    schools = pd.DataFrame({"school": students["school"].unique()}).assign(private=lambda rows: rows.index % 3 == 0)
    items = simulated.items.assign(key="C", content=["x", "x", "y", "y"] * 6, omitted_code=8, status="operational")
    items.loc[23, "status"] = "field"
    keys = {
        "students.where": {"grade": 8},
        "design.excluded": {"left_out": 1},
        "variables.resources": {"type": "number", "missing": -99},
        "joins": [{"path": schools, "on": "school"}],
        "derive": {"rich": {"expression": "resources > 0.5"}},
        "conditioning.main": ["sex", "private", "rich", "language", "sex:resources"],
        "reporting_scales": "content",
    }
    study = ran(simulated, keys, students=students, items=items)
    scored = assert_as_stored(study, students.assign(language=students["language"].str.upper()))
    assert len(scored) == len(students.query("grade == 8 and left_out == 0"))
    assert scored.filter(like="_x_mean").shape[1] == 2


def test_a_learnt_class_and_promoted_interactions_are_kept(tmp_path):
    simulated = Simulated(tmp_path, students=2500, subscales=1, models=(("2PL", 1),), questions=1)
    students, names = simulated.students, simulated.items["item"].tolist()
    random = np.random.default_rng(0)
    is_lost = (random.random(2500) < np.where((students["sex"] == 1) & (students["group"] == 1), 0.6, 0.1))[:, None]
    students[names] = students[names].mask(is_lost & students[names].notna(), 1.0 * (random.random((2500, 24)) < 0.03))
    study = ran(simulated, students=students)
    [model] = study.export("models").to_dict("records")
    assert "group:sex" in model["promoted"] and "latent class" in model["choices"]
    assert_as_stored(study, students.iloc[::5])


@pytest.mark.slow
def test_unique_items_indices_and_a_skipped_domain_are_those_of_the_run(tmp_path):
    simulator = runpy.run_path(str(ROOT / "conf/pisa/simulate.py"))
    plan = simulator["Plan"](countries=3, students=1_400, clusters=2, cluster_size=6, questions=1)
    simulator["write"](tmp_path, plan)
    study = Study.load(shutil.copy(ROOT / "conf/pisa/study.yaml", tmp_path), {"quality.enabled": False, "tables": []})
    study.run()
    assert len(study.export("unique_items")) > 5
    scored = assert_as_stored(study, tmp_path / "data/students/*.parquet", ["country"])
    assert 0 < scored["financial_mean"].isna().mean() < 1


def test_the_udf_gives_the_same_in_a_dataframe_and_in_sql(states, spark, tmp_path):
    from pyspark.errors import PythonException
    from pyspark.sql.functions import lit, struct

    simulated, study = states
    late = simulated.students.iloc[::40].assign(school=lambda rows: rows["school"].mask(rows.index % 3 == 0, -1))
    late.to_parquet(tmp_path / "late.parquet", index=False)
    expected = study.score(students=late)
    posterior = groupscore.spark.posterior_udf(study)
    frame = spark.read.parquet(str(tmp_path / "late.parquet")).repartition(2)
    spark.udf.register("posterior", posterior)
    in_sql = spark.sql("SELECT student, posterior(struct(*)) AS posterior FROM {late}", late=frame)
    for scored in (frame.withColumn("posterior", posterior(struct("*"))), in_sql):
        found = scored.select("student", "posterior.*").orderBy("student").toPandas()
        assert found["flag"].tolist() == expected["flag"].tolist() and "new school" in set(found["flag"])
        np.testing.assert_allclose(found["composite_sd"], expected["composite_sd"], atol=1e-4)
        np.testing.assert_allclose(np.stack(found["composite"]), expected.filter(like="composite_pv"), atol=1e-4)
    with pytest.raises(PythonException, match=r"the run has no such jurisdiction.*errors='flag'"):
        frame.withColumn("state", lit(9)).select(posterior(struct("*"))).collect()

    wrong = {3: ("state", 9), 4: ("item001", 8), 20: ("sex", 7), len(late) - 1: ("state", None)}
    spoilt = late.reset_index(drop=True)
    for place, (column, value) in wrong.items():
        spoilt[column] = spoilt[column].mask(spoilt.index == place, value)
    spoilt.to_parquet(tmp_path / "spoilt.parquet", index=False)
    frame, tolerant = (
        spark.read.parquet(str(tmp_path / "spoilt.parquet")),
        groupscore.spark.posterior_udf(study, "flag"),
    )
    found = frame.select("student", tolerant(struct("*")).alias("p")).select("student", "p.*").toPandas()
    found = found.sort_values("student", ignore_index=True)
    for place, (column, _) in wrong.items():
        assert found["flag"][place].startswith(f"not scored: column '{column}': ")
    sound = expected["composite_mean"].mask(expected.index.isin(list(wrong)))
    np.testing.assert_allclose(found["composite_mean"], sound, atol=1e-4)
    with pytest.raises(PythonException, match="has no column school"):
        frame.drop("school").select(tolerant(struct("*"))).collect()
