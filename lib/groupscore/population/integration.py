"""The ways to integrate over a block of students' posteriors.

Each puts a Gaussian site in place of every subscale's likelihood, and may then correct for the ratios r that the sites
miss (see `posterior`). They differ in where the sites are placed and in how the ratios are integrated.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from groupscore.common.arrays import Floats, normal_nodes, slices, symmetric_root
from groupscore.common.batches import Sums, total_of
from groupscore.common.keyed_random import Keys, key_of, normals, uniforms
from groupscore.population.blocks import Block
from groupscore.population.likelihood import ItemSplines, Likelihoods
from groupscore.population.posterior import Approximation, Posterior, Sites

QUADRATURE_NODES = {1: (61,), 2: (21, 15), 3: (15, 7, 5), 4: (11, 5, 4, 4), 5: (9, 4, 3, 3, 3), 6: (9, 3, 3, 3, 3, 3)}
"""For each number of subscales: the nodes on each principal axis of a posterior, the longest first."""
_NODES_AT_A_TIME = 16
_MODE_SWEEPS, _DIFFERENCE = 5, 0.3
_METROPOLIS_STEPS, _METROPOLIS_BURN_IN = 10, 4
# Guessing gives a posterior a heavier lower tail than its normal approximation has.
_WIDENING = 1.2


@dataclass(frozen=True)
class Integrand:
    """A block's likelihoods, and the normal prior of one pass. `stream` keys its random numbers."""

    likelihoods: Likelihoods
    mean: Floats
    covariance: Floats
    sites: Sites
    keys: Keys
    stream: np.uint64 | None

    @classmethod
    def of(
        cls, splines: ItemSplines, block: Block, mean: Floats, covariance: Floats, stream: np.uint64 | None = None
    ) -> Integrand:
        return cls(block.likelihoods(splines), mean, covariance, block.sites, block.keys, stream)

    def approximation(self) -> Approximation:
        """With the provisional sites."""
        return Approximation(self.likelihoods, self.mean, self.covariance, self.sites)


Integrated = tuple[Approximation, Posterior]
Integrator = Callable[[Integrand], Integrated]


def propagation(integrand: Integrand) -> Integrated:
    """Expectation propagation, corrected on each subscale's axis and along their common factor."""
    approximation = integrand.approximation().refine()
    return approximation, approximation.corrected()


def rough_propagation(integrand: Integrand) -> Integrated:
    """Without the common factor, at half the cost. It is good enough for a step from far off."""
    approximation = integrand.approximation().refine()
    return approximation, approximation.corrected(jointly=False)


def own_estimates(integrand: Integrand) -> Integrated:
    """Each student's estimate and error variance on each subscale, found once, stand for the responses."""
    approximation = integrand.approximation()
    return _uncorrected(approximation, np.zeros(len(integrand.keys)))


def separate_equations(integrand: Integrand) -> Integrated:
    """Each subscale's site is matched under that subscale's regression alone; only the residuals join them."""
    alone = replace(integrand, covariance=np.diag(np.diag(integrand.covariance))).approximation().refine(2)
    approximation = integrand.approximation()
    for subscale, (mean, precision, shift) in enumerate(zip(alone.mean, alone.precision, alone.shift, strict=True)):
        approximation.place(subscale, mean, shift - precision * mean, precision)
    return _uncorrected(approximation, _log_ratio_at_mean(approximation))


def normal_at_mode(integrand: Integrand) -> Integrated:
    """The normal distribution with the posterior's mode and curvature."""
    approximation = _at_mode(integrand)
    return _uncorrected(approximation, _log_ratio_at_mean(approximation))


def laplace(integrand: Integrand) -> Integrated:
    """The moments at the mode, corrected by the likelihoods' third and fourth derivatives (Thomas, 1993)."""
    approximation = _at_mode(integrand)
    sd, steps = approximation.sd, _DIFFERENCE * np.array([[-1], [0], [1]])
    # The third and fourth derivatives are differences of the second.
    curvatures = [
        integrand.likelihoods.with_derivatives(k, mode + steps)[2] for k, mode in enumerate(approximation.mean)
    ]
    below, at, above = np.swapaxes(curvatures, 0, 1)
    # In units of the SD. The expansion is asymptotic, and would give negative variances if these were not bounded.
    third = np.clip((above - below) / (2 * _DIFFERENCE) * sd**3, -1, 1)
    fourth = np.clip((above - 2 * at + below) / _DIFFERENCE**2 * sd**4, -1, 1)
    correlation = approximation.covariance / (sd[:, None] * sd)
    shift, skews = np.einsum("kjs,js->ks", correlation, third) / 2, third[:, None] * third
    second = skews * correlation**2 / 2 + np.eye(len(sd))[..., None] * (fourth / 2 + third * shift)
    log_mass = (fourth / 8 + third * shift / 4).sum(axis=0) + (skews * correlation**3).sum(axis=(0, 1)) / 12
    log_mass += _log_ratio_at_mean(approximation)
    return approximation, approximation.with_ratios(log_mass, third / (2 * sd), second / (sd[:, None] * sd))


def quadrature(integrand: Integrand) -> Integrated:
    """A product of Gauss-Hermite rules on the principal axes of each student's posterior."""
    approximation = integrand.approximation().refine()
    nodes, weights = zip(*map(normal_nodes, QUADRATURE_NODES[approximation.subscales]), strict=True)
    grid = np.array([each.ravel() for each in np.meshgrid(*nodes, indexing="ij")])
    variances, axes = np.linalg.eigh(np.moveaxis(approximation.covariance, -1, 0))
    root = (axes * np.sqrt(np.maximum(variances, 0))[:, None])[..., ::-1]
    theta = approximation.mean[:, None] + (root @ grid).transpose(1, 2, 0)
    return _over_nodes(approximation, theta, reduce(np.multiply.outer, weights).reshape(-1, 1))


def importance_sampling(pairs: int, integrand: Integrand) -> Integrated:
    """Antithetic draws from the normal approximation, weighed by what it misses."""
    approximation = integrand.approximation().refine()
    theta, log_weight = _proposals(integrand, approximation, pairs)
    mirrored, weight = 2 * approximation.mean[:, None] - theta, np.exp(log_weight) / (2 * pairs)
    return _over_nodes(approximation, np.hstack([theta, mirrored]), np.vstack([weight, weight]))


def metropolis(integrand: Integrand) -> Integrated:
    """The states of a short Metropolis chain for each student. The log-likelihood that it gives means nothing."""
    approximation = integrand.approximation().refine()
    states = _chain(integrand, approximation)
    return _over_nodes(approximation, states, np.full((states.shape[1], 1), 1 / states.shape[1]), reweight=False)


def drawn_residuals(integrand: Integrand) -> Integrated:
    """For Gibbs sampling: one draw of theta, with its residual in place of the gradient."""
    approximation = integrand.approximation().refine()
    theta, nothing = _chain(integrand, approximation)[:, -1], np.zeros_like(approximation.covariance)
    return approximation, Posterior(theta, nothing, nothing[0, 0], theta - integrand.mean, nothing)


def _uncorrected(approximation: Approximation, log_mass: Floats) -> Integrated:
    return approximation, approximation.with_ratios(log_mass, 0 * approximation.mean, 0 * approximation.covariance)


def _log_ratio_at_mean(approximation: Approximation) -> Floats:
    return np.sum([approximation.log_ratio(k, mean) for k, mean in enumerate(approximation.mean)], axis=0)


def _at_mode(integrand: Integrand) -> Approximation:
    """Newton's method, one subscale at a time. Until the last sweep it is damped where the likelihood is flat."""
    approximation = integrand.approximation().refine()
    least = 0.7 * np.maximum(approximation.precision, 0)
    for sweep in range(1, _MODE_SWEEPS + 1):
        for subscale in range(approximation.subscales):
            theta = approximation.mean[subscale].copy()
            _, slope, curvature = integrand.likelihoods.with_derivatives(subscale, theta)
            precision = -curvature if sweep == _MODE_SWEEPS else np.maximum(-curvature, least[subscale])
            approximation.place(subscale, theta, slope, precision)
    return approximation


def _proposals(integrand: Integrand, approximation: Approximation, count: int) -> tuple[Floats, Floats]:
    """Theta (subscale, draw, student) from the widened approximation, and the log weights that undo the widening."""
    size = approximation.subscales
    standard = normals(integrand.keys, key_of(integrand.stream, "proposals"), size * count).reshape(-1, size, count)
    root = symmetric_root(np.moveaxis(approximation.covariance, -1, 0))
    log_weight = size * np.log(_WIDENING) - (_WIDENING**2 - 1) / 2 * (standard**2).sum(axis=1).T
    return approximation.mean[:, None] + _WIDENING * (root @ standard).transpose(1, 2, 0), log_weight


def _chain(integrand: Integrand, approximation: Approximation) -> Floats:
    """An independence sampler's states (subscale, step, student) after its burn-in. It keeps nothing between passes."""
    theta, log_weight = _proposals(integrand, approximation, _METROPOLIS_STEPS)
    log_weight += np.sum([approximation.log_ratio(k, each) for k, each in enumerate(theta)], axis=0)
    log_uniforms = np.log(uniforms(integrand.keys, key_of(integrand.stream, "hurdles"), _METROPOLIS_STEPS)).T
    states, student = np.zeros(log_weight.shape, int), np.arange(len(integrand.keys))
    for step in range(1, _METROPOLIS_STEPS):
        accepted = log_weight[step] - log_weight[states[step - 1], student] > log_uniforms[step]
        states[step] = np.where(accepted, step, states[step - 1])
    return theta[:, states[_METROPOLIS_BURN_IN:], student]


def _over_nodes(approximation: Approximation, theta: Floats, weight: Floats, reweight: bool = True) -> Integrated:
    """Integrate the ratios over nodes (subscale, node, student), through their derivatives: V may be singular.

    Nodes that were drawn from the posterior itself already hold the ratios, and so are not to `reweight`.
    """
    centre, identity = _log_ratio_at_mean(approximation), np.eye(len(theta))[..., None]

    def sums(nodes: slice) -> Sums:
        found = [approximation.log_ratio_with_derivatives(k, each[nodes]) for k, each in enumerate(theta)]
        value, slope, curvature = (np.array(each) for each in zip(*found, strict=True))
        log_ratio = np.clip(value.sum(axis=0, dtype=float) - centre, -200, 200) if reweight else np.zeros_like(value[0])
        mass = weight[nodes] * np.exp(log_ratio)
        second = np.einsum("kns,jns->kjs", slope * mass, slope) + identity * (curvature * mass).sum(axis=1)
        return {"mass": mass.sum(axis=0), "first": (slope * mass).sum(axis=1), "second": second}

    total = total_of(map(sums, slices(theta.shape[1], _NODES_AT_A_TIME)))
    first = total["first"] / total["mass"]
    second = total["second"] / total["mass"] - first[:, None] * first
    return approximation, approximation.with_ratios(centre + np.log(total["mass"]), first, second)
