"""A block's posteriors under a `Shape`, with the scores of its effects. Arrays have the student last."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.population.blocks import Block
from groupscore.population.bunching import Bunching
from groupscore.population.common_factor import CommonFactor
from groupscore.population.integration import Integrand, propagation
from groupscore.population.likelihood import ItemSplines
from groupscore.population.shape import Effects, Priors, Shape


class ShapedPosterior:
    """`parts` are the posteriors in the body and then in each latent class, and `membership` their probabilities.

    A shape with no bunching has scores for it only if it is `testing_bunching`.
    """

    def __init__(self, splines: ItemSplines, shape: Shape, block: Block, testing_bunching: bool = False) -> None:
        self.shape, self.priors = shape, shape.priors(block.predictors)
        integrand = Integrand.of(splines, block, self.priors.mean, self.priors.covariance)
        priors = [self.priors, *(shape.in_class(self.priors, side) for side in shape.classes)]
        has_bells = testing_bunching or bool(shape.effects["bunching"].any())
        self.parts = [Part(shape, each, integrand, has_bells) for each in priors]
        log_odds = np.vstack([np.zeros(len(block.keys)), self.priors.effects["odds"][list(shape.classes)]])
        log_shares = log_odds - np.logaddexp.reduce(log_odds)
        joint = log_shares + np.array([part.log_likelihood for part in self.parts])
        self.log_likelihood = np.logaddexp.reduce(joint)
        self.shares, self.membership = np.exp(log_shares), np.exp(joint - self.log_likelihood)

    def part_scores(self, place: int) -> Effects:
        """The scores of the effects, for a student who is known to be in this part. The odds are left out."""
        part = self.parts[place]
        scores, gradient = part.scores, part.gradient
        if place:
            side = self.shape.classes[place - 1]
            scores["shift"][side], scores.own_shift(side)[:] = gradient.sum(axis=0), gradient
            scores["follows"][side] = (gradient * (self.priors.mean - self.shape.centre[:, None])).sum(axis=0)
            scores["class_spread"][side], scores["class_skew"][side] = scores["spread"][0], scores["tilt"][0]
            gradient = gradient * self.priors.effects["follows"][side]
        scores["level"][:], scores["own_level"][:] = self.shape.direction @ gradient, gradient
        return scores

    @property
    def scores(self) -> Effects:
        scores = self.part_scores(0)
        scores.values[:] *= self.membership[0]
        for place, side in enumerate(self.shape.classes, 1):
            scores.values[:] += self.membership[place] * self.part_scores(place).values
            scores["odds"][side] = self.membership[place] - self.shares[place]
        return scores

    @property
    def moments(self) -> tuple[Floats, Floats]:
        """Theta's posterior mean and covariance."""
        means, covariances = (np.array(each) for each in zip(*(part.moments for part in self.parts), strict=True))
        return mixture_moments(self.membership, means, covariances)


def mixture_moments(probabilities: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of a mixture, whose parts are on the first axis."""
    mean = (probabilities[:, None] * means).sum(axis=0)
    apart = means - mean
    return mean, (probabilities[:, None, None] * (covariances + apart[:, :, None] * apart[:, None])).sum(axis=0)


class Part:
    """The students' posteriors, were they all in the body or all in one class.

    `normal` is the posterior under the normal part of the prior, which the `factor` tilts.
    """

    def __init__(self, shape: Shape, priors: Priors, integrand: Integrand, has_bells: bool) -> None:
        self.shape, self.priors = shape, priors
        self.approximation, self.normal = propagation(
            replace(integrand, mean=priors.mean, covariance=priors.covariance)
        )
        self.bunching = Bunching(priors, shape.signs, integrand.likelihoods.dtype) if has_bells else None
        self.factor = CommonFactor(priors, self.approximation, self.normal, self.bunching)
        self.log_likelihood = self.normal.log_likelihood + self.factor.log_ratio

    @cached_property
    def _mean_scores(self) -> tuple[Floats, Floats]:
        """The scores of the prior mean, and those of a stretch that adds subscale j's residual to k's.

        Under the normal prior they are g and g (S g)' - W S. The complete-data score of the mean, S^-1 (theta - mean),
        is linear in theta, so the tilt moves it by its regression on the common factor.
        """
        priors, normal, factor = self.priors, self.normal, self.factor
        residual, regression = normal.mean - priors.mean, factor.regression
        score_regression = (priors.weights - factor.informed) / factor.normal_variance
        shift, (slope, slope_by_factor) = factor.mean - factor.normal_mean, factor.tilt_slope
        gradient = normal.gradient + score_regression * shift - priors.weights * slope
        with_factor = (
            normal.gradient * shift
            + score_regression * (factor.variance + shift**2 - factor.normal_variance)
            - priors.weights * slope_by_factor
        )
        stretch = gradient[:, None] * residual + with_factor[:, None] * regression
        if self.bunching:
            gradient -= priors.weights * self.bunching.by_location
            stretch -= priors.weights[:, None] * priors.loadings * self.bunching.by_scale
        if (size := len(gradient)) > 1:
            specific = np.eye(size)[..., None] - priors.weights[:, None] * priors.loadings
            stretch -= specific * (factor.fan_explains / (size - 1))
        return gradient, stretch - np.einsum("kls,ljs->kjs", normal.information, priors.covariance)

    @property
    def gradient(self) -> Floats:
        """Of the log-likelihood in the prior mean."""
        return self._mean_scores[0]

    @property
    def scores(self) -> Effects:
        """Of the spreads and the shape."""
        priors, (gradient, stretch) = self.priors, self._mean_scores
        scores = Effects.zeros(len(gradient), gradient.shape[1])
        scores["own_spread"][:] = np.einsum("kks->ks", stretch)
        scores["spread"][:] = scores["own_spread"].sum(axis=0)
        scores["common_spread"][:] = np.einsum("ks,kjs,js->s", priors.loadings, stretch, priors.weights)
        scores["covariance"][:] = np.tensordot(
            self.shape.present_generators, stretch * priors.scale[:, None] / priors.scale, 2
        )
        scores["tilt"][:], scores["fan"][:] = self.factor.tilt_scores, self.factor.fan_score
        scores["bunching"][:] = self.factor.bunching_scores
        return scores

    @property
    def moments(self) -> tuple[Floats, Floats]:
        factor, line = self.factor, self.factor.regression
        mean = self.normal.mean + line * (factor.mean - factor.normal_mean)
        return mean, self.normal.covariance + line[:, None] * line * (factor.variance - factor.normal_variance)
