"""Integrates the effects of schools and units out of a log-likelihood that is quadratic in them.

A school's log-likelihood is pull'd - d' precision d / 2, where d is the sum of its own effects and its unit's. Pulls
have axes (cluster, effect, column). Nothing here inverts a covariance, so it may be singular.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.models.multilevel.nesting import Level
from groupscore.models.multilevel.structure import SCHOOL, UNIT


@dataclass(frozen=True)
class Absorbed:
    """One level's effects integrated out. `shrink` times a pull, and `passed`, are what the level above sees.

    `covariance` is the effects' posterior covariance, given those above.
    """

    shrink: Floats
    passed: Floats
    covariance: Floats

    @classmethod
    def of(cls, precision: Floats, prior: Floats) -> Absorbed:
        grown = np.eye(len(prior)) + precision @ prior
        shrink = 1 / grown if len(prior) == 1 else np.linalg.inv(grown)
        return cls(shrink, shrink @ precision, prior @ shrink)

    def log_integral(self, pull: Floats) -> Floats:
        return ((pull * (self.covariance @ pull)).sum(axis=(1, 2)) + np.linalg.slogdet(self.shrink)[1]) / 2


class NestedGaussian:
    """The posterior of the effects, given each school's `precision` and the two levels' covariances."""

    def __init__(self, units: Level, precision: Floats, covariances: Floats) -> None:
        self.units, self.precision = units, precision
        self.school = Absorbed.of(precision, covariances[SCHOOL])
        self.unit_precision = units.sums(self.school.passed)
        self.unit = Absorbed.of(self.unit_precision, covariances[UNIT])

    def unit_pull(self, pull: Floats) -> Floats:
        return self.units.sums(self.school.shrink @ pull)

    def means(self, pull: Floats) -> tuple[Floats, Floats]:
        """Of the schools' own effects, and of the units'."""
        of_units = self.unit.covariance @ self.unit_pull(pull)
        return self.school.covariance @ (pull - self.precision @ of_units[self.units.cluster]), of_units

    def total_mean(self, pull: Floats) -> Floats:
        of_schools, of_units = self.means(pull)
        return of_schools + of_units[self.units.cluster]

    def total_covariance(self) -> Floats:
        return self.school.covariance + self.inherited(self.school.shrink.swapaxes(1, 2))

    def inherited(self, loading: Floats) -> Floats:
        """The covariance of each school's `loading` times its unit's effects."""
        return loading @ self.unit.covariance[self.units.cluster] @ loading.swapaxes(1, 2)

    def log_integrals(self, pull: Floats) -> Floats:
        """For each unit."""
        return self.units.sums(self.school.log_integral(pull)) + self.unit.log_integral(self.unit_pull(pull))


def outer(vectors: Floats) -> Floats:
    """From (..., entry) to (..., entry, entry)."""
    return vectors[..., :, None] * vectors[..., None, :]
