"""Fits a given `Shape` after the normal regression, by Newton's steps on the outer products of the students' scores."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Sums
from groupscore.common.errors import ConvergenceError
from groupscore.population import shape_priors
from groupscore.population.blocks import Block
from groupscore.population.likelihood import ItemSplines
from groupscore.population.regression import RegressionFit
from groupscore.population.shape import CLASSES, Effects, Reporting, Shape, factor_signs
from groupscore.population.shaped_posterior import ShapedPosterior
from groupscore.population.updates import Problem

log = logging.getLogger(__name__)

_MOST_PASSES = 20
# A step that promises less than this for each coefficient is a third of their errors, and leaves far less undone.
_SMALL_GAIN, _SMALL_STEP, _RIDGE_GAIN = 0.05, 0.002, 5.0
# A fit seldom gains more in the end than so many times what its next step promises.
_MOST_PROMISED = 3.0
# The most that a step moves an effect of each kind, in root mean square over the students.
_LONGEST = {"level": 0.5, "spread": 0.3, "common_spread": 0.5, "own_spread": 0.3, "tilt": 0.15, "covariance": 0.3}
_LONGEST |= {
    "fan": 0.3,
    "own_level": 0.5,
    "odds": 1.5,
    "shift": 0.5,
    "own_shift": 0.5,
    "follows": 0.3,
    "class_spread": 0.3,
    "class_skew": 0.15,
    "bunching": 0.7,
}
# How far a student's log-likelihood can be off, and with it the objective that guards the steps.
_SLACK = 2e-4
# The scores of a few students understate their information, which so many average students make up for.
_PHANTOM_STUDENTS = 2.0
# The normal fit is near enough for one step to do, if that moves no coefficient by so many of its errors.
_ONE_STEP = 3.0
_NEAR_AN_END = 1.75
# A mean is absurd if it is this far past the items, on their metric, and so many residual SDs from the average student.
_PAST_THE_ITEMS, _FROM_THE_AVERAGE = 2.5, 4.0


@dataclass(frozen=True)
class ShapeFit:
    """`noise` is the covariance of the `free` coefficients, and `evidence` the log of the model's posterior odds.
    That includes the log of its `prior_odds`.

    `added` has the log Bayes factor of each addition. The components are shrunk on purpose, so the score of their
    joint size is not 0 but `shrinkage`, and it is to stay so. `for_bunching` is the log Bayes factor that bunching
    would have, and `near` the log-likelihood about the last pass.

    The `rivals` are other shapes that the data leave likely. Each has its `probability`, as this one has.
    """

    shape: Shape
    sds: Floats
    shrinkage: float | None = None
    noise: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    evidence: float = -np.inf
    added: dict[str, float] = field(default_factory=dict)
    passes: int = 0
    class_shares: dict[str, float] = field(default_factory=dict)
    for_bunching: float = -np.inf
    prior_odds: float = 0.0
    probability: float = 1.0
    rivals: tuple[ShapeFit, ...] = ()
    near: Quadratic | None = None

    @property
    def last_pass(self) -> Quadratic:
        assert self.near, "a shape has no pass before it is fitted"
        return self.near

    @property
    def free(self) -> Bools:
        return self.sds.ravel() > 0

    @property
    def has_every_level(self) -> bool:
        """Whether `noise` has the whole error of the main effects, and not only that along the common factor."""
        own = self.shape.effects.like(self.sds)["own_level"]
        return len(own) == 1 or bool(own[:, : len(self.shape.reporting.places)].all())

    @property
    def errors(self) -> Effects:
        """The coefficients' standard errors."""
        errors = np.zeros(self.sds.size)
        errors[self.free] = np.sqrt(np.diag(self.noise))
        return self.shape.effects.like(errors.reshape(self.sds.shape))

    @property
    def deviations(self) -> Floats:
        """The coefficients less their priors' means, as one vector."""
        return (self.shape.effects.values - self._prior_means).ravel()

    def at(self, deviations: Floats) -> ShapeFit:
        effects = self.shape.effects.like(self._prior_means + deviations.reshape(self.sds.shape))
        return replace(self, shape=replace(self.shape, effects=effects))

    @property
    def _prior_means(self) -> Floats:
        return shape_priors.prior_means(self.shape.effects.subscales, self.sds.shape[1])


@dataclass(frozen=True)
class Quadratic:
    """The log-likelihood about a point, over the coefficients that are `known`, at Kish's effective sample size.

    `products` are the reporting variables' mean products, and `outlying` is the share of students whose prior means lie
    near an end of the test.
    """

    known: Bools
    point: Floats
    value: float
    gradient: Floats
    information: Floats
    products: Floats
    shrinkage: float
    shares: Floats
    outlying: float

    def with_priors(self, fit: ShapeFit) -> tuple[Floats, Floats]:
        """The information and gradient of the log posterior in the fit's free coefficients."""
        own, precision = fit.free[self.known], fit.sds.ravel()[fit.free] ** -2
        information = self.information[np.ix_(own, own)] + np.diag(precision)
        return information, self.gradient[own] - precision * self.point[fit.free]

    def evidence(
        self, fit: ShapeFit, sds: Floats, scales: Sequence[float] = shape_priors.SCALES
    ) -> tuple[float, float]:
        """The log Bayes factor of an addition to the fit at the best of the `scales` of its `sds`, and that scale."""
        if not self.known[sds.ravel() > 0].all():
            return -np.inf, 0.0
        score = self.gradient + self.information @ self.point[self.known]
        own, fitted = sds.ravel()[self.known], fit.sds.ravel()[self.known]
        return shape_priors.evidence(own, fitted, self.information, score, np.array(scales))


def first_shape(problem: Problem, fit: RegressionFit) -> ShapeFit:
    """The normal fit as a shape, with the spreads and a skew free to move."""
    reporting, size = Reporting.of(problem.basis, problem.moments, fit), len(fit.covariance)
    effects = Effects(shape_priors.prior_means(size, len(reporting)), size)
    coefficients, signs = problem.basis.matrix @ fit.coefficients, factor_signs(fit.covariance)
    bounds = _bounds(problem, fit)
    shape = Shape(
        coefficients, fit.covariance, signs, bounds, np.clip(fit.coefficients[0], *bounds), reporting, effects
    )
    return ShapeFit(shape, shape_priors.usual_sds(size, len(reporting), fit.all_apart, problem.effective))


def refit_shape(problem: Problem, fit: RegressionFit, whole: ShapeFit) -> Shape:
    """The full sample's choice of model on other weights or items.

    It takes a fixed number of steps, since a step more or less would count as sampling error.
    """
    shape = replace(whole.shape, coefficients=problem.basis.matrix @ fit.coefficients, covariance=fit.covariance)
    return maximise(problem, replace(whole, shape=shape), whole.free, passes=2).shape


def _bounds(problem: Problem, fit: RegressionFit) -> Floats:
    """The lowest and highest mean that the shape takes over from the normal fit; axes (2, subscale).

    That fit has no prior, so a group that answers all items rightly, or only by chance, drifts ten SDs out, where its
    level would stay. The same bounds hold a student whom an outlier of a predictor puts there.
    """
    easy, hard = problem.splines.span
    # A large group of that kind takes the average with it.
    average, reach = np.clip(fit.coefficients[0], easy, hard), _FROM_THE_AVERAGE * np.sqrt(np.diag(fit.covariance))
    return np.array(
        [np.minimum(easy - _PAST_THE_ITEMS, average - reach), np.maximum(hard + _PAST_THE_ITEMS, average + reach)]
    )


def maximise(
    problem: Problem, fit: ShapeFit, wanted: Bools, passes: int | None = None, to_beat: float = -np.inf
) -> ShapeFit:
    """The fit at the top of its posterior, with the log-likelihood `near` there over the `wanted` coefficients.

    It takes so many `passes`, or else goes on until little is left to gain, or its evidence is bound to stay
    under `to_beat`.
    """
    free, precision = fit.free, fit.sds.ravel()[fit.free] ** -2
    start, step, best, gain = fit.deviations, np.zeros(fit.sds.size), -np.inf, np.inf
    for taken in range(1, (passes or _MOST_PASSES) + 1):
        found = _quadratic(problem, fit.at(start + step), wanted)
        if fit.shrinkage is None:
            fit = replace(fit, shrinkage=found.shrinkage)
        objective = found.value - 0.5 * precision @ found.point[free] ** 2
        if taken == 1 and not np.isfinite(objective):
            raise ConvergenceError(
                "The spreads and shape of ability cannot be learnt, because the likelihood of the normal fit is not a "
                "number. Check the predictors for extreme values, or set conditioning.shape: normal."
            )
        if not objective > best - _SLACK * problem.effective:
            step /= 3
            continue
        # Where the test sees little, the likelihood is a curved ridge, on which steps gain less than they promise.
        on_ridge = gain < _RIDGE_GAIN and objective - best < gain / 3
        start, best, quadratic = found.point, objective, found
        information, gradient = found.with_priors(fit)
        step[free] = np.linalg.solve(information, gradient)
        gain = float(gradient @ step[free]) / 2
        shortening = _shortening(fit.shape.effects.like(step.reshape(fit.sds.shape)), found.products)
        step *= shortening
        level = logging.DEBUG if problem.quiet else logging.INFO
        log.log(level, "condition: shape pass %d, a gain of %.2f is left", fit.passes + taken, gain)
        is_small = gain < _SMALL_GAIN * free.sum() or np.abs(step).max() < _SMALL_STEP
        occam = _occam(fit, information, precision)
        if passes:
            continue
        if fit.passes + taken == 1:
            if shortening == 1 and _one_step_will_do(step[free], np.linalg.inv(information)):
                best, gain = best + gain, 0.0
                break
        elif is_small or on_ridge or (taken > 2 and best + _MOST_PROMISED * gain - occam + fit.prior_odds < to_beat):
            step *= 1 if is_small else 0.5
            break
    noise, evidence = np.linalg.inv(information), best + min(gain, _RIDGE_GAIN) - occam + fit.prior_odds
    shares = {CLASSES[side]: float(share) for side, share in zip(fit.shape.classes, quadratic.shares, strict=True)}
    fit = replace(fit.at(start + step), noise=noise, evidence=evidence, passes=fit.passes + taken, class_shares=shares)
    return replace(fit, near=quadratic)


def with_more_free(problem: Problem, fit: ShapeFit, sds: Floats) -> ShapeFit:
    """The fit under priors that are at least this wide. With no addition, its last pass is mostly enough."""
    near, freer = fit.near, replace(fit, sds=np.maximum(fit.sds, sds))
    if near and not fit.added and not fit.shape.classes:
        (information, gradient), step = near.with_priors(freer), np.zeros(sds.size)
        noise = np.linalg.inv(information)
        step[freer.free] = noise @ gradient
        stepped = replace(freer.at(near.point + step), noise=noise)
        change = stepped.shape.effects.values - fit.shape.effects.values
        is_short = _shortening(fit.shape.effects.like(change), near.products) == 1
        if is_short and _one_step_will_do(change.ravel()[freer.free], noise):
            return stepped
    return maximise(problem, freer, freer.free)


def _one_step_will_do(step: Floats, noise: Floats) -> bool:
    return bool((step**2 < _ONE_STEP**2 * np.diag(noise)).all())


def _occam(fit: ShapeFit, information: Floats, precision: Floats) -> float:
    """What the free coefficients take off the log evidence, by Laplace's approximation.

    Every shape has the profiles over the subscales, from the normal fit. One that fits them again pays nothing.
    """
    charged = fit.shape.effects.like(np.ones(fit.sds.shape))
    charged["own_level"][:] = 0
    new = charged.values.ravel()[fit.free] > 0
    return float(np.linalg.slogdet(information[np.ix_(new, new)])[1] - np.log(precision[new]).sum()) / 2


def _shortening(step: Effects, products: Floats) -> float:
    longest = max(
        np.sqrt(np.einsum("ev,vw,ew->e", step[name], products, step[name]).max()) / most
        for name, most in _LONGEST.items()
    )
    return float(1 / max(longest, 1))


def _quadratic(problem: Problem, fit: ShapeFit, known: Bools) -> Quadratic:
    effect, variable = np.nonzero(known.reshape(fit.sds.shape))
    testing_bunching = bool(fit.shape.effects.like(known.reshape(fit.sds.shape))["bunching"].any())
    sums = problem.blocks.sum(partial(_pass, problem.splines, fit.shape, testing_bunching, effect, variable))
    means = {name: value / problem.moments["weight"] for name, value in sums.items()}
    value, gradient, outer = (problem.effective * means[name] for name in ("log_likelihood", "scores", "outer"))
    information, shrinkage = outer + _PHANTOM_STUDENTS * np.diag(means["squares"][effect]), 0.0
    if fit.shape.reporting.of_components is not None:
        # The level is the first effect, and the components follow the main effects.
        place = len(fit.shape.reporting.places)
        shrinkage = gradient[place] if fit.shrinkage is None else fit.shrinkage
        gradient[place] -= shrinkage
        value -= shrinkage * fit.deviations[place]
    return Quadratic(
        known,
        fit.deviations,
        value,
        gradient,
        information,
        means["products"],
        shrinkage,
        means["shares"][1:],
        float(means["outlying"]),
    )


def _pass(
    splines: ItemSplines, shape: Shape, testing_bunching: bool, effect: Ints, variable: Ints, block: Block
) -> Sums:
    posterior = ShapedPosterior(splines, shape, block, testing_bunching)
    root = np.sqrt(block.weight)
    # Without responses the log-likelihood and the scores are 0, but for an error of quadrature that must not add up.
    responded = block.responders[:, 0]
    of_effects, reporting = posterior.scores.values * responded, posterior.priors.reporting * root
    scores = of_effects.astype(splines.dtype)[effect]
    scores *= reporting.astype(splines.dtype)[variable]
    return {
        "log_likelihood": posterior.log_likelihood @ (block.weight * responded),
        "scores": ((of_effects * root) @ reporting.T)[effect, variable],
        "outer": (scores @ scores.T).astype(float),
        "squares": of_effects**2 @ block.weight,
        "products": reporting @ reporting.T,
        "shares": posterior.membership @ block.weight,
        "outlying": (np.abs(posterior.priors.mean.mean(axis=0)) > _NEAR_AN_END) @ block.weight,
    }
