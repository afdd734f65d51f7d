"""The largest gaps among all reporting variables.

The largest of many estimates is apt to be a small group's luck. So gaps are ranked by the least size that the data
allow them, in intervals that hold for all the pairs at once (Bonferroni's).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from groupscore.charts.panels import Stub
from groupscore.charts.wording import LESS, number
from groupscore.common.errors import listing
from groupscore.report.parts import About, Block, Note, counted, points
from groupscore.report.sections.gaps import Gaps, shared_population, under_headings
from groupscore.report.subject import Row
from groupscore.report.tables import Tables
from groupscore.survey.intervals import t_quantile
from groupscore.tabulation.asked import title_of

_MOST_SHOWN = 5
_JUDGED_BY = ("estimate", "se", "df", "p_unadjusted")


class Largest(NamedTuple):
    """A variable's pair, with the higher group first, and the least that its gap can be."""

    gaps: Gaps
    row: Row
    least: float


def ranked(gaps: list[Gaps], confidence: float) -> list[Largest]:
    """For each variable that has a clear gap. Only numbers that may be shown decide, so the order tells no more."""
    level, found = 1 - (1 - confidence) / max(_pairs(gaps), 1), []
    for each in gaps:
        rows = _measured(each)
        size, se, df, p = (np.array([row[name] for row in rows], float) for name in _JUDGED_BY)
        least = np.abs(size) - np.where(se > 0, t_quantile(df, level) * se, 0)
        # Exact values in a census have no test.
        (clear,) = np.nonzero((least > 0) & ~(p >= 1 - level))
        if len(clear):
            best = clear[np.argmax(least[clear])]
            found.append(Largest(each, _higher_first(rows[best]), float(least[best])))
    return sorted(found, key=lambda each: -each.least)


def _measured(gaps: Gaps) -> list[Row]:
    return [row for row in gaps.rows if row["estimate"] is not None and row["se"] is not None]


def _pairs(gaps: list[Gaps]) -> int:
    return sum(len(_measured(each)) for each in gaps)


def _higher_first(row: Row) -> Row:
    """Without its test, since every gap that is shown has passed a stricter one."""
    row = row | {"p": None, "p_unadjusted": None}
    if row["estimate"] > 0:
        return row
    swapped = {"a": row["b"], "b": row["a"], "estimate_a": row["estimate_b"], "estimate_b": row["estimate_a"]}
    negated = {"estimate": "estimate", "ci_low": "ci_high", "ci_high": "ci_low"}
    return row | swapped | {name: None if row[old] is None else -row[old] for name, old in negated.items()}


def largest_gaps(tables: Tables, every: list[Gaps]) -> Iterator[Block]:
    subject = tables.subject
    gaps = [each for each in every if each.in_places == bool(subject.apart)]
    found = ranked(gaps, subject.settings.reporting.confidence)
    if not tables.groupings:
        yield f"No groups were compared, since no variable of a few groups is named or labelled. {_naming(tables)}"
    elif not _pairs(gaps):
        yield "No gap can be given."
    elif not found:
        yield f"No gap is clear of chance, among the {counted(_pairs(gaps), 'pair')} of groups that can be compared."
    else:
        yield from _shown(tables, found[:_MOST_SHOWN], gaps)
    if rest := " ".join(_the_rest(tables, gaps, found)):
        yield Note(rest)


def _naming(tables: Tables) -> str:
    table = f"{{score: {tables.subject.score}, by: [{', '.join([*tables.subject.apart, 'VARIABLE'])}]}}"
    return f'Name one in the study\'s `tables`, or with `--set "tables=[{table}]"`.'


def _shown(tables: Tables, found: list[Largest], gaps: list[Gaps]) -> Iterator[Block]:
    first, row, _ = found[0]
    places = first.means.sheet.asked["places"]
    where = f" in {row['place']}" if row["place"] else ""
    words = (
        f"The largest gap in {tables.subject.score} is by {first.title}{where}: the group “{row['a']}” is "
        f"{points(row['estimate'], places)} ahead of “{row['b']}”."
    )
    widest = max(found, key=lambda each: each.row["estimate"])
    if (size := widest.row["estimate"]) > row["estimate"]:
        words += f" That by {widest.gaps.title} measures {points(size, places)}, but is less certain."
    yield words
    stubs = [
        Stub(
            LESS.join(f"{row[side]} ({number(row[f'estimate_{side}'], places)})" for side in "ab"),
            f"{own.title}, in {row['place']}" if row["place"] else own.title,
        )
        for own, row, _ in found
    ]
    chart = under_headings("", gaps, stubs, [each.row for each in found])
    pairs = counted(_pairs(gaps), "pair") + (f" of groups within {tables.subject.plural}" if where else " of groups")
    method = "Each group's mean follows its name. A gap does not show its cause."
    if _pairs(gaps) > 1:
        method = (
            f"Each variable's widest clear gap, from {pairs}. They are ranked by the least that they can be, allowing "
            f"for that many comparisons, so that a small group does not lead by chance. {method}"
        )
    population = shared_population(tables.subject, [each.gaps for each in found])
    yield About(population, replace(chart, note=f"{method} {chart.note}"))


def _the_rest(tables: Tables, gaps: list[Gaps], found: list[Largest]) -> Iterator[str]:
    """Accounts for every reporting variable that the chart lacks."""
    clear = [each.gaps.title for each in found]
    compared = [each.title for each in gaps if _measured(each)]
    if smaller := clear[_MOST_SHOWN:]:
        yield f"There are also clear gaps by {listing(smaller)}."
    if found and (unclear := [title for title in compared if title not in clear]):
        yield f"With all those comparisons allowed for, there is no clear gap by {listing(unclear)}."
    if marked := [each.title for each in gaps if each.title not in clear and each.has_star]:
        yield (
            f"Results marks a gap by {listing(marked)} as significant, because its tests take one variable at a time. "
            "This page's test is stricter, since it searches them all."
        )
    if partial := [each.title for each in gaps if 0 < len(_measured(each)) < len(each.rows)]:
        yield f"Some groups of {listing(partial)} are withheld, or have no standard error, and were not compared."
    if lacking := [title for title in map(title_of, tables.groupings.values()) if title not in compared]:
        yield f"Withheld or not compared: {listing(lacking)}."
    others = (each for each in tables.subject.published.reporting_variables if each.name not in tables.subject.places)
    varied = (each for each in others if each.levels is None or len(each.levels) > 1)
    if many := [title_of(each) for each in varied if each.name not in tables.groupings]:
        yield f"Not compared, for having too many values: {listing(many)}. A table by groups of one would bring it in."
    if usual := [title_of(each) for each in tables.subject.published.usual_variables]:
        yield f"No reporting variable was named, so the report took {listing(usual)}. {_naming(tables)}"
