"""A panel's cut and its error. Panelists count as an independent sample of those who might have been asked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.linking.standards.curves import Curves

_NUDGE = 1e-6


@dataclass(frozen=True)
class Cut:
    """`own` has each panelist's cut, NaN for one whose ratings no score would give."""

    estimate: float
    se: float
    own: Floats


def averaged(own: Floats, average: str = "mean") -> Cut:
    """The median's error is that of normal ratings: the bootstrap's fails when many panelists choose one page."""
    se = own.std(ddof=1) / np.sqrt(len(own)) if len(own) > 1 else np.nan
    if average == "median" and len(own) > 2:
        return Cut(float(np.median(own)), se * np.sqrt(np.pi / 2), own)
    return Cut(float(own.mean()), se, own)


def angoff(rated: Curves, panelist: Ints, ratings: Floats) -> Cut:
    """The score whose expected item scores add up to all the ratings. `rated` has an item for each rating.

    Panelists may rate different items. With the same items this is their mean total, taken through the test's curve.
    """
    totals, count = np.bincount(panelist, ratings), int(panelist.max()) + 1
    cut = float(rated.scores_for(np.zeros_like(panelist), totals.sum(keepdims=True))[0])
    own = rated.scores_for(panelist, totals)
    if np.isnan(cut) or count < 2:
        return Cut(cut, np.nan, own)
    step = _NUDGE * np.ptp(rated.span)
    slope = (rated.expected(cut + step) - rated.expected(cut - step)).sum() / (2 * step)
    residuals = totals - np.bincount(panelist, rated.expected(cut))
    return Cut(cut, float(np.sqrt(residuals @ residuals * count / (count - 1)) / slope), own)
