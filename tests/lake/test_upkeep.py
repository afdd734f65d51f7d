"""A lake outlives compaction, and lost files are found and made again."""

import shutil

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from groupscore import GateError, InputError
from groupscore.data.published import Published
from groupscore.engine.choice import open_engine
from groupscore.engine.protocol import Location
from support.deliveries import Scheduled, delivery
from support.studies import Simulated, command, plain_study, snapshot
from support.traces import files_holding

QUICK = {"calibration": {"parameters": "given"}, "quality.enabled": False, "conditioning.plausible_values": 2}
QUICK |= {"conditioning.selection": "within"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    simulated = Simulated(tmp_path_factory.mktemp("upkeep"), students=400, strata=12, subscales=1, jurisdictions=2)
    simulated.study(QUICK).run()
    return simulated


@pytest.fixture
def lake(made, tmp_path):
    return shutil.copytree(made.folder / "lake", tmp_path / "lake")


def assert_same_results(study, expected):
    for table in ("students", "estimates", "items"):
        pd.testing.assert_frame_equal(study.export(table), expected.export(table), atol=1e-9)
    pd.testing.assert_frame_equal(study.reliability(), expected.reliability(), atol=1e-9)


def test_z_ordering_and_vacuum_change_nothing(made, lake, engine, request):
    for folder in (log.parent for log in lake.glob("*/_delta_log")):
        table = DeltaTable(folder)
        column = next(each.name for each in table.schema().fields if each.name in ("key", "position", "run"))
        if engine == "local":
            table.optimize.z_order([column])
        elif folder.name in ("students", "weights", "responses", "runs"):
            spark = request.getfixturevalue("spark")
            spark.conf.set("spark.databricks.delta.optimize.zorder.checkStatsCollection.enabled", False)
            spark.sql(f"OPTIMIZE delta.`{folder}` ZORDER BY ({column})").collect()
        DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
    study = made.study(QUICK, lake=lake)
    assert_same_results(study, made.study(QUICK))
    assert set(study.run()["status"]) == {"skipped"} and len(study.verify())
    key = study.table("students").query("source_row == 1")["key"].item()
    study.erase(made.students["student"][0], where={"state": made.students["state"][0]})
    assert files_holding(lake, key) == []
    study.run()
    assert len(study.export("scores")) == 399


@pytest.fixture
def study_of(engine, request):
    """On Spark the lake's folders go into its catalog, where Spark itself reads and writes them."""

    def opened(nightly):
        if engine == "local":
            return nightly.study()
        spark, schema = request.getfixturevalue("spark"), f"spark_catalog.{request.node.originalname}"
        spark.sql(f"CREATE SCHEMA {schema} LOCATION '{nightly.lake}'")
        for table in (log.parent for log in nightly.lake.glob("*/_delta_log")):
            spark.sql(f"CREATE TABLE {schema}.{table.name} USING delta LOCATION '{table}'")
        return nightly.study({"lake": schema}, spark=spark)

    return opened


def lose(folder):
    next(folder.rglob("*.parquet")).unlink()


def cut(folder):
    file = next(folder.rglob("*.parquet"))
    file.write_bytes(file.read_bytes()[:-9])


def flip(folder):
    file = next(folder.rglob("*.parquet"))
    content = bytearray(file.read_bytes())
    content[200] ^= 1
    file.write_bytes(content)


def delete_rows(folder):
    DeltaTable(folder).delete("key > 0")


def double(folder):
    write_deltalake(folder, DeltaTable(folder).to_pyarrow_table(engine="datafusion"), mode="append")


def commits(folder):
    return sorted(folder.glob("_delta_log/*.json"))


def cut_commit(folder):
    last = commits(folder)[-1]
    last.write_bytes(last.read_bytes()[:-40])


def lose_commits(folder):
    """All since the table was made, so that it opens and is empty."""
    for file in commits(folder)[1:]:
        file.unlink()


def lose_first_commit(folder):
    commits(folder)[0].unlink()


@pytest.mark.parametrize(
    "tables", [("students", "weights", "responses"), ("plausible_values", "posteriors"), ("items", "estimates")]
)
def test_verify_finds_a_backup_that_was_appended_to_its_tables(made, lake, tables):
    study = made.study(QUICK, lake=lake)
    for table in tables:
        double(lake / table)
    with pytest.raises(GateError) as raised:
        study.verify()
    assert all(f"{table} has some rows twice" in str(raised.value) for table in tables)
    if "items" not in tables:
        with pytest.raises(InputError, match="has some rows twice"):
            study.estimate("composite")
    study.run(force=True)
    assert study.verify().set_index("table")["rows"][["weights", "posteriors"]].tolist() == [400, 400]
    assert_same_results(study, made.study(QUICK))


@pytest.mark.parametrize("harm", [cut_commit, lose_first_commit])
def test_a_damaged_log_is_named_with_a_remedy_that_works(tmp_path, harm):
    nightly = Scheduled(tmp_path).publish(0)
    harm(nightly.lake / "weights")
    for call, error in ((nightly.study().verify, GateError), (nightly.study().run, InputError)):
        with pytest.raises(error, match=r"The log of \S+weights has a lost or damaged file.*delete the table's folder"):
            call()
    shutil.rmtree(nightly.lake / "weights")
    assert nightly.publish(0).means() == [250, 250]


@pytest.mark.parametrize(
    ("harm", "table", "stage"),
    [
        (lose, "plausible_values", "condition"),
        (cut, "responses", "ingest"),
        (flip, "weights", "ingest"),
        (delete_rows, "students", "ingest"),
        (shutil.rmtree, "items", "calibrate"),
        (lose, "estimates", "estimate"),
    ],
)
def test_verify_finds_damage_and_run_mends_it(made, lake, harm, table, stage):
    study = made.study(QUICK, lake=lake)
    harm(lake / table)
    before = snapshot(lake)
    with pytest.raises(GateError, match=rf"Run 1-\w+: .*{table}.*`groupscore run` makes it again"):
        study.verify()
    assert snapshot(lake) == before
    assert study.run().query("status == 'ran'")["stage"].tolist() == [stage]
    assert study.verify().set_index("table")["rows"][["students", "plausible_values"]].tolist() == [400, 400]
    assert_same_results(study, made.study(QUICK))


def test_a_state_that_is_gone_from_both_tables_of_draws_is_missed(made, lake):
    study = made.study(QUICK, lake=lake)
    state = Published.of(study).stages["condition"].tables["posteriors"][0]
    for table in ("plausible_values", "posteriors"):
        DeltaTable(lake / table).delete(f"fingerprint = '{state}'")
    with pytest.raises(GateError, match="plausible_values lacks the rows of 200 students"):
        study.verify()
    study.run()
    assert study.export("scores").notna().all(axis=None)


@pytest.mark.parametrize("tables", [("weights",), ("plausible_values", "posteriors")])
def test_a_deleted_student_is_refused_until_a_run_mends_it(made, lake, tables):
    study = made.study(QUICK, lake=lake)
    key = study.table("students")["key"][0]
    for table in tables:
        DeltaTable(lake / table).delete(f"key = {key}")
    with pytest.raises(InputError, match=f"{tables[0]} lacks the rows of 1 students who were not erased"):
        study.estimate("composite")
    study.run()
    assert study.estimate("composite")["n"].tolist() == [400]


def test_an_erasure_accounts_for_one_row_and_only_in_earlier_runs(tmp_path):
    nightly = Scheduled(tmp_path).publish(0)
    study = nightly.study()
    study.erase("pupil-0001")
    assert study.estimate("math")["n"].tolist() == [79]
    study.run()
    key = study.table("students")["key"][0]
    for table in ("students", "weights", "plausible_values"):
        DeltaTable(nightly.lake / table).delete(f"key = {key}")
    for reader in (study, nightly.study({"run": "1"})):
        with pytest.raises(InputError, match="lacks the rows of 1 students who were not erased"):
            reader.estimate("math")
    study.run()
    assert study.estimate("math")["n"].tolist() == [79]


def test_an_erasure_accounts_for_all_the_rows_that_a_link_weight_gave(tmp_path):
    students = pd.DataFrame({"id": range(40), "y": range(40), "w": 1}).eval("school = id // 4").eval("zone = id // 8")
    joins = [
        {
            "path": pd.DataFrame({"id": [*range(40)] * 2, "share": 1, "teacher": range(80)}),
            "on": "id",
            "weight": "share",
        }
    ]
    design = {"method": "jk2", "weight": "w", "stratum": "zone", "school": "school"}
    study = plain_study(tmp_path, {"path": students, "id": "id"}, joins=joins, design=design)
    study.run()
    study.erase("3")
    assert study.estimate("y")["n"].tolist() == [78]


def test_an_erasure_does_not_excuse_lost_items(made, lake):
    study = made.study(QUICK, lake=lake)
    study.erase(made.students["student"][0], where={"state": made.students["state"][0]})
    DeltaTable(lake / "items").delete()
    with pytest.raises(GateError, match="items has lost its rows"):
        study.verify()


def test_a_refresh_does_not_build_on_lost_rows(made, lake):
    for file in (lake / "plausible_values").rglob("*.parquet"):
        file.unlink()
    corrected = made.students.assign(weight=made.students["weight"].mask(made.students.index == 0, 1))
    study = made.study(QUICK, lake=lake, students=corrected)
    study.run()
    assert study.export("scores").notna().all(axis=None)
    with pytest.raises(GateError, match=r"Run 1-\w+: in plausible_values.*prune"):
        study.verify()
    study.prune(1)
    assert len(study.verify())


def test_lost_files_of_runs_and_of_scores_are_mended(tmp_path, study_of):
    nightly = Scheduled(tmp_path).publish(0, 5)
    max((nightly.lake / "runs").glob("*.parquet"), key=lambda file: file.stat().st_mtime_ns).unlink()
    for file in (nightly.lake / "plausible_values").rglob("*.parquet"):
        file.write_bytes(b"PAR1")
    study = study_of(nightly)
    with pytest.raises(GateError, match="lost or damaged file"):
        study.verify()
    assert study.run()["status"].tolist() == ["ran", "skipped"]
    assert nightly.means() == [250, 255] and study.runs()["status"].tolist() == ["published", "current"]
    with pytest.raises(GateError, match=r"^[^\n]*\n  Run 1-\w+: in plausible_values[^\n]*$"):
        study.verify()


@pytest.mark.parametrize("harm", [lose, shutil.rmtree, cut_commit, lose_commits])
def test_lost_erasures_stop_a_run(tmp_path, harm):
    nightly = Scheduled(tmp_path).publish(0)
    nightly.study().erase("pupil-0001")
    harm(nightly.lake / "erased")
    with pytest.raises(InputError, match="would bring erased students back"):
        nightly.study().run()
    assert files_holding(nightly.lake, "pupil-0001") == []


def test_the_loss_of_the_last_erasure_shows_after_its_runs_are_pruned(tmp_path):
    nightly = Scheduled(tmp_path).publish(0)
    nightly.study().erase("pupil-0001")
    nightly.study().erase("pupil-0002")
    nightly.publish(5).study().prune(1, now=True)
    commits(nightly.lake / "erased")[-1].unlink()
    with pytest.raises(GateError, match="would bring erased students back"):
        nightly.study().verify()


def test_verify_exits_with_0_only_if_the_run_is_up_to_date(tmp_path, capsys):
    nightly = Scheduled(tmp_path).publish(0)

    def verify(*options):
        code, _, message = command(capsys, "verify", nightly.file, *options)
        return code, message

    assert verify()[0] == verify("--set", "gates.min_students=1")[0] == 0
    assert "the estimate stage is due, for setting tables" in verify("--set", "tables=[{score: math}]")[1]
    nightly.deliver(delivery(5))
    code, message = verify()
    assert code == 5 and "the ingest stage is due, for file students.csv" in message
    nightly.study().run()
    assert verify()[0] == 0
    nightly.study().rollback()
    assert "rolled back" in verify()[1] and "Use `groupscore run`" not in verify()[1]
    nightly.deliver(delivery(0)).study().erase("pupil-0001")
    code, message = verify()
    assert code == 5 and "erased students" in message and "lacks the rows" not in message


def test_a_reader_outlives_an_erasure(tmp_path, study_of):
    nightly = Scheduled(tmp_path).publish(0)
    published = Published.of(study_of(nightly))
    rows = published.scan([published.numbers("math")], ["id"], replicates=False, batch_size=1)
    nightly.study().erase("pupil-0001")
    assert rows.sum(lambda table: {"n": len(table), "gaps": table["score_math"].null_count}) == {"n": 79, "gaps": 0}


def test_a_reader_whose_run_is_pruned_does_not_go_on_with_the_rows_that_a_later_run_shares(tmp_path):
    def deliver(shift):
        for state, rows in delivery(shift).groupby("state"):
            rows.to_csv(tmp_path / f"state{state}.csv", index=False)
        study.run()

    study = Scheduled(tmp_path, students={"path": "state*.csv", "id": "student"}).study()
    deliver(0)
    published = Published.of(study)
    rows = published.scan([published.numbers("math")], [], replicates=False, batch_size=1)
    deliver(5)
    study.prune(1, now=True)
    with pytest.raises(InputError, match="lost or damaged file"):
        rows.sum(lambda table: {"n": len(table)})


def test_a_student_who_is_half_erased_is_left_out(tmp_path, monkeypatch):
    nightly = Scheduled(tmp_path).publish(0)
    student = nightly.study().table("students").iloc[0]
    monkeypatch.setattr("groupscore.pipeline.operations.erasure._remove_rows", lambda *_: None)
    nightly.study().erase(student["id"])
    DeltaTable(nightly.lake / "weights").delete(f"key = {student['key']}")
    assert nightly.study().export("students")["weight"].tolist() == [10] * 79


def test_an_erasure_purges_a_table_that_was_given_deletion_vectors(tmp_path, spark):
    # The statement that deletes has a column of this name too.
    Scheduled(tmp_path).deliver(delivery().assign(unwanted=1)).study().run()
    folder = tmp_path / "lake/students"
    key = DeltaTable(folder).to_pandas(engine="datafusion").query("id == 'pupil-0001'")["key"].item()
    spark.sql(f"CREATE TABLE vectors USING delta LOCATION '{folder}'")
    spark.sql("ALTER TABLE vectors SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    table = open_engine("spark", spark).upkeep(Location("spark_catalog.default.vectors", in_catalog=True))
    table.remove("key", [key])
    table.vacuum(now=True)
    assert files_holding(folder, "pupil-0001", key) == [] and spark.table("vectors").count() == 79
