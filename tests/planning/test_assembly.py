from itertools import combinations

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError


def bank(count):
    random, place = np.random.default_rng(5), np.arange(count)
    parameters = {"model": "2PL", "a": random.uniform(0.7, 2, count), "b": random.normal(size=count), "D": 1}
    columns = {"area": np.where(place % 3, "number", "data"), "minutes": place % 4 + 1}
    groups = {"clue": np.where(place < 20, place // 5, np.nan), "passage": np.where(place >= 20, place // 2, np.nan)}
    return pd.DataFrame({"item": [f"i{each}" for each in place]} | parameters | columns | groups)


def information(items, theta):
    a, b = items["a"].to_numpy(float)[:, None], items["b"].to_numpy(float)[:, None]
    right = 1 / (1 + np.exp(-a * (np.array(theta) - b)))
    return (a**2 * right * (1 - right)).sum(axis=0)


def test_parallel_forms_meet_every_rule_and_the_target():
    rules = [{"column": "Area", "value": "DATA", "min": 3, "max": 4}, {"column": "minutes", "max": 24}]
    options = {"blueprint": rules, "target": {-1: 2.5, 0: 3.5, 1: 2.5}, "enemies": "clue", "sets": "passage"}
    found = groupscore.assemble(bank(60), 10, 2, **options)
    assert len(found) == found["item"].nunique() == 20
    for _, form in found.groupby("form"):
        assert len(form) == 10 and (form["area"] == "data").sum() in (3, 4) and form["minutes"].sum() <= 24
        assert form["clue"].dropna().is_unique and set(form["passage"].value_counts()) == {2}
        assert information(form, [-1, 0, 1]) == pytest.approx([2.5, 3.5, 2.5], rel=0.05)
    assert groupscore.assemble(bank(60), 10, 2, **options).equals(found)


def test_forms_share_their_anchor_and_nothing_else():
    found = groupscore.assemble(bank(20), 6, 3, common=2, target={0: 2.5})
    assert sorted(found["item"].value_counts()) == [1] * 12 + [3] * 2
    assert [information(form, [0])[0] for _, form in found.groupby("form")] == pytest.approx([2.5] * 3, rel=0.05)


def test_the_forms_are_as_good_as_the_best_of_all_possible_ones(caplog):
    items, target = bank(10), {-1: 2, 1: 4}
    every = np.array([information(items.iloc[list(each)], [-1, 1]) for each in combinations(range(10), 4)]) / [2, 4]
    raised = groupscore.assemble(items, 4, target=target, method="maximin", show="information")["information"] / [2, 4]
    assert raised.min() == pytest.approx(every.min(axis=1).max(), rel=0.03)
    nearest = groupscore.assemble(items, 4, target=target, show="information")["information"] / [2, 4]
    assert np.abs(nearest - 1).max() == pytest.approx(np.abs(every - 1).max(axis=1).min(), rel=0.03)
    assert "miss the target" in caplog.text


@pytest.mark.parametrize(
    ("rules", "forms", "reason"),
    [
        (None, 4, "30 items cannot fill 4 forms of 8"),
        (
            [("area", "data", 6, None), ("minutes", None, None, 99)],
            2,
            r"this rule: at least 6 .* \(the bank has 10\)\.",
        ),
        (
            [("area", "data", 5, None), ("minutes", None, None, 99), ("area", "number", 5, None)],
            1,
            r"together: at least 5 items with area = data \(the bank has 10\); at least 5 items with area = number",
        ),
        ([("area", "date", 1, None)], 1, "Did you mean 'data'"),
        ([("area", "data", 3, 2)], 1, "row 1: nothing is at least 3 and at most 2"),
    ],
)
def test_a_blueprint_that_the_bank_cannot_fill_is_refused_with_the_rules_at_fault(rules, forms, reason):
    blueprint = rules and pd.DataFrame(rules, columns=["Column", "Value", "Min", "Max"])
    with pytest.raises(InputError, match=reason):
        groupscore.assemble(bank(30), 8, forms, blueprint=blueprint)
