"""All that is known of format 1: how to read such a lake as it is, and how to migrate it.

Format 1 stored every column under its name in memory, with responses packed, and had no comments. Its tables and
columns grew over time, so nothing here lists them: whatever a run names is carried over.

A migration first adds a row of format 2 to `runs`, at which earlier releases stop. It then rewrites each table in one
commit, and `runs` last. Until then, readers ask each table which format it has, and the next writer carries on.

Rows in damaged files cannot be carried over. A further such row of `runs` lists them before their table is rewritten,
so that the stages which made them are never taken for whole.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from groupscore.common.version import VERSION
from groupscore.engine.protocol import FINGERPRINT, PART, Dataset, Selection, comment_of
from groupscore.engine.tables import joined
from groupscore.lake.comments import TABLES, described
from groupscore.lake.layout import Layout, stored_schema
from groupscore.lake.plain_columns import NAMED_AFTER, with_plain_columns
from groupscore.lake.response_lists import outcomes_of
from groupscore.lake.runs import LOST, UNPUBLISHED, Run, StageRecord, runs_from, runs_table
from groupscore.lake.schemas import FORMAT_VERSION, KEY, RUNS
from groupscore.lake.variables import Variable, Variables

if TYPE_CHECKING:
    from groupscore.lake.lake import Lake

log = logging.getLogger(__name__)

_MARKER = "migration"


@dataclass(frozen=True)
class _AsInMemory(Layout):
    @property
    def stored_columns(self) -> list[str]:
        return list(dict.fromkeys([KEY, *self.columns]))

    def from_stored(self, rows: pa.Table) -> pa.Table:
        return rows


def layout_of(lake: Lake, table: str, record: StageRecord, columns: Sequence[str]) -> Layout | None:
    """How to read a student table if it still has format 1."""
    if record.format_version == 1 and _is_old(lake.engine.schema(lake.location(table))):
        return _AsInMemory(table, columns)
    return None


def _is_old(schema: pa.Schema | None) -> bool:
    """A catalog's users may have added comments of their own, but not this one."""
    return schema is not None and "runs.contents" not in comment_of(schema.field(FINGERPRINT))


def migrated(lake: Lake, runs: list[Run]) -> list[Run]:
    """Bring a lake to the present format if it needs that, and give its runs. The caller holds the lease."""
    is_due = any(run.format_version == 1 or run.run == _MARKER for run in runs)
    # A first run that was killed has left `students`, if anything, and no row of `runs`.
    if not (is_due if runs else _is_old(lake.engine.schema(lake.location("students")))):
        return runs
    log.info("Migrating the lake to format %d.", FORMAT_VERSION, extra={"event": "migrating"})
    if not any(run.run == _MARKER for run in runs):
        _mark(lake, {})
    records = (record for run in reversed(runs) for record in run.stages.values())
    stages = list({(record.fingerprint, str(record.tables)): record for record in records}.values())
    # A killed or pruned run may have left a table that no run names.
    names = dict.fromkeys([*TABLES, *(name for record in stages for name in record.tables)])
    schemas = {name: schema for name in names if (schema := lake.engine.schema(lake.location(name)))}
    # `variables` lists the names that the columns of `students` were given.
    for name in sorted(schemas, key=lambda name: PART not in schemas[name].names):
        if _is_old(schemas[name]):
            lake.claim()
            log.info("migrate: %s", name)
            table = _Table(lake, name, schemas[name], stages)
            if table.damaged:
                log.warning("%s has lost or damaged files. `groupscore verify` names the runs that lack rows.", name)
                runs = [*runs, _mark(lake, {name: table.damaged})]
            table.migrate()
    log.info("migrate: runs")
    lake.claim(afresh=True)
    rows = runs_table([run for run in with_losses(runs) if run.run != _MARKER])
    lake.engine.rewrite(lake.location("runs"), rows, described("runs", rows.schema))
    return runs_from(rows)


def with_losses(runs: list[Run]) -> list[Run]:
    """The runs, with what an unfinished migration has left behind noted in their stages."""
    marked = (run.notes.get(LOST, {}) for run in runs if run.run == _MARKER)
    lost = {(name, each) for tables in marked for name, fingerprints in tables.items() for each in fingerprints}

    def noted(record: StageRecord) -> StageRecord:
        tables = [name for name, own in record.tables.items() if any((name, each) in lost for each in own)]
        return replace(record, details=record.details | {LOST: tables}) if tables else record

    if not lost:
        return runs
    return [replace(run, stages={name: noted(record) for name, record in run.stages.items()}) for run in runs]


def _mark(lake: Lake, lost: dict[str, list[str]]) -> Run:
    """Add a row to `runs`, with the fingerprints that are `lost` by table."""
    made = (lake.engine.name, VERSION, FORMAT_VERSION)
    marker = Run(0, _MARKER, datetime.now(UTC), UNPUBLISHED, "", 0, *made, {}, {LOST: lost})
    row = runs_table([marker]).select([*RUNS.names, "notes"])
    lake.engine.write(lake.location("runs"), row, row.schema, None)
    return marker


class _Table:
    """Rows that no run names are left behind. So are those of the `damaged` fingerprints."""

    def __init__(self, lake: Lake, name: str, schema: pa.Schema, stages: list[StageRecord]) -> None:
        """`stages` are those of all runs, newest first."""
        self._lake, self._name, self._schema, self._location = lake, name, schema, lake.location(name)
        self._stages = [record for record in stages if name in record.tables]
        ingests = (record for record in stages if "students" in record.tables)
        self._parts = sorted(
            {part for each in ingests for sample in each.details["samples"] for part in sample["parts"]}
        )
        named = list(dict.fromkeys(each for record in self._stages for each in record.tables[name]))
        self._whole, self.damaged = self._surveyed(name, named)

    def migrate(self) -> None:
        converted = self._student_rows if PART in self._schema.names else self._small_rows
        self._lake.engine.rewrite(self._location, *converted(self._whole))

    def _surveyed(self, name: str, fingerprints: list[str]) -> tuple[list[str], list[str]]:
        """Those whose rows are whole, and those with a damaged file."""
        table = self._lake.engine.upkeep(self._lake.location(name))
        if table is None or not fingerprints:
            return [], []
        found = table.survey(fingerprints, thorough=True)
        return [each for each in fingerprints if found.rows.get(each) and each not in found.faults], list(found.faults)

    def _small_rows(self, fingerprints: list[str]) -> tuple[pa.Table, pa.Schema]:
        engine, name, pieces = self._lake.engine, self._name, []
        existing = engine.schema(self._lake.location(NAMED_AFTER[name])) if name in NAMED_AFTER else None
        found = self._schema.empty_table()
        for fingerprint in fingerprints:
            rows = engine.fetch(self._location, [fingerprint])
            assert rows is not None
            rows = with_plain_columns(name, rows, found.schema if NAMED_AFTER.get(name) == name else existing)
            pieces.append(rows.append_column(FINGERPRINT, pa.repeat(fingerprint, len(rows))))
            found = joined([found, pieces[-1].slice(0, 0)])
        rows = joined([found, *pieces])
        return rows, described(name, rows.schema)

    def _student_rows(self, fingerprints: list[str]) -> tuple[Dataset[pa.Table] | pa.Table, pa.Schema]:
        small = self._small_tables()
        variables = [each for tables in small.values() for each in _variables_of(tables)]
        schema = described(self._name, _newest_first(self._schema, variables), reversed(variables))
        stored, left, pieces = stored_schema(self._name, schema, lambda: None), set(fingerprints), []
        for record in self._stages:
            own, tables = [each for each in record.tables[self._name] if each in left], small[record.fingerprint]
            if own and (self._name != "responses" or _has_outcomes(record, tables)):
                left -= set(own)
                pieces.append(self._converted(own, tables, schema, stored))
        return _together(pieces) if pieces else stored.empty_table(), stored

    def _converted(
        self, fingerprints: list[str], small: dict[str, pa.Table], schema: pa.Schema, stored: pa.Schema
    ) -> Dataset[pa.Table]:
        """One stage's rows. If it had no field-test items, it has no names for them, and nothing in their columns."""
        kept = [at for at, name in enumerate(schema.names) if outcomes_of(name) in (None, *small)]
        before = pa.schema([schema[at] for at in kept])
        after = pa.schema([stored[at] for at in (*kept, *range(len(schema), len(stored)))])
        to_stored = partial(Layout.of(self._name, before.names, small.__getitem__).to_stored, before, after)
        selection = Selection(self._location, fingerprints, [name for name in before.names if name != PART])
        rows = self._lake.engine.scan([selection], [[part] for part in self._parts])
        return rows.expand(lambda found: filter(None, found)).map(to_stored)

    def _small_tables(self) -> dict[str, dict[str, pa.Table]]:
        """By stage, those that describe this table's columns, where they can still be read."""
        wanted = {"responses": ("outcomes", "field_outcomes"), "students": ("variables",), "excluded": ("variables",)}
        found: dict[str, dict[str, pa.Table]] = {record.fingerprint: {} for record in self._stages}
        for name in wanted.get(self._name, ()):
            records = {record.fingerprint: record for record in self._stages if name in record.tables}
            for fingerprint in self._surveyed(name, list(records))[0]:
                found[fingerprint][name] = self._lake.small(name, records[fingerprint])
        return found


def _variables_of(tables: dict[str, pa.Table]) -> list[Variable]:
    return list(Variables.from_table(tables["variables"], None)) if "variables" in tables else []


def _has_outcomes(record: StageRecord, tables: dict[str, pa.Table]) -> bool:
    return all(name in tables for name in ("outcomes", "field_outcomes") if name in record.tables)


def _newest_first(schema: pa.Schema, variables: list[Variable]) -> pa.Schema:
    """Where a variable was text in some runs and a number in others, the newest run's then gets the plain name."""
    rank = {column: place for place, column in enumerate(dict.fromkeys(each.column for each in variables))}

    def place(field: pa.Field) -> int:
        return rank.get(field.name, len(rank)) if field.name.startswith(("number_", "text_")) else -1

    return pa.schema(sorted(schema, key=place))


def _together(pieces: list[Dataset[pa.Table]]) -> Dataset[pa.Table]:
    """In a balanced tree, since a lake may hold hundreds of runs."""
    half = len(pieces) // 2
    return _together(pieces[:half]).union(_together(pieces[half:])) if half else pieces[0]
