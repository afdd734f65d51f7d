"""The `table` call."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import pyarrow as pa

from groupscore.common.errors import InputError
from groupscore.common.names import one_of
from groupscore.data.cells import READ_TOGETHER
from groupscore.data.field_items import FIELD_OUTCOMES
from groupscore.data.published import Published
from groupscore.data.study import OpenedStudy
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import conform, joined
from groupscore.lake import schemas
from groupscore.lake.layout import Layout, stored_schema
from groupscore.lake.plain_columns import groups_of, with_plain_columns
from groupscore.results.result import runs_read
from groupscore.study.options import Option, Request

_STAGES = {
    **dict.fromkeys(("students", "responses", "weights"), "ingest"),
    **dict.fromkeys(("plausible_values", "posteriors"), "condition"),
    "items": "calibrate",
    "estimates": "estimate",
}


class TableRequest(Request):
    """A table of the published run, as the lake has it: a lazy Spark DataFrame on Spark, and else a pandas one.

    The tables of students have a row for each student, in no set order, and join on `key`.

    Returns
    -------
    <column>
        The table's own columns. `responses`, `weights` and `plausible_values` hold lists.

    Examples
    --------
    >>> study.table("students").merge(study.table("plausible_values"), on="key")
    >>> study.table("estimates")
    """

    in_order, manual = ("name",), "sql.md"

    name: Annotated[str, Option(f"One of {', '.join(_STAGES)}.", argument=True)]

    def run(self, study: OpenedStudy) -> Any:
        name = one_of(self.name, list(_STAGES), "table")
        came_with_files = name == "plausible_values" and study.settings.items is None
        with runs_read() as runs:
            published = Published.of(study, "ingest" if came_with_files else _STAGES[name])
        rows, schema = _small(published, name) if name in ("items", "estimates") else _of_students(published, name)
        if (frame := published.engine.lazy_frame(rows, schema)) is not None:
            return frame
        pieces = [rows] if isinstance(rows, pa.Table) else list(rows.stream()) or [schema.empty_table()]
        frame = joined([conform(each, schema) for each in pieces]).to_pandas()
        frame.attrs["run"] = ", ".join(runs)
        return frame


def _small(published: Published, name: str) -> tuple[pa.Table, pa.Schema]:
    rows = published.lake.small(name, published.stages[_STAGES[name]])
    if name == "items":
        rows = with_plain_columns(name, rows, None)
    if name == "estimates":
        groups = [each + ending for each in groups_of(rows) for ending in ("", "_label")]
        rows = with_plain_columns(name, rows, None)
        rows = rows.rename_columns(_as_spelt(rows.schema, groups).names)
    return rows, rows.schema


def _of_students(published: Published, name: str) -> tuple[Dataset[pa.Table], pa.Schema]:
    by_stage, lake = _fields(published, name), published.lake
    if not all(name in published.stages[stage].tables for stage in by_stage) or not by_stage:
        raise InputError(f"The published run has no {name}.")
    wanted = [(name, published.stages[stage], [each for each, _ in own]) for stage, own in by_stage.items()]
    schema = pa.schema([(schemas.KEY, pa.int64()), *(field for own in by_stage.values() for field in own)])
    rows = lake.students(wanted, published.ingested.groups(READ_TOGETHER))
    if name == "weights":
        return rows, schema
    names = [*(each.name for each in published.ingested.variables), *published.scores]
    shown = _as_spelt(stored_schema(name, schema, lambda: None), names)
    layout = Layout.of(name, schema.names, partial(lake.small, record=published.ingested.record))
    return rows.map(partial(layout.to_stored, schema, shown)), shown


def _fields(published: Published, name: str) -> dict[str, list[tuple[str, pa.DataType]]]:
    """The table's columns in memory, by the stage that wrote them."""
    ingested = published.ingested
    if name == "students":
        return {"ingest": [*schemas.STUDENT_FIELDS, *((each.column, each.kind) for each in ingested.variables)]}
    if name == "weights":
        return {"ingest": list(schemas.WEIGHT_FIELDS[: 3 if published.design.count else 2])}
    if name == "responses":
        schema = schemas.FIELD_RESPONSES if FIELD_OUTCOMES in ingested.record.tables else schemas.RESPONSES
    elif name == "posteriors":
        schema = schemas.posterior_table(published.stages["condition"].details["scores"])
    else:
        scores = published.scores.values()
        by_stage = {
            stage: [(each.column, schemas.NUMBERS) for each in scores if each.stage == stage]
            for stage in ("ingest", "condition")
        }
        return {stage: own for stage, own in by_stage.items() if own}
    return {
        _STAGES[name]: [(each.name, each.type) for each in schema if each.name not in schemas.student_table().names]
    }


def _as_spelt(schema: pa.Schema, names: list[str]) -> pa.Schema:
    """The lake's names are in lower case, which matters to pandas."""
    spelling = {name.casefold(): name for name in names}
    own = (schemas.KEY, "id", *schemas.ESTIMATE_COLUMNS)
    return pa.schema(
        each if each.name in own else each.with_name(spelling.get(each.name, each.name)) for each in schema
    )
