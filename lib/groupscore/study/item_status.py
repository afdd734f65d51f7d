"""Which rows of an item table make up the test: their `status`, and the part of a bank that a file holds."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence

from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded, spelt
from groupscore.study.records import Record

OPERATIONAL, FIELD, DROPPED = "operational", "field", "dropped"
_SPELLINGS = {
    **dict.fromkeys((OPERATIONAL, "op"), OPERATIONAL),
    **dict.fromkeys((FIELD, "field-test", "ft", "pretest"), FIELD),
    DROPPED: DROPPED,
}
_ALIKE = 0.8


def status_of(record: Record) -> str:
    given = record.text("status") or OPERATIONAL
    if spelt(given) not in _SPELLINGS:
        raise record.error("status", f"'{given}' is no status. Write {OPERATIONAL}, {FIELD} or {DROPPED}.")
    return _SPELLINGS[spelt(given)]


def with_status(records: list[Record], status: str) -> list[Record]:
    return [record for record in records if status_of(record) == status]


def operational(records: list[Record]) -> list[Record]:
    """The items that are scored."""
    if not (scored := with_status(records, OPERATIONAL)):
        raise InputError(f"{records[0].file}, column 'status': no item is {OPERATIONAL}, so there is nothing to score.")
    return scored


def forms_of(record: Record) -> frozenset[str]:
    """The folded names of the forms that have the item."""
    return frozenset(filter(None, (folded(name) for name in (record.text("form") or "").split(";"))))


def part_of(record: Record) -> tuple[str, frozenset[str]]:
    """The item's block and forms."""
    return folded(record.text("block") or ""), forms_of(record)


def require_columns(file: str, items: list[Record], absent: Collection[str], banked: Collection[str]) -> None:
    """Of the operational `items`, a file may lack only the rest of a bank: those whose parameters are given.

    An item was not left in the bank if the file has most of the others of its block and forms.
    """
    parts = {record.required("item"): part_of(record) for record in items}
    sizes, lacking = Counter(parts.values()), Counter(parts[name] for name in absent)
    with_holes = {part for part, count in lacking.items() if any(part) and count < sizes[part] / 2}
    if lost := [name for name in absent if name not in banked or parts[name] in with_holes]:
        raise InputError(
            f"{file} has no column for the item {listing(lost)}. Add it, or remove it from the item table, or give it "
            f"the status {DROPPED}."
        )


def refuse_misspelt(
    file: str, absent: Sequence[str], present: Collection[str], others: Collection[str], affixes: bool = False
) -> None:
    """A column that has no other use, and is named much like an absent item, would be lost without a word.

    With `affixes`, q17_new is much like q17.
    """
    by_folded = {folded(name): name for name in absent}
    # A column such as item07_time tells more of an item that is there.
    about_an_item = re.compile(rf"(^|[\W_])({'|'.join(re.escape(folded(name)) for name in present)})($|[\W_])")
    for column in others if absent else ():
        near = difflib.get_close_matches(folded(column), by_folded, 1, _ALIKE)
        near = near or [name for name in by_folded if _one_slip_apart(name, folded(column))]
        near = near or [name for name in by_folded if affixes and f"-{spelt(name)}-" in f"-{spelt(column)}-"]
        if near and not about_an_item.search(folded(column)):
            raise InputError(
                f"{file} has no column for the item {by_folded[near[0]]}, but has '{column}', which is not in the item "
                f"table. Correct the spelling, or add '{column}' to the table with the status {DROPPED}. If it is a "
                "variable of a study, name it under `variables`."
            )


def _one_slip_apart(name: str, column: str) -> bool:
    """For short names such as q17, which one wrong, lost or added character leaves unlike by ratio."""
    if abs(len(name) - len(column)) > 1 or min(len(name), len(column)) < 2 or not any(map(str.isdigit, name)):
        return False
    shorter = [{text, *(text[:at] + text[at + 1 :] for at in range(len(text)))} for text in (name, column)]
    return bool(shorter[0] & shorter[1])
