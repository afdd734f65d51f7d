"""The settings that shape the results, with their defaults filled in."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from groupscore.data.staleness import changed_settings
from groupscore.lake.runs import Run
from groupscore.pipeline.cycles.links import linking_input
from groupscore.report.parts import Listing
from groupscore.report.subject import Subject
from groupscore.study.cycles import Cycles
from groupscore.study.dependencies import plain_settings, stages_of

# No paths, labels or selections by id: the report is passed around.
_SHOWN = (
    *("preset", "seed", "design", "weighting", "combine", "derive", "indices", "ratings", "panel", "scoring"),
    *("calibration", "conditioning", "reporting_scales", "scores", "levels", "reporting"),
)
_HIDDEN, _LONGEST = ("reporting.suppress",), 400
_OF_A_RUN = ("ingest", "calibrate", "condition")
_TREND = "trend"


@dataclass(frozen=True)
class Used:
    """A run keeps only digests of its settings. So the study's are told, but for those that have `changed` since."""

    subject: Subject
    cycles: Cycles | None
    changed: list[str]

    @classmethod
    def of(cls, subject: Subject, whole: Run, cycles: Cycles | None) -> Used:
        changed = changed_settings(subject.run, subject.settings, _OF_A_RUN)
        if cycles and _TREND in whole.stages and not linking_input(cycles).items() <= whole.notes["inputs"].items():
            changed.append(_TREND)
        return cls(subject, cycles, changed)

    def holds(self, *keys: str) -> bool:
        """Whether the run had the present values of these keys, or sections."""
        return not any(
            f"{each}.".startswith(f"{key}.") or key.startswith(f"{each}.") for each in self.changed for key in keys
        )

    def listing(self) -> Listing:
        rows = [
            [key, _text(value) if self.holds(key) else "the run had another value"] for key, value in self._values()
        ]
        note = "With the defaults filled in. The minimums under `reporting` are those that this report applies."
        return Listing("Settings", ["Key", "Value"], rows, note, (0, 1))

    def _values(self) -> Iterator[tuple[str, Any]]:
        settings, stages = self.subject.settings, self.subject.run.stages
        values = plain_settings(settings)
        if "condition" in stages:
            values["conditioning.shape"] = settings.conditioning.chosen_shape
            values["conditioning.selection"] = settings.conditioning.chosen_selection
        for section in _SHOWN:
            for key, value in values.items():
                needs = set(stages_of(key, settings)) & set(_OF_A_RUN)
                is_used = (
                    key.partition(".")[0] == section and key not in _HIDDEN and (not needs or needs & stages.keys())
                )
                if is_used and ((stated := _stated(value)) is not None or key in self.changed):
                    yield key, stated
        if self.cycles:
            unused = set() if self.cycles.eras() else {"drift"}
            for name, value in self.cycles.trend.model_dump(exclude=unused).items():
                if (stated := _stated(value)) is not None:
                    yield f"{_TREND}.{name}", stated


def _stated(value: Any) -> Any:
    """Without what is empty, and without a margin's totals, which may be many and small."""
    if isinstance(value, dict):
        kept = {key: _stated(each) for key, each in value.items() if key != "totals"}
        return {key: each for key, each in kept.items() if each is not None} or None
    if isinstance(value, list):
        return list(map(_stated, value)) or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value == "" else value


def _text(value: Any) -> str:
    """As the study file would have it."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf)
    text = text.strip()[1:-1]
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
