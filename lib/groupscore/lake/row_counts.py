"""Whether a table still has the students that a stage wrote to it, but for those who were erased since."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from groupscore.lake.runs import MARKS, StageRecord

if TYPE_CHECKING:
    from groupscore.lake.lake import Lake

EXCLUDED = "excluded status"
"""Why an ingest left out the students of the table `excluded`."""
_DRAWN, _LINKED = "drawn students", "linked"


def count_details(lake: Lake, drawn: int | None = None, is_linked: bool = False) -> dict[str, Any]:
    """What a stage that writes students' rows notes for `miscount`. A link weight gives a student several rows."""
    return {MARKS: lake.noted_marks(), _LINKED: is_linked} | ({} if drawn is None else {_DRAWN: drawn})


def miscount(lake: Lake, table: str, record: StageRecord, count: int) -> str | None:
    """What is wrong if a student table has so many of the stage's rows. A right count needs no look at the lake."""
    written = _written(lake, table, record)
    if written is None or count == written:
        return None
    if count > written:
        return f"{table} has some rows twice"
    erased = lake.stored_marks() - record.details.get(MARKS, 0)
    # Where a student may have several rows, or the record is too old to say, an erasure accounts for any number.
    if erased >= written - count or (erased > 0 and record.details.get(_LINKED, True)):
        return None
    return f"{table} lacks the rows of {written - count - max(erased, 0):,} students who were not erased"


def _written(lake: Lake, table: str, record: StageRecord) -> int | None:
    details = record.details
    if table == "excluded":
        return details.get("left_out", {}).get(EXCLUDED)
    if "samples" in details:
        return sum(each["students"] for each in details["samples"])
    if _DRAWN in details:
        return details[_DRAWN]
    models = lake.small("population_models", record).to_pylist()
    return sum(row["students"] for row in models if not (row["flag"] or row.get("reporting_scales")))
