"""Every shape of score file gives one answer, and bad ones are named."""

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError, equate
from pandas.testing import assert_frame_equal
from support.forms import both_forms, two_forms
from support.studies import command

ROWS = two_forms(300)


def changed(column, value, row=4):
    rows = ROWS.astype({column: object})
    rows.loc[row, column] = value
    return rows


def test_counts_stand_for_examinees():
    expected = equate(ROWS, "X", "Y", "frequency-estimation")
    counted = ROWS.value_counts(["form", "total", "anchor"]).reset_index()
    crossed = (
        counted.pivot(index=["total", "anchor"], columns="form", values="count").add_prefix("count_").reset_index()
    )
    for rows in (counted, crossed):
        assert_frame_equal(equate(rows, "X", "Y", "frequency-estimation"), expected)
    bare = pd.crosstab(ROWS.total, ROWS.form).reset_index()
    assert_frame_equal(*(equate(rows, "X", "Y", "linear", design="equivalent-groups") for rows in (bare, ROWS)))
    with pytest.raises(InputError, match="Give the design"):
        equate(bare, "X", "Y", "linear")


def test_only_a_table_that_lists_the_top_score_makes_it_known():
    counts = pd.DataFrame({"score": range(6), "count_x": [0, 2, 4, 2, 0, 0], "count_y": [1, 1, 4, 2, 1, 0]})
    assert equate(counts, "X", "Y", "circle-arc").equated[5] == 5
    with pytest.raises(InputError, match="may not have reached"):
        equate(counts[:5], "X", "Y", "circle-arc")


def test_an_untidy_file_gives_the_clean_result(tmp_path):
    rows = ROWS.rename(columns={"form": " Booklet", "total": "TOTAL"}).assign(TOTAL=lambda rows: rows.TOTAL * 1.0)
    rows.loc[::3, " Booklet"] = rows[" Booklet"].str.lower()
    extra = "\n;;;;\nZ;3;1;1;f\nX;;2;1;f\nY;7;NA;1;m\n;7;2;1;m\n"
    (tmp_path / "scores.csv").write_text(
        "Sesión 2\n\n" + rows.to_csv(sep=";", decimal=",", index=False) + extra, "cp1252"
    )
    found = equate(tmp_path / "scores.csv", "x", "y", "tucker", form="booklet", encoding="cp1252")
    assert_frame_equal(found, equate(ROWS, "X", "Y", "tucker"))
    assert found.attrs["left_out"] == {"missing TOTAL": 1, "missing anchor": 1, "missing Booklet": 1}


def test_half_points_and_negative_scores():
    whole = equate(both_forms(), "X", "Y", "equipercentile")
    halves = equate(both_forms() / 2, "X", "Y", "equipercentile")
    lowered = equate(both_forms() - 5, "X", "Y", "equipercentile", source_range="-5:15", target_range=(-5, 15))
    np.testing.assert_allclose(2 * halves[["score", "equated", "se"]], whole[["score", "equated", "se"]])
    np.testing.assert_allclose(lowered.equated + 5, whole.equated)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (changed("anchor", 25), {}, "column 'anchor', row 5: the anchor score 25 is above the total"),
        (changed("total", 99), {}, "column 'total', row 5: the score 99 is out of range for form X, .* 0 to 20"),
        (changed("anchor", -9), {}, "row 5: the score -9 is out of range for the anchor of form X"),
        (changed("anchor", 99), {"external_anchor": True}, "row 5: the score 99 is out of range for the anchor"),
        (changed("total", 12.5), {}, "row 5: the score 12.5 is out of range"),
        (changed("total", 21), {"source_range": "0:20"}, "row 5: the score 21 is out of range"),
        (changed("total", "absent"), {}, "column 'total', row 5: the text in this cell is not a number"),
        (ROWS[ROWS.form == "X"], {}, "empty form: nobody has a score on form Y. The forms are: X"),
        (ROWS.assign(anchor=np.nan), {}, "empty form.* 600 are left out with missing anchor"),
        (ROWS[:0], {}, "has no rows"),
        (ROWS.assign(anchor=0), {}, "Everyone has the same score on the anchor of form X"),
        (ROWS.assign(count=0.5), {}, "column 'count', row 1: a count must be a whole number"),
        (ROWS.assign(weight=-1), {}, "the weight is negative"),
        (ROWS.assign(school=1), {"cluster": "school"}, "one cluster"),
        (ROWS.assign(school=ROWS.form), {"cluster": "school"}, "took form X is in one cluster"),
        (ROWS, {"anchor": "total"}, "cannot be both the total and the anchor"),
        (ROWS.assign(id=range(600)), {"form": "id"}, r"form X\. The column 'id' has 600 values\. Check"),
        (ROWS.assign(total=ROWS.total + np.arange(600) / 1e3), {}, "Round the scores"),
        (ROWS.drop(columns="anchor"), {}, "tucker needs each examinee's form, total and anchor"),
        (ROWS.drop(columns="total"), {}, "it needs form and total"),
        (ROWS, {"method": "linear"}, "would ignore. Use one of: tucker, levine"),
        (ROWS, {"method": "chained"}, "Choose from: chained-mean"),
        (ROWS, {"method": "chained-linear", "synthetic_weight": 0.5}, "synthetic population"),
        (ROWS, {"method": "circle-arc"}, "Give --from-range and --to-range"),
        (ROWS, {"method": "kernel", "smooth": 8}, "Only 7 different scores occur on the anchor of form X"),
        (ROWS.assign(anchor=6 - ROWS.anchor), {"method": "levine", "external_anchor": True}, "does not rise"),
        (ROWS[(ROWS.form == "X") == (ROWS.anchor < 3)], {"method": "frequency-estimation"}, "nobody who took form X"),
        (ROWS, {"synthetic_weight": 1.5}, "weight"),
        (ROWS, {"smooth": 3}, "no meaning for the method tucker"),
        (ROWS, {"source_range": "20"}, "lowest and highest"),
        (ROWS, {"target": "x"}, "Name two forms"),
        (ROWS, {"scale": pd.DataFrame({"score": [0, 9], "scale": [1, 2]})}, "covers the scores 0 to 9"),
        (ROWS, {"scale": pd.DataFrame({"score": [0, 20], "scale": [2, 1]})}, "row 2: the scale falls"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        equate(rows, **{"source": "X", "target": "Y", "method": "tucker"} | options)


def test_the_command_exits_with_two(tmp_path, capsys):
    changed("anchor", 25).to_csv(tmp_path / "scores.csv", index=False)
    code, out, err = command(
        capsys, "equate", tmp_path / "scores.csv", "--from", "X", "--to", "Y", "--method", "tucker"
    )
    assert (code, out) == (2, "") and "scores.csv, column 'anchor', row 5" in err
