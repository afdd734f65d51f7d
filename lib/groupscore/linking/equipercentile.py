"""Percentile ranks of discrete score distributions, their inverse, and the equating that joins the two.

A distribution is counts or proportions of the scores 0, 1, 2, ... on its last axis; leading axes, such as
replicates, broadcast. Each score is spread evenly over the unit interval around it. Ranks are proportions.
"""

import numpy as np

from groupscore.common.arrays import Floats, Ints

_SAME_RANK = 1e-12
"""Sums of the same counts in another order differ by less than this, relative to the nearer end."""


def proportions(counts: Floats) -> Floats:
    return counts / np.sum(counts, axis=-1, keepdims=True)


def percentile_ranks(counts: Floats, at: Floats | None = None) -> Floats:
    """The proportion below each score plus half the proportion at it, or the same at any points `at`."""
    shares = proportions(counts)
    below = _edges(shares)[..., :-1]
    if at is None:
        return below + shares / 2
    position = np.clip(np.asarray(at, float) + 0.5, 0, shares.shape[-1])
    score = np.minimum(position.astype(int), shares.shape[-1] - 1)
    return _taken(below, score) + (position - score) * _taken(shares, score)


def percentile_points(counts: Floats, ranks: Floats) -> Floats:
    """The scores that have those ranks. Across scores that nobody has, the middle of the gap.

    Rank 0 is half a point below the lowest possible score, and rank 1 half a point above the highest.
    """
    edges, ranks = _edges(proportions(counts)), np.asarray(ranks, float)
    size = edges.shape[-1] - 1
    slack = np.maximum(_SAME_RANK * np.minimum(ranks, 1 - ranks), 8 * np.finfo(float).eps * ranks)
    points = np.zeros(np.broadcast_shapes((*edges.shape[:-1], 1), ranks.shape))
    for bound in (ranks - slack, ranks + slack):
        score = np.clip(_count_below(edges, bound) - 1, 0, size - 1)
        low, high = _taken(edges, score), _taken(edges, score + 1)
        points += score - 0.5 + np.clip((ranks - low) / np.where(high > low, high - low, 1), 0, 1)
    return np.where(ranks <= 0, -0.5, np.where(ranks + slack >= 1, size - 0.5, points / 2))


def equipercentile(source: Floats, target: Floats, at: Floats | None = None) -> Floats:
    """For each source score, or each point `at`, the target score of the same percentile rank."""
    return percentile_points(target, percentile_ranks(source, at))


def _edges(shares: Floats) -> Floats:
    """The proportion below each score's interval, and last of all 1."""
    edges = np.concatenate([np.zeros((*shares.shape[:-1], 1)), np.cumsum(shares, axis=-1)], axis=-1)
    return edges / edges[..., -1:]


def _taken(values: Floats, places: Ints) -> Floats:
    leading = np.broadcast_shapes(values.shape[:-1], places.shape[:-1])
    values, places = (np.broadcast_to(each, (*leading, each.shape[-1])) for each in (values, places))
    return np.take_along_axis(values, places, axis=-1)


def _count_below(edges: Floats, values: Floats) -> Ints:
    """`searchsorted` along the last axis."""
    leading = np.broadcast_shapes(edges.shape[:-1], values.shape[:-1])
    edges, values = (np.broadcast_to(each, (*leading, each.shape[-1])) for each in (edges, values))
    return np.reshape([np.searchsorted(edges[row], values[row]) for row in np.ndindex(leading)], values.shape)
