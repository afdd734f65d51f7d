"""A lake on S3."""

import signal
from functools import partial
from urllib.parse import quote

import pytest
from groupscore import InputError, LakeBusyError
from pyarrow import fs
from support.deliveries import Scheduled, delivery, killed, when_logged
from support.object_store import BUCKET, KEY, REGION, SECRET, object_store
from support.studies import command
from support.traces import files_holding


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as endpoint_and_filesystem:
        yield endpoint_and_filesystem


def objects(store, prefix):
    return {
        info.path
        for info in store[1].get_file_info(fs.FileSelector(f"{BUCKET}/{prefix}", recursive=True))
        if info.is_file
    }


def downloaded(store, prefix, folder):
    for path in objects(store, prefix):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(store[1].open_input_file(path).read())
    return folder


def test_a_lake_is_refreshed_rolled_back_pruned_and_erased(store, tmp_path):
    nightly = Scheduled(tmp_path, lake=f"s3://{BUCKET}/nightly/").publish(0, 5, 9)
    before = objects(store, "nightly")
    assert set(nightly.study().run()["status"]) == {"skipped"} and objects(store, "nightly") == before
    nightly.study().rollback()
    assert nightly.means() == nightly.means({"lake": f"s3a://{BUCKET}/nightly"}) == [250, 255]
    nightly.study().prune(1, now=True)
    assert len(files_holding(downloaded(store, "nightly", tmp_path / "before"), "pupil-0041")) == 1
    nightly.study().erase("pupil-0041")
    assert files_holding(downloaded(store, "nightly", tmp_path / "after"), "pupil-0041") == []
    assert nightly.study().estimate("math", by="state")["n"].tolist() == [40, 39]


def test_one_run_holds_the_lease_and_a_killed_one_does_not_keep_it(store, tmp_path):
    nightly = Scheduled(tmp_path, lake=f"s3://{BUCKET}/leased", lease_seconds=10).publish(0).deliver(delivery(5))

    def second_run():
        with pytest.raises(LakeBusyError):
            nightly.study().run()

    with when_logged("ingest: writing weights", second_run):
        nightly.study().run()
    assert killed("after:ingest", "run", nightly.deliver(delivery(7)).file, "--set", "lease_seconds=4") == ["ingest"]
    assert nightly.means() == [250, 255]
    assert nightly.study().run()["status"].tolist() == ["skipped", "ran"]
    assert nightly.means() == [250, 257]


def test_sigterm_gives_the_lease_back(store, tmp_path):
    nightly = Scheduled(tmp_path, lake=f"s3://{BUCKET}/cancelled")
    cancel = partial(signal.raise_signal, signal.SIGTERM)
    with when_logged("ingest: writing weights", cancel), pytest.raises(SystemExit, match="143"):
        nightly.study().run()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    lake = nightly.study().lake
    assert len(lake.engine.fetch(lake.location("lease"))) == 0
    assert nightly.publish(0).means() == [250, 250]


def test_one_engine_writes_until_the_lake_is_handed_over(store, tmp_path, monkeypatch):
    nightly = Scheduled(tmp_path, lake=f"s3://{BUCKET}/owned").publish(0).deliver(delivery(5))
    before = objects(store, "owned")
    # Spark needs Amazon's SDK to reach S3, so the local engine stands in under its name.
    monkeypatch.setattr("groupscore.engine.local.LocalEngine.name", "spark")
    with pytest.raises(InputError, match=r"The local engine writes.*s3_writer: spark"):
        nightly.study().run()
    assert objects(store, "owned") == before and nightly.means() == [250, 250]
    nightly.study({"s3_writer": "spark"}).run()
    monkeypatch.undo()
    with pytest.raises(InputError, match="The spark engine writes"):
        nightly.study().rollback()
    assert nightly.means() == [250, 255]


def test_credentials_in_an_address_work_and_are_kept_nowhere(store, tmp_path, capsys, monkeypatch):
    def address(path, secret=SECRET):
        query = f"region={REGION}&scheme=http&endpoint_override={store[0].removeprefix('http://')}"
        return f"s3://{KEY}:{quote(secret, safe='')}@{BUCKET}/{path}?{query}"

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the secret")
    with store[1].open_output_stream(f"{BUCKET}/students.csv") as file:
        file.write(delivery(3).to_csv(index=False).encode())
    students = {"path": address("students.csv").partition("?")[0], "id": "student"}
    nightly = Scheduled(tmp_path, lake=address("private"), students=students)
    outcomes = [
        command(capsys, *arguments[:1], nightly.file, *arguments[1:])
        for arguments in (
            ["estimate", "--score", "math"],
            ["run", "--set", f"students.path={students['path'].replace('students', 'absent')}"],
            ["run", "--set", f"lake={address('private', 'dummy-but-wrong')}"],
            ["run"],
            ["runs"],
            ["show"],
        )
    ]
    assert [code for code, *_ in outcomes] == [2, 2, 1, 0, 0, 0]
    assert "dummy" not in repr(outcomes)
    assert nightly.means() == [250, 253]
    assert files_holding(downloaded(store, "private", tmp_path / "copy"), "dummy") == []
