"""Links between different assessments, from the means and covariances of their scores.

A set of students is summed up by `Moments` of a vector: the source score, any covariates, and last the target score.
Every method gives a `Line`. Leading axes, such as replicates, broadcast.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.survey.statistics import Statistic


@dataclass(frozen=True)
class Moments:
    mean: Floats
    covariance: Floats

    @classmethod
    def of_terms(cls, terms: Floats) -> Moments:
        """From the terms of `JointMoments`, on the last axis."""
        size = math.isqrt(terms.shape[-1])
        return cls(terms[..., :size], terms[..., size:].reshape(*terms.shape[:-1], size, size))


@dataclass(frozen=True)
class JointMoments(Statistic):
    """The means and then the covariances of values with a last axis of variables. `centre` guards against rounding."""

    centre: tuple[float, ...]

    @property
    def terms(self) -> list[str]:
        return ["moment"] * (len(self.centre) * (len(self.centre) + 1))

    @property
    def width(self) -> int:
        return len(self.centre) * (len(self.centre) + 3) // 2

    def features(self, values: Floats) -> Floats:
        values, (row, column) = values - self.centre, np.triu_indices(len(self.centre))
        return np.concatenate([values, values[..., row] * values[..., column]], axis=-1)

    def finish(self, means: Floats) -> Floats:
        size = len(self.centre)
        (row, column), place, mean = np.triu_indices(size), np.zeros((size, size), int), means[..., :size]
        place[row, column] = place[column, row] = np.arange(len(row))
        covariances = means[..., size:] - mean[..., row] * mean[..., column]
        return np.concatenate([mean + self.centre, covariances[..., place.ravel()]], axis=-1)


@dataclass(frozen=True)
class Line:
    """Target = `intercept` + `slopes` x (source, covariates). `residual` is the target's variance less the line's."""

    slopes: Floats
    intercept: Floats
    residual: Floats

    @classmethod
    def through(cls, slopes: Floats, source: Moments, target: Moments) -> Line:
        mean, variance = cls(slopes, np.zeros(()), np.zeros(())).applied(source)
        return cls(slopes, target.mean[..., -1] - mean, target.covariance[..., -1, -1] - variance)

    def applied(self, group: Moments) -> tuple[Floats, Floats]:
        """The mean and variance that a group would have on the target."""
        size, slopes = self.slopes.shape[-1], self.slopes
        spread = (slopes[..., None] * group.covariance[..., :size, :size] * slopes[..., None, :]).sum(axis=(-1, -2))
        return self.intercept + (slopes * group.mean[..., :size]).sum(axis=-1), spread + self.residual


def moderation(source: Moments, target: Moments, reliability: Sequence[float] = (1, 1)) -> Line:
    """Equal means and SDs: of the scores, or with their two reliabilities, of their true scores.

    Noise that brings the source down to the target's reliability leads to the same line, and is then its `residual`.
    """
    ratio = reliability[1] * target.covariance[..., -1, -1] / (reliability[0] * source.covariance[..., 0, 0])
    return Line.through(np.sqrt(ratio)[..., None], source, target)


def projection(both: Moments) -> Line:
    """The regression of the target on the rest, among students who have them all."""
    known = np.isfinite(both.covariance).all(axis=(-1, -2), keepdims=True)
    covariance = np.where(known, both.covariance, 0)
    slopes = np.linalg.pinv(covariance[..., :-1, :-1], 1e-13, hermitian=True) @ covariance[..., :-1, -1:]
    return Line.through(np.where(known, slopes, np.nan)[..., 0], both, both)
