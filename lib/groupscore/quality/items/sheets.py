"""A batch of responses, and the same as dense sheets of students who saw much the same items."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from groupscore.common.arrays import Bools, Floats, Ints, Rows, ragged_positions, run_starts, slices, unique_rows
from groupscore.common.batches import Sums
from groupscore.common.keyed_random import key_of, scoped, uniforms

NOT_PRESENTED = 255
_FEWEST_STUDENTS, _MOST_CELLS = 256, 200_000


@dataclass(frozen=True)
class StudentArrays(Rows):
    """`cells` (student, grouping) is -1 for a student in no cell. `theta` has axes (student, subscale, draw)."""

    place: Ints
    key: Ints
    weight: Floats
    replicates: Floats
    sample: Ints
    cells: Ints
    theta: Floats


@dataclass(frozen=True)
class Sheet:
    """Matrices have axes (student, item), and `items` ascend.

    `scores` are as the model takes them, with NaN for a response that does not count. `points` are the same without
    any credit for omitting. `codes` are places in the item's scoring rule. `field` has the same students' responses
    to any field-test items, which have numbers of their own.
    """

    students: StudentArrays
    items: Ints
    scores: Floats
    points: Floats
    codes: Ints
    field: Sheet | None = None
    by_version: bool = False

    @classmethod
    def blank(cls, students: StudentArrays, items: Ints, dtype: Any) -> Sheet:
        """On which nothing was presented yet."""
        scores = np.full((len(students.key), len(items)), np.nan, dtype)
        return cls(students, items, scores, scores.copy(), np.full(scores.shape, NOT_PRESENTED, np.uint8))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def presented(self) -> Bools:
        return self.codes != NOT_PRESENTED

    def earned(self) -> tuple[Floats, Floats]:
        """1 where a response counts, and its points; both are 0 elsewhere."""
        answered = ~np.isnan(self.points)
        return answered.astype(float), np.where(answered, self.points, 0).astype(float)

    def whole_scores(self) -> Floats:
        """Fractional credit becomes a whole point with that probability, which is how the model reads it."""
        whole = np.floor(self.scores)
        student, column = np.nonzero(self.scores > whole)
        keys = scoped(self.students.key[student], self.items[column].astype(np.uint64))
        credit = self.scores[student, column] - whole[student, column]
        whole[student, column] += uniforms(keys, key_of("credit"), 1)[:, 0] < credit
        return whole

    def reweighted(self, factors: Floats) -> Sheet:
        """With each sample's weights and replicate weights multiplied by its factor."""
        students, factor = self.students, factors[self.students.sample]
        weight, replicates = students.weight * factor, students.replicates * factor[:, None]
        students = replace(students, weight=weight, replicates=replicates)
        return replace(self, students=students, field=self.field and replace(self.field, students=students))

    def of_students(self, chosen: Bools) -> Sheet:
        if chosen.all():
            return self
        rows, field = np.flatnonzero(chosen), self.field and self.field.of_students(chosen)
        students = field.students if field else self.students.take(rows)
        columns = self.scores[rows], self.points[rows], self.codes[rows]
        return Sheet(students, self.items, *columns, field, self.by_version)

    def of_items(self, items: Ints) -> Sheet:
        """With just these columns. One that the sheet lacks was presented to nobody."""
        if np.array_equal(items, self.items):
            return self
        place = np.minimum(np.searchsorted(self.items, items), len(self.items) - 1)
        lacking = self.items[place] != items
        scores, points, codes = (values.take(place, 1) for values in (self.scores, self.points, self.codes))
        scores[:, lacking], points[:, lacking], codes[:, lacking] = np.nan, np.nan, NOT_PRESENTED
        return Sheet(self.students, items, scores, points, codes)

    def with_field_items(self, first: int) -> Sheet:
        """One sheet of all the items, in which those of the field test are numbered from `first`."""
        if self.field is None:
            return self
        scores, points, codes = (
            np.hstack([getattr(each, name) for each in (self, self.field)]) for name in ("scores", "points", "codes")
        )
        return Sheet(self.students, np.r_[self.items, first + self.field.items], scores, points, codes)

    def by_cell(self, grouping: int) -> Iterator[tuple[int, Sheet]]:
        cells = self.students.cells[:, grouping]
        for cell in np.unique(cells[cells >= 0]).tolist():
            yield cell, self.of_students(cells == cell)


@dataclass(frozen=True)
class ResponseBatch:
    """Student s met the items at `offsets[s]` to `offsets[s + 1]`; those with the same `form` met the same ones.

    `table` is whatever the caller needs to say who the students are, and `sums` any that it took of the batch.
    """

    students: StudentArrays
    form: Ints
    offsets: Ints
    item: Ints
    code: Ints
    score: Floats
    points: Floats
    table: Any
    sums: Sums
    field: ResponseBatch | None = None

    def sheets(self) -> list[Sheet]:
        """Small forms share a sheet, and a large one is cut."""
        lengths = np.diff(self.offsets)
        order = np.flatnonzero(lengths)
        order = order[np.argsort(self.form[order], kind="stable")]
        starts = run_starts(self.form[order])
        edges = [*starts[run_starts(starts // _FEWEST_STUDENTS)].tolist(), len(order)]
        most = max(_MOST_CELLS // int(lengths.max(initial=1)), _FEWEST_STUDENTS)
        field_lengths = np.diff(self.field.offsets) if self.field else 0 * lengths
        return [
            self._with_field(order[start:stop][part], lengths, field_lengths)
            for start, stop in pairwise(edges)
            for part in slices(stop - start, most)
        ]

    def _with_field(self, rows: Ints, lengths: Ints, field_lengths: Ints) -> Sheet:
        sheet = self._sheet(rows, lengths)
        if self.field is None or not field_lengths[rows].any():
            return sheet
        return replace(sheet, field=replace(self.field._sheet(rows, field_lengths), students=sheet.students))

    def _sheet(self, rows: Ints, lengths: Ints) -> Sheet:
        if self.form[rows[0]] == self.form[rows[-1]]:
            return self._sheet_of_one_form(rows, int(lengths[rows[0]]))
        positions = ragged_positions(self.offsets[rows], lengths[rows])
        item = self.item[positions]
        used = np.bincount(item) > 0
        shape = len(rows), int(used.sum())
        cell = np.repeat(np.arange(len(rows)) * shape[1], lengths[rows]) + (np.cumsum(used) - 1)[item]

        def dense(values: Any, blank: float) -> Any:
            matrix = np.full(shape, blank, values.dtype)
            matrix.reshape(-1)[cell] = values[positions]
            return matrix

        scores = dense(self.score, np.nan)
        points = scores if self.points is self.score else dense(self.points, np.nan)
        return Sheet(self.students.take(rows), np.flatnonzero(used), scores, points, dense(self.code, NOT_PRESENTED))

    def _sheet_of_one_form(self, rows: Ints, length: int) -> Sheet:
        """The students' responses are in the same order, so each is a row as it stands."""
        starts = self.offsets[rows]
        items, order = np.unique(self.item[starts[0] : starts[0] + length].astype(int), return_index=True)

        def dense(values: Any) -> Any:
            return sliding_window_view(values, length)[starts].take(order, 1)

        scores = dense(self.score)
        points = scores if self.points is self.score else dense(self.points)
        return Sheet(self.students.take(rows), items, scores, points, dense(self.code))


def distinct_rows(marks: Bools) -> Iterator[tuple[Bools, Bools]]:
    """Each distinct row of a matrix, and which rows equal it."""
    if (marks == marks[0]).all():
        yield marks[0], np.ones(len(marks), bool)
        return
    first, place = unique_rows(np.packbits(marks, axis=1))
    for index, row in enumerate(first):
        yield marks[row], place == index
