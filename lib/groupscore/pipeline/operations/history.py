"""Lists runs, compares two, and rolls back."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from groupscore.common.errors import InputError, listing
from groupscore.lake.erased import Erased
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import PUBLISHED, REFUSED, UNPUBLISHED, Run, find_run, standing
from groupscore.lake.views import define_views
from groupscore.pipeline.operations.changes import INPUT_COLUMNS, MOVE_COLUMNS, changed_inputs, largest_first, moves
from groupscore.results.result import Result

log = logging.getLogger(__name__)

_RUN_COLUMNS = ("run", "time", "status", "stage", "students", "engine", "package_version", "note")


def list_runs(lake: Lake) -> Result:
    """Every run that was published or refused, oldest first."""
    runs, erasures = lake.own_runs(), set(Erased.of(lake).rows["time"].to_pylist())
    published = [run.run for run in standing(runs)]

    def row(run: Run) -> dict[str, Any]:
        status = "withdrawn" if run.status == PUBLISHED and run.run not in published else run.status
        notes: list[Any] = [
            "restores" in run.notes and f"restores {run.notes['restores']}",
            "gates" in run.notes and f"failed {listing(run.notes['gates'])}",
            run.stages and any(time > run.time for time in erasures) and "made before an erasure",
        ]
        return vars(run) | {
            "time": run.time.replace(microsecond=0),
            "status": "current" if [run.run] == published[:1] else status,
            "stage": next(reversed(run.stages), "").rpartition(": ")[2] or None,
            "students": sum(Ingested(lake, each).students for each in run.in_each_cycle("ingest").values()) or None,
            "note": "; ".join(filter(None, notes)),
        }

    return _table([row(run) for run in runs if run.status != UNPUBLISHED], _RUN_COLUMNS)


def diff(lake: Lake, before: str | None, after: str | None, inputs: bool) -> Result:
    runs = lake.own_runs()
    later = lake.published()[0] if after is None else find_run(runs, after)
    earlier = _published_before(runs, later) if before is None else find_run(runs, before)
    changed = changed_inputs(earlier, later)
    names = listing(row["input"] for row in changed)
    log.info("From run %s to run %s. Inputs that differ: %s.", earlier.run, later.run, names or "none")
    if inputs:
        return _table(changed, INPUT_COLUMNS)
    before_tables, after_tables = (run.in_each_cycle("estimate") for run in (earlier, later))
    if not (cycles := list(after_tables | before_tables)):
        raise InputError("Neither run has estimates to compare. Add `tables` to the study, or ask for --show inputs.")
    rows = [
        {"cycle": cycle} | row
        for cycle in cycles
        for row in moves(lake, before_tables.get(cycle), after_tables.get(cycle))
    ]
    return _table(largest_first(rows), ("cycle", *MOVE_COLUMNS) if any(cycles) else MOVE_COLUMNS)


def rollback(lake: Lake, to: str | None) -> Result:
    """Publish an earlier run's stages anew, and withdraw the runs since. Nothing is copied or removed."""
    with lake.writing():
        runs, current = lake.own_runs(), lake.published()[0]
        published = standing(runs)
        others = [run for run in published if run.fingerprints != current.fingerprints]
        if to is None and not others:
            raise InputError(f"There is no run before {current.run} to roll back to.")
        target = others[0] if to is None else find_run(runs, to)
        if target.status == REFUSED:
            raise InputError(f"Run {target.run} failed a gate. To publish it, relax the gate with --set and run again.")
        if target.fingerprints == current.fingerprints:
            log.info("Run %s already has those results.", current.run)
        else:
            since = [
                run for run in published if run.sequence > target.sequence and run.fingerprints != target.fingerprints
            ]
            notes = {
                "inputs": target.notes.get("inputs", {}),
                "origin": target.notes.get("origin", {}),
                "restores": target.run,
                "withdrawn": {run.run: {"stages": run.fingerprints, "delivery": run.delivery} for run in since},
            }
            run = lake.record(PUBLISHED, lake.next_sequence(), target.seed, target.stages, notes)
            log.info(
                "Published run %s, a copy of %s.", run.run, target.run, extra={"event": "published", "run": run.run}
            )
            define_views(lake)
        return list_runs(lake)


def _published_before(runs: list[Run], later: Run) -> Run:
    """The run that readers saw before that one, passing over any that stopped short of its estimates."""
    earlier = [run for run in runs if run.status == PUBLISHED and run.sequence < later.sequence]
    if not earlier:
        raise InputError(f"There is no published run before {later.run} to compare it with.")
    with_tables = [run for run in earlier if run.in_each_cycle("estimate") and later.in_each_cycle("estimate")]
    return max(with_tables or earlier, key=lambda run: run.sequence)


def _table(rows: list[dict[str, Any]], columns: Sequence[str]) -> Result:
    return Result({name: [row[name] for row in rows] for name in columns})
