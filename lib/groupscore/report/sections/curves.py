"""Items' curves, against their students. Every item that a finding names has one, from its own cycle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from groupscore.charts.panels import Bands, Series
from groupscore.charts.wording import number
from groupscore.common.arrays import Floats
from groupscore.data.field_items import FIELD_ITEMS, FIELD_STAGE
from groupscore.data.item_results import items_from
from groupscore.irt.information import expected_scores
from groupscore.irt.items import Items
from groupscore.report.parts import Block, Card, Cards, Folded, Item, Section
from groupscore.report.sections.item_flags import item_rows
from groupscore.report.subject import Row, Subject

_STUDENTS_AT_A_POINT, _MOST_POINTS = 10, 25


def cards_of(subject: Subject, items: Items, rows: list[Row]) -> list[Card]:
    """`rows` are some of `item_rows`, whose places are among these items."""
    assert subject.items
    means, sds = subject.items.distributions()
    theta = np.linspace(np.floor((means - 2.8 * sds).min()), np.ceil((means + 2.8 * sds).max()), 31)
    curves = expected_scores(items.take(np.array([row["place"] for row in rows])), theta)
    return [_card(Item(subject.cycle, row["item"]), row, theta, curve) for row, curve in zip(rows, curves, strict=True)]


def reading(cards: Sequence[Card]) -> str:
    """How to read them."""
    note = "The line is the model's mean score along theta."
    if any(len(card.curve.series) > 1 for card in cards):
        note += " The dots are the students' mean score, and RMSD is their typical distance from the model."
    return note


def cards_in(blocks: Sequence[Block]) -> Iterator[Card]:
    for block in blocks:
        if isinstance(block, Cards):
            yield from block.cards
        elif isinstance(block, Folded):
            yield from cards_in(block.blocks)


def add_named_curves(sections: list[Section], subjects: Mapping[str, Subject]) -> None:
    """To each section, those of the items that its findings name and the report still lacks."""
    drawn = {card.item for section in sections for card in cards_in(section.blocks)}
    for section in sections:
        findings = sorted(section.findings, key=lambda each: each.urgency)
        lacking = list(dict.fromkeys(item for each in findings for _, item in each.named if item not in drawn))
        found = {
            card.item: card
            for cycle in dict.fromkeys(item.cycle for item in lacking)
            for card in _named(subjects[cycle], [item.name for item in lacking if item.cycle == cycle])
        }
        if cards := [found[item] for item in lacking if item in found]:
            section.add(Cards("Curves of the items that are named above", cards, reading(cards)))
        drawn.update(lacking)


def _named(subject: Subject, names: list[str]) -> Iterator[Card]:
    if not subject.items:
        return
    kinds = [(subject.items.common, item_rows(subject, subject.items.table))]
    if stage := subject.run.stages.get(FIELD_STAGE):
        table = subject.published.lake.small(FIELD_ITEMS, stage)
        kinds.append((items_from(table)[0], item_rows(subject, table, of_field_test=True)))
    for items, rows in kinds:
        if own := [row for row in rows if row["item"] in names]:
            yield from cards_of(subject, items, own)


def _card(item: Item, row: Row, theta: Floats, expected: Floats) -> Card:
    series = [Series("Model", theta, expected, marked=False)]
    if row.get("theta"):
        at, observed, share = (np.array(row[name]) for name in ("theta", "observed", "share"))
        kept = np.flatnonzero((share * row["n"] >= _STUDENTS_AT_A_POINT) & (at >= theta[0]) & (at <= theta[-1]))
        kept = kept[:: len(kept) // _MOST_POINTS + 1]
        series.append(Series("Students", at[kept], observed[kept], joined=False))
    parameters = " · ".join(
        f"{name}\N{NO-BREAK SPACE}{number(row[name], 2)}" for name in "abc" if name != "c" or row["c"]
    )
    fit = f" · RMSD {row['rmsd']:.3f}" if row.get("rmsd") is not None else ""
    curve = Bands("", f"Mean score on {row['item']}", series, along="theta", span=(0, row["max_score"]))
    return Card(item, curve, [f"{row['model']} · {parameters}", f"n {row['n']:,}{fit}"], "; ".join(row["flags"]))
