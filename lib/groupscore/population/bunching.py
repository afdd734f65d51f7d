"""Humps and hollows at fixed places on the scale, such as teaching or selecting by a pass mark leaves.

A student's prior is multiplied by exp(sum of c_j B_j(u)), where u is the mean of their subscales and the B_j are narrow
bells along it. Unlike the tilt, this does not move with the student's prior mean. Arrays have the student last.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.tilt import normalised, tilt_terms, tilted_powers
from groupscore.population.shape import BELLS, Priors

# On the items' metric. A test of a few dozen items cannot see anything narrower.
_WIDTH = 0.2
# Past these ends of u there is no bell, and past so many SDs no student.
_ENDS, _FURTHEST = BELLS[[0, -1]] + np.array([-4, 4]) * _WIDTH, 6.0
_SHARES = np.linspace(0, 1, 41)


class Bunching:
    """What the bells do to the students' priors of the common factor f.

    `log_normaliser` is of the tilt and the bells together, and the means are under the prior that has both. Each is
    the tilt's own, corrected by an integral over just the stretch that has bells: the nodes are then close enough for
    them, however wide or narrow the prior is.
    """

    def __init__(self, priors: Priors, signs: Floats, dtype: np.dtype) -> None:
        height, unit = (signs @ each / len(signs) for each in (priors.mean, priors.loadings))
        self._height, self._unit = height.astype(dtype), unit.astype(dtype)
        self.coefficients, tilt = priors.effects["bunching"].astype(dtype), priors.effects["tilt"]
        log_mass, term_means = normalised(tilt)
        first, second = tilted_powers(tilt)

        low, high = np.clip((_ENDS[:, None] - height) / unit, -_FURTHEST, _FURTHEST)
        nodes = (low + _SHARES[:, None] * (high - low)).astype(dtype)
        (terms, slopes), bells, tilt = tilt_terms(nodes), self.bells(nodes), tilt.astype(dtype)
        step = np.abs(high - low) * _SHARES[1] / np.sqrt(2 * np.pi) * np.exp(-log_mass)
        tilted = np.exp(np.einsum("jqs,js->qs", terms, tilt) - nodes**2 / 2) * step.astype(dtype)
        added = tilted * np.expm1(np.einsum("jqs,js->qs", bells, self.coefficients))
        mass = 1 + added.sum(axis=0, dtype=float)

        def change(values: Floats) -> Floats:
            return np.einsum("...qs,qs->...s", values, added)

        self.log_normaliser = log_mass + np.log(mass)
        self.bell_means = np.einsum("jqs,qs->js", bells, tilted + added) / mass
        self.term_means = (term_means + change(terms)) / mass
        self.mean, self.square = (first + change(nodes)) / mass, (second + change(nodes**2)) / mass
        # The normaliser moves with the prior's location and log scale, by the means of their complete-data scores.
        location = nodes - np.einsum("jqs,js->qs", slopes, tilt)
        self.by_location, self.by_scale = change(location) / mass, change(location * nodes - 1) / mass

    def bells(self, factor: Floats) -> Floats:
        """The B_j at these values of f (node, student), with the bell on a first axis."""
        distance = (self._height + self._unit * factor) - BELLS[:, None, None].astype(factor.dtype)
        distance *= distance
        distance *= -0.5 / _WIDTH**2
        return np.exp(np.maximum(distance, -30, out=distance), out=distance)
