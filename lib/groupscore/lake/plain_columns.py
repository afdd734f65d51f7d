"""What small tables gain in the lake for SQL: columns in place of their JSON, and nulls in place of NaN."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from groupscore.engine.tables import whole, with_columns
from groupscore.lake import names
from groupscore.lake.comments import commented
from groupscore.lake.schemas import ESTIMATE_COLUMNS, POSITION, column_for

NAMED_AFTER = {"variables": "students", "population_variables": "excluded", "estimates": "estimates"}
"""The tables that gain columns, and for each the table whose present columns decide the names."""
_VALUE_LABELS = "value_labels"
_LABELS = pa.list_(pa.field("element", pa.struct({"code": pa.string(), "number": pa.float64(), "label": pa.string()})))


def with_plain_columns(table: str, rows: pa.Table, existing: pa.Schema | None) -> pa.Table:
    """`existing` is the schema of the table that this one is `NAMED_AFTER`."""
    if table == "estimates":
        return _with_groups(rows, existing)
    if table == "items":
        return _with_errors(rows, lambda values: pc.if_else(pc.is_nan(values), None, values))
    if table not in NAMED_AFTER:
        return rows
    fields = map(_field_of, rows["name"].to_pylist(), rows["is_text"].to_pylist())
    columns = [field.name for field in names.placed(NAMED_AFTER[table], fields, existing)]
    labels = [[_labelled(*pair) for pair in json.loads(pairs)] for pairs in rows["labels"].to_pylist()]
    return with_columns(rows, {"column": pa.array(columns, pa.string()), _VALUE_LABELS: pa.array(labels, _LABELS)})


def without_plain_columns(table: str, rows: pa.Table) -> pa.Table:
    if table == "estimates":
        return rows.select([name for name in rows.column_names if name in (*ESTIMATE_COLUMNS, POSITION)])
    if table == "items":
        return _with_errors(rows, lambda values: values.fill_null(math.nan))
    return rows.drop_columns(_VALUE_LABELS) if _VALUE_LABELS in rows.column_names else rows


def groups_of(estimates: pa.Table) -> dict[str, tuple[pa.Array, pa.Array]]:
    """Each grouping variable's codes and labels. They are null in the rows of a table that is not grouped by it."""
    cells = [json.loads(cell) for cell in estimates["cell"].to_pylist()]
    spelling: dict[str, str] = {}
    for name in dict.fromkeys(name for cell in cells for name in cell):
        spelling.setdefault(name.casefold(), name)
    cells = [{name.casefold(): pair for name, pair in cell.items()} for cell in cells]
    groups = {}
    for name, spelt in spelling.items():
        codes, labels = zip(*(cell.get(name, (None, None)) for cell in cells), strict=True)
        is_text = any(isinstance(code, str) for code in codes)
        groups[spelt] = _texts(codes) if is_text else _numbers(codes), _texts(labels)
    return groups


def group_fields(name: str, codes: pa.Array) -> list[pa.Field]:
    """A grouping variable's two columns, under their names in memory."""
    code, label = _field_of(name, codes.type == pa.string()), pa.field(column_for("label", name), pa.string())
    return [
        commented(code, f"The group's code of {name}. Null where the row is not grouped by it."),
        commented(label, f"The group's label of {name}."),
    ]


def _with_groups(rows: pa.Table, existing: pa.Schema | None) -> pa.Table:
    assert set(rows.column_names) <= {*ESTIMATE_COLUMNS, POSITION}, "a new column must be among ESTIMATE_COLUMNS"
    groups = groups_of(rows)
    grouped_by = pa.array([", ".join(json.loads(cell)) for cell in rows["cell"].to_pylist()], pa.string())
    fields = [field for name, (codes, _) in groups.items() for field in group_fields(name, codes)]
    columns = [column for pair in groups.values() for column in pair]
    rows = rows.append_column("grouped_by", grouped_by)
    for field, column in zip(names.placed("estimates", fields, existing), columns, strict=True):
        rows = rows.append_column(field, column)
    return rows


def _with_errors(items: pa.Table, change: Callable[[pa.Array], pa.Array]) -> pa.Table:
    """An unknown standard error is NaN in memory and null in the lake, because in SQL NaN exceeds every number."""
    for place, field in enumerate(items.schema):
        if field.name.endswith("_se"):
            column = whole(items[place])
            if pa.types.is_list(field.type):
                column = pa.ListArray.from_arrays(column.offsets, change(column.values), field.type)
            else:
                column = change(column)
            items = items.set_column(place, field, column)
    return items


def _field_of(name: str, is_text: bool) -> pa.Field:
    return pa.field(column_for("text" if is_text else "number", name), pa.string() if is_text else pa.float64())


def _labelled(code: Any, label: str) -> dict[str, Any]:
    if isinstance(code, str):
        return {"code": code, "number": None, "label": label}
    return {"code": str(int(code) if code % 1 == 0 else code), "number": float(code), "label": label}


def _texts(values: tuple[Any, ...]) -> pa.Array:
    return pa.array([None if each is None else str(each) for each in values], pa.string())


def _numbers(values: tuple[Any, ...]) -> pa.Array:
    return pa.array([None if each is None else float(each) for each in values], pa.float64(), from_pandas=True)
