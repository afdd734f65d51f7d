import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.data.plain_files import levels_of, open_table, small_table

UNTIDY = "Spring results\n\nPerson; FORM ;Max Score\n1;x;1,5\n\n2;X ;2\n01;y;\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "scores.csv").write_text(UNTIDY)
    return tmp_path / "scores.csv"


def test_an_untidy_file_gives_its_columns(path):
    table = small_table(path, "scores")
    rows, score = table.whole(), table.column("max_score", "the score")
    np.testing.assert_array_equal(rows.numbers(score), [1.5, 2, np.nan])
    (forms,) = levels_of(rows, [table.find("booklet", "form")])
    assert (forms.names, forms.places(rows).tolist(), forms.place("Y")) == (("X", "y"), [0, 0, 1], 1)


def test_several_inputs_take_the_first_ones_spelling(path):
    frame = pd.DataFrame({"form": pd.Categorical(["z"]), "max score": [4], "person": [9]})
    batches = open_table([path, frame], "scores").batches(["form", "max score"])
    assert batches.sum(lambda batch: {"sum": np.nansum(batch.numbers("Max Score"))}) == {"sum": 7.5}
    assert levels_of(batches, ["FORM"])[0].names == ("X", "y", "z")


def test_errors_name_the_cause(path):
    table = open_table(path, "scores")
    with pytest.raises(InputError, match=r"no column 'persn' \(the id\)\. Did you mean 'Person'"):
        table.column("persn", "the id")
    with pytest.raises(InputError, match="column 'FORM', row 1: the text in this cell is not a number"):
        table.whole().numbers("FORM")
    with pytest.raises(InputError, match="more than 2 values"):
        levels_of(table.batches(), ["Person"], most=2)
    with pytest.raises(InputError, match="has no rows"):
        small_table(pd.DataFrame({"a": []}), "scores").whole()
    with pytest.raises(InputError, match="as a path"):
        open_table({"a": [1]}, "scores")
