"""The table of a G study."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common.errors import InputError, listing
from groupscore.common.result import Result
from groupscore.quality.generalizability.anova import Components
from groupscore.quality.generalizability.design import MEAN, Design
from groupscore.quality.generalizability.dstudy import mixed_model
from groupscore.quality.generalizability.estimation import Matrix, estimate_components
from groupscore.stages.quality.dependability.facets import Faceted, faceted
from groupscore.stages.quality.dependability.source import Row, ScoreSource


@dataclass(frozen=True)
class Request:
    """`design` is as the user wrote it, with all of its facets."""

    design: Design
    scores: Sequence[str]
    multivariate: str | None
    fixed: int
    method: str

    @classmethod
    def of(
        cls,
        text: str,
        target: str | None,
        scores: Sequence[str],
        multivariate: str | None,
        fixed: Sequence[str],
        method: str,
    ) -> Request:
        design = Design.parse(text, target)
        held = sum({1 << design.place(name) for name in fixed})
        variables = 0 if multivariate is None else 1 << design.place(multivariate)
        if held & design.measured:
            raise InputError("The object of measurement, and what it is nested in, cannot be fixed. Check --fixed.")
        if loose := design.closure(held) & ~held & ~design.measured & ~variables:
            raise InputError(f"A fixed facet cannot be nested in a random one. Fix {design.name(loose)} too.")
        return cls(design, scores, multivariate, held, method.casefold())

    def estimate(self, source: ScoreSource) -> tuple[Faceted, dict[int, Matrix]]:
        data = faceted(source, self.design, self.scores, self.multivariate)
        variables = len(data.variables)
        return data, estimate_components(
            data.batches, data.design, data.linked, variables, source.weighted, self.method
        )


def error_method(source: ScoreSource, draws: int, otherwise: str) -> str:
    return source.design.describe(draws) if source.design.count else otherwise


def gstudy(source: ScoreSource, request: Request) -> Result:
    data, found = request.estimate(source)
    rows = [(cell, row) for cell, matrix in found.items() for row in _rows(source, data, cell, matrix, request.fixed)]
    normal = "from normal effects, for REML and for balanced designs with no weights"
    return source.result(rows, data.census, error_method(source, data.draws, normal))


def _rows(source: ScoreSource, data: Faceted, cell: int, matrix: Matrix, fixed: int) -> Iterator[Row]:
    variances: dict[tuple[int, int], float] = {}
    for (a, b), components in sorted(matrix.items(), key=lambda each: each[0][0] != each[0][1]):
        kept, mixing = list(components.variance), mixed_model(fixed, components)
        summary = source.summarised(np.tensordot(mixing, list(components.variance.values()), 1), data.census, cell)
        values = dict(zip(kept, summary.estimate[0].tolist(), strict=True))
        total = sum(max(value, 0) for value in values.values())
        for effect in components.design.effects:
            row: dict[str, Any] = (
                {"variable": data.variables[a], "other": data.variables[b]} if len(data.variables) > 1 else {}
            )
            value, se = values.get(effect, np.nan), np.nan
            if effect in kept:
                unmixed = np.count_nonzero(mixing[kept.index(effect)]) == 1
                se = (
                    components.se.get(effect, summary.se[0, kept.index(effect)])
                    if unmixed
                    else summary.se[0, kept.index(effect)]
                )
            row |= {"effect": data.design.label(effect), "variance": value, "se": float(se)}
            if a == b:
                variances[a, effect] = value
                row["percent"] = 100 * max(value, 0) / total if total > 0 else np.nan
            else:
                first, second = (variances.get((each, effect), np.nan) for each in (a, b))
                row["correlation"] = value / np.sqrt(first * second) if min(first, second) > 0 else np.nan
            extras: dict[str, Any] = {
                "df": components.df,
                "mean_square": components.mean_square,
                "anova": components.anova,
            }
            row |= {name: found.get(effect) for name, found in extras.items() if found}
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
