"""Arrow tables as both engines and the stages handle them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from groupscore.common.arrays import Floats, Ints, run_starts


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece, copied only if it is in several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def values_of(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A column as a NumPy array, with NaN for null."""
    return whole(column).to_numpy(zero_copy_only=False)


def taken(table: pa.Table, rows: Ints) -> pa.Table:
    """Those rows. Arrow takes a list's numbers one by one, so lists of one length go as the rows of a matrix."""
    matrices = [place for place, kind in enumerate(table.schema.types) if _is_matrix(kind, table, place)]
    result = table.select([place for place in range(table.num_columns) if place not in matrices]).take(rows)
    for place in matrices:
        field, lists = table.field(place), whole(table.column(place))
        matrix = matrix_of(lists, len(lists[0])).take(rows, axis=0)
        result = result.add_column(place, field, matrix_column(matrix).cast(field.type))
    return result


def _is_matrix(kind: pa.DataType, table: pa.Table, place: int) -> bool:
    """Never the first column, since a table with no columns has no rows to take."""
    if not (pa.types.is_list(kind) and kind.value_type == pa.float64() and len(table) and place):
        return False
    lists = whole(table.column(place))
    return not (lists.null_count or lists.values.null_count or np.diff(values_of(lists.offsets), 2).any())


def split_by(table: pa.Table, labels: Ints) -> Iterator[tuple[int, pa.Table]]:
    """The rows of each label, in their order. Pieces are copies: a pickled slice carries its whole parent."""
    order = np.argsort(labels, kind="stable")
    for start, stop in pairwise([*run_starts(labels[order]).tolist(), len(order)]):
        yield int(labels[order[start]]), table if stop - start == len(order) else taken(table, order[start:stop])


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables end to end; a column that some lack is null there."""
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """The table with these columns in place of those of their names. New ones go last."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the schema's columns and types; absent columns are null."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    present = set(table.column_names)

    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name not in present:
            return pa.nulls(len(table), field.type)
        found = table.column(field.name)
        return found if found.type.equals(field.type, check_metadata=True) else found.cast(field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)


def matrix_column(matrix: Floats) -> pa.Array:
    """The rows of a matrix as a list column."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(np.ascontiguousarray(matrix, dtype=float).ravel()))


def matrix_of(column: pa.Array | pa.ChunkedArray, width: int) -> Floats:
    """A list column as a matrix, with NaN in the rows that are null."""
    lists = whole(column)
    values = values_of(lists.flatten()).reshape(len(lists) - lists.null_count, width)
    if not lists.null_count:
        return values
    matrix = np.full((len(lists), width), np.nan)
    matrix[values_of(lists.is_valid())] = values
    return matrix


def packed_column(offsets: Ints, values: NDArray[Any]) -> pa.Array:
    """Ragged rows of numbers as a binary column."""
    byte_offsets = (offsets * values.itemsize).astype(np.int32)
    return pa.Array.from_buffers(
        pa.binary(), len(offsets) - 1, [None, pa.py_buffer(byte_offsets), pa.py_buffer(values)]
    )


def unpacked(column: pa.Array | pa.ChunkedArray, dtype: Any) -> tuple[Ints, NDArray[Any]]:
    """The row offsets and the numbers of a binary or text column. A null row is empty."""
    array = whole(column).cast(pa.binary())
    array = array.fill_null(b"") if array.null_count else array
    _, offsets, content = array.buffers()
    edges = np.frombuffer(offsets, np.int32, len(array) + 1, array.offset * 4)
    values = np.frombuffer(content or b"", np.uint8)[edges[0] : edges[-1]].view(dtype)
    return (edges - edges[0]).astype(np.int64) // values.itemsize, values
