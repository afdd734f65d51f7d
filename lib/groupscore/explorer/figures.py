"""Arranges an answer's rows as the panels of a chart, or as the lines of a table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from groupscore.charts.panels import Bands, Intervals, Series, Stub
from groupscore.common.arrays import Floats
from groupscore.explorer.answers import Answer
from groupscore.explorer.levels import TOTAL, Level
from groupscore.explorer.protected import Cell, Row
from groupscore.explorer.wording import Wording

ROWS, PANELS, SERIES = 1_000, 60, 6


class Standing(NamedTuple):
    """A jurisdiction's estimate, its test against another, and the finding."""

    point: Row
    test: Row | None
    verdict: str


def named(cell: Cell, answer: Answer) -> list[Level]:
    """A cell's levels, less the jurisdiction where there is none, and what a gap compares."""
    levels = list(cell if answer.catalogue.jurisdiction else cell[1:])
    is_gap = answer.view.tab in ("gap", "trend") and answer.axis
    return (levels[:-1] if is_gap else levels) or [answer.view.students(answer.catalogue).total]


def intervals(answer: Answer, words: Wording) -> Intervals:
    """A row for each estimate or gap, under the heading of its outer groups. A cell's cycles stand together."""
    order = {cell: place for place, cell in enumerate(dict.fromkeys(row.cell for row in answer.rows))}
    terms = {term: place for place, term in enumerate(dict.fromkeys(row.term for row in answer.rows))}
    rows, stubs = sorted(answer.rows, key=lambda row: (order[row.cell], terms[row.term])), []
    total = answer.view.students(answer.catalogue).total
    for row in rows:
        levels = named(row.cell, answer)
        if len(terms) > 1:
            levels.append(row.term)
        names = [each.label for each in levels] + ([row.cycle] if len(answer.cycles) > 1 else [])
        # A total of totals is named once.
        heading = [name for name, following in pairwise(names) if not name == following == total.label]
        stubs.append(Stub(names[-1], " · ".join(heading), levels[-1].is_summary))
    of_gaps = answer.view.tab == "gap"
    series = Series(
        "",
        stubs,
        *_numbers(rows),
        texts=["" if row.withheld else words.with_error(row, of_gaps) for row in rows],
        notes=["‡ Withheld"] * len(rows),
        hints=[f"{words.level} interval: {words.interval(row)}" for row in rows],
        hollow=[of_gaps and words.verdict(row) not in ("higher", "lower") for row in rows],
    )
    if of_gaps:
        return Intervals("", "Gap", [series], reference=0)
    return Intervals("", "Estimate", [series], span=(0, 0) if words.is_percentage else None)


def trends(answer: Answer, words: Wording) -> list[Bands]:
    """Panels on one scale. Each has a line for every level of the last variable if they are few, and else one line."""
    lasts = list(dict.fromkeys(named(point.cell, answer)[-1] for point in answer.points))
    together = len(lasts) <= SERIES
    found: dict[tuple[Level, ...], dict[Level, list[Row]]] = {}
    for point in answer.points:
        *outer, last = named(point.cell, answer)
        panel, line = (outer, last) if together else ([*outer, last], TOTAL)
        found.setdefault(tuple(panel), {each: [] for each in lasts if together}).setdefault(line, []).append(point)

    def series(line: Level, points: list[Row]) -> Series:
        hints = [f"{each.cycle}: {words.of(each, 'estimate')} ({words.interval(each)})" for each in points]
        return Series(line.label, [answer.cycles.index(each.cycle) for each in points], *_numbers(points), hints=hints)

    reference = None if answer.axis is None else 0
    values = np.array([*np.ravel(_numbers(answer.points)), reference], float)
    span = (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else None
    common: dict[str, Any] = {"reference": reference, "span": span, "stops": answer.cycles}
    return [
        Bands(" · ".join(each.label for each in panel), words.title, [series(*each) for each in own.items()], **common)
        for panel, own in found.items()
    ]


def _numbers(rows: Sequence[Row]) -> tuple[Floats, Floats, Floats]:
    estimate, low, high = ([row.number(name) for row in rows] for name in ("estimate", "ci_low", "ci_high"))
    return np.array(estimate, float), np.array(low, float), np.array(high, float)


def matrix(answer: Answer) -> tuple[list[Row], dict[tuple[Level | None, Level | None], tuple[Row, int]]]:
    """The groups from highest to lowest, and each ordered pair's test with its sign. The withheld are not ranked."""
    axis = answer.axis or 0
    ranked = sorted(answer.points, key=_downwards)
    tests: dict[tuple[Level | None, Level | None], tuple[Row, int]] = {}
    for row in answer.rows:
        tests[row.cell[axis], row.against], tests[row.against, row.cell[axis]] = (row, 1), (row, -1)
    return ranked, tests


def standings(answer: Answer, words: Wording) -> list[Standing]:
    """A map's jurisdictions from highest to lowest. The one that the others are compared with has no test."""
    against, *points = answer.points
    found = [] if against.cell[0].is_summary else [Standing(against, None, "chosen")]
    for point, test in zip(points, answer.rows, strict=True):
        found.append(Standing(point, test, "untested" if test.withheld and not point.withheld else words.verdict(test)))
    return sorted(found, key=lambda each: (_downwards(each.point), each.point.number("rank") or math.inf))


def _downwards(row: Row) -> float:
    estimate = row.number("estimate")
    return math.inf if estimate is None else -estimate


def by_cell(rows: Iterable[Row]) -> dict[tuple[str, Cell], dict[Level, Row]]:
    """A table's lines, each with its terms."""
    lines: dict[tuple[str, Cell], dict[Level, Row]] = {}
    for row in rows:
        lines.setdefault((row.cycle, row.cell), {})[row.term] = row
    return lines
