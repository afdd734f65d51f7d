"""Fits a multilevel model in every group of a published run."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from groupscore.common.arrays import Bools
from groupscore.common.batches import Sums
from groupscore.common.errors import ConvergenceError, InputError, listing
from groupscore.engine.protocol import Dataset
from groupscore.files.source import folded
from groupscore.models.multilevel.fitting import MOST_PASSES, Census, Fit, FitFailure, Key, Model, fit
from groupscore.models.multilevel.item_response import ItemResponseModel
from groupscore.models.multilevel.linear import LinearModel, least_squares_sums, leaves_residuals, with_products
from groupscore.models.multilevel.nesting import Block
from groupscore.models.multilevel.structure import SCHOOL, UNIT
from groupscore.stages.analysis.published import Published
from groupscore.stages.models.multilevel.blocks import Assembly, usable
from groupscore.stages.models.multilevel.layout import Layout
from groupscore.stages.models.multilevel.levels import Grouping, cluster_sums, groupings, nested, sample_variables
from groupscore.stages.models.multilevel.measurement import Measurement
from groupscore.stages.models.multilevel.request import MultilevelRequest
from groupscore.stages.models.multilevel.weights import Weights
from groupscore.stages.models.observations import ModelData, Observations, observations
from groupscore.stages.regression.formula import Formula, parse_formula


@dataclass(frozen=True)
class Solved:
    """One group's fits, one for each plausible value. The outcome is `origin` + `unit` times what was fitted."""

    layout: Layout
    census: Census
    fits: list[Fit]
    origin: float
    unit: float


@dataclass(frozen=True)
class Solution:
    """`unsolved` says why some groups have no fit. `errors` is model, sandwich or taylor."""

    request: MultilevelRequest
    data: ModelData
    levels: list[Grouping]
    weights: Weights
    errors: str
    measurement: Measurement | None
    batches: Dataset[Observations]
    blocks: Dataset[Block]
    solved: dict[int, Solved]
    unsolved: dict[int, str]
    left_out: dict[str, int]


@contextlib.contextmanager
def solution(published: Published, request: MultilevelRequest) -> Iterator[Solution]:
    """The students stay in the engine's keeping while this is open."""
    formula, latent = parse_formula(request.formula, multilevel=True), request.method != "pv"
    _require_supported(published, formula)
    levels = groupings(published, formula)
    weights = Weights.of(published, levels, request.pool)
    if request.errors == "model" and weights.in_use:
        raise InputError(
            "Model-based errors would take sampling weights for counts of students. Use --errors sandwich."
        )
    named = [
        *(each for level in levels for each in level.variables),
        *sample_variables(published),
        *weights.columns.values(),
    ]
    # Whether the samples need pooling is only known once the levels are.
    lenient = request.model_copy(update={"pool": request.pool or "total"})
    with observations(_without_replicates(published), lenient, formula, [each.name for each in named], latent) as data:
        yield _solve(request, data, levels, weights)


def _require_supported(published: Published, formula: Formula) -> None:
    scores = set(map(folded, published.scores))
    if among := [factor.name for term in formula.terms for factor in term if factor.folded in scores]:
        raise InputError(f"{among[0]} is a score, which cannot be a predictor in a multilevel model. Use a variable.")
    if not formula.random:
        raise InputError("A bar belongs in a level, as in + (1 | school).")


def _without_replicates(published: Published) -> Published:
    """The run, with no replicate weights to read."""
    lean = copy.copy(published)
    lean.design = replace(published.design, multipliers=np.zeros((1, 0)))
    return lean


def _solve(request: MultilevelRequest, data: ModelData, levels: list[Grouping], weights: Weights) -> Solution:
    prepared, plan, latent = data.prepared, data.plan, data.latent
    measurement = latent and Measurement.of(
        prepared.published, latent, request.method == "joint", plan.columns.intercept
    )
    tallied = data.batches.map(partial(usable, levels, weights, bool(latent))).keep()
    survey, batches = tallied.sum(partial(_surveyed, levels)), tallied.map(itemgetter(0))
    levels = nested(levels, survey)
    spans_samples = any(len(basis.outline.samples) > 1 for basis in prepared.bases.values())
    if spans_samples and request.pool is None and not any(level.of_samples for level in levels):
        raise InputError(
            "This model spans independent samples, such as countries. Add their column to `by` or as a level, or say "
            "how to pool them: --pool total (by population) or senate (equal total weights)."
        )
    layouts = {target: Layout.of(plan.columns, basis, levels, bool(latent)) for target, basis in prepared.bases.items()}
    shifts = {target: basis.shift for target, basis in prepared.bases.items()}
    students = {target: basis.outline.students for target, basis in prepared.bases.items()}
    blocks = (
        Assembly(levels, weights, layouts, shifts, bool(latent), plan.taylor).blocks(batches, students)
        if layouts
        else batches.expand(_nothing)
    )
    blocks = (blocks if latent else blocks.map(with_products)).keep()
    sums = blocks.sum(
        partial(
            _counted, len(measurement.free) if measurement else 0, measurement.items.categories if measurement else 0
        )
    )
    unsolved = {target: why for target in layouts if (why := _unidentified(sums.get(target), levels))}
    if unsolved and not request.by:
        raise ConvergenceError(
            f"The model is not identified: {next(iter(unsolved.values()))}. Leave a level or a term out."
        )
    sums = {target: sums[target] for target in layouts if target not in unsolved}
    censuses = {target: each["census"] for target, each in sums.items()}
    fits = _fits(data, blocks, layouts, sums, measurement) if sums else {}
    solved = {}
    for target, census in censuses.items():
        own = [each for key, each in fits.items() if key[0] == target]
        if latent and measurement:
            origin, unit = latent.offset + latent.slopes[0] * measurement.mean, latent.slopes[0] * measurement.sd
        else:
            origin, unit = shifts[target], own[0].model.unit
        solved[target] = Solved(layouts[target], census, own, origin, unit)
    is_sample = weights.in_use or plan.design.method not in ("srs", "census")
    errors = "taylor" if plan.taylor else request.errors or ("sandwich" if is_sample else "model")
    left_out = prepared.published.left_out(prepared.left_out | survey.get("left_out", {}))
    return Solution(request, data, levels, weights, errors, measurement, batches, blocks, solved, unsolved, left_out)


def _nothing(_: Observations) -> list[Block]:
    return []


def _surveyed(levels: list[Grouping], tallied: tuple[Observations, dict[str, int]]) -> Sums:
    return cluster_sums(levels, tallied[0]) | {"left_out": tallied[1]}


def _counted(items: int, categories: int, block: Block) -> Sums:
    if not items:
        return {block.target: {"census": Census.of(block), "least_squares": least_squares_sums(block)}}
    credits = np.bincount(block.responses.outcome, block.responses.credit, items * categories).reshape(items, -1)
    return {block.target: {"census": Census.of(block), "credits": credits}}


def _unidentified(sums: Sums | None, levels: list[Grouping]) -> str:
    """What can be told without fitting."""
    if sums is None:
        return "no student is left"
    census: Census = sums["census"]
    lower, upper = (levels[0].name, levels[-1].name) if levels else ("sampling unit",) * 2
    if census.units < 2:
        return f"all students are in one {upper}"
    if levels and census.schools == census.students:
        return f"each {lower} has one student, so its variance cannot be told from the residual's"
    if len(levels) > 1 and census.units == census.schools:
        return f"each {upper} has one {lower}, so their variances cannot be told apart"
    for level, name in ((SCHOOL, lower), (UNIT, upper)):
        if census.spare(level) < 1:
            return f"the predictors tell every {name} from the others, which leaves nothing to vary"
    if "least_squares" in sums and not leaves_residuals(sums["least_squares"]):
        return "the predictors fit the outcome exactly"
    return ""


def _fits(
    data: ModelData, blocks: Dataset[Block], layouts: Mapping[int, Layout], sums: Sums, measurement: Measurement | None
) -> dict[Key, Fit]:
    censuses = {target: each["census"] for target, each in sums.items()}
    models: dict[Key, Model] = {}
    try:
        if measurement is None:
            for target, each in sums.items():
                own = LinearModel.for_each_value(layouts[target].structure, each["least_squares"])
                models |= {(target, model.value): model for model in own}
            return fit(blocks, models, censuses)
        free = {target: _free_items(measurement, each["credits"]) for target, each in sums.items()}
        held = {}
        for target in sums:
            structure, nothing = layouts[target].structure, np.zeros_like(measurement.free)
            start = structure.start(np.zeros(structure.fixed))
            held[target, 0] = ItemResponseModel(structure, measurement.items, nothing, measurement.priors, start)
        models |= held
        fits = fit(blocks, models, censuses, rough=bool(measurement.free.any()))
        if not measurement.free.any():
            return fits
        models |= {key: replace(held[key], free=free[key[0]], structure_start=each.point) for key, each in fits.items()}
        return fit(blocks, models, censuses)
    except FitFailure as failure:
        raise _explained(data, layouts[failure.target], models[failure.target, 0], failure) from None


def _free_items(measurement: Measurement, credits: np.ndarray) -> Bools:
    """An item that no student of a group took stays as it is."""
    items, free = measurement.items, measurement.free & credits.any(axis=1)[:, None]
    if (unearned := free.any(axis=1) & (items.has_category & (credits == 0)).any(axis=1)).any():
        raise ConvergenceError(
            "The model is not identified: no student of a group earned some score of "
            f"{listing(items.names[unearned])}. Use --method direct, or larger groups."
        )
    return free


def _explained(data: ModelData, layout: Layout, model: Model, failure: FitFailure) -> ConvergenceError:
    names, cells = layout.parameter_names, data.plan.cells
    if isinstance(model, ItemResponseModel):
        names += [f"item {model.items.names[item]}" for item in np.nonzero(model.free)[0]]
    culprits = listing(dict.fromkeys(names[parameter] for parameter in failure.parameters))
    place = f" for {cells.names(np.array([failure.target]))[0]}" if cells.variables else ""
    remedy = (
        "Use --method direct, or set calibration.priors." if "item " in culprits else "Leave a term or a level out."
    )
    if failure.flat:
        return ConvergenceError(f"The model{place} is not identified: the likelihood is flat in {culprits}. {remedy}")
    return ConvergenceError(
        f"The model{place} did not converge in {MOST_PASSES} passes: {culprits} still moves. {remedy}"
    )
