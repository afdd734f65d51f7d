"""Imputed variables. The lake holds each imputation as a variable, and they are read as a score's values are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded, plain_number
from groupscore.data.computed import ComputedVariable, computed_column
from groupscore.data.missing import Missing, Statements
from groupscore.data.students import IMPUTED, Outcome
from groupscore.engine.tables import matrix_column, values_of, with_columns
from groupscore.lake.ingested import level_codes
from groupscore.lake.variables import Variable, Variables
from groupscore.study.families import imputation_families
from groupscore.study.settings import Settings

_ROUNDING = 0.005
"""How far a copy may be from its source, as a share of the source's size: that of a score rounded to a whole number."""


@dataclass(frozen=True)
class Imputed:
    """`variable` has the labels and levels of all its `members`, one for each imputation. Text is read as its place
    among the levels, from 1. `original` is the incomplete variable of the same name, if the students have one.
    Where one has labels and the other codes, `recoded` has the original's value for each of the members'.
    """

    variable: ComputedVariable
    members: Sequence[Variable]
    original: Variable | None
    recoded: Mapping[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, members: Sequence[Variable], original: Variable | None, settings: Settings) -> Imputed:
        first, stated = members[0], Statements(settings).variable(name)
        if len({each.is_text for each in members}) > 1:
            raise InputError(f"Some imputations of {name} are numbers and others text. Write them all alike.")
        if original and original.is_text != first.is_text:
            # A column with no values, or one that an opened file has not read, has no kind to speak of.
            if original.valid and first.valid:
                return cls._as_the_original(members, original)
            original = None
        like = original or first
        variable = ComputedVariable(
            original.name if original else name,
            stated.label or like.label,
            is_text=first.is_text,
            is_category=first.is_text or (stated.type == "category" if stated.type else like.is_category),
            labels=first.labels | like.labels | {plain_number(code): text for code, text in stated.labels.items()},
            missing=[*like.missing, *stated.missing],
            missing_ranges=like.missing_ranges,
            reference=like.reference if stated.reference is None else stated.reference,
            valid=first.valid,
            mean=like.mean,
        )
        if all(each.levels is not None for each in members):
            found = sorted({level for each in members for level in each.levels or [] if variable.is_valid(level)})
            order = {level: place for place, level in enumerate(like.levels or [])} if first.is_text else {}
            variable = replace(variable, levels=sorted(found, key=lambda level: order.get(level, len(order))))
        return cls(variable, members, original)

    @classmethod
    def _as_the_original(cls, members: Sequence[Variable], original: Variable) -> Imputed:
        """Another program may have written the labels in place of the codes, or the reverse."""
        try:
            named = {level: each.labels.get(level, level) for each in members for level in each.levels or [""]}
            recoded = {level: original.code(name) for level, name in named.items()}
        except InputError:
            raise InputError(
                f"Of {original.name} and its imputations, one is text and the other numbers, and their labels do not "
                "match. Write them alike, or if the variable was recoded, give it another name."
            ) from None
        return cls(replace(ComputedVariable(**vars(original)), is_category=True), members, original, recoded)

    @property
    def outcome(self) -> Outcome:
        name, draws = self.variable.name, len(self.members)
        return Outcome(name, computed_column("imputed", name), draws, "ingest", self.variable.mean, imputation=IMPUTED)

    @property
    def columns(self) -> list[str]:
        return [each.column for each in (*self.members, self.original) if each]

    def values(self, table: pa.Table) -> Floats:
        """Axes (student, imputation). A student who lacks any has none."""
        values = np.column_stack([self._numbers(table, each) for each in self.members])
        if self.original and _differ(values, self._numbers(table, self.original)[:, None]):
            raise InputError(
                f"The imputations of {self.variable.name} change values that were not missing. Check that they were "
                "made from these students and have their ids. If the variable was recoded, give it another name."
            )
        return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, values)

    def _numbers(self, table: pa.Table, member: Variable) -> Floats:
        variable, column = self.variable, table[member.column]
        if self.recoded and member is not self.original:
            places = level_codes(column, list(self.recoded))
            column = pa.array(self.recoded.values(), variable.kind).take(pa.array(places, mask=places < 0))
        if variable.is_text:
            places = level_codes(column, variable.levels or [])
            return np.where(places < 0, np.nan, places + 1.0)
        numbers = values_of(column)
        missing = Missing(tuple(variable.missing), tuple((low, high) for low, high in variable.missing_ranges))
        return np.where(missing.among(numbers), np.nan, numbers)


def imputed_variables(settings: Settings, variables: Variables) -> dict[str, Imputed]:
    """By folded name. One that has a score's name is a copy of the plausible values that the imputations were given."""
    by_name = {each.name: each for each in variables}
    originals = {folded(name): each for name, each in by_name.items()}
    return {
        folded(name): Imputed.of(name, [by_name[each] for each in columns], originals.get(folded(name)), settings)
        for name, columns in imputation_families(settings.imputed, list(by_name)).items()
    }


def scores_given(settings: Settings, scores: Sequence[str], copied: Mapping[str, Imputed]) -> list[str]:
    """Those whose plausible value m was a predictor of imputation m."""
    stated, known = settings.imputed.scores if settings.imputed else [], set(map(folded, scores))
    # A run that stopped before conditioning lacks the scores of the items.
    if (unknown := [each for each in stated if folded(each) not in known]) and settings.items is None:
        raise InputError(f"imputed.scores has {listing(unknown)}, which is no score. {suggestion(unknown[0], scores)}")
    return [name for name in scores if folded(name) in {*map(folded, stated), *copied}]


def with_imputations(imputed: Sequence[Imputed], copies: Mapping[Outcome, Imputed], table: pa.Table) -> pa.Table:
    """Adds each variable's column, once the scores are seen to be those of which the imputations have `copies`."""
    for score, copy in copies.items():
        if score.draws != len(copy.members) or _differ(copy.values(table), score.values(table)):
            raise InputError(
                f"The imputations were made with other plausible values of {score.name}, or in another order, so they "
                "cannot be paired with these. Impute again."
            )
    return with_columns(table, {each.outcome.column: matrix_column(each.values(table)) for each in imputed})


def _differ(copy: Floats, source: Floats) -> bool:
    known = np.abs(source[~np.isnan(source)])
    return bool(len(known) and (np.abs(copy - source) > _ROUNDING * np.maximum(np.abs(source), known.mean())).any())
