"""People who have no groupscore read the published run, and get its numbers."""

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from groupscore import InputError
from support.deliveries import Scheduled, delivery
from support.sql import assert_the_manuals_queries_hold, in_duckdb
from support.studies import Simulated, plain_study

QUICK = {"calibration": {"parameters": "given"}, "quality.enabled": False, "conditioning.plausible_values": 3}
QUICK |= {"tables": [{"score": "composite", "by": ["sex"]}, {"score": "composite", "by": ["group"]}]}
QUICK["tables"] += [{"score": "composite", "by": ["sex"], "where": {"group": 1}}]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """A lake with an older run of fewer students."""
    simulated = Simulated(tmp_path_factory.mktemp("sql"), students=400, strata=12, subscales=2)
    simulated.study(QUICK, students=simulated.students[:300]).run()
    simulated.study(QUICK).run()
    return simulated


def test_duckdb_gets_our_numbers_from_a_folder(simulated):
    ask = in_duckdb(simulated.folder / "lake")
    assert_the_manuals_queries_hold(ask, simulated.study(QUICK), simulated.students, simulated.items["item"])
    assert ask("SELECT item FROM published_items")["item"].tolist() == simulated.items["item"].tolist()
    assert_the_views_are_plain(ask, simulated.study(QUICK))


def assert_the_views_are_plain(ask, study):
    """Given parameters have no standard errors."""
    unknown = ask("SELECT count(*) FROM published_items WHERE a_se IS NULL AND element_at(step_se, 1) IS NULL")
    assert unknown.iloc[0, 0] == len(study.table("items")) and study.export("items")["a_se"].isna().all()
    for view in ("labels", "multipliers", "weights", "posteriors"):
        assert ask(f"SELECT DISTINCT run FROM published_{view}")["run"].tolist() == [study.runs()["run"].iloc[-1]]


def test_a_catalogs_views_give_our_numbers_and_follow_a_rollback(tmp_path, spark):
    simulated = Simulated(tmp_path, students=400, strata=12, subscales=1)
    simulated.students = simulated.students.assign(position=7)
    simulated.students.to_parquet(tmp_path / "students.parquet")
    spark.sql(f"CREATE SCHEMA spark_catalog.viewed LOCATION '{tmp_path / 'lake'}'")
    name = {"name": "it's ${env:HOME} \\"}
    study = simulated.study(QUICK | name | {"lake": "spark_catalog.viewed"}, spark=spark)
    study.run()

    def ask(query):
        return spark.sql(query.replace("published_", "viewed.published_")).toPandas()

    # The tables are folders, so the local engine can check Spark's work, and publish, in no time.
    local = simulated.study(QUICK | name)
    for each in (ask, in_duckdb(tmp_path / "lake")):
        assert_the_manuals_queries_hold(each, local, simulated.students, simulated.items["item"])
    assert_the_views_are_plain(ask, local)
    assert ask("SELECT DISTINCT position FROM published_students")["position"].tolist() == [7]
    comments = ask("DESCRIBE published_students").set_index("col_name")["comment"]
    assert comments["sex"].startswith("sex") and "joins" in comments["key"]
    for table in ("students", "responses", "weights", "plausible_values"):
        lazy, expected = study.table(table), local.table(table).sort_values("key", ignore_index=True)
        pd.testing.assert_frame_equal(lazy.orderBy("key").toPandas(), expected)
    assert study.table("estimates").where("sex_label = 'Male' AND selection = '{}'").count() == 1
    exported = study.export("students", where={"sex": "Male"}, labels=True, lazy=True).orderBy("id").toPandas()
    pd.testing.assert_frame_equal(exported, pd.DataFrame(local.export("students", where={"sex": "Male"}, labels=True)))

    def students():
        spark.catalog.refreshTable("viewed.runs")
        return ask("SELECT count(*) FROM published_students JOIN published_plausible_values USING (key)").iloc[0, 0]

    simulated.study(QUICK | name, students=simulated.students[:300]).run()
    assert students() == 300
    local.rollback()
    assert students() == 400


def test_the_tables_join_one_row_to_one_and_hold_the_files_values(simulated):
    study, file = simulated.study(QUICK), simulated.students
    rows = study.table("students")
    assert rows.attrs["run"] == study.runs()["run"].iloc[-1]
    for name in ("responses", "plausible_values", "posteriors"):
        rows = rows.merge(study.table(name), on="key", validate="1:1")
    rows = rows.sort_values("source_row", ignore_index=True)
    assert rows["sex"].tolist() == file["sex"].tolist()
    for place in (0, 399):
        given = file.loc[place, simulated.items["item"]].dropna()
        assert (
            dict(zip(rows["items"][place], rows["codes"][place], strict=True)) == given.map("{:.0f}".format).to_dict()
        )
    assert np.stack(rows["composite"]).tolist() == study.export("scores", "composite_pv*").to_numpy().tolist()
    by_sex = study.table("estimates").query("grouped_by == 'sex' and selection == '{}'")
    assert by_sex["sex_label"].tolist() == ["Female", "Male"]
    with pytest.raises(InputError, match="needs the Spark engine"):
        study.export("scores", lazy=True)


def test_every_table_and_every_column_of_students_has_a_comment(simulated):
    for log in (simulated.folder / "lake").glob("*/_delta_log"):
        table = DeltaTable(log.parent)
        bare = [field.name for field in table.schema().fields if not field.metadata.get("comment")]
        assert table.metadata().description.startswith("A row for each")
        assert not bare or log.parent.name in ("groups", "population_models")


@pytest.mark.parametrize("changed", [1, 2, 24], ids=["jk2", "jk2-full", "dense"])
def test_supplied_replicates_come_back_bit_for_bit(tmp_path, changed):
    random, count = np.random.default_rng(changed), 24
    weight = random.uniform(1, 9, 480)
    place = (np.arange(480)[:, None] // 20 + np.arange(changed)) % count
    replicates = np.repeat(weight[:, None], count, axis=1)
    np.put_along_axis(replicates, place, weight[:, None] * random.choice([0, 2.0000001], place.shape), axis=1)
    # The second state's are adjusted, so they all differ a little.
    replicates[240:] *= random.uniform(0.999, 1.001, (240, count))
    students = (
        pd.DataFrame(replicates, columns=range(1, count + 1))
        .add_prefix("rep")
        .assign(w=weight, state=np.arange(480) // 240)
    )
    design = {"method": "jk2", "weight": "w", "replicates": "rep*", "multiplier": 1, "jurisdiction": "state"}
    study = plain_study(tmp_path, students, design=design)
    study.run()
    assert study.export("weights", "replicate*").to_numpy().tolist() == replicates.tolist()
    found = in_duckdb(tmp_path / "lake")(
        "FROM published_weights JOIN published_students USING (key) ORDER BY source_row"
    )
    assert np.stack(found["replicates"]).tolist() == replicates.tolist()
    stored = DeltaTable(tmp_path / "lake/weights").to_pandas(engine="datafusion")
    assert stored["replicates"].isna().sum() == (0 if changed == count else 240)


def test_a_variable_keeps_its_values_whatever_its_name_and_its_type_in_other_runs(tmp_path):
    nightly = Scheduled(tmp_path, tables=[{"score": "math", "by": ["Grade", "term"]}])
    names = {"key": 1, "School": 2, "école n°": 3, "grade__text": 4, "term": 5, "part": 6}
    for grade in (8, "8a", 9):
        nightly.deliver(delivery().assign(Grade=grade, **names)).study().run()
    for run, grade, column in ((1, 8, "grade"), (2, "8a", "grade__text"), (3, 9, "grade")):
        study = nightly.study(run=str(run))
        assert study.export("students").iloc[0][["Grade", *names]].tolist() == [grade, *names.values()]
        assert study.export("variables").set_index("variable")["column"]["Grade"] == column
        assert study.table("estimates")[["Grade", "term", "term__number"]].iloc[0].tolist() == [grade, "mean", 5]
    assert study.table("students").iloc[0][["School", "key__number"]].tolist() == [2, 1]


def test_an_unchanged_file_is_still_read_when_a_code_has_left_the_study(tmp_path):
    def deliver(state, first):
        scores = {"essay": [first, 0, 1, 2], "choice": [9, 0, 1, 1]}
        pd.DataFrame({"id": range(4), "state": state} | scores).to_csv(tmp_path / f"state{state}.csv", index=False)

    items = pd.DataFrame({"item": ["essay", "choice"], "subscale": "math", "model": ["GPCM", "2PL"]})
    keys = {"design": {"method": "srs", "jurisdiction": "state"}, "scoring": {"codes": {"omitted": 9}}}
    study = plain_study(tmp_path, {"path": "state*.csv", "id": "id"}, items=items, **keys)
    deliver(1, first=2)
    for first in (3, 2):
        deliver(2, first)
        study.ingest()
    codes = sorted(map(tuple, study.table("responses")["codes"]))
    assert codes == sorted([("2", "9"), ("0", "0"), ("1", "1"), ("2", "1")] * 2)
