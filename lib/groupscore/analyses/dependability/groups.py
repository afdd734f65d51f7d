"""The groups of `by`: a statistic in each with its error, and the table of them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Batches, Sums
from groupscore.data.source import Census
from groupscore.data.students import Students
from groupscore.results.result import Result
from groupscore.results.roles import Role
from groupscore.survey.statistics import Statistic
from groupscore.survey.totals import Observations, Totals, feature_totals, replicate
from groupscore.survey.variance import Replicated, Replication, Summary, summarise

T = TypeVar("T")
Row = dict[str, Any]

NO_ERRORS = "none is estimated"


@dataclass(frozen=True)
class Groups:
    census: Census
    design: Replication

    def tabulated(
        self,
        batches: Batches[T],
        observe: Callable[[T], Iterable[Observations]],
        statistic: Statistic,
        draws: int = 1,
        atoms_in_a_cell: int = 1,
    ) -> tuple[Ints, Summary, Ints]:
        """The atoms that occur, the statistic in each, and their numbers of observations.

        An atom is a cell times `atoms_in_a_cell`, plus a number below that.
        """
        sums = batches.expand(observe).sum(partial(_totals, statistic, self.design))
        if not sums:
            return np.zeros(0, int), Summary(*np.zeros((4, 0, len(statistic.terms)))), np.zeros(0, int)
        atoms, totals = sums["totals"].keys, Totals.of(sums["totals"], statistic, self.design, draws)
        each = np.arange(len(atoms))
        replicated = replicate(totals, statistic, self.design, each, each, self._samples(atoms // atoms_in_a_cell))
        return atoms, summarise(replicated, self.design, totals.counts[:, 0]), totals.counts[:, 0].astype(int)

    def summarised(self, values: Floats, cell: int) -> Summary:
        """From values with axes (term, plausible value, weight). Without replicates there is no sampling variance."""
        if not self.design.count:
            estimate = values[None, ..., 0].mean(axis=2)
            return Summary(estimate, *np.full((3, *estimate.shape), np.nan))
        used, cells = self.design.variance_values(values.shape[1]), np.array([cell])
        deviations = (values[:, :used, 1:] - values[:, :used, :1]) * self.design.deviation_scale(self._samples(cells))
        replicated = Replicated(values[None, ..., 0], np.zeros(1, int), np.zeros(1, int), deviations[None])
        return summarise(replicated, self.design, self.census.counts[self.census.place(cells)])

    def table(self, rows: Sequence[tuple[int, Row]], variance: str, **roles: Iterable[str]) -> Result:
        """From each row's cell and columns. The groups' columns come first, and `flag` last."""
        table = Result.of_rows([row for _, row in rows], variance, None, **roles)
        flags = table.columns.pop("flag", [""] * len(rows))
        numbers = {
            name: np.array(values, float)
            for name, values in table.columns.items()
            if table.role(name) in (Role.ESTIMATE, Role.ERROR)
        }
        return self.census.reported(table.with_columns(numbers | {"flag": flags}), np.array([cell for cell, _ in rows]))

    def table_of_each(self, rows: Sequence[Iterable[Row]], variance: str, **roles: Iterable[str]) -> Result:
        """From the rows of each group in turn. They gain the group's `n`, unless they have their own."""
        of_groups = zip(self.census.cells.tolist(), self.census.counts.tolist(), rows, strict=True)
        numbered = [(cell, row | {"n": row.get("n", n)}) for cell, n, own in of_groups for row in own]
        return self.table(numbered, variance, **roles)

    def _samples(self, cells: Ints) -> Ints:
        """A group spans samples only where they share their replicates, and then the first stands for all."""
        return np.maximum(self.census.samples[self.census.place(cells)], 0)


def estimates(summary: Summary, target: int, term: int) -> Row:
    return {name: float(getattr(summary, name)[target, term]) for name in ("estimate", "se", "df")}


def observations_of(students: Students, design: Replication, values: Floats) -> Observations:
    return Observations(values, students.weight, students.replicates(design), students.cell)


def _totals(statistic: Statistic, design: Replication, observations: Observations) -> Sums:
    return {"totals": feature_totals(observations, statistic, design)} if len(observations.atom) else {}
