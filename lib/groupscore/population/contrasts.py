"""Background variables as contrasts. Nobody is dropped: missing is a category, or the mean with an indicator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Sums

MISSING = "missing"
Term = tuple[str, ...]


@dataclass(frozen=True)
class Categories:
    """A batch's values of a categorical variable, as places in `levels`; -1 is missing."""

    codes: Ints
    levels: list[Any]

    def __getitem__(self, students: Any) -> Categories:
        return Categories(self.codes[students], self.levels)


Variables = dict[str, Categories | Floats]


def describe(variables: Variables) -> Sums:
    """What a batch contributes to the choice of contrasts: level counts, or a sum and a count."""
    sums: Sums = {}
    for name, values in variables.items():
        if isinstance(values, Categories):
            counts = np.bincount(values.codes + 1, minlength=len(values.levels) + 1).tolist()
            sums[name] = {"levels": {level: n for level, n in zip([None, *values.levels], counts, strict=True) if n}}
        else:
            missing = int(np.isnan(values).sum())
            sums[name] = {"sum": np.nansum(values), "present": len(values) - missing, "missing": missing}
    return sums


@dataclass(frozen=True)
class Coding:
    """One variable's contrasts: indicators of `levels` (None is missing), after the value less `centre` if numeric."""

    name: str
    levels: list[Any]
    centre: float | None
    reference: Any = None

    @classmethod
    def of(cls, name: str, description: Sums, reference: Any, commonest_reference: bool) -> Coding:
        if "levels" not in description:
            centre = description["sum"] / max(description["present"], 1)
            return cls(name, [None] if description["missing"] else [], centre)
        counts = description["levels"]
        levels = sorted(counts, key=lambda level: (level is None, level))
        if reference is None or reference not in counts:
            reference = max(levels, key=counts.get) if commonest_reference else levels[0]
        return cls(name, [level for level in levels if level != reference], None, reference)

    @property
    def labels(self) -> list[str]:
        value = [] if self.centre is None else [self.name]
        return value + [self.label(level) for level in self.levels]

    @property
    def seen(self) -> list[Any]:
        """The levels of a category that the model's students had."""
        return [*self.levels, self.reference]

    def label(self, level: Any) -> str:
        return f"{self.name}={MISSING if level is None else level}"

    def columns(self, values: Categories | Floats) -> list[NDArray[Any]]:
        if isinstance(values, Categories):
            place: dict[Any, int] = {None: -1} | {level: code for code, level in enumerate(values.levels)}
            return [values.codes == place.get(level, -2) for level in self.levels]
        missing = np.isnan(values)
        return [np.where(missing, 0, values - (self.centre or 0)), *([missing] if self.levels else [])]


@dataclass(frozen=True)
class Contrasts:
    """The contrasts of a model's terms. An interaction brings its lower-order terms with it."""

    codings: dict[str, Coding]
    main: list[Term]
    components: list[Term]

    @classmethod
    def of(cls, main: list[Term], components: list[Term], description: Sums, references: dict[str, Any]) -> Contrasts:
        main = _with_margins(main)
        components = [term for term in _with_margins(components) if set(term) not in map(set, main)]
        in_main = {name for term in main for name in term}
        # Against the commonest level, the indicators of a variable are least correlated.
        codings = {
            name: Coding.of(name, description[name], references.get(name), name not in in_main)
            for term in main + components
            for name in term
        }
        count = sum(math.prod(len(codings[name].labels) for name in term) for term in main + components)
        remedy = "Name fewer variables or interactions in conditioning.main and conditioning.components."
        limits.require_within(count, limits.CONTRASTS, "contrasts in the conditioning model", remedy)
        return cls(codings, main, components)

    def labels(self, terms: list[Term]) -> list[str]:
        return [":".join(parts) for term in terms for parts in product(*(self.codings[name].labels for name in term))]

    def places(self, name: str, schoolmates: int) -> Ints:
        """Of the predictors that a variable enters, in the order of `blocks_of` with so many `schoolmates`."""

        def has_it(terms: list[Term]) -> list[bool]:
            return [name in term for term in terms for _ in self.labels([term])]

        return np.flatnonzero([False, *has_it(self.main), *[False] * schoolmates, *has_it(self.components)])

    @property
    def centres(self) -> dict[str, float]:
        """What was taken off each numeric variable."""
        return {name: coding.centre for name, coding in self.codings.items() if coding.centre is not None}

    def columns(self, terms: list[Term], variables: Variables) -> list[NDArray[Any]]:
        """One array for each label: boolean for indicators, and float for the rest."""
        return [
            reduce(np.multiply, parts)
            for term in terms
            for parts in product(*(self.codings[name].columns(variables[name]) for name in term))
        ]


def _with_margins(terms: list[Term]) -> list[Term]:
    expanded: dict[frozenset[str], Term] = {}
    for term in terms:
        for size in range(1, len(term) + 1):
            for part in combinations(term, size):
                expanded.setdefault(frozenset(part), part)
    return list(expanded.values())
