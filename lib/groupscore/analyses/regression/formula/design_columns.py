"""The columns that a formula's terms make.

Every category gets a column, the reference too. Each fit then keeps those that add something, trying the references
last. That gives the usual contrasts for any formula, and still does when a group has no student in the reference.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupscore.analyses.regression.formula.parser import Factor, Term
from groupscore.analyses.regression.formula.variables import Category, Number
from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.errors import InputError

COLUMNS = 600
_TIMES = " \u00d7 "


class Choice(NamedTuple):
    """One of a factor's columns."""

    name: str
    label: str
    level_label: str = ""
    is_reference: bool = False


@dataclass(frozen=True)
class Columns:
    """`term` is each column's place in `terms`, where the intercept is the empty term.

    A term's columns run through its categories' levels like the digits of a number. `labels` say in full what a
    column is, and `level_labels` only which categories it is of. `digits` has each column's level of each factor.
    """

    terms: list[Term]
    factors: Mapping[Factor, Category | Number]
    term: Ints
    names: list[str]
    labels: list[str]
    level_labels: list[str]
    references: Ints
    digits: list[dict[Factor, int]]

    @classmethod
    def of(cls, terms: list[Term], factors: Mapping[Factor, Category | Number]) -> Columns:
        offered = [[choices(factors[factor]) for factor in term] for term in terms]
        counts = [math.prod(map(len, each)) for each in offered]
        limits.require_within(sum(counts), COLUMNS, "columns in the model", "Merge categories or leave out terms.")
        if not terms:
            raise InputError("The formula has no terms and no intercept. Write at least `~ 1`.")
        columns = [column for each in offered for column in product(*each)]
        digits = [
            dict(zip(term, places, strict=True))
            for term, each in zip(terms, offered, strict=True)
            for places in np.ndindex(*map(len, each))
        ]
        return cls(
            terms,
            factors,
            np.repeat(np.arange(len(terms)), counts),
            [":".join(each.name for each in column) or "intercept" for column in columns],
            [_TIMES.join(each.label for each in column) if column else "Intercept" for column in columns],
            [":".join(each.level_label for each in column if each.level_label) for column in columns],
            np.array([sum(each.is_reference for each in column) for column in columns]),
            digits,
        )

    @classmethod
    def among(cls, terms: list[Term], factors: Mapping[Factor, Category | Number]) -> Columns:
        """With only those of the factors that the terms use."""
        return cls.of(terms, {factor: factors[factor] for term in terms for factor in term})

    @property
    def intercept(self) -> bool:
        return not self.terms[0]

    @property
    def order(self) -> Ints:
        """The order of preference: by term, references last, and the lowest code last but for them."""
        return np.lexsort((-np.arange(len(self.term)), self.references, self.term))

    @property
    def dense(self) -> Bools:
        """The columns that hold no dummy, nor part of a spline."""
        whole = {name for name, each in self.factors.items() if isinstance(each, Number) and not each.parts}
        return np.array([whole.issuperset(term) for term in self.terms])[self.term]

    def term_name(self, term: Term) -> str:
        return ":".join(self.factors[factor].name for factor in term)

    def term_label(self, term: Term) -> str:
        return _TIMES.join(self.factors[factor].title for factor in term)

    def places(self, terms: list[Term]) -> Ints:
        """The columns of some terms, which must be in the model."""
        # C(x) may be called x, as it is in results.
        known = {frozenset(Factor(each.name) for each in term): place for place, term in enumerate(self.terms)}
        known |= {frozenset(term): place for place, term in enumerate(self.terms)}
        for term in terms:
            if frozenset(term) not in known:
                name = ":".join(factor.name for factor in term)
                raise InputError(f"{name} is not a term of the formula. Write it as it is there.")
        return np.flatnonzero(np.isin(self.term, [known[frozenset(term)] for term in terms]))

    def having(self, factor: Factor, level: int = 0) -> Ints:
        return np.flatnonzero([each.get(factor) == level for each in self.digits])

    def dummies(self, codes: Mapping[Factor, Ints], students: int) -> Bools:
        """Axes (column, student), from each category's codes."""
        dummies, first = np.zeros((len(self.term), students), bool), 0
        for term in self.terms:
            own = np.zeros((1, 1), np.int64)
            for factor in term:
                count = level_count(self.factors[factor])
                # Of a number with parts, a student has every column.
                levels = codes[factor][None] if factor in codes else np.arange(count)[:, None]
                own = own[:, None] * count + levels
                own = own.reshape(-1, own.shape[-1])
            dummies[first + own, np.arange(students)] = True
            first += math.prod(level_count(self.factors[factor]) for factor in term)
        return dummies

    def numbers(self, values: Mapping[Factor, Floats]) -> list[tuple[Ints, Floats]]:
        """Which columns are multiplied by what, from each number's values (plausible value or one, student)."""
        found = []
        for factor, each in self.factors.items():
            if isinstance(each, Number):
                parts = each.parts.columns(values[factor]) if each.parts else [values[factor]]
                found += [(self.having(factor, level), part) for level, part in enumerate(parts)]
        return found

    def factor_values(self, table: pa.Table, weighting: int = 0) -> tuple[dict[Factor, Ints], dict[Factor, Floats]]:
        """The categories' codes, and the numbers' values."""
        codes = {name: each.codes(table) for name, each in self.factors.items() if isinstance(each, Category)}
        return codes, {
            name: each.apply(each.raw(table, weighting))
            for name, each in self.factors.items()
            if isinstance(each, Number)
        }

    def matrix(self, table: pa.Table) -> Floats:
        """Axes (student, column), for students who have every factor. A score gives its first value."""
        codes, values = self.factor_values(table)
        for factor, each in values.items():
            if not np.isfinite(each[0]).all():
                name = self.factors[factor].name
                raise InputError(f"{name} is undefined for some students. Leave them out, or recode it.")
        matrix = self.dummies(codes, len(table)).astype(float)
        for columns, each in self.numbers(values):
            matrix[columns] *= each[0]
        return matrix.T


def cell_numbers(
    chosen: list[Factor], factors: Mapping[Factor, Category | Number], codes: Mapping[Factor, Ints]
) -> Ints:
    """Each student's combination of the chosen categories."""
    cell = np.zeros(1, np.int64)
    for factor in chosen:
        cell = cell * level_count(factors[factor]) + codes[factor]
    return cell


def level_count(factor: Category | Number) -> int:
    if isinstance(factor, Category):
        return len(factor.levels)
    return len(factor.parts.codes) if factor.parts else 1


def choices(factor: Category | Number) -> list[Choice]:
    if not factor.parts:
        return [Choice(factor.name, factor.title)]
    return [
        Choice(f"{factor.name}={code}", f"{factor.title}: {label}", label, place == factor.parts.reference)
        for place, (code, label) in enumerate(zip(factor.parts.codes, factor.parts.labels, strict=True))
    ]
