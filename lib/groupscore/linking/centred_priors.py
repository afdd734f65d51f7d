"""Priors that steady single items without moving the groups of a calibration.

A prior pulls each item a little, but all items the same way, and only the few common items hold a group against that.
Slope priors then distort the groups' SDs, and difficulty priors shrink their differences. So the priors keep their
spreads and are centred on the items themselves, as a short fit finds them.
"""

from dataclasses import replace

import numpy as np

from groupscore.common.arrays import Ints
from groupscore.irt.priors import ItemPriors
from groupscore.irt.scale import Scale

FIRST_TOLERANCE = 0.1


class Placed(Scale):
    """A scale whose starting values already suit its held items."""

    def on_metric_of_held_items(self) -> Scale:
        return self


def centred(priors: ItemPriors, fitted: Scale, home: Ints) -> ItemPriors:
    """Priors that pull neither on the origin nor on the unit of any group. `home` is each item's group."""
    items = fitted.items
    if priors.difficulty and priors.applies.any():
        spread = priors.difficulty[1] * (fitted.sds.mean() + np.ptp(fitted.means))
        priors = replace(priors, difficulty=(items.difficulty[priors.applies].mean(), spread))
    if priors.log_slope:
        on = priors.applies & items.estimable[:, 0]
        pull = np.bincount(home, priors.evaluate(items)[1][:, 0] * items.slope * on)
        shift = -pull / np.maximum(np.bincount(home, on), 1) * priors.log_slope[1] ** 2
        priors = replace(priors, metric=priors.metric * np.exp(shift[home]))
    return priors
