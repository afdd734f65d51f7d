"""Each student's marginal likelihood on one subscale, with its exact derivatives in the regression.

The integral is a sum over equally spaced nodes, which for these smooth integrands is exact to about 1e-8. The nodes
are multiples of one spacing, so that blocks can each take those near their own students and still add their counts.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from groupscore.common.arrays import Floats, Ints
from groupscore.irt.expectation import relative_density
from groupscore.irt.items import Items
from groupscore.irt.models import log_probabilities
from groupscore.irt.responses import Responses
from groupscore.survey.regression.cases import cross_products

_REACH = 7.0


@dataclass(frozen=True)
class Point:
    """One subscale's model: theta is normal about `coefficients` . x, with `sd`.

    `sharpness` bounds the curvature of any student's log-likelihood. Derivatives are by the coefficients and log `sd`.
    """

    items: Items
    coefficients: Floats
    sd: float
    sharpness: float

    @property
    def spacing(self) -> float:
        """Fine enough for the narrowest posterior, the prior and the steepest item."""
        return float(min(1.2 / np.sqrt(2.5 / self.sd**2 + self.sharpness), 1.1 / np.abs(self.items.slope).max()))

    def lattice(self, means: Floats) -> Ints:
        """The multiples of the spacing that students with these means need."""
        reach = int(_REACH * self.sd / self.spacing) + 2
        return np.unique(np.unique(np.rint(means / self.spacing)).astype(int)[:, None] + np.arange(-reach, reach + 1))


def sharpness_of(items: Items, responses: Responses) -> float:
    of_outcome = np.repeat((items.slope * items.max_score) ** 2 / 4, items.categories)
    return float(np.bincount(responses.student, of_outcome[responses.outcome] * responses.credit, 1).max())


class Posteriors:
    """A block's posteriors. `x` has axes (coefficient, student)."""

    def __init__(self, point: Point, x: Floats, responses: Responses) -> None:
        self.point, self.x, self.responses = point, x, responses
        self.mean, spacing, sd = point.coefficients @ x, point.spacing, point.sd
        self.lattice = point.lattice(self.mean)
        self.nodes = self.lattice * spacing
        table = log_probabilities(point.items, self.nodes).reshape(-1, len(self.nodes))
        shape = len(responses), len(table)
        self.indicators: Any = csr_array((responses.credit, responses.outcome, responses.offsets), shape=shape)
        # Measured from the block's middle, so that moments about each student's own mean lose few digits.
        middle = self.nodes[len(self.nodes) // 2]
        self._nodes, self._means = nodes, means = (self.nodes - middle) / sd, (self.mean - middle) / sd
        log_density = np.column_stack([nodes, -0.5 * nodes**2]) @ np.vstack([means, np.ones(len(means))])
        log_density += (self.indicators @ table).T
        self._density, peak = relative_density(log_density)
        self._mass, *raw = nodes ** np.arange(5)[:, None] @ self._density
        self.log_likelihood = peak - 0.5 * means**2 + np.log(self._mass * spacing / sd / np.sqrt(2 * np.pi))
        moments = np.array([self._mass, *raw]) / self._mass
        for done in range(4):
            moments[done + 1 :] -= means * moments[done:-1]
        self._moments = moments[1:]

    @property
    def density(self) -> Floats:
        """Axes (node, student)."""
        return self._density / self._mass

    @property
    def standard(self) -> Floats:
        """Each node's residual, in units of the SD; axes (node, student)."""
        return self._nodes[:, None] - self._means

    def scores(self) -> Floats:
        """Axes (parameter, student)."""
        first, second = self._moments[:2]
        return np.vstack([self.x * (first / self.point.sd), second - 1])

    def information(self, weights: Floats) -> Floats:
        """The observed information under `weights` (student, weighting); axes (weighting, parameter, parameter)."""
        (first, second, third, fourth), sd, size = self._moments, self.point.sd, len(self.x)
        information = np.empty((weights.shape[1], size + 1, size + 1))
        information[:, :-1, :-1] = cross_products(self.x, weights * ((1 - second + first**2) / sd**2)[:, None])
        mixed = (self.x * ((2 * first - third + first * second) / sd)) @ weights
        information[:, -1, :-1] = information[:, :-1, -1] = mixed.T
        information[:, -1, -1] = (2 * second - fourth + second**2) @ weights
        return information
