"""A table of results as the report shows it: a chart, with its population and all of its numbers."""

from __future__ import annotations

from dataclasses import replace

from groupscore.charts.choice import chart_of
from groupscore.charts.panels import Bands, Chart, Panel, Stacks
from groupscore.charts.sheet import Sheet
from groupscore.report.parts import About, Listing


def figure_of(sheet: Sheet, population: str, note: str = "") -> About:
    """Lines print no numbers, so those follow in a table."""
    chart = chart_of(sheet.columns, sheet.asked)
    numbers = [(panel, numbers_of(panel)) for panel in chart.panels if isinstance(panel, Bands)]
    if numbers and "parentheses" not in chart.note:
        chart = with_note(chart, "Standard errors are in parentheses.")
    return About(population, with_note(chart, note), numbers)


def numbers_of(panel: Panel) -> Listing:
    """A row for each line, or for each bar."""
    texts = {
        (each.name, at): "withheld" if note.startswith("suppressed") else text
        for each in panel.series
        for at, text, note in zip(each.at, each.texts, each.notes, strict=True)
    }
    names = [each.name for each in panel.series]
    if isinstance(panel, Stacks):
        return Listing("", ["", *names], [[at, *(texts[name, at] for name in names)] for at in panel.groups])
    places = sorted(panel.groups)
    stops = panel.stops if isinstance(panel, Bands) else ()
    heads = [stops[at] if stops else f"p{at:g}" for at in places]
    rows = [[name or "All students", *(texts.get((name, at), "") for at in places)] for name in names]
    return Listing("", ["Group", *heads], rows)


def with_note(chart: Chart, text: str) -> Chart:
    return replace(chart, note=f"{chart.note} {text}".strip())
