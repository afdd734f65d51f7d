"""Where the search for a latent class begins. A mixture's likelihood has several peaks, and a fit finds the nearest."""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.population.shape import Effects, Shape

_SIGNS = (-1, 1)
# The log odds of a class rise by so much with each SD of the variables that point to it.
_ODDS_SLOPE = 1.5


def at_an_end(shape: Shape, side: int) -> Effects:
    """Students far out on every subscale, who are commonest in the groups at that end: a floor, or a selected school.

    The class takes over half of the differences between groups, and the body steps back from it.
    """
    start, reporting, sign = _copy(shape), shape.reporting, _SIGNS[side]
    start["odds"][side, :-1] += sign * _ODDS_SLOPE * reporting.slopes / reporting.explained
    start["shift"][side, 0], start["follows"][side, 0] = 2 * sign, 0
    start["level"][0, : len(reporting.places)] -= reporting.slopes[: len(reporting.places)] / 2
    start["level"][0, 0] -= 0.3 * sign
    return start


def within_groups(shape: Shape, side: int, spreads: Effects, products: Floats) -> Effects:
    """Students who differ from their own group on some subscales, such as those who are new to the language.

    They widen just those subscales in just their groups, so the first singular vectors of the fitted `spreads` say
    which. `products` are the mean products of the reporting variables.
    """
    widening = spreads["spread"] + spreads["own_spread"]
    widening[:, [0, -1]] = 0
    profile = np.linalg.eigh(widening @ products @ widening.T)[1][:, -1]
    profile /= profile[np.abs(profile).argmax()]
    slopes, start = profile @ widening, _copy(shape)
    start["odds"][side] = _ODDS_SLOPE * slopes / np.sqrt(slopes @ products @ slopes)
    start["odds"][side, 0], start["follows"][side, 0] = -3, 1
    start["shift"][side, 0] = start["class_spread"][side, 0] = 0
    start.own_shift(side)[:, 0] = 1.5 * _SIGNS[side] * profile
    return start


def in_both_tails(shape: Shape) -> Effects:
    """Students who keep their group's level and vary more about it, as heavy tails do. The others then vary less."""
    start = _copy(shape)
    start["spread"][0, 0] -= 0.1
    return start


def _copy(shape: Shape) -> Effects:
    return shape.effects.like(shape.effects.values.copy())
