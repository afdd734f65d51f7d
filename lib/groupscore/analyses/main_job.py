"""The stages of a run, in order. The last two are analyses, so the list stands above the pipeline that runs it."""

from __future__ import annotations

from collections.abc import Iterator

from groupscore.analyses.items.field_stage import FieldTest
from groupscore.common.errors import InputError
from groupscore.data.identity import StudyLake
from groupscore.pipeline.run import Pipeline
from groupscore.pipeline.stage import Stage
from groupscore.results.result import Result
from groupscore.study.cycles import Cycles
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings


def run_stages(lake: StudyLake, study: Settings | Cycles, until: str | None = None, force: bool = False) -> Result:
    """Run up to a stage, or all of them, and publish. `force` repeats that stage, or for a whole run every stage."""
    return pipeline_of(lake, study, until, force).run()


def pipeline_of(lake: StudyLake, study: Settings | Cycles, until: str | None = None, force: bool = False) -> Pipeline:
    each_cycle = study.settings.values() if isinstance(study, Cycles) else [study]
    has_items = any(settings.items is not None for settings in each_cycle)
    if not has_items and until in ("calibrate", "condition"):
        raise InputError(f"The study has no `items`, so there is nothing to {until}. Add the item table.")
    stages: list[type[Stage]] = []
    asked = [until, FieldTest.name] if until == "calibrate" else [until]
    for stage in _after_ingest(has_items) if until != "ingest" else ():
        stages.append(stage)
        if stage.name == asked[-1]:
            break

    def is_forced(name: str) -> bool:
        return force and (until is None or name in asked)

    if isinstance(study, Cycles):
        from groupscore.pipeline.cycles.pipeline import CyclePipeline

        return CyclePipeline(lake, study, stages, is_forced)
    items = {"": ItemTable.read(study)} if has_items else {}
    if study.waves:
        from groupscore.pipeline.waves.pipeline import WavePipeline

        return WavePipeline(lake, {"": study}, items, stages, is_forced)
    return Pipeline(lake, {"": study}, items, stages, is_forced)


def _after_ingest(has_items: bool) -> Iterator[type[Stage]]:
    """Each is imported when it is reached, so that a short command starts sooner."""
    if has_items:
        from groupscore.pipeline.calibrate import Calibrate

        yield Calibrate
        yield FieldTest
        from groupscore.pipeline.condition.stage import Condition

        yield Condition
        from groupscore.analyses.items.stage import Quality

        yield Quality
    from groupscore.analyses.estimates.stage import Tables

    yield Tables
