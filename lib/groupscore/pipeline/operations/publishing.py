"""The end of a run: publish its stages, or say why not."""

from __future__ import annotations

import logging
from itertools import takewhile
from typing import Any

from groupscore.common.errors import GateError
from groupscore.common.version import VERSION
from groupscore.data.identity import other_sources
from groupscore.data.staleness import changed_settings
from groupscore.lake.lake import Lake
from groupscore.lake.runs import ERASURES, PUBLISHED, REFUSED, Run, delivery_of, of_cycle, standing
from groupscore.pipeline.operations.gates import Records, awaited_stage, failed_gates
from groupscore.study.sections.operations import Gates
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


def publish(
    lake: Lake,
    settings: Settings,
    stages: Records,
    inputs: dict[str, str],
    origin: dict[str, Any],
    cycles: dict[str, Settings],
) -> None:
    """An outcome that `runs` already records is not committed again. Each of the `cycles` must pass its own gates."""
    gates = {name: each.gates for name, each in cycles.items()}
    runs, fingerprints = lake.own_runs(), {name: record.fingerprint for name, record in stages.items()}
    published = standing(runs)

    def record(status: str, **notes: Any) -> Run:
        notes |= {"inputs": inputs, "origin": origin}
        return lake.record(status, lake.next_sequence(), settings.seed, stages, notes)

    current = next((run for run in published[:1] if run.cycles == list(gates)), None)
    unchanged = current is not None and fingerprints.items() <= current.fingerprints.items()
    since = [run for run in runs if run.sequence > max((each.sequence for each in published), default=0)]
    refused = [run for run in since if run.status == REFUSED and run.fingerprints == fingerprints]
    stays = f"Run {published[0].run} stays published." if published else "Nothing is published."
    if not unchanged and (withdrawn := _withdrawn_with(runs, fingerprints, inputs)):
        raise GateError(
            f"These inputs gave run {withdrawn}, which was rolled back. {stays} Correct the inputs, or publish it "
            f"again with `groupscore rollback --to {withdrawn}`."
        )
    if failed := _failed_in_any_cycle(lake, gates, stages, published):
        same = (run for run in refused if run.notes["gates"] == list(failed) and _describes(run, cycles, stages))
        run = next(same, None) or record(REFUSED, gates=list(failed))
        log.info("Refused run %s.", run.run, extra={"event": "refused", "run": run.run, "gates": list(failed)})
        findings = "".join(f"\n  gates.{gate}: {text}." for gate, text in failed.items())
        raise GateError(f"Run {run.run} failed its gates. {stays} Correct the inputs or the gates.{findings}")
    if current and unchanged and not refused and _describes(current, cycles, stages):
        log.info("Run %s is up to date.", current.run, extra={"event": "up_to_date", "run": current.run})
        return
    if stage := next(filter(None, (awaited_stage(each, of_cycle(name, stages)) for name, each in gates.items())), None):
        log.info("The gates need the %s stage, so only `run` publishes. %s", stage, stays, extra={"event": "held"})
        return
    run = record(PUBLISHED)
    log.info("Published run %s.", run.run, extra={"event": "published", "run": run.run})


def _describes(run: Run, cycles: dict[str, Settings], stages: Records) -> bool:
    """A moved file or a reworded setting may give the same stages. Readers accept them once a run has recorded it."""
    return not any(
        other_sources(run.cycle(name), each) or changed_settings(run.cycle(name), each, of_cycle(name, stages))
        for name, each in cycles.items()
    )


def _failed_in_any_cycle(lake: Lake, gates: dict[str, Gates], stages: Records, published: list[Run]) -> dict[str, str]:
    findings: dict[str, list[str]] = {}
    for name, of_this in gates.items():
        earlier = [run.cycle(name) for run in published if name in run.cycles]
        for gate, text in failed_gates(lake, of_this, of_cycle(name, stages), earlier).items():
            findings.setdefault(gate, []).append(f"in cycle {name}, {text}" if name else text)
    return {gate: "; ".join(texts) for gate, texts in findings.items()}


def _withdrawn_with(runs: list[Run], fingerprints: dict[str, str], inputs: dict[str, str]) -> str | None:
    """A run of these stages that a rollback withdrew. Tonight's refresh must not undo the rollback."""
    publications = (run for run in reversed(runs) if run.status == PUBLISHED or "restores" in run.notes)
    for rollback in takewhile(lambda run: "restores" in run.notes, publications):
        for name, withdrawn in rollback.notes["withdrawn"].items():
            same_but_for_erasures = withdrawn["delivery"] == delivery_of(inputs) != standing(runs)[0].delivery
            if same_but_for_erasures or fingerprints.items() <= withdrawn["stages"].items():
                return str(name)
            if any(_same_but_for_the_release(run, rollback, inputs) for run in runs if run.run == name):
                return str(name)
    return None


def _same_but_for_the_release(withdrawn: Run, restored: Run, inputs: dict[str, str]) -> bool:
    """Whether the files are still the withdrawn run's, and so is all that set it apart from the restored one.

    Another release has other fingerprints and further settings, so only what both list can be compared.
    """
    then, before = withdrawn.notes.get("inputs", {}), restored.notes.get("inputs", {})
    if withdrawn.package_version == VERSION or not then:
        return False
    apart = {name for name in then | before if then.get(name) != before.get(name)} - {ERASURES}
    files = {name for name in then | inputs if name.startswith("file ")}
    return bool(apart) and all(inputs.get(name) == then.get(name) for name in apart | files)
