"""The `dstudy` command, and its search for the cheapest designs that reach a target."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from groupscore.analyses.dependability.facets import Faceted
from groupscore.analyses.dependability.groups import NO_ERRORS, Row
from groupscore.analyses.dependability.gstudy import DesignOptions, error_method, rows_by_group
from groupscore.analyses.dependability.reading import Weights
from groupscore.common import limits
from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, listing
from groupscore.common.names import plain_number
from groupscore.files.values import code_text
from groupscore.quality.generalizability.anova import UnidentifiedError
from groupscore.quality.generalizability.design import Design
from groupscore.quality.generalizability.dstudy import (
    TERMS,
    Plans,
    levels_of_an_object,
    observed_size,
    variances,
    with_coefficients,
)
from groupscore.quality.generalizability.estimation import Matrix
from groupscore.results.result import Result
from groupscore.study.options import Numbers, Option, conditions, pairs

MOST_PLANS, MOST_SEARCHED, MOST_LEVELS_SEARCHED, CHEAPEST_SHOWN = 2_000, 200_000, 1_000, 5
_COEFFICIENTS = ("generalizability", "dependability")

Sizes = dict[tuple[int, int | None], Floats]
"""For each plan, by facet and by the variable that the size is for, or None for all."""


class DstudyRequest(DesignOptions):
    """The reliability of a mean score, as observed or under other designs; also of school means and of growth.

    The scores and facets are as in `gstudy`. "(student:school) x item" with object="school" judges school means.

    Returns
    -------
    <by>, <by>_label
        The group's code and label, for each variable of `by`.
    variable, weight
        With several variables: each one with its weight, and then their composite.
    n_<facet>
        The plan's number of levels of each facet.
    universe_variance, relative_error_variance, absolute_error_variance
        Of the object's mean score.
    generalizability, dependability, generalizability_se, dependability_se
        The coefficients for relative and for absolute decisions, and their errors where there are replicates.
    cost
        With `costs` or a `target`: the price of measuring one object.
    flag
        What was assumed, or that no design reaches the target.

    Examples
    --------
    >>> study.dstudy("student x item", sizes={"item": [20, 40]}, where={"state": "Texas"})

    References
    ----------
    Generalizability theory, as Brennan sets it out.
    """

    manual = "generalizability.md#d-studies"

    sizes: Annotated[
        dict[str, Numbers],
        Option("Numbers of levels. Each combination is a plan.", metavar="FACET=2,4", parse=conditions),
    ] = {}
    target: Annotated[float | None, Option("Find the cheapest designs that reach this coefficient.")] = None
    coefficient: Annotated[
        Literal["generalizability", "dependability"], Option("For the target: generalizability or dependability.")
    ] = "generalizability"
    costs: Annotated[
        dict[str, float],
        Option('The price of a level of a facet, or of "task x rater".', "--cost", metavar="FACET=10", parse=pairs),
    ] = {}
    d_design: Annotated[str | None, Option("The design to plan for, if it nests more.", metavar="DESIGN")] = None
    weights: Weights = []

    @model_validator(mode="after")
    def _numbers_make_sense(self) -> Self:
        if self.target is not None and not 0 < self.target < 1:
            raise ValueError(f"the target is {self.target:g}. Give a coefficient between 0 and 1, such as 0.8.")
        if not all(values and min(values) > 0 for values in self.sizes.values()):
            raise ValueError("every size must be above 0. Write them as --sizes task=2,4,6.")
        if not all(price >= 0 for price in self.costs.values()):
            raise ValueError("a cost cannot be negative. Write it as --cost task=10.")
        return self

    def run(self, data: Any) -> Result:
        design, fixed = self.parsed()
        nesting = None if self.d_design is None else _nesting(design, self.d_design)
        prices = {design.set_of(Design.parse(text).facets): price for text, price in self.costs.items()}
        for name in self.sizes:  # A slip is refused before the scores are read.
            design.place(name.partition("[")[0])
        scores, found = self.estimate(data, design)
        if self.weights and len(self.weights) != len(scores.variables):
            raise InputError(
                f"There are {len(self.weights)} weights for {len(scores.variables)} variable(s). Weights go with "
                "several --score columns, or with the levels of --multivariate, in order."
            )
        stated = {_sized(scores, name, fixed): values for name, values in self.sizes.items()}
        census = scores.groups.census

        def rows_of(cell: int, matrix: Matrix) -> Iterator[Row]:
            planner = _Planner(scores, matrix, fixed, nesting, _composite_weights(scores, matrix, self.weights), prices)
            if self.target is None:
                return planner.rows(cell, _grid(stated, MOST_PLANS))
            if census.verdicts.suppressed[census.place(cell)]:
                # The design that reaches a target would give the coefficient away.
                return planner.rows(cell, {})
            goal = self.coefficient, self.target
            return planner.rows(cell, planner.cheapest(stated, *goal), goal)

        keys = ["variable", "weight", "cost", *(f"n_{facet}" for facet in design.facets)]
        errors = [f"{name}_se" for name in _COEFFICIENTS]
        variance = error_method(scores, NO_ERRORS)
        return scores.groups.table(rows_by_group(found, rows_of), variance, keys=keys, errors=errors)


def _nesting(design: Design, text: str) -> tuple[int, ...]:
    other = Design.parse(text)
    if design.set_of(other.facets) != design.active:
        raise InputError(f"The D study's design needs the same facets as the G study's: {listing(design.facets)}.")
    within = [other.members(other.within[other.place(name)]) for name in design.facets]
    nesting = tuple(design.set_of(other.facets[place] for place in each) for each in within)
    if any(old & ~new for old, new in zip(design.within, nesting, strict=True)):
        raise InputError(
            "A D study can nest facets that the G study crossed, but it cannot cross those that it nested."
        )
    if replace(design, within=nesting).measured != design.measured:
        raise InputError("A D study cannot nest the object of measurement in a further facet.")
    return nesting


def _sized(data: Faceted, name: str, fixed: int) -> tuple[int, int | None]:
    """From `facet` or `facet[variable]`."""
    facet, _, level = re.sub(r"\]\s*$", "", name).partition("[")
    place = data.design.place(facet)
    if place not in data.design.members(data.design.active & ~data.design.measured & ~fixed):
        raise InputError(f"{facet} is fixed or is the object of measurement, so a D study cannot change its size.")
    codes = list(map(code_text, data.variables))
    if level and (code_text(level) not in codes or data.linked.active >> place & 1):
        raise InputError(f"'{name}' must name a facet nested in --multivariate, and one of: {listing(data.variables)}.")
    return place, codes.index(code_text(level)) if level else None


def _grid(candidates: Mapping[tuple[int, int | None], Sequence[float]], most: int) -> Sizes:
    limits.require_within(math.prod(map(len, candidates.values())), most, "designs", "Give fewer sizes.")
    axes = np.meshgrid(*(np.array(values, float) for values in candidates.values()), indexing="ij")
    return {key: axis.ravel() for key, axis in zip(candidates, axes, strict=True)}


def _composite_weights(data: Faceted, matrix: Matrix, stated: Sequence[float]) -> Floats:
    """By default, the variables' shares of the scores."""
    for (a, first), (b, second) in combinations_with_replacement(enumerate(data.variables), 2):
        if (a, b) not in matrix:
            raise UnidentifiedError(
                f"No {data.design.facets[data.design.target]} has scores on both {first} and {second}, so they have "
                "no composite. Leave one out with `where`."
            )
    scores = np.array([1 / matrix[v, v].concentration[data.design.active] for v in range(len(data.variables))])
    shares = np.ones(len(scores)) if data.linked == data.design else scores
    return np.array(stated or shares / shares.sum(), float)


@dataclass(frozen=True)
class _Planner:
    """One group's components. `weights` make the composite of the variables."""

    data: Faceted
    matrix: Matrix
    fixed: int
    nesting: tuple[int, ...] | None
    weights: Floats
    prices: Mapping[int, float]

    @property
    def facets(self) -> list[int]:
        return self.data.design.members(self.data.design.active & ~self.data.design.measured)

    def terms(self, sizes: Sizes) -> list[Floats]:
        """For each variable and then their composite; axes (term, plan, plausible value, weight)."""
        count = max(map(len, sizes.values()), default=1)
        found = {
            (a, b): variances(components, Plans(count, self._stated(sizes, a), self.fixed, self.nesting), a != b)
            for (a, b), components in self.matrix.items()
        }
        composite: Any = sum(
            (1 if a == b else 2) * self.weights[a] * self.weights[b] * each for (a, b), each in found.items()
        )
        return [with_coefficients(each) for each in (*(found[v, v] for v in range(len(self.weights))), composite)]

    def cost(self, sizes: Sizes) -> Floats:
        """A level of a linked facet is paid for once, and one of another facet for each variable."""
        design = replace(self.data.design, within=self.nesting or self.data.design.within)
        total: Any = np.zeros(max(map(len, sizes.values()), default=1))
        for effect, price in (self.prices or {design.active: 1.0}).items():
            for variable in range(len(self.weights) if design.closure(effect) & ~self.data.linked.active else 1):
                total = total + price * levels_of_an_object(design, effect, self._sizes(sizes, variable))
        return total

    def cheapest(
        self, stated: Mapping[tuple[int, int | None], Sequence[float]], coefficient: str, target: float
    ) -> Sizes:
        """Designs that reach the target with no level to spare, or else the one that comes nearest."""
        free = [
            place for place in self.facets if not self.fixed >> place & 1 and all(place != key[0] for key in stated)
        ]
        room = MOST_SEARCHED / math.prod(map(len, stated.values()))
        most = int(np.clip(room ** (1 / max(len(free), 1)), 1, MOST_LEVELS_SEARCHED))
        grid = _grid({**stated, **{(place, None): range(1, most + 1) for place in free}}, MOST_SEARCHED)
        # The search needs only the full-sample estimates, and none of the replicates.
        points = {
            pair: replace(each, variance={e: v[:, :1].mean(axis=0, keepdims=True) for e, v in each.variance.items()})
            for pair, each in self.matrix.items()
        }
        reached = replace(self, matrix=points).terms(grid)[-1][TERMS.index(coefficient), :, 0, 0]
        order = np.lexsort([-reached, self.cost(grid).round(9)])
        order, chosen = order[reached[order] >= target], list[int]()
        while len(order) and len(chosen) < CHEAPEST_SHOWN:
            chosen.append(order[0])
            # What remains must be smaller in some facet, or it has a level to spare.
            smaller = [each[order] < each[order[0]] for each in grid.values()]
            order = order[np.any([np.zeros(len(order)), *smaller], axis=0)]
        return {key: each[chosen or [int(np.argmax(np.nan_to_num(reached)))]] for key, each in grid.items()}

    def rows(self, cell: int, sizes: Sizes, goal: tuple[str, float] | None = None) -> Iterator[Row]:
        """For each plan, each variable and then any composite. The `goal` is a coefficient and its target."""
        terms, costs, groups = self.terms(sizes), self.cost(sizes), self.data.groups
        variables: list[int | None] = [*range(len(self.weights)), None] if len(self.weights) > 1 else [0]
        for plan, cost in enumerate(costs.tolist()):
            for variable, found in zip(variables, terms, strict=False):
                summary = groups.summarised(found[:, plan], cell)
                row = self._labels(sizes, plan, variable) | dict(zip(TERMS, summary.estimate[0].tolist(), strict=True))
                if groups.design.count:
                    row |= {f"{name}_se": float(summary.se[0, TERMS.index(name)]) for name in _COEFFICIENTS}
                is_whole, flags = variable == variables[-1], list(self._flags(sizes, variable))
                if self.prices or goal:
                    row["cost"] = cost if is_whole else None
                if goal and is_whole and not row[goal[0]] >= goal[1] - 1e-12:
                    flags.append("no design searched reaches the target")
                yield row | {"flag": "; ".join(dict.fromkeys(flags))}

    def _labels(self, sizes: Sizes, plan: int, variable: int | None) -> Row:
        """What a row is about. The composite, which is None, has a size only for a facet that the variables share."""
        row: Row = {}
        if variable is None:
            row = {"variable": "composite", "weight": None}
        elif len(self.weights) > 1:
            row = {"variable": self.data.variables[variable], "weight": float(self.weights[variable])}
        for place, size in self._sizes(sizes, variable or 0).items():
            has_size = variable is not None or place in self.data.linked.members(self.data.linked.active)
            value = plain_number(float(size[plan] if np.ndim(size) else size))
            row[f"n_{self.data.design.facets[place]}"] = value if has_size else None
        return row

    def _stated(self, sizes: Sizes, variable: int) -> dict[int, Floats]:
        return {place: each for own in (None, variable) for (place, of), each in sizes.items() if of == own}

    def _sizes(self, sizes: Sizes, variable: int) -> dict[int, Any]:
        observed = {place: observed_size(self.matrix[variable, variable], place) for place in self.facets}
        return observed | self._stated(sizes, variable)

    def _flags(self, sizes: Sizes, variable: int | None) -> Iterator[str]:
        design = self.data.design
        for each in range(len(self.weights)) if variable is None else [variable]:
            components = self.matrix[each, each]
            if negative := [design.label(e) for e, values in components.variance.items() if values[:, 0].mean() < 0]:
                yield f"takes the negative component of {listing(negative)} as 0"
            for place in design.members(design.shared) if self.nesting is None else []:
                own = design.closure(1 << place)
                who, facet = design.facets[design.target], design.facets[place]
                if components.overlap[own] > 0.9 * components.concentration[own]:
                    continue
                if place in self._stated(sizes, each):
                    yield f"as if every {who} met the same levels of {facet}"
                else:
                    yield f"the relative error includes the luck of which levels of {facet} a {who} met"
