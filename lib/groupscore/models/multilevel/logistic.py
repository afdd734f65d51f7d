"""The multilevel logistic model: a yes-or-no outcome says whether a linear mixed model's is above zero.

That hidden outcome has a logistic residual, so the structure's residual SD is held at that distribution's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from groupscore.common.arrays import Floats
from groupscore.models.multilevel.derivatives import block_derivatives
from groupscore.models.multilevel.fitting import BlockDerivatives, Effects, MultilevelFit, flat_prior
from groupscore.models.multilevel.nesting import Block
from groupscore.models.multilevel.quadrature import Quadrature
from groupscore.models.multilevel.structure import Structure
from groupscore.models.student_integrals import Integrals
from groupscore.optimize.driver import Evaluation
from groupscore.optimize.trust_region import Space

_RESIDUAL_SD = np.pi / np.sqrt(3)
_NORMAL_POWERS = np.array([0.0, 1.0, 0.0, 3.0])
_ENDLESS_VARIANCE = 1e3


@dataclass(frozen=True)
class LogisticModel:
    """The model of one plausible `value`."""

    structure: Structure
    value: int

    @property
    def start(self) -> Floats:
        usual = self.structure.start(np.zeros(self.structure.fixed))
        return np.r_[usual[:-1] * _RESIDUAL_SD, np.log(_RESIDUAL_SD)]

    @property
    def space(self) -> Space:
        is_sd = np.zeros(self.structure.size, bool)
        is_sd[self.structure.entries] = True
        return Space(np.full(len(is_sd), -np.inf), is_sd, lambda point: np.eye(len(point))[-1:])

    def prior(self, point: Floats) -> Evaluation:
        return flat_prior(point)

    def evaluate(self, block: Block, point: Floats) -> BlockDerivatives:
        return block_derivatives(self._quadrature(block, point), None, np.zeros(0, bool))

    def effects(self, block: Block, point: Floats) -> tuple[Effects, Effects]:
        return self._quadrature(block, point).effects()

    def _quadrature(self, block: Block, point: Floats) -> Quadrature:
        return Quadrature(block.of_value(self.value), self.structure, point, _Answers(block.y[:, self.value]))


@dataclass(frozen=True)
class _Answers:
    """Each student's 1 or 0, as the quadrature takes it."""

    y: Floats
    squared_bend: float = 1.0

    def integrals(self, predicted: Floats) -> Integrals:
        """A normal distribution's own moments give the residual SD no score."""
        powers = np.broadcast_to(_NORMAL_POWERS[:, None, None], (4, *predicted.shape))
        return Integrals(-np.logaddexp(0, (1 - 2 * self.y) * predicted), powers)

    def slope_and_curvature(self, predicted: Floats) -> tuple[Floats, Floats]:
        chance = expit(predicted)
        return self.y - chance, chance * (1 - chance)


def is_separated(block: Block, fit: MultilevelFit) -> bool:
    """Whether some student's log odds were still running off to infinity when the gain became too small to go on.

    The information about them is then next to none, though a sandwich would give a small error.
    """
    x = block.x
    variance = ((x @ fit.inverse[: x.shape[1], : x.shape[1]]) * x).sum(axis=1)
    return bool(variance.max() > _ENDLESS_VARIANCE)
