"""Finds the cells, and sums of cells, that are too like those of another table, of any one or two variables on offer.

Of two such cells the one in the later table is withheld, whatever has been asked before. The order is fixed: tables of
all students come before those by jurisdiction, then fewer variables before more, then the variables in the order of
`Membership.rows`. The other cell is taken to be shown if it has the minimum of students.

Another table's cell is a pair of rows of `Membership.groups`, and holds the students who are in both.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from groupscore.common.arrays import Bools, Floats, Ints, slices
from groupscore.explorer.membership import Bits, Membership, count, weigh
from groupscore.explorer.perturbation import blur
from groupscore.tabulation.differencing import gives_away
from groupscore.tabulation.lines import MOST_OTHERS, near_sums

_Lines = Iterator[tuple[Bits, Ints, Floats]]
_ALL = slice(None)
_AT_ONCE = 100_000
"""Words of other cells that are held at a time."""


@dataclass(frozen=True)
class _Cell:
    """Its `students`, and those `among` whom other tables are made. `span` has the words of its jurisdiction.

    Its table has so many `cells`, in all jurisdictions and cycles.
    """

    students: Bits
    among: Bits
    span: slice
    cells: Floats


class Lookalikes:
    """For tables of the students `among`, in which rounding leaves an error of `rounding` SDs.

    Every table is cut by the variables `apart`, may be cut by the `jurisdiction`, and is served for so many `cycles`.
    """

    def __init__(
        self,
        members: Membership,
        among: Bits,
        least: int,
        rounding: float,
        jurisdiction: str,
        apart: Collection[str],
        cycles: int,
    ) -> None:
        self._members, self.among, self._least, self._rounding = members, among, least, rounding
        self._jurisdiction, self._apart = jurisdiction, apart
        self._copies = cycles * len(members.spans) * math.prod(len(members.rows[name]) - 1 for name in apart)
        # For each group, its variable's place in the order, which for all students is 0, and how many levels that has.
        self._ranks, self._levels = np.zeros(len(members.groups), np.int64), np.ones(len(members.groups))
        for rank, rows in enumerate(members.rows.values(), 1):
            self._ranks[rows], self._levels[rows] = rank, len(rows) - 1
        # The total of a variable that nobody lacks is all students over again.
        self._sizes = count(members.groups & among)
        self._distinct = np.r_[True, self._sizes[1:] < self._sizes[0]]

    def exposed(self, names: Sequence[str], showable: Bools) -> Bools:
        """Those of a table's `showable` cells and totals that an earlier table would turn into a small group's mean."""
        totals = sorted(self._members.rows[name][-1] for name in {*names} - {self._jurisdiction, *self._apart})
        order = math.inf if len(totals) > 2 else self._order(np.array([0, 0, *totals][-2:]))
        exposed, cells = np.zeros_like(showable), self._cells(np.array(totals, np.int64))
        for place in np.argwhere(showable).tolist():
            cell = self._cell(names, place, showable.shape, cells)
            pairs, are_same = self._alike(cell, self._candidates(cell))
            # The same students get the same numbers in any table, so a cell counts as in the first that has it. But
            # over all jurisdictions the rounding protects too, and a finer table undoes more of that.
            first = order if cell.span == _ALL else min([order, *self._order(pairs[are_same])])
            found = self._tells(cell, pairs[(self._order(pairs) < first) & ~are_same])
            if not found and cell.span != _ALL:
                found = self._tells_in_all(cell, pairs)
            exposed[*place] = found
        return exposed

    def exposed_in_part(self, part: Bits, names: Sequence[str], showable: Bools) -> Bools:
        """As `exposed`, for a table of only some students, against the others' cells over all jurisdictions."""
        totals = [self._members.rows[name][-1] for name in {*names} - {self._jurisdiction, *self._apart}]
        exposed, cells = np.zeros_like(showable), self._cells(np.array(totals, np.int64))
        for place in np.argwhere(showable).tolist():
            cell = self._cell(names, place, showable.shape, cells)
            if cell.span != _ALL:
                cell = replace(cell, students=cell.students & part)
                exposed[*place] = self._tells_in_all(cell, self._candidates(cell))
        return exposed

    def groups_jurisdictions(self, name: str, part: Bits) -> bool:
        """Whether, in that `part` of the students, one of its levels is some whole jurisdictions, as a region is."""
        levels = self._members.groups[self._members.rows[name][:-1]] & part
        meets = np.array([levels[:, span].any(axis=1) for span in self._members.spans.values()])
        occurs, is_split = meets.any(axis=0), meets.sum(axis=1) > 1
        return bool(occurs.sum() > 1 and (occurs & ~meets[is_split].any(axis=0)).any())

    def outside(self, part: Bits, names: Sequence[str], shape: Sequence[int]) -> Ints:
        """For each of a table's cells and totals, its students who are not of that `part`."""
        cells = (self._cell(names, list(place), shape, np.ones(())) for place in np.ndindex(*shape))
        return np.reshape([count(cell.students & ~part) for cell in cells], shape)

    def telling(
        self, names: Sequence[str], shape: Sequence[int], shares: bool, axis: int, line: Ints, parts: Ints
    ) -> Bools:
        """A line's sums that are too like those of a line with an earlier variable in place of one of its own.

        With `shares`, the last variable is the measure, so only the lines of its total are searched.
        """
        place, rows = np.array(np.unravel_index(line[0], shape)), self._members.rows
        free = [each for each in range(len(names) - shares) if names[each] not in (self._jurisdiction, *self._apart)]
        if axis in free and not (shares and place[-1] < shape[-1] - 1):
            cells = self._cells(np.array([rows[names[each]][-1] for each in free]))

            def without(*axes: int) -> _Cell:
                others, levels, sizes = (np.delete(each, axes).tolist() for each in (names, place, shape))
                return self._cell(others, levels, sizes, cells)

            whole = without(axis)
            levels = self._members.groups[rows[names[axis]], whole.span]
            # Adding sets that share no student, or taking one from a set that holds it, carries no bit.
            own = parts.astype(np.uint64) @ (levels & whole.students[whole.span])
            for swapped in free:
                start, within = rows[names[swapped]].start, without(axis, swapped).students[whole.span]
                earlier, finer = self._members.groups[:start, whole.span] & within, self._levels / self._levels[start]
                if swapped == axis:
                    others: _Lines = iter([(earlier, self._ranks[:start], finer)])
                elif (within == whole.students[whole.span]).all():
                    # The line is also that of the table without this variable, and must withhold the same.
                    continue
                else:
                    others = self._lines_within(earlier, levels, own, finer)
                if len(found := np.vstack([self._telling_sums(whole, own, *each) for each in others])):
                    return found
        return np.zeros((0, len(parts)), bool)

    def _lines_within(self, groups: Bits, levels: Bits, own: Bits, finer: Floats) -> _Lines:
        """The line of these `levels` in each group that holds most of one of the `own` parts, some at a time."""
        rows = np.flatnonzero(np.any([count(each & ~groups) < self._least for each in own], axis=0))
        for some in slices(len(rows), _AT_ONCE // levels.size + 1):
            lines = np.repeat(rows[some], len(levels))
            yield (groups[rows[some], None] & levels).reshape(len(lines), -1), lines, finer[lines]

    def _telling_sums(self, whole: _Cell, own: Bits, others: Bits, lines: Ints, finer: Floats) -> Bools:
        """Of a line's `own` parts. Each of the other `lines` has its cells and then its total among the `others`.

        Their tables have `finer` times as many cells. What those withhold is not known here, so any sum is taken to be
        known that keeps the small cells together, and leaves none of the total or at least the minimum.
        """
        _, starts, lines = np.unique(lines, return_index=True, return_inverse=True)
        is_total = np.r_[lines[1:] != lines[:-1], True]
        totals, others = others[is_total], others * (~is_total & (count(others) >= self._least))[:, None]
        others[is_total] = totals - np.add.reduceat(others, starts)
        near = np.flatnonzero(count(others & ~own.sum(axis=0)) < self._least)
        others, lines, sizes = others[near], lines[near], count(others[near])
        shared = np.array([count(others & each) for each in own])
        mine, theirs = near_sums(count(own), sizes, shared, lines, self._least)
        if not len(mine):
            return mine
        first, weights = theirs.argmax(axis=1), self._members.weights[whole.span]
        rest = count(totals)[lines[first]] - theirs @ sizes
        cells = whole.cells, whole.cells * finer[near[first]]
        sides = mine @ own, sparse.csr_array(theirs) @ others
        tells = self._gives_away(*sides, mine @ weigh(own, weights), weights, *cells)
        return mine[tells & ((rest == 0) | (rest >= self._least))]

    def _tells_in_all(self, cell: _Cell, pairs: Ints) -> bool:
        """Against the pairs' cells over all jurisdictions, whose sizes alone rule nearly all of them out."""
        whole = replace(cell, span=_ALL)
        fewest = self._sizes[pairs].sum(axis=1) - self._sizes[0] - count(self.among & ~cell.among)
        return self._tells(whole, self._alike(whole, pairs[fewest < count(cell.students) + self._least])[0])

    def _order(self, pairs: Ints) -> Ints:
        """A number that sorts their tables: by whether they have two variables, then by the later, then the earlier."""
        (earlier, later), width = self._ranks[pairs].T, len(self._members.rows) + 1
        return (np.minimum(earlier, 1) * width + later) * width + earlier

    def _cells(self, groups: Ints) -> Floats:
        """Of the table of these groups' variables, in all jurisdictions and cycles."""
        return self._levels[groups].prod(axis=-1) * self._copies

    def _cell(self, names: Sequence[str], place: list[int], shape: Sequence[int], cells: Floats) -> _Cell:
        members, students, among, span = self._members, self.among.copy(), self.among.copy(), _ALL
        for name, level, size in zip(names, place, shape, strict=True):
            if name != self._jurisdiction:
                students &= members.groups[members.rows[name][level]]
            elif level < size - 1:
                span = members.spans[level]
                students[: span.start] = students[span.stop :] = 0
            if name in self._apart:
                among &= members.groups[members.rows[name][level]]
        return _Cell(students, among, span, cells)

    def _candidates(self, cell: _Cell) -> Ints:
        """Pairs (pair, 2) that may be nearly the cell: both groups hold most of it, and need not share many more."""
        groups, students, among = self._members.groups[:, cell.span], cell.students[cell.span], cell.among[cell.span]
        size = count(students)
        holds_most = count(groups & students) >= max(size - self._least + 1, self._least * (1 - MOST_OTHERS))
        rows = np.flatnonzero(holds_most if cell.span == _ALL else holds_most & self._distinct)
        ranks, sizes = self._ranks[rows], count(groups[rows] & among)
        fewest = sizes[:, None] + sizes - count(among)
        possible = ((ranks[:, None] < ranks) | (ranks[:, None] + ranks == 0)) & (fewest < size + self._least)
        return rows[np.argwhere(possible)]

    def _others(self, cell: _Cell, pairs: Ints) -> Iterator[tuple[slice, Bits]]:
        """The students of some of the pairs at a time."""
        groups, among = self._members.groups[:, cell.span], cell.among[cell.span]
        for some in slices(len(pairs), _AT_ONCE // len(among) + 1) if len(pairs) else ():
            yield some, groups[pairs[some, 0]] & groups[pairs[some, 1]] & among

    def _alike(self, cell: _Cell, pairs: Ints) -> tuple[Ints, Bools]:
        """The pairs with under the minimum of students that the cell lacks, and the reverse; and which have none."""
        students, (sizes, shared) = cell.students[cell.span], np.zeros((2, len(pairs)), np.int64)
        for some, others in self._others(cell, pairs):
            sizes[some], shared[some] = count(others), count(others & students)
        apart = np.maximum(sizes, count(students)) - shared
        kept = (sizes >= self._least) & (apart < self._least)
        return pairs[kept], apart[kept] == 0

    def _tells(self, cell: _Cell, pairs: Ints) -> bool:
        students, weights = cell.students[cell.span], self._members.weights[cell.span]
        for some, others in self._others(cell, pairs):
            weight = weigh(students[None], weights)
            if self._gives_away(students, others, weight, weights, cell.cells, self._cells(pairs[some])).any():
                return True
        return False

    def _gives_away(self, own: Bits, others: Bits, weight: Floats, weights: Floats, *cells: Floats) -> Bools:
        """For each difference. `weight` is that of `own`, and `cells` counts those of each side's table."""
        lost, gained = weigh(own & ~others, weights), weigh(others & ~own, weights)
        noise = np.hypot(
            weight * blur(count(own), self._rounding, cells[0]),
            (weight - lost + gained) * blur(count(others), self._rounding, cells[1]),
        )
        return gives_away(lost, gained, noise)
