"""Whatever goes wrong, readers see one whole run, and the next run finishes without repeating a finished stage."""

import contextlib
import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from groupscore import InputError, LakeBusyError
from groupscore.engine import delta_files
from support.deliveries import Scheduled, delivery, killed, when_logged
from support.studies import Simulated, snapshot


@pytest.fixture
def nightly(tmp_path):
    """A published run, and a new delivery that moves the second state by 5."""
    return Scheduled(tmp_path).publish(0).deliver(delivery(5))


def kill_at_every_step(folder, moments, *options, **environment):
    """Each process is killed one step further on than the one before."""
    simulated = Simulated(folder, students=400, strata=8, subscales=1)
    held = {"calibration": {"parameters": "given"}, "quality.enabled": False}
    earlier = simulated.study(held, students=simulated.students[:300])
    earlier.run()
    published = {table: earlier.export(table) for table in ("scores", "estimates")}
    command = ["run", simulated.file, "--set=calibration={parameters: given}", "--set=quality.enabled=false", *options]
    for moment in moments:
        kind, _, name = moment.partition(":")
        finished = killed(moment if kind == "after" else f"writing:{folder}/lake/{name}", *command, **environment)
        assert finished == [name] * (kind == "after")
        assert all(earlier.export(table).equals(rows) for table, rows in published.items())
    assert set(simulated.study(held).run()["status"]) == {"skipped"}
    simulated.study(held, lake="undisturbed").run()
    for table in published:
        ours, expected = (simulated.study(held, lake=lake).export(table) for lake in ("lake", "undisturbed"))
        pd.testing.assert_frame_equal(ours, expected, atol=1e-6, rtol=0)


@pytest.mark.slow
def test_sigkill_in_a_write_and_at_every_stage_boundary(tmp_path):
    moments = ["writing:weights", "writing:runs", "after:ingest", "after:calibrate", "writing:posteriors"]
    kill_at_every_step(tmp_path, [*moments, "after:condition", "after:estimate"])


def test_sigkill_of_a_spark_driver_in_a_write_and_at_every_stage_boundary(tmp_path, connect_url):
    moments = ["writing:students", "after:ingest", "after:calibrate", "after:condition", "after:estimate"]
    kill_at_every_step(tmp_path, moments, "--engine", "spark", SPARK_REMOTE=connect_url)


@contextlib.contextmanager
def no_room(study):
    """The kernel refuses the process that writes the lake any file past 100 bytes, as it does on a full disk."""
    writer = study.lake.engine.session.sparkContext._gateway.proc.pid if study.engine == "spark" else 0
    limit = resource.prlimit(writer, resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.prlimit(writer, resource.RLIMIT_FSIZE, (100, limit[1]))
    finally:
        resource.prlimit(writer, resource.RLIMIT_FSIZE, limit)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk(nightly, engine):
    study = nightly.study(engine=engine)
    with pytest.raises(OSError, match="too large"), no_room(study) as fill, when_logged("ingest: finished", fill):
        study.run()
    assert nightly.means() == [250, 250]
    assert study.run()["status"].tolist() == ["skipped", "ran"]
    assert nightly.means() == [250, 255]


@pytest.mark.parametrize("name", ["cut.csv", "cut.csv.gz", "cut.parquet"])
def test_a_truncated_file(nightly, engine, name):
    text, file = nightly.data.read_bytes(), nightly.data.with_name(name)
    whole = {"cut.csv": text, "cut.csv.gz": gzip.compress(text), "cut.parquet": delivery().to_parquet()}[name]
    file.write_bytes(whole[:-20])
    before = snapshot(nightly.lake)
    with pytest.raises(InputError, match=name):
        nightly.study(students=file, engine=engine).run()
    assert snapshot(nightly.lake) == before


def test_a_file_that_changes_while_it_is_read(nightly, engine):
    before = snapshot(nightly.lake)
    changing = when_logged("ingest: read", lambda: nightly.deliver(delivery(7)))
    with changing, pytest.raises(InputError, match="changed while it was being read"):
        nightly.study(engine=engine).run()
    assert snapshot(nightly.lake) == before
    nightly.study().run()
    assert nightly.means() == [250, 257]


def test_a_second_writer_is_turned_away(nightly, engine):
    def second_writer():
        study = nightly.study(engine=engine)
        for call in (study.run, lambda: study.prune(1), lambda: study.erase("pupil-0001")):
            with pytest.raises(LakeBusyError):
                call()
        assert nightly.means() == [250, 250]

    with when_logged("ingest: writing weights", second_writer):
        nightly.study().run()
    assert nightly.means() == [250, 255]


def test_a_run_that_is_overtaken_on_a_new_lake_gives_way(tmp_path, engine):
    nightly = Scheduled(tmp_path)
    with when_logged("ingest: read", nightly.study().run), pytest.raises(LakeBusyError):
        nightly.study(engine=engine).run()
    assert len(nightly.study().runs()) == 1


def test_two_processes_started_at_once_publish_one_run(tmp_path):
    nightly = Scheduled(tmp_path)
    command = [sys.executable, "-m", "groupscore", "run", nightly.file]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert sorted(process.wait() for process in processes) in ([0, 0], [0, 4])
    assert len(nightly.study().runs()) == 1 and nightly.means() == [250, 250]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_files_are_durable_before_a_commit_names_them(tmp_path, monkeypatch):
    durable, commit = set(), delta_files.DeltaTable.create_write_transaction
    monkeypatch.setattr(os, "fsync", lambda descriptor: durable.add(Path(f"/proc/self/fd/{descriptor}").resolve()))

    def checked(table, *arguments, **options):
        files = list(tmp_path.rglob("*.parquet"))
        assert {*files, *(file.parent for file in files)} <= durable
        commit(table, *arguments, **options)

    monkeypatch.setattr(delta_files.DeltaTable, "create_write_transaction", checked)
    lake = Scheduled(tmp_path).publish(0).lake
    assert {*lake.glob("*/_delta_log/*.json"), *lake.glob("*/_delta_log"), lake} <= durable
