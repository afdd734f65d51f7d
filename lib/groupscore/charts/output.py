"""Lays a chart out as a matplotlib figure, and writes it."""

from __future__ import annotations

import html
import io
import math
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from groupscore.common import limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from groupscore.charts.panels import Chart

F = TypeVar("F", bound="Figure")

FORMATS = ("html", "svg", "png", "pdf")
INCHES, PANELS = 300, 120
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.35",
}
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "groupscore"}
# Without dates, the same results give the same file.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MARGIN, _TITLE_LINE, _LEGEND_LINE, _NOTE_LINE = 0.12, 0.21, 0.22, 0.14
_MOST_IN_A_LEGEND = 24


def content_of(shown: Chart, form: str) -> bytes:
    """The content of a file in one of `FORMATS`. A page needs no network and runs no script."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if form == "html":
        head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{html.escape(shown.title)}</title>\n'
        image = content_of(shown, "svg").decode()
        page = f"{head}<style>svg{{max-width:100%;height:auto}}</style>\n{image[image.index('<svg') :]}</html>\n"
        return page.encode()
    with rc_context(_SAVING), io.BytesIO() as file:
        figure_of(shown, Figure).savefig(file, format=form, metadata=_METADATA.get(form))
        return file.getvalue()


def figure_of(shown: Chart, make: Callable[..., F]) -> F:
    """`make` gives the empty figure."""
    from matplotlib import rc_context
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from groupscore.charts.axes import draw, size_of
    from groupscore.charts.panels import Matrix, Stacks
    from groupscore.charts.wording import plain

    sizes = [[size_of(panel) for panel in row] for row in shown.rows]
    heights, columns = [max(height for _, height in row) for row in sizes], max(map(len, sizes))
    limits.require_within(round(sum(heights)), INCHES, "inches of chart", "Draw fewer groups.")
    limits.require_within(len(shown.panels), PANELS, "panels in the chart", "Draw fewer groups.")
    width = 1.2 + columns * max(width for row in sizes for width, _ in row)
    coloured = (panel for panel in shown.panels if not isinstance(panel, Stacks | Matrix))
    names = list(dict.fromkeys(each.name for panel in coloured for each in panel.series))
    with rc_context(_STYLE):
        figure, marks = make(dpi=130), dict[str, Any]()
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for place, row in enumerate(shown.rows):
            for column, panel in enumerate(row):
                marks |= draw(panel, figure.add_subplot(grid[place, column]), names)
        keys = {plain(name): mark for name, mark in marks.items() if name and len(marks) <= _MOST_IN_A_LEGEND}
        across = max(int(width * 13 / (8 + max(map(len, keys), default=0))), 1)
        title = textwrap.wrap(plain(shown.title), int(width * 9.5))
        note = textwrap.wrap(plain(shown.note), int(width * 16))

        # Constrained layout would put a title and a legend in one place, so both get a strip of their own.
        heading = _MARGIN + _TITLE_LINE * len(title)
        top, bottom = heading + _LEGEND_LINE * math.ceil(len(keys) / across), _MARGIN + _NOTE_LINE * len(note)
        height, left = top + sum(heights) + bottom, _MARGIN / width
        figure.set_size_inches(width, height)
        figure.text(left, 1 - _MARGIN / height, "\n".join(title), va="top", size=11, weight="bold")
        figure.text(left, _MARGIN / 2 / height, "\n".join(note), va="bottom", size=7.5, color="0.35")
        if keys:
            corner = (left, 1 - heading / height)
            options: dict[str, Any] = {"loc": "upper left", "ncols": across, "frameon": False, "borderaxespad": 0}
            figure.legend(list(keys.values()), list(keys), bbox_to_anchor=corner, **options)
        area = (0, bottom / height, 1, sum(heights) / height)
        figure.set_layout_engine(ConstrainedLayoutEngine(rect=area, w_pad=_MARGIN, h_pad=_MARGIN / 2))
    return figure
