"""Calls for generalizability, composites, decisions and raters.

Each function takes a path or DataFrame, and has a method of `Study` like it. All take `by` and `where`. For a file,
`weight` names a column, `missing` lists the codes for no score, and `engine`, `spark`, `sheet` and `encoding` say how
to read it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from groupscore.api.base import StudyBase, returns_frame
from groupscore.api.loose_arguments import Conditions, Names, Numbers, conditions, listed, numbers
from groupscore.common.errors import InputError
from groupscore.common.result import Result
from groupscore.stages.quality.unused_options import refuse_unused

if TYPE_CHECKING:
    from groupscore.stages.quality.dependability.file_source import FileSource
    from groupscore.stages.quality.dependability.source import ScoreSource
    from groupscore.stages.quality.dependability.study_source import StudySource

Cuts = Numbers | Mapping[str, float]


def _file(
    data: Any,
    by: Names = None,
    where: Conditions = None,
    weight: str | None = None,
    missing: Any = None,
    **reading: Any,
) -> FileSource:
    from groupscore.stages.plain_files import open_table
    from groupscore.stages.quality.dependability.file_source import FileSource

    return FileSource(open_table(data, "scores", **reading), listed(by), conditions(where), weight, listed(missing))


@returns_frame
def gstudy(
    data: Any,
    design: str,
    *,
    score: Names = "score",
    object: str | None = None,
    fixed: Names = None,
    multivariate: str | None = None,
    method: str = "auto",
    **options: Any,
) -> Result:
    """Variance components, from a row for each score and a column for each facet of a design like "person x task".

    `rater:task` nests raters in tasks. Several `score` columns, or the levels of the facet `multivariate`, are
    variables with covariances. `method` is anova, reml, or auto: REML where the design is unbalanced.
    """
    from groupscore.stages.quality.dependability import gstudy as stage

    request = stage.Request.of(design, object, listed(score) or ["score"], multivariate, listed(fixed), method)
    with _file(data, **options) as source:
        return stage.gstudy(source, request)


@returns_frame
def dstudy(
    data: Any,
    design: str,
    *,
    sizes: Mapping[str, Numbers] | None = None,
    target: float | None = None,
    coefficient: str = "generalizability",
    cost: Mapping[str, float] | None = None,
    d_design: str | None = None,
    weights: Numbers = None,
    score: Names = "score",
    object: str | None = None,
    fixed: Names = None,
    multivariate: str | None = None,
    method: str = "auto",
    **options: Any,
) -> Result:
    """Error variances and coefficients of the `object`'s mean score: as observed, or for each combination of `sizes`.

    With a `target` for the `coefficient`, the cheapest designs that reach it; `cost` prices a level of a facet, or of
    several as in "task x rater". `d_design` nests facets that were crossed. `weights` make a composite of several
    variables, and (-1, 1) their growth. The rest is as in `gstudy`.
    """
    from groupscore.stages.quality.dependability import dstudy as stage

    request = stage.Request.of(design, object, listed(score) or ["score"], multivariate, listed(fixed), method)
    wishes = _wishes(sizes, d_design, weights, target, coefficient, cost)
    with _file(data, **options) as source:
        return stage.dstudy(source, request, wishes)


def _wishes(sizes: Any, design: str | None, weights: Numbers, target: Any, coefficient: str, cost: Any) -> Any:
    from groupscore.stages.quality.dependability.dstudy import Wishes

    prices = {name: numbers(price, "a cost") for name, price in (cost or {}).items()}
    if any(len(each) != 1 for each in prices.values()):
        raise InputError("A cost is one number. Write it as --cost task=10, and repeat --cost for another facet.")
    sizes = {name: numbers(values, "the sizes") for name, values in (sizes or {}).items()}
    single = {name: each[0] for name, each in prices.items()}
    return Wishes(sizes, design, numbers(weights, "the weights"), target, coefficient, single)


@returns_frame
def composite(
    data: Any,
    *,
    score: Names = None,
    reliability: Numbers = None,
    parts: Mapping[str, Names] | None = None,
    items: Any = None,
    weights: Numbers = None,
    standardise: bool = False,
    **options: Any,
) -> Result:
    """A weighted sum's reliability, its parts' nominal, effective and best weights, and whether each adds value.

    The parts are `score` columns, each with its `reliability`; or sets of item columns, by name or glob in `parts`, or
    by the subscales of the table `items`. Weights of (-1, 1) give the reliability of growth.
    """
    from groupscore.stages.quality.dependability.composites import parts_in

    if parts and items is not None:
        raise InputError("Give the parts' items with --part or with --items, not both.")
    with _file(data, **options) as source:
        return _composite(
            source,
            score,
            reliability,
            parts if items is None else parts_in(items),
            weights,
            standardise,
        )


def _composite(
    source: ScoreSource, score: Names, reliability: Numbers, parts: Any, weights: Numbers, standardise: bool
) -> Result:
    from groupscore.stages.quality.dependability import composites

    given = listed(score), numbers(reliability, "the reliabilities"), conditions(parts), numbers(weights, "the weights")
    return composites.composite(source, *given, standardise)


@returns_frame
def decisions(
    data: Any = None,
    cuts: Cuts = None,
    method: str | None = None,
    *,
    score: str | None = None,
    reliability: float | None = None,
    min_score: float = 0.0,
    max_score: float | None = None,
    columns: Names = None,
    count: str | None = None,
    items: Any = None,
    form: Any = None,
    D: float | None = None,
    normal: Numbers = None,
    **options: Any,
) -> Result:
    """How accurately and consistently `cuts` classify, each alone and all together.

    livingston-lewis takes a `score` column with its `reliability` and range, or item `columns`; `count` is a column of
    frequencies. lee (cuts on the summed score) and rudner (cuts on theta) take the parameters in `items`, and either a
    `score` column of thetas or the mean and SD of a `normal` distribution.
    """
    from groupscore.stages.quality.dependability import decisions as stage

    method = stage.method_named(method or ("livingston-lewis" if items is None else "lee"))
    stated, is_modelled = stage.Cuts.of(_cuts(cuts)), method != "livingston-lewis"
    classical = {
        "reliability": reliability,
        "min-score": min_score or None,
        "max-score": max_score,
        "columns": columns or None,
    }
    refuse_unused(
        classical if is_modelled else {"items": items, "form": form, "D": D, "normal": normal}, f"the method {method}"
    )
    refuse_unused({"weight": options.get("weight")} if count else {}, "--count")
    options |= {"weight": count} if count else {}
    if (items if is_modelled else data) is None:
        raise InputError(
            f"The method {method} needs {'item parameters, in --items' if is_modelled else 'a file of scores'}."
        )
    if not is_modelled:
        with _file(data, **options) as source:
            score = score or (None if columns else source.table.find("score", "total"))
            return stage.livingston_lewis(
                source, stated, score, listed(columns), reliability, (min_score, max_score), bool(count)
            )
    test = stage.OneForm(stage.form_of(items, form, D), stated, method)
    if data is None:
        refuse_unused(
            {name: options.get(name) or None for name in ("by", "where", "weight", "missing")} | {"score": score},
            "no file of thetas",
        )
        if len(moments := numbers(normal, "--normal") or [0, 1]) != 2:
            raise InputError("--normal takes the mean and the SD of theta, as in --normal 0,1.")
        return test.for_normal(*moments)
    refuse_unused({"normal": normal}, "a file of thetas")
    with _file(data, **options) as source:
        return test.for_thetas(source, score or "theta")


def _cuts(cuts: Cuts) -> Any:
    if isinstance(cuts, Mapping):
        return dict(zip(cuts, numbers(cuts.values(), "the cuts"), strict=True))
    return numbers(cuts, "the cuts")


@returns_frame
def raters(
    data: Any,
    *,
    score: Names = "score",
    person: str | None = None,
    rater: str = "rater",
    task: Names = None,
    cycle: str | None = None,
    machine: Any = None,
    **options: Any,
) -> Result:
    """Agreement, kappas, intraclass correlations and severity, for all raters and for each against the others.

    The data has a row for each rating, where `person` and any `task` columns name the response; or several `score`
    columns, one for each rater. `cycle` adds drift. `machine` names a rater who is judged against the humans.
    """
    from groupscore.stages.quality.dependability import raters as stage
    from groupscore.stages.quality.dependability.file_source import ID_COLUMNS, RECORD

    scores = listed(score) or ["score"]
    with _file(data, **options) as source:
        person = person or (
            RECORD if len(scores) > 1 else source.table.find(*ID_COLUMNS[1:], "id", "response") or "person"
        )
        return stage.raters(source, stage.Layout(scores, person, rater, listed(task), cycle), machine)


class Dependability(StudyBase):
    """Methods for generalizability, composites, decisions and raters. Each uses the study's weights and replicates."""

    def _scores(self, by: Names = None, where: Conditions = None, names: Names = None) -> StudySource:
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.quality.dependability.study_source import StudySource

        stage = "ingest" if listed(names) else "calibrate"
        published = Published.latest(self.lake, self.settings, stage, listed(names))
        return StudySource(published, listed(by), conditions(where))

    @returns_frame
    def gstudy(
        self,
        design: str,
        *,
        score: Names = None,
        object: str | None = None,
        fixed: Names = None,
        multivariate: str | None = None,
        method: str = "auto",
        by: Names = None,
        where: Conditions = None,
    ) -> Result:
        """As `groupscore.gstudy`, of the item scores or of a `score`.

        Facets are student, school, any variable, and any column of the item table, such as item and subscale.
        """
        from groupscore.stages.quality.dependability import gstudy as stage

        request = stage.Request.of(design, object, listed(score), multivariate, listed(fixed), method)
        with self._scores(by, where, score) as source:
            return stage.gstudy(source, request)

    @returns_frame
    def dstudy(
        self,
        design: str,
        *,
        sizes: Mapping[str, Numbers] | None = None,
        target: float | None = None,
        coefficient: str = "generalizability",
        cost: Mapping[str, float] | None = None,
        d_design: str | None = None,
        weights: Numbers = None,
        score: Names = None,
        object: str | None = None,
        fixed: Names = None,
        multivariate: str | None = None,
        method: str = "auto",
        by: Names = None,
        where: Conditions = None,
    ) -> Result:
        """As `groupscore.dstudy`. "(student:school) x item" with object="school" judges school means."""
        from groupscore.stages.quality.dependability import dstudy as stage

        request = stage.Request.of(design, object, listed(score), multivariate, listed(fixed), method)
        wishes = _wishes(sizes, d_design, weights, target, coefficient, cost)
        with self._scores(by, where, score) as source:
            return stage.dstudy(source, request, wishes)

    @returns_frame
    def composite(
        self,
        *,
        score: Names = None,
        reliability: Numbers = None,
        parts: Mapping[str, Names] | None = None,
        weights: Numbers = None,
        standardise: bool = False,
        by: Names = None,
        where: Conditions = None,
    ) -> Result:
        """As `groupscore.composite`. By default the parts are the summed scores of the subscales."""
        with self._scores(by, where, score) as source:
            return _composite(source, score, reliability, parts, weights, standardise)

    @returns_frame
    def decisions(
        self,
        cuts: Cuts = None,
        method: str = "rudner",
        *,
        score: str | None = None,
        reliability: float | None = None,
        min_score: float = 0.0,
        max_score: float | None = None,
        columns: Names = None,
        by: Names = None,
        where: Conditions = None,
    ) -> Result:
        """As `groupscore.decisions`. For rudner and lee, `cuts` are on the reporting scale, and default to `levels`."""
        from groupscore.stages.quality.dependability import decisions as stage
        from groupscore.stages.quality.dependability import study_decisions

        method = stage.method_named(method)
        with self._scores(by, where, score) as source:
            if method == "livingston-lewis":
                stated = study_decisions.cuts_of(source, score, _cuts(cuts))
                return stage.livingston_lewis(
                    source, stated, score, listed(columns), reliability, (min_score, max_score)
                )
            given = {
                "reliability": reliability,
                "min-score": min_score or None,
                "max-score": max_score,
                "columns": columns or None,
            }
            refuse_unused(given, f"the method {method}")
            score = score or study_decisions.default_score(source)
            return study_decisions.modelled_decisions(
                source, score, study_decisions.cuts_of(source, score, _cuts(cuts)), method
            )

    @returns_frame
    def raters(
        self, *, score: Names = None, machine: str | None = None, by: Names = None, where: Conditions = None
    ) -> Result:
        """As `groupscore.raters`, with a numeric variable in `score` for each rater, scoring or machine."""
        from groupscore.stages.quality.dependability import raters as stage

        if len(listed(score)) < 2:
            raise InputError("In a study each rater's scores are a variable. Name two or more, each with --score.")
        with self._scores(by, where, score) as source:
            return stage.raters(source, stage.Layout(listed(score)), machine)
