"""Follows a study's published run, and answers from it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import Any

from groupscore.data.study import OpenedStudy
from groupscore.explorer.answers import Answer
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.tabs import prepare
from groupscore.explorer.turns import Turns
from groupscore.explorer.view import View

_REMEMBERED = 16


class Source:
    def __init__(self, study: OpenedStudy, variables: Collection[str] = (), members: Sequence[Any] = ()) -> None:
        self._study, self._variables, self._members = study, variables, members
        self._lake, self._runs = study.whole_lake, study.whole_lake.published()
        self._catalogue = Catalogue(study, self._lake, self._runs, variables, members)
        self._answers: dict[tuple[Catalogue, View], Answer] = {}
        self._following, self._remembering, self._turns = threading.Lock(), threading.Lock(), Turns()

    def catalogue(self) -> Catalogue:
        """That of the run which is published now."""
        with self._following:
            if (runs := self._lake.published()) != self._runs:
                # A new run may have come with other settings.
                study = self._study.reopen() if self._study.reopen else self._study
                self._catalogue = Catalogue(study, self._lake, runs, self._variables, self._members)
                self._runs = runs
            return self._catalogue

    def answer(self, catalogue: Catalogue, view: View) -> Answer:
        """A refusal, or an answer that is remembered, does not wait its turn."""
        answer, work = prepare(catalogue, view)
        if known := self._answers.get((catalogue, view)):
            return known
        with self._turns.take(slow=view.measure.has_own_passes or view.tab == "trend"):
            if known := self._answers.get((catalogue, view)):
                return known
            work()
            with self._remembering:
                self._answers[catalogue, view] = answer
                if len(self._answers) > _REMEMBERED:
                    del self._answers[next(iter(self._answers))]
        return answer
