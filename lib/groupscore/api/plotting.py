"""A result's `.plot`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.plotting import PlotAccessor

from groupscore.api.columns import columns_to_draw
from groupscore.common.errors import InputError, listing
from groupscore.results.roles import GLOSSARY, Role

_OURS = ("title", "ax", "figsize")
_ASK_FOR_PANDAS = ("x", "y", "kind", "subplots")
_NOT_ON_ONE_AXIS = {name for name, role in GLOSSARY.items() if role in (Role.ERROR, Role.COUNT)} - {"ci_low", "ci_high"}
"""Told nothing of what to draw, pandas would give each of these a line beside the estimates."""


class Plot(PlotAccessor):
    """The chart that suits the result. With `x`, `y` or `kind`, or as `.plot.bar()`, pandas' own `plot`.

    Parameters
    ----------
    title : str, optional
        In place of the chart's own.
    ax : matplotlib Axes, or one for each panel, optional
        Where to draw.
    figsize : (float, float), optional
        The figure's width and height, in inches.

    Returns
    -------
    Figure
        Or `ax`, if that is given.
    """

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from groupscore.charts.choice import NoChartError, chart_of
        from groupscore.charts.output import figure_of
        from groupscore.charts.shown import ShownFigure
        from groupscore.charts.subplots import draw_into

        frame = self._parent
        if arguments or (options and _is_for_pandas(frame, options)):
            return super().__call__(*arguments, **options)
        try:
            chart = chart_of(columns_to_draw(frame), frame.attrs.get("asked", {}), frame.attrs.get("variance", ""))
        except NoChartError:
            if options:
                return super().__call__(**options)
            return super().__call__(ax=ShownFigure().subplots()).figure.after_the_cell()
        if others := listing(name for name in options if name not in _OURS):
            raise InputError(
                f"A result's chart takes {listing(_OURS)}, and not {others}. Change the figure through its `axes`, or "
                "for pandas' own chart say what to draw, as in .plot(y='estimate', ...)."
            )
        title, ax, figsize = map(options.get, _OURS)
        chart = chart if title is None else replace(chart, title=str(title))
        if ax is None:
            return figure_of(chart, ShownFigure, size=figsize).after_the_cell()
        draw_into(chart, ax)
        return ax


def _is_for_pandas(frame: pd.DataFrame, options: dict[str, Any]) -> bool:
    """Whether the user has said what to draw, by an option or by keeping only those columns."""
    return any(name in options for name in _ASK_FOR_PANDAS) or _NOT_ON_ONE_AXIS.isdisjoint(frame.columns)
