"""The name that a column has in the lake, for people who read it by SQL.

In memory a column's name starts with its kind, as in `number_sex`. In the lake it is plain `sex`. A Delta column never
changes its type, so where the plain name is taken, the kind follows it: `sex__text`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import pyarrow as pa

from groupscore.engine.protocol import FINGERPRINT, PART
from groupscore.lake.schemas import ESTIMATE_COLUMNS, EVIDENCE, KEY, POSITION

_OWN = {
    "file": "source_file",
    "row": "source_row",
    "school": "school_key",
    "stratum": "stratum_key",
    "unit": "unit_key",
}
"""The columns of `students` that make way for variables of the same names."""
OF_STUDENTS = (FINGERPRINT, PART, KEY, "id", *_OWN.values())
_RESERVED: dict[str, Collection[str]] = {
    "students": OF_STUDENTS,
    "excluded": (*OF_STUDENTS, "sample", "weight", "replicates", "changed_replicates"),
    "plausible_values": (FINGERPRINT, PART, KEY),
    "posteriors": (),
    "estimates": (FINGERPRINT, PART, KEY, POSITION, "grouped_by", *ESTIMATE_COLUMNS),
}


def candidates(table: str, column: str) -> list[str]:
    """The names that a column may have in a table, the preferred one first."""
    if table not in _RESERVED:
        return [column]
    kind, _, name = column.partition("_")
    if not name:
        return [_OWN.get(column, column)]
    if kind in ("mean", "sd"):
        return [f"{name}_{kind}"]
    if kind in (EVIDENCE, "refit"):
        return [f"{name}__{kind}"]
    if kind not in ("number", "text", "score", "label"):
        return [column]
    is_taken = name in _RESERVED[table] or "__" in name or (table == "estimates" and name.endswith("_label"))
    if is_taken:
        return [f"{name}__{kind}"]
    return [f"{name}_label"] if kind == "label" else [name, f"{name}__{kind}"]


def placed(table: str, fields: Iterable[pa.Field], existing: pa.Schema | None) -> list[pa.Field]:
    """Each field under its name in the lake, and with the type that the table has for it."""
    types, found = {field.name: field.type for field in existing or []}, []
    for field in fields:
        *preferred, last = candidates(table, field.name)
        name = next((each for each in preferred if _holds(types.get(each, field.type), field.type)), last)
        found.append(field.with_name(name).with_type(types.setdefault(name, field.type)))
    return found


def stored_column(table: str, column: str, rows: pa.Table, present: Collection[str]) -> pa.ChunkedArray | None:
    """A column of rows that were read with all its `candidates`, of which the `present` ones were found."""
    found = [rows[name] for name in candidates(table, column) if name in present]
    kind = column.partition("_")[0]
    if kind in ("number", "text"):
        found = [each for each in found if pa.types.is_string(each.type) == (kind == "text")]
    return min(found, key=lambda each: each.null_count, default=None)


def _holds(stored: pa.DataType, kind: pa.DataType) -> bool:
    """Whether a column of that type keeps such values exactly."""
    if pa.types.is_list(stored) and pa.types.is_list(kind):
        return _holds(stored.value_type, kind.value_type)
    return bool(stored == kind or (stored, kind) == (pa.float64(), pa.float32()))
