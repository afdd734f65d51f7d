"""Item response and information functions. Their sums over items (axis 0) are the test's."""

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.items import Items
from groupscore.irt.models import probabilities


def expected_scores(items: Items, theta: Floats) -> Floats:
    """E(score | theta); axes (item, node)."""
    return np.arange(items.categories) @ probabilities(items, theta)


def score_variances(items: Items, theta: Floats) -> Floats:
    """Var(score | theta); axes (item, node)."""
    curves = probabilities(items, theta)
    return (curves * _deviations(curves) ** 2).sum(axis=1)


def item_information(items: Items, theta: Floats) -> Floats:
    """Fisher's information about theta; axes (item, node)."""
    return (probabilities(items, theta) * theta_derivatives(items, theta)[0] ** 2).sum(axis=1)


def theta_derivatives(items: Items, theta: Floats) -> tuple[Floats, Floats]:
    """The first and second derivatives of log P(category | theta) in theta; axes (item, category, node)."""
    curves = probabilities(items, theta)
    first = _deviations(curves)
    second = np.zeros_like(first) - (curves * first**2).sum(axis=1, keepdims=True)
    if items.guesses.any():
        guessers = items.take(items.guesses)
        logit = np.outer(guessers.slope, theta) + guessers.intercepts[:, :1]
        knows, lacks = np.exp(-np.logaddexp(0, -logit)), np.exp(-np.logaddexp(0, logit))
        rise = (1 - guessers.guessing[:, None]) * knows * lacks / curves[items.guesses, 1]
        first[items.guesses, :2] = np.stack([-knows, rise], axis=1)
        second[items.guesses, :2] = np.stack([-knows * lacks, rise * (lacks - knows - rise)], axis=1)
    if items.graded.any():
        reached = np.cumsum(curves[items.graded, ::-1], axis=1)[:, ::-1]
        passed = reached - curves[items.graded]
        first[items.graded] = 1 - reached - passed
        second[items.graded] = -reached * (1 - reached) - passed * (1 - passed)
    slope = (items.slope[:, None] * items.has_category)[..., None]
    return slope * first, slope**2 * second


def _deviations(curves: Floats) -> Floats:
    scores = np.arange(curves.shape[1])
    return scores[:, None] - (scores @ curves)[:, None]
