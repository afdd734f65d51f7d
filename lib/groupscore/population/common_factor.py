"""A student's posterior of the common factor, on a grid of their own, under the normal prior and under its tilt.

The tilt bears on the common factor f alone. So it reweights that one marginal of the posterior that expectation
propagation found, and the subscales follow f by their regression on it. Arrays have the student last.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.expectation import relative_density
from groupscore.irt.tilt import normalised, tilt_terms
from groupscore.population.bunching import Bunching
from groupscore.population.draws import GRID, standard_quantiles
from groupscore.population.posterior import Approximation, Posterior
from groupscore.population.shape import Priors

_LEAST_VARIANCE = 1e-8
_FURTHEST_SHIFT = 2.0
# A wide posterior's usual nodes would step over the bells of bunching.
_FINE_GRID = np.linspace(GRID[0], GRID[-1], 3 * len(GRID) - 2)
_FINER = np.transpose([np.interp(_FINE_GRID, GRID, each) for each in np.eye(len(GRID))])
FAN_REACH = 3.0
"""Beyond so many SDs of the factor, the specific parts fan out no further."""


class CommonFactor:
    """`normal_mean` and `normal_variance` are under the normal prior, and `mean` and `variance` under the tilted one.

    `regression` is the subscales' posterior regression on f, and `log_ratio` what the tilt and the fan add to the
    log-likelihood. `fan_explains` so much of the score of the specific parts' stretch.
    """

    def __init__(
        self, priors: Priors, approximation: Approximation, posterior: Posterior, bunching: Bunching | None = None
    ) -> None:
        # The prior mean moves with f, so the derivatives of the likelihood in that mean give f's moments exactly.
        self.informed = np.einsum("kjs,js->ks", posterior.information, priors.loadings)
        self.normal_mean = (priors.loadings * posterior.gradient).sum(axis=0)
        self.normal_variance = np.maximum(1 - (priors.loadings * self.informed).sum(axis=0), _LEAST_VARIANCE)
        covariances = np.einsum("kjs,js->ks", posterior.covariance, priors.weights)
        self.regression = covariances / (covariances * priors.weights).sum(axis=0)

        self._log_density, stretch_score, stretch_information = _along_the_factor(approximation, priors)
        working = self._working = approximation.likelihoods.working
        grid = working(_FINE_GRID if bunching else GRID)
        if bunching:
            # What the normal density leaves is so smooth that it can be interpolated.
            finer, rest = working(_FINER), self._log_density + working(GRID[:, None] ** 2 / 2)
            self._log_density, stretch_score = finer @ rest - grid[:, None] ** 2 / 2, finer @ stretch_score
        density, normal_mass = _probabilities(self._log_density)
        mean = grid @ density
        unit = np.sqrt(self.normal_variance / np.maximum(grid**2 @ density - mean**2, _LEAST_VARIANCE))
        self._nodes = approximation.likelihoods.points(self.normal_mean - unit * mean, unit, grid)

        coefficients = working(priors.effects["tilt"])
        self._terms, slopes = tilt_terms(self._nodes)
        self._tilt_slope = np.einsum("jqs,js->qs", slopes, coefficients)
        self._bunching = bunching
        if bunching:
            log_normaliser, self._prior_means = bunching.log_normaliser, bunching.term_means
            self._bells = bunching.bells(self._nodes)
            self._log_density += np.einsum("jqs,js->qs", self._bells, bunching.coefficients)
        else:
            log_normaliser, self._prior_means = normalised(coefficients)
        self._log_density += np.einsum("jqs,js->qs", self._terms, coefficients)
        self._probability, mass = _probabilities(self._log_density)
        self.log_ratio = mass - normal_mass - log_normaliser
        self.mean = self._expected(self._nodes)
        self.variance = np.maximum(self._expected((self._nodes - self.mean) ** 2), _LEAST_VARIANCE)

        # The responses say so little of the specific parts that the likelihood of their fan is about quadratic.
        fan, place = priors.effects["fan"][0], np.clip(self._nodes, -FAN_REACH, FAN_REACH)
        score, information = self._expected(place * stretch_score), self._expected(place**2) * stretch_information
        self.fan_score = score - fan * information
        self.fan_explains = fan * self._expected(place) * stretch_information
        self.log_ratio += fan * (score - 0.5 * fan * information)

    @property
    def tilt_scores(self) -> Floats:
        return self._expected(self._terms) - self._prior_means

    @property
    def bunching_scores(self) -> Floats | float:
        return self._expected(self._bells) - self._bunching.bell_means if self._bunching else 0

    @property
    def tilt_slope(self) -> tuple[Floats, Floats]:
        """The posterior mean of the log tilt's slope, and of that slope times f less its `normal_mean`."""
        centred = self._nodes - self._working(self.normal_mean)
        return self._expected(self._tilt_slope), self._expected(self._tilt_slope * centred)

    def draws(self, normals: Floats, errors: Sequence[Floats], of_bells: Floats) -> Floats:
        """f at the normal scores (draw, student).

        `errors`, with the same axes, are those of each draw's prior: in its location, its log scale and its tilt.
        To first order, an error moves a posterior moment by its covariance with that parameter's complete-data score.
        The errors `of_bells` change more than those moments, so each draw has a posterior of its own for them.
        """
        mean, variance = self._working(self.mean), self._working(self.variance)
        if self._bunching:
            each = zip(normals, of_bells.swapaxes(0, 1), strict=True)
            deviations = np.array([self._under_bells(*draw) for draw in each]) - mean
        else:
            deviations = np.sqrt(variance) * standard_quantiles(self._log_density, normals)
        location, centred = self._nodes - self._tilt_slope, self._nodes - mean
        scores = [location, location * self._nodes, *self._terms]
        shift, log_stretch = (
            sum(np.einsum("qs,qs->s", score, weights) * error for score, error in zip(scores, errors, strict=True))
            for weights in (self._probability * centred, self._probability * (centred**2 / variance - 1) / 2)
        )
        return mean + shift + deviations * np.exp(np.clip(log_stretch, -1, 1))

    def _under_bells(self, normals: Floats, errors: Floats) -> Floats:
        log_density = self._log_density + np.einsum("jqs,js->qs", self._bells, errors)
        probability = _probabilities(log_density)[0]
        mean = (probability * self._nodes).sum(axis=0)
        sd = np.sqrt((probability * (self._nodes - mean) ** 2).sum(axis=0))
        return mean + sd * standard_quantiles(log_density, normals[None])[0]

    def _expected(self, values: Floats) -> Floats:
        return np.einsum("...qs,qs->...s", values, self._probability)


def _probabilities(log_density: Floats) -> tuple[Floats, Floats]:
    """The nodes' probabilities, and the log of their mass before it was made 1."""
    density, peak = relative_density(log_density.copy())
    mass = density.sum(axis=0)
    return density / mass, peak + np.log(mass)


def _along_the_factor(approximation: Approximation, priors: Priors) -> tuple[Floats, Floats, Floats]:
    """On the grid, in units of f's normal approximation: its log posterior, and the score of a stretch of what f leaves
    of the residual. Then the information of that stretch.

    Given f the subscales vary little, so the ratios that the sites miss are integrated by their first two derivatives.
    """
    covariances = np.einsum("kjs,js->ks", approximation.covariance, priors.weights)
    line = covariances / np.sqrt((covariances * priors.weights).sum(axis=0))
    working = approximation.likelihoods.working
    mean, grid = working(approximation.mean), working(GRID[:, None])
    theta, normal = mean[:, None] + grid * working(line[:, None]), -0.5 * grid**2
    if approximation.subscales == 1:
        return approximation.log_ratio(0, theta[0]) + normal, np.zeros_like(theta[0]), np.zeros(line.shape[1])
    rest, precision = working(approximation.covariance - line[:, None] * line), working(approximation.precision)
    variances, squares = np.einsum("kks->ks", rest), np.einsum("kjs,js->ks", rest**2, precision)
    log_density, stretch_score = normal + np.zeros_like(theta[0]), np.zeros_like(theta[0])
    slopes, curvatures = np.empty((2, *theta.shape), theta.dtype)
    for k in range(approximation.subscales):
        value, slopes[k], curvatures[k] = approximation.log_ratio_with_derivatives(k, theta[k])
        log_density += value + 0.5 * variances[k] * curvatures[k]
    shifts = np.einsum("kjs,jqs->kqs", rest, slopes)
    # Far out, a steep slope would promise a gain that the likelihood, which soon flattens, does not have.
    reach = _FURTHEST_SHIFT * np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[:, None]
    taken = 1 / np.maximum((np.abs(shifts) / reach).max(axis=0), 1)
    log_density += taken * (1 - taken / 2) * np.einsum("kqs,kqs->qs", shifts, slopes)
    shifts *= taken
    weights, prior_mean, loadings = map(working, (priors.weights, priors.mean, priors.loadings))
    factor = np.einsum("ks,kqs->qs", weights, theta) - (weights * prior_mean).sum(axis=0)
    for k, shift in enumerate(shifts):
        # The score is the posterior mean of the specific part times the log-likelihood's slope.
        mean = theta[k] + shift
        slope = approximation.site(k)[1] - precision[k] * mean + slopes[k] + curvatures[k] * shift
        stretch_score += slope * (mean - prior_mean[k] - loadings[k] * factor)
        stretch_score += curvatures[k] * (variances[k] - squares[k]) - precision[k] * variances[k]
    return log_density, stretch_score, 2 * (precision * squares).sum(axis=0)
