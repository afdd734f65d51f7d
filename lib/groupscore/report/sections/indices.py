"""The questionnaire indices: how reliable each is, and where its items work differently."""

from __future__ import annotations

import math

from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.report.parts import Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.subject import Row, Subject


def indices(subject: Subject) -> Section:
    section = Section("indices", "Questionnaire indices", population(subject))
    groups = [row for row in subject.rows("ingest", "indices") if row["n"] >= subject.least]
    items = subject.rows("ingest", "index_items")
    fit = [row for row in subject.rows("ingest", "index_fit") if row["n"] >= subject.least]
    rows = []
    for whole in (row for row in groups if row["group"] == "all"):
        name = whole["index"]
        own = [row for row in items if row["index"] == name]
        alphas = [row["alpha"] for row in groups if row["index"] == name and math.isfinite(row["alpha"])]
        misfit = [row["rmsd"] for row in fit if row["index"] == name and math.isfinite(row["rmsd"])]
        figures = [whole["alpha"], min(alphas, default=math.nan), whole["reliability"], max(misfit, default=math.nan)]
        scored = number(100 * whole["n"] / whole["students"], 0)
        rows.append([name, own[0]["model"], len(own), scored, *(number(each, 2) for each in figures)])
    heads = ["Index", "Model", "Items", "% scored", "Alpha", "Lowest alpha", "WLE reliability", "Largest RMSD"]
    note = "The lowest and largest are over the jurisdictions. `groupscore export STUDY index_fit` lists every item."
    section.add(bounded(Listing("Reliability and fit", heads, rows, note, words=(0, 1))))
    section.checked.append("each index's reliability, and its items' direction and fit")
    section.add(bounded(_items(items)))
    for table, flag, urgency, one, several, advice in (
        (
            fit,
            "runs against the others",
            Urgency.ACT,
            "index item runs against the rest",
            "index items run against the rest",
            "Check the coding, and any translation.",
        ),
        (fit, "misfit", Urgency.REVIEW, "index item misfits", "index items misfit", "Check the wording there."),
        (
            items,
            "weak",
            Urgency.REVIEW,
            "index item is barely related to the rest",
            "index items are barely related to the rest",
            "Consider the index without it.",
        ),
        (
            groups,
            "low reliability",
            Urgency.REVIEW,
            "index has low reliability",
            "results on indices have low reliability",
            "Its relations with other variables will be understated.",
        ),
    ):
        if flagged := [row for row in table if row["flag"] == flag]:
            detail = f"{listing(map(_named, flagged))}. {advice}"
            section.find(urgency, counted(len(flagged), one, several), detail)
    return section


def _items(items: list[Row]) -> Listing:
    columns = {"a": "a", "b": "b", "loading": "Loading", "item_rest": "Correlation with the rest"}
    columns = {name: head for name, head in columns.items() if any(number(row.get(name), 2) for row in items)}
    rows = [[row["index"], row["item"], *(number(row.get(name), 2) for name in columns)] for row in items]
    note = "`groupscore export STUDY index_items` has every parameter."
    return Listing("The indices' items", ["Index", "Item", *columns.values()], rows, note, (0, 1))


def _named(row: Row) -> str:
    name = f"{row['item']} of {row['index']}" if "item" in row else row["index"]
    return name if row.get("group", "all") == "all" else f"{name} in {row['group_label']}"
