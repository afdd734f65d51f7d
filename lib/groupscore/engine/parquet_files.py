"""A lake's Parquet files, as the local engine writes and reads them. Spark and DuckDB read every encoding used here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groupscore.engine.tables import joined

_SAMPLE = 256
_UNIQUE = ("key", "id", "source_row")
_DAMAGE = re.compile("parquet|thrift|checksum|decompress|corrupt|end of stream|page|decod", re.IGNORECASE)
_PLAIN_TYPES = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def write_parquet(table: pa.Table, sink: Any) -> None:
    """With no statistics, which would be students' values, and with a checksum on each page."""
    repetitive, codecs = list[str](), dict[str, str]()
    for field, column in zip(table.schema, table.columns, strict=True):
        leaves = _leaves(field)
        # Snappy is quicker for a small column, but saves nothing on draws and parameters.
        is_dense = pa.types.is_nested(field.type) or field.type in (pa.float32(), pa.binary())
        codecs |= dict.fromkeys(leaves, "zstd" if is_dense else "snappy")
        if field.name not in _UNIQUE and _repeats(column):
            repetitive += leaves
    pq.write_table(
        table,
        sink,
        use_dictionary=repetitive,
        compression=codecs or "none",
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
    )


def _leaves(field: pa.Field) -> list[str]:
    """Parquet's names for the parts of a column."""
    if pa.types.is_map(field.type):
        return [f"{field.name}.key_value.{part}" for part in ("key", "value")]
    return [f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name]


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary pays. It does for Fay's replicates, of which a student has two distinct ones."""
    values = column.chunk(0).flatten() if pa.types.is_list(column.type) and column.num_chunks else column
    if not pa.types.is_floating(values.type):
        return True
    sample = values[:_SAMPLE]
    return 2 * len(sample.unique()) <= len(sample)


def as_coded(schema: pa.Schema, table: pa.Table) -> pa.Schema:
    """The schema, with the table's own type for lists whose texts are in a dictionary. Parquet stores both alike."""
    for field in table.schema:
        if pa.types.is_list(field.type) and pa.types.is_dictionary(field.type.value_type):
            schema = schema.set(schema.get_field_index(field.name), field)
    return schema


def read_parquet(source: Any, columns: Sequence[str] | None, coded: bool) -> pa.Table:
    """Those of the columns that the file has. If `coded`, the elements of lists of text come as dictionaries."""
    options = {"pre_buffer": False, "page_checksum_verification": True}
    file = pq.ParquetFile(source, **options)
    if coded and (texts := _lists_of_text(file, columns or [])):
        file = pq.ParquetFile(source, metadata=file.metadata, read_dictionary=texts, **options)
        # Each row group has a dictionary of its own, and pyarrow cannot read several into one list.
        groups = [file.read_row_group(each, columns, use_threads=False) for each in range(file.num_row_groups)]
        table = joined(groups or [file.read(columns)])
    else:
        table = file.read(columns, use_threads=False)
    if b"ARROW:schema" not in (file.metadata.metadata or {}):
        return table
    # OPTIMIZE by `deltalake` stores Arrow's view types, which few of pyarrow's functions take.
    return table.cast(pa.schema([(field.name, _plain(field.type)) for field in table.schema]))


def _lists_of_text(file: pq.ParquetFile, columns: Sequence[str]) -> list[str]:
    paths = (f"{name}.list.element" for name in columns)
    leaves = {".".join(path): index for index, path in enumerate(file.reader.column_paths) if len(path) > 1}
    return [path for path in paths if path in leaves and file.schema.column(leaves[path]).physical_type == "BYTE_ARRAY"]


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(pa.field("element", _plain(kind.value_type)))
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, kind.item_type)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    return _PLAIN_TYPES.get(kind, kind)


def is_damage(error: Exception) -> bool:
    """A fault of the file itself. A refused permission or a broken connection is none, and may pass."""
    if isinstance(error, FileNotFoundError | pa.ArrowInvalid):
        return True
    text = str(error)
    return not getattr(error, "errno", None) and ".parquet" not in text and bool(_DAMAGE.search(text))
