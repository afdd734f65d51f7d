"""A student's posterior over the subscales: expectation propagation, then a correction for its shape.

The prior is normal with mean mu and covariance S. Each subscale's likelihood L is replaced by a Gaussian
site exp(nu theta - tau theta^2 / 2) (Minka, 2001), which gives a normal posterior (m, V). What the sites
miss, the ratios r = L / site, is then integrated against that normal: each r alone on its own axis, and
their product along the one factor that the subscales share. S is never inverted, so it may be singular.

Axes are (subscale, student), (subscale, subscale, student), and (node, student) within one subscale.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, normal_nodes
from groupscore.irt.expectation import relative_density
from groupscore.population.likelihood import Likelihoods

_PROVISIONAL_SD = 1.5
_PROVISIONAL_SWEEPS = 5
_FACTOR_ITERATIONS = 4
_POWER_STEPS = 4
_SPECIFIC_NODES = normal_nodes(3)
_AXIS_NODES = {1: normal_nodes(21), 2: normal_nodes(11)}
_FEW_AXIS_NODES = normal_nodes(7)


@dataclass(frozen=True)
class Sites:
    """Precisions tau and shifts nu of the Gaussian sites."""

    precision: Floats
    shift: Floats


@dataclass(frozen=True)
class Posterior:
    """Corrected moments, with the log marginal likelihood and its derivatives in the prior mean.

    `gradient` is g and `information` is W, minus the Hessian. The gradient in S is (gg' - W) / 2.
    """

    mean: Floats
    covariance: Floats
    log_likelihood: Floats
    gradient: Floats
    information: Floats


class Approximation:
    """The normal posterior that a prior and the current sites give. The prior covariance may be each student's own."""

    def __init__(self, likelihoods: Likelihoods, prior_mean: Floats, prior_covariance: Floats, start: Sites) -> None:
        self.likelihoods = likelihoods
        self.subscales, students = prior_mean.shape
        self.mean = prior_mean.copy()
        each = prior_covariance.reshape(self.subscales, self.subscales, -1)
        self.covariance = np.broadcast_to(each, (self.subscales, self.subscales, students)).copy()
        self.precision, self.shift = np.zeros((2, self.subscales, students))
        self._log_normaliser = np.zeros(students)
        greatest, axis = _longest_axis(prior_covariance)
        # Guessing can make a site's precision negative; this floor keeps every V positive definite.
        self._least_precision = -0.5 / greatest
        self._factor_signs = np.where(axis * axis[0] < 0, -1.0, 1.0)
        self._axis_nodes = _AXIS_NODES.get(self.subscales, _FEW_AXIS_NODES)
        for subscale in range(self.subscales):
            self._update_site(subscale, start.precision[subscale], start.shift[subscale])

    def refine(self, sweeps: int = 1) -> Approximation:
        """Match each site in turn to the mean and variance that its likelihood gives."""
        for _ in range(sweeps):
            for subscale in range(self.subscales):
                _, shift, spread = self._tilted_moments(subscale)
                variance, mean = self.covariance[subscale, subscale], self.mean[subscale]
                # Nodes far from the mass collapse its variance; the bounds make the site walk there instead.
                change = (1 / np.clip(spread, 0.15, 4) - 1) / variance
                change = np.maximum(change, self._least_precision - self.precision[subscale])
                self._update_site(subscale, change, change * mean + shift * np.sqrt(variance) * (1 / variance + change))
        return self

    def place(self, subscale: int, theta: Floats, slope: Floats, precision: Floats) -> None:
        """Replace a site by the one with this slope and precision at theta."""
        precision = np.maximum(precision, self._least_precision)
        shift = slope + precision * theta
        self._update_site(subscale, precision - self.precision[subscale], shift - self.shift[subscale])

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.einsum("kks->ks", self.covariance))

    def log_ratio(self, subscale: int, theta: Floats) -> Floats:
        """log r: the log-likelihood less the site."""
        log_ratio, (precision, shift) = self.likelihoods.at(subscale, theta), self.site(subscale)
        log_ratio -= theta * (shift - 0.5 * precision * theta)
        return log_ratio

    def log_ratio_with_derivatives(self, subscale: int, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """log r and its first and second derivatives."""
        value, first, second = self.likelihoods.with_derivatives(subscale, theta)
        precision, shift = self.site(subscale)
        scaled = precision * theta
        first += scaled - shift
        value += theta * (0.5 * scaled - shift)
        second += precision
        return value, first, second

    def site(self, subscale: int) -> tuple[Floats, Floats]:
        """Its precision and shift, for work at the nodes."""
        return self.likelihoods.working(self.precision[subscale]), self.likelihoods.working(self.shift[subscale])

    def loadings(self) -> Floats:
        """Loadings of the one factor that best gives each student's posterior correlations."""
        working = self.likelihoods.working
        sd, others = working(self.sd), working(1 - np.eye(self.subscales))
        correlation = working(self.covariance) / (sd[:, None] * sd) * others[..., None]
        start = np.sqrt(np.abs(correlation).sum(axis=1) / max(self.subscales - 1, 1))
        loadings = start * working(self._factor_signs)
        # Least squares for each loading given the others. Half steps keep them from oscillating.
        for _ in range(_FACTOR_ITERATIONS):
            fitted = np.einsum("kjs,js->ks", correlation, loadings) / (others @ loadings**2 + 1e-12)
            loadings = np.clip((loadings + fitted) / 2, -0.9999, 0.9999)
        return loadings

    def factor_nodes(self, subscale: int, loading: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """Theta at (specific node, factor node, student), and the weights of the specific nodes."""
        nodes, weights = _SPECIFIC_NODES
        sd = np.sqrt(self.covariance[subscale, subscale])
        common = self.likelihoods.points(self.mean[subscale], sd * loading, factor)
        theta = self.likelihoods.points(common, (sd * np.sqrt(1 - loading**2))[None], nodes)
        return theta, self.likelihoods.working(weights)

    def corrected(self, jointly: bool = True) -> Posterior:
        """The posterior with the ratios integrated in: each alone, and then `jointly`."""
        diagonal = np.arange(self.subscales)
        log_masses, shifts, spreads = np.swapaxes([self._tilted_moments(k) for k in range(self.subscales)], 0, 1)
        sd = self.sd
        log_mass, first = log_masses.sum(axis=0), shifts / sd
        second = np.zeros_like(self.covariance)
        second[diagonal, diagonal] = (spreads - 1) / sd**2
        if jointly and self.subscales > 1:
            for total, joint in zip((log_mass, first, second), self._joint_terms(log_masses), strict=True):
                total += joint
        return self.with_ratios(log_mass, first, second)

    def with_ratios(self, log_mass: Floats, first: Floats, second: Floats) -> Posterior:
        """From log E[product of r] with its gradient u and Hessian U in m, however they were found.

        The moments become m + V u and V + V U V, and the chain rule through dm/dmu = I - V T gives g and W.
        """
        diagonal = np.arange(self.subscales)
        mean = self.mean + np.einsum("kjs,js->ks", self.covariance, first)
        second_by_covariance = np.einsum("kjs,jls->kls", second, self.covariance)
        covariance = self.covariance + np.einsum("kjs,jls->kls", self.covariance, second_by_covariance)
        cross = second_by_covariance * self.precision
        information = cross + cross.swapaxes(0, 1) - second - self.precision[:, None] * covariance * self.precision
        information[diagonal, diagonal] += self.precision
        gradient = self.shift - self.precision * mean + first
        return Posterior(mean, covariance, self._log_normaliser + log_mass, gradient, information)

    def _joint_terms(self, log_masses: Floats) -> tuple[Floats, Floats, Floats]:
        """What the ratios add together beyond what each adds alone: log mass, u and U.

        Each ratio's own term is computed on the same nodes and taken off, so most quadrature error cancels.
        """
        working = self.likelihoods.working
        factor, factor_weights = map(working, self._axis_nodes)
        ratio, slope, curvature = np.empty((3, self.subscales, len(factor), self.mean.shape[1]), factor.dtype)
        # Given the factor: the means of r, r' and r'' over each subscale's specific part.
        for subscale, loading in enumerate(self.loadings()):
            theta, weights = self.factor_nodes(subscale, loading, factor)
            value, first, second = self.log_ratio_with_derivatives(subscale, theta)
            value -= working(log_masses[subscale])
            second += first**2
            np.exp(np.clip(value, -30, 30, out=value), out=value)
            first *= value
            second *= value
            for mean, values in ((ratio, value), (slope, first), (curvature, second)):
                np.matmul(weights, values.reshape(len(weights), -1), out=mean[subscale].reshape(-1))
        slope /= ratio
        curvature /= ratio
        # The factor's posterior under each ratio alone, and under their product.
        alone, joint = ratio * factor_weights[:, None], ratio.prod(axis=0, dtype=float) * factor_weights[:, None]
        alone_mass, joint_mass = alone.sum(axis=1), joint.sum(axis=0)
        alone /= alone_mass[:, None]
        joint = working(joint / joint_mass)
        first_alone, first_joint = np.einsum("kfs,kfs->ks", alone, slope), np.einsum("fs,kfs->ks", joint, slope)
        second = np.einsum("kfs,jfs->kjs", slope * joint, slope) - first_joint[:, None] * first_joint
        diagonal = np.arange(self.subscales)
        own = np.einsum("kfs,kfs->ks", joint - alone, curvature)
        second[diagonal, diagonal] = own - first_joint**2 + first_alone**2
        return np.log(joint_mass) - np.log(alone_mass).sum(axis=0), first_joint - first_alone, second

    def _tilted_moments(self, subscale: int) -> tuple[Floats, Floats, Floats]:
        """log E[r], and the mean and variance that r gives the subscale, in units of its current SD."""
        nodes, weights = self._axis_nodes
        theta = self.likelihoods.points(self.mean[subscale], np.sqrt(self.covariance[subscale, subscale]), nodes)
        ratio, peak = relative_density(self.log_ratio(subscale, theta))
        mass, first, second = (self.likelihoods.working(weights * nodes ** np.arange(3)[:, None]) @ ratio).astype(float)
        return peak + np.log(mass), first / mass, second / mass - (first / mass) ** 2

    def _update_site(self, subscale: int, precision: Floats, shift: Floats) -> None:
        """Multiply in a change of one site, by a rank-one update."""
        column, mean = self.covariance[subscale].copy(), self.mean[subscale]
        # Sherman and Morrison's formula; `slope` is that of the change's log at the current mean.
        denominator, slope = 1 + precision * column[subscale], shift - precision * mean
        at_mean = mean * (shift - 0.5 * precision * mean)
        self._log_normaliser += at_mean + 0.5 * slope**2 * column[subscale] / denominator - 0.5 * np.log(denominator)
        self.mean += column * (slope / denominator)
        self.covariance -= column[:, None] * (column * (precision / denominator))
        self.precision[subscale] += precision
        self.shift[subscale] += shift


def _longest_axis(covariance: Floats) -> tuple[Floats, Floats]:
    """The greatest eigenvalue, and its vector (subscale, student or 1).

    For each student's own covariance, a bound and a few power steps spare an eigendecomposition.
    """
    if covariance.ndim == 2:
        values, vectors = np.linalg.eigh(covariance)
        return values[-1], vectors[:, -1:]
    axis = covariance[0]
    for _ in range(_POWER_STEPS):
        axis = np.einsum("kjs,js->ks", covariance, axis)
    return np.abs(covariance).sum(axis=1).max(axis=0), axis


def provisional_sites(likelihoods: Likelihoods, subscales: int, students: int) -> Sites:
    """Sites under a wide prior with independent subscales. Every pass starts from them, and so keeps no state."""
    zeros = np.zeros((subscales, students))
    wide = Approximation(likelihoods, zeros, _PROVISIONAL_SD**2 * np.eye(subscales), Sites(zeros, zeros))
    wide.refine(_PROVISIONAL_SWEEPS)
    # Without responses the site is rounding noise, whose sign must not decide who counts as informed.
    precision = np.maximum(wide.precision, 0) * likelihoods.answered
    return Sites(precision, (wide.shift + (precision - wide.precision) * wide.mean) * likelihoods.answered)
