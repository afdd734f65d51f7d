"""From a user's expression to a score, groups or a filter of one source's students."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from groupscore.common import limits
from groupscore.common.batches import Distinct, Sums
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.expressions import Call, Name, Node, Number, Text
from groupscore.common.expressions.functions import COMPARISONS
from groupscore.common.expressions.tree import group_labels, listed_values
from groupscore.common.names import folded, plain_number
from groupscore.data import relative
from groupscore.data.computed import (
    Among,
    AmongImputed,
    Batch,
    Computed,
    ComputedVariable,
    Expression,
    Numbers,
    Part,
    SchoolMean,
    computed_column,
)
from groupscore.data.selection import codes_of
from groupscore.data.students import Outcome, require_drawn_together
from groupscore.lake.variables import Variable

if TYPE_CHECKING:
    from groupscore.data.source import Source


def as_outcome(source: Source, text: str, tree: Node) -> Computed:
    """A condition is 1 or 0."""
    expression = bound(source, tree)
    first = max(expression.outcomes, key=_demands, default=Outcome("", "", 1, None))
    return Computed(expression, replace(first, name=text, column=computed_column("score", text), centre=0.0))


def _demands(outcome: Outcome) -> tuple[int, bool, bool, bool, bool]:
    """An expression is paired as that one of its outcomes is which is the hardest to pair."""
    return outcome.draws, bool(outcome.stage), outcome.is_imputed, bool(outcome.numbers), not outcome.imputation


def as_groups(source: Source, text: str, tree: Node) -> Computed:
    if imputed := isinstance(tree, Name) and source.imputed.get(folded(tree.name)):
        if imputed.variable.levels is None:
            raise InputError(f"{text} has too many values to group by. Put it in cut() or ntile().")
        return Computed(Expression(Name("0", text=text), {"0": Numbers(imputed.outcome)}), imputed.variable)
    if _is_call(tree, "level"):
        bands, variable = _levels(source, tree)
        return Computed(bound(source, bands), replace(variable, name=text))
    expression, labels = bound(source, tree), group_labels(tree)
    levels = list(labels or _values_found(source, expression))
    return Computed(expression, ComputedVariable(text, is_category=True, labels=labels, levels=levels))


def conditions(source: Source, tree: Node) -> Iterator[tuple[Variable, list[Any]]]:
    """A condition as a `Filter` holds it. `CNT == "TUR"` stays a plain one, so other countries are not even read."""
    if isinstance(tree, Call) and tree.function == "and":
        for side in tree.arguments:
            yield from conditions(source, side)
    elif not _is_call(tree, "!=") and (among := _among(source, tree)):
        yield among.variable, among.codes
    else:
        yield source.remembered(as_groups(source, tree.text, tree)), [1]


def bound(source: Source, tree: Node) -> Expression:
    parts: dict[str, Part] = {}

    def named(part: Part, node: Node) -> Name:
        parts[key := str(len(parts))] = part
        return Name(key, text=node.text)

    def bind(node: Node) -> Node | None:
        if isinstance(node, Name):
            return named(Numbers(source.numbers(node.name)), node)
        if isinstance(node, Text):
            raise InputError(
                f"{node.text} in '{tree.text}' is a label, which only ==, != or `in` can set against a variable. A "
                "name with spaces or signs goes in `backticks`, and a score's level is compared with level(score)."
            )
        if not isinstance(node, Call):
            return None
        if among := _among(source, node) or _among_imputed(source, node) or _in_order(source, node):
            found = named(among, node)
            return replace(node, function="not", arguments=(found,)) if node.function == "!=" else found
        first = node.arguments[0]
        if node.function == "missing" and isinstance(first, Name) and not source.is_score(first.name):
            return replace(node, arguments=(named(Among(source.variable(first.name, "in an expression"), []), first),))
        if node.function in (*COMPARISONS, "in") and any(_is_call(each, "level") for each in node.arguments):
            return _with_bands(source, node).rewritten(bind)
        if node.function == "level":
            raise InputError(f'{node.text} is no number. Group by it, or compare it, as in {node.text} >= "Basic".')
        if node.function in ("ntile", "standardise", "school_mean"):
            if node not in source.found:
                source.found[node] = _relative(source, node)
            return named(source.found[node], node)
        return None

    if not tree.names:
        raise InputError(f"The expression '{tree.text}' names no variable or score. A name goes in `backticks`.")
    for name in tree.names:
        if not source.has(name):
            raise InputError(
                f"There is no variable or score '{name}' for '{tree.text}'. "
                f'{suggestion(name, source.names)} A label goes in "quotes".'
            )
    expression = Expression(tree.rewritten(bind), parts)
    require_drawn_together(expression.outcomes)
    return expression


def _is_call(node: Node, function: str) -> bool:
    return isinstance(node, Call) and node.function == function


def _among(source: Source, node: Node) -> Among | None:
    """If a variable is set against codes or labels. One that nobody has is refused, since it is most likely a slip."""
    if not (listed := listed_values(node)) or source.is_score(listed[0]):
        return None
    (variable,) = source.selecting([listed[0]])
    return Among(variable, [code for value in listed[1] for code in codes_of(variable, [plain_number(value)])])


def _in_order(source: Source, node: Call) -> Among | None:
    """If text is compared by < or >. It must be numbers, or have an order of its own, as an ordered factor has."""
    if node.function not in ("<", "<=", ">", ">="):
        return None
    name, constant = sorted(node.arguments, key=lambda each: not isinstance(each, Name))
    if not (isinstance(name, Name) and isinstance(constant, Number | Text)) or source.is_score(name.name):
        return None
    if isinstance(constant, Number):
        with contextlib.suppress(InputError):
            source.numbers(name.name)
            return None
    (variable,) = source.selecting([name.name])
    if not (variable.is_text and (levels := variable.levels)):
        return None
    try:
        ranks, bound = np.array(levels, float), float(constant.value)
    except ValueError:
        if levels == sorted(levels):
            raise InputError(
                f"{variable.name} is text with no order but the alphabet's. List its values, as in {name.text} in "
                '("a", "b").'
            ) from None
        ranks, bound = np.arange(len(levels)) + 0.0, levels.index(variable.code(plain_number(constant.value)))
    sides = (ranks, bound) if node.arguments[0] is name else (bound, ranks)
    return Among(variable, list(compress(levels, COMPARISONS[node.function](*sides))))


def _among_imputed(source: Source, node: Node) -> AmongImputed | None:
    if not ((listed := listed_values(node)) and (imputed := source.imputed.get(folded(listed[0])))):
        return None
    variable = imputed.variable
    codes = [code for value in listed[1] for code in codes_of(variable, [plain_number(value)])]
    places = {level: place for place, level in enumerate(variable.levels or [], 1)} if variable.is_text else {}
    return AmongImputed(imputed.outcome, [places.get(code, code) for code in codes])


def _levels(source: Source, call: Any) -> tuple[Node, Variable]:
    """`level(score)` as bands, and their names. Numbers for them would be mistaken for the levels' own."""
    (score,) = call.arguments
    if not (cuts := source.cuts_of(score.name)):
        raise InputError(
            f"There are no levels for '{score.name}'. Add them to the study's `levels`, or give the cuts, as in "
            f"cut({score.text}, 400, 500)."
        )
    names = [f"Below {next(iter(cuts))}", *cuts]
    labels = {name: name for name in names}
    variable = ComputedVariable(call.text, is_text=True, is_category=True, labels=labels, levels=names)
    return Call("cut", (score, *map(Number, cuts.values())), text=call.text), variable


def _with_bands(source: Source, comparison: Call) -> Node:
    level = next(each for each in comparison.arguments if _is_call(each, "level"))
    variable = _levels(source, level)[1]
    names = variable.levels or []

    def as_band(side: Node) -> Node:
        if isinstance(side, Number | Text):
            return Number(1 + names.index(variable.code(plain_number(side.value))))
        if _is_call(side, "level") and (other := _levels(source, side))[1].levels == names:
            return other[0]
        raise InputError(f"In '{comparison.text}', compare {level.text} with one of its levels: {listing(names)}.")

    return replace(comparison, arguments=tuple(map(as_band, comparison.arguments)))


def _relative(source: Source, call: Call) -> Part:
    of, *count = call.arguments
    inner = bound(source, of)
    if inner.relatives:
        raise InputError(f"In {call.text}, ntile() and standardise() must stand outermost, and only one of them.")
    if call.function == "school_mean":
        source.require_schools(call.text)
        return SchoolMean(inner)
    if count:
        assert isinstance(count[0], Number)
        return relative.tiles(source, inner, int(count[0].value))
    return relative.standardised(source, inner)


def _values_found(source: Source, expression: Expression) -> Sequence[Any]:
    found = source.inputs_of(expression).sum(partial(_distinct, expression))["values"].members
    if found is None:
        raise InputError(
            f"{expression.tree.text} has more than {limits.VARIABLE_LEVELS:,} values, too many to group by. Put it in "
            "cut() or ntile()."
        )
    return sorted(map(plain_number, found))


def _distinct(expression: Expression, table: pa.Table) -> Sums:
    values = Batch(table).values(expression)
    return {"values": Distinct.of(np.unique(values[~np.isnan(values)]).tolist(), limits.VARIABLE_LEVELS)}
