"""The average of jurisdictions, such as countries, each against it, and their ranks.

All are made of cells that are shown, with those cells' own moves, so they tell nothing more of any student.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from groupscore.common.errors import listing
from groupscore.explorer.levels import AVERAGE, Level
from groupscore.explorer.perturbation import Move, moved, rounded, served_difference
from groupscore.explorer.protected import WITHHELD, Cell, ProtectedTable, Row
from groupscore.results.inference import t_test
from groupscore.survey.intervals import wilson_interval
from groupscore.survey.joint import covariance, end_to_end
from groupscore.survey.ranks import rank_ranges
from groupscore.survey.variance import Replicated, Summary
from groupscore.tabulation.differences import summary_of_sums
from groupscore.tabulation.members import RANKS

MOST_RANKED = 500
_LESS = np.array([1.0, -1.0])


class TableWithAverage(ProtectedTable):
    """A cell's jurisdiction may also be the average of the catalogue's `members`, each of which counts the same."""

    def estimates(self, cells: Iterable[Cell], terms: Sequence[Level]) -> list[Row]:
        cells = list(cells)
        own = iter(super().estimates([cell for cell in cells if not _is_average(cell)], terms))
        return [self._average(cell, term) if _is_average(cell) else next(own) for cell in cells for term in terms]

    def differences(self, pairs: Sequence[tuple[Cell, Cell]], axis: int, term: Level) -> list[Row]:
        """The average is either in both sides of a pair, or the second."""
        own = [pair for pair in pairs if not _is_average(pair[1])]
        found = dict(zip(own, super().differences(own, axis, term), strict=True))
        for average in dict.fromkeys(b for a, b in pairs if _is_average(b) and not _is_average(a)):
            cells = [a for a, b in pairs if b == average]
            found |= {(row.cell, average): row for row in self._against_average(cells, average, term)}
        return [found.get(pair) or self._average_gap(*pair, axis, term) for pair in pairs]

    def ranked(self, rows: Sequence[Row]) -> list[Row]:
        """With ranks among those that have an error. They are those of the moved estimates, and count the moves."""
        known = [row for row in rows if row.number("se") is not None]
        if not 1 < len(known) <= MOST_RANKED:
            return list(rows)
        each = self.replicated(known)
        estimates = each.values[:, 0].mean(axis=1) + [row.move.shift for row in known]
        spread = covariance(each) + np.diag([row.move.variance for row in known])
        df = np.array([row.values["df"] for row in known], float)
        ranks = np.transpose(rank_ranges(estimates, spread, df, self.plan.confidence)).tolist()
        found = {row.cell: dict(zip(RANKS, own, strict=True)) for row, own in zip(known, ranks, strict=True)}
        return [replace(row, values=row.values | found.get(row.cell, {})) for row in rows]

    def _members(self, term: Level, *cells: Cell) -> list[list[Row]]:
        """For each of these cells of the average, the rows of the members that show them all."""
        sides = [self.estimates([(place, *cell[1:]) for place in self.members], [term]) for cell in cells]
        whole = [rows for rows in zip(*sides, strict=True) if all(row.number("estimate") is not None for row in rows)]
        return [list(side) for side in zip(*whole, strict=True)] or [[] for _ in cells]

    def _averaged(self, members: Sequence[Row]) -> Replicated:
        count = len(members)
        return self.replicated(members).combine(np.zeros(count, np.int64), np.arange(count), np.full(count, 1 / count))

    def _average(self, cell: Cell, term: Level, members: Sequence[Row] | None = None) -> Row:
        members = self._members(term, cell)[0] if members is None else members
        if not members:
            return Row(self.cycle, cell, term, {"flag": WITHHELD})
        exact = self._numbers(self.plan.summarise(self._averaged(members), np.array([np.inf])), 0, members)
        del exact["p"]
        counts = {name: sum(row.values[name] for row in members) for name in ("n", "weighted_n")}
        is_percentage = self.plan.measure.statistic.is_percentage
        if is_percentage and self.plan.design.method != "census":
            estimate, se, df = (np.array([exact[name]]) for name in ("estimate", "se", "df"))
            students = np.array([np.inf if self.plan.shares_of else counts["n"]])
            low, high = wilson_interval(estimate, se, df, students, self.plan.confidence, self.plan.draws)
            exact |= {"ci_low": low[0], "ci_high": high[0]}
        move = Move.average([row.move for row in members])
        values = rounded(exact | counts | moved(exact, move.shift, self.rounding, is_percentage), self.rounding)
        return Row(self.cycle, cell, term, values | {"members": len(members), "flag": self._flag(members)}, move=move)

    def _average_gap(self, a: Cell, b: Cell, axis: int, term: Level) -> Row:
        first, second = self._members(term, a, b)
        if not first:
            return Row(self.cycle, a, term, {"flag": WITHHELD}, b[axis])
        both = end_to_end([self._averaged(first), self._averaged(second)])
        summary = summary_of_sums(self.plan, both, np.full((2, 1), np.inf), np.array([[0, 1]]), _LESS)
        sides = self._average(a, term, first), self._average(b, term, second)
        return self._difference(self._numbers(summary, 0, [*first, *second]), *sides, axis)

    def _against_average(self, cells: Sequence[Cell], cell: Cell, term: Level) -> list[Row]:
        (members,), rows = self._members(term, cell), super().estimates(cells, [term])
        average, found = self._average(cell, term, members), {}
        if members and (shown := [row for row in rows if row.number("estimate") is not None]):
            both = end_to_end([self.replicated(shown), self._averaged(members)])
            sides = np.c_[np.arange(len(shown)), np.full(len(shown), len(shown))]
            summary = summary_of_sums(self.plan, both, np.full((len(shown) + 1, 1), np.inf), sides, _LESS)
            inside = {row.cell for row in members}
            for place, row in enumerate(shown):
                # A member's own move is part of the average's.
                shared = row.move.variance / len(members) if row.cell in inside else 0
                found[row.cell] = self._difference(
                    self._numbers(summary, place, [row, *members]), row, average, 0, shared
                )
        return [found.get(row.cell) or replace(row, values={"flag": WITHHELD}, against=cell[0]) for row in rows]

    def _difference(self, exact: dict[str, Any], a: Row, b: Row, axis: int, shared: float = 0) -> Row:
        """`shared` is the covariance of the two sides' moves."""
        move = a.move - b.move
        move = replace(move, variance=max(move.variance - 2 * shared, 0))
        both = {"a": a, "b": b}
        sides = {f"{name}_{side}": row.values[name] for side, row in both.items() for name in ("estimate", "se", "n")}
        values = served_difference(exact, move, sides, self.rounding, self.plan.confidence)
        reasons = dict.fromkeys(reason for row in (a, b) for reason in row.values["flag"].split("; ") if reason)
        values |= {"members": b.values["members"], "flag": "; ".join(reasons)}
        return Row(self.cycle, a.cell, a.term, values, b.cell[axis], move)

    def _numbers(self, summary: Summary, target: int, parts: Sequence[Row]) -> dict[str, Any]:
        """There is no error if one of the `parts` has none, or if it is a member less the average of itself alone."""
        has_error = all(row.number("se") is not None for row in parts) and summary.se[target, 0] > 0
        se, df = (each[target] if has_error else np.array([np.nan]) for each in (summary.se, summary.df))
        return {name: each[0] for name, each in t_test(summary.estimate[target], se, df, self.plan.confidence).items()}

    def _flag(self, members: Sequence[Row]) -> str:
        """Whom the average lacks, and what is said of every member that it has."""
        present = {row.cell[0] for row in members}
        lacking = [place.label for place in self.members if place not in present]
        reasons = [row.values["flag"].split("; ") for row in members]
        found = [reason for reason in reasons[0] if reason and all(reason in other for other in reasons)]
        if any(row.number("se") is None for row in members):
            found.append("no standard error: a member has none")
        if lacking:
            found.insert(0, f"the average leaves out {listing(lacking, len(lacking))}, with no estimate")
        return "; ".join(found)


def _is_average(cell: Cell) -> bool:
    return cell[0].key == AVERAGE
