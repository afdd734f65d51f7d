"""Lays panels out in rows, and writes them."""

from __future__ import annotations

import html
import io
from collections.abc import Sequence
from typing import Any

from groupscore.charts.panels import Panel
from groupscore.common import limits

FORMATS = ("html", "svg", "png", "pdf")
INCHES = 300
_INCHES_A_COLUMN = 4.6
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "groupscore",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Without dates, the same results give the same file.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

Rows = Sequence[Sequence[Panel]]


def chart(rows: Rows, title: str, form: str) -> bytes:
    """The content of a file in one of `FORMATS`. A page needs no network and runs no script."""
    if form != "html":
        return _image(rows, form)
    head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{html.escape(title)}</title>\n'
    style = "<style>body{font-family:sans-serif;margin:2em}svg{max-width:100%;height:auto}</style>\n"
    return f"{head}{style}<h1>{html.escape(title)}</h1>\n{inline_svg(rows)}</html>\n".encode()


def inline_svg(rows: Rows) -> str:
    """An element for a page."""
    text = _image(rows, "svg").decode()
    return text[text.index("<svg") :]


def _image(rows: Rows, form: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heights, columns = [max(panel.inches for panel in row) for row in rows], max(map(len, rows))
    limits.require_within(round(sum(heights)), INCHES, "inches of chart", "Draw fewer groups.")
    names = list(dict.fromkeys(each.name for row in rows for panel in row for each in panel.series))
    with rc_context(_STYLE), io.BytesIO() as file:
        figure = Figure((_INCHES_A_COLUMN * columns + 1, sum(heights) + 0.5), layout="constrained")
        grid, marks = figure.add_gridspec(len(rows), columns, height_ratios=heights), dict[str, Any]()
        for place, row in enumerate(rows):
            for column, panel in enumerate(row):
                axes = figure.add_subplot(grid[place, column])
                axes.set_title(panel.title, loc="left", fontweight="bold")
                marks |= dict(zip((each.name for each in panel.series), panel.draw(axes, names), strict=True))
        figure.legend(
            list(marks.values()), list(marks), loc="outside upper center", ncols=min(len(marks), 5), frameon=False
        )
        figure.savefig(file, format=form, dpi=110, metadata=_METADATA.get(form))
        return file.getvalue()
