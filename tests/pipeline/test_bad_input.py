"""Bad input is named by file, column, row and remedy, and leaves the lake as it was."""

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from support.studies import Simulated, command, plain_study, snapshot


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    simulated = Simulated(tmp_path_factory.mktemp("bad_input"), students=600, strata=12)
    simulated.study().run()
    return simulated


def cell(column, value, row=5):
    def change(students):
        students[column] = students[column].astype(object)
        students.loc[row - 1, column] = value
        return students

    return change


STUDENT_FAULTS = {
    "undeclared code": (
        cell("item001", 7),
        "column 'item001', row 5: the response code '7' is not declared",
        "score_map",
    ),
    "duplicate id": (cell("student", 2), "column 'student', row 5: a duplicate of the id in row 2", "Remove"),
    "missing id": (cell("student", None), "column 'student', row 5: the id is missing", "Fill it in"),
    "negative weight": (cell("weight", -1), "column 'weight', row 5: the weight is negative", "Correct it"),
    "missing weight": (cell("weight", None), "column 'weight', row 5: the weight is missing", "Fill it in"),
    "infinite weight": (cell("weight", np.inf), "column 'weight', row 5: 'inf' is not a number", "Correct it"),
    "text in a number": (
        cell("resources", "Maria"),
        "column 'resources', row 5: the text in this cell is not a number",
        "Correct it",
    ),
    "missing stratum": (cell("stratum", None), "column 'stratum', row 5: the stratum is missing", "Fill it in"),
    "missing column": (
        lambda rows: rows.rename(columns={"weight": "weights"}),
        "no column 'weight'",
        "Did you mean 'weights'?",
    ),
    "missing item": (
        lambda rows: rows.drop(columns="item003"),
        "no column for the item item003",
        "remove it from the item table",
    ),
    "nobody answered": (
        lambda rows: rows.assign(item002=None),
        "column 'item002': nobody answered",
        "items.csv, row 2",
    ),
    "everybody right": (
        lambda rows: rows.assign(item002=rows["item002"].max()),
        "column 'item002': everybody got this item right",
        "Check its key",
    ),
    "header alone": (lambda rows: rows[:0], "has no students", "complete"),
    "empty file": (lambda rows: rows.iloc[:0, :0], "is empty", "complete"),
}


@pytest.mark.parametrize(("change", "cause", "remedy"), STUDENT_FAULTS.values(), ids=STUDENT_FAULTS)
def test_a_faulty_student_file(simulated, tmp_path, capsys, change, cause, remedy):
    file, before = tmp_path / "delivery.csv", snapshot(simulated.folder)
    change(simulated.students.copy()).to_csv(file, index=False)
    code, out, error = command(capsys, "run", simulated.file, "--set", f"students.path={file}")
    assert (code, out) == (2, "")
    assert f"Error: {file}" in error
    assert cause in error
    assert remedy in error
    assert snapshot(simulated.folder) == before


ITEM_FAULTS = {
    "unknown model": (cell("model", "4PL"), "column 'model', row 5: there is no model '4PL'"),
    "repeated item": (cell("item", "ITEM001"), "column 'item', row 5: 'ITEM001' is also in row 1"),
    "no parameter": (cell("b", None), "column 'b', row 5: item005 is held but has no b"),
    "text parameter": (cell("a", "steep"), "column 'a', row 5: 'steep' is not a number"),
    "guessing in percent": (cell("c", 20), "column 'c', row 5: 20 is no guessing parameter"),
    "no subscale column": (lambda rows: rows.drop(columns="subscale"), "no column 'subscale'"),
    "subscale without a scale": (cell("subscale", "numbr"), "no row for the subscale numbr"),
}


@pytest.mark.parametrize(("change", "cause"), ITEM_FAULTS.values(), ids=ITEM_FAULTS)
def test_a_faulty_item_table(simulated, tmp_path, capsys, change, cause):
    file, before = tmp_path / "bank.csv", snapshot(simulated.folder)
    change(simulated.items.copy()).to_csv(file, index=False)
    code, _, error = command(
        capsys, "run", simulated.file, "--set", f"items={file}", "--set", "calibration.parameters=given"
    )
    assert code == 2
    assert cause in error
    assert snapshot(simulated.folder) == before


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("desing.weight=w", "Did you mean 'design'?"),
        ("conditioning.plausible_value=5", "Did you mean 'plausible_values'?"),
        ("design.method=null", "no default"),
        ("design.method=fay", "needs its factor"),
        ("design.weight=null", "says method: srs or census"),
        ("calibration.origin=null", "calibration.origin"),
        ("conditioning.main=[sexx]", "Did you mean 'sex'?"),
        ("conditioning.main=[student]", "is the student id"),
        ("conditioning.main=[C(resources)]", "looks like an id"),
        ("tables.0.score=compsite", "Did you mean 'composite'?"),
        ("students.where={sex: [3]}", "no row that passes students.where"),
        ("students.path=absent.csv", "There is no file"),
    ],
)
def test_a_faulty_setting_makes_no_lake(simulated, tmp_path, capsys, setting, cause):
    code, _, error = command(capsys, "run", simulated.file, "--set", setting, "--set", f"lake={tmp_path / 'lake'}")
    assert code == 2
    assert cause in error
    assert not (tmp_path / "lake").exists()


def supplied(folder, factors, **design):
    weight = np.array([20.0, 30.0])
    replicates = np.array([factors, factors[::-1]])
    students = pd.DataFrame({"w": weight, "r1": replicates[0], "r2": replicates[1]})
    return plain_study(folder, students, design={"weight": "w", "replicates": "r*"} | design)


def test_replicate_factors_are_not_taken_for_weights(tmp_path):
    with pytest.raises(InputError, match="look like factors"):
        supplied(tmp_path, [0, 2], method="brr").run()


def test_names_stay_out_of_the_list_of_values(tmp_path):
    study = plain_study(tmp_path, pd.DataFrame({"name": ["Ana", "Ben", "Cy", "Di"], "sex": list("fmmf"), "y": 1.0}))
    study.run()
    with pytest.raises(InputError, match=r"of name\. Check the value\.$"):
        study.estimate("y", where={"name": "Ed"})
    with pytest.raises(InputError, match="Its values are: f, m"):
        study.estimate("y", where={"sex": "x"})
