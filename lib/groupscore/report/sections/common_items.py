"""How many of each group's items have the common parameters, on which its comparison with the others rests."""

from __future__ import annotations

import json
from collections import Counter, defaultdict

import numpy as np

from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.report.parts import Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.subject import Row, Subject

_FEW_COMMON, _MOST_ITEMS = 70, 20


def common_items(subject: Subject) -> Section:
    section = Section("common-items", "Common and unique items", population(subject))
    variables = subject.run.stages["calibrate"].details["groups"]
    by_group: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in subject.rows("calibrate", "groups"):
        by_group[row["cell"]][row["subscale"]] = row
    names = {
        cell: ", ".join(subject.label(name, str(code)) for name, code in zip(variables, json.loads(cell), strict=True))
        for cell, own in by_group.items()
        if max(row["n"] for row in own.values()) >= subject.least
    }
    subscales, rows, few = list(next(iter(by_group.values()))), [], []
    for cell, name in names.items():
        own = list(by_group[cell].values())
        percents = [number(row["percent_common"], 0) if row["n"] else "not taken" for row in own]
        rows.append([name, *percents, *(sum(row[kind] for row in own) for kind in ("unique_items", "dropped_items"))])
        few += [f"{name} ({row['subscale']})" for row in own if row["n"] and row["percent_common"] < _FEW_COMMON]
    section.add(
        "A unique item has parameters of its own in a group. It still measures that group's students, but only the "
        "common items say how the group stands against the others."
    )
    heads = [", ".join(variables), *subscales, "Unique items", "Dropped items"]
    note = "`groupscore export STUDY unique_items` lists every item and group."
    section.add(bounded(Listing("Percentage of each group's items that are common", heads, rows, note)))
    pairs = subject.rows("calibrate", "unique_items")
    section.add(bounded(_of_each_group(pairs, names, heads[0])))
    groups = Counter(row["item"] for row in pairs)
    often = [[item, count] for item, count in groups.most_common(_MOST_ITEMS) if count > len(by_group) / 3]
    if often:
        title = "Items that are unique or dropped in over a third of the groups"
        section.add(Listing(title, ["Item", "Groups"], often, words=(0, 1)))
    section.checked.append("each group's share of common items")
    if few:
        detail = f"Their comparisons rest on what is left: {listing(few)}."
        summary = f"{counted(len(few), 'result rests', 'results rest')} on under {_FEW_COMMON}% common items"
        section.find(Urgency.REVIEW, summary, detail)
    return section


def _of_each_group(pairs: list[Row], names: dict[str, str], head: str) -> Listing:
    found: dict[str, tuple[list[str], list[str]]] = {cell: ([], []) for cell in names}
    for row in sorted(pairs, key=lambda row: -np.nan_to_num(row["rmsd"] or 0)):
        if row["cell"] in found:
            found[row["cell"]][row["version"] is None].append(row["item"])
    kinds = ["Unique", "Dropped"] if any(dropped for _, dropped in found.values()) else ["Unique"]
    rows = [
        [names[cell], *(listing(items, _MOST_ITEMS) or "none" for items in own[: len(kinds)])]
        for cell, own in found.items()
    ]
    note = "Those furthest from the common curve come first."
    return Listing("Each group's own items", [head, *kinds], rows, note, (0, 1, 2))
