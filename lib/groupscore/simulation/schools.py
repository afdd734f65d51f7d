"""Students in schools, whose ability follows a regression with a residual that may be skewed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from groupscore.common.arrays import Floats

TERMS = ("student group", "school sector")
"""Each is 1 for half of the students or the schools, and otherwise 0."""

_RESIDUAL_SD = 0.95
_LEAST_SKEWNESS = 1e-6


@dataclass(frozen=True)
class SchoolModel:
    """The residual is a lognormal function of a normal variable, of which schools explain `school_share`."""

    school_share: float
    skewness: float

    @property
    def coefficients(self) -> Floats:
        """The intercept and those of `TERMS`. Ability has mean 0 and an SD near 1."""
        return np.array([-0.45, 0.5, 0.4])

    def sample(self, schools: int, students: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """The predictors (student, column) and the abilities, school by school."""
        school = np.repeat(np.arange(schools), students)
        x = np.column_stack(
            [np.ones(len(school)), random.integers(0, 2, len(school)), random.integers(0, 2, schools)[school]]
        )
        between, within = random.normal(size=schools)[school], random.normal(size=len(school))
        normal = np.sqrt(self.school_share) * between + np.sqrt(1 - self.school_share) * within
        return x, x @ self.coefficients + self._residual(normal)

    def percentiles(self, percents: Floats) -> Floats:
        means = np.array([[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]) @ self.coefficients
        normal = np.linspace(-6, 6, 2401)
        residual = self._residual(normal)
        theta = residual + means.mean()
        below = ndtr([np.interp(theta - mean, residual, normal) for mean in means]).mean(axis=0)
        return np.interp(ndtri(percents / 100), ndtri(below), theta)

    def _residual(self, normal: Floats) -> Floats:
        return _RESIDUAL_SD * skewed(normal, self.skewness)


def skewed(normal: Floats, skewness: float) -> Floats:
    """A standard normal variable bent into a lognormal one, still with mean 0 and SD 1."""
    if abs(skewness) < _LEAST_SKEWNESS:
        return normal
    # A lognormal variable whose coefficient of variation is v has skewness v^3 + 3 v.
    variation = 2 * np.sinh(np.arcsinh(skewness / 2) / 3)
    sigma = np.sign(variation) * np.sqrt(np.log1p(variation**2))
    return np.expm1(sigma * normal - sigma**2 / 2) / variation
