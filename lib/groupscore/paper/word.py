"""A table as a Word document, with a rule above and below its headings and at its end."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from docx import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from groupscore.files.writers.safety import save_zipped
from groupscore.paper.table import Cell, Grid

_POINTS, _SMALLEST_POINTS = 10, 6
# A character of Times is about half as wide as it is high, and a cell's margins take about 11 points.
_CHARACTER, _MARGINS, _LONGEST_STUB = 0.5, 12, 40


def write_docx(grid: Grid, path: Path) -> None:
    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    widths, points = _fit(document.sections[0], grid)
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", Pt(points)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    if grid.title:
        title = document.add_paragraph()
        title.add_run(grid.title).bold = True
        title.paragraph_format.keep_with_next = True
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    _add_header(table, grid)
    for rows in (grid.body, grid.footer):
        for number, row in enumerate(rows, 1):
            for at, (target, cell) in enumerate(zip(table.add_row().cells, row, strict=True)):
                _fill(target.paragraphs[0], cell, at < grid.stubs)
                if number == len(rows):
                    _rule(target, "bottom")
    if grid.note:
        note = document.add_paragraph()
        note.add_run("Note.").italic = True
        note.add_run(f" {grid.note}")
    for letter, flag in grid.flags.items():
        note = document.add_paragraph()
        note.add_run(letter).font.superscript = True
        note.add_run(f" {flag}")
    save_zipped(document, path)


def _fit(page: Any, grid: Grid) -> tuple[list[float], int]:
    """The columns' widths and the type's size, in points. A wide table turns the page, and then shrinks its type."""
    lengths = []
    for heading, cells in zip(grid.headings, zip(*grid.body, *grid.footer, strict=True), strict=True):
        longest = max(len(f"{cell.text}{cell.stars} {cell.bracket}{cell.marks}") for cell in cells)
        lengths.append(max(min(longest, _LONGEST_STUB), *(len(word) + 1 for word in heading[-1].split() or [""])))
    page.left_margin = page.right_margin = Inches(1)

    def widths(points: int) -> list[float]:
        return [length * points * _CHARACTER + _MARGINS for length in lengths]

    def fits(points: int) -> bool:
        return Pt(sum(widths(points))) <= page.page_width - 2 * page.left_margin

    if not fits(_POINTS):
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, page.page_height, page.page_width
    points = next(filter(fits, range(_POINTS, _SMALLEST_POINTS, -1)), _SMALLEST_POINTS)
    # Room that is left keeps the headings on fewer lines.
    stretch = min((page.page_width - 2 * page.left_margin) / Pt(sum(widths(points))), 1.4)
    return [width * stretch for width in widths(points)], points


def _add_header(table: Any, grid: Grid) -> None:
    header = grid.header([False] * len(grid.headings))
    for level, spans in enumerate(header, 1):
        row = table.add_row()
        # The headings are repeated on each page. python-docx has no call for this, nor for rules.
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        cells, start = row.cells, 0
        for text, width, is_stub in spans:
            target = cells[start].merge(cells[start + width - 1]) if width > 1 else cells[start]
            start += width
            target.paragraphs[0].add_run(text)
            if not is_stub:
                is_last = level == len(header)
                target.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_last else WD_ALIGN_PARAGRAPH.CENTER
            sides = {"top": level == 1, "bottom": level == len(header) or bool(text)}
            _rule(target, *(side for side, is_drawn in sides.items() if is_drawn))


def _fill(paragraph: Any, cell: Cell, is_stub: bool) -> None:
    paragraph.add_run(
        f"{cell.text}{cell.stars}\N{NO-BREAK SPACE}{cell.bracket}" if cell.bracket else cell.text + cell.stars
    )
    if cell.marks:
        paragraph.add_run(cell.marks).font.superscript = True
    if not is_stub:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT


def _rule(cell: Any, *sides: str) -> None:
    borders = OxmlElement("w:tcBorders")
    borders.extend(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}) for side in sides)
    cell._tc.get_or_add_tcPr().append(borders)
