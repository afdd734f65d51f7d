"""A whole conditioning model: contrasts, components, the fit, and plausible values from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from groupscore.common.batches import Batches, Held, Sums
from groupscore.common.errors import InputError
from groupscore.common.keyed_random import key_of
from groupscore.population.blocks import Block, ConditioningBatch
from groupscore.population.design import design_of
from groupscore.population.methods import method_named
from groupscore.population.model import Measurement, PopulationModel, Specification
from groupscore.population.plausible_values import Draws, plausible_values
from groupscore.population.refits import refit_in_replicates
from groupscore.population.regression import fit_regression
from groupscore.population.scoring_model import ScoringModel
from groupscore.population.selection import Screened
from groupscore.population.shape_search import fit_shape
from groupscore.population.updates import Problem

_LEAKED_SHARE, _LEAKED_RELIABILITY = 0.05, 0.1
_MOST_TABULATED = 100_000


def condition(
    batches: Batches[ConditioningBatch],
    measurement: Measurement,
    specification: Specification,
    replicated: Sequence[Measurement] = (),
) -> tuple[PopulationModel, Batches[Draws]]:
    """Fit the model, and give it with the (lazy) draws of every student, with or without responses.

    `replicated` are the items under the full weight and then under each of the batches' replicate weights. With them,
    the model is fitted again under each, and the draws show how that moves them.
    """
    screened = Screened.of(design_of(batches, measurement, specification), specification)
    return condition_screened(screened, measurement, specification, replicated)


def condition_screened(
    screened: Screened, measurement: Measurement, specification: Specification, replicated: Sequence[Measurement] = ()
) -> tuple[PopulationModel, Batches[Draws]]:
    """The rest of `condition`, for a model that has waited to hear which terms are shared."""
    method = method_named(specification.method, len(specification.subscales))
    splines, unit = measurement.splines, measurement.unit
    design, promotions = screened.promoted(specification.shared, specification.shared_for_spread)
    blocks, basis, moments = design.blocks, design.basis, design.moments
    if isinstance(blocks, Held) and design.students * splines.subscales <= _MOST_TABULATED:
        blocks = blocks.map(partial(Block.with_likelihoods, splines=splines))

    stream = key_of(specification.seed, specification.scope)
    problem = Problem(
        blocks, splines, basis, moments, specification.tolerance, specification.max_passes, specification.quiet, stream
    )
    fit = fit_regression(problem, design.centre, method)
    model = PopulationModel(
        predictors=design.labels,
        coefficients=basis.matrix @ fit.coefficients,
        covariance=fit.covariance,
        centres=design.contrasts.centres,
        aliased=[label for label, aliased in zip(design.labels, basis.aliased, strict=True) if aliased],
        basis=basis,
        fit=fit,
        school_effects=design.school_effects,
        students=design.students,
        no_responses=design.no_responses,
        unmeasured=design.unmeasured,
        promotions=promotions,
    )
    if not specification.allow_small_residual:
        _refuse_leaks(model, moments, specification.subscales)
    if specification.shape != "normal":
        model = replace(model, shape=fit_shape(problem, fit, grows=specification.shape == "learnt"))

    refits = refit_in_replicates(problem, fit, model.shape, [each.splines for each in replicated])
    drawn, draws = plausible_values(blocks, measurement, model, specification, method, refits)
    model = replace(model, scoring=ScoringModel.of(design, drawn, measurement.origin, unit))
    coefficients = model.coefficients * unit
    coefficients[0] += measurement.origin
    return replace(model, coefficients=coefficients, covariance=fit.covariance * np.outer(unit, unit)), draws


def _refuse_leaks(model: PopulationModel, moments: Sums, subscales: list[str]) -> None:
    """A residual variance that is tiny, and too small for the test to see, means a predictor is itself a score."""
    fit, size = model.fit, len(subscales)
    names = [*(f"'{name}'" for name in subscales), "the subscales' average"]
    mixtures = np.column_stack([np.eye(size), np.full(size, 1 / size)])
    residual = np.diag(mixtures.T @ fit.covariance @ mixtures)
    share = residual / (residual + ((fit.coefficients[1:] @ mixtures) ** 2).sum(axis=0))
    reliability = residual * np.r_[np.diag(fit.information), fit.information.sum()]
    leaked = (share < _LEAKED_SHARE) & (reliability < _LEAKED_RELIABILITY)
    if leaked.any():
        worst, informed = int(np.argmin(np.where(leaked, share, 1))), moments["informed"]
        products = informed - np.outer(informed[0], informed[0]) / informed[0, 0]
        likeness = np.abs(products @ model.coefficients @ mixtures[:, worst]) / model.basis.predictor_sd
        raise InputError(
            f"The conditioning model leaves only {share[worst]:.1%} of the variance of {names[worst]} "
            f"unexplained, mostly through '{model.predictors[int(np.argmax(likeness))]}'. A score or plausible value "
            "from the same responses must not be a predictor: list it in conditioning.exclude, or take it out of "
            "conditioning.main. If the fit is real, set conditioning.allow_small_residual: true."
        )
