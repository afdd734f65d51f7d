"""The variables of cleaned rows, read with errors that name the file, the column and the row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Ints
from groupscore.common.errors import InputError, RowError
from groupscore.common.keyed_random import Keys, scoped
from groupscore.common.names import plain_number
from groupscore.data.selection import Filter
from groupscore.engine.tables import values_of, whole
from groupscore.files.batch import keys_of
from groupscore.files.values import distinct_codes
from groupscore.lake.variables import Variable, Variables


@dataclass(frozen=True)
class StudentColumns:
    """The student files' names, and their variables."""

    files: list[str]
    variables: Variables

    def find(self, names: Sequence[str], key: str) -> list[Variable]:
        return [self.variables.find(name, f"in {key}") for name in names]

    def number(self, name: str, key: str) -> Variable:
        variable = self.variables.find(name, f"in {key}")
        if variable.is_text:
            raise InputError(
                f"{variable.name} ({key}) must hold numbers, but has text. Declare it with type: number to see where."
            )
        return variable

    def refuse(self, table: pa.Table, wrong: Bools, variables: Sequence[Variable], problem: str) -> None:
        refuse_rows(self.files, table, wrong, [variable.name for variable in variables], problem)

    def require(self, table: pa.Table, variables: Sequence[Variable], key: str, among: Bools | bool = True) -> None:
        for variable in variables:
            missing = values_of(column_of(table, variable).is_null()) & among
            self.refuse(table, missing, [variable], f"the value is missing, and {key} needs it. Fill it in.")

    def require_constant(self, table: pa.Table, group: Ints, variables: Sequence[Variable], what: str) -> None:
        _, first, place = np.unique(group, return_index=True, return_inverse=True)
        for variable in variables:
            keys = class_keys(table, [variable])
            problem = f"the value differs from others in the same {what}. Give each {what} one value."
            self.refuse(table, keys != keys[first][place], [variable], problem)


def refuse_rows(files: Sequence[str], table: pa.Table, wrong: Bools, columns: Sequence[str], problem: str) -> None:
    """Raise for the earliest row that is wrong, if any is. The table has each student's `file` and `row`."""
    if wrong.any():
        file, row = min(zip(values_of(table["file"])[wrong], values_of(table["row"])[wrong], strict=True))
        raise RowError.at(files[file], columns, row, problem)


def column_of(table: pa.Table, variable: Variable) -> pa.Array:
    """A variable's values, which are all missing in a file that lacks it."""
    if variable.column in table.column_names:
        return whole(table[variable.column])
    return pa.nulls(len(table), variable.kind)


def passing(table: pa.Table, chosen: Filter | None) -> Bools:
    """The rows that pass a filter; none, if there is no filter."""
    if chosen is None:
        return np.zeros(len(table), bool)
    return chosen(pa.table({variable.column: column_of(table, variable) for variable, _ in chosen.conditions}))


def plain_values(table: pa.Table, variable: Variable) -> list[Any]:
    return [plain_number(value) for value in column_of(table, variable).to_pylist()]


def category_keys(column: pa.Array | pa.ChunkedArray) -> Keys:
    """A hash of each cell's code, so that 1 and 1.0 agree; zero for an empty cell."""
    place, codes = distinct_codes(column)
    return (keys_of(pa.array(codes, pa.string())) * np.array([code != "" for code in codes]))[place]


def class_keys(table: pa.Table, variables: Sequence[Variable], scope: Keys | None = None) -> Keys:
    """A hash of each row's values of the variables, within a scope. Missing is a value like any other."""
    keys = np.zeros(len(table), np.uint64) if scope is None else scope
    for variable in variables:
        encoded = column_of(table, variable).dictionary_encode(null_encoding="encode")
        keys = scoped(keys_of(encoded.dictionary)[values_of(encoded.indices)], keys)
    return keys
