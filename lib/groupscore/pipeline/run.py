"""Runs the stages whose inputs changed, and publishes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from groupscore.common.errors import listing
from groupscore.common.progress import counting
from groupscore.common.version import VERSION
from groupscore.data.identity import StudyLake
from groupscore.engine.activity import working_on
from groupscore.lake.cycle import CycleLake
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import ERASURES, StageRecord, in_cycle, of_cycle, standing
from groupscore.lake.views import define_views
from groupscore.pipeline.indices.plan import refuse_separate_fits
from groupscore.pipeline.ingest.stage import Ingest
from groupscore.pipeline.ledger import Ledger, StageDueError, about
from groupscore.pipeline.operations.gates import check_gates, require_history
from groupscore.pipeline.operations.publishing import publish
from groupscore.pipeline.stage import Stage
from groupscore.results.result import Result
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings


class Pipeline:
    """Settings and item tables are by cycle. A study without `cycles` has one, whose name is empty."""

    def __init__(
        self,
        lake: StudyLake,
        settings: dict[str, Settings],
        items: dict[str, ItemTable],
        stages: Sequence[type[Stage]],
        is_forced: Callable[[str], bool],
    ) -> None:
        self._lake, self._settings, self._items, self._wanted = lake, settings, items, stages
        self._latest = [*settings.values()][-1]
        self._ledger = Ledger(lake, self._latest, is_forced)
        self._planned: dict[str, dict[str, Stage]] = {}
        self._inputs: dict[str, str] = {}

    def run(self) -> Result:
        origin = self._lake.origin()
        refuse_separate_fits(self._settings)
        with self._lake.writing(mending=True):
            require_history(self._lake, self._settings)
            inputs = self._run_stages()
            publish(self._lake, self._latest, self._ledger.records, inputs, origin, self._settings)
            define_views(self._lake)
        return self._ledger.result()

    def outdated(self) -> str | None:
        """Why `run` would publish anew, if it would. This hashes the inputs, and writes nothing."""
        self._ledger.only_asks, current = True, standing(self._lake.own_runs())[0]
        try:
            self._run_stages()
        except StageDueError as due:
            then = current.notes.get("inputs", {})
            changed = [name for name, digest in self._inputs.items() if then.get(name) != digest]
            changed = [f"groupscore {VERSION}"] if current.package_version != VERSION else changed
            return (
                f"the {due} stage is due" + (f", for {listing(changed)}" if changed else "") + ". Use `groupscore run`."
            )
        finally:
            self._lake.engine.release()
        if all(current.fingerprints.get(name) == each.fingerprint for name, each in self._ledger.records.items()):
            return None
        return (
            "the present inputs gave another run, which was refused, rolled back or not finished. `groupscore run` "
            "publishes it, or says what stands in the way."
        )

    def _run_stages(self) -> dict[str, str]:
        with counting(1 + len(self._wanted)) as stages:
            inputs = self._ingest()
            stages.done += 1
            for stage in stages.each(self._wanted):
                self._run_in_each_cycle(stage.name)
        return inputs

    def _ingest(self) -> dict[str, str]:
        """Every cycle's files and settings are checked before anything is written. Gives the inputs' digests."""
        lake, ledger = self._lake, self._ledger
        stages, checked, inputs = {}, {}, self._inputs
        for name, settings in self._settings.items():
            with about(name), working_on(in_cycle(name, "ingest")):
                stage = stages[name] = Ingest(settings, self._items.get(name), lake)
                digests = stage.delivery.inputs()
                inputs |= {key if key == ERASURES else in_cycle(name, key): each for key, each in digests.items()}
                self._planned[name] = self._plan_stages(name)
                if ledger.is_due("ingest", stage.fingerprint):
                    if ledger.finished:
                        lake.claim()
                    checked[name] = stage.check(self._common_items(name))
                known = checked.get(name) or Ingested(lake, ledger.finished[stage.fingerprint])
                check_gates(settings, known.variables)
                for later in self._planned[name].values():
                    later.check(known.variables, known.students)
                del known

        def write(name: str) -> StageRecord:
            return stages[name].write(lake, checked.pop(name))

        for name, stage in stages.items():
            ledger.one("ingest", name, stage.fingerprint, partial(write, name))
        lake.engine.release()
        return inputs

    def _plan_stages(self, cycle: str) -> dict[str, Stage]:
        """The wanted stages that have something to do in this cycle."""
        settings, planned = self._settings[cycle], dict[str, Stage]()
        for wanted in self._wanted:
            scores = [*settings.scores, *(score for earlier in planned.values() for score in earlier.scores)]
            if stage := self._stage_of(wanted, cycle, scores):
                planned[stage.name] = stage
        return planned

    def _stage_of(self, wanted: type[Stage], cycle: str, scores: list[str]) -> Stage | None:
        return wanted.of(self._settings[cycle], self._items.get(cycle), scores)

    def _run_in_each_cycle(self, name: str) -> None:
        for cycle, planned in self._planned.items():
            if name in planned:
                self._run(planned[name], cycle)

    def _run(self, stage: Stage, cycle: str) -> StageRecord:
        earlier = self._stages(cycle)
        run = partial(stage.run, self._lake_of(cycle), earlier)
        record = self._ledger.one(stage.name, cycle, stage.fingerprint(earlier), run)
        self._lake.engine.release()
        return record

    def _common_items(self, name: str) -> Collection[str]:
        """The folded names of the items that cycles calibrated with this one have."""
        return ()

    def _lake_of(self, name: str) -> Lake:
        return CycleLake(self._lake, name) if name else self._lake

    def _stages(self, name: str) -> dict[str, StageRecord]:
        return of_cycle(name, self._ledger.records)

    def _ingested(self, name: str) -> Ingested:
        return Ingested(self._lake_of(name), self._stages(name)["ingest"])
