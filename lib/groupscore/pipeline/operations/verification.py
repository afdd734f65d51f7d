"""Checks that a study's runs are whole. It writes nothing and takes no lease."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from groupscore.common.errors import GateError, InputError
from groupscore.lake.erased import Erased
from groupscore.lake.lake import Lake
from groupscore.lake.runs import PUBLISHED, REFUSED, Run, standing
from groupscore.lake.soundness import Soundness
from groupscore.results.result import Result

_MEND = "`groupscore run` makes it again, or `run --force` if it then finds nothing to do."
_PRUNE = "Restore the files from a backup, or give the run up with `groupscore prune`."


def verify(lake: Lake, outdated: Callable[[], str | None]) -> Result:
    """`outdated` says why the next run would have work to do. Every finding is in the one error."""
    try:
        runs = [run for run in lake.own_runs() if run.status in (PUBLISHED, REFUSED)]
        Erased.of(lake)
    except InputError as error:
        raise GateError(f"The lake failed its check. {error}") from None
    lake.published()
    current = standing(runs)[0]
    soundness = Soundness(lake.reading, (record for run in runs for record in run.stages.values()), thorough=True)
    findings = list(_damage(lake, soundness, runs, current))
    try:
        if reason := outdated():
            findings.append(f"Run {current.run} is out of date: {reason}. Use `groupscore run`.")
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
                for fault in soundness.faults(record, lake.has_erasures):
                    yield f"Run {run.run}: {fault}. {_MEND if run is current else _PRUNE}"
