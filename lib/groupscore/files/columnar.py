"""Sources whose columns have Arrow's types, and among them a Python caller's DataFrames."""

import json
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.addresses import CatalogTable
from groupscore.common.arrays import slices
from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.files.source import BATCH_ROWS, Declared, Source, numbered

_LABELS = b"groupscore.labels"
_MOST_CATEGORIES = 20
_ROWS_IN_A_PARTITION = 100_000
# A split travels to Spark as one row, which serverless compute limits to 128 MB.
_BYTES_IN_A_SPLIT = 2**26


def typed_source(name: str, schema: pa.Schema, splits: list[Any], declared: dict[str, Declared]) -> Source:
    whole = frozenset(field.name for field in schema if pa.types.is_signed_integer(field.type))
    return Source(name, schema.names, splits, declared, whole_numbers=whole)


@cache
def plain_type(kind: pa.DataType) -> pa.DataType:
    """Arrow has several types for text and for bytes, and the stages know one of each. No stage reads a nested cell."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if kind in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    return pa.null() if pa.types.is_nested(kind) else kind


def as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(kind):
        return pa.nulls(len(cells))
    return cells if cells.type == kind else cells.cast(kind)


def with_labels(schema: pa.Schema, declared: dict[str, Declared]) -> pa.Schema:
    """The schema with each column's labels and order in its metadata, as JSON."""
    texts = {
        name: json.dumps({"label": each.label, "codes": [*each.labels.items()], "order": each.order})
        for name, each in declared.items()
    }
    return pa.schema(
        [field.with_metadata({_LABELS: texts[field.name]}) if field.name in texts else field for field in schema]
    )


def labels_in(schema: pa.Schema) -> dict[str, Declared]:
    """What `with_labels` stored."""
    stored = {field.name: json.loads(field.metadata[_LABELS]) for field in schema if _LABELS in (field.metadata or {})}
    return {
        column: Declared(each["label"], dict(each["codes"]), order=tuple(each.get("order", ())))
        for column, each in stored.items()
    }


def is_spark_frame(frame: Any) -> bool:
    return hasattr(frame, "sparkSession") and type(frame).__module__.startswith("pyspark")


def in_fixed_order(source: Source) -> Source:
    """A Spark DataFrame has no order of its own, so its rows get one that follows from their cells alone."""
    if (frame := source.frame) is None:
        return source
    unread = ("array", "map", "struct", "variant")
    columns = [f"`{name.replace('`', '``')}`" for name, kind in frame.dtypes if not kind.startswith(unread)]
    from groupscore.engine.spark_calls import named_jobs

    with named_jobs(frame.sparkSession, "count the rows"):
        partitions = 1 + frame.count() // _ROWS_IN_A_PARTITION
    return replace(source, frame=frame.repartition(partitions, *columns).sortWithinPartitions(*columns))


def read_table(table: CatalogTable) -> Source:
    """A table or view in Spark's catalog."""
    if table.open is None:
        raise InputError(f"Only a study's inputs can be named by `table`. Give {table.name} as a Spark DataFrame.")
    return replace(read_frame(table.open(table.name), str(table)), is_table=True)


def collected(source: Source) -> Source:
    """A source whose splits the driver can run: a small Spark DataFrame is brought here."""
    if source.frame is None:
        return source
    from groupscore.engine.spark_calls import to_arrow

    frame = source.frame
    return replace(source, frame=None, splits=[lambda: numbered([to_arrow(frame)])])


def read_frame(frame: Any, name: str) -> Source:
    """A pandas or Spark DataFrame."""
    if is_spark_frame(frame):
        whole = frozenset(column for column, kind in frame.dtypes if kind.endswith("int"))
        return Source(name, list(frame.columns), [], frame=frame, whole_numbers=whole)
    if named := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named)
    arrays, declared = [], {}
    for column, series in frame.items():
        if series.dtype.name == "category":
            cells, declared[str(column)] = _categorical(series.array)
        else:
            cells = _arrow_column(series)
        arrays.append(as_type(cells, plain_type(cells.type)))
    table = pa.Table.from_arrays(arrays, list(map(str, frame.columns)))
    quantities = frozenset(column for column, each in declared.items() if each.is_quantity)
    return replace(typed_source(name, table.schema, splits_in_memory(table), declared), untyped=quantities)


def splits_in_memory(table: pa.Table) -> list[Any]:
    """Each holds a copy of its rows, because a pickled slice carries its whole parent."""
    rows = max(1, min(BATCH_ROWS, _BYTES_IN_A_SPLIT * len(table) // (table.nbytes + 1)))
    return [
        partial(numbered, [table.take(np.arange(part.start, part.stop))], part.start + 1)
        for part in slices(len(table), rows)
    ]


def _categorical(column: Any) -> tuple[pa.Array, Declared]:
    """pandas makes a Categorical of any SPSS or Stata column that has a label, even of a continuous scale."""
    categories = column.categories
    values = _arrow_column(categories if categories.dtype.kind in "iufb" else categories.astype(str))
    cells = values.take(pa.array(column.codes, mask=column.codes < 0))
    numbers = [float(each) for each in categories if isinstance(each, Real)]
    # A small file has few values of a scale, but no one codes categories as 9.253.
    measured = len(numbers) > _MOST_CATEGORIES or any(round(each, 2) != each for each in numbers)
    if categories.dtype.kind in "fO" and measured and len(numbers) > len(categories) / 2:
        words = [str(each) for each in column.remove_unused_categories().categories if not isinstance(each, Real)]
        return cells, Declared(labels={word: word for word in words}, is_quantity=True)
    codes = tuple(map(plain_number, values.to_pylist()))
    # Labels keep a category of numbers from being taken for a quantity.
    labels = {code: str(code) for code in codes} if categories.dtype.kind in "iuf" else {}
    return cells, Declared(labels=labels, order=codes if column.ordered else ())


def _arrow_column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        return pa.array(series.astype("string"), pa.string(), from_pandas=True)
