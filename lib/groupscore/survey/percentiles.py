"""Exact weighted percentiles of sorted points, under many sets of weights at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints, slices

# A cumulative weight that equals pW reaches it, in whatever order the weights were added.
ROUNDING = 1e-11
# The roundings of equal weights all lean one way. Over so many additions they stay well within ROUNDING.
LONGEST_SUM = 2**15
_ANY_WEIGHT = 1e-300
# Student i stands at (clip(z(i) + shift, 1, n - 1) - offset) / (n + offset).
_SHIFT_AND_OFFSET = {"symmetric": (1 / 2, 0.0), "unbiased": (1.0, 1 / 3)}


@dataclass(frozen=True)
class Ranking:
    """Lists of points, each sorted. `values` has axes (list, point) and `weights` (list, point, weighting).

    A point is one student unless `students` counts those that it stands for under each weighting. A `lumped`
    point stands for a range of values, so a percentile that depends on it is unknown.
    """

    values: Floats
    weights: Floats
    students: Floats | None = None
    lumped: Bools | None = None

    def percentiles(self, shares: Floats, definition: str) -> Floats:
        """From `shares` (list, percentile) to (list, percentile, weighting): NaN if unknown, inf if there is none."""
        total = self._cumulative[:, -1:]
        if definition == "simple":
            found = self._value(self._reaching(shares[..., None] * total * (1 - ROUNDING)))
            return np.where(total > 0, found, np.inf)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(total > 1 + ROUNDING, self._interpolated(shares[..., None], definition), np.inf)

    def _interpolated(self, shares: Floats, definition: str) -> Floats:
        shift, offset = _SHIFT_AND_OFFSET[definition]
        counted = _running_totals(self.weights > 0 if self.students is None else self.students)
        total, students = self._cumulative[:, -1:], counted[:, -1:]
        ranks_per_weight, wanted = (students - 1) / (total - 1), shares * (students + offset) + offset
        starts, stops = self._ties()

        def tied(point: Ints) -> tuple[Floats, Floats, Floats, Floats]:
            """The weight before and through the students with this point's value, and their first and last ranks."""
            ends = [_picked(edges, point) for edges in (starts, stops)]
            before, through = (np.take_along_axis(self._cumulative, end, 1) for end in ends)
            half = (
                (through - before)
                / (np.take_along_axis(counted, ends[1], 1) - np.take_along_axis(counted, ends[0], 1))
                / 2
            )
            first, last = (
                np.clip(ranks_per_weight * (middle - 1 / 2) + shift, 1, students - 1)
                for middle in (before + half, through - half)
            )
            return before, through, first, last

        level = np.where(wanted < 1, 0, (wanted - shift) / ranks_per_weight + 1 / 2)
        point = self._reaching(np.where(wanted >= students - 1, total, np.minimum(level, total)))
        before, through, first, last = tied(point)
        down, up = (wanted < first) & (before > 0), (wanted > last) & (through < total)
        neighbour = self._reaching(np.where(down, before, np.nextafter(through, np.inf)))
        *_, its_first, its_last = tied(neighbour)
        part = np.where(down, (first - wanted) / (first - its_last), (wanted - last) / (its_first - last))
        value = self._value(point)
        return np.where(down | up, value + np.clip(np.nan_to_num(part), 0, 1) * (self._value(neighbour) - value), value)

    @cached_property
    def _cumulative(self) -> Floats:
        return _running_totals(self.weights)

    def _reaching(self, level: Floats) -> Ints:
        """The first point with weight whose cumulative weight reaches each level, by bisection."""
        lists, points, weightings = self.weights.shape
        flat, level = self._cumulative.ravel(), np.maximum(level, _ANY_WEIGHT)
        origin = np.arange(lists)[:, None, None] * (points + 1) * weightings + np.arange(weightings)
        found = np.broadcast_to(origin, level.shape).copy()
        while points > 1:
            step = points // 2 * weightings
            found += step * (flat[step:].take(found) < level)
            points -= points // 2
        return (found - origin) // weightings

    def _value(self, point: Ints) -> Floats:
        return _picked(self.values if self.lumped is None else np.where(self.lumped, np.nan, self.values), point)

    def _ties(self) -> tuple[Ints, Ints]:
        """Where the run of equal values around each point starts and stops."""
        points = self.values.shape[1]
        places, edge = np.arange(points + 1), np.ones((len(self.values), points + 1), bool)
        edge[:, 1:-1] = self.values[:, 1:] != self.values[:, :-1]
        starts = np.maximum.accumulate(np.where(edge, places, 0), axis=1)
        stops = np.minimum.accumulate(np.where(edge, places, points)[:, ::-1], axis=1)[:, ::-1]
        return starts[:, :-1], stops[:, 1:]


def _picked(of_points: Floats, point: Ints) -> Floats:
    return of_points[np.arange(len(point))[:, None, None], point]


def _running_totals(weights: Floats) -> Floats:
    """What lies before each point, and then the total."""
    totals = np.zeros((len(weights), weights.shape[1] + 1, weights.shape[2]))
    if weights.shape[2] == 1:
        for some in slices(weights.shape[1], LONGEST_SUM):
            totals[:, 1:][:, some] = totals[:, some.start, None] + np.cumsum(weights[:, some], axis=1)
        return totals
    # Adding whole rows within blocks, and then block to block, is twice as fast as cumsum across rows.
    block = math.isqrt(weights.shape[1] + 1)
    totals[:, block::block] = weights[:, block - 1 :: block]
    for place in range(1, block):
        np.add(totals[:, place - 1 : -1 : block], weights[:, place - 1 :: block], out=totals[:, place::block])
    for start in range(block, totals.shape[1], block):
        totals[:, start : start + block] += totals[:, start - 1, None].copy()
    return totals
