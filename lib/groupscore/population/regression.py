"""The multivariate latent regression, theta = coefficients' x + residual with covariance S: the one fitting loop.

A pass integrates over each student's posterior, and an update moves the parameters; a `Method` names one of each.
Everything is a weighted mean, so the scale of the weights does not matter.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums
from groupscore.common.errors import ConvergenceError
from groupscore.common.keyed_random import key_of
from groupscore.population.blocks import Block
from groupscore.population.integration import Integrand, Integrator, rough_propagation
from groupscore.population.likelihood import ItemSplines
from groupscore.population.methods import DEFAULT, Method
from groupscore.population.scoring_step import LEAST_VARIANCE, unpack
from groupscore.population.updates import Problem

log = logging.getLogger(__name__)

_STARTING_VARIANCE, _STARTING_CORRELATION = 0.7, 0.8
# An SD that the data hardly tell is still drawn within a range where its effect is about linear.
_WIDEST_LOG_SD = 0.25


@dataclass(frozen=True)
class RegressionFit:
    """The fitted model, with the default method's pass at exactly these parameters, so that methods can be compared.

    `coefficients` has axes (direction of the basis, subscale). A direction's coefficients have covariance
    `main_noise` or `component_noise` between subscales, independently of the other directions.
    `spread_noise` is the covariance of the logs of the residual SDs. `movements` is how far each pass moved the model.
    `all_apart` says that nobody took two subscales.
    """

    coefficients: Floats
    covariance: Floats
    main_noise: Floats
    component_noise: Floats
    spread_noise: Floats
    information: Floats
    log_likelihood: float
    passes: int
    movements: tuple[float, ...] = ()
    all_apart: bool = False


def fit_regression(problem: Problem, centre: Floats, method: Method = DEFAULT) -> RegressionFit:
    """Fit from a model with the means `centre`. A stochastic method starts from the default one's fit."""
    if (mixing := problem.splines.mixing) is None:
        return _fit_from(problem, centre, method)
    return _with_blends(_fit_from(problem, np.linalg.pinv(mixing) @ centre, method), mixing)


def _with_blends(fit: RegressionFit, mixing: Floats) -> RegressionFit:
    """The fit of the free subscales, as one of all. A blend's residual is as good as given by theirs."""

    def of_all(covariance: Floats) -> Floats:
        return mixing @ covariance @ mixing.T + LEAST_VARIANCE * np.trace(covariance) * np.eye(len(mixing))

    back = np.linalg.pinv(mixing)
    return replace(
        fit,
        coefficients=fit.coefficients @ mixing.T,
        covariance=of_all(fit.covariance),
        main_noise=of_all(fit.main_noise),
        component_noise=of_all(fit.component_noise),
        spread_noise=of_all(fit.spread_noise),
        information=back.T @ fit.information @ back,
    )


def _fit_from(problem: Problem, centre: Floats, method: Method) -> RegressionFit:
    coefficients = np.zeros((problem.basis.matrix.shape[1], len(centre)))
    coefficients[0] = centre
    covariance = _STARTING_VARIANCE * (_STARTING_CORRELATION + (1 - _STARTING_CORRELATION) * np.eye(len(centre)))
    if not method.update.is_stochastic:
        return iterate(problem, coefficients, covariance, method, far=method == DEFAULT)
    start = iterate(problem, coefficients, covariance, DEFAULT, far=True)
    return iterate(problem, start.coefficients, start.covariance, method, start)


def iterate(
    problem: Problem,
    coefficients: Floats,
    covariance: Floats,
    method: Method,
    start: RegressionFit | None = None,
    far: bool = False,
) -> RegressionFit:
    """Pass and update until convergence. From a point that is `far` off, the first pass is a rough one."""
    # The components' shrinkage is what tells the two kinds of noise apart.
    penalty = np.linalg.inv(start.component_noise) - np.linalg.inv(start.main_noise) if start else 0 * covariance
    update = method.update(problem, penalty / problem.effective, method.slack)
    max_passes, movements = problem.max_passes or update.max_passes, []
    for passes in range(1, max_passes + 1):
        rough = far and passes == 1
        stream = key_of(problem.stream, passes) if update.is_stochastic else problem.stream
        means = _means(problem, rough_propagation if rough else method.integrate, stream, coefficients, covariance)
        proposal, converged = update.advance(means, coefficients, covariance)
        converged = converged and not rough
        movements.append(update.movement)
        level = logging.DEBUG if problem.quiet or (update.is_stochastic and passes % 20) else logging.INFO
        log.log(level, "condition: pass %d, the model moved %.5f", passes, update.movement)
        # A chain's estimate is its last proposal. Any other fit stays where its last pass was taken.
        if update.is_stochastic or not converged:
            coefficients, covariance = unpack(proposal, len(covariance))
        if converged:
            break
    else:
        raise ConvergenceError(f"The conditioning model did not converge in {max_passes} passes; {update.diagnosis()}")
    if method != DEFAULT:
        means = _means(problem, DEFAULT.integrate, problem.stream, coefficients, covariance)
    step = update.scoring_step(means, coefficients, covariance)
    return RegressionFit(
        coefficients,
        covariance,
        main_noise=step.noise / problem.effective,
        component_noise=step.shrunk_noise / problem.effective,
        spread_noise=bounded_spread_noise(means["spread_information"] * problem.effective),
        information=means["information"],
        log_likelihood=means["log_likelihood"] * problem.moments["weight"],
        passes=passes + (start.passes if start else 0),
        movements=tuple(movements),
        all_apart=bool(step.apart.sum() == step.apart.size - len(step.apart)),
    )


def _means(
    problem: Problem, integrate: Integrator, stream: np.uint64, coefficients: Floats, covariance: Floats
) -> Sums:
    """One pass: the weighted means of what `_pass` sums."""
    of_predictors = problem.basis.matrix @ coefficients
    sums = problem.blocks.sum(partial(_pass, integrate, stream, problem.splines, of_predictors, covariance))
    return {name: value / problem.moments["weight"] for name, value in sums.items()}


def bounded_spread_noise(information: Floats) -> Floats:
    """The covariance of the log SDs, from their information."""
    values, vectors = np.linalg.eigh(information)
    return vectors / np.maximum(values, _WIDEST_LOG_SD**-2) @ vectors.T


def _pass(
    integrate: Integrator,
    stream: np.uint64,
    splines: ItemSplines,
    coefficients: Floats,
    covariance: Floats,
    block: Block,
) -> Sums:
    mean = block.predictors.combined(coefficients)
    if (mixing := splines.mixing) is None:
        posterior = integrate(Integrand.of(splines, block, mean, covariance, stream))[1]
    else:
        # A blend is one more site, under a singular prior. The chain rule brings its derivatives to the free subscales.
        posterior = integrate(Integrand.of(splines, block, mixing @ mean, mixing @ covariance @ mixing.T, stream))[1]
        of_free = np.einsum("ki,kls,lj->ijs", mixing, posterior.information, mixing, optimize=True)
        posterior = replace(posterior, gradient=mixing.T @ posterior.gradient, information=of_free)
    weighted = posterior.gradient * block.weight
    information = posterior.information.reshape(-1, len(block.weight))
    # The scores of the logs of the residual SDs, with the correlations held.
    spread = posterior.gradient * (covariance @ posterior.gradient)
    spread -= np.einsum("kls,lk->ks", posterior.information, covariance)
    return {
        "spread_information": (spread * block.weight) @ spread.T,
        "log_likelihood": posterior.log_likelihood @ block.weight,
        "gradient": block.predictors.sums(weighted.T),
        "outer": weighted @ posterior.gradient.T,
        "information": posterior.information @ block.weight,
        "information_products": (information * block.weight) @ information.T,
    }
