"""Refuses, from the catalogue alone, tables that are too large or that a cycle cannot give."""

from __future__ import annotations

import math

from groupscore.common.errors import listing
from groupscore.common.names import folded
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.levels import Level, levels_of, name_in_words
from groupscore.explorer.refusals import Refused, Unsuitable
from groupscore.explorer.view import View
from groupscore.tabulation.tabulation import Tabulation
from groupscore.tabulation.withholding import MOST_CELLS

ROWS, PERCENTILE_CELLS = 5_000, 2_500
MILLIONS = 40
"""Of replicated totals, in all the cycles. At its peak a pass takes about 20 bytes for each."""
_SEARCH = 4
"""Searching for a percentile takes the memory of so many totals."""


def require_possible(catalogue: Catalogue, view: View, cycles: list[str], places: list[Level]) -> None:
    rows, numbers, estimated = 0, 0, catalogue.with_members(places)
    by_place = any(place.key is not None for place in estimated)
    for cycle in cycles:
        _require_in_cycle(catalogue, view, cycle, by_place)
        # What a population's table withholds is found in a table with the population's variables.
        further = [name for name in view.students(catalogue).levels if name not in view.by]
        size = {
            name: len(variable.levels or []) + 1
            for name in (catalogue.jurisdiction, *view.by, *further)
            if (variable := catalogue.variable(cycle, name))
        }
        own, populations = math.prod(size[name] for name in view.by), math.prod(size[name] for name in further)
        jurisdictions = size[catalogue.jurisdiction] if by_place else 1
        apart = catalogue.populations.of_jurisdictions
        copies = max(jurisdictions, populations) if apart else jurisdictions * populations
        most = PERCENTILE_CELLS if view.measure.has_own_passes else MOST_CELLS
        remedy = "Choose fewer variables, or ones with fewer groups."
        if by_place:
            remedy += f" Every {catalogue.noun} counts, unless only their total is chosen."
        require_at_most(own * jurisdictions, most, "cells", remedy)
        require_at_most(own * copies, MOST_CELLS, "cells", remedy)
        rows += len(places) * own
        cells = math.prod(size[name] - 1 for name in view.groups)
        numbers += cells * _copies(catalogue, view, estimated) * _totals_of_a_cell(catalogue, view, cycle)
    remedy = f"Choose fewer {catalogue.plural}, cycles or variables."
    require_at_most(rows, ROWS, "rows", remedy)
    require_at_most(numbers // 10**6, MILLIONS, "million numbers for its standard errors", remedy)


def require_at_most(count: int, most: int, what: str, remedy: str) -> None:
    if count > most:
        raise Refused(f"This table is too large: it needs {count:,} {what}, and can have {most:,}. {remedy}")


def _require_in_cycle(catalogue: Catalogue, view: View, cycle: str, by_place: bool) -> None:
    published, score, population = catalogue.published[cycle], name_in_words(view.score), view.students(catalogue)
    if view.score and folded(view.score) not in map(folded, published.scores):
        raise Unsuitable(f"Cycle {cycle} has no score '{score}'. Choose other cycles, or another score.")
    if view.statistic == "levels" and not published.cuts_of(view.score):
        others = [name_in_words(name) for name in catalogue.scores if published.cuts_of(name)]
        remedy = f"Choose another statistic, or a score that has them: {listing(others)}."
        raise Unsuitable(
            f"{score} has no achievement levels{f' in {cycle}' if cycle else ''}. "
            + (remedy if others else "Choose another statistic.")
        )
    for name in [catalogue.jurisdiction, *view.by] if by_place else view.by:
        if not catalogue.variable(cycle, name):
            raise Unsuitable(f"Cycle {cycle} does not have '{catalogue.title(name)}'. Choose other cycles.")
    for name, levels in population.levels.items():
        if not (variable := catalogue.variable(cycle, name)) or set(levels) - set(levels_of(variable)):
            raise Unsuitable(f"Cycle {cycle} does not have the population '{population.label}'. Choose other cycles.")


def _copies(catalogue: Catalogue, view: View, places: list[Level]) -> int:
    """A group is summed in each jurisdiction that is kept apart, and then copied for every total that holds it."""
    own = sum(place.key is not None for place in places)
    has_totals = view.tab in ("chart", "table") and not view.measure.has_own_passes
    nested = 1 + len(view.groups) if has_totals else 1
    # A trend estimates every jurisdiction, whichever are shown.
    if own == len(places) and view.tab != "trend":
        return own * nested
    apart = max(len(catalogue.jurisdictions), 1) if own or catalogue.independent else 1
    return apart * nested * (2 if own else 1)


def _totals_of_a_cell(catalogue: Catalogue, view: View, cycle: str) -> int:
    plan = Tabulation.plan(catalogue.published[cycle], view.request(catalogue, view.by[len(view.groups) :], False))
    if plan.pooled and not plan.measure.has_own_passes:
        return plan.numbers_in_a_cell
    width = _SEARCH * plan.measure.width if plan.measure.has_own_passes else 1 + plan.measure.width
    deviations = width if plan.design.is_simple else plan.design.count
    return width * (plan.draws + plan.design.variance_values(plan.draws) * deviations)
