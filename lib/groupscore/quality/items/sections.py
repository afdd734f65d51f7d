"""Sets of items that are analysed as one test: blocks, forms, subscales or the whole pool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints, first_connected, rows_by_label, run_starts
from groupscore.common.batches import Distinct, Keyed, Sums
from groupscore.quality.items.sheets import Sheet, StudentArrays, distinct_rows

_TOGETHER, _SMALLEST_BLOCK = 0.7, 3
_MOST_GATHERED = 4096
ADAPTIVE_CORRELATION, CLEAR_Z = 0.3, 5
"""Between ability and the items that a student is given, in a test that adapts."""


@dataclass(frozen=True)
class Sections:
    """Items lie in `parts`, and section s is made of `members[s]`.

    A student belongs to each section of which they met any item, or, with `exclusive`, to the one whose parts are
    just those that they met. That makes forms of blocks. The `extra` items lie in no part, and are added to every
    section.
    """

    part_of_item: Ints
    parts: list[str]
    members: list[tuple[int, ...]]
    exclusive: bool = False
    extra: tuple[int, ...] = ()

    @classmethod
    def of(cls, part_of_item: Ints, parts: Sequence[str]) -> Sections:
        return cls(part_of_item, list(parts), [(part,) for part in range(len(parts))])

    def without(self, items: Ints) -> Sections:
        """The items then lie in no part. A part that they leave empty is gone, and sections that become alike merge."""
        part_of_item = self.part_of_item.copy()
        part_of_item[items] = -1
        kept = part_of_item >= 0
        parts, part_of_item[kept] = np.unique(part_of_item[kept], return_inverse=True)
        place = {part: index for index, part in enumerate(parts.tolist())}
        members = {tuple(place[part] for part in each if part in place) for each in self.members} - {()}
        extra = tuple(item for item in self.extra if item not in items)
        return Sections(part_of_item, [self.parts[part] for part in parts], sorted(members), self.exclusive, extra)

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def names(self) -> list[str]:
        return ["+".join(self.parts[part] for part in members) for members in self.members]

    @cached_property
    def items(self) -> list[Ints]:
        is_extra = np.isin(np.arange(len(self.part_of_item)), self.extra)
        return [np.flatnonzero(np.isin(self.part_of_item, members) | is_extra) for members in self.members]

    @cached_property
    def _place(self) -> dict[tuple[int, ...], int]:
        return {members: index for index, members in enumerate(self.members)}

    def split(self, sheet: Sheet) -> Iterator[tuple[int, Sheet]]:
        """Each section's students, with exactly its items."""
        parts, met = self.met(sheet)
        if self.exclusive:
            found = ((tuple(parts[row].tolist()), rows) for row, rows in distinct_rows(met))
        else:
            found = (((part,), rows) for part, rows in zip(parts.tolist(), met.T, strict=True))
        for members, rows in found:
            if (index := self._place.get(members)) is not None and rows.any():
                yield index, sheet.of_students(rows).of_items(self.items[index])

    def by_cell(self, sheet: Sheet) -> Iterator[tuple[tuple[int, int], Sheet]]:
        """The part of a sheet in each (cell of the first grouping, section)."""
        for section, whole in self.split(sheet):
            for cell, part in whole.by_cell(0):
                yield (cell, section), part

    def gathered(self, sheets: Sequence[Sheet]) -> Iterator[Sheet]:
        """The same responses on sheets of one part each. A student is on that of every part that they met."""
        if not sheets:
            return
        students, found, first = StudentArrays.joined([each.students for each in sheets]), [], 0
        for sheet in sheets:
            at = np.divmod(np.flatnonzero(sheet.presented), len(sheet.items))
            found.append((first + at[0], sheet.items[at[1]], sheet.scores[at], sheet.points[at], sheet.codes[at]))
            first += len(sheet)
        student, item, *values = (np.concatenate(each) for each in zip(*found, strict=True))
        for part, of_part in rows_by_label(self.part_of_item[item]):
            items, starts = np.flatnonzero(self.part_of_item == part), run_starts(student[of_part])
            for own in np.split(of_part, starts[_MOST_GATHERED::_MOST_GATHERED]) if part >= 0 else ():
                who, row = np.unique(student[own], return_inverse=True)
                sheet = Sheet.blank(students.take(who), items, values[0].dtype)
                cells = row, np.searchsorted(items, item[own])
                sheet.scores[cells], sheet.points[cells], sheet.codes[cells] = (each[own] for each in values)
                yield sheet

    def met(self, sheet: Sheet) -> tuple[Ints, Bools]:
        """The parts on a sheet, and who met each; axes (student, part)."""
        of_column, presented = self.part_of_item[sheet.items], sheet.presented
        parts = np.unique(of_column[of_column >= 0])
        if presented.all():
            return parts, np.ones((len(sheet), len(parts)), bool)
        return parts, presented.astype(np.float32) @ (of_column[:, None] == parts).astype(np.float32) > 0


def form_sums(blocks: Sections, most: int, sheet: Sheet) -> Sums:
    parts, met = blocks.met(sheet)
    return {"forms": Distinct.of((tuple(parts[row].tolist()) for row, _ in distinct_rows(met)), most)}


def routing_sums(blocks: Sections, sheet: Sheet) -> Sums:
    """For each pair of blocks: the students who met both, and the sums of their points and squares on the first."""
    parts, met = blocks.met(sheet)
    points = np.nan_to_num(sheet.points) @ (blocks.part_of_item[sheet.items, None] == parts).astype(np.float32)
    sums = np.array([met, points, points**2], float).swapaxes(1, 2) @ met
    return {"routing": Keyed((parts[:, None] * len(blocks.parts) + parts).ravel(), sums.reshape(3, -1).T)}


def is_routed(blocks: Sections, sums: Keyed) -> bool:
    """From `routing_sums`: whether the points on some block foretell who meets another, as in a multistage test."""
    first = sums.keys // len(blocks.parts)
    count, total, squares = sums.values[np.searchsorted(sums.keys, first * len(blocks.parts) + first)].T
    both, of_both, _ = sums.values.T
    with np.errstate(invalid="ignore", divide="ignore"):
        spreads = (squares - total**2 / count) * (both - both**2 / count)
        correlation = np.where(spreads > 1e-6, np.abs(of_both - both * total / count) / np.sqrt(spreads), 0)
        return bool((correlation > np.maximum(ADAPTIVE_CORRELATION, CLEAR_Z / np.sqrt(count))).any())


def meeting_sums(items: Ints, sheet: Sheet) -> Sums:
    """How many students met each pair of these items, which ascend."""
    own, meetings = np.isin(sheet.items, items), np.zeros((len(items), len(items)))
    presented, place = sheet.presented[:, own].astype(np.float32), np.searchsorted(items, sheet.items[own])
    meetings[np.ix_(place, place)] = presented.T @ presented
    return {"meetings": meetings}


def inferred_blocks(meetings: Floats) -> Sections:
    """Items are in one block if they nearly always come together. Those that keep no company form a block of strays."""
    met, items = np.diag(meetings), len(meetings)
    block = first_connected(items, np.argwhere(meetings > _TOGETHER * np.maximum.outer(met, met)))
    block[np.bincount(block)[block] < _SMALLEST_BLOCK] = items
    found, block = np.unique(block, return_inverse=True)
    names = ["other" if start == items else str(number) for number, start in enumerate(found, 1)]
    return Sections.of(block, names if len(names) > 1 else ["all"])
