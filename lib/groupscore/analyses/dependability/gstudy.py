"""The `gstudy` command: the variance components of a design."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from groupscore.analyses.dependability.facets import Faceted, faceted
from groupscore.analyses.dependability.groups import Row
from groupscore.analyses.dependability.reading import GroupOptions, ScoreNames
from groupscore.common.errors import InputError, listing
from groupscore.data.study import OpenedStudy
from groupscore.quality.generalizability.anova import Components, UnidentifiedError
from groupscore.quality.generalizability.design import MEAN, Design
from groupscore.quality.generalizability.dstudy import mixed_model
from groupscore.quality.generalizability.estimation import Matrix, estimate_components
from groupscore.results.result import Result
from groupscore.study.options import Names, Option


class DesignOptions(GroupOptions):
    """What a G study and a D study share."""

    in_order = ("design",)

    design: Annotated[str, Option('Such as "person x (rater:task)", where raters are nested in tasks.')]
    score: ScoreNames = []
    object: Annotated[str | None, Option("What is measured. Default: the persons.", metavar="FACET")] = None
    fixed: Annotated[Names, Option("The facets that are not generalised over.", metavar="FACET")] = []
    multivariate: Annotated[str | None, Option("A facet whose levels are variables.", metavar="FACET")] = None
    method: Annotated[
        Literal["auto", "anova", "reml"], Option("anova, reml, or auto: REML for an unbalanced design.")
    ] = "auto"

    def parsed(self) -> tuple[Design, int]:
        """The design with all of its facets, and the set of the fixed ones."""
        design = Design.parse(self.design, self.object)
        fixed = design.set_of(self.fixed)
        variables = design.set_of([self.multivariate] if self.multivariate else [])
        if fixed & design.measured:
            raise InputError("The object of measurement, and what it is nested in, cannot be fixed. Check --fixed.")
        if random := design.closure(fixed) & ~fixed & ~design.measured & ~variables:
            raise InputError(f"A fixed facet cannot be nested in a random one. Fix {design.name(random)} too.")
        return design, fixed

    def estimate(self, data: Any, design: Design) -> tuple[Faceted, dict[int, Matrix | UnidentifiedError]]:
        """The scores, and each group's components."""
        scores = self.score if self.score or isinstance(data, OpenedStudy) else ["score"]
        with self.open(data, scores) as source:
            found = faceted(source, source.select(self.where, self.by), design, scores, self.multivariate)
            return found, estimate_components(
                found.batches, found.design, found.linked, len(found.variables), source.weighted, self.method
            )


class GstudyRequest(DesignOptions):
    """Variance components of a generalizability study.

    A file has a row for each `score` and a column for each facet. In a study the facets are student, school, any
    variable and any column of the item table, and the scores are the items' unless `score` names others. Several
    scores, or the levels of the facet `multivariate`, are variables with covariances.

    Returns
    -------
    <by>, <by>_label
        The group's code and label, for each variable of `by`.
    variable, other
        With several variables: the pair. Where they differ, the row holds a covariance component.
    effect
        Its facets, the outer one first. `residual` has them all.
    variance, se, percent, correlation
        The component, its standard error, and its share of the total or, for a covariance, its correlation.
    df, mean_square
        The ANOVA table of a balanced design.
    anova
        Beside REML, which stops at 0: the ANOVA estimate.
    levels, method
        The effect's number of levels, and whether ANOVA or REML was used.
    flag
        A negative component, or one that is not identified.

    Examples
    --------
    >>> study.gstudy("student x item", where={"state": "Texas"})

    References
    ----------
    Henderson's first method, and restricted maximum likelihood. The designs are written as Brennan writes them.
    """

    manual = "generalizability.md#variance-components"

    def run(self, data: Any) -> Result:
        design, fixed = self.parsed()
        scores, found = self.estimate(data, design)
        rows = rows_by_group(found, partial(_rows, scores, fixed))
        variance = error_method(scores, "normal theory, which needs REML or a balanced design with no weights")
        keys = ["variable", "other", "effect", "method"]
        return scores.groups.table(rows, variance, keys=keys, counts=["df", "levels"])


def error_method(data: Faceted, without_replicates: str) -> str:
    replication = data.groups.design
    return replication.describe(data.draws) if replication.count else without_replicates


def rows_by_group(
    found: Mapping[int, Matrix | UnidentifiedError], rows_of: Callable[[int, Matrix], Iterable[Row]]
) -> list[tuple[int, Row]]:
    """A group that gives no result keeps a row that says why, unless no group gives one."""
    rows, failures = [], []
    for cell, matrix in found.items():
        try:
            if isinstance(matrix, UnidentifiedError):
                raise matrix
            rows += [(cell, row) for row in rows_of(cell, matrix)]
        except UnidentifiedError as error:
            failures.append(error)
            rows.append((cell, {"flag": f"no estimate: {error}"}))
    if len(failures) == len(found):
        raise failures[0]
    return rows


def _rows(data: Faceted, fixed: int, cell: int, matrix: Matrix) -> Iterator[Row]:
    variances: dict[tuple[int, int], float] = {}
    # The variances come first, since a correlation needs them.
    for (a, b), components in sorted(matrix.items(), key=lambda each: each[0][0] != each[0][1]):
        kept, mixing = list(components.variance), mixed_model(fixed, components)
        summary = data.groups.summarised(np.tensordot(mixing, list(components.variance.values()), 1), cell)
        values, errors = (dict(zip(kept, each[0].tolist(), strict=True)) for each in (summary.estimate, summary.se))
        # An error from normal theory holds only for a component that took in no other.
        errors |= {each: se for each, se in components.se.items() if np.count_nonzero(mixing[kept.index(each)]) == 1}
        total = sum(max(value, 0) for value in values.values())
        pair = {"variable": data.variables[a], "other": data.variables[b]} if len(data.variables) > 1 else {}
        extras = {name: found for name in ("df", "mean_square", "anova") if (found := getattr(components, name))}
        for effect in components.design.effects:
            value = values.get(effect, np.nan)
            row: Row = pair | {"effect": data.design.label(effect), "variance": value, "se": errors.get(effect, np.nan)}
            if a == b:
                variances[a, effect] = value
                row["percent"] = 100 * max(value, 0) / total if total > 0 else np.nan
            else:
                first, second = (variances.get((each, effect), np.nan) for each in (a, b))
                row["correlation"] = value / np.sqrt(first * second) if min(first, second) > 0 else np.nan
            row |= {name: found.get(effect) for name, found in extras.items()}
            row |= {"levels": components.levels[effect], "method": components.method}
            yield row | {"flag": "; ".join(_flags(components, effect, value if a == b else 1.0, fixed))}


def _flags(components: Components, effect: int, value: float, fixed: int) -> Iterator[str]:
    design, holder = components.design, components.merged[effect]
    if holder == MEAN:
        yield "not identified: it has a single level"
    elif holder != effect:
        yield f"not identified: confounded with {design.label(holder)}"
    elif held := [design.name(each) for each, its in components.merged.items() if its == effect != each]:
        yield f"includes {listing(held)}"
    if value < 0:
        yield "negative: a D study takes it as 0"
    if value == 0 and components.anova:
        yield "at the bound of 0; see the anova column"
    if design.own(effect) & fixed:
        yield "has a fixed facet"
