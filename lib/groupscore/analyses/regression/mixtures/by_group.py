"""Fits a mixture model in each group of `by`, and joins the groups' tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.analyses.regression.fitting.group_fits import among
from groupscore.analyses.regression.fitting.groups import WHOLE_MODEL, Groups, Withheld, find_groups
from groupscore.analyses.regression.fitting.linearised import Linearised
from groupscore.analyses.regression.fitting.model_students import ModelStudents, latent_specification, model_students
from groupscore.analyses.regression.fitting.tables import reported
from groupscore.analyses.regression.formula.design_columns import Columns
from groupscore.analyses.regression.formula.latent_score import LatentScore
from groupscore.analyses.regression.formula.parser import parse_formula, parse_terms
from groupscore.analyses.regression.formula.variables import Category
from groupscore.analyses.regression.options import EngagementOptions
from groupscore.common.batches import Batches, Held, Sums
from groupscore.common.errors import ConvergenceError, GroupscoreError, InputError, listing
from groupscore.data.published import Published
from groupscore.engine.protocol import Dataset
from groupscore.models.fitting import Estimates, Fit
from groupscore.models.sampled_responses import SampledResponses
from groupscore.models.whitening import Design
from groupscore.results.result import Result
from groupscore.results.roles import Role
from groupscore.survey.regression.least_squares import LeastSquares

IN_ONE_TASK = 40_000
"""Groups of up to so many students are each fitted inside one task, side by side."""
_ALIASING = ("dropped:", "the reference")


@dataclass(frozen=True)
class Group:
    """What the fit of one group needs besides its students. `x` and `further` are the model's two formulas.

    `withheld` is what the reporting rules say of the `columns` of both formulas together.
    """

    name: str
    latent: LatentScore
    x: Columns
    further: Columns
    errors: Linearised
    columns: Columns
    withheld: Withheld

    def answered(self, batch: ModelStudents) -> SampledResponses:
        return SampledResponses(
            batch.responses, self.errors.weights(batch.weight, batch.replicates, batch.unit, batch.sample)
        )

    def table(self, found: Mapping[tuple[str, str], Estimates], fit: Fit) -> Result:
        """A row for each estimate, which is known by its kind and the column or component that it belongs to."""
        values = np.concatenate([each.values for each in found.values()])
        joined = Estimates(values, np.concatenate([each.deviations for each in found.values()]))
        labels = dict(zip(self.x.names + self.further.names, self.x.labels + self.further.labels, strict=True))
        # The intercept of a spread or a share goes by its term, which says whose it is.
        worded = [labels.get(name, "") if kind == "coefficient" or name != "intercept" else "" for kind, name in found]
        keys = {"term": [term_name(*each) for each in found], "label": worded}
        return self.errors.table(keys, [kind for kind, _ in found], joined, fit)

    def judged(self, table: Result, columns: Sequence[str]) -> Result:
        """Under the reporting rules, each row by those for its column, or for the whole model if it names none."""
        place = {
            name: place
            for place, name in enumerate(self.columns.names)
            # Each formula finds its own aliases: the two together have more.
            if not self.withheld.flags[place].startswith(_ALIASING)
        }
        return self.withheld[[place.get(name, WHOLE_MODEL) for name in columns]].applied(table)

    def own_column(self, category: str) -> str:
        """The column that speaks for a category. A reference's flag has passed to those that are measured from it."""
        flags = dict(zip(self.columns.names, self.withheld.flags, strict=False))
        if category in flags and not flags[category].startswith(_ALIASING):
            return category
        return next((name for name, flag in flags.items() if flag.endswith(f"({category})")), "")


def term_name(kind: str, name: str) -> str:
    if kind == "coefficient":
        return name
    return f"{kind}:{name}" if name else kind


def design_of(columns: Columns) -> Design:
    return Design(columns.names, columns.order)


def dropped(kind: str, columns: Columns, kept: list[str]) -> Result:
    """Rows for the columns that were asked for but say nothing that others do not."""
    flag = "dropped: zero for every student, or aliased with other terms"
    return Result.of_rows(
        [
            {"term": term_name(kind, name), "label": label, "flag": flag}
            for name, label, references in zip(columns.names, columns.labels, columns.references, strict=True)
            if name not in kept and not references
        ]
    )


Fitter = Callable[[Group, Batches[ModelStudents]], Result]


def fit_groups(
    published: Published,
    request: EngagementOptions,
    further: str | None,
    fitter: Callable[[LatentScore], Fitter],
    incomplete: bool = False,
    several: bool = False,
) -> Result:
    """`further` is the right side of the model's second formula. If `incomplete`, students may lack covariates.

    A model that can have `several` subscales also takes their composite.
    """
    if request.pool == "average":
        raise InputError("These models cannot be averaged over samples. Use --by, or --pool total or senate.")
    if request.school_effects and not published.stated_design["school"]:
        raise InputError("School effects need to know the schools. Name design.school, and run the study again.")
    if further and "|" in further:
        raise InputError("`spread` and `membership` take no level such as (1 | school). In a condition, write `or`.")
    formula, more = parse_formula(request.formula), parse_terms(further.strip().removeprefix("~")) if further else []
    known = set(map(frozenset, formula.terms))
    whole = replace(formula, terms=formula.terms + [each for each in more if frozenset(each) not in known])
    spec = latent_specification(published, request, whole, several)
    latent = spec.latent
    assert latent
    if len(latent.subscales) > 1 and not several:
        raise InputError(
            f"This model has one dimension, and {latent.name} has several. Fit one subscale at a time: "
            f"{listing(latent.subscales)}. Or use the distribution normal or mixture, with complete covariates."
        )
    # The reporting rules count the complete cases, even where the others are fitted too.
    complete = everyone = find_groups(published, spec, LeastSquares())
    if incomplete:
        everyone = find_groups(published, replace(spec, factors={}, columns=Columns.of([()], {})), LeastSquares())
    errors = Linearised(spec.design, spec.taylor, complete.confidence, request.school_effects)
    x = Columns.among(formula.all_terms, spec.factors)
    second = Columns.among([(), *sorted(more, key=len)], spec.factors)
    groups = {
        target: Group(spec.cell_name(target), latent, x, second, errors, spec.columns, complete.withheld[place])
        for place, target in enumerate(complete.targets.tolist())
        if target in complete.bases
    }
    categories = [each.variable.column for each in spec.factors.values() if isinstance(each, Category)]
    batches = model_students(everyone, [*categories, *(column for each in spec.numbers for column in each.columns)])
    fitted = _fitted(batches, everyone.students.max(), groups, fitter(latent))
    return _joined(complete, everyone, fitted, errors.describe())


def _fitted(batches: Dataset[ModelStudents], largest: int, groups: Mapping[int, Group], fitter: Fitter) -> Sums:
    """Each target's table. `largest` counts the students of the largest group."""
    if len(groups) > 1 and largest <= IN_ONE_TASK:
        places = {target: place for place, target in enumerate(groups)}
        gathered = batches.regroup(
            lambda batch: [(places[batch.target], batch)] if batch.target in places else [], len(groups)
        )
        return gathered.sum(partial(_fitted_in_task, groups, fitter))
    batches = batches.keep() if len(groups) > 1 else batches
    return {
        target: _explained(fitter, group, batches.expand(partial(among, [target])), len(groups) == 1)
        for target, group in groups.items()
    }


def _fitted_in_task(groups: Mapping[int, Group], fitter: Fitter, batches: list[ModelStudents]) -> Sums:
    return {batches[0].target: _explained(fitter, groups[batches[0].target], Held(batches))} if batches else {}


def _explained(fitter: Fitter, group: Group, batches: Batches[ModelStudents], alone: bool = False) -> Result:
    try:
        return fitter(group, batches)
    except GroupscoreError as error:
        if isinstance(error, ConvergenceError) and not alone:
            return Result.of({"flag": f"no estimate: {error}"})
        raise type(error)(f"For {group.name}: {error}" if group.name else str(error)) from None


def _joined(complete: Groups, everyone: Groups, fitted: Mapping[int, Result], variance: str) -> Result:
    """A group with no fit keeps one row, with the reason."""
    reasons, tables = dict(zip(complete.targets.tolist(), complete.withheld.flags[:, WHOLE_MODEL], strict=True)), []
    for target, students in zip(everyone.targets.tolist(), everyone.students.tolist(), strict=True):
        table = fitted.get(target) or Result.of({"flag": reasons.get(target, "no estimate: no student is complete")})
        tables.append(table if "n" in table.columns else table.with_columns({"n": [students] * table.length}))
    table = Result.stacked(tables)
    if table.columns.keys() == {"n", "flag"}:
        table = Result.of({"term": "", "estimate": np.nan, "se": np.nan, **table.columns})
    keys = [name for name in table.columns if table.role(name) is Role.KEY]
    table = table.with_columns({name: [each or "" for each in table.columns[name]] for name in keys})
    return reported(everyone, table, np.repeat(everyone.targets, [each.length for each in tables]), variance)
