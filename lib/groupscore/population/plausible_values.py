"""Plausible values from a fitted model: new coefficients, spreads and shape for each draw, then the students."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, symmetric_root
from groupscore.common.batches import Batches, Sums
from groupscore.common.errors import ConvergenceError
from groupscore.common.keyed_random import Keys, key_of, normals, uniforms
from groupscore.population import against_normal
from groupscore.population.blocks import Block
from groupscore.population.drawn_model import DrawnModel
from groupscore.population.draws import for_draws, moved_by_prior
from groupscore.population.integration import Integrand
from groupscore.population.likelihood import ItemSplines
from groupscore.population.methods import DEFAULT, Method
from groupscore.population.model import Measurement, PopulationModel, Specification
from groupscore.population.narrowing import STUDENTS_PER_HARMLESS_EFFECT, TRIAL_DRAWS, in_pairs, narrowing, widths
from groupscore.population.own_evidence import Marginals, OwnEvidence
from groupscore.population.refits import Refit
from groupscore.population.shape import Shape
from groupscore.population.shape_fit import ShapeFit
from groupscore.population.shaped_draws import shaped_draws
from groupscore.population.shaped_posterior import ShapedPosterior, mixture_moments

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# On the items' metric, where a test spans about 6.
_ABSURD = 100.0
Sampler = Callable[[Block, Specification], tuple[Floats, Floats, Floats, Marginals]]
"""Gives the posterior means and covariances, the draws (subscale, draw, student), and the priors."""


@dataclass(frozen=True)
class Draws:
    """A block's posterior moments and plausible values (student, subscale, draw), on the theta scale.

    `refitted` has one draw under each refit of the model, all from the same random numbers. If the model has a shape,
    `compared` (student, subscale, model, draw) has a few under it and under the normal model, in the same way, for a
    random sample of the students, whose weights are `compared_weight`.
    """

    keys: Keys
    weight: Floats
    mean: Floats
    covariance: Floats
    values: Floats
    tag: Any
    own: OwnEvidence
    refitted: Floats | None = None
    compared: Floats | None = None
    compared_weight: Floats | None = None


def plausible_values(
    blocks: Batches[Block],
    measurement: Measurement,
    model: PopulationModel,
    specification: Specification,
    method: Method,
    refits: Sequence[Refit] = (),
) -> tuple[DrawnModel, Batches[Draws]]:
    """The model with its errors drawn, and draws for every student. `model` is still on the working metric."""
    narrow, splines = np.eye(len(specification.subscales)), measurement.splines
    has_many_effects = (model.basis.unshrunk - 1) * STUDENTS_PER_HARMLESS_EFFECT > model.students
    # The programmes' own model lets its main effects widen the values.
    if has_many_effects and (model.shape or model.promotions):
        trial = replace(specification, draws=TRIAL_DRAWS)
        draw = sampler(splines, _drawn(model, trial, narrow, in_pairs), method)
        narrow = narrowing(blocks.sum(partial(_widths, draw, trial)))
    compared = min(against_normal.DRAWS, specification.draws) if model.shape else 0
    drawn = _drawn(model, specification, narrow, exact=compared)
    draw = sampler(splines, drawn, method)
    no_errors = np.zeros((*model.coefficients.shape, compared))
    normal = splines, model.coefficients, model.covariance, DEFAULT
    plain = partial(_from_normal, *normal, no_errors, no_errors[0], narrow) if compared else None
    share = against_normal.STUDENTS / model.students
    each = partial(block_draws, measurement, draw, specification, refits=refits, plain=plain, compared_share=share)
    return drawn, blocks.map(each)


def _drawn(
    model: PopulationModel,
    specification: Specification,
    narrow: Floats,
    arrange: Callable[[Floats], Floats] = np.asarray,
    exact: int = 0,
) -> DrawnModel:
    """`arrange` is given the drawn errors. A shape gives so many more `exact` draws, with none, after the others."""
    fits = [model.shape, *model.shape.rivals] if model.shape else []
    if fits:
        errors = [_coefficient_errors(model, fit, specification) for fit in fits]
        others = [_effect_errors(fit, model.predictors, specification) for fit in fits]
        padding = (0, 0), (0, 0), (0, exact)
        errors, others = ([np.pad(arrange(each), padding) for each in kind] for kind in (errors, others))
    else:
        numbers = _normals(np.array([key_of(specification.scope)]), "spread", specification)[0]
        errors = [arrange(_coefficient_errors(model, None, specification))]
        others = [arrange(symmetric_root(model.fit.spread_noise) @ numbers)]
    shapes, probabilities = [fit.shape for fit in fits], np.array([fit.probability for fit in fits])
    return DrawnModel(model.coefficients, model.covariance, shapes, probabilities, errors, others, narrow)


def sampler(splines: ItemSplines, model: DrawnModel, method: Method) -> Sampler:
    """From a block to its posterior mean and covariance, its draws, and its priors."""
    errors = list(zip(model.coefficient_errors, model.other_errors, strict=True))
    if not model.shapes:
        return partial(_from_normal, splines, model.coefficients, model.covariance, method, *errors[0], model.narrow)
    samplers: list[Sampler] = [
        partial(_from_shape, splines, shape, *own, model.narrow)
        for shape, own in zip(model.shapes, errors, strict=True)
    ]
    return partial(_from_rivals, samplers, model.probabilities) if len(samplers) > 1 else samplers[0]


def _widths(draw: Sampler, specification: Specification, block: Block) -> Sums:
    return widths(block.weight, *draw(block, specification)[:3])


def _coefficient_errors(model: PopulationModel, fit: ShapeFit | None, specification: Specification) -> Floats:
    """Errors in the coefficients with axes (predictor, subscale, draw), from normal numbers of named predictors."""
    basis, keys = model.basis, np.array([key_of(specification.scope, label) for label in model.predictors])
    errors, main_noise = np.zeros((len(keys), len(specification.subscales), specification.draws)), model.fit.main_noise
    if fit:
        # The shape's levels bring the part along the common factor, with each group's own information.
        direction = fit.shape.direction
        main_noise = main_noise - np.outer(direction, direction) / (direction @ np.linalg.solve(main_noise, direction))
    noises = {"main": main_noise, "shared": model.fit.main_noise, "components": model.fit.component_noise}
    for kind, directions in basis.parts.items():
        if not directions.size or (kind == "main" and fit and fit.has_every_level):
            continue
        numbers = symmetric_root(noises[kind]) @ _normals(keys, kind, specification)
        errors += np.tensordot(directions, np.tensordot(basis.rotations[kind], numbers, 1), 1)
    return errors


def _effect_errors(fit: ShapeFit, predictors: list[str], specification: Specification) -> Floats:
    """Errors in the shape's coefficients with axes (effect, reporting variable, draw)."""
    names, places = fit.shape.reporting.names(predictors), np.nonzero(fit.sds)
    labels = fit.shape.effects.labels([name.casefold() for name in specification.subscales])
    keys = np.array([key_of(specification.scope, labels[row], names[place]) for row, place in np.transpose(places)])
    errors = np.zeros((*fit.sds.shape, specification.draws))
    errors[places] = symmetric_root(fit.noise) @ normals(keys, key_of(specification.seed, "shape"), specification.draws)
    return errors


def _normals(keys: Keys, purpose: str, specification: Specification) -> Floats:
    """Standard normal numbers with axes (key, subscale, draw)."""
    streams = [key_of(specification.seed, purpose, name.casefold()) for name in specification.subscales]
    return np.stack([normals(keys, stream, specification.draws) for stream in streams], axis=1)


def _student_normals(splines: ItemSplines, narrow: Floats, block: Block, specification: Specification) -> Floats:
    """Each student's own, with axes (subscale, draw, student)."""
    numbers = _normals(block.keys, "student", specification).transpose(1, 2, 0).astype(splines.dtype, order="C")
    return np.tensordot(narrow.astype(splines.dtype), numbers, 1)


def _mean_errors(coefficient_errors: Floats, block: Block, like: Floats) -> Floats:
    return block.predictors.combined(coefficient_errors).astype(like.dtype)


def block_draws(
    measurement: Measurement,
    draw: Sampler,
    specification: Specification,
    block: Block,
    refits: Sequence[Refit] = (),
    plain: Sampler | None = None,
    compared_share: float = 1.0,
) -> Draws:
    block = block.with_likelihoods(measurement.splines)
    origin, unit = measurement.origin, measurement.unit

    def on_theta(values: Floats) -> Floats:
        return origin[:, None] + unit[:, None] * values.transpose(2, 0, 1).copy()

    mean, covariance, values, priors = draw(block, specification)
    values, learnt = np.split(values, [specification.draws], axis=1)
    again = [_from_refit(each, block, replace(specification, draws=1)) for each in refits]
    draws = Draws(
        block.keys,
        block.weight,
        origin + unit * mean.T,
        np.moveaxis(covariance, -1, 0) * np.outer(unit, unit),
        on_theta(values),
        block.tag,
        OwnEvidence.of(measurement, block, priors),
        on_theta(np.concatenate(again, axis=1)) if refits else None,
    )
    sample = np.flatnonzero(uniforms(block.keys, key_of(specification.seed, "compared"), 1) < compared_share)
    if not plain or not len(sample):
        return draws
    sampled = block if len(sample) == len(block.keys) else block.take(sample)
    normal = plain(sampled, replace(specification, draws=learnt.shape[1]))[2]
    compared = np.stack([on_theta(learnt[..., sample]), on_theta(normal)], axis=2)
    return replace(draws, compared=compared, compared_weight=block.weight[sample])


def _from_normal(
    splines: ItemSplines,
    coefficients: Floats,
    covariance: Floats,
    method: Method,
    coefficient_errors: Floats,
    log_sd_errors: Floats,
    narrow: Floats,
    block: Block,
    specification: Specification,
) -> tuple[Floats, Floats, Floats, Marginals]:
    stream = key_of(specification.seed, specification.scope)
    integrand = Integrand.of(splines, block, block.predictors.combined(coefficients), covariance, stream)
    approximation, posterior = (method.describe or method.integrate)(integrand)
    values = method.draw(approximation, posterior, _student_normals(splines, narrow, block, specification))
    log_sd = log_sd_errors[..., None].astype(values.dtype)
    moves = _mean_errors(coefficient_errors, block, values) + log_sd * (values - for_draws(integrand.mean, values))
    values += moved_by_prior(posterior, covariance, moves, for_draws(posterior.gradient, values) * log_sd)
    return posterior.mean, posterior.covariance, values, Marginals.normal(integrand.mean, covariance)


def _from_shape(
    splines: ItemSplines,
    shape: Shape,
    coefficient_errors: Floats,
    effect_errors: Floats,
    narrow: Floats,
    block: Block,
    specification: Specification,
) -> tuple[Floats, Floats, Floats, Marginals]:
    """Errors beyond the specified draws take the first random numbers again."""
    posterior = ShapedPosterior(splines, shape, block)
    numbers = _student_normals(splines, narrow, block, specification)
    chances = uniforms(block.keys, key_of(specification.seed, "class"), specification.draws).T
    mean_errors = _mean_errors(coefficient_errors, block, numbers)
    draw = np.arange(mean_errors.shape[1]) % specification.draws
    values = shaped_draws(posterior, numbers.take(draw, axis=1), chances[draw], mean_errors, effect_errors)
    if not (np.abs(values) < _ABSURD).all():
        raise ConvergenceError(
            "The learnt shape gives absurd plausible values. Items whose parameters the responses do not follow do "
            "this: check the item table for a mistyped slope or difficulty, or set conditioning.shape: normal."
        )
    return *posterior.moments, values, Marginals.shaped(posterior)


def _from_rivals(
    samplers: list[Sampler], probabilities: Floats, block: Block, specification: Specification
) -> tuple[Floats, Floats, Floats, Marginals]:
    """Each draw comes from one of several shapes, so that doubt between them is part of the variance between values."""
    means, covariances, values, priors = zip(*(each(block, specification) for each in samplers), strict=True)
    # Steps of the golden ratio give every run of draws, such as the first five, its due share of each shape.
    start = uniforms(np.array([key_of(specification.scope)]), key_of(specification.seed, "rival"), 1)[0]
    turns = np.tile((start + _GOLDEN_RATIO * np.arange(specification.draws)) % 1, (len(block.keys), 1))
    # The few draws beyond those stand for the average of the shapes, so there each student has a turn of their own.
    if further := values[0].shape[1] - specification.draws:
        turns = np.hstack([turns, uniforms(block.keys, key_of(specification.seed, "own rival"), further)])
    chosen = np.searchsorted(probabilities.cumsum()[:-1], turns.T)
    moments = mixture_moments(probabilities[:, None], np.array(means), np.array(covariances))
    return *moments, np.choose(chosen, values), Marginals.mixed(priors, probabilities)


def _from_refit(refit: Refit, block: Block, specification: Specification) -> Floats:
    """One draw under the refitted model, with no errors of its own."""
    no_errors = np.zeros((*refit.coefficients.shape, 1))
    students = np.eye(len(refit.covariance)), block, specification
    if refit.shape:
        of_effects = np.zeros((*refit.shape.effects.values.shape, 1))
        return _from_shape(refit.splines, refit.shape, no_errors, of_effects, *students)[2]
    model = refit.splines, refit.coefficients, refit.covariance, DEFAULT
    return _from_normal(*model, no_errors, no_errors[0], *students)[2]
