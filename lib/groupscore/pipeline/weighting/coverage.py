"""Kinds of school that a wider sample has and a more local one lacks, such as private schools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from groupscore.common.arrays import Bools
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.data.student_columns import column_of
from groupscore.engine.tables import values_of
from groupscore.files.values import code_text
from groupscore.lake.variables import BACKGROUND, Variable, Variables
from groupscore.pipeline.weighting.rows import Weighted

_MOST_KINDS = 20
"""More are places, such as counties, which a clustered sample misses by chance."""
_CHANCE = 1e-4


def kinds_of_school(variables: Variables, passed_over: Sequence[Variable]) -> list[Variable]:
    """The variables that may name some."""
    few = (each for each in variables if each.role == BACKGROUND and 0 < len(each.levels or ()) <= _MOST_KINDS)
    return [each for each in few if each not in passed_over]


def kind_sums(variables: list[Variable], batch: Weighted, present: Bools) -> Sums:
    """By pair of roles, variable and value: each role's schools, weight, and schools that have other values too.

    `present` (student, role) says which samples the student's overlap has. Only where both are does a pair count.
    """
    role, weight, sums = values_of(batch.table["role"]), batch.weights[:, 0], dict[Any, Any]()
    for pair in combinations(range(present.shape[1]), 2):
        rows = np.flatnonzero(present[:, pair].all(axis=1) & np.isin(role, pair) & (weight > 0))
        schools = np.unique(values_of(batch.table["school"])[rows], return_inverse=True)[1]
        for variable in variables if len(rows) else ():
            encoded = column_of(batch.table, variable).take(rows).dictionary_encode(null_encoding="encode")
            weights = np.zeros((schools.max() + 1, len(encoded.dictionary)))
            np.add.at(weights, (schools, values_of(encoded.indices)), weight[rows])
            of_role = np.zeros((2, len(weights)))
            of_role[(role[rows] == pair[1]) * 1, schools] = 1
            has = weights > 0
            found = of_role @ np.stack([has, weights, has & (has.sum(axis=1, keepdims=True) > 1)])
            sums[pair, variable.name] = dict(zip(encoded.dictionary.to_pylist(), found.transpose(2, 0, 1), strict=True))
    return sums


def refuse_uncovered(sums: Sums, variables: list[Variable], roles: Sequence[str]) -> None:
    for ((wide, local), name), by_value in sorted(sums.items()):
        for value, schools, share in _lacking(by_value):
            labels = next(each.labels for each in variables if each.name == name)
            shown = labels.get(value) or code_text(plain_number(value))
            raise InputError(
                f"{schools:.0f} schools of the {roles[wide]} sample have {name} = {shown}, and {share:.0%} of its "
                f"weight where a {roles[local]} sample overlaps it. No school of a {roles[local]} sample has, so the "
                f"other schools would stand for them. Add {name} to combine.within. If the {roles[local]} samples do "
                f"cover such schools, and only code them otherwise, add it to combine.covered."
            )


def _lacking(by_value: Sums) -> Iterator[tuple[Any, float, float]]:
    """The values of whole schools that the local sample lacks beyond chance, with their schools and share of weight."""
    schools, weight, _ = np.sum(list(by_value.values()), axis=0)
    absent = {value: each[:, 0] for value, each in by_value.items() if not each[0, 1]}
    # The samples then have few values in common, so this variable is asked or coded in each its own way.
    if sum(each[1] for each in absent.values()) > 0.9 * weight[0]:
        return
    for value, (own, own_weight, mixed) in sorted(absent.items(), key=str):
        share = own_weight / weight[0]
        # By the counts alone, oversampled schools would seem to be missed. By the weight alone, one heavy school would.
        chance = max((schools[0] / schools.sum()) ** own, (1 - share) ** schools[1])
        if value is not None and not mixed and chance < _CHANCE:
            yield value, own, share
