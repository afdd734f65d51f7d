"""One cycle's table with its totals. Every number that the explorer shows leaves through here, or is checked here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np

from groupscore.common.arrays import Bools, Ints
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.disclosure import Disclosure
from groupscore.explorer.levels import TOTAL, Level, levels_of
from groupscore.explorer.perturbation import Move, Perturbation, with_keys
from groupscore.explorer.view import View
from groupscore.results.replicates import picked
from groupscore.survey.variance import Replicated
from groupscore.tabulation.cell_check import checked
from groupscore.tabulation.differences import differences
from groupscore.tabulation.estimates import estimates_of
from groupscore.tabulation.reported import with_conditioning_note
from groupscore.tabulation.tabulation import CellResults, Tabulation, tabulate
from groupscore.tabulation.withholding import Counts, with_totals

WITHHELD = "suppressed: too few students, or it would reveal such a group"
ESTIMATES = ("estimate", "se", "df", "ci_low", "ci_high", "n", "weighted_n", "flag")

Cell = tuple[Level, ...]
"""The jurisdiction, and then a level of each variable. Any may be a total."""


@dataclass(frozen=True)
class Row:
    """A statistic, or a difference `against` another group or cycle. A withheld row has no number in `values`.

    They are perturbed and rounded, so anything may be made of them.
    """

    cycle: str
    cell: Cell
    term: Level
    values: dict[str, Any]
    against: Level | None = None
    move: Move = field(default=Move(), repr=False)

    @property
    def withheld(self) -> bool:
        return self.values["flag"] == WITHHELD

    def number(self, name: str) -> float | None:
        value = self.values.get(name)
        return None if value is None or value != value else value


class ProtectedTable:
    """Totals are over the students who have all of the table's variables, so that no remainder follows from them.

    `levels` has those of each grouping variable that may be named.
    """

    def __init__(self, catalogue: Catalogue, view: View, cycle: str, places: Sequence[Level], compares: bool):
        """Only a table that `compares` gives differences, and only another gives estimates with their own intervals.

        For the chart and the table, the totals of the last variable, of the last two and so on are estimated too.
        """
        self.cycle, self._published = cycle, catalogue.published[cycle]
        self.members, places, population = catalogue.members, catalogue.with_members(places), view.students(catalogue)
        self._total = population.total
        self._by_place = any(place.key is not None for place in places)
        names = [catalogue.jurisdiction, *view.by] if self._by_place else view.by
        variables = [variable for name in names if (variable := catalogue.variable(cycle, name))]
        grouping = variables[:-1] if view.shares else variables
        self._places = [{level: place for place, level in enumerate(levels_of(each))} for each in grouping]
        nested = view.tab in ("chart", "table")
        self._depths = range(len(catalogue.apart) if nested else len(view.groups), len(view.groups) + 1)

        def plan_of(wanted: Bools) -> Tabulation:
            pooled = catalogue.independent and catalogue.jurisdiction and (not self._by_place or wanted[-1].any())
            request = view.request(catalogue, view.by[len(view.groups) :], bool(pooled))
            plan = checked(self._published, Tabulation.plan(self._published, request, with_totals(grouping, wanted)))
            return replace(plan, support=replace(plan.support, covers=False), wants_intervals=not compares)

        layers = list(self._layers(places))
        self.plan = plan = plan_of(np.logical_or.reduce(layers))
        disclosure = Disclosure(catalogue, view, cycle, plan, variables)
        counters = [*disclosure.counters[:-1], with_keys(disclosure.counters[-1], self._published)]
        if view.measure.has_own_passes and not (compares or plan.pooled):
            # A search copies a student's replicate weights for each total that holds them, so the layers take turns.
            counted = tabulate(self._published, counters)
            plans = [plan_of(layer) for layer in layers if layer.ravel()[counted[-1].groups].any()]
            self._results = tabulate(self._published, plans or [plan])
        else:
            found, *counted = tabulate(self._published, [plan, *counters])
            self._results = [found]
        self.variance = max((each.variance for each in self._results), key=len)
        self._groups = np.concatenate([each.groups for each in self._results])
        self._targets = {group: target for target, group in enumerate(self._groups.tolist())}

        counts, hidden = Counts.of(counted[-1], variables), disclosure.hidden(counted)
        self.rounding = self._published.rounding(view.score, view.statistic)
        nameable = [
            [
                level
                for level in compress(levels_of(each), counts.nameable(axis, each))
                if population.holds(each.name, level)
            ]
            for axis, each in enumerate(variables)
        ]
        self.levels = nameable[1 if self._by_place else 0 : len(grouping)]
        if plan.shares_of:
            self.terms, hidden = nameable[-1], hidden[..., :-1] | hidden[..., -1:]
            self._terms = {level: place for place, level in enumerate(levels_of(variables[-1]))}
        else:
            self.terms, hidden = [Level(term, term, term) for term in plan.measure.terms], hidden[..., None]
            self._terms = {term: place for place, term in enumerate(self.terms)}
        self._hidden = np.broadcast_to(hidden.reshape(-1, hidden.shape[-1]), (hidden[..., 0].size, len(self._terms)))
        self._perturbation = self._keyed(counted[-1], counts)

    def cells(self, places: Iterable[Level]) -> list[Cell]:
        """Each jurisdiction's cells, with every total before its parts."""
        choices = [[self._total, *levels] for levels in self.levels]
        groups = [
            group
            for group in product(*choices)
            if (depth := len(group) - group.count(TOTAL)) in self._depths and TOTAL not in group[:depth]
        ]
        return [(place, *group) for place in places for group in groups]

    def estimates(self, cells: Iterable[Cell], terms: Sequence[Level]) -> list[Row]:
        columns, rows = self._columns, self._rows

        def served(cell: Cell, target: int, term: Level) -> Row:
            if not self._shows(target, term):
                return Row(self.cycle, cell, term, {"flag": WITHHELD})
            exact = {name: column[rows[target, self._terms[term]]] for name, column in columns.items()}
            values, move = self._perturbation.estimate(exact, target, self._terms[term])
            return Row(self.cycle, cell, term, values, move=move)

        targets = [(cell, self._target(cell)) for cell in cells]
        return [served(cell, target, term) for cell, target in targets for term in terms]

    def differences(self, pairs: Sequence[tuple[Cell, Cell]], axis: int, term: Level) -> list[Row]:
        """The first cell of each pair less the second, which differs from it on that axis. `p` is not yet adjusted."""
        sides = np.array([[self._target(cell) for cell in pair] for pair in pairs]).reshape(-1, 2)
        shown = [row for row, both in enumerate(sides.tolist()) if all(self._shows(side, term) for side in both)]
        rows = [Row(self.cycle, a, term, {"flag": WITHHELD}, b[axis]) for a, b in pairs]
        if shown:
            found = differences(self.plan, self._results[0], sides[shown], [1, -1], ["a", "b"]).grids
            found["flag"] = with_conditioning_note(found["flag"], self._published, self.plan)
            columns = {
                name: np.broadcast_to(values, found["estimate"].shape)[:, self._terms[term]].tolist()
                for name, values in found.items()
                if not name.startswith("var_")
            }
            for place, row in enumerate(shown):
                exact = {name: column[place] for name, column in columns.items()}
                values, move = self._perturbation.difference(exact, sides[row].tolist(), self._terms[term])
                rows[row] = replace(rows[row], values=values, move=move)
        return rows

    def replicated(self, rows: Sequence[Row]) -> Replicated:
        """A target for each of these estimates, which are shown, and are of one group in several jurisdictions."""
        targets = np.array([self._target(row.cell) for row in rows])
        starts = np.cumsum([0, *(len(each.groups) for each in self._results)])
        layer, term = np.searchsorted(starts, targets[0], side="right") - 1, self._terms[rows[0].term]
        found = picked(self._results[layer].replicated, targets - starts[layer], np.full(len(rows), term))
        if self.plan.design.is_simple:
            found = replace(found, most_df=np.array(self._columns["df"], float)[self._rows[targets, term], None])
        return found.imputed_apart() if self.plan.imputed_apart else found

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        """The exact estimates, in the order of `_rows`."""
        found = [estimates_of(self.plan, each) for each in self._results]
        columns = {name: np.concatenate([each.columns[name] for each in found]).tolist() for name in ESTIMATES}
        flags = np.array(columns["flag"], object)
        return columns | {"flag": with_conditioning_note(flags, self._published, self.plan).tolist()}

    @cached_property
    def _rows(self) -> Ints:
        """Axes (target, term). A category that a target has no student in has no row."""
        present = np.ones((len(self._targets), len(self._terms)), bool)
        if self.plan.shares_of:
            present = self._results[0].counts[:, 1:] > 0
        return present.cumsum().reshape(present.shape) - 1

    def _keyed(self, counted: CellResults, counts: Counts) -> Perturbation:
        """For shares the counts have one more axis, whose total is the cell."""
        keys, width = np.zeros_like(counts.students), len(self._terms) + 1 if self.plan.shares_of else 1
        keys.flat[counted.groups] = counted.counts[:, 1]
        keys, students = (each.reshape(-1, width)[self._groups] for each in (keys, counts.students))
        own = keys[:, :-1] if self.plan.shares_of else np.repeat(keys, len(self._terms), axis=1)
        return Perturbation(self.plan, self.rounding, own, keys[:, -1:], students[:, -1])

    def _shows(self, target: int, term: Level) -> bool:
        known = target >= 0 and term in self._terms
        return known and not self._hidden[self._groups[target], self._terms[term]]

    def _target(self, cell: Cell) -> int:
        """The cell's place among the results, or -1."""
        group = 0
        for level, places in zip(cell if self._by_place else cell[1:], self._places, strict=True):
            if level.key is not None and level not in places:
                return -1
            group = group * (len(places) + 1) + places.get(level, len(places))
        return self._targets.get(group, -1)

    def _layers(self, places: Sequence[Level]) -> Iterator[Bools]:
        """The cells and totals to estimate, in layers that hold each student at most once."""
        shape = [len(each) + 1 for each in self._places]
        starts: list[list[Any]] = [[]]
        if self._by_place:
            own = [self._places[0][place] for place in places if place in self._places[0]]
            starts = [[own]] if own else []
            if TOTAL in places or not own:
                starts.append([[-1]])
        for start, depth in product(starts, self._depths):
            layer, totals = np.zeros(shape, bool), len(shape) - len(start) - depth
            layer[tuple(start + [slice(-1)] * depth + [slice(-1, None)] * totals)] = True
            yield layer
