"""Lays a chart out as a matplotlib figure, and writes it."""

from __future__ import annotations

import contextlib
import html
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

from groupscore.charts.greys import grey
from groupscore.common import limits
from groupscore.common.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from groupscore.charts.lettering import Lettering
    from groupscore.charts.panels import Chart

F = TypeVar("F", bound="Figure")

FORMATS = ("html", "svg", "png", "pdf")
INCHES, PANELS = 300, 120
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "groupscore"}
# Without dates, the same results give the same file.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MARGIN, _NARROWEST, BESIDE_A_KEY, _BETWEEN_KEYS = 0.12, 6.8, 0.65, 0.07
"""In inches."""
_TITLE_SIZE, NOTE_SIZE = 11, 7.5


def content_of(shown: Chart, form: str) -> bytes:
    """The content of a file in one of `FORMATS`. A page needs no network and runs no script."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if form == "html":
        head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{html.escape(shown.title)}</title>\n'
        image = content_of(shown, "svg").decode()
        page = f"{head}<style>svg{{max-width:100%;height:auto}}</style>\n{image[image.index('<svg') :]}</html>\n"
        return page.encode()
    with rc_context(_SAVING), io.BytesIO() as file, glyphs_unremarked():
        figure_of(shown, Figure, form == "svg").savefig(file, format=form, metadata=_METADATA.get(form))
        return file.getvalue()


@contextlib.contextmanager
def glyphs_unremarked() -> Iterator[None]:
    """matplotlib warns of each missing letter. `Fonts` has said so once, with the remedy."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def style_of(letter: Lettering) -> dict[Any, Any]:
    """matplotlib's settings while a chart is made."""
    from groupscore.charts.lettering import SIZE

    return _STYLE | {"font.size": SIZE, "font.family": letter.families, "axes.edgecolor": grey(0.35)}


def keys_and_note(shown: Chart, marks: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The marks that the legend names, and the words under the chart."""
    from groupscore.charts.axes import STYLES

    named = {name: mark for name, mark in marks.items() if name}
    if len(named) > STYLES:
        return {}, f"{shown.note} The {len(named)} series are too many to tell apart: draw fewer.".strip()
    return named, shown.note


def figure_of(shown: Chart, make: Callable[..., F], stays_text: bool = False, size: Sequence[float] | None = None) -> F:
    """`make` gives the empty figure. `stays_text` is as in `Lettering`. `size` overrules the inches that it needs."""
    import numpy as np
    from matplotlib import rc_context
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from groupscore.charts.axes import Painter
    from groupscore.charts.lettering import Lettering

    limits.require_within(len(shown.panels), PANELS, "panels in the chart", "Draw fewer groups.")
    letter = Lettering(shown, stays_text)
    painter = Painter(shown, letter)
    sizes = [[painter.size_of(panel) for panel in row] for row in shown.rows]
    columns = [[size for size in column if size] for column in zip_longest(*sizes)]
    widths = [max(size.width for size in column) for column in columns]
    heights = [max(size.height for size in row) for row in sizes]
    width = max(sum(widths) + sum(max(size.beside for size in column) for column in columns) + _MARGIN, _NARROWEST)
    body = sum(heights) + sum(max(size.around for size in row) for row in sizes)
    limits.require_within(round(body), INCHES, "inches of chart", "Draw fewer groups.")
    width = size[0] if size else width
    with rc_context(style_of(letter)):
        figure, marks = make(dpi=130), dict[str, Any]()
        grid = figure.add_gridspec(len(heights), len(widths), height_ratios=heights, width_ratios=widths)
        for place, row in enumerate(shown.rows):
            for column, panel in enumerate(row):
                marks |= painter.draw(panel, figure.add_subplot(grid[place, column]))
        room = width - 2 * _MARGIN
        named, words = keys_and_note(shown, marks)
        title, note = letter(shown.title, room, _TITLE_SIZE, bold=True), letter(words, room, NOTE_SIZE)
        keys = [letter(name, room - BESIDE_A_KEY) for name in named]
        across = max(int(room / (BESIDE_A_KEY + max((key.width for key in keys), default=0))), 1)
        legend = max(own.sum() for own in np.array_split([key.height + _BETWEEN_KEYS for key in keys], across))

        # Constrained layout would put a title and a legend in one place, so both get a strip of their own.
        heading, bottom = _MARGIN + title.height + _BETWEEN_KEYS, _MARGIN + note.height
        if size and (body := size[1] - heading - legend - bottom) <= 0:
            raise InputError(f"A height of {size[1]:g} inches has no room for the chart. Give a larger `figsize`.")
        height, left = heading + legend + body + bottom, _MARGIN / width
        figure.set_size_inches(width, height)
        figure.text(left, 1 - _MARGIN / height, title.text, va="top", size=_TITLE_SIZE, weight="bold")
        figure.text(left, _MARGIN / 2 / height, note.text, va="bottom", size=NOTE_SIZE, color=grey(0.35))
        if keys:
            corner = (left, 1 - heading / height)
            options: dict[str, Any] = {"loc": "upper left", "ncols": across, "frameon": False, "borderaxespad": 0}
            figure.legend(list(named.values()), [key.text for key in keys], bbox_to_anchor=corner, **options)
        area = (0, bottom / height, 1, body / height)
        figure.set_layout_engine(ConstrainedLayoutEngine(rect=area, w_pad=_MARGIN, h_pad=_MARGIN / 2, hspace=0))
    return figure
