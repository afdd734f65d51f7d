"""What a report is made of. Everything here is plain text, which the template escapes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

from groupscore.charts.panels import Bands, Chart, Panel
from groupscore.charts.wording import number
from groupscore.common.errors import listing

MOST_ROWS = 100
"""Of a table or chart. With the other limits, it bounds the report's size whatever the study's."""
MOST_NAMED_ITEMS = 8
_MOST_OPEN_ROWS = 15


class Urgency(IntEnum):
    ACT = 0
    """Published numbers may be wrong or missing."""
    REVIEW = 1
    """Someone should look before the results are released."""
    NOTE = 2
    """Ordinary, and said only in its section."""


class Item(NamedTuple):
    """One name may stand for other items, or other parameters, in other cycles."""

    cycle: str
    name: str


@dataclass(frozen=True)
class Finding:
    """`items` are those that it is about, under the words that name them. Each leads to its curve."""

    urgency: Urgency
    summary: str
    detail: str = ""
    items: Mapping[str, Item] = field(default_factory=dict)

    @property
    def named(self) -> list[tuple[str, Item]]:
        return list(self.items.items())[:MOST_NAMED_ITEMS]

    @property
    def text(self) -> str:
        return f"{listing(self.items, MOST_NAMED_ITEMS)}. {self.detail}".strip() if self.items else self.detail


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Facts:
    """Key figures: each a name, a value, and a few words under it."""

    entries: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Listing:
    """A table of printed cells. The columns in `words` are set to the left, and the others to the right."""

    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    words: Sequence[int] = (0,)


@dataclass(frozen=True)
class Card:
    """An item's curve, with lines of text under it."""

    item: Item
    curve: Bands
    lines: Sequence[str]
    flag: str


@dataclass(frozen=True)
class Cards:
    title: str
    cards: Sequence[Card]
    note: str = ""


@dataclass(frozen=True)
class Folded:
    """Blocks that open on a click, and are open in print."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class About:
    """Results, with the students whom they describe. `numbers` follow each panel that draws and does not print them."""

    population: str
    block: str | Facts | Chart
    numbers: Sequence[tuple[Panel, Listing]] = ()


Block = str | Heading | Note | Facts | Listing | Cards | Chart | Folded | About


@dataclass
class Section:
    """`checked` says what was looked for, so that a report with no findings still says what that means.

    A section has a `population` if all of its panels share one.
    """

    anchor: str
    title: str
    population: str = ""
    blocks: list[Block] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def add(self, *blocks: Block) -> None:
        self.blocks += blocks

    def find(self, urgency: Urgency, summary: str, detail: str = "", items: Mapping[str, Item] | None = None) -> None:
        self.findings.append(Finding(urgency, summary, detail, items or {}))


def counted(count: int, one: str, several: str = "") -> str:
    """As in '1 item' and '2 items'."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def points(value: float, places: int) -> str:
    """Of a score, as in '1 point' and '1.0 points'."""
    return f"{number(value, places)} {'point' if abs(value) == 1 and not places else 'points'}"


def bounded(table: Listing) -> Block:
    """A long table is folded, and a very long one cut short."""
    count = len(table.rows)
    if count > MOST_ROWS:
        table = replace(table, rows=table.rows[:MOST_ROWS], note=f"The first {MOST_ROWS} of {count:,}. {table.note}")
    return table if count <= _MOST_OPEN_ROWS else Folded(f"{table.title} ({count:,})", [replace(table, title="")])


def figure(name: str, estimate: float, se: float, places: int, unit: str = "") -> tuple[str, str, str]:
    """An entry of `Facts`."""
    error = f"standard error {number(se, places + 1)}" if math.isfinite(se) else ""
    return name, number(estimate, places) + unit if math.isfinite(estimate) else "withheld", error
