"""Weighting adjustments. Weights have axes (student, weight): the full weight, then every replicate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints, group_sums
from groupscore.common.batches import Batches, Keyed, Sums

_EXACT, _CLOSE = 1e-12, 1e-6
_RAKING_SWEEPS = 1_000


def class_sums(classes: Ints, *values: Floats) -> Sums:
    """What a batch adds to its classes' sums, which have axes (class, value, weight)."""
    keys, place = np.unique(classes, return_inverse=True)
    return {"sums": Keyed(keys, np.stack([group_sums(place, len(keys), each) for each in values], axis=1))}


def summed_classes(sums: Sums) -> tuple[Ints, Floats]:
    """The keys of the classes, and their sums with axes (value, class, weight)."""
    limits.require_within(len(sums["sums"].keys), limits.CELLS, "weighting classes", "Merge some.")
    return sums["sums"].keys, sums["sums"].values.swapaxes(0, 1)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where there is no weight to adjust."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


@dataclass(frozen=True)
class Copies:
    """Weights, and how many copies of each student each replicate stands for. A cap applies to one copy."""

    classes: Ints
    weights: Floats
    copies: Floats


@dataclass(frozen=True)
class Trimming:
    """`cap` and `lift` have axes (class, weight). The lift is added to each copy, or is a proportion of its weight."""

    keys: Ints
    cap: Floats
    lift: Floats
    proportional: bool

    def __call__(self, batch: Copies) -> Floats:
        return np.minimum(*self._bound_and_lifted(batch))

    def spreading(self, batches: Batches[Copies], totals: Floats) -> tuple[Trimming, Bools]:
        """With the lift that restores the totals, and the weights for which no lift can.

        A total is concave and piecewise linear in the lift, so Newton's steps reach it from below in a few passes.
        """
        trimming = self
        while True:
            reached, slope = summed_classes(batches.sum(partial(Trimming._progress, trimming)))[1]
            short = totals - reached > _EXACT * totals
            lift = trimming.lift + short * ratio(totals - reached, slope)
            if (lift == trimming.lift).all():
                return trimming, (totals - reached > _CLOSE * totals).any(axis=0)
            trimming = replace(trimming, lift=lift)

    def _receivers(self, batch: Copies) -> Floats:
        return batch.weights if self.proportional else batch.copies

    def _bound_and_lifted(self, batch: Copies) -> tuple[Floats, Floats]:
        place = np.searchsorted(self.keys, batch.classes)
        return self.cap[place] * batch.copies, batch.weights + self.lift[place] * self._receivers(batch)

    def _progress(self, batch: Copies) -> Sums:
        bound, lifted = self._bound_and_lifted(batch)
        return class_sums(batch.classes, np.minimum(bound, lifted), self._receivers(batch) * (lifted < bound))


def rake(cells: Floats, margins: Sequence[Ints], totals: Sequence[Floats]) -> tuple[Floats, Bools]:
    """Factors (cell, weight) that bring the cells to every margin's totals, and the weights for which none do.

    `margins[m][c]` is cell c's class in margin m. With one margin this is poststratification.
    """
    raked, pairs = cells, list(zip(margins, totals, strict=True))
    for _ in range(_RAKING_SWEEPS):
        before = raked
        for place, total in pairs:
            raked = raked * ratio(total[:, None], group_sums(place, len(total), raked))[place]
        if (np.abs(raked - before) <= _EXACT * before).all():
            break
    misses = [np.abs(group_sums(place, len(total), raked) / total[:, None] - 1).max(axis=0) for place, total in pairs]
    return ratio(raked, cells), np.max(misses, axis=0) > _CLOSE


def overlap_shares(totals: Floats, squares: Floats, method: str, stated: Floats | None = None) -> Floats:
    """Each sample's share of each overlap, from its sums of weights and of their squares; axes (overlap, sample).

    Samples run from the widest to the most local, which replaces the others. A composite share follows the
    effective sample size for each student represented, which does not grow with a lucky number of schools.
    """
    present = totals > 0
    if method == "replace":
        as_local_or_more = np.cumsum(present[:, ::-1], axis=1)[:, ::-1]
        return (present & (as_local_or_more == 1)).astype(float)
    size = ratio(totals, squares) if stated is None else present * stated
    return ratio(size, size.sum(axis=1, keepdims=True))
