"""A lake of every released format opens, whole. tests/fixtures/make_lake.py made each one."""

import contextlib
import io
import tarfile

import pandas as pd
import pytest
from deltalake import DeltaTable
from groupscore import GateError, InputError, Study
from groupscore.data.published import Published
from groupscore.lake.schemas import FORMAT_VERSION
from support.deliveries import killed, when_logged
from support.shared import ROOT
from support.sql import STORED, WORKED_OUT, in_duckdb
from support.studies import snapshot
from support.traces import files_holding


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    with tarfile.open(ROOT / f"tests/fixtures/format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_holds(rows, folder, table):
    """A later release may add columns."""
    expected = pd.read_csv(folder / f"expected/{table}.csv")
    if table == "models":  # format 2's release exported the stored model too, which the test of scoring covers
        expected = expected.drop(columns=["terms", "arrays"], errors="ignore")
    found = pd.read_csv(io.StringIO(rows.to_csv(index=False)))
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-9, rtol=1e-9)


def test_every_table_reads_as_it_did(folder):
    study = Study.load(folder / "study.yaml")
    assert study.runs()["status"].tolist() == ["published", "current"]
    tables = list(folder.glob("expected/*.csv"))
    assert len(tables) >= 8
    for file in tables:
        assert_holds(study.export(file.stem), folder, file.stem)


@pytest.mark.parametrize("folder", [1], indirect=True)
def test_tables_that_did_not_change_are_not_called_stale(folder, caplog):
    Study.load(folder / "study.yaml").export("estimates")
    assert "tables" not in " ".join(caplog.messages)
    Study.load(folder / "study.yaml", {"tables": [{"score": "composite"}]}).export("estimates")
    assert "tables" in " ".join(caplog.messages)


def test_its_students_give_the_estimates_that_it_stored(folder, engine):
    stored = pd.read_csv(folder / "expected/estimates.csv").query("statistic == 'mean'")
    found = Study.load(folder / "study.yaml", engine=engine).estimate("composite", by="sex")
    for column in ("estimate", "se"):
        assert found[column].tolist() == pytest.approx(stored[column].tolist(), abs=1e-9)


def test_its_stored_models_score_its_students_as_they_did(folder):
    study = Study.load(folder / "study.yaml")
    if study.export("runs")["format_version"].max() == 1:
        with pytest.raises(InputError, match=r"release 0\.1\.0.*condition --force"):
            study.score(students=folder / "students.parquet")
        return
    scored = study.score(students=folder / "students.parquet").set_index("id")
    for table in ("posteriors", "scores"):
        stored = pd.read_csv(folder / f"expected/{table}.csv").set_index("id")
        pd.testing.assert_frame_equal(scored.loc[stored.index, stored.columns], stored, atol=2e-3, rtol=0)


@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
def test_it_can_be_refreshed_and_its_erased_student_stays_out(folder, spelling):
    students = pd.read_parquet(folder / "students.parquet")
    students.assign(student=students["student"].map(spelling.format)).to_parquet(folder / "students.parquet")
    study = Study.load(folder / "study.yaml", {"seed": 2})
    study.run()
    assert study.runs()["status"].tolist() == ["published", "published", "current"]
    assert len(study.export("scores")) == len(students) - 1
    study.erase(students["student"][1], where={"state": students["state"][1]})
    assert len(study.export("scores")) == len(students) - 2


def test_reading_changes_nothing(folder):
    study, before = Study.load(folder / "study.yaml"), snapshot(folder)
    assert len(study.reliability()) and len(study.table("responses")) == 239
    first = pd.read_parquet(folder / "students.parquet").query("state == 1")
    assert Study.load(folder / "study.yaml", run="1").export("scores")["id"].tolist() == first["student"].tolist()[1:]
    with contextlib.suppress(GateError):
        study.verify()
    assert snapshot(folder) == before


def readings(folder):
    """Of both runs."""
    studies = [Study.load(folder / "study.yaml", run=run) for run in "12"]
    tables = [study.export(name) for study in studies for name in ("students", "posteriors", "items", "estimates")]
    return [*tables, *(study.table("responses").map(str) for study in studies)]


@pytest.mark.parametrize("folder", [1], indirect=True)
def test_a_migration_that_is_cut_short_leaves_every_run_whole_and_is_carried_on(folder, engine):
    def stop():
        raise KeyboardInterrupt

    expected = readings(folder)
    for table in ("weights", "variables", "runs") if engine == "local" else ("variables",):
        with pytest.raises(KeyboardInterrupt), when_logged(f"migrate: {table}", stop):
            Study.load(folder / "study.yaml", engine=engine).prune(2)
        assert all(map(pd.DataFrame.equals, readings(folder), expected))
        # This row is what stops an earlier release.
        assert DeltaTable(folder / "lake/runs").to_pandas(engine="datafusion")["format_version"].max() == 2
    study = Study.load(folder / "study.yaml", engine=engine)
    assert study.prune(2)["status"].tolist() == ["published", "current"]
    assert all(map(pd.DataFrame.equals, readings(folder), expected))
    assert_sql_gives_the_stored_means(folder)


@pytest.mark.parametrize("folder", [1], indirect=True)
def test_a_run_that_lost_one_states_values_does_not_pass_for_whole_after_a_migration(folder):
    def stop():
        raise KeyboardInterrupt

    study = Study.load(folder / "study.yaml")
    second_state = Published.of(study).stages["condition"].tables["plausible_values"][-1]
    next(folder.glob(f"lake/plausible_values/*={second_state}/*/*.parquet")).unlink()
    for moment in ("migrate: runs", "prune: "):
        with pytest.raises(KeyboardInterrupt), when_logged(moment, stop):
            study.prune(2)
        with pytest.raises(InputError, match="plausible_values has a lost or damaged file"):
            study.estimate("composite")
    with pytest.raises(GateError, match=r"Run 2-\w+: plausible_values had lost or damaged files"):
        study.verify()
    assert in_duckdb(folder / "lake")("FROM published_plausible_values").empty
    study.run()
    assert study.estimate("composite")["n"].tolist() == [239]


@pytest.mark.slow
@pytest.mark.parametrize("folder", [1], indirect=True)
def test_sigkill_in_a_migration(folder):
    expected = readings(folder)
    for table in ("responses", "estimates"):
        killed(f"writing:{folder}/lake/{table}", "run", folder / "study.yaml")
        assert all(map(pd.DataFrame.equals, readings(folder), expected))
    Study.load(folder / "study.yaml").run()
    assert all(map(pd.DataFrame.equals, readings(folder), expected))


def assert_sql_gives_the_stored_means(folder):
    stored = pd.read_csv(folder / "expected/estimates.csv").query("statistic == 'mean'")
    for query in (STORED, WORKED_OUT):
        found = in_duckdb(folder / "lake")(query)
        assert found[["estimate", "se"]].to_numpy() == pytest.approx(stored[["estimate", "se"]].to_numpy(), rel=1e-6)


def test_sql_reads_it_after_any_write(folder):
    Study.load(folder / "study.yaml").prune(2)
    assert_sql_gives_the_stored_means(folder)


@pytest.mark.parametrize("folder", [1], indirect=True)
def test_a_lake_in_a_catalog_is_migrated_and_gets_its_views(folder, spark):
    expected = readings(folder)
    spark.sql(f"CREATE SCHEMA spark_catalog.older LOCATION '{folder / 'lake'}'")
    for table in (log.parent for log in folder.glob("lake/*/_delta_log")):
        spark.sql(f"CREATE TABLE older.{table.name} USING delta LOCATION '{table}'")
    spark.sql("ALTER TABLE older.students SET TBLPROPERTIES ('delta.logRetentionDuration' = 'interval 90 days')")
    Study.load(folder / "study.yaml", {"lake": "spark_catalog.older"}, spark=spark).rollback()
    assert all(map(pd.DataFrame.equals, readings(folder), expected))
    assert spark.table("older.published_students").where("state = 1 AND sex > 0").count() == len(expected[0])
    students = DeltaTable(folder / "lake/students")
    assert students.metadata().configuration["delta.logRetentionDuration"] == "interval 90 days"
    assert students.protocol().min_reader_version == 1


def test_an_erasure_that_migrates_leaves_no_copy(folder):
    study = Study.load(folder / "study.yaml")
    student = study.table("students").iloc[[0]].to_dict("records")[0]
    assert files_holding(folder / "lake", student["key"])
    study.erase(student["id"], where={"state": student["state"]})
    assert files_holding(folder / "lake", student["key"]) == []
