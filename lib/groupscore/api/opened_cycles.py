"""The files of several cycles, each opened by itself, and the trend between them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from groupscore.api.commands import NEED_A_STUDY_FILE
from groupscore.api.study import Study
from groupscore.common.errors import InputError
from groupscore.data.study import OpenedStudy
from groupscore.study.cycles import Cycles, in_order
from groupscore.study.loading import validated
from groupscore.study.sections.trend import Trend


def not_for_cycles(command: str, latest: str | None = None) -> InputError:
    """Why a command other than `trend` refuses each cycle's file. Only Python has a `latest` to choose."""
    study_file = "a study file with `cycles`, as in cycles: {2015: a.yaml, 2018: b.yaml}"
    if command in NEED_A_STUDY_FILE:
        return InputError(f"{command} needs {study_file}. `groupscore init` drafts each cycle's.")
    chosen = f", or choose it, as in .cycle({latest!r}).{command}(...)" if latest else ""
    more = f" To show the change too, write {study_file}." if command in ("report", "explore") else ""
    return InputError(
        f"{command} reads one cycle, and only trend takes a file for each. Give one cycle's file alone{chosen}.{more}"
    )


class OpenedCycles(Study):
    """The files come with their scores, so there is nothing to link, and each keeps a copy of its own."""

    def __init__(self, studies: Mapping[str, Study], trend: Mapping[str, Any]) -> None:
        self._studies = {name: studies[name] for name in in_order(dict(studies), "open")}
        if set(trend) - {"link_error"}:
            raise InputError("Opened files are on their scale already, so of `trend` they take only `link_error`.")
        self._trend = validated(Trend, dict(trend), "open: trend")
        if any(study.settings.items is not None for study in studies.values()):
            raise InputError("Cycles with `items` are calibrated together, which needs a study file with `cycles`.")
        for name, study in studies.items():
            study.opened_as = name
        self._take_settings()

    def _take_settings(self) -> None:
        self.cycles = Cycles({name: study.settings for name, study in self._studies.items()}, self._trend, None)
        *_, latest = self._studies.values()
        self.settings, self.engine = latest.settings, latest.engine

    def cycle(self, name: str | int) -> Any:
        return self._studies[self.required_cycles.find(name, "to read")]

    def opened_cycles(self) -> Mapping[str, OpenedStudy]:
        return self._studies

    @contextlib.contextmanager
    def ready_for(self, command: str, request: BaseModel) -> Iterator[None]:
        if command != "trend":
            raise not_for_cycles(command, self.required_cycles.names[-1])
        with contextlib.ExitStack() as held:
            for study in self._studies.values():
                held.enter_context(study.ready_for("estimate", request))
            self._take_settings()
            yield
