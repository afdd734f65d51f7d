"""Draws from the corrected posterior.

Correlated normal numbers go through each subscale's own posterior quantile function (a Gaussian copula),
so the skew and the heavy lower tail that guessing gives are kept. Every step is continuous in the
parameters: there is no accept-or-reject that rounding could flip between engines.

Draws have axes (subscale, draw, student), and the precision of the normal numbers that they are made from.
"""

import numpy as np
from scipy.special import ndtri

from groupscore.common.arrays import Floats, normal_nodes, symmetric_root
from groupscore.irt.expectation import relative_density
from groupscore.population.posterior import Approximation, Posterior

GRID = np.linspace(-6.5, 6.5, 27)
_FACTOR_GRID = np.linspace(-6, 6, 13)


def posterior_draws(approximation: Approximation, posterior: Posterior, normals: Floats) -> Floats:
    """Turn independent standard normals into draws of theta."""
    sd, correlated = correlated_normals(posterior, normals)
    return for_draws(posterior.mean, normals) + sd * marginal_quantiles(approximation, correlated)


def for_draws(values: Floats, draws: Floats) -> Floats:
    """The students' values with an axis for the draw, in the precision of the `draws`."""
    return values[..., None, :].astype(draws.dtype)


def applied(matrices: Floats, draws: Floats) -> Floats:
    """Each student's matrix (subscale, subscale, student) times their draws."""
    return np.einsum("kjs,jds->kds", np.ascontiguousarray(matrices, draws.dtype), draws)


def correlated_normals(posterior: Posterior, normals: Floats) -> tuple[Floats, Floats]:
    """The posterior SDs (subscale, 1, student), and standard normal numbers that have the posterior's correlations."""
    sd = np.sqrt(np.maximum(np.einsum("kks->ks", posterior.covariance), 1e-12))
    root = _roots(posterior.covariance / (sd[:, None] * sd))
    return for_draws(sd, normals), applied(root / np.linalg.norm(root, axis=1, keepdims=True), normals)


def marginal_quantiles(approximation: Approximation, normals: Floats) -> Floats:
    """Each subscale's standardised posterior quantiles at these normal scores."""
    return np.array([standard_quantiles(*each) for each in zip(_log_marginals(approximation), normals, strict=True)])


def moved_by_prior(posterior: Posterior, prior_covariance: Floats, moves: Floats, pulls: Floats) -> Floats:
    """How draws move, to first order, when an error moves every point of the prior by some linear d(theta).

    That is (I - S W) d + V d' g, where `moves` holds the d at each draw and `pulls` the d' g. It spares a posterior
    for each draw.
    """
    resisted = np.einsum("kj...,jl...->kl...", prior_covariance, posterior.information)
    return moves - applied(resisted, moves) + applied(posterior.covariance, pulls)


def normal_draws(_approximation: Approximation, posterior: Posterior, normals: Floats) -> Floats:
    """As `posterior_draws`, from the normal distribution that has the posterior's moments."""
    return for_draws(posterior.mean, normals) + applied(_roots(posterior.covariance), normals)


def _roots(covariances: Floats) -> Floats:
    return np.moveaxis(symmetric_root(np.moveaxis(covariances, -1, 0)), 0, -1)


def _log_marginals(approximation: Approximation) -> list[Floats]:
    """Each subscale's log posterior on the grid, in units of its normal approximation; axes (node, student)."""
    subscales, sd, likelihoods = range(approximation.subscales), approximation.sd, approximation.likelihoods
    grid = likelihoods.working(GRID[:, None])
    marginals = [
        approximation.log_ratio(k, likelihoods.points(approximation.mean[k], sd[k], GRID)) - 0.5 * grid**2
        for k in subscales
    ]
    if len(subscales) == 1:
        return marginals
    # The other subscales' ratios reach a subscale through the common factor, so they are tabulated on that.
    loadings, given_factor = approximation.loadings(), []
    for k in subscales:
        theta, weights = approximation.factor_nodes(k, loadings[k], _FACTOR_GRID)
        ratio, peak = relative_density(approximation.log_ratio(k, theta))
        given_factor.append(peak + np.log(np.tensordot(weights, ratio, 1)))
    everything = np.sum(given_factor, axis=0)
    nodes, weights = map(likelihoods.working, normal_nodes(2))
    for k in subscales:
        factor = grid * loadings[k] + nodes[:, None, None] * np.sqrt(1 - loadings[k] ** 2)
        ratio, peak = relative_density(_on_factor_grid(everything - given_factor[k], factor))
        marginals[k] += peak + np.log(np.tensordot(weights, ratio, 1))
    return marginals


def _on_factor_grid(table: Floats, factor: Floats) -> Floats:
    """Interpolate a table with axes (factor node, student) linearly."""
    position = (factor - float(_FACTOR_GRID[0])) / float(_FACTOR_GRID[1] - _FACTOR_GRID[0])
    interval = np.floor(np.clip(position, 0, len(table) - 2))
    flat = interval.astype(np.intp) * table.shape[1] + np.arange(table.shape[1])
    return table.take(flat) + (position - interval) * np.diff(table, axis=0).take(flat)


def standard_quantiles(log_density: Floats, normals: Floats) -> Floats:
    """The standardised quantiles of a density on the GRID, or a finer one, at the normal scores (draw, student)."""
    (density, _), grid = relative_density(log_density), np.linspace(GRID[0], GRID[-1], len(log_density))
    mass, first, second = (grid ** np.arange(3)[:, None]).astype(density.dtype) @ density
    mean = first / mass
    sd = np.sqrt(np.maximum(second / mass - mean**2, 1e-6))
    # A cell's mass is its midpoint value plus a curvature term, which is damped where it would dominate.
    curvature = -2 * density
    curvature[1:] += density[:-1]
    curvature[:-1] += density[1:]
    cells = density * np.exp(np.clip(curvature / (24 * density), -0.3, 0.3))
    earlier = np.tri(len(grid) - 1, len(grid), dtype=cells.dtype)
    below, above = earlier @ cells, (1 - earlier) @ cells
    # Normal scores of the cell edges are nearly linear in theta, so a coarse grid inverts well.
    scores = np.copysign(ndtri(np.minimum(below, above) / (below + above)), below - above)
    interval = np.zeros(normals.shape, np.int8)
    for score in scores[1:-1]:
        interval += (normals > score).view(np.int8)
    flat = interval.astype(np.intp) * scores.shape[1] + np.arange(scores.shape[1])
    share = (normals - scores.take(flat)) / np.maximum(np.diff(scores, axis=0).take(flat), 1e-9)
    place = np.clip(share, -2, 3) + interval + 0.5
    return (float(grid[0]) + place * float(grid[1] - grid[0]) - mean) / sd
