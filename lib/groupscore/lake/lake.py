"""A study's lake: its tables by name, and the runs that say which rows count."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa

from groupscore.common.addresses import inside, is_catalog_name, is_url
from groupscore.common.errors import InputError, LakeBusyError, listing
from groupscore.common.version import VERSION
from groupscore.engine.protocol import FINGERPRINT, Dataset, Engine, Location, LostFileError, Selection, Upkeep
from groupscore.engine.tables import values_of, with_columns
from groupscore.lake import format1
from groupscore.lake.comments import TABLES, described
from groupscore.lake.layout import Layout, stored_schema
from groupscore.lake.lease import FolderLease, TableLease, busy, exit_on_sigterm
from groupscore.lake.plain_columns import NAMED_AFTER, with_plain_columns, without_plain_columns
from groupscore.lake.row_counts import miscount
from groupscore.lake.runs import (
    ERASURES,
    MARKS,
    PUBLISHED,
    REFUSED,
    UNPUBLISHED,
    Run,
    StageRecord,
    find_run,
    fingerprint_of,
    runs_from,
    runs_table,
    standing,
)
from groupscore.lake.schemas import FORMAT_VERSION, KEY, POSITION, STUDENT_TABLES
from groupscore.lake.soundness import Soundness
from groupscore.lake.variables import Variables

log = logging.getLogger(__name__)

LEASE, ERASED = "lease", "erased"
_OF_EVERY_STUDENT = ("students", "weights", "responses")
Wanted = tuple[str, StageRecord, Sequence[str]]
"""A student table, the stage whose rows to read, and the columns."""


class Lake:
    """Rows are keyed by the fingerprint that made them, and count once a published run names it."""

    shares_erasures: bool | None = None
    s3_writer: str | None = None
    shows_one_run = False
    """Whether its run is one that it puts together, which another `Lake` at its address would not find."""

    def __init__(
        self, address: str, engine: Engine, run: str | None = None, lease_seconds: float = 600, study: str = ""
    ) -> None:
        """With `run`, readers see that run in place of the newest. Only the runs of `study` are history."""
        self.study = study
        self.address = unquote(urlsplit(address).path) if address.startswith("file:") else address.rstrip("/")
        self.engine, self._chosen, self._lease_seconds = engine, run, lease_seconds
        self._runs_at_a_look: list[Run] | None = None
        self._small_tables: dict[tuple[str, ...], pa.Table] = {}
        self._whole_stages: dict[str, bool] = {}
        self._lease: FolderLease | TableLease | None = None
        self._runs_while_writing: list[Run] | None = None

    def location(self, table: str) -> Location:
        in_catalog = is_catalog_name(self.address)
        address = f"{self.address}.{table}" if in_catalog else inside(self.address, table)
        return Location(address, in_catalog, self.writer)

    @property
    def writer(self) -> str | None:
        """The name in which the holder of a `lease` table commits."""
        return self._lease.holder if self._lease else None

    def runs(self) -> list[Run]:
        """Every row of `runs`, oldest first."""
        known = self._runs_at_a_look if self._runs_while_writing is None else self._runs_while_writing
        return self._stored_runs() if known is None else list(known)

    @contextlib.contextmanager
    def one_look(self) -> Iterator[None]:
        """Within it, `runs` is read once."""
        self._runs_at_a_look = self.runs()
        try:
            yield
        finally:
            self._runs_at_a_look = None

    def own_runs(self) -> list[Run]:
        """This study's rows of `runs`. Two study files in one folder share a lake unless told otherwise."""
        return self.own_among(self.runs())

    def own_among(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if run.study == self.study]

    def may_be_anothers(self, run: Run) -> bool:
        """Whether one of the study's runs cannot be told from another study's, and so must not be pruned."""
        return False

    def published(self) -> list[Run]:
        """The runs that readers may use, newest first; there is at least one."""
        if self._chosen is not None:
            runs = self.runs()
            if (run := find_run(runs, self._chosen)) not in self.own_among(runs):
                raise InputError(f"Run {run.run} is of another study. To read it, also --set name={run.study}.")
            if run.status == REFUSED:
                log.warning("Run %s failed a gate and was never published.", run.run)
            return [run]
        if runs := standing(self.own_runs()):
            return runs
        if others := listing(dict.fromkeys(run.study for run in standing(self.runs()))):
            raise InputError(
                f"The lake {self.address} has runs of {others}, but no published run of '{self.study}'. Make one with "
                "`groupscore run`, or if one of those is this study, give that as its `name`."
            )
        raise InputError(f"The lake {self.address} has no published run. Make one with `groupscore run`.")

    def small(self, table: str, record: StageRecord) -> pa.Table:
        """A stage's rows of a small table, in the order in which they were written."""
        self._refuse_lost(table, record)
        key = (table, *record.tables[table])
        if key not in self._small_tables:
            rows = self.engine.fetch(self.location(table), record.tables[table])
            if rows is None:
                raise InputError(f"The lake {self.address} has lost its table '{table}'. `groupscore run` mends it.")
            self._small_tables[key] = without_plain_columns(table, rows).sort_by(POSITION).drop_columns(POSITION)
        return self._small_tables[key]

    def students(self, wanted: Sequence[Wanted], groups: Sequence[Sequence[int]]) -> Dataset[pa.Table]:
        """Student tables joined on the student, a batch for each group of parts. The first table decides the rows."""
        layouts = [self._layout(*each) for each in wanted]
        selections = [
            Selection(self.location(name), record.tables[name], layout.stored_columns)
            for (name, record, _), layout in zip(wanted, layouts, strict=True)
        ]
        # A run has checked what it builds on, and an erasure must reach whatever remains.
        check = partial(self._refuse_miscounts, wanted) if self._runs_while_writing is None else None
        return self.engine.scan(selections, groups, check).expand(partial(_join_on_student, layouts))

    def _refuse_miscounts(self, wanted: Sequence[Wanted], counts: list[int]) -> None:
        for (table, record, _), count in zip(wanted, counts, strict=True):
            if fault := miscount(self, table, record, count):
                raise InputError(
                    f"In the lake {self.address}, the table {fault}. Another program changed it, as DELETE or FSCK "
                    "REPAIR does. Restore it, or let `groupscore run` make it again. To remove a student, use "
                    "`groupscore erase`."
                )

    def _layout(self, table: str, record: StageRecord, columns: Sequence[str]) -> Layout:
        self._refuse_lost(table, record)
        replicates = len(record.details.get("multipliers", [[]])[0])
        earlier = format1.layout_of(self, table, record, columns)
        return earlier or Layout.of(table, columns, partial(self.small, record=record), replicates)

    def _refuse_lost(self, table: str, record: StageRecord) -> None:
        """The rows that remain would pass for all."""
        if table in record.lost_tables:
            raise LostFileError(self.location(table).address)

    @contextlib.contextmanager
    def writing(self, mending: bool = False) -> Iterator[None]:
        """Be the only writer. The lease is taken by `claim` or the first write, so bad input makes no lake.

        A writer that is `mending` gives up the rows of `runs` that can no longer be read.
        """
        if self._chosen is not None:
            raise InputError("The `run` setting chooses a run to read, and this command writes. Leave the setting out.")
        self._whole_stages.clear()
        with exit_on_sigterm():
            try:
                try:
                    self._runs_while_writing = self._stored_runs()
                except LostFileError:
                    if not mending:
                        raise
                    self._mend_runs()
                yield
                if self._lease:
                    self._lease.confirm(afresh=True)
            except Exception:
                self._blame_a_lost_lease()
                raise
            finally:
                if self._lease:
                    self._lease.release()
                self._lease = self._runs_while_writing = None
                self.engine.release()

    def claim(self, afresh: bool = False) -> None:
        """Take the lease, or make sure that it is still held."""
        if self._lease:
            self._lease.confirm(afresh)
        elif self._runs_while_writing is not None:
            self._refuse_second_engine(self._runs_while_writing)
            self._take_lease()
            # What this run means to do was planned from the runs as they stood.
            if self._stored_runs() != self._runs_while_writing:
                raise busy(self.address)
            self._migrate(self._runs_while_writing)

    def _take_lease(self) -> None:
        lease: FolderLease | TableLease
        if is_url(self.address) or is_catalog_name(self.address):
            lease = TableLease(self.engine, self.location(LEASE), self._lease_seconds, self._shut_out)
        else:
            lease = FolderLease(Path(self.address))
        lease.acquire()
        self._lease = lease

    def _mend_runs(self) -> None:
        """Every row of `runs` names all the stages before it, so the rest still spare the next run most of its work."""
        self._refuse_second_engine([])
        self._take_lease()
        if table := self.upkeep("runs"):
            table.drop_damaged()
        log.warning(
            "A file of `runs` was lost or damaged, and its runs are forgotten. If one was a rollback, repeat it.",
            extra={"event": "mending"},
        )
        self._migrate(self._stored_runs())

    def _migrate(self, runs: list[Run]) -> None:
        self._runs_while_writing = format1.migrated(self, runs)
        if self._runs_while_writing is not runs:
            self._small_tables.clear()

    def reading(self, table: str) -> Upkeep | None:
        """A table to survey, if it exists. This takes no lease."""
        return self.engine.upkeep(self.location(table))

    def has_erasures(self) -> bool:
        return self.reading(ERASED) is not None

    def stored_marks(self) -> int:
        return len(self.engine.fetch(self.location(ERASED)) or ())

    def noted_marks(self) -> int:
        """How many rows `erased` must have at least. Release 0.1.0 noted only that a run left somebody out."""
        return max(
            (run.notes.get(MARKS, int(ERASURES in run.notes.get("inputs", {}))) for run in self.runs()), default=0
        )

    def is_whole(self, record: StageRecord) -> bool:
        """Whether a finished stage still has its rows, so that a run may build on them."""
        if record.fingerprint not in self._whole_stages:
            soundness = Soundness(self.reading, [record], thorough=False)
            faults = list(soundness.faults(record, self.has_erasures)) or soundness.miscounts(self, record)
            if faults:
                log.warning("The lake is damaged: %s. That work is done again.", faults[0], extra={"event": "mending"})
            self._whole_stages[record.fingerprint] = not faults
        return self._whole_stages[record.fingerprint]

    def write_stamped(
        self,
        table: str,
        rows: Dataset[pa.Table],
        schema: pa.Schema,
        fingerprints: list[str],
        small: Mapping[str, pa.Table] | None = None,
    ) -> None:
        """Write students' rows that carry their own fingerprints, all in one commit.

        `small` has the stage's small tables, from which an ingest's columns get their labels and its items their names.
        """
        self.claim()
        location, small = self.location(table), small or {}
        variables = Variables.from_table(small["variables"], None) if "id" in schema.names else ()
        stored = stored_schema(table, described(table, schema, variables), partial(self.engine.schema, location))
        layout = Layout.of(table, schema.names, small.__getitem__)
        self.engine.write(location, rows.map(partial(layout.to_stored, schema, stored)), stored, fingerprints)

    def write_small(self, table: str, rows: pa.Table, fingerprint: str) -> None:
        self.claim()
        existing = self.engine.schema(self.location(NAMED_AFTER[table])) if table in NAMED_AFTER else None
        rows = with_plain_columns(table, rows, existing)
        stored = stamped(fingerprint, rows.append_column(POSITION, [np.arange(len(rows))]))
        self.engine.write(self.location(table), stored, described(table, stored.schema), [fingerprint])
        self._small_tables[table, fingerprint] = without_plain_columns(table, rows)

    def record(
        self,
        status: str,
        sequence: int,
        seed: int,
        stages: dict[str, StageRecord],
        notes: dict[str, Any] | None = None,
    ) -> Run:
        """Append a row to `runs`. For a published run this is the one commit that makes it visible."""
        self.claim()
        name = f"{sequence}-{fingerprint_of({name: each.fingerprint for name, each in stages.items()})[:8]}"
        made = (self.engine.name, VERSION, FORMAT_VERSION)
        if marks := self.noted_marks():
            notes = (notes or {}) | {MARKS: marks}
        row = runs_table([Run(sequence, name, datetime.now(UTC), status, self.study, seed, *made, stages, notes or {})])
        self.engine.write(self.location("runs"), row, described("runs", row.schema), None)
        self.claim(afresh=status == PUBLISHED)
        [run] = runs_from(row)
        if self._runs_while_writing is not None:
            self._runs_while_writing.append(run)
        return run

    def next_sequence(self) -> int:
        """The number of the run that is being made. The rows of its finished stages share it."""
        return 1 + max((run.sequence for run in self.runs() if run.status != UNPUBLISHED), default=0)

    def upkeep(self, table: str) -> Upkeep | None:
        """The means to take things out of a table, if it exists."""
        self.claim()
        self._small_tables.clear()
        return self.engine.upkeep(self.location(table))

    def rewrite_runs(self, runs: list[Run]) -> None:
        if table := self.upkeep("runs"):
            table.overwrite(runs_table(runs))
            self.claim(afresh=True)
            self._runs_while_writing = runs

    def _blame_a_lost_lease(self) -> None:
        """Spark passes over the commits of a run that was shut out, which then fails for want of its own rows."""
        try:
            if self._lease:
                self._lease.confirm(afresh=True)
        except LakeBusyError:
            raise
        except Exception:
            log.debug("The lease could not be checked.", exc_info=True)

    def _shut_out(self, holder: str) -> None:
        """`runs` comes first, so that no run is published that lost a commit to another table."""
        if self.engine.upkeep(self.location("runs")) is None:
            self.engine.write(self.location("runs"), runs_table([]), described("runs", runs_table([]).schema), None)
        used = list(TABLES)
        with contextlib.suppress(LostFileError):
            used = [name for run in self._stored_runs() for record in run.stages.values() for name in record.tables]
        for name in dict.fromkeys(["runs", ERASED, *STUDENT_TABLES, *used]):
            if table := self.engine.upkeep(self.location(name)):
                table.shut_out(holder)

    def _refuse_second_engine(self, runs: list[Run]) -> None:
        """On S3, `deltalake` orders commits by conditional writes and Spark does not, so it could overwrite one."""
        if not self.address.startswith(("s3:", "s3a:")):
            return
        newest = max(runs, key=lambda run: run.time).engine if runs else None
        if (owner := self.s3_writer or newest or self.engine.name) != self.engine.name:
            raise InputError(
                f"The {owner} engine writes {self.address}, and on S3 the two engines could overwrite each other's "
                f"commits. Use --engine {owner}. To hand the lake over, stop that engine's jobs, and put "
                f"`s3_writer: {self.engine.name}` in the study file."
            )

    def _stored_runs(self) -> list[Run]:
        return format1.with_losses(runs_from(self.engine.fetch(self.location("runs"))))


def stamped(fingerprint: str, rows: pa.Table) -> pa.Table:
    return rows.append_column(FINGERPRINT, pa.repeat(fingerprint, len(rows)))


def _join_on_student(layouts: list[Layout], stored: list[pa.Table | None]) -> Iterator[pa.Table]:
    """Tables that were written together have their rows in one order, and are simply laid side by side."""
    first, *others = (
        None if rows is None else layout.from_stored(rows) for layout, rows in zip(layouts, stored, strict=True)
    )
    if first is None:
        return
    keys = values_of(first[KEY])
    result: dict[str, Any] = {}
    erased = np.zeros(len(keys), bool)
    for layout, other in zip(layouts[1:], others, strict=True):
        if other is None:
            continue
        other_keys = values_of(other[KEY])
        if not np.array_equal(keys, other_keys):
            order = np.argsort(other_keys)
            match = order[np.minimum(np.searchsorted(other_keys, keys, sorter=order), len(order) - 1)]
            is_absent = other_keys[match] != keys
            other = other.take(pa.array(match, mask=is_absent))
            erased |= is_absent & (layout.table in _OF_EVERY_STUDENT)
        result |= {name: other[name] for name in layout.columns}
    # An erasure that is under way has taken a student from some tables and not yet from others.
    rows = with_columns(first, result)
    yield rows.filter(~erased) if erased.any() else rows
