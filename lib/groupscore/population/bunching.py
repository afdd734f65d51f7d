"""Humps and hollows at fixed places on the scale, such as teaching or selecting by a pass mark leaves.

A student's prior is multiplied by exp(sum of c_j B_j(u)), where u is the mean of their subscales and the B_j are narrow
bells along it. Unlike the tilt, this does not move with the student's prior mean. Arrays have the student last.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.expectation import relative_density
from groupscore.irt.tilt import tilt_terms
from groupscore.population.shape import BELLS, Priors

# On the items' metric. A test of a few dozen items cannot see anything narrower.
_WIDTH = 0.2
_NODES = np.linspace(-6, 6, 49)
_TERMS, _SLOPES = tilt_terms(_NODES)


class Bunching:
    """What the bells do to the students' priors of the common factor f.

    `log_normaliser` is of the tilt and the bells together, and the means are under the prior that has both.
    """

    def __init__(self, priors: Priors, signs: Floats, dtype: np.dtype) -> None:
        self._height, self._unit = (
            (signs @ each / len(signs)).astype(dtype) for each in (priors.mean, priors.loadings)
        )
        self.coefficients, tilt = priors.effects["bunching"].astype(dtype), priors.effects["tilt"]
        bells = self.bells(_NODES[:, None].astype(dtype))
        log_density = np.einsum("jqs,js->qs", bells, self.coefficients) + _TERMS.T @ tilt - 0.5 * _NODES[:, None] ** 2
        density, peak = relative_density(log_density)
        mass = density.sum(axis=0)
        density /= mass
        self.log_normaliser = peak + np.log(mass / np.exp(-0.5 * _NODES**2).sum())
        self.bell_means, self.term_means = np.einsum("jqs,qs->js", bells, density.astype(dtype)), _TERMS @ density
        self.mean, self.square = _NODES @ density, _NODES**2 @ density
        # The normaliser moves with the prior's location and log scale, by the means of their complete-data scores.
        location = (_NODES[:, None] - _SLOPES.T @ tilt) * density
        self.by_location, self.by_scale = location.sum(axis=0), _NODES @ location - 1

    def bells(self, factor: Floats) -> Floats:
        """The B_j at these values of f (node, student), with the bell on a first axis."""
        distance = (self._height + self._unit * factor) - BELLS[:, None, None].astype(factor.dtype)
        distance *= distance
        distance *= -0.5 / _WIDTH**2
        return np.exp(np.maximum(distance, -30, out=distance), out=distance)
