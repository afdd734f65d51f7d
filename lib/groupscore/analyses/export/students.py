"""Exports with a row for each student, in the order of the student files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from groupscore.common.names import chosen_columns
from groupscore.data.computed import inputs, require_fixed, with_computed
from groupscore.data.published import Published
from groupscore.data.selection import Filter
from groupscore.data.student_rows import Column, Columns, identified
from groupscore.engine.protocol import Dataset
from groupscore.files.source import Declared
from groupscore.lake.lake import Wanted
from groupscore.lake.schemas import column_for


def student_rows(
    published: Published, table: str, names: Sequence[str], where: Mapping[str, Sequence[Any]]
) -> tuple[Dataset[pa.Table], Columns, Filter]:
    """The id, the variables within which it is unique, and the table's own columns; or those named."""
    ingested = published.ingested
    own = STUDENT_TABLES[table](published)
    columns = identified(published, own, ingested.variables if table == "students" else [])
    columns = {name: columns[name] for name in chosen_columns(names, list(columns), table)}
    selected = published.filter(where)
    computed = published.computed_among(selected.columns)
    require_fixed(computed)
    outcomes, selecting = inputs(computed, [], selected.columns)
    stored = defaultdict(list, {("students", "ingest"): ["file", "row", *selecting]})
    if computed:
        stored["weights", "ingest"] += ["sample", "weight"]
    for outcome in outcomes:
        stored["plausible_values" if outcome.stage else "students", outcome.stage or "ingest"].append(outcome.column)
    for column in columns.values():
        stored[column.table, column.stage].append(column.stored)
    wanted: list[Wanted] = [
        (name, published.stages[stage], list(dict.fromkeys(each))) for (name, stage), each in stored.items()
    ]
    rows = published.lake.students(wanted, ingested.groups(samples=ingested.samples_where(selected.values) or None))
    return rows.map(partial(with_computed, computed)) if computed else rows, columns, selected


def _listed(name: str, label: str, table: str, stage: str, stored: str, width: int) -> Columns:
    return {
        f"{name}{place + 1}": Column(stored, pa.float64(), Declared(f"{label} {place + 1}"), table, stage, place, width)
        for place in range(width)
    }


def _scores(published: Published) -> Columns:
    columns: Columns = {}
    for name, score in published.scores.items():
        label = f"{name}, plausible value"
        columns |= _listed(f"{name}_pv", label, "plausible_values", str(score.stage), score.column, score.draws)
    return columns


def _weights(published: Published) -> Columns:
    weight = Column("weight", pa.float64(), Declared("Final weight"), "weights")
    replicates = _listed("replicate", "Replicate weight", "weights", "ingest", "replicates", published.design.count)
    return {"weight": weight} | replicates


def _posteriors(published: Published) -> Columns:
    return {
        f"{name}_{kind}": Column(
            column_for(kind, name), pa.float64(), Declared(f"{name}, posterior {kind}"), "posteriors", "condition"
        )
        for name in published.stages["condition"].details["scores"]
        for kind in ("mean", "sd")
    }


STUDENT_TABLES: dict[str, Callable[[Published], Columns]] = {
    "students": lambda published: _weights(published) | _scores(published),
    "scores": _scores,
    "weights": _weights,
    "posteriors": _posteriors,
}
