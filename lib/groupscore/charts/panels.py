"""What a chart shows. Users' text stays text: it is never read as markup or mathematics."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too, for print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX<>"
_INCHES_A_POINT, _INCHES_AROUND = 0.13, 1.1


@dataclass(frozen=True)
class Series:
    """Estimates `at` groups' names or at numbers. NaN leaves out a point or its interval."""

    name: str
    at: Sequence[Any]
    estimate: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]


@dataclass(frozen=True)
class Panel(ABC):
    """`reference` is a line, and `target` a shaded range, on the axis of the estimates."""

    title: str
    label: str
    series: Sequence[Series]
    reference: float | None = None
    target: tuple[float, float] | None = None

    @property
    def inches(self) -> float:
        """The height that it needs."""
        return 3.2

    @abstractmethod
    def draw(self, axes: Axes, names: Sequence[str]) -> list[Any]:
        """Gives each series' mark, for a legend. `names` are the whole chart's series, which keep their colours."""

    def _guides(self, line: Any, span: Any) -> None:
        if self.reference is not None:
            line(self.reference, color="0.35", linewidth=0.8, zorder=1)
        if self.target is not None:
            span(*self.target, color="0.92", zorder=0)


class Intervals(Panel):
    """A row for each group, with a point and an interval for each series."""

    @property
    def groups(self) -> list[Any]:
        return list(dict.fromkeys(group for each in self.series for group in each.at))

    @property
    def inches(self) -> float:
        return _INCHES_AROUND + _INCHES_A_POINT * len(self.groups) * (len(self.series) + 0.5)

    def draw(self, axes: Axes, names: Sequence[str]) -> list[Any]:
        rows, marks = {group: row for row, group in enumerate(self.groups)}, []
        for place, each in enumerate(self.series):
            style = _style(names.index(each.name))
            y = np.array([rows[group] for group in each.at]) + (place + 1) / (len(self.series) + 1) - 0.5
            axes.hlines(y, each.low, each.high, color=style["color"], linewidth=1.2)
            marks += axes.plot(each.estimate, y, linestyle="", **style)
        axes.set_yticks(range(len(rows)), map(str, rows))
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=self.label)
        self._guides(axes.axvline, axes.axvspan)
        return marks


@dataclass(frozen=True)
class Bands(Panel):
    """A line for each series, in a band, along the numbers that `along` names."""

    along: str = ""

    def draw(self, axes: Axes, names: Sequence[str]) -> list[Any]:
        marks = []
        for each in self.series:
            style, order = _style(names.index(each.name)), np.argsort(each.at)
            x, estimate, low, high = np.array([each.at, each.estimate, each.low, each.high], float)[:, order]
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
            marks += axes.plot(x, estimate, **style)
        axes.set(xlabel=self.along, ylabel=self.label)
        self._guides(axes.axhline, axes.axhspan)
        return marks


def _style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)], "markersize": 4}
