"""A study's summary as a chart: a row of panels for each statistic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from groupscore.charts.output import FORMATS, chart
from groupscore.charts.panels import Bands, Intervals, Panel, Series
from groupscore.common.errors import InputError, listing
from groupscore.common.result import Result
from groupscore.files.writers.safety import whole_or_nothing
from groupscore.stages.laboratory.experiments.base import rows_of

Row = dict[str, Any]
_FIGURES: dict[str, dict[str, Any]] = {
    "bias": {"label": "Bias", "reference": 0},
    "rmse": {"label": "Root mean square error"},
    "coverage": {"label": "Coverage, %", "reference": 95, "target": (93, 97)},
}
_MONTE_CARLO_ERRORS = 1.96


def format_of(path: Path) -> str:
    """Asked before the study runs, so that a wrong name costs no time."""
    if (form := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise InputError(f"The chart {path} must end in one of: {listing(f'.{each}' for each in FORMATS)}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the chart. Make it first.")
    return form


def draw(summary: Result, conditions: Sequence[str], title: str, path: Path) -> None:
    """`conditions` name the summary's first columns. If the last is numeric, figures are lines along it."""
    rows = [row for row in rows_of(summary) if row["statistic"]]
    numeric = all(isinstance(row[conditions[-1]], int | float) for row in rows)
    along = conditions[-1] if numeric else None
    panels = []
    for statistic in dict.fromkeys(row["statistic"] for row in rows):
        own = [row for row in rows if row["statistic"] == statistic]
        varied = [name for name in (*conditions, "cell") if name != along and len({row.get(name) for row in own}) > 1]
        shown = [figure for figure in _FIGURES if not all(math.isnan(row[figure]) for row in own)]
        panels.append([_panel(own, figure, varied, along) for figure in shown])
    content = chart([row for row in panels if row], title, format_of(path))
    with whole_or_nothing(path) as target:
        target.write_bytes(content)


def _panel(rows: list[Row], figure: str, varied: list[str], along: str | None) -> Panel:
    points: dict[str, list[tuple[Any, float, float, float]]] = {}
    for row in (row for row in rows if not math.isnan(row[figure])):
        labels = [str(row[name]) if name in ("condition", "cell") else f"{name}={row[name]}" for name in varied]
        name = ", ".join([row["method"], *labels]) if along else row["method"]
        value, margin = row[figure], _MONTE_CARLO_ERRORS * row[f"{figure}_mc"]
        at = row[along] if along else ", ".join(labels)
        points.setdefault(name, []).append((at, value, value - margin, value + margin))
    series = [Series(name, *zip(*own, strict=True)) for name, own in points.items()]
    keys = {"title": rows[0]["statistic"], "series": series, **_FIGURES[figure]}
    return Bands(**keys, along=along) if along else Intervals(**keys)
