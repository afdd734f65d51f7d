"""The parameters that every multilevel model has, and the variances that they stand for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints

SCHOOL, UNIT = 0, 1


@dataclass(frozen=True)
class Structure:
    """A point holds `fixed` coefficients, the free entries of two Cholesky factors, and the log of the residual SD.

    `pattern` (level, effect, effect) marks those entries. Level l's effects are L[l] times standard normal
    numbers, so a variance of zero is an ordinary point, at which the likelihood is smooth.
    """

    fixed: int
    pattern: Bools

    @property
    def entries(self) -> slice:
        return slice(self.fixed, self.residual)

    @property
    def residual(self) -> int:
        return self.fixed + int(self.pattern.sum())

    @property
    def size(self) -> int:
        return self.residual + 1

    def effects(self, level: int) -> Ints:
        """The columns of z that vary at a level."""
        return np.flatnonzero(np.diag(self.pattern[level]))

    def factors(self, point: Floats) -> Floats:
        factors = np.zeros(self.pattern.shape, point.dtype)
        factors[self.pattern] = point[self.entries]
        return factors

    def covariances(self, point: Floats) -> Floats:
        factors = self.factors(point)
        return factors @ factors.swapaxes(1, 2)

    def start(self, coefficients: Floats) -> Floats:
        """Usual values for an outcome whose SD about the fixed part is near 1."""
        level, row, column = np.nonzero(self.pattern)
        entries = np.where(row == 0, np.where(level == SCHOOL, 0.38, 0.25), 0.12) * (row == column)
        return np.r_[coefficients, entries, np.log(0.85)]
