"""A lake of named tables in Spark's catalog."""

import os
import signal
import time

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from groupscore import InputError, LakeBusyError
from groupscore.engine.choice import open_engine
from groupscore.engine.protocol import Location
from groupscore.lake.lake import Lake
from groupscore.lake.lease import TableLease
from support.deliveries import Scheduled, delivery
from support.studies import snapshot
from support.traces import files_holding

ROWS = pa.table({"fingerprint": ["a"], "value": [1]})


def test_the_local_engine_says_that_a_catalog_needs_spark(tmp_path):
    with pytest.raises(InputError, match="only Spark can reach"):
        Scheduled(tmp_path, lake="spark_catalog.results").study().run()


def test_a_lake_in_a_catalog_is_run_pruned_and_erased(tmp_path, spark):
    # The tables are folders, so the local engine can make the older run, and check Spark's work, in no time.
    nightly = Scheduled(tmp_path, tables=[])
    spark.sql(f"CREATE SCHEMA spark_catalog.results LOCATION '{nightly.lake}'")
    study = nightly.study({"lake": "spark_catalog.results"}, spark=spark)
    study.run()
    assert study.estimate("math", by="state")["estimate"].tolist() == pytest.approx([250, 250])
    before = snapshot(nightly.lake)
    assert set(study.run()["status"]) == {"skipped"} and snapshot(nightly.lake) == before

    nightly.deliver(delivery(5).assign(name=["Ann"] * 79 + ["Zuleika"])).study().run()
    holder = TableLease(nightly.study().lake.engine, Location(str(nightly.lake / "lease")), 20)
    holder.acquire()
    with pytest.raises(LakeBusyError):
        study.rollback()
    holder.release()

    assert study.prune(1)["status"].tolist() == ["pruned", "current"]
    assert len({each["fingerprint"] for each in DeltaTable(nightly.lake / "weights").partitions()}) == 1
    key = DeltaTable(nightly.lake / "students").to_pandas(engine="datafusion").query("source_row == 80")["key"].item()
    assert files_holding(nightly.lake, "pupil-0079") and files_holding(nightly.lake, "Zuleika")
    study.erase("pupil-0079")
    assert files_holding(nightly.lake, "pupil-0079", "Zuleika", key) == []
    remaining = nightly.study().estimate("math", by="state")
    assert remaining["estimate"].tolist() == pytest.approx([250, (40 * 255 - 265) / 39])
    for log in nightly.lake.glob("*/_delta_log"):
        table = DeltaTable(log.parent)
        assert (table.protocol().min_reader_version, table.protocol().min_writer_version) == (1, 2)
        assert "delta.deletedFileRetentionDuration" not in table.metadata().configuration


def test_a_commit_that_spark_passes_over_is_no_success(tmp_path, spark, monkeypatch):
    """Another run takes over just as this one publishes. Spark then skips the commit, and raises nothing."""
    nightly = Scheduled(tmp_path, tables=[]).publish(0, 5)
    spark.sql(f"CREATE SCHEMA stalled LOCATION '{nightly.lake}'")
    spark.sql(f"CREATE TABLE stalled.runs USING delta LOCATION '{nightly.lake / 'runs'}'")
    study = nightly.study({"lake": "spark_catalog.stalled"}, spark=spark)
    write = type(study.lake.engine).write

    def overtaken(engine, location, *others):
        if location.address.endswith("runs"):
            for name in ("lease", "runs"):
                engine.upkeep(Location(f"stalled.{name}", in_catalog=True)).shut_out(location.writer)
        write(engine, location, *others)

    monkeypatch.setattr(type(study.lake.engine), "write", overtaken)
    with pytest.raises(LakeBusyError, match="another took over"):
        study.rollback()
    assert nightly.study().estimate("math", by="state")["estimate"].tolist() == pytest.approx([250, 255])


def test_sigterm_cancels_the_job_and_gives_the_lease_back(tmp_path, spark):
    spark.sql(f"CREATE SCHEMA cancelled LOCATION '{tmp_path}'")
    lake, driver = Lake("spark_catalog.cancelled", open_engine("spark", spark)), os.getpid()

    def endless():
        os.kill(driver, signal.SIGTERM)
        time.sleep(60)
        yield ROWS

    with pytest.raises(SystemExit, match="143"), lake.writing():
        lake.write_stamped("rows", lake.engine.read([endless]), ROWS.schema, ["a"])
    assert [len(DeltaTable(tmp_path / name).file_uris()) for name in ("lease", "rows")] == [0, 0]
    assert spark.sparkContext.statusTracker().getActiveJobsIds() == []


def test_spark_is_never_handed_credentials(tmp_path, spark):
    with pytest.raises(InputError, match=r"s3a://\*\*\*@bucket.*Spark's configuration"):
        Scheduled(tmp_path, lake="s3a://key:secret@bucket/lake").study(spark=spark).runs()
