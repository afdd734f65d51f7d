"""A result as plain text: aligned columns, CSV or JSON."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from groupscore.files.writers.safety import as_cell, whole_or_nothing
from groupscore.results.result import Result

_ROWS_AT_A_TIME = 10_000


def _rows(result: Result) -> Iterator[list[Any]]:
    """Rows of plain values, with None for what is missing."""
    columns = list(result.columns.values())
    for start in range(0, len(columns[0]) if columns else 0, _ROWS_AT_A_TIME):
        parts = [_as_list(column[start : start + _ROWS_AT_A_TIME]) for column in columns]
        for row in zip(*parts, strict=True):
            yield [None if value != value else value for value in row]


def _as_list(values: Any) -> Any:
    if hasattr(values, "to_numpy"):
        values = values.to_numpy(object, na_value=None)
    return values.tolist() if hasattr(values, "tolist") else values


def _write_csv(result: Result, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_cell, result.columns))
    writer.writerows(map(as_cell, row) for row in _rows(result))


def _write_json(result: Result, file: TextIO) -> None:
    file.write("[")
    for number, row in enumerate(_rows(result)):
        finite = (None if isinstance(value, float) and math.isinf(value) else value for value in row)
        record = json.dumps(dict(zip(result.columns, finite, strict=True)), default=_plain, ensure_ascii=False)
        file.write(f",\n{record}" if number else f"\n{record}")
    file.write("\n]\n")


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else str(value)


def _write_table(result: Result, file: TextIO) -> None:
    rows = list(_rows(result))
    columns = []
    for place, name in enumerate(result.columns):
        cells = [str(name), *(_shown(row[place]) for row in rows)]
        numeric = all(isinstance(row[place], int | float | None) for row in rows)
        width = max(map(_width, cells))
        padded = ((cell, " " * (width - _width(cell))) for cell in cells)
        columns.append([spaces + cell if numeric else cell + spaces for cell, spaces in padded])
    file.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _width(text: str) -> int:
    """In a terminal, a Chinese character takes two places and an accent none."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.3g}"
    # Control characters in a label could drive the terminal.
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))


WRITERS = {"table": _write_table, "csv": _write_csv, "json": _write_json}


def write_text(result: Result, path: Path, form: str) -> None:
    with whole_or_nothing(path) as target, target.open("w", encoding="utf-8", newline="") as file:
        WRITERS[form](result, file)
