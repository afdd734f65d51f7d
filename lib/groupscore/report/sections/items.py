"""The items: their curves, their fit and their statistics."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from groupscore.charts.panels import Bands, Chart, Series
from groupscore.charts.wording import number
from groupscore.data.published_items import PublishedItems
from groupscore.report.parts import Cards, Folded, Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.sections.curves import cards_of, reading
from groupscore.report.sections.item_flags import FINDINGS, item_rows, remedy
from groupscore.report.subject import Row, Subject

MOST_CURVES = 240
_OPEN_CURVES, _MOST_DOTS = 8, 2_000


def items(subject: Subject, run: PublishedItems) -> Section:
    section, rows = Section("items", "Item curves and fit", population(subject)), item_rows(subject, run.table)
    _judge(subject, section, rows)
    section.add(_by_subscale(rows, run.subscales))
    if points := [row for row in rows if row.get("item_rest") is not None][:_MOST_DOTS]:
        series = [
            Series(name, [row["difficulty"] for row in own], [row["item_rest"] for row in own], joined=False)
            for name in run.subscales
            if (own := [row for row in points if row["subscale"] == name])
        ]
        panel = Bands(
            "", "Correlation with the other items", series, 0, along="Mean score, as a share of the top score"
        )
        section.add(Chart("Ease and discrimination", [[panel]], "A point for each item."))
    if flagged := sorted((row for row in rows if row["flags"]), key=lambda row: row["urgency"]):
        cells = [[row["item"], row["subscale"], "; ".join(row["flags"])] for row in flagged]
        section.add(bounded(Listing("Flagged items", ["Item", "Subscale", "Flags"], cells, words=(0, 1, 2))))

    serious = [row["urgency"] == Urgency.ACT or any("misfit" in flag for flag in row["flags"]) for row in rows]
    order = [(row["urgency"] != Urgency.ACT, not serious[row["place"]], -(row.get("rmsd") or 0)) for row in rows]
    drawn = sorted(rows, key=lambda row: order[row["place"]])[:MOST_CURVES]
    cards = cards_of(subject, run.common, drawn)
    fitted, first = any("rmsd" in row for row in rows), min(max(_OPEN_CURVES, sum(serious)), 3 * _OPEN_CURVES)
    section.add(Cards("The items that fit least well" if fitted else "The first items", cards[:first], reading(cards)))
    for name in run.subscales:
        later = [(row, card) for row, card in zip(drawn[first:], cards[first:], strict=True) if row["subscale"] == name]
        if in_order := [card for _, card in sorted(later, key=lambda pair: pair[0]["place"])]:
            section.add(Folded(f"{counted(len(in_order), 'more item')} of {name}", [Cards("", in_order)]))
    if len(rows) > MOST_CURVES:
        table = "item_curves" if fitted else "items"
        section.add(f"These are {MOST_CURVES} of the {len(rows):,} items. `groupscore export STUDY {table}` has all.")
    return section


def _judge(subject: Subject, section: Section, rows: list[Row]) -> None:
    for start, (urgency, words) in FINDINGS.items():
        if own := [row for row in rows if any(flag.startswith(start) for flag in row["flags"])]:
            named = subject.named(row["item"] for row in own)
            section.find(urgency, f"{counted(len(own), 'item')} {words}", remedy(subject, start, own), named)
    quality = subject.run.stages.get("quality")
    if quality and quality.tables:
        section.checked += ["the keys", "item fit", "omitted items"]
    elif quality:
        section.find(Urgency.REVIEW, "The items could not be checked", quality.details["reason"])
    else:
        is_on = subject.settings.quality.enabled
        why = "The run stopped before its quality stage." if is_on else "`quality.enabled` is off."
        section.find(Urgency.NOTE, "Keys, fit and DIF were not checked", why)
        section.unchecked += ["the keys", "item fit", "DIF"]


def _by_subscale(rows: list[Row], subscales: list[str]) -> Listing:
    def summary(own: list[Row], name: str, how: Any, places: int) -> str:
        values = [row[name] for row in own if row.get(name) is not None]
        return number(how(values), places) if values else ""

    measures: dict[str, tuple[str, Any, int]] = {
        f"Median {name}": (name, np.median, 0 if name == "n" else 2) for name in "nab"
    }
    measures |= {"Largest RMSD": ("rmsd", max, 3)} if any("rmsd" in row for row in rows) else {}
    cells = []
    for name in subscales:
        own = [row for row in rows if row["subscale"] == name]
        models = ", ".join(f"{model} ({count})" for model, count in Counter(row["model"] for row in own).most_common())
        cells.append([name, models, f"{len(own):,}", *(summary(own, *each) for each in measures.values())])
    estimated = sum(row["estimated"] for row in rows)
    note = {0: "Every item's parameters were given.", len(rows): "Every item's parameters were estimated."}.get(
        estimated, f"The parameters of {counted(estimated, 'item')} were estimated, and the others were held."
    )
    return Listing("Items by subscale", ["Subscale", "Models", "Items", *measures], cells, note, (0, 1))
