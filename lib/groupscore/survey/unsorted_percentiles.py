"""Percentiles of targets whose students are not yet sorted, for each plausible value and under each weighting.

A replicate's percentile lies a few students from the full sample's. So where it can, this takes the replicate's weight
up to there from one matrix product and walks the rest of the way, instead of cumulating all of its weights.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats, Ints, slices
from groupscore.survey.percentiles import LONGEST_SUM, ROUNDING, Ranking

NUMBERS_IN_CACHE = 200_000
_STUDENTS_TO_WALK = 30
"""For each percentile. Among fewer, the walks would pass most of the students anyway."""
_MOST_TO_WALK = 12
"""The product holds a number for each student, value and percentile."""
_LEAST_SHARE = 1e-6
"""Below a percentile and above it. With less, rounding could carry a walk past the end of its list."""


def percentiles_of(values: Floats, weights: Floats, shares: Floats, definition: str) -> Floats:
    """Axes (target, value, percentile, weighting), and inf where there is none.

    `values` is (target, value, student), `weights` (target, student, weighting) and `shares` (target, percentile).
    """
    targets, draws, students = values.shape
    order = np.argsort(values, axis=2).reshape(-1, students)
    ranked = values.take(order + students * np.arange(len(order))[:, None])
    rows = order + np.repeat(students * np.arange(targets), draws)[:, None]
    shares, flat = np.repeat(shares, draws, axis=0), weights.reshape(targets * students, -1)
    pays = flat.shape[1] > 1 and shares.shape[1] <= min(students / _STUDENTS_TO_WALK, _MOST_TO_WALK)
    if pays and definition == "simple" and np.minimum(shares, 1 - shares).min() > _LEAST_SHARE and flat.min() >= 0:
        found = _walked(ranked, order, rows, weights, shares)
    else:
        lists = slices(len(rows), max(NUMBERS_IN_CACHE // (students * flat.shape[1]), 1))
        rankings = ((Ranking(ranked[some], flat.take(rows[some], axis=0)), shares[some]) for some in lists)
        found = np.concatenate([ranking.percentiles(own, definition) for ranking, own in rankings])
    return found.reshape(targets, draws, *found.shape[1:])


def _walked(ranked: Floats, order: Ints, rows: Ints, weights: Floats, shares: Floats) -> Floats:
    """Axes (list, percentile, weighting). A list is one value of a target, and `rows` are its students in `weights`."""
    (targets, students, weightings), lists = weights.shape, np.arange(len(rows))[:, None]
    flat = weights.reshape(-1, weightings)
    cumulative = np.cumsum(flat[:, 0].take(rows), axis=1)
    start = (cumulative[:, None] < (shares * cumulative[:, -1:] * (1 - ROUNDING))[..., None]).sum(axis=2)
    rank = np.empty(order.shape, np.int32)
    rank.put(order + students * lists, np.arange(students, dtype=np.int32))
    reached = rank[:, None] <= start[..., None].astype(np.int32)
    through = reached.reshape(targets, -1, students).astype(float) @ weights
    total = sum(np.ones(some.stop - some.start) @ weights[:, some] for some in slices(students, LONGEST_SUM))
    total = np.repeat(total, len(rows) // targets, axis=0)[:, None]
    level = np.where(total > 0, shares[..., None] * total * (1 - ROUNDING), np.nan)
    lacking, start = level.reshape(-1, weightings) - through.reshape(-1, weightings), (start + students * lists).ravel()
    rows = rows.ravel()
    up = _steps(lacking, start + 1, 1, rows, flat)
    down = _steps(-lacking - flat.take(rows[start], axis=0), start - 1, -1, rows, flat)
    return np.where(total > 0, ranked.take(start[:, None] + up - down).reshape(level.shape), np.inf)


def _steps(gap: Floats, place: Ints, direction: int, rows: Ints, weights: Floats) -> Ints:
    """How many students each walk passes from its `place`, until their weights close its `gap` (walk, weighting)."""
    steps, going = np.zeros(gap.shape, np.int32), np.arange(len(gap))
    while len(going):
        # A few steps at a time, since to drop the walks that have ended costs as much as a step.
        taken = np.zeros(gap.shape, np.int8)
        for _ in range(4):
            taken += gap > 0
            gap = gap - weights.take(rows.take(place, mode="clip"), axis=0)
            place = place + direction
        steps[going] += taken
        still = (gap > 0).any(axis=1)
        going, gap, place = going[still], gap[still], place[still]
    return steps
