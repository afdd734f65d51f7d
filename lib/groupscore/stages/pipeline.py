"""Runs the stages whose inputs changed, and publishes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from groupscore.common.errors import InputError
from groupscore.common.result import Result
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import UNPUBLISHED, StageRecord
from groupscore.stages.ingest.stage import Ingest
from groupscore.stages.operations.gates import check_gates
from groupscore.stages.operations.publishing import publish
from groupscore.study.item_table import ItemTable
from groupscore.study.sections.operations import Gates
from groupscore.study.settings import Settings

if TYPE_CHECKING:
    from groupscore.lake.variables import Variables

log = logging.getLogger(__name__)

STAGES = ("ingest", "calibrate", "condition", "quality", "estimate")
Records = dict[str, StageRecord]


@dataclass(frozen=True)
class _Step:
    """`check` refuses settings that do not suit the students' variables, before anything is written."""

    fingerprint: str
    check: Callable[[Variables, int], None]
    run: Callable[[Records], StageRecord]


def run_stages(lake: Lake, settings: Settings, until: str = STAGES[-1], force: bool = False) -> Result:
    """Run up to a stage. `force` repeats that stage, or for a whole run every stage."""
    items = None if settings.items is None else ItemTable.read(settings)
    if items is None and until in ("calibrate", "condition"):
        raise InputError(f"The study has no `items`, so there is nothing to {until}. Add the item table.")
    with lake.writing():
        ingest = Ingest(settings, items, lake)
        inputs = ingest.delivery.inputs()
        steps = _later_steps(lake, settings, items, ingest.fingerprint, until)
        runs = lake.runs()
        finished = {record.fingerprint: record for run in runs for record in run.stages.values()}
        fingerprints = {"ingest": ingest.fingerprint} | {name: step.fingerprint for name, step in steps.items()}
        due = [
            name for name, key in fingerprints.items() if key not in finished or (force and until in (name, STAGES[-1]))
        ]
        if due and runs:
            lake.claim()

        clock = time.perf_counter()
        checked = ingest.check() if "ingest" in due else None
        known = checked or Ingested(lake, finished[ingest.fingerprint])
        if due or settings.gates != Gates():
            check_gates(settings, known.variables)
        for step in steps.values() if due else []:
            step.check(known.variables, known.students)
        del known
        records: Records = {}
        seconds = dict.fromkeys(fingerprints, 0.0)
        for name, fingerprint in fingerprints.items():
            if name not in due:
                records[name] = finished[fingerprint]
                log.info("%s: skipped", name, extra={"event": "stage_skipped", "stage": name})
                continue
            records[name] = ingest.write(lake, checked) if name == "ingest" and checked else steps[name].run(records)
            checked = None
            lake.engine.release()
            if fingerprint not in finished:
                lake.record(UNPUBLISHED, lake.next_sequence(), settings.name, settings.seed, records)
            seconds[name], clock = time.perf_counter() - clock, time.perf_counter()
            event = {"event": "stage_finished", "stage": name, "seconds": round(seconds[name], 3)}
            log.info("%s: finished in %.1f s", name, seconds[name], extra=event)
        publish(lake, settings, records, inputs)
    columns: dict[str, Any] = {
        "stage": list(records),
        "status": ["ran" if name in due else "skipped" for name in records],
        "seconds": list(seconds.values()),
        "passes": [record.details.get("passes") for record in records.values()],
        "fingerprint": list(fingerprints.values()),
    }
    return Result(columns)


def _later_steps(lake: Lake, settings: Settings, items: ItemTable | None, ingest: str, until: str) -> dict[str, _Step]:
    """The steps after ingest, up to `until`. Each is imported only if it is wanted."""
    wanted, steps, scores = STAGES[: STAGES.index(until) + 1], {}, list(settings.scores)
    if items and "calibrate" in wanted:
        from groupscore.stages.calibrate import Calibrate

        calibrate = Calibrate(settings, items)
        steps["calibrate"] = _Step(
            calibrate.fingerprint(ingest), calibrate.check, lambda done: calibrate.run(Ingested(lake, done["ingest"]))
        )
    if items and "condition" in wanted:
        from groupscore.stages.condition.stage import Condition

        condition = Condition(settings, items)
        scores += condition.scores
        steps["condition"] = _Step(
            condition.fingerprint(steps["calibrate"].fingerprint),
            condition.check,
            lambda done: condition.run(Ingested(lake, done["ingest"]), done["calibrate"]),
        )
    if items and settings.quality.enabled and "quality" in wanted:
        from groupscore.stages.quality.items.stage import Quality

        quality = Quality(settings)
        steps["quality"] = _Step(
            quality.fingerprint(steps["calibrate"].fingerprint), quality.check, lambda done: quality.run(lake, done)
        )
    if settings.tables and "estimate" in wanted:
        from groupscore.stages.tables import Tables

        tables = Tables(settings, scores)
        earlier = [ingest, *(step.fingerprint for step in _scoring(steps).values())]
        steps["estimate"] = _Step(
            tables.fingerprint(earlier), tables.check, lambda done: tables.run(lake, _scoring(done))
        )
    return steps


def _scoring(stages: dict[str, Any]) -> dict[str, Any]:
    """The stages on which estimates rest."""
    return {name: stage for name, stage in stages.items() if name != "quality"}
