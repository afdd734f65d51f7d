"""Plausible values from a fitted model: new coefficients and residual SDs for each draw, then each student's own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, symmetric_root
from groupscore.common.batches import Batches
from groupscore.common.keyed_random import Keys, key_of, normals
from groupscore.population.blocks import Block
from groupscore.population.draws import posterior_draws
from groupscore.population.integration import Students, propagation
from groupscore.population.methods import Method
from groupscore.population.model import Measurement, PopulationModel, Specification
from groupscore.population.refits import Refit


@dataclass(frozen=True)
class Draws:
    """A block's posterior moments and plausible values (student, subscale, draw), on the theta scale.

    `refitted` has one draw under each refit of the model, all from the same random numbers.
    """

    keys: Keys
    weight: Floats
    mean: Floats
    covariance: Floats
    values: Floats
    tag: Any
    refitted: Floats | None = None


def plausible_values(
    blocks: Batches[Block],
    measurement: Measurement,
    model: PopulationModel,
    specification: Specification,
    method: Method,
    refits: Sequence[Refit] = (),
) -> Batches[Draws]:
    """Draws for every student. `model` is still on the measurement's working metric."""
    shifts = _coefficient_draws(model, specification)
    numbers = _normals(np.array([key_of(specification.scope)]), "spread", specification)[0]
    errors = shifts, symmetric_root(model.fit.spread_noise) @ numbers
    return blocks.map(
        partial(_draw, measurement, model.coefficients, model.covariance, errors, specification, method, refits)
    )


def _coefficient_draws(model: PopulationModel, specification: Specification) -> Floats:
    """Errors in the coefficients with axes (predictor, subscale, draw), from normal numbers of named predictors."""
    basis, keys = model.basis, np.array([key_of(specification.scope, label) for label in model.predictors])
    shifts = np.zeros((len(keys), len(specification.subscales), specification.draws))
    parts, noises = np.split(basis.matrix, [basis.unshrunk], axis=1), (model.fit.main_noise, model.fit.component_noise)
    for kind, directions, rotation, noise in zip(("main", "components"), parts, basis.rotations(), noises, strict=True):
        numbers = symmetric_root(noise) @ _normals(keys, kind, specification)
        shifts += np.tensordot(directions @ rotation, numbers, 1)
    return shifts


def _normals(keys: Keys, purpose: str, specification: Specification) -> Floats:
    streams = [key_of(specification.seed, purpose, name) for name in specification.subscales]
    return np.stack([normals(keys, stream, specification.draws) for stream in streams], axis=1)


def _draw(
    measurement: Measurement,
    coefficients: Floats,
    covariance: Floats,
    errors: tuple[Floats, Floats],
    specification: Specification,
    method: Method,
    refits: Sequence[Refit],
    block: Block,
) -> Draws:
    predictors = block.predictors.dense()
    numbers, stream = _normals(block.keys, "student", specification), key_of(specification.seed, specification.scope)
    expected, (shifts, stretches) = coefficients.T @ predictors, errors
    students = Students.of(measurement.splines, block, expected, covariance, stream)
    approximation, posterior = (method.describe or method.integrate)(students)
    values = method.draw(approximation, posterior, numbers)
    # A change in the prior mean reaches the posterior through I - S W.
    reach = np.eye(len(covariance)) - covariance @ np.moveaxis(posterior.information, -1, 0)
    # Stretching the residuals by E moves a draw by (I - S W) E (theta - prior mean) + V E gradient.
    values += reach @ (np.tensordot(predictors.T, shifts, 1) + stretches * (values - expected.T[..., None]))
    values += (posterior.covariance * posterior.gradient).transpose(2, 0, 1) @ stretches
    origin, unit = measurement.origin, measurement.unit
    moments = origin + unit * posterior.mean.T, np.moveaxis(posterior.covariance, -1, 0) * np.outer(unit, unit)
    again = [_redrawn(refit, block, predictors, numbers[..., :1]) for refit in refits]
    refitted = origin[:, None] + unit[:, None] * np.concatenate(again, axis=2) if refits else None
    return Draws(block.keys, block.weight, *moments, origin[:, None] + unit[:, None] * values, block.tag, refitted)


def _redrawn(refit: Refit, block: Block, predictors: Floats, numbers: Floats) -> Floats:
    students = Students.of(refit.splines, block, refit.coefficients.T @ predictors, refit.covariance)
    return posterior_draws(*propagation(students), numbers)
