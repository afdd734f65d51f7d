"""The drift of the items that link cycles or waves."""

from __future__ import annotations

from collections.abc import Collection

from groupscore.charts.panels import Bands, Chart, Series
from groupscore.charts.wording import number, p_value
from groupscore.common.errors import listing
from groupscore.common.names import folded
from groupscore.report.parts import Item, Listing, Section, Urgency, bounded, counted
from groupscore.report.subject import Row
from groupscore.study.sections.waves import in_wave


def add_drift(section: Section, rows: list[Row], period: str, miskeyed: Collection[Item] = ()) -> None:
    """`period` is the word for what each row's `cycle` is: a cycle or a wave. The `miskeyed` only seem to drift."""
    if not rows:
        return
    section.checked.append("item drift")
    split = [row for row in rows if row["split"]]
    stuck = [row for row in rows if "would leave" in row["flag"]]
    for own, urgency, summary, detail in (
        (
            stuck,
            Urgency.ACT,
            "could not be taken out of the link",
            "The changes rest on that link. Check the content.",
        ),
        (
            split,
            Urgency.REVIEW,
            f"left the link between the {period}s",
            "New parameters were estimated. Check what changed.",
        ),
    ):
        if own:
            named = {f"{row['item']} ({row['cycle']})": _item(row, period) for row in own}
            names = {folded(row["item"]) for row in own}
            if suspects := [f"{each.name} in {each.cycle}" for each in miskeyed if folded(each.name) in names]:
                detail += f" Mend the likely wrong key first, since it looks like drift: {listing(suspects)}."
            section.find(urgency, f"{counted(len(own), 'item')} drifted, and {summary}", detail, named)
    stops, kept = list(dict.fromkeys(row["cycle"] for row in rows)), [row for row in rows if not row["split"]]
    series = [
        # A cycle's items are set side by side, so that none hides another.
        Series(
            name,
            [stops.index(row["cycle"]) + (place * 0.618 % 1 - 0.5) * 0.4 for place, row in enumerate(own)],
            [row["drift"] for row in own],
            joined=False,
        )
        for name, own in (("Kept in the link", kept[:2_000]), ("Split", split))
        if own
    ]
    note = f"A point for each item in each {period}. `groupscore drift STUDY` lists them."
    section.add(Chart("Drift of the common items", [[Bands("", "Drift", series, 0, stops=stops)]], note))
    if cells := [
        [row["item"], row["cycles"], number(row["drift"], 3), p_value(row["p"]), row["flag"] or "split"]
        for row in rows
        if row["split"] or row["flag"]
    ]:
        heads = ["Item", f"{period.title()}s", "Drift", "p", "Outcome"]
        section.add(bounded(Listing("Items that drift", heads, cells, words=(0, 1, 4))))


def _item(row: Row, period: str) -> Item:
    return Item(row["cycle"], row["item"]) if period == "cycle" else Item("", in_wave(row["item"], row["cycle"]))
