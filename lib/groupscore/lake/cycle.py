"""One cycle of a lake that holds several."""

from __future__ import annotations

from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run


class CycleLake(Lake):
    """Its runs show that cycle's stages under their plain names, so stages and readers need not know of cycles.

    The lease and the rows of `runs` stay the whole lake's.
    """

    def __init__(self, whole: Lake, cycle: str) -> None:
        super().__init__(whole.address, whole.engine, whole._chosen, study=whole.study)
        self._whole, self._cycle, self._small_tables = whole, cycle, whole._small_tables
        self._whole_stages = whole._whole_stages

    def runs(self) -> list[Run]:
        return [run.cycle(self._cycle) for run in self._whole.runs()]

    def own_runs(self) -> list[Run]:
        return [run.cycle(self._cycle) for run in self._whole.own_runs()]

    def published(self) -> list[Run]:
        return [run.cycle(self._cycle) for run in self._whole.published()]

    @property
    def writer(self) -> str | None:
        return self._whole.writer

    def claim(self, afresh: bool = False) -> None:
        self._whole.claim(afresh)
