"""Checks that a study's runs are whole. It writes nothing and takes no lease."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from groupscore.common.errors import GateError, InputError
from groupscore.engine.tables import values_of
from groupscore.lake.erased import Erased
from groupscore.lake.lake import Lake
from groupscore.lake.runs import PUBLISHED, REFUSED, Run, StageRecord, standing
from groupscore.lake.schemas import POSITION, STUDENT_TABLES
from groupscore.lake.soundness import Soundness
from groupscore.results.result import Result

_MEND = "`groupscore run` makes it again, or `run --force` if it then finds nothing to do."
_PRUNE = "Restore the files from a backup, or give the run up with `groupscore prune`."


def verify(lake: Lake, outdated: Callable[[], str | None]) -> Result:
    """`outdated` says why the run is out of date, and what to do. Every finding is in the one error."""
    try:
        runs = [run for run in lake.own_runs() if run.status in (PUBLISHED, REFUSED)]
        Erased.of(lake)
        soundness = Soundness(lake.reading, (record for run in runs for record in run.stages.values()), thorough=True)
    except InputError as error:
        raise GateError(f"The lake failed its check. {error}") from None
    lake.published()
    current = standing(runs)[0]
    findings = list(_damage(lake, soundness, runs, current))
    try:
        if reason := outdated():
            findings.append(f"Run {current.run} is out of date: {reason}")
    except InputError as error:
        findings.append(f"Run {current.run} cannot be compared with its inputs. {error}")
    if findings:
        raise GateError("".join(["The lake failed its check.", *(f"\n  {each}" for each in findings)]))
    return Result.of_rows(
        [
            {"run": current.run, "stage": stage, "table": table, "rows": soundness.rows(table, record)}
            for stage, record in current.stages.items()
            for table in record.tables
        ]
    )


def _damage(lake: Lake, soundness: Soundness, runs: list[Run], current: Run) -> Iterator[str]:
    """Runs share stages, and each stage is named once."""
    seen = set()
    for run in (current, *reversed(runs)):
        for record in run.stages.values():
            if record.fingerprint not in seen:
                seen.add(record.fingerprint)
                faults = list(soundness.faults(record, lake.has_erasures))
                for fault in faults or [*soundness.miscounts(lake, record), *_repeats(lake, record)]:
                    yield f"Run {run.run}: {fault}. {_MEND if run is current else _PRUNE}"


def _repeats(lake: Lake, record: StageRecord) -> Iterator[str]:
    """A backup that is appended to its table doubles the rows. In a small table, each has a position of its own."""
    for name, fingerprints in record.tables.items():
        rows = None if name in STUDENT_TABLES else lake.engine.fetch(lake.location(name), fingerprints)
        if rows and np.bincount(values_of(rows[POSITION])).max() > len(fingerprints):
            yield f"{name} has some rows twice"
