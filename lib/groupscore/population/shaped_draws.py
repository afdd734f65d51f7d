"""Plausible values under a `Shape`. Draws have axes (subscale, draw, student)."""

from __future__ import annotations

from functools import partial

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.population.common_factor import FAN_REACH
from groupscore.population.draws import correlated_normals, for_draws, marginal_quantiles, moved_by_prior
from groupscore.population.shape import CLASSES, Effects
from groupscore.population.shaped_posterior import Part, ShapedPosterior

# Where the common factor carries more of every subscale's variance, what it leaves is as good as normal.
_MOSTLY_COMMON = 0.8
_LEAST_FANNED = 0.1


def shaped_draws(
    posterior: ShapedPosterior, normals: Floats, uniforms: Floats, mean_errors: Floats, effect_errors: Floats
) -> Floats:
    """Each draw is under its own model, which is off by these errors of the students' prior means and of the effects'
    coefficients (effect, reporting variable, draw). The `uniforms` (draw, student) choose between body and classes.
    """
    shape, body = posterior.shape, posterior.priors
    coefficients, reporting = shape.effects.like(effect_errors), body.reporting.astype(normals.dtype)
    errors = _Errors(coefficients, reporting)
    direction = shape.direction.astype(normals.dtype)[:, None, None]
    mean_errors = mean_errors + direction * errors["level"] + errors["own_level"]
    values = [_part_draws(posterior.parts[0], normals, mean_errors, errors, errors)]
    if not shape.classes:
        return values[0]

    for side, part in zip(shape.classes, posterior.parts[1:], strict=True):
        own_shift = np.split(errors["own_shift"], len(CLASSES))[side]
        of_mean = errors["shift"][side] + own_shift + for_draws(body.effects["follows"][side], normals) * mean_errors
        of_mean += errors["follows"][side] * for_draws(body.mean - shape.centre[:, None], normals)
        own = coefficients.like(effect_errors.copy())
        own["spread"][0] += own["class_spread"][side]
        own["tilt"][0] += own["class_skew"][side]
        values.append(_part_draws(part, normals, of_mean, _Errors(own, reporting), errors))
    # Under a draw's errors, each part's log-likelihood moves by its scores times those errors.
    changes = np.array([errors.along(posterior.part_scores(place)) for place in range(len(values))])
    changes[1:] += errors["odds"][list(shape.classes)]
    # Probabilities move linearly. Were their logs to, a class that may be empty in a group would grow on average.
    membership = posterior.membership[:, None]
    chances = membership * np.maximum(1 + changes - (membership * changes).sum(axis=0), 0)
    below = chances.cumsum(axis=0)[:-1] / chances.sum(axis=0)
    return np.choose((uniforms > below).sum(axis=0), values)


class _Errors:
    """The errors of the students' effects, read by their names; axes (effect, draw, student).

    Most effects are the same for all students, and their last axis has length 1.
    """

    def __init__(self, coefficients: Effects, reporting: Floats) -> None:
        self.coefficients, self._reporting = coefficients, reporting

    def __getitem__(self, name: str) -> Floats:
        errors = self.coefficients[name].astype(self._reporting.dtype).swapaxes(1, 2)
        return errors @ self._reporting if errors[..., 1:].any() else errors[..., :1]

    def along(self, scores: Effects) -> Floats:
        """The sum of the errors times these scores."""
        effect, variable = np.nonzero(self.coefficients.values.any(axis=2))
        return self.coefficients.values[effect, variable].T @ (scores.values[effect] * self._reporting[variable])


def _part_draws(posterior: Part, normals: Floats, mean_errors: Floats, errors: _Errors, of_body: _Errors) -> Floats:
    """The common factor is drawn from its own posterior, and what it leaves from the normal one."""
    priors, shape, factor = posterior.priors, posterior.shape, posterior.factor
    each = partial(for_draws, draws=normals)
    prior_mean, weights, loadings = each(priors.mean), each(priors.weights), each(priors.loadings)
    sd, correlated = correlated_normals(posterior.normal, normals)
    factor_normals = _along(weights * sd, correlated) / each(np.sqrt(factor.normal_variance))
    if (shape.direction**2 / np.diag(shape.covariance)).min() < _MOSTLY_COMMON:
        correlated = marginal_quantiles(posterior.approximation, correlated)
    residuals = each(posterior.normal.mean - priors.mean) + sd * correlated

    stretch, location = _Stretch(posterior, errors, of_body), _along(weights, mean_errors)
    log_scale = stretch.of_factor + errors["common_spread"][0]
    drawn = factor.draws(factor_normals, [location, log_scale, *errors["tilt"]], errors["bunching"])
    residuals += each(factor.regression) * (drawn - _along(weights, residuals))
    if len(shape.covariance) == 1:
        return prior_mean + residuals

    fan = each(priors.effects["fan"][0]) + errors["fan"][0]
    # The quadratic likelihood is that of a variance that is linear in the factor.
    fanned = np.sqrt(np.maximum(1 + 2 * fan * np.clip(drawn, -FAN_REACH, FAN_REACH), _LEAST_FANNED)) - 1
    specific = residuals - loadings * drawn
    specific_gradient = each(posterior.normal.gradient - priors.weights * factor.normal_mean)
    moves = mean_errors - loadings * location + stretch.rest(residuals) + fanned * specific
    pulls = stretch.rest_of_gradient() + fanned * specific_gradient
    return prior_mean + residuals + moved_by_prior(posterior.normal, priors.covariance, moves, pulls)


class _Stretch:
    """The error of each student's stretch in each draw: its part along the common factor, and the rest."""

    def __init__(self, posterior: Part, errors: _Errors, of_body: _Errors) -> None:
        self._diagonal, priors = errors["spread"] + errors["own_spread"], posterior.priors
        self._gradient, self._scale, self._weights, self._loadings = (
            for_draws(each, self._diagonal)
            for each in (posterior.normal.gradient, priors.scale, priors.weights, priors.loadings)
        )
        of_all = of_body.coefficients.like(of_body.coefficients.values[:, 0])
        shared = np.tensordot(of_all["covariance"].T, posterior.shape.present_generators, 1)
        # A stretch by I + B adds B S B' beyond the drawn error. That widens the values where a correlation is unknown.
        whole = shared + (of_all["spread"] + of_all["own_spread"]).T[..., None] * np.eye(shared.shape[1])
        self._shared = (shared - whole @ whole / 2 if shared.shape[1] > 1 else shared).astype(self._diagonal.dtype)
        self.of_factor = _along(self._weights, self._applied(self._loadings))

    def rest(self, residuals: Floats) -> Floats:
        return self._applied(residuals) - self._loadings * (self.of_factor * _along(self._weights, residuals))

    def rest_of_gradient(self) -> Floats:
        """The transpose of the rest, applied to g."""
        along = self.of_factor * _along(self._loadings, self._gradient)
        return self._applied(self._gradient, transposed=True) - self._weights * along

    def _applied(self, vectors: Floats, transposed: bool = False) -> Floats:
        shared, scale = (self._shared.swapaxes(1, 2), 1 / self._scale) if transposed else (self._shared, self._scale)
        by_draw = shared @ (vectors / scale).swapaxes(0, 1)
        return self._diagonal * vectors + scale * by_draw.swapaxes(0, 1)


def _along(weights: Floats, values: Floats) -> Floats:
    """Weighted sums over the subscales, with axes (draw, student)."""
    return np.einsum("ks,kds->ds", weights[:, 0], values)
