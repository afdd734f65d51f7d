"""A sheet of an Excel or OpenDocument workbook."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded, plain_number
from groupscore.files.header import HEAD_ROWS, header_place, refuse_data_as_header
from groupscore.files.source import BATCH_ROWS, Code, Declared, Source, numbered
from groupscore.files.storage import open_stream

LABEL_SHEET, LABEL_COLUMNS = "labels", ["variable", "code", "label"]
"""The sheet that labels the data: a row for each code, and a row with no code for the variable itself."""


def read_excel(path: str, sheet: str | None, purpose: str) -> Source:
    """The named sheet, else the one named after its purpose, else the only one that holds a table."""
    book = _open(path)
    names = {folded(name): name for name in book.sheet_names}
    if sheet and folded(sheet) not in names:
        raise InputError(f"{path} has no sheet '{sheet}'. {suggestion(sheet, book.sheet_names)}")
    declared = _labels(_sheet(path, book, names[LABEL_SHEET]).to_python()) if LABEL_SHEET in names else {}
    wanted = names.get(folded(sheet or purpose))
    candidates = [wanted] if wanted else [name for key, name in names.items() if key != LABEL_SHEET or not declared]
    heads = {name: _head(_sheet(path, book, name)) for name in candidates}
    filled = {name: rows for name, rows in heads.items() if rows}
    # Notes beside the data fill one column.
    tables = [name for name, rows in filled.items() if max(sum(map(bool, row)) for row in rows) > 1] or list(filled)
    if not tables:
        raise InputError(f"{path} is empty. Check that the file is complete.")
    if len(tables) > 1:
        raise InputError(
            f"{path} has several sheets with tables ({listing(tables)}). Call the right one '{purpose}', or name it "
            "with `sheet` beside the `path`."
        )
    place = header_place(filled[tables[0]])
    refuse_data_as_header(filled[tables[0]][place:], path)
    header = filled[tables[0]][place]
    split = partial(_records, path, tables[0], place + 1, header)
    return Source(path, list(filter(None, header)), [split], declared, typed=False, files=(path,))


def _open(path: str) -> CalamineWorkbook:
    try:
        with open_stream(path) as stream:
            return CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    except CalamineError as error:
        raise _unreadable(path, error) from None


def _sheet(path: str, book: CalamineWorkbook, name: str, merges: bool = False) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=merges)
    except CalamineError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as a workbook ({error}). Check that it is complete and has no password.")


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """Each with its place in the sheet."""
    rows = enumerate(sheet.iter_rows(preserve_errors=True) if sheet.height else [])
    return ((place, row) for place, row in rows if any(cell != "" and not str(cell).isspace() for cell in row))


def _merges_filled(rows: Iterator[tuple[int, list[Any]]], ranges: list[Any], first_column: int) -> Iterator[list[Any]]:
    """A cell that is merged down several rows is stored in the first alone, but shows the value of them all."""
    starts = defaultdict(list)
    for (top, left), (bottom, _) in ranges:
        starts[top].append((left - first_column, bottom))
    running: dict[int, tuple[Any, int]] = {}
    for place, row in rows:
        running = {column: (value, bottom) for column, (value, bottom) in running.items() if place <= bottom}
        running |= {column: (row[column], bottom) for column, bottom in starts.get(place, ()) if 0 <= column < len(row)}
        for column, (value, _) in running.items():
            row[column] = value
        yield row


def _head(sheet: Any) -> list[list[str]]:
    return [list(map(_text, row)) for _, row in islice(_filled_rows(sheet), HEAD_ROWS)]


def _text(cell: Any) -> str:
    return cell.value if isinstance(cell, CellError) else str(plain_number(cell)).strip()


def _records(path: str, name: str, rows_before_data: int, header: list[str]) -> Iterator[pa.Table]:
    tells_merges = not path.lower().endswith(".ods")
    sheet = _sheet(path, _open(path), name, tells_merges)
    data = islice(_filled_rows(sheet), rows_before_data, None)
    rows = _merges_filled(data, sheet.merged_cell_ranges if tells_merges else [], sheet.start[1])
    batches = iter(lambda: list(islice(rows, BATCH_ROWS)), [])
    return numbered(
        pa.table({name: _column(cells) for name, cells in zip(header, zip(*batch, strict=True), strict=True) if name})
        for batch in batches
    )


def _column(cells: tuple[Any, ...]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array([_text(cell) or None for cell in cells], pa.string())


def _labels(rows: list[list[Any]]) -> dict[str, Declared]:
    if not rows or [folded(str(cell)) for cell in rows[0]] != LABEL_COLUMNS:
        return {}
    found: dict[str, dict[Code, str]] = defaultdict(dict)
    for variable, code, label in rows[1:]:
        found[_text(variable)][code] = _text(label)
    return {name: Declared(labels.pop("", ""), labels) for name, labels in found.items()}
