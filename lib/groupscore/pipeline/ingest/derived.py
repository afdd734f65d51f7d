"""Variables that are worked out from others as the students are read. No rule is ever run as code."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, fit_for_a_log
from groupscore.common.expressions import Call, Name, Node, Number, evaluate, parse
from groupscore.common.expressions.tree import band_names, group_labels, listed_values
from groupscore.common.names import folded, plain_number
from groupscore.data.missing import Missing, Statements
from groupscore.files.batch import RawBatch
from groupscore.files.source import Code, Declared, Source, find_column
from groupscore.files.values import code_text, is_no_number
from groupscore.lake.variables import Variables
from groupscore.study.families import imputation_families
from groupscore.study.sections.data import DataKeys, Derived

log = logging.getLogger(__name__)

Derive = Callable[[RawBatch], Floats]


def with_derived(source: Source, name: str, rule: Derived, settings: DataKeys) -> Source:
    """The source with one more column. Groups with names get the codes 1, 2, ... in the order written."""
    if folded(name) in map(folded, source.columns):
        raise InputError(f"{source.name} already has a column '{name}'. Give derive.{name} another name.")
    imputed = set(map(folded, imputation_families(settings.imputed, source.columns)))
    # One that was itself imputed is the incomplete variable that its imputations are checked against.
    if folded(name) not in imputed and (among := [each for each in rule.sources if folded(each) in imputed]):
        raise InputError(
            f"derive.{name} names {among[0]}, which is imputed and so has several values. Write the expression in the "
            "formula, `where` or `by`."
        )
    labels, derive = (_from_expression if rule.expression else _from_column)(source, name, rule, settings)
    file = source.name

    def step(table: pa.Table) -> pa.Table:
        return table.append_column(name, pa.array(derive(RawBatch(file, table)), from_pandas=True))

    origin = rule.expression or f"From {find_column(rule.source, source.columns, source.name, '')}"
    return replace(
        source,
        columns=[*source.columns, name],
        declared=source.declared | {name: Declared(rule.label or origin, labels)},
        steps=(*source.steps, step),
        step_content=(*source.step_content, repr((name, labels))),
    )


def _from_expression(source: Source, name: str, rule: Derived, settings: DataKeys) -> tuple[dict[Code, str], Derive]:
    tree, stated = parse(rule.expression), Statements(settings)
    parts: dict[str, Derive] = {}

    def read(node: Node, given: str, values: Sequence[Code] | None) -> Name:
        """The column's numbers, or else whether it has one of the values."""
        if folded(given) in map(folded, settings.scores) and folded(given) not in map(folded, source.columns):
            raise InputError(
                f"derive.{name} names the score {given}, which has several values. Write the expression in `where`, "
                "`by` or `score`."
            )
        column = find_column(given, source.columns, source.name, f"named by derive.{name}")
        missing, key = stated.missing(source, column), str(len(parts))
        if values is None:
            parts[key] = partial(_numbers, column, missing)
        else:
            codes = {code for value in values for code in stated.codes(source, column, plain_number(value))}
            parts[key] = partial(_among, column, missing, codes)
        return Name(key, text=node.text)

    def bind(node: Node) -> Node | None:
        if not isinstance(node, Call):
            return read(node, node.name, None) if isinstance(node, Name) else None
        if listed := listed_values(node):
            found = read(node, *listed)
            return replace(node, function="not", arguments=(found,)) if node.function == "!=" else found
        if node.function == "missing" and isinstance(first := node.arguments[0], Name):
            return replace(node, arguments=(read(first, first.name, []),))
        return None

    bound = tree.rewritten(bind)
    evaluate(bound, lambda _: 0.0)  # Refuses at once what needs more than the student's own row.
    return group_labels(tree), lambda batch: evaluate(bound, lambda key: parts[key](batch))


def _numbers(column: str, missing: Missing, batch: RawBatch) -> Floats:
    return batch.without(column, missing.within(batch.table[column])).numbers(column)


def _among(column: str, missing: Missing, codes: set[str], batch: RawBatch) -> Floats:
    place, found = batch.codes(column)
    empty = np.array([is_no_number(code) and code not in codes for code in found])[place]
    return np.where(empty | missing.within(batch.table[column]), np.nan, batch.has_code(column, codes))


def check_labels(settings: DataKeys, variables: Variables) -> None:
    """Once the values are known: a label that nobody has is most likely a slip, which would make a condition false."""
    for name, rule in settings.derive.items():
        listed = filter(None, map(listed_values, parse(rule.expression).walk())) if rule.expression else ()
        for column, label in ((column, each) for column, values in listed for each in values):
            if not isinstance(label, str) or column not in variables:
                continue
            variable = variables.find(column, f"in derive.{name}")
            known = [*map(code_text, variable.labels.values()), *map(code_text, variable.levels or [label])]
            if code_text(label) not in known:
                fault = f"derive.{name} asks for {variable.name} = '{label}', which no student has. Check it."
                # The condition itself may have left those students out.
                if not settings.students.where:
                    raise InputError(fault)
                log.warning("%s", fault)


def _from_column(source: Source, name: str, rule: Derived, settings: DataKeys) -> tuple[dict[Code, str], Derive]:
    column = find_column(rule.source, source.columns, source.name, f"named by derive.{name}.from")
    stated = Statements(settings)
    missing = stated.missing(source, column)
    if rule.cuts:
        labels: dict[Code, str] = dict(enumerate(rule.labels or band_names(rule.cuts), 1))
        bands = Call("cut", (Name(column), *map(Number, rule.cuts)))
        return labels, lambda batch: evaluate(bands, lambda _: _numbers(column, missing, batch))
    groups = list(dict.fromkeys([*rule.recode, *([] if rule.otherwise in (None, "missing") else [rule.otherwise])]))
    named = any(isinstance(group, str) for group in groups)
    codes: dict[Any, Any] = {group: place if named else group for place, group in enumerate(groups, 1)}
    old = _old_codes(name, rule, partial(stated.codes, source, column))
    otherwise = None if rule.otherwise is None else codes.get(rule.otherwise, np.nan)
    recoded = partial(_recoded, name, {code: codes[group] for code, group in old.items()}, otherwise, column, missing)
    return {code: str(group) for group, code in codes.items()}, recoded


def _old_codes(name: str, rule: Derived, codes_of: Callable[[Code], list[str]]) -> dict[str, Code]:
    """The group of each old code."""
    groups: dict[str, Code] = {}
    for group, values in rule.recode.items():
        for value in values:
            for code in codes_of(value):
                if groups.setdefault(code, group) != group:
                    raise InputError(
                        f"derive.{name} puts '{value}' in both '{groups[code]}' and '{group}'. Choose one."
                    )
    return groups


def _recoded(
    name: str, new_codes: dict[str, float], otherwise: float | None, column: str, missing: Missing, batch: RawBatch
) -> Floats:
    """A missing value stays missing unless its code is listed. With no `otherwise`, an unlisted value is an error."""
    place, found = batch.codes(column)
    new = np.array([new_codes.get(code, np.nan) for code in found], float)[place]
    empty = np.array(list(map(is_no_number, found)))[place]
    unlisted = np.isnan(new) & ~empty & ~missing.within(batch.table[column])
    if otherwise is None and unlisted.any():
        value = fit_for_a_log(found[place[np.argmax(unlisted)]])
        batch.refuse(
            unlisted, column, f"{value} is in no group of derive.{name}. List it, or add `otherwise: missing`."
        )
    new[unlisted] = otherwise
    return new
