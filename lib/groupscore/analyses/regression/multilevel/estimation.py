"""Fits a multilevel model in every group of a published run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.analyses.regression.fitting.groups import Groups, find_groups
from groupscore.analyses.regression.fitting.joint_items import scale_note
from groupscore.analyses.regression.fitting.model_students import ModelStudents, latent_specification, model_students
from groupscore.analyses.regression.fitting.specification import Specification
from groupscore.analyses.regression.fitting.subscales import StandardSubscales
from groupscore.analyses.regression.formula.latent_score import LatentScore
from groupscore.analyses.regression.formula.parser import Factor, Formula, parse_formula
from groupscore.analyses.regression.formula.variables import Number, outcome, predictor
from groupscore.analyses.regression.multilevel.blocks import Assembly
from groupscore.analyses.regression.multilevel.fitter import Fitter, GroupFit, StandardItems
from groupscore.analyses.regression.multilevel.levels import (
    Grouping,
    LevelWeighting,
    cluster_sums,
    groupings,
    nested,
    sample_variables,
    share_units,
)
from groupscore.analyses.regression.multilevel.parameterisation import Parameterisation
from groupscore.analyses.regression.options import RegressOptions
from groupscore.common.arrays import Bools, Floats
from groupscore.common.errors import ConvergenceError, InputError, listing
from groupscore.data.published import Published
from groupscore.data.units import linearisation_of, names_its_units
from groupscore.engine.protocol import Dataset
from groupscore.lake.variables import Variable
from groupscore.models.multilevel.fitting import MultilevelFit
from groupscore.models.multilevel.nesting import Block
from groupscore.survey.regression.iterated import Logistic
from groupscore.survey.regression.least_squares import LeastSquares
from groupscore.tabulation.measures import quantity


@dataclass(frozen=True)
class MultilevelResults:
    """`unsolved` says why some groups have no fit. `errors` is model, sandwich or taylor.

    `lone` marks the coefficients whose errors cannot be estimated, as they rest on one top-level cluster.
    A model of the responses has a `measurement` if it is of one subscale, or else `subscales`.
    """

    request: RegressOptions
    groups: Groups
    levels: list[Grouping]
    weights: LevelWeighting
    errors: str
    measurement: StandardItems | None
    batches: Dataset[ModelStudents]
    blocks: Dataset[Block]
    solved: dict[int, GroupFit]
    unsolved: dict[int, str]
    lone: dict[int, Bools]
    subscales: StandardSubscales | None = None

    @property
    def top_level(self) -> str:
        return self.levels[-1].name if self.levels else "sampling unit"

    @property
    def is_logistic(self) -> bool:
        return _is_logistic(self.request, self.groups.spec)

    def covariance(self, fit: MultilevelFit) -> Floats:
        """Of the fit's own parameters."""
        if self.errors != "taylor":
            return fit.inverse if self.errors == "model" else fit.sandwich
        deviations = np.hstack(list(self.taylor_deviations(fit)))
        return deviations @ deviations.T

    def taylor_deviations(self, fit: MultilevelFit) -> Floats:
        """Axes (independent sample, parameter, deviation)."""
        taylor, influence = self.groups.spec.taylor, fit.influence
        assert taylor and influence
        return np.array(taylor.deviations_by_sample(influence.keys, influence.values))

    def describe(self) -> str:
        spec = self.groups.spec
        errors = {
            "model": "model-based, from the observed information",
            "sandwich": f"sandwich, clustered by {self.top_level}",
            "taylor": "Taylor linearisation over the design's strata and units",
        }
        parts = [errors[self.errors], self.weights.describe(self.levels)]
        if spec.draws > 1:
            parts.append(f"{spec.draws} plausible values, all in the sampling variance")
        if spec.latent and self.request.method == "joint":
            parts.append(scale_note(spec.latent))
        return "; ".join(parts)


def fit_multilevel(published: Published, request: RegressOptions) -> MultilevelResults:
    """The engine keeps the students until `published` is closed."""
    formula = parse_formula(request.formula, multilevel=True)
    if not formula.random:
        raise InputError("The formula has a bar but no level. Write a level as in + (1 | school).")
    levels = groupings(published, formula)
    weights = LevelWeighting.of(published, levels, request.pool)
    if request.errors == "model" and weights.in_use:
        raise InputError(
            "Model-based errors would take sampling weights for counts of students. Use --errors sandwich."
        )
    groups = multilevel_groups(published, request, formula, levels, weights)
    latent = groups.spec.latent
    subscales = None
    if latent and len(latent.subscales) > 1:
        _check_several(request, latent, levels)
        subscales = StandardSubscales.of(published, latent)
    is_open = not (request.errors or groups.spec.taylor)
    # With no unit named the schools are the units, and only a level below them can share one.
    is_below = bool(published.stated_design["unit"]) or not any("school" in level.roles for level in levels)
    may_share = is_open and is_below and bool(levels and published.design.count) and names_its_units(published)
    return fitted(request, groups, levels, weights, subscales, may_share=may_share)


def _check_several(request: RegressOptions, latent: LatentScore, levels: list[Grouping]) -> None:
    unfit = {
        "method joint": request.method == "joint",
        "random slopes": any(term for level in levels for block in level.blocks for term in block),
        f"table of {request.show}": request.show != "coefficients",
        "`plausible_values`": request.plausible_values,
        "`details`": request.details,
    }
    for what, asked in unfit.items():
        if asked:
            raise InputError(
                f"A multilevel model of several subscales has no {what}. Leave that out, or fit one subscale at a "
                f"time: {listing(latent.subscales)}."
            )


def multilevel_groups(
    published: Published,
    request: RegressOptions,
    formula: Formula,
    levels: list[Grouping],
    weights: LevelWeighting,
    needed: Sequence[Variable] = (),
) -> Groups:
    """The first pass. A student who lacks one of the `needed` variables is left out, as one in no cluster is."""
    if request.method in ("direct", "joint"):
        spec = latent_specification(published, request, formula, several=True)
        if not spec.columns.intercept:
            raise InputError("A multilevel model of the item responses needs an intercept. Leave `0 +` or `- 1` out.")
    else:
        outcomes = [_outcome(published, formula.outcome, request.family)]
        spec = Specification.of_outcomes(published, request, formula, outcomes)
    if request.odds_ratios and not _is_logistic(request, spec):
        raise InputError("`odds_ratios` are for a logistic model, which needs a yes-or-no outcome.")
    spec = replace(
        spec,
        clusters=[*(each for level in levels for each in level.variables), *needed],
        cluster_weights=list(weights.columns.values()),
        # Replicate weights do not say which level they perturb, so none are read.
        design=replace(spec.design, multipliers=np.zeros((1, 0))),
        # Whether the samples need pooling is only known once the levels are.
        pool=request.pool or "total",
    )
    family = Logistic() if _is_logistic(request, spec) else LeastSquares()
    return find_groups(published, spec, family)


def _outcome(published: Published, named: Factor, family: str | None) -> Number:
    """A name that is no column's may be a level's, which stands for reaching it."""
    if family == "logistic" or not (named.operation or published.has(named.name)):
        return outcome(published, named, binary=True)
    found = predictor(published, named.as_number())
    if not isinstance(found, Number) or found.parts:
        raise InputError(f"The outcome {named.name} must be a score or a number, not a category.")
    if not named.operation:
        # This refuses the codes of a category, unless they are written I(x).
        quantity(published, named.name)
    return found


def _is_logistic(request: RegressOptions, spec: Specification) -> bool:
    return any(each.is_binary for each in spec.outcomes) and request.family != "linear"


def fitted(
    request: RegressOptions,
    groups: Groups,
    levels: list[Grouping],
    weights: LevelWeighting,
    subscales: StandardSubscales | None = None,
    further: Callable[[ModelStudents], Floats] | None = None,
    may_share: bool = False,
) -> MultilevelResults:
    """`further` is as in `Assembly`. If clusters `may_share` the design's units, and do, errors are Taylor's."""
    published, spec, measurement = groups.published, groups.spec, None
    if (latent := spec.latent) and not subscales:
        measurement = StandardItems.of(published, latent, request.method == "joint")
    variables = [*spec.clusters, *spec.cluster_weights, *sample_variables(published)]
    batches = model_students(groups, [each.column for each in variables])
    may_nest = any(level.roles != ["school"] for level in levels)
    if may_nest or may_share:
        batches = batches.keep()
    if may_nest:
        levels = nested(levels, batches.sum(partial(cluster_sums, levels)))
    if may_share and share_units(levels[-1], batches):
        # A sandwich between the top level's clusters would miss what those of one sampling unit have in common.
        spec = replace(spec, taylor=linearisation_of(published))
        groups = replace(groups, spec=spec)
    spans_samples = any(len(basis.summary.samples) > 1 for basis in groups.bases.values())
    if spans_samples and request.pool is None and not any(level.of_samples for level in levels):
        raise InputError(
            "This model spans independent samples, such as countries. Add their column to `by` or as a level, or say "
            "how to pool them: --pool total (by population) or senate (equal total weights)."
        )
    logistic = _is_logistic(request, spec)
    integrated = bool(latent) or logistic
    layouts = {
        target: Parameterisation.of(spec.columns, basis, levels, integrated) for target, basis in groups.bases.items()
    }
    students = {target: basis.summary.students for target, basis in groups.bases.items()}
    blocks = Assembly(levels, weights, layouts, integrated, spec.taylor, further).blocks(batches, students).keep()
    fitter = Fitter(blocks, layouts, spec.cell_name, latent.items if latent else None)
    if fitter.unsolved and not request.by:
        raise ConvergenceError(f"The model is not identified: {fitter.unsolved[0]}. Check its levels and terms.")
    if subscales:
        solved = fitter.subscales(subscales)
    elif measurement:
        solved = fitter.item_response(measurement)
    else:
        solved = fitter.logistic(spec.draws) if logistic else fitter.linear()
    is_sample = weights.in_use or spec.design.method not in ("srs", "census")
    usual = "sandwich" if is_sample else "model"
    errors = "taylor" if spec.taylor else request.errors or usual
    lone = {} if errors == "model" else fitter.lone_coefficients()
    return MultilevelResults(
        request, groups, levels, weights, errors, measurement, batches, blocks, solved, fitter.unsolved, lone, subscales
    )
