"""Response probabilities and their gradients, for all six models at once.

Axes are (item, category, node), and then (parameter) in the order of `Items.values`. Rasch, PCM, 2PL
and GPCM are one model: P(k) is proportional to exp(k slope theta + intercept_k). The 3PL mixes it with
guessing. The GRM has logit P(score >= k) = slope theta + intercept_k. Padding holds zeros.
"""

import numpy as np

from groupscore.common.arrays import Bools, Floats
from groupscore.irt.items import Items


def log_probabilities(items: Items, theta: Floats) -> Floats:
    """log P(category | theta)."""
    log_p, odds, total = _partial_credit(items, theta)
    log_p -= np.log(total)
    if (guesses := _guessing_rows(items)) is not None:
        guessing = items.guessing[guesses, None]
        log_p[guesses, 0] += np.log1p(-guessing)
        log_p[guesses, 1] = np.log(guessing + (1 - guessing) * odds[guesses, 1] / total[guesses, 0])
    if items.graded.any():
        log_p[items.graded] = _log_graded(items.take(items.graded), theta)
    log_p[~items.has_category] = 0
    return log_p


def probabilities(items: Items, theta: Floats) -> Floats:
    """P(category | theta). Each item may have a row of `theta` of its own."""
    _, p, total = _partial_credit(items, theta)
    p /= total
    if (guesses := _guessing_rows(items)) is not None:
        guessing = items.guessing[guesses, None]
        p[guesses] *= 1 - guessing[:, None]
        p[guesses, 1] += guessing
    if items.graded.any():
        graded = items.take(items.graded)
        own = np.broadcast_to(theta, (len(items), np.shape(theta)[-1]))[items.graded]
        p[items.graded] = np.exp(_log_graded(graded, own)) * graded.has_category[..., None]
    return p


def log_probability_gradients(items: Items, theta: Floats) -> Floats:
    """The gradient of log P(category | theta), with axes (item, parameter, category, node)."""
    size = items.categories
    _, unguessed, total = _partial_credit(items, theta)
    unguessed /= total
    gradient = np.zeros((len(items), size + 1, size, len(theta)))
    own_step = np.eye(size)[1:, :, None]
    np.subtract(own_step, unguessed[:, 1:, None], out=gradient[:, 1:-1])
    if (guesses := _guessing_rows(items)) is not None:
        guessing, wrong, right = items.guessing[guesses, None], *unguessed[guesses, :2].swapaxes(0, 1)
        unlucky = (1 - guessing) / (guessing + (1 - guessing) * right)
        gradient[guesses, 1, 1] *= right * unlucky
        gradient[guesses, -1, 0] = -guessing
        gradient[guesses, -1, 1] = guessing * wrong * unlucky
    if items.graded.any():
        above, below, gap = _graded_logits(items.take(items.graded), theta)
        closeness = np.exp(-gap) / -np.expm1(-gap)
        as_lower = np.exp(-np.logaddexp(0, above)) + closeness
        as_upper = -np.exp(-np.logaddexp(0, -below)) - closeness
        gradient[items.graded, 1:-1] = own_step * as_lower[:, None] + np.eye(size)[:-1, :, None] * as_upper[:, None]
    gradient[:, 0] = theta * np.einsum("iv,ivcq->icq", items.slope_multiples, gradient[:, 1:-1])
    gradient.swapaxes(1, 2)[~items.has_category] = 0
    return gradient


def _partial_credit(items: Items, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """The categories' logits against the likeliest one, their odds, and the sum of those."""
    logits = np.zeros((len(items), items.categories, np.shape(theta)[-1]))
    later = logits[:, 1:]
    np.multiply(
        np.outer(items.slope, np.arange(1, items.categories))[..., None], np.atleast_2d(theta)[:, None], out=later
    )
    later += np.where(items.has_category[:, 1:], items.intercepts, -np.inf)[..., None]
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(logits)
    return logits, odds, odds.sum(axis=1, keepdims=True)


def _guessing_rows(items: Items) -> Bools | slice | None:
    """A slice where every item has guessing, because a mask makes copies."""
    guesses = items.guesses
    return slice(None) if guesses.all() else guesses if guesses.any() else None


def _log_graded(items: Items, theta: Floats) -> Floats:
    above, below, gap = _graded_logits(items, theta)
    return np.log1p(-np.exp(-gap)) - np.logaddexp(0, -above) - np.logaddexp(0, below)


def _graded_logits(items: Items, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """The logits of reaching each category and of passing it, and the gap between them."""
    bounds = np.pad(np.where(items.has_category[:, 1:], items.intercepts, -np.inf), ((0, 0), (1, 1)))
    bounds[:, 0], bounds[:, -1] = np.inf, -np.inf
    upper = np.where(items.has_category, bounds[:, :-1], 0)[..., None]
    lower = bounds[:, 1:, None]
    linear = (items.slope[:, None] * theta)[:, None]
    return linear + upper, linear + lower, upper - lower
