"""A row for each student, in the order of the student files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.data.selection import Filter
from groupscore.data.source import Source
from groupscore.engine.protocol import Dataset
from groupscore.engine.spill import Budget, Shelf
from groupscore.engine.tables import joined, matrix_of, split_by, values_of
from groupscore.files.source import Declared
from groupscore.files.writers.choice import write_table
from groupscore.files.writers.labelled import Labelled
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import Variable
from groupscore.results.result import Result

_ORDER = {"__file__": "file", "__row__": "row", "__key__": KEY}
_RUN_ROWS, _HELD_BYTES = 2**15, 2**27


@dataclass(frozen=True)
class Column:
    """Where a column is stored: its name, the table and the stage that wrote it, and any place in a list."""

    stored: str
    kind: pa.DataType
    declared: Declared = field(default_factory=Declared)
    table: str = "students"
    stage: str = "ingest"
    place: int = 0
    width: int = 0


Columns = dict[str, Column]


def identified(source: Any, own: Columns, variables: Iterable[Variable] = ()) -> Columns:
    """Some columns, after those that say who the student is and any further variables."""
    if not isinstance(source, Published):
        return ({"id": Column("id", pa.string())} if source.id else {"row": Column("row", pa.int64())}) | own
    kind = pa.int64() if source.ingested.details["whole_ids"] else pa.string()
    columns = {"id": Column("id", kind, Declared("Student id"))}
    taken = set(map(folded, [*columns, *own]))
    for variable in [*source.id_scope, *variables]:
        name = f"{variable.name}_in_file" if folded(variable.name) in taken else variable.name
        columns[name] = _of_variable(variable)
    return columns | own


def naming_columns(source: Source) -> list[str]:
    """The lake's columns that put the students in order and say who each is."""
    return ["file", "row", *(each.stored for each in identified(source, {}).values())]


def student_list(source: Source, pieces: Iterable[pa.Table]) -> tuple[pa.Table, dict[str, Any]]:
    """Pieces with the `naming_columns` as one table in order, and a result's first columns, which name the students."""
    table = joined(list(pieces)).sort_by([("file", "ascending"), ("row", "ascending")])
    return table, {
        name: column_values(table[each.stored].cast(each.kind)) for name, each in identified(source, {}).items()
    }


def in_file_order(rows: Dataset[pa.Table], columns: Columns, selected: Filter | None = None) -> Labelled:
    """As a stream: the columns of the selected students, from batches that also have their `file`, `row` and key."""
    schema = pa.schema([(name, column.kind) for name, column in columns.items()])
    batches = _merged(rows.expand(partial(_runs, columns, selected or Filter([]))).stream(), schema)
    return Labelled(batches, {name: column.declared for name, column in columns.items()})


def in_any_order(
    rows: Dataset[pa.Table], columns: Columns, selected: Filter, labels: bool
) -> tuple[Dataset[pa.Table], pa.Schema]:
    """As `in_file_order`, but left with the workers, and with its schema. `labels` adds a column to each of codes."""
    schema = pa.schema([(name, column.kind) for name, column in columns.items()])
    declared = {name: column.declared for name, column in columns.items()}

    def finished(table: pa.Table) -> pa.Table:
        own = Labelled([table.select(schema.names)], declared)
        return (own.with_label_columns() if labels else own).whole()

    pieces = rows.expand(partial(_runs, columns, selected))
    return pieces.map(lambda piece: finished(piece[1])), finished(schema.empty_table()).schema


def _runs(columns: Columns, selected: Filter, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """The exported rows, cut into numbered runs of neighbours in the student files."""
    kept = selected(table)
    table, matrices, result = table if kept.all() else table.filter(kept), {}, {}
    for name, column in columns.items():
        if column.stored not in table.column_names:
            result[name] = pa.nulls(len(table), column.kind)
        elif column.width:
            if column.stored not in matrices:
                matrices[column.stored] = np.ascontiguousarray(matrix_of(table[column.stored], column.width).T)
            result[name] = pa.array(matrices[column.stored][column.place], from_pandas=True)
        else:
            result[name] = table[column.stored].cast(column.kind)
    run = (values_of(table["file"]) << 32) + values_of(table["row"]) // _RUN_ROWS
    return split_by(pa.table(result | {name: table[stored] for name, stored in _ORDER.items()}), run)


def _merged(pieces: Iterator[tuple[int, pa.Table]], schema: pa.Schema) -> Iterator[pa.Table]:
    """The lake keeps students by school. Pieces wait, in a temporary file if they are many, until all have come."""
    shelf, runs = Shelf(Budget(_HELD_BYTES)), defaultdict(list)
    for run, piece in pieces:
        runs[run].append(shelf.put(piece))
    if not runs:
        yield schema.empty_table()
    for run in sorted(runs):
        rows = joined([load() for load in runs.pop(run)])
        yield rows.sort_by([(name, "ascending") for name in _ORDER]).select(schema.names)


def _of_variable(variable: Variable) -> Column:
    """Missing codes are null in the lake, so their labels are left behind."""
    kind = pa.int64() if variable.is_whole and not variable.is_text else variable.kind
    labels = {code: label for code, label in variable.labels.items() if variable.is_valid(code)}
    levels = variable.levels or []
    order = () if levels == sorted(levels) else tuple(levels)
    return Column(variable.column, kind, Declared(variable.label, labels, order=order))


def delivered(rows: Labelled, name: str, out: Path | None) -> Result:
    """The rows in memory; or else written to a file, which the result then names."""
    if out is not None:
        write_table(rows, out)
        return Result({"table": [name], "file": [str(out)]})
    table = rows.whole()
    return Result({name: column_values(table[name]) for name in table.column_names})


def column_values(column: pa.ChunkedArray) -> Any:
    """Whole numbers stay whole beside a missing one."""
    if not (pa.types.is_integer(column.type) and column.null_count):
        return values_of(column)
    import pandas as pd

    return pd.arrays.IntegerArray(values_of(column.fill_null(0)), values_of(column.is_null()))
