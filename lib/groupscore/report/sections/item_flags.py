"""What speaks against each item, and what this study can do about it."""

from __future__ import annotations

import json
from collections.abc import Iterator

import pyarrow as pa

from groupscore.common.errors import listing
from groupscore.report.parts import MOST_NAMED_ITEMS, Urgency
from groupscore.report.subject import Row, Subject

FINDINGS = {
    "likely wrong key": (Urgency.ACT, "likely to have a wrong key"),
    "negative slope": (Urgency.ACT, "with a negative slope"),
    "misfit": (Urgency.REVIEW, "that the model does not fit"),
    "displaced": (Urgency.REVIEW, "displaced from the given parameters"),
    "often": (Urgency.REVIEW, "omitted or not reached by over 10% of students"),
    "low discrimination": (Urgency.NOTE, "of low discrimination"),
    "everyone has the same score": (Urgency.NOTE, "on which everyone has the same score"),
}
"""By the start of a flag."""
_CHOICE = ": able students choose "
_REMEDIES = {
    "displaced": "Look for exposure or a change, and consider freeing the item.",
    "often": "Check the timing and the layout.",
}


def item_rows(subject: Subject, table: pa.Table, of_field_test: bool = False) -> list[Row]:
    """Each item's parameters, with its fit and its statistics in the section where most students met it."""
    found: dict[str, Row] = {
        row["item"]: row | {"place": place, "flags": []} for place, row in enumerate(table.to_pylist())
    }
    statistics = sorted(subject.rows("quality", "item_statistics", of_field_test), key=lambda row: row["n"])
    for row in [*statistics, *reversed(subject.rows("quality", "item_fit", of_field_test))]:
        own, group = found[row["item"]], row.get("group", "all")
        if row["n"] >= subject.least:
            flags = [flag if group == "all" else f"{flag} ({group})" for flag in row["flag"].split("; ")]
            own["flags"] += [flag for flag in flags if flag.startswith(tuple(FINDINGS)) and flag not in own["flags"]]
            own |= {name: value for name, value in row.items() if name != "n" and group == "all"}
    for row in found.values():
        if row["a"] < 0 and not any("wrong key" in flag for flag in row["flags"]):
            row["flags"].append("negative slope")
        urgencies = (
            each[0] for start, each in FINDINGS.items() if any(flag.startswith(start) for flag in row["flags"])
        )
        row["urgency"] = min(urgencies, default=Urgency.NOTE + 1)
    return list(found.values())


def remedy(subject: Subject, start: str, rows: list[Row]) -> str:
    """For the items that have one of the `FINDINGS`."""
    if start == "likely wrong key":
        return " ".join([*_likely_keys(rows), _for_a_wrong_key(rows)])
    if start == "negative slope":
        return f"Abler students do worse. {_for_a_wrong_key(rows)}"
    return _for_misfit(subject, rows) if start == "misfit" else _REMEDIES.get(start, "")


def _likely_keys(rows: list[Row]) -> Iterator[str]:
    chosen = [
        f"{flag.partition(_CHOICE)[2]} on {row['item']}" for row in rows for flag in row["flags"] if _CHOICE in flag
    ]
    if chosen:
        yield f"Able students choose {listing(chosen, MOST_NAMED_ITEMS)}."


def _for_a_wrong_key(rows: list[Row]) -> str:
    given = [json.loads(row["given"]) for row in rows]
    if columns := [f"`{name}`" for name in ("key", "score_map") if any(each.get(name) for each in given)]:
        return f"Correct the {' or '.join(columns)} in the item table, or drop the item, and run again."
    return "The responses came already scored: correct them at their source, or drop the item, and run again."


def _for_misfit(subject: Subject, rows: list[Row]) -> str:
    calibration = subject.settings.calibration
    if all(flag.endswith(")") for row in rows for flag in row["flags"] if flag.startswith("misfit")):
        if calibration.unique:
            return "The misfit is in some groups only, and remains beside the unique items. Check the item there."
        if calibration.groups and not subject.settings.waves:
            return "The misfit is in some groups only. `calibration.unique` would give those their own parameters."
        return "The misfit is in some groups only. Check the item there."
    if not any(row["estimated"] for row in rows):
        return "The parameters were given, and may not suit these students. Consider freeing the item."
    if all(row["model"] in ("Rasch", "PCM", "2PL") for row in rows):
        return "Look at the curves, and consider a model with more parameters."
    return "Look at the curves and the content, and consider dropping the item."
