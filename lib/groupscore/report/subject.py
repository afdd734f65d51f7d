"""The run, and the cycle of it, that a report is about."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from groupscore.common.names import folded
from groupscore.data.item_results import with_result_names
from groupscore.data.published_items import PublishedItems
from groupscore.lake.runs import Run
from groupscore.lake.variables import Variable
from groupscore.report.parts import Item
from groupscore.study.item_status import FIELD
from groupscore.study.sections.results import Table
from groupscore.study.settings import Settings
from groupscore.tabulation.release import Release

Row = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    run: Run
    published: Release
    cycle: str = ""

    @property
    def settings(self) -> Settings:
        return self.published.settings

    @property
    def least(self) -> int:
        """The fewest students that a number may rest on."""
        return self.settings.reporting.min_students

    @property
    def noun(self) -> str:
        """As in 'each country'."""
        return self.published.nouns[0]

    @property
    def plural(self) -> str:
        return self.published.nouns[1]

    @cached_property
    def items(self) -> PublishedItems | None:
        return PublishedItems(self.published) if "calibrate" in self.run.stages else None

    def rows(self, stage: str, table: str, of_field_test: bool = False) -> list[Row]:
        """A stage's small table, or nothing if the run lacks it. Field-test items are given only when asked for."""
        record = self.run.stages.get(stage)
        if not (record and table in record.tables):
            return []
        rows = with_result_names(self.published.lake.small(table, record)).to_pylist()
        return [row for row in rows if (row.get("status") == FIELD) == of_field_test]

    def named(self, names: Iterable[str]) -> dict[str, Item]:
        """Items of this cycle, as a finding lists them."""
        return {name: Item(self.cycle, name) for name in names}

    def label(self, name: str | None, code: Any) -> str:
        """A value's label, or else the value after its variable's name. The code may have been stored as text."""
        label = self._labels.get((folded(name or ""), str(code)))
        return label or (f"{name} {code}" if name and str(code).isdigit() else str(code))

    @cached_property
    def _labels(self) -> dict[tuple[str, str], str]:
        variables = self.published.ingested.variables
        return {(folded(each.name), str(code)): label for each in variables for code, label in each.labels.items()}

    @cached_property
    def score(self) -> str | None:
        """The score of the headlines. A study with none may tabulate a variable, such as a state's scale score."""
        known = (self.published.known(table.score) for table in self.settings.tables if table.statistic == "mean")
        variables = (each.name for each in known if each and not each.is_text)
        return next(chain(self.published.headline_scores, variables), None)

    @cached_property
    def apart(self) -> list[str]:
        """The variables whose samples are independent, and have no overall result unless they are pooled."""
        samples = self.published.ingested.samples
        return list(samples[0].values) if self.published.design.independent and len(samples) > 1 else []

    @cached_property
    def places(self) -> list[str]:
        """The variables that tell its jurisdictions apart, if it has several."""
        variable = self.published.known(self.published.stated_design["jurisdiction"])
        return self.apart or ([variable.name] if variable and len(variable.levels or []) > 1 else [])

    @cached_property
    def reporting_groups(self) -> list[Variable]:
        return [each for each in self.published.reporting_groups if each.name not in self.places]

    def table(self, **keys: Any) -> Table:
        """A request for the headline score, within each independent sample."""
        by = list(dict.fromkeys([*self.apart, *keys.pop("by", [])]))
        return Table(**{"score": self.score} | keys, by=by)
