"""The field-test items: their parameters, and whatever speaks against using them."""

from __future__ import annotations

from collections import defaultdict

from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.data.field_items import FIELD_ITEMS, FIELD_STAGE
from groupscore.report.parts import Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.subject import Row, Subject

_NUMBERS = {
    "a": "a",
    "b": "b",
    "b_se": "Error of b",
    "difficulty": "Mean share",
    "item_rest": "Correlation",
    "infit": "Infit",
}


def field_test(subject: Subject) -> Section:
    section, rows = Section("field-test", "Field test", population(subject)), subject.rows(FIELD_STAGE, FIELD_ITEMS)
    section.add(
        "These items count in no score. They were calibrated on the operational scale, which they did not move."
    )
    measures, flags = _quality(subject)
    cells = []
    for row in sorted(rows, key=lambda row: not (row["flag"] or flags[row["item"]])):
        known = measures[row["item"]] | (row if row["estimated"] else {})
        numbers = ["" if known.get(name) is None else number(known[name], 2) for name in _NUMBERS]
        own = [row["flag"] if row["estimated"] else f"set aside: {row['flag']}", *flags[row["item"]]]
        cells.append([row["item"], row["model"], f"{row['n']:,}", *numbers, "; ".join(filter(None, own))])
    heads = ["Item", "Model", "Students", *_NUMBERS.values(), "Flags"]
    note = "The correlation is with the operational total. `groupscore export STUDY items` has every parameter."
    section.add(bounded(Listing("Field-test items", heads, cells, note, (0, 1, len(heads) - 1))))
    if set_aside := [row["item"] for row in rows if not row["estimated"]]:
        summary = f"{counted(len(set_aside), 'field-test item')} could not be calibrated"
        section.find(Urgency.REVIEW, summary, f"{listing(set_aside, most=8)}. No score is affected.")
    flagged = [row["item"] for row in rows if row["estimated"] and (row["flag"] or flags[row["item"]])]
    if miskeyed := [item for item in flagged if any("wrong key" in flag for flag in flags[item])]:
        summary = f"{counted(len(miskeyed), 'field-test item')} likely to have a wrong key"
        detail = "No score is affected, but the parameters are not fit for use until the key is corrected."
        section.find(Urgency.REVIEW, summary, detail, subject.named(miskeyed))
    if others := [item for item in flagged if item not in miskeyed]:
        summary = f"{counted(len(others), 'field-test item')} to review before use"
        section.find(Urgency.NOTE, summary, items=subject.named(others))
    return section


def _quality(subject: Subject) -> tuple[dict[str, Row], dict[str, list[str]]]:
    """Each item's statistics and its flags, where they rest on enough students."""
    measures, flags = defaultdict[str, Row](dict), defaultdict[str, list[str]](list)
    for table in ("item_statistics", "item_fit"):
        for row in subject.rows("quality", table, of_field_test=True):
            if row["n"] >= subject.least and row.get("group", "all") == "all":
                measures[row["item"]] |= row
                flags[row["item"]] += filter(None, [row["flag"]])
    for row in subject.rows("quality", "item_dif", of_field_test=True):
        if (row["category"] or "").startswith("C") and min(row["n_focal"], row["n_reference"]) >= subject.least:
            flags[row["item"]].append(f"large DIF ({row['focal_label']})")
    return measures, flags
