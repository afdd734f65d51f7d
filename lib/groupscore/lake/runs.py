"""Runs and the stages that they are made of, as the `runs` table records them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from operator import itemgetter
from typing import Any, TypeVar

import pyarrow as pa

from groupscore.common.digests import as_plain, digest_of
from groupscore.common.errors import InputError, listing
from groupscore.common.version import VERSION
from groupscore.lake.schemas import FORMAT_VERSION, NUMBERS, RUNS

T = TypeVar("T")

PUBLISHED, UNPUBLISHED, REFUSED, PRUNED = "published", "unpublished", "refused", "pruned"
ERASURES = "erased students"
"""The name of the erasures among a run's inputs."""
MARKS = "marks"
"""The note of how many rows the table `erased` had. Every new row of `runs` carries it on, so that a loss shows."""
LOST = "lost tables"
"""The name of `StageRecord.lost_tables` among its details."""
_FOR_SQL = {
    name: pa.list_(pa.field("element", pa.struct(fields)))
    for name, fields in {
        "contents": {"fingerprint": pa.string(), "cycle": pa.string()},
        "multipliers": {"cycle": pa.string(), "sample": pa.int64(), "multiplier": NUMBERS},
    }.items()
}


def in_cycle(cycle: str, name: str) -> str:
    """The name of a cycle's stage or input in a run of several cycles."""
    return f"{cycle}: {name}" if cycle else name


def of_cycle(cycle: str, named: Mapping[str, T]) -> dict[str, T]:
    """One cycle's stages or inputs, under their plain names."""
    prefix = in_cycle(cycle, "")
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def fingerprint_of(*inputs: Any) -> str:
    """A hash of inputs, settings and the release: another release may compute other rows, and must not replace ours."""
    return digest_of(FORMAT_VERSION, VERSION, *inputs)


def delivery_of(inputs: dict[str, str], version: str = VERSION) -> str:
    """A hash of a run's files, settings and release. Unlike its fingerprints, an erasure does not change it."""
    return digest_of(version, {name: digest for name, digest in inputs.items() if name != ERASURES})


@dataclass(frozen=True)
class StageRecord:
    """A finished stage: the fingerprints of the rows that it made in each table, and what it found.

    `format_version` is that of the row of `runs` from which it was read.
    """

    fingerprint: str
    tables: dict[str, list[str]]
    details: dict[str, Any] = field(default_factory=dict)
    format_version: int = field(default=FORMAT_VERSION, compare=False)

    @property
    def lost_tables(self) -> list[str]:
        """Those in which a migration found some of its rows damaged, and left them behind."""
        return list(self.details.get(LOST, []))


@dataclass(frozen=True)
class Run:
    """A row of `runs`. An unpublished row only lets a later run skip its stages; a pruned one has none left.

    `notes` has the digests of the `inputs`, their `origin` (see `data/identity.py`), and as they apply: the `gates`
    that failed, the run that a rollback `restores`, and the `stages` and `delivery` of each run that it has
    `withdrawn`. A run of several cycles has the stages, inputs and origins of them all, named by `in_cycle`.
    """

    sequence: int
    run: str
    time: datetime
    status: str
    study: str
    seed: int
    engine: str
    package_version: str
    format_version: int
    stages: dict[str, StageRecord]
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Run:
        stages = {
            name: StageRecord(**record, format_version=row["format_version"])
            for name, record in json.loads(row["stages"]).items()
        }
        plain = {name: row[name] for name in RUNS.names if name != "stages"}
        return cls(**plain, stages=stages, notes=json.loads(row.get("notes") or "{}"))

    def as_row(self) -> dict[str, Any]:
        """With what SQL needs of a run that can be read: its `contents` and `multipliers`."""
        row: dict[str, Any] = asdict(self) | {"format_version": FORMAT_VERSION}
        for record in row["stages"].values():
            del record["format_version"]
        row |= {name: json.dumps(row[name], default=as_plain) for name in ("stages", "notes")}
        if self.status in (UNPUBLISHED, PRUNED):
            return row
        return row | {"contents": self._contents(), "multipliers": self._multipliers()}

    def _contents(self) -> list[dict[str, str]]:
        """SQL is shown none of a stage that has lost some of its rows."""
        made = (
            (name.rpartition(": ")[0], fingerprint)
            for name, record in self.stages.items()
            if not record.lost_tables
            for fingerprints in record.tables.values()
            for fingerprint in fingerprints
        )
        return [{"fingerprint": fingerprint, "cycle": cycle} for cycle, fingerprint in dict.fromkeys(made)]

    def _multipliers(self) -> list[dict[str, Any]]:
        found = []
        for cycle, ingest in self.in_each_cycle("ingest").items():
            rows = ingest.details["multipliers"]
            samples = [(None, rows[0])] if all(row == rows[0] for row in rows) else enumerate(rows)
            found += [{"cycle": cycle, "sample": sample, "multiplier": row} for sample, row in samples]
        return found

    @property
    def delivery(self) -> str:
        return delivery_of(self.notes.get("inputs", {}), self.package_version)

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: record.fingerprint for name, record in self.stages.items()}

    @property
    def cycles(self) -> list[str]:
        """Its cycles' names. A run of a study without `cycles` has one, whose name is empty."""
        return [cycle for cycle, _, stage in (name.rpartition(": ") for name in self.stages) if stage == "ingest"]

    def in_each_cycle(self, stage: str) -> dict[str, StageRecord]:
        """That stage of each cycle that reached it."""
        return {cycle: self.stages[name] for cycle in self.cycles if (name := in_cycle(cycle, stage)) in self.stages}

    def cycle(self, name: str) -> Run:
        """The run as if it had that cycle alone."""
        own = {key: of_cycle(name, self.notes.get(key, {})) for key in ("inputs", "origin")}
        return replace(self, stages=of_cycle(name, self.stages), notes=self.notes | own)


def runs_from(table: pa.Table | None) -> list[Run]:
    """The rows of `runs`, oldest first."""
    rows = table.select([name for name in table.column_names if name not in _FOR_SQL]).to_pylist() if table else []
    newest = max(rows, key=itemgetter("format_version"), default=None)
    if newest and newest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The lake has format {newest['format_version']}, written by groupscore {newest['package_version']}, and "
            f"this release reads up to format {FORMAT_VERSION}. Upgrade groupscore."
        )
    return sorted(map(Run.from_row, rows), key=lambda run: (run.sequence, run.status != UNPUBLISHED, run.time))


def runs_table(runs: Sequence[Run]) -> pa.Table:
    schema = pa.schema([*RUNS, ("notes", pa.string()), *_FOR_SQL.items()])
    return pa.Table.from_pylist([run.as_row() for run in runs], schema)


def standing(runs: Sequence[Run]) -> list[Run]:
    """The published runs that no rollback has withdrawn, newest first."""
    withdrawn = {name for run in runs for name in run.notes.get("withdrawn", {})}
    return [run for run in reversed(runs) if run.status == PUBLISHED and run.run not in withdrawn]


def find_run(runs: Sequence[Run], name: str) -> Run:
    """The run with that id, or with that number, which is the id's first part."""
    known = [run for run in reversed(runs) if run.status != UNPUBLISHED]
    for run in known:
        if str(name).strip().lower() in (run.run, str(run.sequence)):
            if run.status == PRUNED:
                raise InputError(f"Run {run.run} was pruned. `groupscore runs` lists those that remain.")
            return run
    remaining = listing(run.run for run in known if run.status != PRUNED)
    raise InputError(f"The lake has no run '{name}'. Its runs are: {remaining or 'none'}.")
