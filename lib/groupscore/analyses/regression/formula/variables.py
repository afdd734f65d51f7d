"""A formula's factors, found among the run's scores and variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.analyses.regression.formula.parser import COMPARISONS, EXPRESSION, GROUP_NUMBERS, GROUPS, Factor
from groupscore.analyses.regression.formula.parts import Levels, Spline, percentile_knots
from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.expressions import Call, Name, evaluate, parse
from groupscore.common.expressions import Number as Constant
from groupscore.common.names import folded, plain_number
from groupscore.data import binding
from groupscore.data.cells import Cells
from groupscore.data.computed import Among, Batch, Expression, SchoolMean, Tiles
from groupscore.data.imputed import Imputed
from groupscore.data.missing import Statements
from groupscore.data.published import Published
from groupscore.data.selection import Selection
from groupscore.data.students import Outcome, Students
from groupscore.engine.protocol import Dataset
from groupscore.lake.ingested import level_codes
from groupscore.lake.variables import Variable

_FEW_LEVELS, OUTCOME_CATEGORIES = 20, 20
_FOR_CATEGORIES = "For categories, use --family ordinal or multinomial."


@dataclass(frozen=True)
class Category:
    """`reference` is a place among the variable's levels."""

    variable: Variable
    reference: int

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def levels(self) -> list[Any]:
        return self.variable.levels or []

    @property
    def title(self) -> str:
        return title_of(self.variable)

    @property
    def parts(self) -> Levels:
        return Levels(self.levels, [self.variable.labels.get(each, str(each)) for each in self.levels], self.reference)

    @property
    def inputs(self) -> list[Outcome]:
        return [_as_outcome(self.variable)]

    def codes(self, table: pa.Table) -> Ints:
        return level_codes(table[self.variable.column], self.levels)


@dataclass(frozen=True)
class Number:
    """A score or variable after its `operation`. Text has `levels`, and its number is its place among them.

    `label` is that of the value with which it is compared, and `title` its own in full. With `parts` it makes several
    columns, or as an outcome has categories. An `expression` gives the values, and the `source` then only describes
    them.
    """

    name: str
    source: Outcome
    operation: str = ""
    argument: float = 0.0
    levels: list[Any] | None = None
    label: str = ""
    title: str = ""
    parts: Levels | Spline | None = None
    expression: Expression | None = None

    @property
    def key(self) -> str:
        """A formula may take one name both as categories and as a number, and their values differ."""
        return f"C({self.name})" if isinstance(self.parts, Levels) else self.name

    @property
    def inputs(self) -> list[Outcome]:
        """The variables and scores that it is made from."""
        if not self.expression:
            return [self.source]
        return list(dict.fromkeys([*self.expression.outcomes, *map(_as_outcome, self.expression.variables)]))

    @property
    def columns(self) -> list[str]:
        """Those of the lake that `raw` reads."""
        return [*(each.column for each in self.inputs), *(self.expression.columns if self.expression else ())]

    @property
    def is_refound(self) -> bool:
        """Whether every replicate has values of its own."""
        return bool(self.expression and self.expression.replicates)

    @property
    def has_steps(self) -> bool:
        calls = [each for each in self.expression.tree.walk() if isinstance(each, Call)] if self.expression else []
        stepped = any(each.is_condition or each.function in ("cut", "round", "floor") for each in calls)
        tiled = self.expression and any(isinstance(each, Among | Tiles) for each in self.expression.walk())
        return bool(self.is_binary or isinstance(self.parts, Levels) or stepped or tiled)

    @property
    def part_names(self) -> list[str]:
        """As in 'books=2 (11-25)'. The labels of an expression's categories speak for themselves."""
        if self.expression and self.parts:
            return self.parts.labels
        named = zip(self.parts.codes, self.parts.labels, strict=True) if self.parts else []
        return [f"{self.name}={code}" + ("" if label == str(code) else f" ({label})") for code, label in named]

    @property
    def is_binary(self) -> bool:
        return self.operation in COMPARISONS

    def raw(self, table: pa.Table, weighting: int = 0) -> Floats:
        """Axes (plausible value, student), with NaN for what is missing. Weighting r is replicate r, from 1."""
        if self.expression:
            values = np.array(Batch(table).values(self.expression, weighting).T, float, order="C")
            return np.where(np.isnan(values), np.nan, np.searchsorted(self.levels, values)) if self.levels else values
        if self.levels is None:
            return np.ascontiguousarray(self.source.values(table).T)
        codes = level_codes(table[self.source.column], self.levels)
        return np.where(codes < 0, np.nan, codes)[None]

    def apply(self, raw: Floats) -> Floats:
        """The `operation` is kept apart from the values, so that margins, perturbation and imputing can move those."""
        if not self.operation:
            return raw
        arguments = (Name(self.name),) if self.operation == "log" else (Name(self.name), Constant(self.argument))
        return evaluate(Call(self.operation, arguments), lambda _: raw)


def title_of(variable: Variable) -> str:
    return variable.label or variable.name


def predictor(
    published: Published, factor: Factor, most_levels: int = limits.PREDICTOR_LEVELS, selection: Selection | None = None
) -> Category | Number:
    """A spline's knots are found among the students of the `selection`, or else among all."""
    if factor.operation in COMPARISONS and _is_constant(published, factor.name):
        factor = Factor(f"{factor.name} {factor.operation} `{factor.argument}`", EXPRESSION)
    if factor.operation in COMPARISONS and _is_another_column(published, factor):
        factor = Factor(f"`{factor.name}` {factor.operation} `{factor.argument}`", EXPRESSION)
    if factor.is_expression:
        return _expression(published, factor)
    if factor.operation == "spline":
        return _spline(published, factor, selection or published.select({}, []))
    if imputed := published.imputed.get(folded(factor.name)):
        return _imputed(published, factor, imputed)
    if score := _score(published, factor.name):
        if factor.operation == "C":
            raise InputError(f"{score.name} is a score, not a category. Cut it, as in ({score.name} >= 250).")
        return _number(published, factor, score, None)
    variable = _variable(published, factor.name)
    if variable.is_text and factor.operation in ("<", "<=", ">", ">="):
        text = f'`{factor.name}` {factor.operation} "{factor.argument}"'
        name = f"{variable.name}{factor.operation}{factor.argument}"
        title = f"{title_of(variable)} {factor.operation} {factor.argument}"
        return replace(_expression(published, Factor(text, EXPRESSION)), name=name, title=title)
    if factor.operation == "C" or (not factor.operation and (variable.is_category or variable.is_text)):
        return _category(published, variable, factor.argument, most_levels)
    return _number(published, factor, _as_outcome(variable), variable)


def outcome(published: Published, factor: Factor, binary: bool) -> Number:
    """A level's name stands for reaching it, and a variable with two values for not being the reference."""
    name, variables = factor.name, published.ingested.variables
    if not factor.operation and not _score(published, name) and name not in variables:
        owners = [score.name for score in published.scores.values() if folded(name) in _cuts(published, score)]
        if len(owners) > 1:
            raise InputError(f"{name} is a level of {listing(owners)}. Name the score, as in {owners[0]} >= {name}.")
        factor = Factor(owners[0], ">=", name) if owners else factor
    found = predictor(published, factor, limits.VARIABLE_LEVELS)
    if (imputed := published.imputed.get(folded(name))) and factor.operation in ("", "C"):
        levels = imputed.variable.levels or []
        if len(levels) == 2 and (binary or found.parts):
            reference = found.parts.reference if found.parts else 0
            found = predictor(published, Factor(name, "==", str(levels[1 - reference])))
    if isinstance(found, Number) and found.parts:
        raise InputError(f"The outcome {found.name} is no single number. {_FOR_CATEGORIES}")
    if isinstance(found, Number) and (found.is_binary or not binary):
        return found
    if isinstance(found, Number) and (found.source.stage or found.operation or factor.is_expression):
        raise InputError(f"A logistic regression needs a yes-or-no outcome, as in {found.source.name} >= 299.")
    variable = variables.find(name, "as the outcome")
    if len(variable.levels or []) != 2:
        raise InputError(
            f"The outcome {variable.name} does not have exactly two values. Compare it with one, as in {variable.name} "
            f"== {(variable.levels or [1])[-1]}, or write I({variable.name}) to take its codes for numbers. "
            f"{_FOR_CATEGORIES}"
        )
    category = found if isinstance(found, Category) else _category(published, variable, "", 2)
    event = category.levels[1 - category.reference]
    return _number(published, Factor(name, "==", str(event)), _as_outcome(variable), variable)


def categorical_outcome(published: Published, factor: Factor, ordered: bool) -> Number:
    """Its values are places among its `parts`, which may have to be `ordered`."""
    if not factor.operation and _score(published, factor.name):
        raise InputError(f"{factor.name} is a score. For its proficiency levels, write level({factor.name}).")
    operation = {"": "C", EXPRESSION: GROUPS}.get(factor.operation, factor.operation)
    found = predictor(published, replace(factor, operation=operation))
    if not isinstance(found.parts, Levels):
        raise InputError(f"The outcome {found.name} has no categories. Name a variable, or use level, cut or ntile.")
    limits.require_within(len(found.parts.codes), OUTCOME_CATEGORIES, "categories of the outcome", "Merge some.")
    codes = found.parts.codes
    if ordered and not factor.is_expression and len(codes) > 2 and isinstance(codes[0], str) and codes == sorted(codes):
        raise InputError(
            f"{found.name} is text in the order of the alphabet, which need not be that of its meaning. List its "
            f"values from the lowest up, as in derive: {{ranked: {{from: {found.name}, recode: {{Low: [...], Middle: "
            "[...], High: [...]}}}. Or use --family multinomial."
        )
    if isinstance(found, Number):
        return found
    return Number(found.name, _as_outcome(found.variable), levels=found.levels, parts=found.parts)


def _as_outcome(variable: Variable) -> Outcome:
    return Outcome(variable.name, variable.column, 1, None, variable.mean)


def _imputed(published: Published, factor: Factor, imputed: Imputed) -> Number:
    """It has a value for each imputation, so even a category is a `Number`, with parts."""
    variable = imputed.variable
    if factor.operation == "C" or (not factor.operation and variable.is_category):
        reference = factor.argument or ("" if variable.reference is None else str(variable.reference))
        groups = _expression(published, Factor(f"`{variable.name}`", GROUPS, reference))
        return replace(groups, name=variable.name, title=title_of(variable))
    number = _number(published, factor, imputed.outcome, variable)
    # Text is read as its place among the levels, from 1.
    return replace(number, levels=None, argument=number.argument + 1) if variable.is_text else number


def _is_constant(published: Published, name: str) -> bool:
    return not published.has(name) and name.replace(".", "", 1).isdecimal()


def _is_another_column(published: Published, factor: Factor) -> bool:
    """Whether a comparison is with a variable or a score. A level, a label or a value of that name comes first."""
    if not published.has(factor.argument):
        return False
    if score := _score(published, factor.name):
        return folded(factor.argument) not in _cuts(published, score)
    imputed = published.imputed.get(folded(factor.name))
    variable = imputed.variable if imputed else _variable(published, factor.name)
    return not variable.is_text and folded(factor.argument) not in map(folded, variable.labels.values())


def _expression(published: Published, factor: Factor) -> Number:
    """`level`, `cut` and `ntile` give categories, unless they stand in I(). A condition gives 1 or 0."""
    text, tree = factor.name, parse(factor.name)
    makes_groups = isinstance(tree, Call) and tree.function in ("level", "cut", "ntile")
    if factor.operation == GROUPS or (makes_groups and factor.operation != GROUP_NUMBERS):
        groups = binding.as_groups(published, text, tree)
        variable, expression = groups.result, groups.expression
        assert isinstance(variable, Variable)
        codes = variable.levels or []
        limits.require_within(len(codes), limits.PREDICTOR_LEVELS, f"categories of {text}", "Merge some, with cut().")
        parts = Category(variable, codes.index(variable.code(factor.argument)) if factor.argument else 0).parts
        values = list(range(1, len(codes) + 1)) if variable.is_text else codes
        name = text if makes_groups else f"C({text})"
        source = Outcome(text, "", expression.draws, None)
        return Number(name, source, levels=values, title=text, parts=parts, expression=expression)
    computed = binding.as_outcome(published, text, tree)
    assert isinstance(computed.result, Outcome)
    number = Number(text, computed.result, title=text, expression=computed.expression)
    if any(isinstance(part, SchoolMean) for part in computed.expression.walk()) and not computed.varies:
        # As a column of its own, it stays as it is when margins change a student's value.
        number = replace(number, source=published.remembered(computed), expression=None)
    return replace(number, operation="==", argument=1) if tree.is_condition else number


def _spline(published: Published, factor: Factor, selection: Selection) -> Number:
    """The factor's argument is the degrees of freedom, or else the knots."""
    number = predictor(published, Factor(factor.name, "I"))
    assert isinstance(number, Number)
    knots = [float(each) for each in factor.argument.split(",")]
    if len(knots) == 1:
        # The average of some countries is a second fit, which must have the knots of their own.
        if factor not in published.found:
            rows = published.rows(selection, scores=[number.source], replicates=False)
            _require_reportable(published, rows, selection, number)
            published.found[factor] = percentile_knots(rows, selection, number.raw, int(knots[0]), number.name)
        knots = published.found[factor]
    return replace(number, name=f"spline({number.name})", parts=Spline(list(map(plain_number, knots))))


def _require_reportable(published: Published, rows: Dataset[pa.Table], selection: Selection, number: Number) -> None:
    """The knots are percentiles of all the selected students, and even a withheld row is named by one."""
    if published.settings.reporting.suppress:
        whole = Selection(selection.where, Cells([]))
        verdicts = published.census(whole, rows.map(partial(_having, selection, number))).verdicts
        if verdicts.suppressed.any():
            raise InputError(
                f"The knots of spline({number.name}) would be percentiles that are {verdicts.flags[0][0]}. Widen "
                f"`where`, or give them, as in spline({number.name}, knots=(-1, 0, 1))."
            )


def _having(selection: Selection, number: Number, table: pa.Table) -> Students:
    students = selection.students(table)
    students = replace(students, cell=np.zeros_like(students.cell))
    return students.without(np.isnan(number.raw(students.table)[0]), f"missing {number.name}")


def _score(published: Published, name: str) -> Outcome | None:
    return next((score for score in published.scores.values() if folded(score.name) == folded(name)), None)


def _variable(published: Published, name: str) -> Variable:
    variables = published.ingested.variables
    if name not in variables and folded(name) != folded(published.stated_design["id"] or ""):
        known = [*published.scores, *(variable.name for variable in variables)]
        raise InputError(f"The formula names '{name}', which is no score or variable. {suggestion(name, known)}")
    return variables.find(name, "in a regression")


def _cuts(published: Published, score: Outcome) -> dict[str, float]:
    return {folded(name): cut for name, cut in published.settings.cuts_of(score.name).items()}


def _category(published: Published, variable: Variable, reference: str, most_levels: int) -> Category:
    if variable.levels is None and most_levels > limits.PREDICTOR_LEVELS:
        [variable] = published.categories([variable.name], "in a regression")
    levels = variable.levels
    if levels is None or len(levels) > min(most_levels, max(variable.valid / 2, _FEW_LEVELS)):
        raise InputError(
            f"{variable.name} has {'too many' if levels is None else format(len(levels), ',')} different values among "
            f"{variable.valid:,} students, like an id, so it cannot be a category: the limit is {most_levels:,}, and "
            f"one for every two students. Merge its values, or if it is a quantity, write I({variable.name})."
        )
    if not levels:
        raise InputError(f"{variable.name} is missing for every student. Leave it out of the formula.")
    stated = Statements(published.settings).variable(variable.name).reference
    given = reference or (variable.reference if stated is None else stated)
    return Category(variable, 0 if given is None else levels.index(variable.code(given)))


def _number(published: Published, factor: Factor, source: Outcome, variable: Variable | None) -> Number:
    operation, argument = factor.operation, factor.argument
    title = title_of(variable) if variable else source.name
    if variable and variable.is_text:
        if operation not in ("==", "!="):
            raise InputError(f"{variable.name} is text, so it can only be a category or be compared with == or !=.")
        code = variable.code(argument)
        levels = variable.levels or published.categories([variable.name], "in a regression")[0].levels or []
        place = levels.index(code) if code in levels else -1
        label = variable.labels.get(code, "")
        title = f"{title} {operation} {label or code}"
        return Number(f"{source.name}{operation}{code}", source, operation, place, levels, label, title)
    if operation not in COMPARISONS:
        form = {"log": "log({})", "^": f"{{}}^{argument}"}.get(operation, "{}")
        operation = operation.removeprefix("I")
        return Number(form.format(source.name), source, operation, float(argument or 0), title=form.format(title))
    try:
        cut = float(argument)
    except ValueError:
        cut = _cuts(published, source).get(folded(argument), math.nan)
    if variable and (not math.isfinite(cut) or operation in ("==", "!=")):
        cut = variable.code(argument)
    if not math.isfinite(cut):
        raise InputError(f"'{argument}' is neither a number nor one of the `levels` of {source.name}.")
    label = variable.labels.get(cut, "") if variable else ""
    title = f"{title} {operation} {label or argument}"
    return Number(f"{source.name}{operation}{argument}", source, operation, cut, label=label, title=title)
