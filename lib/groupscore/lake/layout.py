"""Turns a student table's rows into what the lake stores, and back.

Stages and analyses know a column by its kind and name, and take responses packed and numbers as doubles. The lake has
plain names (names.py), responses as lists (response_lists.py), a jackknife's replicates as changes
(replicate_changes.py), drawn values in single precision, and null for NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from groupscore.engine.protocol import PART
from groupscore.engine.tables import conform, values_of, whole, with_columns
from groupscore.lake import names, response_lists
from groupscore.lake.comments import CHANGES_COMMENT, commented
from groupscore.lake.replicate_changes import CHANGES, CHANGES_TYPE, REPLICATES, as_changes, as_replicates
from groupscore.lake.response_lists import LISTS, Vocabularies, Vocabulary
from groupscore.lake.schemas import KEY, NUMBERS

_WITH_GAPS = ("plausible_values", "posteriors")
_WIDENED = {"score": NUMBERS, "mean": pa.float64(), "sd": pa.float64()}


@dataclass(frozen=True)
class Layout:
    """Some `columns` of one stage's rows of a table, under their names in memory. The design has `replicates`."""

    table: str
    columns: Sequence[str]
    vocabularies: Vocabularies = field(default_factory=dict)
    replicates: int = 0

    @classmethod
    def of(cls, table: str, columns: Sequence[str], small: Callable[[str], pa.Table], replicates: int = 0) -> Layout:
        """`small` gives the stage's small tables."""
        outcomes = filter(None, map(response_lists.outcomes_of, columns)) if table == "responses" else ()
        return cls(table, columns, {name: Vocabulary.of(small(name)) for name in set(outcomes)}, replicates)

    @property
    def stored_columns(self) -> list[str]:
        """What to ask the engine for."""
        if self.table == "responses":
            found = [name for column in self.columns for name in response_lists.needed_for(column)]
        else:
            found = [name for column in self.columns for name in names.candidates(self.table, column)]
        return list(dict.fromkeys([KEY, *found, *(("weight", CHANGES) if REPLICATES in self.columns else ())]))

    def from_stored(self, rows: pa.Table) -> pa.Table:
        present = set(rows.column_names)
        lists = [name for name in self.columns if name in LISTS and name in present and self.table == "responses"]
        columns = {KEY: rows[KEY]}
        for name in self.columns:
            if (column := names.stored_column(self.table, name, rows, present)) is not None:
                kind = _WIDENED.get(name.partition("_")[0]) if self.table in _WITH_GAPS else None
                columns[name] = column.cast(kind) if kind else column
        if lists:
            columns |= response_lists.as_packed(self.vocabularies, rows, lists)
        if REPLICATES in self.columns:
            columns[REPLICATES] = as_replicates(rows, self.replicates)
        return pa.table(columns | {PART: rows[PART]})

    def to_stored(self, schema: pa.Schema, stored: pa.Schema, rows: pa.Table) -> pa.Table:
        """`stored` is the `stored_schema` of `schema`."""
        rows = conform(rows, schema)
        if self.table == "responses":
            rows = with_columns(rows, response_lists.as_lists(self.vocabularies, rows))
        if REPLICATES in schema.names:
            rows = with_columns(rows, as_changes(rows))
        columns = list(map(_without_nan, rows.columns)) if self.table in _WITH_GAPS else rows.columns
        return pa.Table.from_arrays(columns, stored.names)


def stored_schema(table: str, schema: pa.Schema, existing: Callable[[], pa.Schema | None]) -> pa.Schema:
    """The same fields in the same order, as they go into a table that has the `existing` columns."""
    if table == "responses":
        return pa.schema([each.with_type(LISTS.get(each.name, each.type)) for each in schema], schema.metadata)
    fields = list(schema) if table == "weights" else names.placed(table, schema, existing())
    changes = [commented(pa.field(CHANGES, CHANGES_TYPE), CHANGES_COMMENT)] if REPLICATES in schema.names else []
    return pa.schema([*fields, *changes], schema.metadata)


def _without_nan(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """SQL's averages pass over null, and NaN would spoil them."""
    is_list = pa.types.is_list(column.type)
    if not pa.types.is_floating(column.type.value_type if is_list else column.type):
        return column
    array = whole(column)
    values = values_of(array.values if is_list else array)
    if not np.isnan(values).any():
        return column
    numbers = pa.array(values, from_pandas=True)
    if not is_list:
        return numbers
    offsets = pa.array(values_of(array.offsets))
    return pa.ListArray.from_arrays(offsets, numbers, column.type, mask=array.is_null())
