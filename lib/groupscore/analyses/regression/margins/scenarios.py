"""Which margins a formula has, and the changes to the students that give them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.analyses.regression.formula.design_columns import Columns, choices
from groupscore.analyses.regression.formula.parser import Factor
from groupscore.analyses.regression.formula.variables import Category, Number, title_of
from groupscore.common import limits
from groupscore.common.arrays import Bools
from groupscore.common.errors import InputError, suggestion
from groupscore.common.names import folded, plain_number
from groupscore.data.cells import Cells
from groupscore.data.published import Published
from groupscore.data.selection import codes_of
from groupscore.data.students import Outcome
from groupscore.lake.ingested import level_codes
from groupscore.lake.variables import Variable
from groupscore.survey.regression.cases import Cases
from groupscore.survey.regression.margins import Scenarios

MARGINS = 1_000
_STEP = 1e-5


@dataclass(frozen=True)
class Input:
    """A variable or score that the formula's `factors` are made from."""

    source: Outcome
    variable: Variable | None
    factors: list[Factor]
    is_category: bool

    @property
    def name(self) -> str:
        return self.source.name

    def values_meant(self, given: Sequence[Any]) -> list[Any]:
        if self.variable and (self.is_category or self.variable.is_text):
            return codes_of(self.variable, given)
        try:
            numbers = [float(each) for each in given]
        except ValueError:
            numbers = codes_of(self.variable, given) if self.variable and self.variable.labels else [math.nan]
        if not np.isfinite(numbers).all():
            raise InputError(f"`at` takes numbers for {self.name}.")
        return list(map(plain_number, numbers))

    def changed(self, table: pa.Table, value: Any = None, step: float = 0.0) -> pa.Table:
        """With everyone at the `value`, or else a `step` further."""
        if isinstance(value, str):
            column = pa.array([value] * len(table))
        else:
            own = self.source.values(table).astype(float)
            moved = (own + step if value is None else np.full_like(own, value)).ravel()
            column = pa.FixedSizeListArray.from_arrays(moved, own.shape[1]) if self.source.stage else pa.array(moved)
        return table.set_column(table.column_names.index(self.source.column), self.source.column, column)


@dataclass(frozen=True)
class Scenario:
    """Inputs are set to `values` and then moved by `steps`. A factor that is `held` has that number for everyone."""

    values: Mapping[str, Any]
    steps: Mapping[str, float] = field(default_factory=dict)
    held: Mapping[Factor, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Margin:
    """`factor` times the mean prediction under one scenario, less any under a `baseline`."""

    at: Mapping[str, Any]
    term: str
    label: str
    scenario: Scenario
    baseline: Scenario | None = None
    factor: float = 1.0


class FormulaScenarios(Scenarios):
    def __init__(self, published: Published, columns: Columns, at: Mapping[str, Sequence[Any]], over: Cells) -> None:
        self.columns, self.over, self.inputs = columns, over, _inputs(published, columns)
        self.groups = math.prod(over.shape)
        for name in at:
            if (imputed := published.imputed.get(folded(name))) and imputed.variable.is_category:
                raise InputError(
                    f"{name} is an imputed category, which `at` cannot set. Its effects are given without."
                )
        grid = {self._named(name).name: self._named(name).values_meant(values) for name, values in at.items()}
        if both := grid.keys() & {variable.name for variable in over.variables}:
            raise InputError(f"{both.pop()} is in both `at` and `over`. Leave one out.")
        limits.require_within(math.prod(map(len, grid.values())), MARGINS, "margins", "Use fewer values in `at`.")
        points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        self.margins = [margin for point in points for margin in self._margins(point)]
        limits.require_within(len(self.margins) * self.groups, MARGINS, "margins", "Use fewer in `at` or `over`.")
        self.scenarios: list[Scenario] = []
        self.contrasts = np.zeros((len(self.margins), 2 * len(self.margins)))
        for row, margin in enumerate(self.margins):
            self.contrasts[row, self._place(margin.scenario)] = margin.factor
            if margin.baseline:
                self.contrasts[row, self._place(margin.baseline)] = -margin.factor
        self.contrasts = self.contrasts[:, : len(self.scenarios)]

    def changed(self, cases: Cases) -> Iterator[Cases]:
        for scenario in self.scenarios:
            table = cases.records
            for name, value in scenario.values.items():
                table = self.inputs[name].changed(table, value)
            for name, step in scenario.steps.items():
                table = self.inputs[name].changed(table, step=step)
            codes, values = self.columns.factor_values(table, cases.weighting)
            values |= {factor: np.full((1, len(table)), float(place)) for factor, place in scenario.held.items()}
            yield replace(cases, dummies=self.columns.dummies(codes, len(table)), numbers=self.columns.numbers(values))

    def members(self, cases: Cases) -> Bools:
        return np.asarray(self.over.numbers(cases.records) == np.arange(self.groups)[:, None])

    def really_in(self, cases: Cases) -> Bools:
        """The students whose own categories are those of each scenario; axes (scenario, student)."""
        own, found = (
            self.columns.factor_values(cases.records)[1],
            np.ones((len(self.scenarios), len(cases.weight)), bool),
        )
        for row, scenario in zip(found, self.scenarios, strict=True):
            for name, value in scenario.values.items():
                if self.inputs[name].is_category:
                    row &= level_codes(cases.records[self.inputs[name].source.column], [value]) >= 0
            for factor, place in scenario.held.items():
                row &= own[factor][0] == place
        return found

    def _named(self, name: str) -> Input:
        for each in self.inputs.values():
            if folded(each.name) == folded(name):
                return each
        raise InputError(f"`at` names '{name}', which is no predictor of the formula. {suggestion(name, self.inputs)}")

    def _place(self, scenario: Scenario) -> int:
        if scenario not in self.scenarios:
            self.scenarios.append(scenario)
        return self.scenarios.index(scenario)

    def _margins(self, at: Mapping[str, Any]) -> Iterator[Margin]:
        """The predicted mean, and then each input's effects. One that enters both smoothly and by steps has none."""
        yield Margin(at, "predicted_mean", "Predicted mean", Scenario(at))
        stepped: set[Factor] = set()
        for name, each in self.inputs.items():
            factors = [self.columns.factors[factor] for factor in each.factors]
            if each.is_category:
                if name not in at:
                    yield from self._between_values(at, each, factors)
            elif not any(isinstance(factor, Number) and factor.has_steps for factor in factors):
                step = _STEP * max(abs(each.source.centre), 1)
                above, below = Scenario(at, {name: step}), Scenario(at, {name: -step})
                yield Margin(at, name, title_of(each.variable) if each.variable else name, above, below, 0.5 / step)
            elif (factor := each.factors[0]) not in stepped and self._stands_alone(factor, at):
                stepped.add(factor)
                yield from self._between_steps(at, factor)

    def _stands_alone(self, factor: Factor, at: Mapping[str, Any]) -> bool:
        number = self.columns.factors[factor]
        if not (number.parts or (isinstance(number, Number) and number.is_binary)):
            return False
        made_from = [each for each in self.inputs.values() if factor in each.factors]
        return all(each.factors == [factor] and each.name not in at for each in made_from)

    def _between_values(self, at: Mapping[str, Any], each: Input, factors: list[Category | Number]) -> Iterator[Margin]:
        assert each.variable
        category = next((factor for factor in factors if isinstance(factor, Category)), Category(each.variable, 0))
        baseline = Scenario({**at, each.name: category.levels[category.reference]})
        for level, choice in zip(category.levels, choices(category), strict=True):
            if not choice.is_reference:
                yield Margin(at, choice.name, choice.label, Scenario({**at, each.name: level}), baseline)

    def _between_steps(self, at: Mapping[str, Any], factor: Factor) -> Iterator[Margin]:
        number = self.columns.factors[factor]
        assert isinstance(number, Number)
        baseline = Scenario(at, held={factor: number.parts.reference if number.parts else 0})
        for place, choice in enumerate(choices(number), 0 if number.parts else 1):
            if not choice.is_reference:
                yield Margin(at, choice.name, choice.label, Scenario(at, held={factor: place}), baseline)


def _inputs(published: Published, columns: Columns) -> dict[str, Input]:
    """By name. A variable of zeros and ones is a category here, whatever the formula makes of it."""
    inputs: dict[str, Input] = {}
    for factor, found in columns.factors.items():
        if isinstance(found, Number) and found.expression and "school" in found.expression.columns:
            raise InputError(f"Margins take school_mean() as a number, and not within {found.name}.")
        for source in found.inputs:
            is_variable = not source.stage and source.column not in published.computed
            variable = published.variable(source.name, "in a regression") if is_variable else None
            known = inputs.get(source.name) or Input(source, variable, [], bool(variable and variable.levels == [0, 1]))
            is_category = known.is_category or isinstance(found, Category) or bool(variable and variable.is_text)
            inputs[source.name] = replace(known, factors=[*known.factors, factor], is_category=is_category)
    return inputs
