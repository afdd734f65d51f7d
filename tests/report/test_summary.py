"""The first page: the result, the change and the largest gaps."""

import html
import re
import runpy
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from groupscore.report.sections.trend import _previous
from scipy.stats import ttest_ind
from support.reports import Written, crossed, printed, scored, supplied
from support.shared import ROOT
from support.studies import plain_study

YES_NO = {"labels": {0: "No", 1: "Yes"}}


def in_cycles(folder, cycles, **keys):
    content = {"cycles": {name: {"students": {"path": each}} for name, each in cycles.items()}}
    study = Study(content | {"design": {"method": "srs"}, "scores": {"reading": "pv*"}} | keys, folder=folder)
    study.run()
    return study


def test_the_largest_gap_is_found_in_the_last_variable_and_a_small_groups_luck_does_not_lead(tmp_path):
    """The 30 students who are `rare` lie 45 higher, with an error of 11. The `late` gap is 30, with one of 1."""
    cells = dict.fromkeys(product([0, 1], repeat=3), 300)
    students = crossed(cells, ["none", "small", "late"], lambda none, small, late: 500 + 10 * small - 30 * late)
    students["rare"] = (students.index % 160 < 2).astype(int)
    students.loc[students["rare"] == 1, "pv1"] += 45 + np.resize([-30, 30], 30)
    study = scored(tmp_path, students, variables=dict.fromkeys(["rare", "none", "small", "late"], YES_NO))
    text = Written(study, tmp_path).text("summary")
    lucky, late = (study.gap("reading", a={name: a}, b={name: 1 - a}).iloc[0] for name, a in (("rare", 1), ("late", 0)))
    assert lucky.estimate > late.estimate + 10 and lucky.p < 0.001
    assert "The largest gap in reading is by late: the group “No” is 30 points ahead of “Yes”." in text
    assert f"That by rare measures {printed(lucky).split()[0]} points, but is less certain." in text
    assert re.findall(r"(\w+) \w+ \(\d+\) \N{MINUS SIGN}", text) == ["late", "rare", "small"]
    assert printed(late) in text and printed(lucky) in text
    assert "from 4 pairs of groups" in text and "no clear gap by none." in text


def test_among_many_variables_of_noise_no_gap_is_claimed(tmp_path):
    random = np.random.default_rng(1)
    students = pd.DataFrame({f"v{each}": random.integers(1, 5, 600) for each in range(8)})
    students["pv1"] = random.normal(500, 100, 600)
    study = scored(tmp_path, students, variables={name: {"type": "category"} for name in students.columns[:8]})
    pairs = (pair for name in students.columns[:8] for pair in combinations(students.groupby(name)["pv1"], 2))
    assert min(ttest_ind(a, b).pvalue for (_, a), (_, b) in pairs) < 0.03, "Taken alone, one of them would pass."
    assert "No gap is clear of chance, among the 48 pairs" in Written(study, tmp_path).text("summary")


def test_a_star_under_results_that_is_no_clear_gap_on_the_first_page_is_explained(tmp_path):
    """The gap by `faint` is 2.2 errors: significant alone, but not as one of four."""
    names = ["wide", "faint", "none", "nil"]
    students = crossed(dict.fromkeys(product([0, 1], repeat=4), 26), names, lambda a, b, *_: 500 + 20 * a + 5.8 * b)
    report = Written(scored(tmp_path, students, variables=dict.fromkeys(names, YES_NO)), tmp_path)
    assert re.search(r"faint No \N{MINUS SIGN} Yes \S+ \(2\.6\)\*", report.text("results"))
    assert "no clear gap by faint, none, nil. Results marks a gap by faint as significant" in report.text("summary")


def test_a_withheld_group_and_its_cover_are_in_no_gap(tmp_path):
    text = Written(supplied(tmp_path, [2, 40, 60, 80]), tmp_path).text("summary")
    assert "G4 (412) \N{MINUS SIGN} G3 (312) 100 (" in text and not re.search("G1|G2|112|212", text)
    assert "Some groups of group are withheld" in text


def test_a_census_of_plain_scores_has_a_summary_with_every_kind_of_reporting_variable(tmp_path):
    """A table's groups may be many or made by an expression, and a main effect may be written as categories."""
    cells = dict.fromkeys(product(range(1, 11), [13, 15], [0, 1]), 20)
    students = crossed(cells, ["region", "age", "poor"], lambda region, age, poor: 2 * region + 4 * age - 5 * poor)
    tables = [{"score": "pv1", "by": by} for by in (["region"], ["cut(age, 14)"])]
    keys = {"design": {"method": "census"}, "tables": tables, "conditioning": {"main": ["C(poor)"]}}
    (study := plain_study(tmp_path, students, **keys)).run()
    text = Written(study, tmp_path).text("summary")
    assert "the group “region 10” is 18 points ahead of “region 1”" in text
    assert re.search(r"cut\(age, 14\) .*? 8 .*poor poor 0 \(67\) \N{MINUS SIGN} poor 1 \(62\) 5 ", text)


@pytest.mark.slow
def test_of_many_levels_none_is_singled_out(tmp_path):
    levels = {"reading": {"A": 100, "B": 200, "C": 300, "D": 400}}
    text = Written(supplied(tmp_path, [50] * 4, levels=levels), tmp_path).text("summary")
    assert "at or above each level are: A, 100%; B, 75%; C, 50%; D, 25%." in text


def test_independent_samples_get_their_range_and_the_place_of_the_largest_gap(tmp_path):
    cells = dict.fromkeys(product("ABC", [0, 1]), 100)
    means = {"A": (400, 405), "B": (520, 480), "C": (450, 450)}
    students = crossed(cells, ["country", "poor"], lambda country, poor: means[country][poor])
    keys = {"design": {"method": "srs", "independent": ["country"]}, "variables": {"poor": YES_NO}}
    text = Written(scored(tmp_path, students, tables=[{"score": "reading", "by": "country"}], **keys), tmp_path).text(
        "summary"
    )
    assert re.search("Highest mean of reading: B 500 .* Lowest mean of reading: A 40[23] ", text)
    assert "by poor in B: the group “No” is 40 points ahead" in text and "Mean of reading" not in text


def states(means, small=0):
    """Four states of 200 students, or with so few in the last."""
    sizes = {(name,): small if small and name == "D" else 200 for name in "ABCD"}
    return crossed(sizes, ["state"], lambda state: means["ABCD".index(state)])


def test_the_change_is_since_the_cycle_before_in_all_and_in_each_state(tmp_path):
    cycles = {str(year): states([400] * 4) for year in (2012, 2013)} | {"2014": states([440, 380, 400, 400])}
    study = in_cycles(tmp_path, cycles, design={"method": "srs", "jurisdiction": "state"})
    text, change = Written(study, tmp_path).text("summary"), study.trend("reading", against="previous").iloc[-1]
    assert (
        f"The change since 2013 The mean of reading rose by 5 points (standard error {change.se:.1f}), from 400 to 405."
        in text
    )
    assert (
        "Of 4 jurisdictions, the mean of reading rose in 1 (A), fell in 1 (B), and did not clearly change in 2." in text
    )


@pytest.mark.slow
def test_a_change_within_chance_is_not_called_a_rise_and_the_first_cycle_has_none(tmp_path):
    study = in_cycles(tmp_path, {"2018": states([400] * 4), "2021": states([401] * 4)})
    text = Written(study, tmp_path).text("summary")
    assert "moved by 1 point " in text and "not statistically significant" in text and "rose" not in text
    assert "2018 is the study's first cycle" in Written(study.cycle(2018), tmp_path).text("summary")


def test_a_state_that_was_small_in_the_earlier_cycle_has_no_change_and_nor_has_its_cover(tmp_path):
    cycles = {"2018": states([310, 320, 330, 777], small=4), "2021": states([410, 420, 430, 440])}
    report = Written(in_cycles(tmp_path, cycles, design={"method": "srs", "jurisdiction": "state"}), tmp_path)
    assert "Of 2 jurisdictions, the mean of reading rose in 2" in report.text("summary")
    assert "No change can be given for 2 more." in report.text("summary")
    assert len(re.findall(r"3[123]0 \(", report.text("trend"))) == 2 and "777" not in report.text("trend")


@pytest.mark.slow
def test_a_long_trend_shows_only_the_steps(tmp_path):
    report = Written(in_cycles(tmp_path, {str(year): states([year] * 4) for year in range(2010, 2015)}), tmp_path)
    assert re.findall(r"(\d+) to (\d+) 1 \(", report.text("trend")) == [(str(y), str(y + 1)) for y in range(2010, 2014)]
    assert "since 2013" in report.text("summary")


def test_the_other_half_of_a_bridge_is_no_earlier_cycle():
    cycles = Study.load(ROOT / "conf/trend/bridge.yaml").cycles
    assert [_previous(cycles, name) for name in cycles.names] == ["", "2015", "2015", "2018-digital"]


@pytest.mark.slow
def test_waves_give_the_last_years_gain_and_the_numbers_of_the_transitions(tmp_path):
    runpy.run_path(str(ROOT / "conf/waves/simulate.py"))["write"](tmp_path, 40)
    study = Study.load(tmp_path / "study.yaml", {"quality.enabled": False, "items": "true_items.csv"})
    study.run()
    report, previous = Written(study, tmp_path), ["math_2024", "math_2023"]
    gain = study.growth("math_2025", previous, "gain").set_index("term").loc["gain to math_2025"]
    said = f"2024 The mean of math_2025 rose by {gain.estimate:.0f} points (standard error {gain.se:.1f})."
    assert said in report.text("summary") and "a score in every wave" in report.text("summary")
    moves = study.growth("math_2025", previous[:1], "gain", show="transitions")
    assert "Basic " + " ".join(printed(row) for _, row in moves[moves["from"] == "Basic"].iterrows()) in report.text(
        "growth"
    )


@pytest.mark.xdist_group("docs")
def test_the_manual_quotes_the_demos_first_page(clone):
    """The numbers are left to the other tests."""
    page = re.sub(r"\d+", "0", html.unescape((clone / "demo/report.html").read_text("utf-8")))
    quoted = re.findall(r"^> \**([A-Z].*?)\**$", (ROOT / "docs/report.md").read_text("utf-8"), re.M)
    assert len(quoted) == 6 and [line for line in quoted if re.sub(r"\d+", "0", line) not in page] == []
