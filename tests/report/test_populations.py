"""Whom each panel describes, and that it has its numbers."""

import re
import runpy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from support.explorer import Client
from support.reports import Written, crossed, printed, scored
from support.shared import ROOT

PUBLIC = {"sector": "Public"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """State A has 4 students in private schools, B has 80, and the others none. The poor lose 20, or there 60."""
    sizes = dict.fromkeys(product("ABCD", [1], [0, 1]), 50) | {("A", 2, 0): 4, ("B", 2, 0): 40, ("B", 2, 1): 40}
    means = {"A": 400, "B": 420, "C": 440, "D": 460}

    def mean(state, sector, poor):
        return means[state] - 20 * poor if sector == 1 else 600 - 60 * poor

    students = crossed(sizes, ["state", "sector", "poor"], mean)
    students["pv1"] += np.random.default_rng(0).normal(0, 0.01, len(students))
    students["club"] = np.where(students.index % 4 == 0, np.nan, students.index % 3)
    return scored(
        tmp_path_factory.mktemp("sectors"),
        students,
        design={"method": "srs", "jurisdiction": "state"},
        variables={"sector": {"labels": {1: "Public", 2: "Private"}}, "poor": {"labels": {0: "No", 1: "Yes"}}},
        levels={"reading": {"Basic": 425}},
        tables=[
            {"score": "reading", "by": ["state"], "where": PUBLIC},
            {"score": "reading", "statistic": "levels", "where": {"poor": "Yes"}},
            {"score": "reading", "statistic": "percentile", "by": ["poor"]},
            {"score": "reading", "statistic": "sd", "by": ["club"]},
        ],
    )


@pytest.fixture(scope="module")
def report(study, tmp_path_factory):
    return Written(study, tmp_path_factory.mktemp("report"))


def panel(report, title, population):
    """The text of the one panel with that title and population."""
    (found,) = re.findall(f"{re.escape(title)} Population {re.escape(population)} (.*?) Shown", report.text("results"))
    return found


def test_every_panel_of_results_names_its_population(report):
    results = report.page[report.page.index('id="summary"') : report.page.index('id="sample"')]
    assert results.count('class="population"') >= results.count("<figure>") + results.count('class="facts"') > 8
    assert panel(report, "by club", "All students, except those with no value of club")


def test_a_selection_stands_beside_the_table_of_all_students(study, report):
    for where, ending, population in (
        ({}, "", "All students"),
        ({"poor": 1}, " (poor: Yes)", "Only students with poor = Yes"),
    ):
        share = study.estimate("reading", "levels", where=where).set_index("term").loc["At or above Basic"]
        assert f"At or above Basic {printed(share)}" in panel(report, f"levels of reading{ending}", population)


def test_a_selections_row_is_not_called_all_students(report):
    assert "All students" not in panel(report, "(poor: Yes)", "Only students with poor = Yes")


def test_the_states_means_and_gaps_are_of_one_population(study, report):
    public = "Only students with sector = Public"
    means = panel(report, "by state (Public)", public)
    assert re.findall(r"([A-D]) (\d+) \(", means) == [("A", "390"), ("B", "410"), ("C", "430"), ("D", "450")]
    gap = study.gap("reading", a={"poor": 0}, b={"poor": 1}, where=PUBLIC | {"state": "B"}).iloc[0]
    assert printed(gap).startswith("20 ") and f"B {printed(gap)}" in panel(
        report, "by poor, in each jurisdiction", public
    )
    assert f"runs from 390 (A) to 450 (D). Population {public}" in report.text("summary")


def test_a_states_mean_of_all_students_gives_way_where_it_would_reveal_its_few_private_ones(report):
    shown = report.text("results")
    assert "means for all students are withheld" in shown and not re.search(r"A 398 \(|B 481 \(", shown)


@pytest.mark.slow
def test_the_states_means_of_all_students_are_given_too_where_that_is_safe(tmp_path):
    students = crossed(
        dict.fromkeys(product("AB", [1, 2]), 40), ["state", "sector"], lambda state, sector: 100 * sector
    )
    tables = [{"score": "reading", "by": ["state"], "where": {"sector": 1}}]
    report = Written(
        scored(tmp_path, students, design={"method": "srs", "jurisdiction": "state"}, tables=tables), tmp_path
    )
    assert "A 150 (" in panel(report, "by state", "All students")
    assert "A 100 (" in panel(report, "by state (sector: 1)", "Only students with sector = 1")


def test_percentiles_have_the_commands_numbers(study, report):
    shown = panel(report, "Percentiles of reading, by poor", "All students")
    for label, rows in study.estimate("reading", "percentile", by="poor").groupby("poor_label"):
        assert " ".join([label, *(printed(row) for _, row in rows.iterrows())]) in shown
    assert "p10 p25 p50 p75 p90" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "mean"),
    [
        ([{"statistic": "sd", "where": {"sector": 1}}], 400),
        ([{"where": {"sector": 1, "state": ["A", "B"]}}], 400),
        ([{"where": {"sector": 1}}, {"where": {"poor": 1}}], 420),
        ([{"where": "sector < 2"}], 420),
    ],
)
def test_the_report_and_the_explorer_give_a_state_for_the_same_students(tmp_path, tables, mean):
    """One's mean of all students, less the other's of public schools, would give A's ten private students."""
    sizes = dict.fromkeys(product("AB", [1], [0, 1]), 46) | {("A", 2, 0): 10, ("B", 2, 0): 40}
    sizes["A", 1, 0] = 44
    students = crossed(sizes, ["state", "sector", "poor"], lambda state, sector, poor: 200 + 200 * sector)
    tables = [{"score": "reading", "by": ["state"], **each} for each in tables]
    study = scored(tmp_path, students, design={"method": "srs", "jurisdiction": "state"}, tables=tables)
    with study.explore(0) as server:
        assert Client(server).table("view=table&in=A").estimate[0] == pytest.approx(mean, abs=2)
    means = re.findall(r"\bA (4\d\d) \(", Written(study, tmp_path).text("results"))
    assert str(mean) in means and (mean == 420 or "420" not in means)


@pytest.mark.slow
def test_a_regions_mean_gives_way_to_its_states_public_schools(tmp_path):
    """Four regions of twelve states. The first has 20 private students, and the others 40, 60 and 80."""
    sizes = {(state, state // 12, 1): 32 for state in range(48)}
    sizes |= {(12 * region, region, 2): 20 + 20 * region for region in range(4)}
    students = crossed(sizes, ["state", "region", "sector"], lambda state, region, sector: 300 + 40 * region)
    tables = [{"score": "reading", "by": ["region"]}, {"score": "reading", "by": ["state"], "where": {"sector": 1}}]
    study = scored(tmp_path, students, design={"method": "srs", "jurisdiction": "state"}, tables=tables)
    report = Written(study, tmp_path)
    assert re.findall(r"(\d+) \(\d", panel(report, "by region", "All students")) == ["380", "420"]
    assert "suppressed" not in panel(report, "by state (sector: 1)", "Only students with sector = 1")


@pytest.mark.slow
@pytest.mark.parametrize("private", [4, 60])
def test_the_states_gains_are_of_their_population_and_a_regions_do_not_reveal_the_rest(tmp_path, private):
    """Two regions of two states. The first has so many `private` students, and the second 60."""
    runpy.run_path(str(ROOT / "conf/waves/simulate.py"))["write"](tmp_path, 40)
    waves = {path: pd.read_csv(path) for path in tmp_path.glob("202?.csv")}
    stayers = sorted(set.intersection(*(set(each.student) for each in waves.values())))
    state = pd.Series(np.arange(len(stayers)) % 4, stayers)
    others = [*state.index[state == 0][:private], *state.index[state == 2][:60]]
    for path, each in waves.items():
        own = each.student.map(state).fillna(1).astype(int)
        each.assign(state=own, region=own // 2, sector=1 + each.student.isin(others)).to_csv(path, index=False)
    tables = [{"score": "math_2025", "by": "region"}, {"score": "math_2025", "by": "state", "where": {"sector": 1}}]
    keys = {"quality.enabled": False, "items": "true_items.csv", "design": {"method": "srs", "jurisdiction": "state"}}
    keys |= {"tables": tables, "conditioning": {"shape": "normal", "plausible_values": 3, "components": "none"}}
    (study := Study.load(tmp_path / "study.yaml", keys)).run()
    report = Written(study, tmp_path)
    shown = report.text("growth")

    def gains(**options):
        found = study.growth("math_2025", ["math_2024", "math_2023"], "gain", **options)
        return [printed(row) for _, row in found.query("term == 'gain'").iterrows()]

    of_states = shown.partition("by state Population The same students throughout: those with sector = 1 and")[2]
    assert all(each in of_states for each in gains(by="state", where={"sector": 1}))
    assert gains(by="state")[2] not in of_states.partition("Standard errors")[0]
    assert "those with sector = 1 and" in report.text("summary")
    assert ("A group is some jurisdictions but for a few" in shown) == (private == 4)
    assert all(each in shown.partition("Mean gain, by region")[2] for each in gains(by="region")) == (private == 60)
