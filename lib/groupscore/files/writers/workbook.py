"""An Excel workbook: the data on one sheet, and its labels on another."""

import math
import re
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from groupscore.common import limits
from groupscore.files.excel import LABEL_COLUMNS, LABEL_SHEET
from groupscore.files.writers.labelled import Labelled, exact_in_doubles
from groupscore.files.writers.safety import save_zipped

SHEET_ROWS, SHEET_COLUMNS = 1_048_575, 16_384
_LARGEST_SHOWN_WHOLE = 10**15 - 1
_NOT_IN_XML = re.compile(f"{ILLEGAL_CHARACTERS_RE.pattern}|[\ufffe\uffff]")


def write_xlsx(table: Labelled, path: Path) -> None:
    rows, remedy = exact_in_doubles(table.whole(), _LARGEST_SHOWN_WHOLE), "Choose fewer, or write CSV or Parquet."
    limits.require_within(len(rows), SHEET_ROWS, "rows for one sheet", remedy)
    limits.require_within(rows.num_columns, SHEET_COLUMNS, "columns for one sheet", remedy)
    book = Workbook(write_only=True)
    data = book.create_sheet("data")
    data.freeze_panes = "A2"
    _append(data, rows.column_names)
    for batch in rows.to_batches(10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            _append(data, row)
    entries = [
        (name, code, label)
        for name, each in table.declared.items()
        for code, label in [(None, each.label), *each.labels.items()]
        if label
    ]
    if entries:
        sheet = book.create_sheet(LABEL_SHEET)
        for entry in [LABEL_COLUMNS, *entries]:
            _append(sheet, entry)
    save_zipped(book, path)


def _append(sheet: Any, row: Any) -> None:
    sheet.append([_cell(sheet, value) for value in row])


def _cell(sheet: Any, value: Any) -> Any:
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", str(value)))
    # openpyxl takes text that starts with = for a formula, and #N/A for an error.
    cell.data_type = "s"
    return cell
