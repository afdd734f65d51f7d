"""The sums on which terms are chosen. They come from the provisional sites, so they cost no pass over the likelihoods.

With its sites in place of its likelihoods the latent regression is a linear one, and its scores have closed forms.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Sums
from groupscore.population.blocks import Block
from groupscore.population.design_matrix import power_sums
from groupscore.population.likelihood import ItemSplines

# The working prior: the variance that the subscales share, and each one's own. It bears only on the tests' power.
COMMON_VARIANCE, OWN_VARIANCE = 0.8, 0.2
# On the items' metric. Responses that are likelier at the second than at the first put no bound on a group's level.
_FAR, _FURTHER = 4.0, 6.0


@dataclass(frozen=True)
class RoughFit:
    """A regression of the common factor: `coefficients` by predictor, about each subscale's `centre`."""

    centre: Floats
    coefficients: Floats
    variance: float

    def scores(self, block: Block) -> tuple[Floats, Floats]:
        """Each student's score for the factor's mean and for its variance."""
        precision, shift = (each.sum(axis=0) for each in _sites_of_the_factor(block, self.centre))
        gradient = (shift - precision * block.predictors.combined(self.coefficients)) / (1 + self.variance * precision)
        return gradient, gradient**2 - precision / (1 + self.variance * precision)


def mean_scores(splines: ItemSplines, centre: Floats, block: Block) -> Sums:
    """The scores of every predictor's effect on each subscale, in a model with no predictors."""
    precision, shift = _sites_of_the_factor(block, centre)
    damping = 1 + COMMON_VARIANCE * precision.sum(axis=0)
    gradient = shift - precision * COMMON_VARIANCE * shift.sum(axis=0) / damping
    weighted, predictors, informed = gradient * block.weight, block.predictors.dense(), block.informed
    return {
        "scores": predictors @ weighted.T,
        "outer": weighted @ gradient.T,
        "information": (precision / damping) @ block.weight,
        "weight": block.weight @ (informed > 0),
        "reliability": informed @ block.reliability,
        "support": _support(splines, predictors, block.predictors.indicates, block),
    }


def residual_scores(
    splines: ItemSplines, fit: RoughFit, margins: Ints, products: tuple[tuple[int, int], ...], block: Block
) -> Sums:
    """The scores of every predictor's effect on the spread, and of `products` of two predictors on the mean.

    The products come after the `margins`, which are the predictors that they are to be adjusted for.
    """
    level, spread = fit.scores(block)
    with_products = block.with_products(products).predictors
    places = np.r_[margins, len(block.predictors) : len(with_products)]
    crossed = with_products.rows(places)
    sums = {
        "spread": block.predictors.sums(spread * block.weight),
        "spread_square": spread**2 @ block.weight,
        "level": crossed @ (level * block.weight),
        "level_square": level**2 @ block.weight,
        "support": _support(splines, crossed, with_products.indicates[places], block),
    }
    crossed *= np.sqrt(block.informed)
    return sums | {"informed": crossed @ crossed.T}


def students_behind(support: Sums) -> Floats:
    """How many students carry each predictor (predictor, 1 + subscale). For an indicator it is their count."""
    return support["squares"] ** 2 / np.where(support["fourth_powers"] > 0, support["fourth_powers"], 1)


def is_unbounded(support: Sums) -> Bools:
    """Whether a predictor's students have every answer on some subscale right, or do no better than chance."""
    return (support["outwards"] > 0).any(axis=1)


def _support(splines: ItemSplines, predictors: Floats, indicates: Bools, block: Block) -> Sums:
    """What says whether the responses can bear a coefficient for each predictor."""
    of_outcomes = splines.at(np.array([-_FURTHER, _FURTHER])) - splines.at(np.array([-_FAR, _FAR]))
    outwards = np.hstack(np.split(block.indicators @ of_outcomes, splines.subscales)) * block.weight[:, None]
    squares, fourth_powers = power_sums(predictors, indicates, np.hstack([block.responders, outwards]), (2, 4))
    count = 1 + splines.subscales
    return {"squares": squares[:, :count], "outwards": squares[:, count:], "fourth_powers": fourth_powers[:, :count]}


def _sites_of_the_factor(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    """The precision and shift that each subscale's responses give the common factor."""
    precision = block.sites.precision
    damping = 1 + OWN_VARIANCE * precision
    return precision / damping, (block.sites.shift - precision * centre[:, None]) / damping
