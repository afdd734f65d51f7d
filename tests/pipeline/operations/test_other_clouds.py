"""Lakes and inputs on Azure and Google Cloud Storage, against emulators."""

import pytest
from deltalake import write_deltalake
from groupscore import InputError
from pyarrow import fs
from support.azure_store import CONTAINER, azure_store, signature
from support.commits import assert_an_overtaken_commit_fails
from support.deliveries import Scheduled, delivery
from support.google_store import google_store
from support.object_store import BUCKET
from support.studies import command
from support.traces import files_holding


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with azure_store(tmp_path_factory.mktemp("azure")) as filesystem:
        yield CONTAINER, filesystem


@pytest.fixture(scope="module")
def google():
    with google_store() as filesystem:
        yield f"gs://{BUCKET}", filesystem


@pytest.fixture(params=["azure", "google"])
def store(request):
    """The address of a bucket, and a filesystem for it."""
    return request.getfixturevalue(request.param)


def upload(store, folder, prefix):
    for file in folder.rglob("*.*"):
        with store[1].open_output_stream(f"{BUCKET}/{prefix}/{file.relative_to(folder)}") as sink:
            sink.write(file.read_bytes())


def downloaded(store, prefix, folder):
    for info in store[1].get_file_info(fs.FileSelector(f"{BUCKET}/{prefix}", recursive=True)):
        if info.is_file:
            (folder / info.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / info.path).write_bytes(store[1].open_input_file(info.path).read())
    return folder


@pytest.mark.slow
def test_a_lake_is_refreshed_pruned_and_erased(store, tmp_path):
    nightly = Scheduled(tmp_path, lake=f"{store[0]}/grade 8/").publish(9, 5)
    assert set(nightly.study().run()["status"]) == {"skipped"}
    assert nightly.means() == [250, 255]
    nightly.study().prune(1, now=True)
    assert len(files_holding(downloaded(store, "grade 8", tmp_path / "before"), "pupil-0041")) == 1
    nightly.study().erase("pupil-0041")
    assert files_holding(downloaded(store, "grade 8", tmp_path / "after"), "pupil-0041") == []
    assert nightly.study().estimate("math", by="state")["n"].tolist() == [40, 39]


@pytest.mark.slow
def test_the_store_orders_two_commits_that_meet(store, monkeypatch):
    assert_an_overtaken_commit_fails(f"{store[0]}/rows", monkeypatch)


@pytest.mark.slow
def test_inputs_are_files_globs_folders_and_delta_tables(store, tmp_path):
    students, local = delivery(3).assign(region="North 100%"), tmp_path / "inputs"
    write_deltalake(local / "table", students, partition_by=["region"])
    students.to_parquet(local / "folder", partition_cols=["region"])
    delivery().to_parquet(local / "folder-old", partition_cols=["state"])
    students.to_csv(local / "all states.csv", index=False)
    for state, rows in students.groupby("state"):
        rows.to_csv(local / f"state_{state}.csv", index=False)
    upload(store, local, "inputs")
    for number, name in enumerate(["all states.csv", "state_?.csv", "folder", "table"]):
        path = f"{store[0]}/inputs/{name}"
        nightly = Scheduled(tmp_path, lake=f"lake{number}", students={"path": path, "id": "student"})
        nightly.study().run()
        assert nightly.means() == [250, 253]
    with pytest.raises(InputError, match=r"There is no file .*absent\.csv"):
        nightly.study({"students.path": f"{store[0]}/inputs/absent.csv"}).run()


@pytest.mark.slow
def test_a_signature_in_an_azure_address_works_and_is_kept_nowhere(azure, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    secret = signature().partition("sig=")[2]
    (tmp_path / "inputs").mkdir()
    delivery(3).to_csv(tmp_path / "inputs/state_1.csv", index=False)
    upload(azure, tmp_path / "inputs", "signed inputs")
    students = {"path": f"{CONTAINER}/signed inputs/*.csv?{signature()}", "id": "student"}
    nightly = Scheduled(tmp_path, lake=f"{CONTAINER}/signed?{signature()}", students=students)
    outcomes = [
        command(capsys, *arguments[:1], nightly.file, *arguments[1:])
        for arguments in (
            ["estimate", "--score", "math"],
            ["run", "--set", f"lake={CONTAINER}/signed?{signature().replace('2099', '2098')}"],
            ["run"],
            ["show"],
        )
    ]
    assert [code for code, *_ in outcomes] == [2, 1, 0, 0] and secret not in repr(outcomes)
    assert nightly.means() == [250, 253]
    assert files_holding(downloaded(azure, "signed", tmp_path / "copy"), secret) == []


@pytest.mark.parametrize("address", ["abfss://results/lake", "abfss://results@account/lake", "gs://results/lake?a=b"])
def test_an_address_of_another_form_is_refused(tmp_path, address):
    with pytest.raises(InputError, match="is not of the form abfss://container@account"):
        Scheduled(tmp_path, lake=address).study().run()
