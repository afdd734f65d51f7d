"""Gaps between the groups of each reporting variable, among all students and in each jurisdiction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from groupscore.charts.choice import chart_of
from groupscore.charts.panels import Chart, Intervals, Stub
from groupscore.charts.sheet import Sheet, text_of
from groupscore.charts.wording import LESS
from groupscore.lake.variables import Variable
from groupscore.report.parts import MOST_ROWS, About, Block, Folded
from groupscore.report.populations import population
from groupscore.report.subject import Row, Subject
from groupscore.report.tables import Tables
from groupscore.report.withholding import Shown, blanked, cells_of, rounded
from groupscore.results.result import Result
from groupscore.study.sections.results import Table
from groupscore.survey.intervals import benjamini_hochberg
from groupscore.tabulation.asked import title_of
from groupscore.tabulation.gaps import comparisons

_MOST_OPEN_ROWS, _MOST_CHARTS_OF_PLACES = 24, 6
_KEPT = ("estimate", "se", "df", "ci_low", "ci_high", "p", "p_unadjusted", "estimate_a", "estimate_b", "flag")


@dataclass(frozen=True)
class Gaps:
    """Every pair of a variable's groups, as it may be shown.

    Beside its numbers, a row has the groups `a` and `b`, its `place` if any, and whether it `has_reference`.
    """

    variable: Variable
    means: Shown
    rows: list[Row]
    in_places: bool

    @property
    def title(self) -> str:
        return title_of(self.variable)

    @property
    def has_star(self) -> bool:
        """Whether the section of results marks any as significant."""
        rows = [row for row in self.rows if row["has_reference"]]
        if not rows:
            return False
        sheets = _by_pair(self, rows).values() if self.in_places else [_sheet(self, rows)]
        return any(sheet.significant().any() for sheet in sheets)


def gaps_of(tables: Tables) -> list[Gaps]:
    """Those among all students come first."""
    bases = [(text, table, False) for text, table in tables.behind_gaps.items()]
    bases += [(text, table, True) for text, table in tables.behind_gaps_in_places.items()]
    requests = [table for _, table, _ in bases if _has_pairs(tables[table])]
    compared = iter(comparisons(tables.subject.published, requests, "all") if requests else [])
    found = []
    for text, table, in_places in bases:
        variable, means = tables.groupings[text], tables[table]
        rows = list(_rows(tables.subject, variable, table, means, next(compared))) if _has_pairs(means) else []
        found.append(Gaps(variable, means, rows, in_places))
    return found


def _has_pairs(means: Shown) -> bool:
    return len({cell[:-1] for cell in means.named}) < len(means.named)


def _rows(subject: Subject, variable: Variable, request: Table, means: Shown, result: Result) -> Iterator[Row]:
    """A gap would give away a mean that is kept secret, so it is withheld with it."""
    reference = text_of((variable.levels or [])[0] if variable.reference is None else variable.reference)
    against = map(text_of, result.columns["against"])
    pairs = [(a, (*a[:-1], b)) for a, b in zip(cells_of(result, request.by), against, strict=True)]
    result = blanked(result, [not means.secret.isdisjoint(pair) for pair in pairs])
    sheet = rounded(Sheet.of(result.columns, {}), subject, request)
    labels = {text_of(code): label for code, label in variable.labels.items()}
    places = sheet.names(sheet.variables[: len(request.by) - 1])
    for row, ((a, b), place) in enumerate(zip(pairs, places, strict=True)):
        if {a, b} <= means.named:
            first, second = (labels.get(cell[-1]) or subject.label(variable.name, cell[-1]) for cell in (a, b))
            own = {"a": first, "b": second, "place": place, "has_reference": reference in (a[-1], b[-1])}
            yield own | {column: sheet.columns[column][row] for column in _KEPT}


def gap_panels(subject: Subject, gaps: list[Gaps]) -> Iterator[Block]:
    """Each variable's reference group against its others."""
    gaps = [replace(each, rows=[row for row in each.rows if row["has_reference"]]) for each in gaps]
    if overall := [each for each in gaps if each.rows and not each.in_places]:
        yield _among_all(subject, overall)
    for each in [each for each in gaps if each.rows and each.in_places][:_MOST_CHARTS_OF_PLACES]:
        yield _in_places(subject, each)


def under_headings(title: str, gaps: list[Gaps], stubs: list[Stub], rows: list[Row]) -> Chart:
    sheet = _sheet(gaps[0], rows)
    return Chart(title, [[Intervals("", "Gap", [sheet.series("", stubs)], 0)]], _note(sheet))


def shared_population(subject: Subject, gaps: list[Gaps]) -> str:
    """Of the gaps of several variables."""
    everyone = population(subject)
    is_whole = all(each.means.population == everyone for each in gaps)
    return everyone if is_whole else f"{everyone} who have the score and that variable"


def _among_all(subject: Subject, gaps: list[Gaps]) -> Block:
    """The tests are those of `compare`, whose family is all of a variable's pairs."""
    stubs = [Stub(row["a"] + LESS + row["b"], each.title) for each in gaps for row in each.rows]
    rows = [row for each in gaps for row in each.rows]
    chart = under_headings(f"Gaps in the mean of {subject.score}", gaps, stubs[:MOST_ROWS], rows[:MOST_ROWS])
    if len(gaps) > 1:
        chart = replace(chart, note=f"{chart.note} Each variable is tested on its own, unlike in the summary.")
    if len(rows) > MOST_ROWS:
        cut = f"These are the first {MOST_ROWS} of {len(rows):,} gaps. `groupscore compare` gives any."
        chart = replace(chart, note=f"{chart.note} {cut}")
    return About(shared_population(subject, gaps), chart)


def _in_places(subject: Subject, gaps: Gaps) -> Block:
    sheet, panels, note = _sheet(gaps, gaps.rows), [], ""
    ends = np.nan_to_num([sheet.numbers("ci_low"), sheet.numbers("ci_high")])
    for pair, tested in _by_pair(gaps, gaps.rows).items():
        series = tested.series("", tested.texts("place"))
        panels.append([Intervals(pair, "Gap", [series], 0, span=(ends.min(), ends.max()))])
        note = max(note, _note(tested), key=len)
    title = f"Gaps in the mean of {subject.score} by {gaps.title}, in each {subject.noun}"
    if len(sheet) <= _MOST_OPEN_ROWS:
        return About(gaps.means.population, Chart(title, panels, note))
    return Folded(title, [About(gaps.means.population, Chart("", panels, note))])


def _by_pair(gaps: Gaps, rows: list[Row]) -> dict[str, Sheet]:
    """Each pair's gaps in the jurisdictions, which are a family of tests."""
    sheet = _sheet(gaps, [row | {"pair": row["a"] + LESS + row["b"]} for row in rows])
    return {
        pair: replace(own, columns=own.columns | {"p": benjamini_hochberg(own.numbers("p_unadjusted")).tolist()})
        for pair, own in sheet.split(["pair"]).items()
    }


def _sheet(gaps: Gaps, rows: list[Row]) -> Sheet:
    asked = {name: gaps.means.sheet.asked[name] for name in ("confidence", "places")}
    return Sheet.of({name: [row[name] for row in rows] for name in rows[0]}, asked)


def _note(sheet: Sheet) -> str:
    """What the command's chart would say of these numbers."""
    columns = {name: sheet.columns[name] for name in _KEPT if sheet.has(name) and not name.endswith(("_a", "_b"))}
    return chart_of({"row": list(map(str, range(len(sheet))))} | columns, sheet.asked).note
