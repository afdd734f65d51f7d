"""The twelve tables of docs/report-tables.md, against the values that record_report_tables.R recorded."""

import json
from pathlib import Path

import groupscore
import numpy as np
import pytest
from support.pages import Reader, blocks, read
from support.shared import ROOT, shared

PAGE = ROOT / "docs/report-tables.md"
RECORDED = json.loads(Path(__file__).with_name("report_tables.json").read_text())

pytestmark = pytest.mark.xdist_group("report_tables")


@pytest.fixture(scope="module")
def tables():
    names = {"groupscore": groupscore}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shared("data/international"))
        for block in blocks(PAGE):
            exec(block.text, names)
    return names


@pytest.mark.parametrize("name", RECORDED)
def test_every_number_is_that_of_r_and_the_page_shows_it(tables, name):
    table, found = tables[name], tables[name][["estimate", "se"]].to_numpy()
    if name == "gradient":
        found = np.vstack([found, table[["r_squared", "r_squared_se"]][:1]])
    # R finds the schools' means again in each replicate. We keep them, which is the same to the first order.
    close = 5e-5 if name == "schools" else 1e-5
    np.testing.assert_allclose(found.T, [RECORDED[name]["estimate"], RECORDED[name]["se"]], rtol=close, atol=1e-6)
    rows = [line for line in str(groupscore.tabulate(table)).splitlines() if line.startswith("|")]
    assert "\n".join(rows) in read(PAGE)


@pytest.mark.parametrize("name", ["gender", "change", "countries"])
def test_both_sides_of_a_difference_are_those_of_r(tables, name):
    for side in "ab":
        expected = RECORDED[name][side]
        found = tables[name][[f"estimate_{side}", f"se_{side}"]].to_numpy()
        np.testing.assert_allclose(found.T, [expected["estimate"], expected["se"]], rtol=1e-5)


def test_odds_ratios_and_ranks_by_hand(tables):
    """Italy is 2.06 errors behind France, so with three countries the second of Holm's steps is not enough."""
    np.testing.assert_allclose(tables["risk"].odds_ratio[1:], np.exp(RECORDED["risk"]["estimate"][1:]), rtol=1e-5)
    assert tables["countries"][["rank", "rank_best", "rank_worst"]].values.tolist() == [[1, 1, 2], [2, 1, 2], [3, 3, 3]]


def test_the_first_table_from_a_pisa_file_is_as_its_page_shows(monkeypatch):
    monkeypatch.chdir(shared("data/international"))
    example, output, *_ = blocks(ROOT / "docs/open.md")
    reader = Reader({"groupscore": groupscore})
    reader._python(example)
    reader._output(output)
