"""The lease of lakes that have no file locks."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from groupscore import LakeBusyError
from groupscore.engine.choice import open_engine
from groupscore.engine.local import LocalEngine
from groupscore.engine.protocol import Location
from groupscore.lake.lease import TableLease
from support.commits import assert_an_overtaken_commit_fails
from support.deliveries import Scheduled, delivery


def lease(folder, engine="local", seconds=20):
    return TableLease(open_engine(engine), Location(str(folder / "lease")), seconds)


def test_each_engine_honours_the_others_lease(tmp_path, engine):
    for first, second in {("local", engine), (engine, "local")}:
        holder = lease(tmp_path, first, seconds=60 if first == "spark" else 20)
        holder.acquire()
        with pytest.raises(LakeBusyError):
            lease(tmp_path, second).acquire()
        holder.confirm(afresh=True)
        holder.release()


def test_of_many_contenders_at_once_exactly_one_wins(tmp_path):
    def contend(each):
        with contextlib.suppress(LakeBusyError):
            each.acquire()
            return each

    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            winners = list(filter(None, pool.map(contend, [lease(tmp_path) for _ in range(4)])))
        assert len(winners) == 1
        winners[0].release()


def test_a_stalled_holder_is_evicted_and_commits_nothing_more(tmp_path):
    stalled, successor = lease(tmp_path, seconds=1), lease(tmp_path)
    stalled._heart.run = lambda: None
    stalled.acquire()
    successor.acquire()
    with pytest.raises(LakeBusyError, match="another took over"):
        stalled.confirm(afresh=False)
    stalled.release()
    successor.confirm(afresh=True)
    successor.release()


def test_last_nights_claim_is_not_waited_for(tmp_path, monkeypatch):
    dead, tomorrow = lease(tmp_path, seconds=600), time.time() + 86_400
    dead.acquire()
    dead._stop.set()
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    monkeypatch.setattr(time, "sleep", pytest.fail)
    successor = lease(tmp_path)
    successor.acquire()
    with pytest.raises(LakeBusyError, match="another took over"):
        dead.confirm(afresh=True)
    successor.release()


ROWS = pa.table({"fingerprint": ["a"], "value": [1]})


def test_a_writer_that_is_shut_out_changes_nothing(tmp_path, engine):
    own, stalled = open_engine(engine), Location(str(tmp_path / "rows"), writer="stalled")
    own.write(stalled, ROWS, ROWS.schema, None)
    own.upkeep(Location(stalled.address)).shut_out("stalled")
    for each in {own.name: own, "local": open_engine("local")}.values():
        with contextlib.suppress(LakeBusyError):
            each.write(stalled, ROWS, ROWS.schema, None)
        with contextlib.suppress(LakeBusyError):
            each.upkeep(stalled).retain([])
    assert open_engine("local").fetch(stalled).to_pydict() == {"value": [1]}
    own.upkeep(Location(stalled.address, writer="successor")).retain(["b"])
    assert len(open_engine("local").fetch(stalled)) == 0


def test_a_commit_that_is_under_way_is_shut_out_too(tmp_path, monkeypatch):
    assert_an_overtaken_commit_fails(str(tmp_path / "rows"), monkeypatch)


def test_a_run_that_stalls_after_its_last_check_publishes_nothing(tmp_path, monkeypatch):
    """The holder has just seen its lease, and is about to commit to `runs`, when another run takes over."""
    nightly = Scheduled(tmp_path).publish(0).deliver(delivery(5))
    monkeypatch.setattr("groupscore.lake.lake.is_url", lambda address: True)
    monkeypatch.setattr(TableLease, "_beat", lambda lease: None)
    study, write = nightly.study({"lease_seconds": 0.5}), LocalEngine.write

    def stall(engine, location, rows, *others):
        if (
            engine is study.lake.engine
            and location.address.endswith("runs")
            and "published" in rows["status"].to_pylist()
        ):
            nightly.deliver(delivery(9)).study().run()
        write(engine, location, rows, *others)

    monkeypatch.setattr(LocalEngine, "write", stall)
    with pytest.raises(LakeBusyError, match="another took over"):
        study.run()
    assert nightly.means() == [250, 259] and len(nightly.study().runs()) == 2
