"""A result as it is printed."""

import pickle

import pandas as pd
import pytest
from groupscore.api.frame import ResultFrame
from groupscore.api.output import emit
from groupscore.results.result import Result

METHOD = "Variance: paired jackknife with 62 replicates. Students left out: 3 with no score."


def frame_of(columns, **roles):
    return ResultFrame.of(Result.of(columns, "jk2 with 62 replicates", {"no score": 3}, **roles))


@pytest.mark.parametrize("error", ["se", "mean_se", "p"])
def test_the_method_is_printed_while_any_error_is_left(error):
    frame = frame_of({"mean": [1.0, 2.0], error: [0.1, 0.2]}, errors=[error])
    for kept in (frame, pickle.loads(pickle.dumps(frame.sort_values("mean").head(1).round(1)))):
        assert str(kept).endswith(METHOD) and METHOD in kept._repr_html_()
    assert "Variance" not in str(frame[["mean"]])


def test_a_table_without_errors_still_says_who_was_left_out():
    assert str(frame_of({"n": [10]})).endswith(METHOD)


def test_labels_and_estimates_are_printed_whole_unless_the_user_has_set_a_width():
    labels = [
        f"Students whose parents completed upper secondary education and then a {end}" for end in ("trade", "degree")
    ]
    frame = frame_of({"g_label": labels, "estimate": [251.5, 262.5], "se": 1.0, "flag": "suppressed: " * 8})
    with pd.option_context("display.max_columns", 0):
        for shown in (str(frame), frame._repr_html_()):
            assert all(each in shown for each in (*labels, "262.5")) and "..." not in shown
    assert pd.get_option("display.max_colwidth") == 50
    with pd.option_context("display.max_colwidth", 20):
        assert labels[0] not in str(frame)


def test_columns_line_up_under_chinese_labels(capsys):
    emit(Result.of({"g": ["北京", "Oslo", "Que\N{COMBINING ACUTE ACCENT}."], "n": [1, 2, 3]}), "table", None)
    assert capsys.readouterr().out.splitlines() == [
        "g     n",
        "北京  1",
        "Oslo  2",
        "Que\N{COMBINING ACUTE ACCENT}.  3",
    ]
