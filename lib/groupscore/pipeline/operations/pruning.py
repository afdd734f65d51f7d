"""Removes old runs, and the rows that no remaining run names."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import replace

from groupscore.common.errors import InputError
from groupscore.engine.protocol import Upkeep
from groupscore.lake.comments import TABLES, described
from groupscore.lake.lake import LEASE, Lake
from groupscore.lake.runs import PRUNED, UNPUBLISHED, Run, standing
from groupscore.lake.schemas import STUDENT_TABLES, student_table
from groupscore.pipeline.operations.history import list_runs
from groupscore.results.result import Result

log = logging.getLogger(__name__)

# A run that was killed may have written to these without leaving any record.
_SMALL_TABLES = [name for name in TABLES if name not in STUDENT_TABLES]


def prune(lake: Lake, keep: int, now: bool) -> Result:
    """`runs` is rewritten first, so a stage stops counting as finished before it loses a row."""
    if keep < 1:
        raise InputError("At least one run must be kept.")
    with lake.writing():
        if not (runs := lake.runs()):
            raise InputError(f"The lake {lake.address} has no runs to prune. Check `lake`.")
        published = standing(lake.own_runs())
        current = published[0].sequence if published else 0
        # Readers fall back on an older run for a stage that the newest did not reach.
        cycles = {cycle for run in published[:keep] for cycle in run.cycles}
        needed = {
            (cycle, stage): run
            for run in reversed(published)
            for cycle in cycles.intersection(run.cycles)
            for stage in run.cycle(cycle).stages
        }.values()
        kept = [*published[:keep], *needed, *filter(lake.may_be_anothers, published)]
        old = [run for run in lake.own_runs() if run.stages and run.sequence <= current and run not in kept]
        if old:
            remaining = (run for run in runs if run not in old or run.status != UNPUBLISHED)
            lake.rewrite_runs([_emptied(run) if run in old else run for run in remaining])
        for name, table in swept(lake, runs, now).items():
            log.info("prune: %s", name)
            lake.claim()
            table.vacuum(now)
        for name in ("runs", LEASE):
            if bookkeeping := lake.upkeep(name):
                bookkeeping.vacuum(False)
        count = sum(run.status != UNPUBLISHED for run in old)
        log.info("Runs pruned: %d.", count, extra={"event": "pruned", "runs": count})
        return list_runs(lake)


def swept(lake: Lake, earlier: list[Run], with_strays: bool) -> dict[str, Upkeep]:
    """The tables that these runs used, without the rows that no run names now. Runs share rows, so all are asked.

    A write killed before a table's first commit leaves files and no table; `with_strays` makes one, to vacuum. In a
    catalog the table comes before its files.
    """
    named: dict[str, set[str]] = defaultdict(set)
    for record in (record for run in lake.runs() for record in run.stages.values()):
        for name, fingerprints in record.tables.items():
            named[name].update(fingerprints)
    used = (name for run in earlier for record in run.stages.values() for name in record.tables)
    tables = {}
    for name in dict.fromkeys([*_SMALL_TABLES, *STUDENT_TABLES, *used]):
        if table := lake.upkeep(name):
            table.retain(sorted(named[name]))
        elif with_strays and name in STUDENT_TABLES and not lake.location(name).in_catalog:
            schema = described(name, student_table())
            lake.engine.write(lake.location(name), schema.empty_table(), schema, None)
            table = lake.upkeep(name)
        if table:
            tables[name] = table
    return tables


def _emptied(run: Run) -> Run:
    notes = {name: note for name, note in run.notes.items() if name != "inputs"}
    return replace(run, status=PRUNED, stages={}, notes=notes)
