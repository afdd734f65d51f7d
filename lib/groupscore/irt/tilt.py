"""The shape of an ability distribution: a standard normal density, tilted.

    p(f) is proportional to exp(-f^2 / 2 + sum of b_j h_j(f))

The h_j are orthonormal polynomials of degrees 3 to 6 in u = f / sqrt(1 + f^2 / 9). The first gives skew, the second
heavy or light tails, and the others humps. Since u is bounded, any coefficients give a density whose far tails are
normal, and since the log density is linear in them, their likelihood is close to quadratic.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats

NAMES = ("skew", "tails", "degree 5", "degree 6")
PRIOR_SDS = np.array([0.25, 0.15, 0.08, 0.06])
"""Of each coefficient. A skewness s takes a first coefficient of about s / 2.5."""
TERMS = len(PRIOR_SDS)

_BOUND, _DEGREE = 3.0, 2 + TERMS
_NODES = np.linspace(-7, 7, 41)
_NORMAL = np.exp(-0.5 * _NODES**2) / np.exp(-0.5 * _NODES**2).sum()


def _powers(f: Floats) -> tuple[Floats, Floats]:
    """u to the powers 0 and up, on a first axis; and du / df."""
    shrinkage = 1 / np.sqrt(1 + (f / _BOUND) ** 2)
    powers = np.ones((_DEGREE + 1, *f.shape), shrinkage.dtype)
    np.multiply(f, shrinkage, out=powers[1])
    for degree in range(2, _DEGREE + 1):
        np.multiply(powers[degree - 1], powers[1], out=powers[degree])
    return powers, shrinkage * shrinkage * shrinkage


def _orthonormal_polynomials() -> Floats:
    powers = _powers(_NODES)[0]
    return np.linalg.inv(np.linalg.cholesky((powers * _NORMAL) @ powers.T))[3:]


_POLYNOMIALS = _orthonormal_polynomials()
_SLOPES = _POLYNOMIALS[:, 1:] * np.arange(1, _DEGREE + 1)


def tilt_terms(f: Floats) -> tuple[Floats, Floats]:
    """The h_j and their derivatives, each with the term on a first axis."""
    powers, slope = _powers(f)
    polynomials, slopes = _POLYNOMIALS.astype(powers.dtype), _SLOPES.astype(powers.dtype)
    return np.tensordot(polynomials, powers, 1), np.tensordot(slopes, powers[:-1], 1) * slope


_AT_NODES = tilt_terms(_NODES)[0]


def _densities(coefficients: Floats) -> Floats:
    """Axes (node, distribution), before they are normalised."""
    return _NORMAL[:, None] * np.exp(_AT_NODES.T @ coefficients)


def normalised(coefficients: Floats) -> tuple[Floats, Floats]:
    """For coefficients (term, distribution): the log of what the density is divided by, and the means of the h_j."""
    density = _densities(coefficients)
    mass = density.sum(axis=0)
    return np.log(mass), _AT_NODES @ density / mass


def tilted_powers(coefficients: Floats) -> Floats:
    """For coefficients (term, distribution): the means of f and of its square."""
    density = _densities(coefficients)
    return np.array([_NODES, _NODES**2]) @ density / density.sum(axis=0)


def tilted_moments(coefficients: Floats) -> tuple[float, float, float, float]:
    """The mean, SD, skewness and excess kurtosis that one set of coefficients gives."""
    density = _NORMAL * np.exp(coefficients @ _AT_NODES)
    density /= density.sum()
    mean = _NODES @ density
    second, third, fourth = ((_NODES - mean) ** power @ density for power in (2, 3, 4))
    return float(mean), float(second**0.5), float(third / second**1.5), float(fourth / second**2 - 3)


def standard_log_density(z: Floats, coefficients: Floats) -> Floats:
    """The log density, but for a constant, of the tilted distribution once it is moved to mean 0 and SD 1."""
    mean, sd = tilted_moments(coefficients)[:2]
    f = mean + sd * z
    return np.tensordot(coefficients, tilt_terms(f)[0], 1) - 0.5 * f**2


def standard_gradients(z: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    """The derivative of `standard_log_density` in z, and those in the coefficients, with the term on a first axis."""
    mean, sd = tilted_moments(coefficients)[:2]
    density = _NORMAL * np.exp(coefficients @ _AT_NODES)
    density /= density.sum()
    mean_moves = _AT_NODES @ (density * (_NODES - mean))
    sd_moves = _AT_NODES @ (density * ((_NODES - mean) ** 2 - sd**2)) / (2 * sd)
    f = mean + sd * z
    terms, slopes = tilt_terms(f)
    by_f = np.tensordot(coefficients, slopes, 1) - f
    return sd * by_f, terms + np.multiply.outer(mean_moves, by_f) + np.multiply.outer(sd_moves, by_f * z)
