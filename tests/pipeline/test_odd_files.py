"""One file of several that differs from the rest is refused if that is a fault, and read if it is not."""

import re

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from support.studies import plain_study

ITEMS = [f"M{number:02}" for number in range(1, 13)]
STATES = ("NV", "OR", "WY")
SAME_LABELS = {1: "Girl", 2: "Boy", "F": "Girl", "M": "Boy"}


def state(name, size=24):
    """Each student takes two of three blocks of four items."""
    random, place = np.random.default_rng(list(name.encode())), np.arange(size)
    answers = np.where(place[:, None] % 3 == np.arange(12) // 4, np.nan, random.integers(0, 2, (size, 12)))
    background = {"sex": np.array(["F", "M"])[place % 2], "ell": place // 2 % 2, "ses": random.normal(size=size)}
    ids = {"id": [f"{name}{each}" for each in place], "state": name}
    return pd.DataFrame(ids | background | dict(zip(ITEMS, answers.T, strict=True)))


def ingest(folder, wyoming=None, every=None, blocks=False, **keys):
    for name in STATES:
        rows = every(state(name)) if every else state(name)
        (wyoming(rows) if wyoming and name == "WY" else rows).to_csv(folder / f"{name}.csv", index=False)
    items = pd.DataFrame({"item": ITEMS, "subscale": "math", "model": "2PL", "a": 1, "b": 0, "D": 1})
    items = items.assign(block=np.repeat(list("ABC"), 4)) if blocks else items
    design = {"method": "srs", "jurisdiction": "state"}
    study = plain_study(folder, {"path": "??.csv", "id": "id"}, design=design, items=items, **keys)
    study.ingest()
    return study


def one_cell(rows):
    return rows.assign(ses=["unknown", *rows.ses[1:]])


def numbered_sex(rows):
    return rows.assign(sex=rows.sex.map({"F": 1, "M": 2}))


def lettered_ell(rows):
    return rows.assign(ell=rows.ell.map({0: "N", 1: "Y"}))


FAULTS = {
    "no zeros": (lambda rows: rows.rename(columns={"M01": "M1"}), {}, "item M01, but has 'M1'"),
    "a block renamed": (lambda rows: rows.rename(columns={n: f"{n}_new" for n in ITEMS[:4]}), {}, "has 'M01_new'"),
    "a hole in the data's block": (lambda rows: rows.drop(columns="M05"), {}, "item M05, but has most"),
    "a hole in a stated block": (lambda rows: rows.drop(columns="M05"), {"blocks": True}, "item M05, but has most"),
    "one word": (one_cell, {"variables": {"ses": None}}, "'ses': it holds text.*`type: number`"),
    "letters": (lettered_ell, {}, "'ell': it holds text"),
    "letters in a category": (lettered_ell, {"variables": {"ell": {"type": "category"}}}, r"'ell': its codes \(N, Y\)"),
    "numbers": (numbered_sex, {}, r"'sex': its codes \(1, 2\).*variables.sex.labels"),
    "one label for two codes": (numbered_sex, {"variables": {"sex": {"labels": SAME_LABELS}}}, "'sex': its codes"),
}


@pytest.mark.parametrize(("fault", "keys", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_file_is_named(tmp_path, fault, keys, message):
    with pytest.raises(InputError, match=f"WY.csv.*{message}"):
        ingest(tmp_path, fault, **keys)


def test_a_file_with_only_a_header_is_named(tmp_path, caplog):
    ingest(tmp_path)
    assert "no students" not in caplog.text
    ingest(tmp_path, lambda rows: rows[:0])
    assert re.search("There are no students in .*WY.csv", caplog.text)


def test_a_refresh_compares_the_new_file_with_those_that_it_does_not_read(tmp_path):
    ingest(tmp_path)
    for name in ("a hole in the data's block", "letters", "numbers"):
        with pytest.raises(InputError, match=FAULTS[name][2]):
            ingest(tmp_path, FAULTS[name][0])


def test_files_are_compared_where_the_responses_come_apart(tmp_path):
    long = pd.concat(map(state, STATES)).melt("id", ITEMS, "item", "code").dropna()
    responses = {"path": long, "student": "id", "item": "item", "response": "code"}
    with pytest.raises(InputError, match=r"WY.csv, column 'sex'"):
        ingest(tmp_path, numbered_sex, lambda rows: rows.drop(columns=ITEMS), responses=responses)


def test_files_that_rightly_differ_are_read_and_a_warning_says_what_one_lacks(tmp_path, caplog):
    def own_columns(rows):
        name, half = rows.state[0], rows.index % 2
        rows = rows.assign(Q01=half, town=[f"{name} {each}" for each in half])
        if name != "WY":
            return rows.assign(district=half + 1, grade=1, age=half + 6)
        return rows.assign(district=np.array(["1A", "1B"])[half], grade="K", age=half + 4, option="x", sex="f")

    study = ingest(tmp_path, lambda rows: rows.drop(columns=ITEMS[:4]), own_columns)
    assert "WY.csv (M01, M02, M03, M04)." in caplog.text and "OR.csv" not in caplog.text
    assert study.export("outcomes").groupby("item").students.sum().tolist() == [32] * 4 + [48] * 8


def test_what_the_messages_advise_settles_it(tmp_path):
    variables = {"ses": {"missing": "unknown"}, "ell": {"labels": {0: "No", 1: "Yes", "N": "New", "Y": "Young"}}}
    derive = {"girl": {"from": "sex", "recode": {1: ["F", 1], 0: ["M", 2]}}}

    def wyoming(rows):
        return one_cell(numbered_sex(lettered_ell(rows))).assign(M05=None)

    study = ingest(tmp_path, wyoming, variables=variables, derive=derive)
    students = study.export("students")
    assert (students.girl.sum(), students.ses.count()) == (36, 71)


def test_a_repeated_id_is_not_put_down_to_a_jurisdiction_that_is_named(tmp_path):
    with pytest.raises(InputError, match="or give each student of one state a different id"):
        ingest(tmp_path, lambda rows: pd.concat([rows, rows[:1]]))
