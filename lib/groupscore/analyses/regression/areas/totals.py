"""The table of population totals, read with the study's own variables, and matched to the sampled students."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.keyed_random import Keys
from groupscore.common.names import bare
from groupscore.data.plain_files import PlainTable
from groupscore.data.selection import Filter
from groupscore.data.student_columns import class_keys, plain_values
from groupscore.engine.tables import values_of
from groupscore.files.batch import RawBatch
from groupscore.files.values import code_text
from groupscore.lake.variables import Variable

COUNT_COLUMNS = ("population", "students", "count", "total", "N")
_SUMS = ("total", "totals", "grand total", "subtotal", "all")


@dataclass(frozen=True)
class Totals:
    """The cells that have students. `table` has their variables under the lake's names.

    The `matched` variables say which cell a student is in: `keys` are their hashes in order, and `rows` their rows.
    """

    name: str
    table: pa.Table
    students: Floats
    matched: list[Variable]
    keys: Keys
    rows: Ints

    @classmethod
    def read(
        cls, file: PlainTable, count: str | None, matched: list[Variable], numbers: list[Variable], where: Filter
    ) -> Totals:
        """A condition of `where` also chooses among the rows, if they have its variable."""
        batch, count = file.whole(), _count_column(file, count)
        students = batch.numbers(count)
        batch.refuse(~(students >= 0), count, "the count is missing or negative. Give the students of each row.")
        batch, students = batch.filter(students > 0), students[students > 0]
        where = Filter([each for each in where.conditions if file.find(each[0].name)])
        columns = {
            each.column: _codes(batch, file.column(each.name, "for `where`"), each) for each, _ in where.conditions
        }
        if columns:
            chosen = where(pa.table(columns))
            batch, students = batch.filter(chosen), students[chosen]
        if not len(batch):
            raise InputError(f"{file.name} has no row with students{' that meets `where`' if columns else ''}.")
        purpose = "which the totals need: the formula or the table uses it, or a level's codes restart within it"
        columns = {each.column: _numbers(batch, file.column(each.name, purpose)) for each in numbers}
        columns |= {each.column: _codes(batch, file.column(each.name, purpose), each) for each in matched}
        table = pa.table(columns or {"students": students})
        return cls(file.name, table, students, matched, *np.unique(class_keys(table, matched), return_index=True))

    def cells_of(self, students: pa.Table) -> Ints:
        """A row for each student. Totals that lack a sampled cell do not describe the population that was sampled."""
        keys = class_keys(students, self.matched)
        place = np.searchsorted(self.keys, keys) % len(self.keys)
        if (lacking := self.keys[place] != keys).any():
            raise self._lacks(students.take([int(np.argmax(lacking))]))
        return self.rows[place]

    def numbered(self, variables: Sequence[Variable]) -> Ints:
        """Each row's combination of the variables, numbered from 0 in the order of their values."""
        combined = np.zeros(len(self.students), np.int64)
        for variable in variables:
            values, place = np.unique(values_of(self.table[variable.column]), return_inverse=True)
            combined = np.unique(combined * len(values) + place, return_inverse=True)[1]
        return combined

    def with_levels(self, variable: Variable) -> Variable:
        """With the population's values, sampled or not."""
        return replace(variable, levels=sorted(set(plain_values(self.table, variable))))

    def _lacks(self, student: pa.Table) -> InputError:
        values = {each.name: plain_values(student, each)[0] for each in self.matched}
        for variable in self.matched:
            value, known = values[variable.name], self.with_levels(variable).levels or []
            if value not in known:
                unsampled = [each for each in known if each not in set(variable.levels or [])]
                hint = suggestion(value, unsampled) if variable.is_text and unsampled else ""
                return InputError(
                    f"{self.name} has no students in {variable.name} '{value}', where some were sampled. Add its "
                    f"totals, or spell it as the student file does. {hint if hint.startswith('Did') else ''}".strip()
                )
        cell = listing(f"{name}={value}" for name, value in values.items())
        return InputError(
            f"{self.name} has no students in the cell {cell}, where some were sampled. Add its total, or leave those "
            "students out with `where`."
        )


def _count_column(file: PlainTable, given: str | None) -> str:
    if given:
        return file.column(given, "for `count`")
    found = list(filter(None, map(file.find, COUNT_COLUMNS)))
    if len(found) != 1:
        raise InputError(
            f"Which column of {file.name} counts the students? Name it with `count`: {listing(found or file.columns)}."
        )
    return found[0]


def _numbers(batch: RawBatch, column: str) -> Floats:
    values = batch.numbers(column)
    batch.refuse(np.isnan(values), column, "the value is missing, so these students cannot be predicted. Fill it in.")
    return values


def _codes(batch: RawBatch, column: str, variable: Variable) -> pa.Array:
    """Values as the lake has them, whatever their case, spacing or leading zeros, and also by their labels."""
    text = batch.required_text(column, "value").dictionary_encode()
    place, codes = values_of(text.indices), []
    known: dict[str, Any] = {_spelling(label): code for code, label in variable.labels.items()}
    known |= {_spelling(level): level for level in variable.levels or []}
    exact = set(variable.levels or [])
    for number, given in enumerate(text.dictionary.to_pylist()):
        code = given if given in exact else _code(given, known, variable)
        if code is None or (bare(given) in _SUMS and code not in exact):
            problem = "looks like a row of sums. Remove it"
            if bare(given) not in _SUMS:
                problem = f"is no code or label of {variable.name}, which has numbers in the student file. Use those"
            raise batch.error(column, int(np.argmax(place == number)), f"'{given}' {problem}.")
        codes.append(known.setdefault(_spelling(given), code) if given not in exact else code)
    return pa.array(codes, variable.kind).take(place)


def _code(given: str, known: Mapping[str, Any], variable: Variable) -> Any:
    """A value that no sampled student has is a new one."""
    if _spelling(given) in known:
        return known[_spelling(given)]
    if variable.is_text:
        return given
    try:
        return float(given)
    except ValueError:
        return None


def _spelling(value: Any) -> str:
    return bare(code_text(value))
