"""What each student's own items of each subscale say against the prior, for tables to check and correct their cells.

A student's residual is the posterior mean less the prior mean. Under a right prior it averages zero in any group that
was not chosen by its responses. Were the prior moved by d, it would be about `residual - slope d + bend d^2`: under a
normal prior the first two are S g and S W. Each subscale is taken alone, under its marginal prior, so that a group's
level on one owes nothing to its level on another. The `excess` is the posterior's mean square about the prior mean,
less the prior's variance, and under a right prior it averages zero too. Arrays have the student last.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from groupscore.common.arrays import Floats, normal_nodes
from groupscore.irt.expectation import relative_density
from groupscore.irt.tilt import tilt_terms, tilted_powers
from groupscore.population.blocks import Block
from groupscore.population.likelihood import Likelihoods
from groupscore.population.model import Measurement
from groupscore.population.shape import Shape
from groupscore.population.shaped_posterior import ShapedPosterior

_GRID = np.linspace(-6.3, 6.3, 37)
# The parabola is exact where the prior is moved by these many of its SDs.
_STEP = 0.8
_MOVES = np.array([-_STEP, 0, _STEP])
_NODES, _WEIGHTS = normal_nodes(11)


@dataclass(frozen=True)
class Marginals:
    """Each subscale's prior, as a mixture of parts: the body and any latent classes, of each model that is drawn.

    A part has a `mean` and an `sd` (part, subscale, student), a standardised `density` (part, subscale, move, node),
    and its `shares` (part, student).
    """

    mean: Floats
    sd: Floats
    density: Floats
    shares: Floats

    @classmethod
    def normal(cls, mean: Floats, covariance: Floats) -> Marginals:
        density = np.tile(softmax(-0.5 * (_GRID - _MOVES[:, None]) ** 2, axis=1), (len(mean), 1, 1))
        sd = np.broadcast_to(np.sqrt(np.diag(covariance))[:, None], mean.shape)
        return cls(mean[None], sd[None], density[None], np.ones((1, mean.shape[1])))

    @classmethod
    def shaped(cls, posterior: ShapedPosterior) -> Marginals:
        """The mean and SD are each student's own, and the rest of the shape is the average student's."""
        shape, means, variances = posterior.shape, [], []
        for priors, bunching in ((part.priors, part.bunching) for part in posterior.parts):
            first, second = (bunching.mean, bunching.square) if bunching else tilted_powers(priors.effects["tilt"])
            means.append(priors.mean + priors.loadings * first)
            variances.append(np.einsum("kks->ks", priors.covariance) + priors.loadings**2 * (second - first**2 - 1))
        skews = [0, *shape.effects["class_skew"][list(shape.classes), 0]]
        densities = [_standard_densities(shape, skew) for skew in skews]
        return cls(np.array(means), np.sqrt(variances), np.array(densities), posterior.shares)

    @classmethod
    def mixed(cls, models: Sequence[Marginals], weights: Floats) -> Marginals:
        return cls(
            np.concatenate([each.mean for each in models]),
            np.concatenate([each.sd for each in models]),
            np.concatenate([each.density for each in models]),
            np.concatenate([weight * each.shares for weight, each in zip(weights, models, strict=True)]),
        )


@dataclass(frozen=True)
class OwnEvidence:
    """On the theta scale. `curves` (student, subscale, 5) has the prior mean, residual, slope, bend and excess; the
    last four are zero without a response. `taken` is the weight of the students who gave each outcome of each item.
    """

    curves: Floats
    taken: Floats

    @classmethod
    def of(cls, measurement: Measurement, block: Block, priors: Marginals) -> OwnEvidence:
        likelihoods, origin, unit = block.likelihoods(measurement.splines), measurement.origin, measurement.unit
        curves = np.array([_curves(likelihoods, priors, subscale) for subscale in range(len(unit))])
        curves[:, 1:] *= likelihoods.answered[:, None]
        return cls(
            rescaled(np.moveaxis(curves, -1, 0), origin, unit),
            block.indicators.T @ np.tile(block.weight, len(unit)),
        )

    @property
    def answered(self) -> Floats:
        """Axes (student, subscale): 1 or 0."""
        return (self.curves[..., 2] != 0).astype(float)


def rescaled(curves: Floats, origin: Floats, unit: Floats) -> Floats:
    """The curves (student, subscale, 5) for origin + unit x theta."""
    return curves * unit[:, None] ** [1, 1, 0, -1, 2] + origin[:, None] * [1, 0, 0, 0, 0]


def _curves(likelihoods: Likelihoods, priors: Marginals, subscale: int) -> Floats:
    """Each part moves by the same number of its own SDs."""
    mean, sd, shares = priors.mean[:, subscale], priors.sd[:, subscale], priors.shares
    theta = np.vstack([likelihoods.points(*part, _GRID) for part in zip(mean, sd, strict=True)])
    likelihood = relative_density(likelihoods.at(subscale, theta))[0]
    density = likelihoods.working(np.hstack(list(priors.density[:, subscale])))
    likelihood *= np.repeat(likelihoods.working(shares), len(_GRID), axis=0)
    prior, step = (shares * mean).sum(axis=0), _STEP * (shares * sd).sum(axis=0)
    mass, first = density @ likelihood, likelihood * theta
    below, at, above = (density @ first) / mass - prior - np.outer([-1, 0, 1], step)
    square = density[1] @ (first * theta) / mass[1] - 2 * prior * at
    excess = square - (shares * (mean**2 + sd**2)).sum(axis=0)
    return np.array([prior, at, (below - above) / (2 * step), (below + above - 2 * at) / (2 * step**2), excess])


def _standard_densities(shape: Shape, further_skew: float) -> Floats:
    """A subscale's density is the normal one times the tilt's mean over the common factor, given that subscale."""
    variances = np.diag(shape.stretch @ shape.covariance @ shape.stretch.T)
    coefficients = shape.effects["tilt"][:, 0].copy()
    coefficients[0] += further_skew
    correlations = np.clip(shape.stretch @ shape.direction / np.sqrt(variances), -1, 1)

    def probabilities(z: Floats, correlation: float) -> Floats:
        factor = correlation * z[..., None] + np.sqrt(1 - correlation**2) * _NODES
        tilt = np.exp(np.tensordot(coefficients, tilt_terms(factor)[0], 1)) @ _WEIGHTS
        return softmax(np.log(tilt) - 0.5 * z**2, axis=-1)

    found = []
    for correlation in correlations:
        raw = probabilities(_GRID, correlation)
        mean = raw @ _GRID
        found.append(probabilities(mean + np.sqrt(raw @ _GRID**2 - mean**2) * (_GRID - _MOVES[:, None]), correlation))
    return np.array(found)
