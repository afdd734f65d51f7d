"""The distribution of the summed score given theta (Lord and Wingersky, 1984), for any mix of items."""

from collections.abc import Iterator

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.irt.items import Items
from groupscore.irt.models import probabilities


def summed_score_probabilities(items: Items, theta: Floats) -> Floats:
    """P(summed score | theta); axes (score from 0 to the most possible, node)."""
    return with_items(np.ones((1, len(theta))), probabilities(items, theta), items.max_score)


def with_items(distribution: Floats, curves: Floats, max_score: Ints) -> Floats:
    """A distribution (score, node) once the scores of further items, with curves (item, category, node), are added."""
    for curve, top in zip(curves, max_score, strict=True):
        longer = np.zeros((len(distribution) + top, distribution.shape[1]))
        for category in range(top + 1):
            longer[category : category + len(distribution)] += distribution * curve[category]
        distribution = longer
    return distribution


def rest_score_probabilities(curves: Floats, max_score: Ints, start: Floats | None = None) -> Iterator[Floats]:
    """For each item in turn, the distribution (score, node) of the sum of the others. Halving shares the work."""
    start = np.ones((1, curves.shape[2])) if start is None else start
    if len(curves) == 1:
        yield start
        return
    first, second = slice(len(curves) // 2), slice(len(curves) // 2, None)
    for own, other in ((first, second), (second, first)):
        yield from rest_score_probabilities(
            curves[own], max_score[own], with_items(start, curves[other], max_score[other])
        )
