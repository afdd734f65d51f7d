"""What a chart shows, whatever draws it. Users' text stays text: it is never read as markup or mathematics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_PALEST, _DEEPEST = np.array([222, 232, 241]), np.array([8, 54, 100])

Numbers = Sequence[float] | Floats


@dataclass(frozen=True)
class Series:
    """Estimates `at` groups' names or at numbers. NaN leaves out a point or its interval.

    `texts` are the estimates as they are printed, and `notes` say why one is missing. On a page, `hints` show under the
    pointer, and a point may be `hollow`.
    """

    name: str
    at: Sequence[Any] | Floats
    estimate: Numbers
    low: Numbers | None = None
    high: Numbers | None = None
    texts: Sequence[str] = ()
    notes: Sequence[str] = ()
    joined: bool = True
    marked: bool = True
    hints: Sequence[str] = ()
    hollow: Sequence[bool] = ()

    @property
    def numbers(self) -> Floats:
        """Three rows: the estimates, and the two ends of their intervals."""
        absent = np.full(len(self.estimate), np.nan)
        found = np.array([absent if each is None else each for each in (self.estimate, self.low, self.high)], float)
        return np.where(np.isfinite(found), found, np.nan)


@dataclass(frozen=True)
class Panel:
    """`reference` is a line, and `target` a shaded range, on the axis of the estimates. `span` fixes that axis."""

    title: str
    label: str
    series: Sequence[Series]
    reference: float | None = None
    target: tuple[float, float] | None = None
    span: tuple[float, float] | None = None

    @property
    def groups(self) -> list[Any]:
        return list(dict.fromkeys(group for each in self.series for group in each.at))


@dataclass(frozen=True, eq=False)
class Stub:
    """The name of a row of intervals that stands under a heading, or is a total. Two with one name are two rows."""

    name: str
    heading: str = ""
    is_total: bool = False


class Intervals(Panel):
    """A row for each group, with a point and an interval for each series."""


class Stacks(Panel):
    """A bar for each group, of ordered series whose percentages add to 100."""

    NARROWEST_LABELLED = 5

    @property
    def shades(self) -> list[tuple[str, str]]:
        """Each series' fill, and the colour of text on it."""
        depths = np.linspace(0, 1, len(self.series))
        fills = (np.rint(_PALEST + depth * (_DEEPEST - _PALEST)).astype(np.uint8) for depth in depths)
        return [
            ("#" + fill.tobytes().hex(), "#fff" if depth > 0.55 else "#000")
            for fill, depth in zip(fills, depths, strict=True)
        ]


class Matrix(Panel):
    """A row for each series against a column for each group: 1 is higher, -1 lower, and 0 no different."""


@dataclass(frozen=True)
class Bands(Panel):
    """A line or points for each series, in a band, along the numbers that `along` names.

    `stops` name the places 0, 1 and so on, such as cycles.
    """

    along: str = ""
    stops: Sequence[str] = ()
    logarithmic: bool = False

    @property
    def stops_are_years(self) -> bool:
        years = [float(stop) if stop.isdecimal() else np.nan for stop in self.stops]
        return len(years) > 1 and bool((np.diff(years) > 0).all())

    @property
    def stop_places(self) -> Floats:
        """Years stand as far apart as they are, and other names evenly."""
        if not self.stops_are_years:
            return np.arange(len(self.stops), dtype=float)
        years = np.array([float(stop) for stop in self.stops])
        return (years - years[0]) / np.diff(years).mean()

    def points(self, series: Series) -> Floats:
        """The numbers that it is `at`, each moved as its stop is, and then its `numbers`; from left to right."""
        at = np.array(series.at, float)
        points = np.vstack([at, series.numbers])[:, np.argsort(at, kind="stable")]
        if self.stops:
            stop = np.rint(points[0]).astype(int)
            points[0] += self.stop_places[stop] - stop
        return points


Rows = Sequence[Sequence[Panel]]


@dataclass(frozen=True)
class Chart:
    """Panels in rows, under a title and over a note."""

    title: str
    rows: Rows
    note: str = ""

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row]
