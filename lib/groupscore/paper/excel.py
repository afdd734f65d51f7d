"""A table as a workbook. Numbers stay numbers: their stars and brackets are their cells' formats."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter

from groupscore.files.writers.safety import save_zipped
from groupscore.paper.table import Cell, Grid

_RULE = Side("thin")
_WIDEST, _LINE_POINTS = 60, 15


def write_xlsx(grid: Grid, path: Path) -> None:
    book = Workbook()
    sheet, split = book.active, grid.with_errors
    sheet.title, sheet.sheet_view.showGridLines = "table", False
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    _text(sheet, 1, 1, grid.title).font = Font(name="Calibri", bold=True)
    header = grid.header(split)
    for row, spans in enumerate(header, 2):
        start, is_last = 1, row == len(header) + 1
        for text, width, is_stub in spans:
            cell = _text(sheet, row, start, text)
            cell.alignment = Alignment("left" if is_stub else "center", "bottom", wrap_text=True)
            cell.border = Border(top=_RULE if row == 2 else None, bottom=_RULE if text or is_last else None)
            if width > 1:
                sheet.merge_cells(None, row, start, row, start + width - 1)
            start += width
    row = len(header) + 1
    sheet.freeze_panes = f"{get_column_letter(grid.stubs + 1)}{row + 1}"
    for rows in filter(None, [grid.body, grid.footer]):
        for cells in rows:
            row += 1
            _fill(sheet, row, cells, split, grid.stubs)
        for cell in sheet[row]:
            cell.border = Border(bottom=_RULE)
    widths = _widths(grid, split)
    for column, characters in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(column)].width = characters
    notes = [f"Note. {grid.note}"] if grid.note else []
    for at, note in enumerate([*notes, *(f"[{letter}] {flag}" for letter, flag in grid.flags.items())], row + 1):
        _text(sheet, at, 1, note).alignment = Alignment(vertical="top", wrap_text=True)
        sheet.merge_cells(None, at, 1, at, len(widths))
        # A merged cell does not grow to fit its text.
        sheet.row_dimensions[at].height = _LINE_POINTS * (1 + len(note) // sum(widths))
    save_zipped(book, path)


def _fill(sheet: Any, row: int, cells: list[Cell], split: list[bool], stubs: int) -> None:
    column = 1
    for at, cell in enumerate(cells):
        digits, marks = "#,##0" + ("." + "0" * cell.places if cell.places else ""), cell.marks and f" [{cell.marks}]"
        if cell.value is None:
            _text(sheet, row, column, (cell.words + marks).strip()).alignment = Alignment(
                "left" if at < stubs else "right"
            )
        else:
            after = cell.stars + ("" if cell.bracket else marks)
            sheet.cell(row, column, cell.value).number_format = f'{digits}"{after}"' if after else digits
        if cell.bracket:
            error = sheet.cell(row, column + 1, cell.error)
            error.number_format, error.alignment = f'" ("{digits}"){marks}"', Alignment("left")
        column += 1 + split[at]


def _widths(grid: Grid, split: list[bool]) -> list[int]:
    widths = []
    for at, cells in enumerate(zip(*grid.body, *grid.footer, strict=True)):
        marks = max(len(cell.marks) + 3 if cell.marks else 0 for cell in cells)
        own = [max(len(cell.text + cell.stars) for cell in cells) + marks + 2]
        own += [max(len(cell.bracket) for cell in cells) + marks + 2] if split[at] else []
        own[0] += max(min(len(grid.headings[at][-1]), 24) + 2 - sum(own), 0)
        widths += [min(each, _WIDEST) for each in own]
    return widths


def _text(sheet: Any, row: int, column: int, text: str) -> Any:
    cell = sheet.cell(row, column, text or None)
    if text:
        # openpyxl takes text that starts with = for a formula, and #N/A for an error.
        cell.data_type = "s"
    return cell
