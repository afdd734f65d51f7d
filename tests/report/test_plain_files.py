"""The report of a file that has no study."""

import re

import groupscore
import pyreadstat
import pytest
from support.reports import Written, crossed, printed
from support.shared import shared
from support.studies import command


def test_a_files_labelled_variables_are_compared_and_its_small_group_is_withheld(tmp_path):
    sizes = {(1, 1): 4, (2, 1): 40, (3, 1): 60, (4, 2): 80}
    students = crossed(sizes, ["home", "code"], lambda home, code: 100 * home + 11)
    labels = {"home": {1: "Tent", 2: "Boat", 3: "Flat", 4: "House"}}
    pyreadstat.write_sav(students, str(tmp_path / "own.sav"), variable_value_labels=labels)
    opened = groupscore.open(tmp_path / "own.sav", design={"method": "srs"}, scores={"reading": "pv*"})
    report = Written(opened, tmp_path)
    assert "House (411) \N{MINUS SIGN} Flat (311) 100 (" in report.text("summary")
    assert "the report took home." in report.text("summary") and not re.search(r"[12]11 \(", report.text("results"))


@pytest.mark.slow
def test_timss_gets_its_usual_groups_and_the_page_says_how_to_choose_others(capsys, tmp_path):
    path = shared("data/international/timss2023_g8_nzl.sav")
    text, pairs = (
        Written(groupscore.open(path), tmp_path).text("summary"),
        groupscore.open(path).compare("math", by="BSBG04"),
    )
    widest = pairs.loc[pairs.estimate.abs().idxmax()]
    assert printed(widest).lstrip("\N{MINUS SIGN}") in text and "from 11 pairs" in text
    setting = re.search('--set "(.*?)"', text)[1].replace("VARIABLE", "ITSEX")
    assert command(capsys, "report", path, "--out", tmp_path / "own.html", "--set", setting)[0] == 0
    assert "No reporting variable was named" not in (page := (tmp_path / "own.html").read_text()) and "Girl" in page


@pytest.mark.slow
def test_pisa_has_countries_and_their_gaps_by_sex(tmp_path):
    pisa = groupscore.open(shared("data/international/pisa2018_three_countries_perturbed.csv.gz"))
    report, gaps = Written(pisa, tmp_path), pisa.gap("math", a={"ST004D01T": 1}, b={"ST004D01T": 2}, by="CNT")
    assert all(f"{row.CNT_label} {printed(row)}" in report.text("results") for _, row in gaps.iterrows())
    assert "Countries 3" in report.text("summary") and "Mean of math, by country" in report.text("results")
    assert not re.search("by CNT|urisdiction", report.text("summary") + report.text("results") + report.text("sample"))
