"""The Wright map: students to the left of one scale, and items to its right."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from groupscore.charts.greys import grey
from groupscore.charts.panels import COLOURS, Panel, Rows, Series
from groupscore.charts.sheet import Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from groupscore.charts.lettering import Lettering

SIZE = (7.6, 5.6)
_STUDENTS_SHARE, _LINES, _INCHES_OF_NAMES = 0.26, 44, 4.7
"""The part of the width that the bars take; and the lines of names, and their length, that fit beside them."""
_NAMES_SIZE = 7.5


class WrightMap(Panel):
    """Two series along the scale: the percent of the students in each band, and the items' steps with their `texts`."""


def suits(sheet: Sheet) -> bool:
    return sheet.has("kind", "item", "step", "score", "percent")


def rows(sheet: Sheet) -> Rows:
    """A panel for each subscale of each group."""
    return [[_panel(name, own)] for name, own in sheet.split([*sheet.varying(sheet.variables), "subscale"]).items()]


def _panel(title: str, sheet: Sheet) -> WrightMap:
    students, items = (sheet.only([kind == each for kind in sheet.texts("kind")]) for each in ("students", "item"))
    steps = Counter(items.texts("item"))
    names = [
        f"{name}.{step}" if steps[name] > 1 or step != "1" else name
        for name, step in zip(items.texts("item"), items.texts("step"), strict=True)
    ]
    label = "Theta" if np.allclose(sheet.numbers("score"), sheet.numbers("theta"), equal_nan=True) else "Score"
    series = [
        Series("", students.numbers("score"), students.numbers("percent")),
        Series("", items.numbers("score"), np.zeros(len(items)), texts=names),
    ]
    return WrightMap(title, label, series)


def draw(panel: WrightMap, axes: Axes, letter: Lettering) -> dict[str, Any]:
    students, items = panel.series
    bands, steps = np.array(students.at, float), np.array(items.at, float)
    width = float(np.diff(np.sort(bands)).min()) if len(bands) > 1 else 1.0
    longest = float(np.nanmax([1e-9, *students.estimate])) * 1.05
    axes.barh(bands, -np.array(students.estimate), width, color=COLOURS[0], edgecolor=grey(1), linewidth=0.6)

    # One item that is far off would squeeze the rest. It is listed in the end line, with its place.
    known = np.r_[bands, steps[np.isfinite(steps)]]
    low, high = known.min(), known.max()
    if len(bands) > 1:
        low, high = max(low, bands.min() - np.ptp(bands) / 2), min(high, bands.max() + np.ptp(bands) / 2)
    height = (high - low or 1) / _LINES
    lines: dict[int, list[str]] = {}
    for place in np.argsort(steps)[: np.isfinite(steps).sum()]:
        name = items.texts[place] + ("" if low <= steps[place] <= high else f" ({steps[place]:.3g})")
        lines.setdefault(round((np.clip(steps[place], low, high) - low) / height), []).append(name)
    for line, names in lines.items():
        axes.text(0.04 * longest, low + line * height, _fitted(names, letter), va="center", size=_NAMES_SIZE)

    axes.axvline(0, color=grey(0.35), linewidth=0.8)
    margin = max(width, 2 * height)
    axes.set(xlim=(-longest, longest * (1 / _STUDENTS_SHARE - 1)), ylim=(low - margin, high + margin))
    ticks = np.arange(0, longest, 5 if longest > 6 else 1)
    axes.set_xticks(-ticks, [f"{tick:g}" for tick in ticks])
    axes.set_ylabel(panel.label)
    axes.set_xlabel("Percent of students", x=_STUDENTS_SHARE / 2)
    axes.text(
        _STUDENTS_SHARE + 0.01,
        1,
        "Items, where half reach each step",
        transform=axes.transAxes,
        va="bottom",
        color=grey(0.35),
    )
    axes.grid(axis="y", color=grey(0.93))
    return {}


def _fitted(names: list[str], letter: Lettering) -> str:
    """As many as a line has room for, and a count of the others. The first is always named."""
    ends = np.cumsum([letter(f"{name}  ", size=_NAMES_SIZE).width for name in names])
    room = max(int((ends <= _INCHES_OF_NAMES).sum()), 1)
    return letter("  ".join(names[:room] + ([f"and {len(names) - room} more"] if room < len(names) else []))).text
