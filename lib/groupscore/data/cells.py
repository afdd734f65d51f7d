"""The cells that some variables cut the students into."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common import limits
from groupscore.common.arrays import Ints
from groupscore.common.batches import Distinct, Sums
from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.lake.ingested import Ingested, level_codes
from groupscore.lake.variables import Variable

READ_TOGETHER = 30_000
"""About how many students a pass that only sums takes in one batch."""


@dataclass(frozen=True)
class Cells:
    """A cell's number is its levels' places, read as the digits of one number.

    `spelt` has the variables' names as the user typed them, which head their columns.
    """

    variables: list[Variable]
    spelt: Sequence[str] = ()

    @classmethod
    def of(cls, ingested: Ingested, names: list[str], purpose: str) -> Cells:
        variables = [with_levels(ingested, ingested.variables.find(name, purpose)) for name in names]
        return cls.checked(variables, names, purpose)

    @classmethod
    def checked(cls, variables: list[Variable], names: Sequence[str], purpose: str) -> Cells:
        if len({variable.name for variable in variables}) < len(variables):
            raise InputError(f"A variable is named twice {purpose}: {', '.join(names)}. Name it once.")
        cells = cls(variables, tuple(names))
        limits.require_within(math.prod(cells.shape), 10**12, f"possible cells {purpose}", "Use fewer variables.")
        return cells

    @property
    def shape(self) -> list[int]:
        return [max(len(variable.levels or []), 1) for variable in self.variables]

    @property
    def columns(self) -> list[str]:
        return [variable.column for variable in self.variables]

    def numbers(self, table: pa.Table) -> Ints:
        """Each student's cell, or -1 if any of the variables is missing."""
        cell = np.zeros(len(table), np.int64)
        for variable, size in zip(self.variables, self.shape, strict=True):
            codes = level_codes(table[variable.column], variable.levels or [])
            cell = np.where((codes < 0) | (cell < 0), -1, cell * size + codes)
        return cell

    def values(self, cells: Ints) -> list[list[Any]]:
        """For each variable, its value in each of the cells."""
        places = np.unravel_index(cells, self.shape) if self.variables else []
        return [
            [(each.levels or [])[place] for place in found] for each, found in zip(self.variables, places, strict=True)
        ]

    def codes_and_labels(self, cells: Ints) -> dict[str, Any]:
        """Two columns for each variable, for `Result.grouped`. A value with no label is its own."""
        columns: dict[str, Any] = {}
        names = self.spelt or [variable.name for variable in self.variables]
        for name, variable, values in zip(names, self.variables, self.values(cells), strict=True):
            columns |= {name: values, f"{name}_label": [variable.labels.get(value, str(value)) for value in values]}
        return columns

    def names(self, cells: Ints) -> list[str]:
        """Each cell in words, as in 'state=3, sex=1'."""
        named = [
            [f"{each.name}={value}" for value in values]
            for each, values in zip(self.variables, self.values(cells), strict=True)
        ]
        return [", ".join(parts) for parts in zip(*named, strict=True)] if named else ["all"] * len(cells)


def with_levels(ingested: Ingested, variable: Variable) -> Variable:
    """The variable with its levels, which take a pass if there were too many to store."""
    if variable.levels is not None:
        return variable
    rows = ingested.lake.students([("students", ingested.record, [variable.column])], ingested.groups(READ_TOGETHER))
    found = rows.sum(partial(_distinct, variable.column))["levels"].members
    if found is None:
        raise InputError(
            f"{variable.name} has more than {limits.VARIABLE_LEVELS:,} values, too many to group by. Cut it into bands."
        )
    return replace(variable, levels=sorted(map(plain_number, found)))


def _distinct(column: str, table: pa.Table) -> Sums:
    return {"levels": Distinct.of(pc.unique(table[column]).drop_null().to_pylist(), limits.VARIABLE_LEVELS)}
