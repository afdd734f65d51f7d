"""What one table withholds, given all the others on offer, of every population.

A population's table is a slice of a table of all students, that which also has the population's variables. It shows
only what that shows, so a filter tells nothing new. The exception is the population for which alone jurisdictions are
published. Its jurisdictions have no table of all students beside them, and answer only to their totals.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from groupscore.common.arrays import Bools
from groupscore.data.selection import Filter
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.lookalikes import Lookalikes
from groupscore.explorer.membership import Bits
from groupscore.explorer.view import View
from groupscore.lake.variables import Variable
from groupscore.tabulation.differencing import Together
from groupscore.tabulation.rounding import Rounding
from groupscore.tabulation.tabulation import CellResults, Tabulation, tabulate
from groupscore.tabulation.withholding import Counts, counting

Tables = Sequence[list[Variable]]


class Disclosure:
    """For the plan's table of these variables. The `counters` go with its pass, and the last counts its own cells."""

    def __init__(self, catalogue: Catalogue, view: View, cycle: str, plan: Tabulation, variables: list[Variable]):
        self._catalogue, self._view, self._cycle, self._plan = catalogue, view, cycle, plan
        self._published, self._place = catalogue.published[cycle], catalogue.variable(cycle, catalogue.jurisdiction)
        stands_alone = catalogue.populations.of_jurisdictions and self._place in variables
        self._is_slice = bool(plan.where.conditions) and not stands_alone
        self._tables = [variables] if self._is_slice else self._with_coarser(variables)
        self.counters = [counting(plan, each) for each in self._tables]

    def hidden(self, counted: Sequence[CellResults]) -> Bools:
        """From the results of the `counters`. There is an axis for each variable, with its total last."""
        counts = [Counts.of(*pair) for pair in zip(counted, self._tables, strict=True)]
        if self._is_slice:
            return self._hidden_in_slice(self._tables[-1]) | counts[-1].small
        together = Together.of(self._published, self.counters, counts, ())
        if self._plan.where.conditions:
            return self._hidden_of_jurisdictions(together)
        return self._hidden_of_everyone(self._tables, together)

    def _hidden_of_everyone(self, tables: Tables, together: Together) -> Bools:
        lookalikes = self._lookalikes(Filter([]))
        exposed = [
            self._exposed(lookalikes, *each) | self._exposed_by_jurisdictions(lookalikes, *each)
            for each in zip(tables, together.tables, strict=True)
        ]
        return self._settled(lookalikes, tables, together, exposed)

    def _exposed_by_jurisdictions(self, lookalikes: Lookalikes, variables: list[Variable], counts: Counts) -> Bools:
        """A region's cell of all students, less its states' cells of their population, leaves the other students.

        So the table of those others is protected too, wherever it is cut by a variable that groups the jurisdictions.
        """
        exposed, part = np.zeros_like(counts.small), self._catalogue.students_of_jurisdictions(self._cycle)
        if part is None:
            return exposed
        names = [each.name for each in (variables[:-1] if self._view.shares else variables)]
        if regions := [axis for axis, name in enumerate(names) if lookalikes.groups_jurisdictions(name, part)]:
            least = self._published.settings.reporting.min_students
            others = lookalikes.outside(part, names, exposed.shape[: len(names)])
            secret = Counts(counts.names[: len(names)], others, others < least).hidden(least) & (others > 0)
            secret[tuple(-1 if axis in regions else slice(None) for axis in range(len(names)))] = False
            exposed[secret] = True
        return exposed & ~counts.small

    def _hidden_in_slice(self, variables: list[Variable]) -> Bools:
        """The population's cells that cannot be added up from those that the table of all students shows."""
        conditions = self._plan.where.conditions
        further = [variable for variable, _ in conditions if variable not in variables]
        tables = self._with_coarser([*further, *variables])
        counters = [counting(replace(self._plan, where=Filter([])), each) for each in tables]
        counts = [Counts.of(*pair) for pair in zip(tabulate(self._published, counters), tables, strict=True)]
        hidden = self._hidden_of_everyone(tables, Together.of(self._published, counters, counts, ()))
        secret = hidden & (counts[-1].students > 0)
        for variable, codes in conditions:
            # The variable's total becomes that of the population's levels.
            along = np.moveaxis(secret, tables[-1].index(variable), 0)
            along[-1] = along[[(variable.levels or []).index(code) for code in codes]].any(axis=0)
        return np.asarray(secret[(-1,) * len(further)])

    def _hidden_of_jurisdictions(self, together: Together) -> Bools:
        """The totals of the jurisdictions are a slice, which a reader has from elsewhere, or nearly.

        So the small cells are first covered as if all those totals were shown.
        """
        own, everyone = self._lookalikes(self._plan.where), self._lookalikes(Filter([]))
        exposed, relaxed = [], []
        for variables, counts in zip(self._tables, together.tables, strict=True):
            totals = tuple(-1 if each == self._place else slice(None) for each in variables)
            found = self._exposed(own, variables, counts) | self._exposed(everyone, variables, counts, own.among)
            found[totals] = self._hidden_in_slice([each for each in variables if each != self._place])
            found[totals] |= counts.small[totals]
            small = counts.small.copy()
            small[totals] = False
            exposed.append(found)
            relaxed.append(replace(counts, small=small))
        return self._settled(own, self._tables, replace(together, tables=relaxed), exposed)

    def _exposed(
        self, lookalikes: Lookalikes, variables: list[Variable], counts: Counts, part: Bits | None = None
    ) -> Bools:
        """The cells that are nearly another table's. Shares go by the students whom they are shares of."""
        find = lookalikes.exposed if part is None else partial(lookalikes.exposed_in_part, part)
        names = [each.name for each in variables]
        if self._view.shares:
            return find(names[:-1], ~counts.small[..., -1])[..., None] & ~counts.small
        return find(names, ~counts.small)

    def _settled(self, lookalikes: Lookalikes, tables: Tables, together: Together, exposed: list[Bools]) -> Bools:
        """The last table's small and `exposed` cells, with their covers, and those whose sums are another table's."""
        tellings = [
            partial(lookalikes.telling, [each.name for each in variables], counts.small.shape, self._view.shares)
            for variables, counts in zip(tables, together.tables, strict=True)
        ]
        return together.hidden(exposed, lambda earlier: tellings[len(earlier)])[-1]

    def _lookalikes(self, population: Filter) -> Lookalikes:
        """Shares are set against those of the same variable."""
        catalogue, published, score = self._catalogue, self._published, self._view.score
        members, rounding = catalogue.membership(self._cycle), published.rounding(score)
        among = members.passing(population)
        if score:
            among &= members.scored[published.outcome(score).name]
        if self._view.shares:
            rounding = Rounding.of_percentages()
            among &= members.groups[members.rows[self._tables[-1][-1].name][-1]]
        apart = [each.name for name in catalogue.apart if (each := catalogue.variable(self._cycle, name))]
        least, place = published.settings.reporting.min_students, self._place.name if self._place else ""
        return Lookalikes(members, among, least, rounding.blur, place, apart, len(catalogue.published))

    def _with_coarser(self, variables: list[Variable]) -> list[list[Variable]]:
        grouping = variables[:-1] if self._view.shares else variables
        coarser = _coarser(grouping, self._published.ingested.students)
        return [*([*each, *variables[len(grouping) :]] for each in coarser), variables]


def _coarser(variables: list[Variable], students: int) -> Iterator[list[Variable]]:
    """The tables whose totals hold more students than this one's: those without a variable that some students lack."""
    whole = [each for each in variables if each.valid >= students]
    lacked = sorted((each for each in variables if each.valid < students), key=lambda each: each.name)
    return ([*whole, *kept] for count in range(len(lacked)) for kept in combinations(lacked, count))
