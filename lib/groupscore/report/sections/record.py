"""Which run this is, and whether it is still the one to read."""

from __future__ import annotations

from groupscore.common.errors import listing
from groupscore.data.staleness import changed_settings
from groupscore.lake.lake import Lake
from groupscore.lake.runs import REFUSED, Run, standing
from groupscore.report.parts import Listing, Section, Urgency
from groupscore.report.subject import Subject


def record(lake: Lake, run: Run, subject: Subject) -> Section:
    section, settings, runs = Section("run", "About this run"), subject.settings, lake.own_runs()
    current = standing(runs)
    rows: list[list[object]] = [
        ["Run", run.run],
        ["Made", f"{run.time:%Y-%m-%d %H:%M} UTC, by groupscore {run.package_version} on the {run.engine} engine"],
        ["Seed", run.seed],
        ["Stages", ", ".join(subject.run.stages)],
    ]
    section.add(Listing("", [], rows, words=(0, 1)))
    if run.status == REFUSED:
        section.find(Urgency.ACT, "This run was never published", f"It failed the gates {listing(run.notes['gates'])}.")
    elif run.run not in (each.run for each in current):
        section.find(Urgency.ACT, "This run was withdrawn", "`groupscore runs STUDY` lists the runs that stand.")
    elif run.run != current[0].run:
        section.find(Urgency.REVIEW, "This is not the current run", f"Run {current[0].run} is newer.")
    elif refused := [each for each in runs if each.status == REFUSED and each.sequence > run.sequence]:
        gates = listing(refused[-1].notes["gates"])
        detail = f"Run {refused[-1].run} failed the gates {gates}, so these results are from before it."
        section.find(Urgency.ACT, "A newer run was refused", detail)
    if settings.items is not None and "condition" not in subject.run.stages:
        section.find(
            Urgency.REVIEW, "The run stopped before drawing plausible values", "`groupscore run STUDY` finishes it."
        )
    if settings.run is None and (changed := changed_settings(subject.run, settings, ["calibrate", "condition"])):
        detail = f"The run had other settings for {listing(changed)}. `groupscore run STUDY` applies the present ones."
        section.find(Urgency.REVIEW, "The study has changed since this run", detail)
    return section
