"""What every writer takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.errors import InputError
from groupscore.common.names import folded, plain_number
from groupscore.files.source import Declared
from groupscore.files.values import as_text, is_text


@dataclass(frozen=True)
class Labelled:
    """One or more tables with the same schema, to be read once, and the labels of their columns."""

    batches: Iterable[pa.Table]
    declared: dict[str, Declared] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any]) -> Labelled:
        """From a result's columns, in which `<COL>_label` holds the labels of the codes in `<COL>`."""
        table = pa.table({str(name): _array(values) for name, values in columns.items()})
        declared = {}
        for name in table.column_names:
            if f"{name}_label" in table.column_names and pa.types.is_integer(table[name].type):
                pairs = zip(table[name].to_pylist(), table[f"{name}_label"].to_pylist(), strict=True)
                declared[name] = Declared(labels={code: str(label) for code, label in pairs if code is not None})
        for name, values in columns.items():
            if getattr(getattr(values, "dtype", None), "ordered", False) and is_text(table[str(name)]):
                declared[str(name)] = Declared(order=tuple(map(str, values.dtype.categories)))
        return cls([table], declared)

    def whole(self) -> pa.Table:
        return pa.concat_tables(self.batches)

    def with_ordered_text(self) -> Labelled:
        """Each ordered category of text as Arrow's ordered dictionary, which holds all its values in their order."""
        return replace(self, batches=map(self._ordered, self.batches))

    def _ordered(self, table: pa.Table) -> pa.Table:
        for place, name in enumerate(table.column_names):
            if (order := self.declared.get(name, Declared()).order) and is_text(table[name]):
                values = pa.array(order, pa.string())
                places = pc.index_in(table[name], values).combine_chunks()
                table = table.set_column(place, name, pa.DictionaryArray.from_arrays(places, values, ordered=True))
        return table

    def with_label_columns(self) -> Labelled:
        """Each column of labelled codes followed by `<COL>_label`. A value with no label is its own."""
        return replace(self, batches=map(self._spelt_out, self.batches))

    def _spelt_out(self, table: pa.Table) -> pa.Table:
        columns, present = {}, set(map(folded, table.column_names))
        for name, column in zip(table.column_names, table.columns, strict=True):
            columns[name], labels = column, self.declared.get(name, Declared()).labels
            if labels and folded(f"{name}_label") not in present:
                text, codes = as_text(column), pa.array([str(plain_number(code)) for code in labels])
                columns[f"{name}_label"] = pc.coalesce(pa.array(labels.values()).take(pc.index_in(text, codes)), text)
        return pa.table(columns)


def exact_in_doubles(table: pa.Table, largest: int) -> pa.Table:
    """The table with any column of integers past `largest`, which would lose digits, as text."""
    if not table.num_columns:
        raise InputError("The table is empty, so there is nothing to write.")

    def exact(column: pa.ChunkedArray) -> pa.ChunkedArray:
        ends = pc.min_max(column).as_py().values() if pa.types.is_integer(column.type) else []
        return column.cast(pa.string()) if any(abs(end or 0) > largest for end in ends) else column

    return pa.table(list(map(exact, table.columns)), table.column_names)


def _array(values: Any) -> pa.Array:
    """A column of one type; numbers mixed with text become text."""
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array([None if value is None or value != value else str(value) for value in values], pa.string())
    if pa.types.is_dictionary(array.type):
        return array.dictionary_decode()
    if pa.types.is_nested(array.type):
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())
    return array.cast(pa.float64()) if pa.types.is_null(array.type) else array
