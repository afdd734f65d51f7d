"""Draws a chart into the user's own axes, whose figure is theirs to lay out."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from groupscore.charts.axes import Marks, Painter
from groupscore.charts.greys import grey
from groupscore.charts.lettering import SIZE, Lettering
from groupscore.charts.output import BESIDE_A_KEY, NOTE_SIZE, keys_and_note, style_of
from groupscore.charts.panels import Chart
from groupscore.common.errors import InputError

_LEGEND_BELOW = 0.5
"""In inches, which clears the ticks and the axis's label."""


def draw_into(chart: Chart, ax: Any) -> None:
    """`ax` has axes for each panel. The title goes over the first, and the note under the last."""
    given, count = list(np.ravel(ax)), len(chart.panels)
    if len(given) != count or not all(isinstance(each, Axes) for each in given):
        raise InputError(
            f"This chart has {count} panel{'s' * (count > 1)}, and `ax` needs one matplotlib Axes for each, as from "
            f"plt.subplots(1, {count}). Or leave `ax` out."
        )
    letter = Lettering(chart)
    painter, first, last = Painter(chart, letter), given[0], given[-1]
    with rc_context(style_of(letter)):
        marks = [painter.draw(panel, axes) for panel, axes in zip(chart.panels, given, strict=True)]
        titles = [letter(chart.title, _inches(first), bold=True).text, first.get_title("left")]
        first.set_title("\n".join(filter(None, titles)), loc="left", fontsize="medium", fontweight="bold")
        named, note = keys_and_note(chart, dict(ChainMap(*marks)))
        for axes, own in zip(given, marks, strict=True):
            if keys := {name: mark for name, mark in own.items() if name in named}:
                _add_legend(axes, keys, letter)
        words, over_them = letter(note, _inches(last), NOTE_SIZE).text, last.get_legend() or last.xaxis.label
        place = {"xycoords": (last.transAxes, over_them), "textcoords": "offset points", "annotation_clip": False}
        last.annotate(words, (0, 0), (0, -4), va="top", size=NOTE_SIZE, color=grey(0.35), **place)
    for axes in given:
        _restyle(axes, letter)


def _add_legend(axes: Any, marks: Marks, letter: Lettering) -> None:
    keys = [letter(name, _inches(axes)) for name in marks]
    across = max(int(_inches(axes) / (BESIDE_A_KEY + max(key.width for key in keys))), 1)
    below = offset_copy(axes.transAxes, axes.get_figure(root=True), y=-_LEGEND_BELOW)
    place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below, "borderaxespad": 0}
    axes.legend(list(marks.values()), [key.text for key in keys], ncols=across, frameon=False, **place)


def _restyle(axes: Any, letter: Lettering) -> None:
    """The axes were made under the user's settings, which would read a label's dollar signs as mathematics."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=SIZE)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set_size(SIZE)
    for text in axes.findobj(Text):
        text.set(fontfamily=letter.families, parse_math=False, usetex=False)


def _inches(axes: Any) -> float:
    return float(axes.bbox.width / axes.figure.dpi)
