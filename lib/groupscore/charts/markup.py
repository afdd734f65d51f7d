"""Lays panels out for a web page, which templates/charts.html then draws. The report and the explorer both use it.

Places are percentages and the text is the page's, so nothing shrinks on a narrow screen. It is also a hundred times
quicker than matplotlib.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import jinja2
import numpy as np

from groupscore.charts.panels import COLOURS, Bands, Panel, Series, Stub
from groupscore.charts.wording import left_to_right, number
from groupscore.common.arrays import Floats

_ESTIMATE_ERROR_AND_MARK = re.compile(r"([^ *]*)( \(.*\))?(.*)")
_ROOM_BESIDE_A_YEAR, _ROOM_BESIDE_A_NAME = 0.3, 0.5
"""In steps between stops. With half a step, names stand in the middle of equal columns, in which they wrap."""


@cache
def templates(package: str) -> jinja2.Environment:
    """The package's own, and the charts'. They escape every value, so users' labels stay text."""
    folders = [(package, "templates"), ("groupscore.charts", "templates"), ("groupscore.charts", "static")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(*each) for each in folders]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"row_layout": _row_layout, "line_layout": _line_layout, "COLOURS": COLOURS, "zip": zip}
    environment.filters |= {
        "kind": lambda value: type(value).__name__,
        "parts": lambda text: _ESTIMATE_ERROR_AND_MARK.findall(text)[0],
        "path": _path,
        "left_to_right": left_to_right,
    }
    environment.tests["finite"] = math.isfinite
    return environment


@dataclass(frozen=True)
class Axis:
    """Round ticks, of which the first and last are its ends."""

    ticks: Floats
    labels: list[str]

    @classmethod
    def over(cls, values: Iterable[Any], most: int, whole: bool = False) -> Axis:
        found = np.concatenate([np.ravel(np.array(each, float)) for each in values])
        found = found[np.isfinite(found)]
        low, high = (found.min(), found.max()) if len(found) else (0, 1)
        if high - low <= 1e-9 * abs(high):
            low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
        power = math.floor(math.log10((high - low) / most))
        sizes = (size * 10.0**power for size in (1, 2, 5, 10, 20, 50))
        step = next(each for each in sizes if math.ceil(high / each) - math.floor(low / each) <= most)
        step = max(step, 1) if whole else step
        ticks = step * np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        return cls(ticks, [number(tick, max(-math.floor(math.log10(step) + 1e-9), 0)) for tick in ticks])

    def percent(self, values: Any) -> Any:
        return np.round(100 * (values - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)

    @property
    def marks(self) -> Iterator[tuple[float, str]]:
        return zip(self.percent(self.ticks), self.labels, strict=True)


class Point(NamedTuple):
    """An estimate and its interval, in percent of their axis, with what its series says of it."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    text: str = ""
    note: str = ""
    hint: str = ""
    hollow: bool = False


def _points(series: Series, places: Floats) -> list[Point]:
    own: Any = zip_longest(*places.tolist(), series.texts, series.notes, series.hints, series.hollow, fillvalue="")
    return list(map(Point._make, own))


def _row_layout(panel: Panel) -> tuple[Axis, dict[str, list[tuple[Stub, list[Point]]]]]:
    """The axis, and under each heading the rows, with a point for each series."""
    axis = Axis.over([*(each.numbers for each in panel.series), panel.reference, panel.span], 5)
    found = [dict(zip(each.at, _points(each, axis.percent(each.numbers)), strict=True)) for each in panel.series]
    sections: dict[str, list[tuple[Stub, list[Point]]]] = {}
    for group in panel.groups:
        stub = group if isinstance(group, Stub) else Stub(group)
        sections.setdefault(stub.heading, []).append((stub, [own.get(group, Point()) for own in found]))
    return axis, sections


def _line_layout(panel: Bands, small: bool) -> tuple[Axis, Axis, float | None, list[tuple[Floats, list[Point]]]]:
    """The two axes, the place of the reference, and each series' places across with its points, from the top down."""
    lines, reference = [panel.points(each) for each in panel.series], panel.reference
    if panel.logarithmic:
        lines = [np.vstack([each[0], np.log10(np.where(each[1:] > 0, each[1:], np.nan))]) for each in lines]
        reference = reference and math.log10(reference)
    steps_across, steps_up = (6, 4) if small else (8, 6)
    if panel.stops:
        room = _ROOM_BESIDE_A_YEAR if panel.stops_are_years else _ROOM_BESIDE_A_NAME
        across = Axis(np.r_[-room, panel.stop_places, len(panel.stops) - 1 + room], ["", *panel.stops, ""])
    else:
        across = Axis.over([each[0] for each in lines], steps_across, all((each[0] % 1 == 0).all() for each in lines))
    heights = [panel.span] if panel.span else [*(each[1:] for each in lines), reference]
    up = Axis.over(heights, steps_up, panel.logarithmic)
    labels = [number(10.0**tick, max(-round(tick), 0)) for tick in up.ticks] if panel.logarithmic else up.labels
    down = Axis(up.ticks[::-1], labels[::-1])
    placed = [
        (across.percent(own[0]), _points(each, down.percent(own[1:])))
        for each, own in zip(panel.series, lines, strict=True)
    ]
    return across, down, None if reference is None else down.percent(reference), placed


def _path(across: Floats, points: list[Point], shape: str) -> str:
    """The outline of a line, a band or dots. A dot is a stroke of no length, which stays round when stretched."""
    pairs = [(x, point.low if shape == "band" else point.estimate) for x, point in zip(across, points, strict=True)]
    if shape == "band":
        pairs += [(x, point.high) for x, point in zip(across[::-1], points[::-1], strict=True)]
    steps, is_start = [], True
    for x, y in pairs:
        if math.isfinite(x + y):
            steps.append(f"{'M' if is_start else ' '}{x:zg} {y:zg}{'h.01' if shape == 'dots' else ''}")
            is_start = shape == "dots"
        elif shape == "line":
            is_start = True
    return "".join(steps)
