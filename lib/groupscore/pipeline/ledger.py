"""The stages of a run: which are finished, and how each went."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from functools import cached_property

from groupscore.common.errors import GroupscoreError
from groupscore.engine.activity import working_on
from groupscore.lake.lake import Lake
from groupscore.lake.runs import UNPUBLISHED, StageRecord, in_cycle
from groupscore.results.result import Result
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


class StageDueError(Exception):
    """Stops a run that only asks what is to be done, at the stage that it names."""


class Ledger:
    """`records` holds the run's stages so far, named by `in_cycle`.

    A finished stage runs again if it `is_forced`, or has lost rows.
    """

    only_asks = False

    def __init__(self, lake: Lake, settings: Settings, is_forced: Callable[[str], bool]) -> None:
        self._lake, self._settings, self._is_forced = lake, settings, is_forced
        self.records: dict[str, StageRecord] = {}
        self._rows: list[dict[str, object]] = []
        self._clock = time.perf_counter()

    @cached_property
    def finished(self) -> dict[str, StageRecord]:
        """By fingerprint, as they stood before this run."""
        return {record.fingerprint: record for run in self._lake.runs() for record in run.stages.values()}

    def is_due(self, stage: str, fingerprint: str) -> bool:
        if self.only_asks:
            if fingerprint not in self.finished:
                raise StageDueError(stage)
            return False
        is_finished = fingerprint in self.finished and not self._is_forced(stage)
        return not (is_finished and self._lake.is_whole(self.finished[fingerprint]))

    def one(self, stage: str, cycle: str, fingerprint: str, run: Callable[[], StageRecord]) -> StageRecord:
        """Run a stage of one cycle, unless it is finished."""
        with about(cycle):
            self.together(stage, {cycle: fingerprint}, lambda: {cycle: run()})
        return self.records[in_cycle(cycle, stage)]

    def together(self, stage: str, fingerprints: dict[str, str], run: Callable[[], dict[str, StageRecord]]) -> None:
        """Run a stage that gives several cycles their records, unless all are finished."""
        lake, due = self._lake, any(self.is_due(stage, each) for each in fingerprints.values())
        if due:
            lake.claim()
        with working_on(in_cycle(" ".join(fingerprints), stage)):
            made = run() if due else {cycle: self.finished[each] for cycle, each in fingerprints.items()}
        self.records |= {in_cycle(cycle, stage): record for cycle, record in made.items()}
        if not self.finished.keys() >= set(fingerprints.values()):
            lake.record(UNPUBLISHED, lake.next_sequence(), self._settings.seed, self.records)
        seconds = (time.perf_counter() - self._clock) / len(made) if due else 0.0
        self._clock = time.perf_counter()
        for cycle, record in () if self.only_asks else made.items():
            status, passes = "ran" if due else "skipped", record.details.get("passes")
            named = {"cycle": cycle} if cycle else {}
            row = {"stage": stage, "status": status, "seconds": seconds, "passes": passes}
            self._rows.append(named | row | {"fingerprint": record.fingerprint})
            event = {"event": "stage_finished", "seconds": round(seconds, 3)} if due else {"event": "stage_skipped"}
            outcome = f"finished in {seconds:.1f} s" if due else status
            log.info("%s: %s", in_cycle(cycle, stage), outcome, extra=event | {"stage": stage} | named)

    def result(self) -> Result:
        return Result.of_rows(self._rows)


@contextlib.contextmanager
def about(cycle: str) -> Iterator[None]:
    """Name the cycle in any error."""
    try:
        yield
    except GroupscoreError as error:
        if not cycle:
            raise
        raise type(error)(f"Cycle {cycle}: {error}") from None
