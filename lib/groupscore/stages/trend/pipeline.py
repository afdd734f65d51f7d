"""Runs the stages of every cycle whose inputs changed, and publishes them all in one commit."""

from __future__ import annotations

from functools import partial

from groupscore.common.errors import InputError
from groupscore.common.result import Result
from groupscore.lake.cycle import CycleLake
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import ERASURES, StageRecord, fingerprint_of, in_cycle, of_cycle
from groupscore.lake.variables import Variables
from groupscore.stages.analysis.published import Published
from groupscore.stages.calibrate import Calibrate
from groupscore.stages.condition.predictors import Predictors
from groupscore.stages.condition.stage import Condition
from groupscore.stages.ingest.item_counts import refuse_inestimable
from groupscore.stages.ingest.stage import Ingest
from groupscore.stages.operations.gates import check_gates
from groupscore.stages.operations.publishing import publish
from groupscore.stages.pipeline import STAGES
from groupscore.stages.quality.items.stage import Quality
from groupscore.stages.tables import Tables
from groupscore.stages.trend.calibrate import RESPONSES
from groupscore.stages.trend.ledger import Ledger, about
from groupscore.stages.trend.link_variance import TREND, linking_input
from groupscore.stages.trend.links import link_details
from groupscore.stages.trend.plan import Plan
from groupscore.stages.trend.scaling import ConditionOnBase, moments_of, scales_of, targets_of
from groupscore.study.cycles import Cycles, Era

_BRIDGE = "bridge"


def run_cycles(lake: Lake, cycles: Cycles, until: str, force: bool) -> Result:
    """As `run_stages`. Every cycle's files and settings are checked before anything is written."""
    plan, wanted = Plan(cycles), STAGES[: STAGES.index(until) + 1]
    if not plan.items and until in ("calibrate", "condition"):
        raise InputError(f"No cycle has `items`, so there is nothing to {until}. Add the item tables.")
    with lake.writing():
        latest = cycles.settings[cycles.names[-1]]
        ledger = Ledger(
            lake, latest, () if not force else [*STAGES, _BRIDGE, TREND] if until == STAGES[-1] else [until]
        )
        run = _Run(lake, plan, ledger)
        inputs = run.ingest()
        for era in plan.eras if "calibrate" in wanted else []:
            run.calibrate(era)
        for era in plan.eras if "condition" in wanted else []:
            run.condition(era)
        if "condition" in wanted:
            run.link()
        for name in plan.items if "quality" in wanted else []:
            run.quality(name)
        for name in cycles.names if "estimate" in wanted else []:
            run.estimate(name)
        publish(lake, latest, ledger.records, inputs, cycles.settings)
    return ledger.result()


class _Run:
    def __init__(self, lake: Lake, plan: Plan, ledger: Ledger) -> None:
        self._lake, self._plan, self._ledger, self._settings = lake, plan, ledger, plan.cycles.settings

    def ingest(self) -> dict[str, str]:
        """Gives the digests of the run's inputs."""
        lake, ledger = self._lake, self._ledger
        deliveries, checked, inputs = {}, {}, linking_input(self._plan.cycles)
        for name, settings in self._settings.items():
            with about(name):
                delivery = deliveries[name] = Ingest(settings, self._plan.items.get(name), lake)
                inputs |= {
                    key if key == ERASURES else in_cycle(name, key): each
                    for key, each in delivery.delivery.inputs().items()
                }
                if ledger.is_due("ingest", delivery.fingerprint):
                    if ledger.finished:
                        lake.claim()
                    checked[name] = delivery.check(self._plan.common_items(name))
                known = checked.get(name) or Ingested(lake, ledger.finished[delivery.fingerprint])
                self._check(name, known.variables, known.students)

        def write(name: str) -> StageRecord:
            return deliveries[name].write(lake, checked.pop(name))

        for name, delivery in deliveries.items():
            ledger.one("ingest", name, delivery.fingerprint, partial(write, name))
        lake.engine.release()
        return inputs

    def calibrate(self, era: Era) -> None:
        ingests = {name: self._ingested(name) for name in era.cycles}
        if together := self._plan.together.get(era.base):
            fingerprints = together.fingerprints({name: each.record for name, each in ingests.items()})
            self._ledger.together("calibrate", fingerprints, partial(together.run, ingests))
        else:
            stage, ingested = Calibrate(self._settings[era.base], self._plan.items[era.base]), ingests[era.base]
            with about(era.base):
                # The cycles that excused an unearned score when it was ingested may have left the study since.
                refuse_inestimable(
                    self._plan.items[era.base], ingested.lake.small("outcomes", ingested.record), RESPONSES
                )
            self._ledger.one(
                "calibrate", era.base, stage.fingerprint(ingested.record.fingerprint), partial(stage.run, ingested)
            )
        self._lake.engine.release()

    def condition(self, era: Era) -> None:
        """The base comes first, since its plausible values decide the scale constants."""
        targets = targets_of(self._bridge(era.base, era.bridged_to)) if era.bridged_to else {}
        scales = scales_of(self._condition(era.base, self._plan.base_stage(era, targets)))
        for name in era.cycles:
            if name != era.base:
                self._condition(name, ConditionOnBase(self._settings[name], self._plan.items[name], scales))

    def link(self) -> None:
        names, eras, records = list(self._settings), self._plan.linked, self._ledger.records
        variance_values = [self._settings[era.base].design.variance_values for era in eras]
        fingerprint = fingerprint_of(
            TREND, list(map(vars, eras)), [each.fingerprint for each in records.values()], variance_values
        )
        self._ledger.one(
            TREND,
            "",
            fingerprint,
            lambda: StageRecord(fingerprint, {}, link_details(names, eras, records, self._published)),
        )

    def quality(self, name: str) -> None:
        if self._settings[name].quality.enabled:
            stage, stages = Quality(self._settings[name]), self._stages(name)
            fingerprint = stage.fingerprint(stages["calibrate"].fingerprint)
            self._ledger.one("quality", name, fingerprint, partial(stage.run, CycleLake(self._lake, name), stages))
            self._lake.engine.release()

    def estimate(self, name: str) -> None:
        if self._settings[name].tables:
            stage, stages = Tables(self._settings[name], self._plan.scores[name]), self._stages(name)
            stages.pop("quality", None)
            fingerprint = stage.fingerprint([record.fingerprint for record in stages.values()])
            self._ledger.one("estimate", name, fingerprint, partial(stage.run, CycleLake(self._lake, name), stages))

    def _check(self, name: str, variables: Variables, students: int) -> None:
        settings = self._settings[name]
        check_gates(settings, variables)
        Tables(settings, self._plan.scores[name]).check(variables, students)
        if items := self._plan.items.get(name):
            Calibrate(settings, items).check(variables, students)
            Predictors.of(settings, variables, students)
            Quality(settings).check(variables, students)

    def _bridge(self, new: str, old: str) -> StageRecord:
        earlier = [record.fingerprint for record in self._stages(old).values()]
        fingerprint = fingerprint_of(_BRIDGE, earlier, self._settings[old].design.variance_values)
        return self._ledger.one(
            _BRIDGE,
            new,
            fingerprint,
            lambda: StageRecord(fingerprint, {}, {"moments": moments_of(self._published(old))}),
        )

    def _condition(self, name: str, stage: Condition) -> StageRecord:
        calibration = self._stages(name)["calibrate"]
        fingerprint = stage.fingerprint(calibration.fingerprint)
        record = self._ledger.one("condition", name, fingerprint, partial(stage.run, self._ingested(name), calibration))
        self._lake.engine.release()
        return record

    def _stages(self, name: str) -> dict[str, StageRecord]:
        return of_cycle(name, self._ledger.records)

    def _ingested(self, name: str) -> Ingested:
        return Ingested(CycleLake(self._lake, name), self._stages(name)["ingest"])

    def _published(self, name: str) -> Published:
        return Published(CycleLake(self._lake, name), self._stages(name), self._settings[name])
