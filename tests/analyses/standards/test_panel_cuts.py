"""Item maps and panels' cuts, on items whose curves can be inverted by hand."""

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit, logit
from scipy.stats import t

ITEMS = pd.DataFrame(
    {
        "item": ["open", "four", "five", "essay"],
        "model": ["2PL", "3PL", "3PL", "GRM"],
        "a": [1.0, 2.0, 0.5, 1.0],
        "b": [0.0, -1.0, 1.0, 0.5],
        "c": [None, 0.2, 0.1, None],
        "d1": [None, None, None, 1.0],
        "d2": [None, None, None, -1.0],
        "D": 1.0,
        "max_score": [1, 1, 1, 2],
        "n_options": [None, 4, 5, None],
    }
)
RASCH = pd.DataFrame({"item": list("abcde"), "model": "Rasch", "b": [2.0, -2, 0, 1, -1], "D": 1})
WIDE = pd.DataFrame({"Item": list("abc"), "Ann": [0.2, 0.9, 0.5], "Bo": [0.3, 0.8, 0.7], "Cy": [0.1, 0.7, 0.4]})
LONG = WIDE.melt("Item", var_name="Rater", value_name="Rating")
MARKS = pd.DataFrame({"panelist": list("ABCD"), "Pass": [1, 2, 2, 4], "Merit": [4, 4, 5, 5]})


def test_the_map_inverts_each_curve():
    found = groupscore.item_map(ITEMS)
    assert list(zip(found["item"], found.points, strict=True)) == [
        ("four", 1),
        ("essay", 1),
        ("open", 1),
        ("essay", 2),
        ("five", 1),
    ]
    rise = logit(0.65)
    assert_allclose(
        found.location, [-1 + logit(0.54 / 0.8) / 2, rise - 0.5, rise, rise + 1.5, 1 + 2 * logit(0.62 / 0.9)], atol=1e-8
    )
    assert found.probability.tolist() == [0.74, 0.65, 0.65, 0.65, 0.72]
    last = groupscore.item_map(ITEMS, probability=0.15).iloc[-1]
    assert (last["item"], np.isnan(last.page)) == ("four", True) and last.flag.startswith("no location")


def test_angoff_without_items_is_the_mean_total():
    found, totals = groupscore.cuts(LONG, "angoff").iloc[0], pd.Series([1.6, 1.8, 1.2])
    assert_allclose([found.estimate, found.se, found.df], [totals.mean(), totals.sem(), 2])
    assert_allclose([found.ci_low, found.ci_high], t.interval(0.95, 2, totals.mean(), totals.sem()))


def test_every_layout_of_ratings_gives_one_answer(tmp_path):
    (tmp_path / "typed.csv").write_text("Round 2\n\nJudge;A;B;C\nAnn;20%;90%;50%\nBo;30%;80%;70%\n\nCy;10%;70%;40%\n")
    rounds = pd.concat([LONG.assign(round=10), LONG.assign(round=9, Rating=0.5)])
    for ratings in (WIDE, tmp_path / "typed.csv", rounds):
        assert_frame_equal(
            groupscore.cuts(ratings, "Angoff", items=RASCH), groupscore.cuts(LONG, "angoff", items=RASCH)
        )
    first = groupscore.cuts(rounds, "angoff", round=9).iloc[0]
    assert first.estimate == 1.5 and np.isnan(first.se) and "all panelists agree" in first.flag


def test_angoff_goes_through_the_test_curve():
    found = groupscore.cuts(LONG, "angoff", items=RASCH).iloc[0]
    chances = expit(found.estimate - np.array([2, -2, 0]))
    assert_allclose([chances.sum(), found.se], [found.raw, found.raw_se / (chances @ (1 - chances))], rtol=1e-6)


@pytest.mark.parametrize("prefix", ["", "P"])
def test_panelists_are_listed_in_the_order_of_their_numbers(prefix):
    names = [f"{prefix}{number}" for number in range(1, 13)]
    ratings = pd.DataFrame({"panelist": names, "q1": np.arange(1, 13) / 20, "q2": 0.1})
    table = groupscore.cuts(ratings[::-1], "angoff", show="panelists")
    assert table.panelist.tolist() == names
    assert_allclose(table.estimate, ratings.q1 + 0.1)


def test_panelists_may_rate_different_items():
    rows = [
        (who, item, expit(0.4 - b))
        for who, own in enumerate((RASCH[:2], RASCH[2:]))
        for item, b in zip(own["item"], own.b, strict=True)
    ]
    ratings = pd.DataFrame(rows, columns=["panelist", "item", "rating"])
    assert_allclose(groupscore.cuts(ratings, "angoff", items=RASCH).estimate, 0.4)
    assert_allclose(groupscore.cuts(ratings, "angoff", items=RASCH, show="panelists").estimate, [0.4, 0.4])


def test_ratings_of_an_essay_need_a_unit_if_none_is_above_one():
    ratings = pd.DataFrame({"item": ["open", "essay"], "Ann": [0.5, 0.6]})
    with pytest.raises(InputError, match="--unit points or --unit proportion"):
        groupscore.cuts(ratings, "angoff", items=ITEMS)
    raw = [groupscore.cuts(ratings, "angoff", items=ITEMS, unit=unit).raw[0] for unit in ("points", "proportion")]
    assert_allclose(raw, [1.1, 1.7])


def test_bookmarks_by_hand():
    options, rise = {"items": RASCH, "probability": "2/3"}, np.log(2)
    found = groupscore.cuts(MARKS, "bookmark", **options)
    assert found.term.tolist() == ["Pass", "Merit"]
    assert_allclose(found.estimate, [rise - 1, rise + 1.5])
    assert_allclose(found.se, np.sqrt(np.pi / 2) * MARKS[["Pass", "Merit"]].sem())
    assert_allclose(groupscore.cuts(MARKS, "bookmark", average="mean", **options).estimate, [rise - 0.75, rise + 1.5])
    named = MARKS.melt("panelist", var_name="level", value_name="page")
    for marks, more in (
        (named.assign(page=named.page + 1), {"bookmark": "first"}),
        (named.assign(item=np.array(list("becda"))[named.page - 1]).drop(columns="page"), {}),
    ):
        assert_frame_equal(groupscore.cuts(marks, "bookmark", **options, **more), found)


BOOKMARK = {"method": "bookmark", "items": RASCH, "probability": 0.67}


@pytest.mark.parametrize(
    ("ratings", "options", "message"),
    [
        (WIDE.assign(Bo=[0.3, 8, 0.7]), {}, "column 'Bo', row 2: the rating 8 of b is not from 0"),
        (LONG.assign(Rating=[50] * 8 + [0.5]), {}, "row 9: the rating 0.5 of c is not a percentage"),
        (LONG[:-1], {}, "panelist Cy has no rating of item c"),
        (pd.concat([LONG, LONG[:1]]), {}, "row 10: the panelist rates a twice"),
        (WIDE.assign(Mean=0.5), {}, "column 'Mean'"),
        (WIDE.assign(Item=["a", "b", "Median"]), {}, "row 3: this row sums up"),
        (WIDE.assign(Item=list("abz")), {"items": RASCH}, "row 3: z is not an item"),
        (WIDE[["Item"]], {}, "has no ratings"),
        (WIDE[["Ann", "Bo"]], {}, "needs the columns panelist, item and rating"),
        (pd.DataFrame({"item": ["four"], "Ann": [0.1]}), {"items": ITEMS}, "less than guessing"),
        (MARKS.assign(Merit=6), BOOKMARK, "column 'Merit', row 1: a bookmark must be on a page from 1 to 5"),
        (MARKS, BOOKMARK | {"items": None}, "need the items' parameters"),
        (MARKS, BOOKMARK | {"probability": None}, "need the `probability`"),
        (MARKS, BOOKMARK | {"probability": 67}, "between 0 and 1"),
        (pd.DataFrame({"panelist": [1], "item": "essay"}), BOOKMARK | {"items": ITEMS}, "essay has several pages"),
        (MARKS, BOOKMARK | {"items": RASCH.assign(subscale=list("xxxyy"))}, "several scales: x, y"),
    ],
)
def test_bad_ratings_are_named(ratings, options, message):
    with pytest.raises(InputError, match=message):
        groupscore.cuts(ratings, **{"method": "angoff"} | options)
