"""Draws one panel on matplotlib's axes, for `.plot()` and for image files. Sizes are in inches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from groupscore.charts import wright
from groupscore.charts.greys import grey
from groupscore.charts.lettering import Label, Lettering
from groupscore.charts.panels import COLOURS, Bands, Chart, Matrix, Panel, Stacks
from groupscore.common.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Marks = dict[str, Any]
_MARKERS = "osD^vPX<>"
STYLES = len(COLOURS) * len(_MARKERS)
"""The two counts share no factor, so this many series each have a look of their own."""
_A_POINT, _A_SQUARE, _BETWEEN_NAMES, _TICKS, _GAP = 0.16, 0.17, 0.1, 0.45, 0.35
_WIDEST_NAME, _ROWS_WIDTH, _LINES_WIDTH, _LINES_HEIGHT = 2.4, 3.3, 4.2, 2.4
"""A name wraps at the first. The others are the least that a plot gets, without the words around it."""
_GREY, _GRID = 0.35, 0.9
_VERDICTS = {
    1: ("Row is higher", "^", COLOURS[0]),
    0: ("No significant difference", ".", "0.6"),
    -1: ("Row is lower", "v", COLOURS[1]),
}


class Size(NamedTuple):
    """A panel's plot, the width of the words `beside` it, and the height of those `around` it, above and below."""

    width: float
    height: float
    beside: float
    around: float


class Painter:
    """Measures and draws a chart's panels. A series keeps its colour through all of them."""

    def __init__(self, chart: Chart, letter: Lettering) -> None:
        coloured = (panel for panel in chart.panels if not isinstance(panel, Stacks | Matrix))
        self._series = list(dict.fromkeys(each.name for panel in coloured for each in panel.series))
        self._letter = letter

    def size_of(self, panel: Panel) -> Size:
        around = self._title(panel).height + _TICKS
        match panel:
            case wright.WrightMap():
                return Size(*wright.SIZE, _TICKS + _GAP, around + _A_POINT)
            case Bands():
                below = max((stop.height for stop in self._stops(panel)), default=0)
                beside = self._letter(panel.label, _LINES_HEIGHT).height + _TICKS + _GAP
                along = self._letter(panel.along, _LINES_WIDTH).height
                return Size(_LINES_WIDTH, _LINES_HEIGHT, beside, around + below + along)
        names, side = max(name.width for name in self._names(panel)), float(self._heights(panel).sum())
        if isinstance(panel, Matrix):
            return Size(max(side, _ROWS_WIDTH), max(side, _ROWS_WIDTH), names + _GAP, around + names)
        values = max((self._letter(text).width for each in panel.series for text in each.texts), default=0)
        return Size(_ROWS_WIDTH, side, names + values + _GAP, around + self._letter(panel.label, _ROWS_WIDTH).height)

    def draw(self, panel: Panel, axes: Axes) -> Marks:
        """Gives the marks for a legend."""
        axes.set_title(self._title(panel).text, loc="left", fontsize="medium", fontweight="bold")
        axes.set_axisbelow(True)
        match panel:
            case wright.WrightMap():
                return wright.draw(panel, axes, self._letter)
            case Bands():
                return self._bands(panel, axes)
            case Stacks():
                return self._stacks(panel, axes)
            case Matrix():
                return self._matrix(panel, axes)
        return self._intervals(panel, axes)

    def _title(self, panel: Panel) -> Label:
        return self._letter(panel.title, _LINES_WIDTH if isinstance(panel, Bands) else _ROWS_WIDTH, bold=True)

    def _names(self, panel: Panel) -> list[Label]:
        names = [each.name for each in panel.series] if isinstance(panel, Matrix) else panel.groups
        return [self._letter(name, _WIDEST_NAME) for name in names]

    def _stops(self, panel: Bands) -> list[Label]:
        room = np.inf if panel.stops_are_years else _LINES_WIDTH / max(len(panel.stops), 1) - _BETWEEN_NAMES
        return [self._letter(stop, room) for stop in panel.stops]

    def _heights(self, panel: Panel) -> Floats:
        """Each row has room for its name, and for its points or the notes in their place."""
        names = np.array([name.height for name in self._names(panel)])
        if isinstance(panel, Matrix):
            return np.where(names > _A_SQUARE, names + _BETWEEN_NAMES, _A_SQUARE)
        series, points = panel.series[:1] if isinstance(panel, Stacks) else panel.series, dict[Any, float]()
        for each in series:
            for group, note in zip(each.at, each.notes, strict=False):
                points[group] = max(points.get(group, 0.0), self._letter(note, _ROWS_WIDTH).height)
        spare = 1 if isinstance(panel, Stacks) else 0.7
        tallest = np.maximum([points.get(group, 0) for group in panel.groups], _A_POINT)
        return np.maximum(names + _BETWEEN_NAMES, tallest * (len(series) + spare))

    def _rows(self, panel: Panel, axes: Axes) -> tuple[Floats, Floats]:
        """Names the rows, and gives their middles and heights."""
        heights = self._heights(panel)
        middles = np.cumsum(heights) - heights / 2
        axes.set_yticks(middles, [name.text for name in self._names(panel)])
        axes.set(ylim=(heights.sum(), 0), xlabel=self._letter(panel.label, _ROWS_WIDTH).text)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        return middles, heights

    def _intervals(self, panel: Panel, axes: Axes) -> Marks:
        (middles, heights), marks = self._rows(panel, axes), {}
        rows = {group: row for row, group in enumerate(panel.groups)}
        for place, each in enumerate(panel.series):
            style, (estimate, low, high) = self._style(each.name), each.numbers
            own = [rows[group] for group in each.at]
            y = middles[own] + heights[own] * ((place + 1) / (len(panel.series) + 1) - 0.5)
            axes.hlines(y, low, high, color=style["color"], linewidth=1.6)
            (marks[each.name],) = axes.plot(estimate, y, linestyle="", **style)
            for height, text in zip(y, each.texts, strict=False):
                axes.text(1.02, height, text, transform=axes.get_yaxis_transform(), va="center")
            self._notes(axes, y, each.notes)
        if panel.span:
            axes.set_xlim(panel.span)
        axes.locator_params(axis="x", nbins=7)
        axes.grid(axis="x", color=grey(_GRID))
        _guides(panel, axes.axvline, axes.axvspan)
        return marks

    def _stacks(self, panel: Stacks, axes: Axes) -> Marks:
        (y, _), marks = self._rows(panel, axes), {}
        left = np.zeros(len(y))
        for each, (fill, ink) in zip(panel.series, panel.shades, strict=True):
            share = np.nan_to_num(each.numbers[0])
            marks[each.name] = axes.barh(y, share, 1.45 * _A_POINT, left, color=fill, edgecolor=grey(1), linewidth=0.6)
            for row in np.flatnonzero(share >= panel.NARROWEST_LABELLED):
                axes.text(left[row] + share[row] / 2, y[row], f"{share[row]:.0f}", color=ink, ha="center", va="center")
            left = left + share
        axes.set_xlim(0, 100)
        self._notes(axes, y, panel.series[0].notes)
        return marks

    def _matrix(self, panel: Matrix, axes: Axes) -> Marks:
        (places, heights), marks = self._rows(panel, axes), {}
        verdicts = np.array([each.estimate for each in panel.series], float)
        for verdict, (name, marker, colour) in _VERDICTS.items():
            y, x = (places[each] for each in np.nonzero(verdicts == verdict))
            (marks[name],) = axes.plot(x, y, linestyle="", marker=marker, color=colour, markersize=5.5)
        columns = [self._letter(group, _WIDEST_NAME).text for group in panel.groups]
        axes.set_xticks(places, columns, rotation=90, multialignment="left")
        axes.set_xlim(0, heights.sum())
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
        axes.grid(color=grey(0.95))
        return marks

    def _bands(self, panel: Bands, axes: Axes) -> Marks:
        marks = {}
        for each in panel.series:
            style, (x, estimate, low, high) = self._style(each.name), panel.points(each)
            style |= {"linestyle": "-" if each.joined else "", "marker": style["marker"] if each.marked else ""}
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
            (marks[each.name],) = axes.plot(x, estimate, **style)
        along, label = self._letter(panel.along, _LINES_WIDTH), self._letter(panel.label, _LINES_HEIGHT)
        axes.set(xlabel=along.text, ylabel=label.text, yscale="log" if panel.logarithmic else "linear")
        if panel.span:
            axes.set_ylim(panel.span)
        if panel.stops:
            axes.set_xticks(panel.stop_places, [stop.text for stop in self._stops(panel)])
        if panel.stops and not panel.stops_are_years:
            axes.set_xlim(-0.5, len(panel.stops) - 0.5)
        axes.grid(axis="y", color=grey(_GRID))
        _guides(panel, axes.axhline, axes.axhspan)
        return marks

    def _notes(self, axes: Axes, y: Floats, notes: Sequence[str]) -> None:
        for height, note in zip(y, notes, strict=False):
            if note:
                words, paper = self._letter(note, _ROWS_WIDTH).text, {"color": grey(1), "pad": 0.5}
                text = axes.text(0.01, height, words, transform=axes.get_yaxis_transform(), va="center", bbox=paper)
                text.set(color=grey(_GREY), style="italic", in_layout=False)

    def _style(self, series: str) -> dict[str, Any]:
        """Markers differ as well as colours, for print."""
        place = self._series.index(series)
        colours = (*COLOURS[:-1], grey(0))  # the last is black
        return {"color": colours[place % len(colours)], "marker": _MARKERS[place % len(_MARKERS)], "markersize": 4.5}


def _guides(panel: Panel, line: Any, span: Any) -> None:
    if panel.reference is not None:
        line(panel.reference, color=grey(_GREY), linewidth=0.8, zorder=1)
    if panel.target is not None:
        span(*panel.target, color=grey(0.92), zorder=0)
