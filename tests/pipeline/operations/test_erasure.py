"""An erased student is in no byte of the lake, and does not come back."""

import shutil

import pandas as pd
import pytest
from deltalake import DeltaTable
from groupscore import InputError
from groupscore.engine.delta_files import DeltaFiles
from support.deliveries import Scheduled, delivery
from support.studies import Simulated, command
from support.traces import files_holding

ID, NAME, BORN = "pupil-quixote", "Zuleika Dobson", 19110217


def with_her(students):
    """The student in row 7 has an id, a name and a birth date that nobody else has."""
    hers = students.index == 7
    students = students.assign(student=students["student"].astype(str).mask(hers, ID))
    return students.assign(
        name=[NAME if is_hers else "Ann" for is_hers in hers], born=20100101 + hers * (BORN - 20100101)
    )


def key_of_her(lake):
    return DeltaTable(lake / "students").to_pandas(engine="datafusion").query("id == @ID")["key"].iloc[0]


def test_every_trace_goes_and_the_next_run_equals_one_that_never_had_her(tmp_path, capsys):
    simulated = Simulated(tmp_path, students=600, jurisdictions=2, strata=8, subscales=1)
    students, lake = with_her(simulated.students), tmp_path / "lake"
    keys = {
        "calibration": {"parameters": "given"},
        "variables.name": {"reference": "Ann"},
        "variables.born": {"labels": {BORN: f"The birthday of {NAME}"}},
        "conditioning.main": ["sex", "name"],
        "tables": [{"score": "composite", "by": ["name"]}, {"score": "composite", "by": ["sex"]}],
    }
    study = simulated.study(keys, students=students)
    simulated.study(keys | {"seed": 2}, students=students.assign(weight=students["weight"] + 1)).run()
    study.run()
    scores, secrets = study.export("scores"), (ID, NAME, BORN, key_of_her(lake))
    for log in lake.glob("*/_delta_log"):
        DeltaTable(log.parent).optimize.compact()
        DeltaTable(log.parent).create_checkpoint()
    # What a killed write leaves: a file that no commit names, in a table and in a folder that never became one.
    stray = next(path for path in files_holding(lake, ID))
    for table in ("students", "excluded"):
        (lake / table / "fingerprint=killed/part=1").mkdir(parents=True)
        shutil.copy(lake / stray, lake / table / "fingerprint=killed/part=1/part-0.parquet")
    assert {path.parts[0] for path in files_holding(lake, *secrets)} == {
        *("students", "excluded", "weights", "responses", "plausible_values", "posteriors"),
        *("variables", "population_models", "estimates"),
    }

    (tmp_path / "ids.txt").write_text(f"{ID}\n\n")
    code, out, errors = command(capsys, "erase", simulated.file, "--ids-from", tmp_path / "ids.txt")
    assert code == 0 and ID not in out + errors
    assert files_holding(lake, *secrets) == []
    remaining = scores[scores["id"] != ID].reset_index(drop=True)
    pd.testing.assert_frame_equal(study.export("scores"), remaining)
    assert simulated.study(keys, run=1).estimate("composite")["n"][0] == 599

    del keys["variables.born"]
    refreshed = simulated.study(keys, students=students)
    assert set(refreshed.run()["status"]) == {"ran"}
    assert files_holding(lake, *secrets) == []
    never = simulated.study(keys, lake="never", students=students.drop(7))
    never.run()
    for table in ("scores", "estimates"):
        pd.testing.assert_frame_equal(refreshed.export(table), never.export(table))


def test_unchanged_files_are_read_again_and_a_new_design_does_not_bring_her_back(tmp_path):
    nightly = Scheduled(tmp_path).deliver(with_her(delivery()))
    nightly.study().run()
    assert nightly.study().erase(ID).to_dict("records") == [{"students": 1, "deliveries": 1}]
    assert nightly.study().runs()["note"].tolist() == ["made before an erasure"]
    assert set(nightly.study().run()["status"]) == {"ran"}
    assert nightly.means() == pytest.approx([(40 * 250 - 260) / 39, 250])
    assert nightly.study().diff(show="inputs")["input"].tolist() == ["erased students"]
    nightly.study({"design.jurisdiction": None}).run()
    nightly.deliver(with_her(delivery()).drop(columns="state")).study({"design.jurisdiction": None, "tables": []}).run()
    assert files_holding(nightly.lake, ID, NAME) == []


def test_an_id_that_states_share_needs_the_state(tmp_path):
    students = delivery().assign(student=[*range(40)] * 2)
    nightly = Scheduled(tmp_path).deliver(students)
    nightly.study().run()
    with pytest.raises(InputError, match=r"belongs to 2 students.*--where for state"):
        nightly.study().erase(7)
    with pytest.raises(InputError, match="in place 2 of those given, so nobody"):
        nightly.study().erase([7, 77], where={"state": 2})
    assert nightly.study().estimate("math", by="state")["n"].tolist() == [40, 40]
    nightly.study().erase([7, 8], where={"STATE": "2"})
    nightly.study().run()
    assert nightly.study().estimate("math", by="state")["n"].tolist() == [40, 38]


def test_repeating_an_interrupted_erasure_finishes_it(tmp_path, monkeypatch):
    nightly = Scheduled(tmp_path).deliver(with_her(delivery()))
    nightly.study().run()
    key, vacuum = key_of_her(nightly.lake), DeltaFiles.vacuum
    for last in ("weights", "students"):

        def interrupted(table, now, last=last):
            if table._address.endswith(last):
                raise KeyboardInterrupt
            vacuum(table, now)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(DeltaFiles, "vacuum", interrupted)
            nightly.study().erase(ID)
        assert files_holding(nightly.lake, ID)
    nightly.study().erase(ID)
    assert files_holding(nightly.lake, ID, NAME, BORN, key) == []


def test_without_an_id_column_a_corrected_file_and_pruning_erase_her(tmp_path):
    nightly = Scheduled(tmp_path, students="students.csv").deliver(with_her(delivery()))
    nightly.study().run()
    with pytest.raises(InputError, match="prune --keep 1 --now"):
        nightly.study().erase(8)
    nightly.deliver(with_her(delivery()).drop(7)).study().run()
    nightly.study().prune(1, now=True)
    assert files_holding(nightly.lake, ID, NAME, BORN) == []


def test_an_excluded_student_is_erased_too(tmp_path):
    students = with_her(delivery()).assign(absent=lambda rows: rows.index.isin([7, 8]).astype(int))
    nightly = Scheduled(tmp_path).deliver(students)
    study = nightly.study({"design.excluded": {"absent": 1}})
    study.run()
    assert {path.parts[0] for path in files_holding(nightly.lake, NAME)} == {"excluded", "population_variables"}
    study.erase(ID)
    study.run()
    assert files_holding(nightly.lake, ID, NAME, BORN) == []
    assert files_holding(nightly.lake, "pupil-0008")


def test_erasing_goes_on_after_the_only_excluded_student_was_erased(tmp_path):
    nightly = Scheduled(tmp_path).deliver(delivery().assign(absent=lambda rows: (rows.index == 3).astype(int)))
    study = nightly.study({"design.excluded": {"absent": 1}})
    study.run()
    assert [study.erase(name)["students"].item() for name in ("pupil-0003", "pupil-0003", "pupil-0004")] == [1, 0, 1]
    assert files_holding(nightly.lake, "pupil-0003", "pupil-0004") == []


def test_a_table_by_a_variable_named_key_is_not_taken_for_students(tmp_path):
    nightly = Scheduled(tmp_path).deliver(delivery().assign(key=lambda rows: rows.index % 2))
    nightly.study().run()
    nightly.study({"tables": [{"score": "math", "by": ["key"]}]}).run()
    nightly.study().erase("pupil-0001")
    assert files_holding(nightly.lake, "pupil-0001") == []


def test_her_namesake_in_another_sample_stays(tmp_path):
    nightly = Scheduled(tmp_path)
    samples = [{"path": nightly.data, "role": role} for role in ("national", "state")]
    study = nightly.study({"samples": samples, "combine": "composite", "students": {"id": "student"}})
    study.run()
    with pytest.raises(InputError, match="--where for state, sample_role"):
        study.erase("pupil-0007")
    study.erase("pupil-0007", where={"state": 1, "sample_role": "state"})
    study.run()
    assert study.estimate("math", by="sample_role")["n"].tolist() == [80, 79]
