"""Tables that are rounded, and without their small cells or those that would give a small group away."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from groupscore.charts.sheet import Sheet, text_of
from groupscore.common.arrays import Bools, Floats
from groupscore.common.names import folded
from groupscore.data.cells import Cells
from groupscore.lake.variables import Variable
from groupscore.report.populations import population
from groupscore.report.subject import Subject
from groupscore.results.result import Result
from groupscore.study.sections.results import Table
from groupscore.survey.suppression import hidden_cells
from groupscore.tabulation.asked import in_words
from groupscore.tabulation.differencing import Together
from groupscore.tabulation.estimates import estimate
from groupscore.tabulation.measures import Percentages, measure_class
from groupscore.tabulation.rounding import significant
from groupscore.tabulation.tabulation import Tabulation, tabulate
from groupscore.tabulation.withholding import COVERING, MOST_CELLS, Counts, counting

Cell = tuple[str, ...]
_ROUNDED = re.compile("(estimate|se)(_[ab])?|link_error|weighted_n")


@dataclass(frozen=True)
class Shown:
    """A table as it may be shown, the cells that it names, those that it keeps secret, and whom it describes."""

    sheet: Sheet
    named: set[Cell]
    secret: set[Cell]
    variance: str
    population: str
    left_out: Sequence[str]


@dataclass(frozen=True)
class _Judged:
    variables: list[Variable]
    counts: Counts
    hidden: Bools

    def rows(self, cells: list[Cell], shares: bool) -> tuple[list[bool], list[bool]]:
        """Whether each row is secret, and whether it may be named. A rare number is no student's own words."""
        levels = [{text_of(code): place for place, code in enumerate(each.levels or [])} for each in self.variables]
        places = [tuple(own[code] for own, code in zip(levels, cell, strict=True)) for cell in cells]
        hidden, students = self.hidden | self.hidden[..., -1:] if shares else self.hidden, self.counts.students
        texts = {axis: self.counts.nameable(axis, each) for axis, each in enumerate(self.variables) if each.is_text}
        return (
            [bool(hidden[place] and students[place]) for place in places],
            [not students[place] or all(own[place[axis]] for axis, own in texts.items()) for place in places],
        )


def shown_tables(subject: Subject, requests: list[Table], lesser: Sequence[Table] = ()) -> Iterator[Shown]:
    """They are made afresh, since the stored ones may have had looser minimums, and are safe beside each other.

    Where two cannot both keep a cell, those of the requests that are `lesser` give way, the last of them first.
    """
    published, judged = subject.published, _judged(subject, requests, lesser)
    for request, result in zip(requests, estimate(published, requests), strict=True):
        cells, small = cells_of(result, request.by), ["suppressed" in flag for flag in result.columns["flag"]]
        shares = measure_class(request.statistic).is_of_categories
        if own := judged.get(_students_of(request)):
            secret, named = own.rows(cells, shares)
        else:
            # A table that is too large to protect gets no row.
            secret, named = small, [False] * len(cells)
        withheld = {cell for cell, *reasons in zip(cells, secret, small, strict=True) if any(reasons)}
        shown = blanked(result, secret).take(np.array(named, bool))
        asked = in_words("estimate", dict(request), subject.settings, published)
        if subject.noun == "country" and subject.places and "by" in asked:
            asked["by"] = re.sub(rf"(?<!\S){re.escape(subject.places[0])}(?!\S)", subject.noun, asked["by"])
        sheet = rounded(Sheet.of(shown.columns, asked), subject, request)
        described = population(subject, request, result.left_out)
        yield Shown(sheet, set(compress(cells, named)), withheld, result.variance, described, list(result.left_out))


def rounded(sheet: Sheet, subject: Subject, request: Table) -> Sheet:
    """A difference is that of its rounded sides, and an interval moves with its estimate, so neither tells more."""
    measure = measure_class(request.statistic)
    if not measure.in_one_unit:
        asked, rule = sheet.asked, lambda name, value: significant(value, 2)
    else:
        score = _measured(request)[0]
        rule = subject.published.rounding(score, request.statistic)
        asked = {**sheet.asked, "places": max(rule.places, 0)}
    columns = {
        name: np.array([rule(name, value) for value in sheet.numbers(name)])
        for name in filter(_ROUNDED.fullmatch, sheet.columns)
    }
    if sheet.has("estimate_a"):
        difference = subject.published.rounding(_measured(request)[0], request.statistic).difference
        columns["estimate"] = np.array(list(map(difference, columns["estimate_a"], columns["estimate_b"])))
    for end in ("ci_low", "ci_high"):
        margins = sheet.numbers(end) - sheet.numbers("estimate")
        columns[end] = columns["estimate"] + [rule("se", each) for each in margins]
        if issubclass(measure, Percentages):
            columns[end] = columns[end].clip(0, 100)
    return Sheet.of(sheet.columns | columns, asked)


def withheld_counts(students: Floats, least: int) -> Bools:
    """Of the parts of a total that is shown."""
    counts = np.r_[students, students.sum()].astype(np.int64)
    return hidden_cells(counts, counts < least, least)[:-1]


def cells_of(result: Result, variables: Sequence[str]) -> list[Cell]:
    """Each row's codes."""
    codes = [map(text_of, result.columns[result.code_column(name)]) for name in variables]
    return list(zip(*codes, strict=True)) if codes else [()] * result.length


def _measured(request: Table) -> tuple[str, ...]:
    """The score, and what else a table tells of. The percent correct names a subscale of items, and no score."""
    measure = measure_class(request.statistic)
    other = request.by[-1] if measure.is_of_categories else request.other
    return folded(request.score or "") if measure.reads_scores else "", folded(other or "")


def _students_of(request: Table) -> tuple[object, ...]:
    """The same for tables that cut the same students into the same cells."""
    return _measured(request), tuple(map(folded, request.by)), str(request.where)


def _precedence(subject: Subject, request: Table) -> tuple[bool, int, bool]:
    """Tables of all students keep their cells first, and coarse ones before fine.

    But the jurisdictions' results for the study's chosen population come before a region's, as in the explorer.
    """
    chosen = subject.published.where_of_jurisdictions
    is_by_place = list(map(folded, request.by)) == list(map(folded, subject.places))
    leads = is_by_place and bool(chosen) and request.where == chosen
    return bool(request.where) and not leads, len(request.by), not leads


def _judged(subject: Subject, requests: list[Table], lesser: Sequence[Table]) -> dict[tuple[object, ...], _Judged]:
    """The tables that are small enough to protect. Those of one measure are set against each other, coarsest first."""
    published, plans, families = subject.published, {}, defaultdict(list)
    first = sorted((each for each in requests if each not in lesser), key=partial(_precedence, subject))
    for request in [*first, *lesser]:
        plan, key = Tabulation.plan(published, request), _students_of(request)
        variables = plan.cells.variables + (plan.shares_of.variables if plan.shares_of else [])
        if key not in plans and math.prod(size + 1 for size in Cells(variables).shape) <= MOST_CELLS:
            plans[key] = counting(plan, variables)
            families[_measured(request)].append(key)
    found = dict(zip(plans, tabulate(published, list(plans.values())) if plans else [], strict=True))
    # Independent samples have no total to subtract from, unless a table pools them.
    untotalled, judged = [] if any(request.pool for request in requests) else subject.apart, {}
    roundings = published.roundings(*(score for score, *_ in families))
    for (score, *_), keys in families.items():
        counts = [Counts.of(found[key], plans[key].split.variables) for key in keys]
        together = Together.of(published, [plans[key] for key in keys], counts, untotalled)
        blur = roundings[score].blur
        hidden = together.hidden(together.exposed(blur), partial(together.telling, blur))
        for key, own, secret in zip(keys, counts, hidden, strict=True):
            judged[key] = _Judged(plans[key].split.variables, own, secret)
    return judged


def blanked(result: Result, rows: Sequence[bool]) -> Result:
    """Without the numbers of these rows. A small cell keeps its own reason."""
    return result.suppress(rows, [flag if "suppressed" in flag else COVERING for flag in result.columns["flag"]])
