"""The students' scores (gradients) in a calibration's parameters, averaged over their posteriors, block by block.

The sum of the scores' outer products is an information that costs a few E-steps and is never indefinite. Averaged with
polynomials as well, they give the missing information (irt/standard_errors.py).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, Ints, ragged_positions, run_starts, slices
from groupscore.irt.expectation import FormBlock, precision_for, relative_density

_PAIRS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Slots:
    """A slot is a row of the log table with a free parameter that moves it. Row r has `starts[r]` to `starts[r + 1]`.

    `scores` (slot, node) are the gradients, and `column` is the parameter's place among all `size` of them.
    """

    starts: Ints
    column: Ints
    scores: Floats
    size: int

    @classmethod
    def of(cls, scores: Floats, columns: Ints, dtype: Any) -> Slots:
        """From gradients (row, place, node), and their parameters (row, place) or -1."""
        used = columns >= 0
        return cls(np.r_[0, np.cumsum(used.sum(axis=1))], columns[used], scores[used].astype(dtype), columns.max() + 1)

    def of_rows(self, rows: Ints) -> tuple[Ints, Ints]:
        """The slots of these rows, end to end, and how many each has."""
        counts = self.starts[rows + 1] - self.starts[rows]
        return ragged_positions(self.starts[rows], counts), counts

    def averaged(self, block: FormBlock, functions: Floats) -> DenseScores | ScatteredScores:
        """Each student's score, summed over the nodes with each of the `functions` (term, node, student)."""
        kind = DenseScores if isinstance(block.indicators, np.ndarray) else ScatteredScores
        return kind.of(self, block, functions)


@dataclass(frozen=True)
class DenseScores:
    """Of students who share most of their parameters: `values` (term, one of `columns`, student)."""

    columns: Ints
    values: Floats

    @classmethod
    def of(cls, slots: Slots, block: FormBlock, functions: Floats) -> DenseScores:
        own, counts = slots.of_rows(np.concatenate([block.rows, block.implied]))
        order, edges = _in_layers(slots.column[own])
        own, row = own[order], np.repeat(np.arange(len(counts)), counts)[order]
        credits = np.vstack([block.indicators, block.complement @ block.indicators]).take(row, axis=0)
        scores, values = slots.scores[own], np.empty((len(functions), edges[1], len(block.weight)), functions.dtype)
        for function, summed in zip(functions, values, strict=True):
            by_slot = scores @ function
            by_slot *= credits
            summed[:] = by_slot[: edges[1]]
            for start, stop in pairwise(edges[1:]):
                summed[: stop - start] += by_slot[start:stop]
        return cls(slots.column[own[: edges[1]]], values)

    def add_products(self, total: Floats, terms: slice, dtype: Any) -> None:
        """Add the outer products of these terms, taken in `dtype`."""
        products = sum(each @ each.T for each in self.values[terms].astype(dtype, copy=False))
        np.add.at(total.reshape(-1), (self.columns[:, None] * len(total) + self.columns).ravel(), _flat(products))

    def first_term(self) -> tuple[Ints, Floats]:
        """Parameters and their values, both with axes (student, place)."""
        return np.broadcast_to(self.columns, self.values[0].T.shape), self.values[0].T


@dataclass(frozen=True)
class ScatteredScores:
    """Of students with items of their own: `columns` (student, place) and `values` (student, place, term)."""

    columns: Ints
    values: Floats

    @classmethod
    def of(cls, slots: Slots, block: FormBlock, functions: Floats) -> ScatteredScores:
        indicators = block.indicators
        own, counts = slots.of_rows(block.rows[indicators.indices])
        lengths = np.diff(np.r_[0, np.cumsum(counts)][indicators.indptr])
        filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        padded, credits = np.zeros(filled.shape, int), np.zeros(filled.shape, functions.dtype)
        padded[filled], credits[filled] = own, np.repeat(indicators.data, counts)
        values = slots.scores.take(padded, axis=0) @ np.ascontiguousarray(functions.T)
        return cls(slots.column[padded], values * credits[..., None])

    def add_products(self, total: Floats, terms: slice, dtype: Any) -> None:
        for some in slices(len(self.columns), 1 + _PAIRS_AT_A_TIME // self.columns.shape[1] ** 2):
            columns, values = self.columns[some], self.values[some, :, terms].astype(dtype)
            pairs, across = columns[:, :, None] * len(total) + columns[:, None, :], values.swapaxes(1, 2).copy()
            products = values @ across if values.shape[2] > 1 else values * across
            np.add.at(total.reshape(-1), pairs.ravel(), _flat(products))

    def first_term(self) -> tuple[Ints, Floats]:
        return self.columns, self.values[..., 0]


def _flat(products: Any) -> Floats:
    """`add.at` is fast only without a cast."""
    return np.asarray(products, float).ravel()


def _in_layers(columns: Ints) -> tuple[Ints, list[int]]:
    """An order of slots, and the edges of its layers, so that a column's slots are added by a few sums of slices.

    The first layer has a slot of every column. Each later one has a further slot of the columns that lead the first.
    """
    by_column = np.argsort(columns, kind="stable")
    starts = run_starts(columns[by_column])
    counts = np.diff(starts, append=len(columns))
    layer = np.arange(len(columns)) - np.repeat(starts, counts)
    order = by_column[np.lexsort((-np.repeat(counts, counts), layer))]
    return order, [0, *np.cumsum(np.bincount(layer, minlength=1)).tolist()]


def posteriors(blocks: list[FormBlock], log_table: Floats, dtype: Any) -> Iterator[tuple[FormBlock, Floats]]:
    """Each block with its students' posterior masses (node, student)."""
    for block in blocks:
        table = block.own_table(log_table).T.astype(dtype)
        density = relative_density(table @ block.indicators.astype(dtype, copy=False))[0]
        density /= density.sum(axis=0)
        yield block, density


def score_products(blocks: list[FormBlock], log_table: Floats, scores: Floats, columns: Ints) -> Floats:
    """The weighted outer products of the students' scores, with axes (parameter, parameter).

    `scores` (row, place, node) are the gradients of `log_table`, and `columns` (row, place) their parameters, or -1.
    """
    dtype = precision_for(blocks)
    slots = Slots.of(scores, columns, dtype)
    total = np.zeros((slots.size, slots.size))
    # Weights of any size would take single precision out of its range.
    heaviest = max((block.weight.max() for block in blocks), default=1.0)
    for block, posterior in posteriors(blocks, log_table, dtype):
        posterior *= np.sqrt(block.weight / heaviest).astype(dtype)
        # The products must be in double precision: a tilt's information is a small difference of them.
        slots.averaged(block, posterior[None]).add_products(total, slice(None), float)
    total *= heaviest
    return total
