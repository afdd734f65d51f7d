"""What one published run offers to the explorer's readers."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from groupscore.analyses.export.codebook import with_text_values
from groupscore.common.errors import InputError, suggestion
from groupscore.common.names import folded
from groupscore.data.selection import Filter
from groupscore.data.study import OpenedStudy
from groupscore.explorer.levels import AVERAGE, Level, levels_of, merged, title_of
from groupscore.explorer.membership import Bits, Membership
from groupscore.explorer.populations import Populations
from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run
from groupscore.lake.variables import Variable
from groupscore.pipeline.cycles.links import TREND
from groupscore.tabulation.members import Members
from groupscore.tabulation.release import Release, has_few_levels, may_be_shown


class _OneRun(Lake):
    """A lake that stays at one run, so that every part of a page is from the same."""

    def __init__(self, whole: Lake, run: Run) -> None:
        super().__init__(whole.address, whole.engine)
        self._run = run

    def runs(self) -> list[Run]:
        return [self._run]

    def published(self) -> list[Run]:
        return [self._run]


class Catalogue:
    """`published` has each cycle, always with suppression; a study without cycles has one, whose name is empty.

    `variables` gives the titles of those in the `codebook`. `apart` are those that, beside the jurisdiction, cut
    independent samples. `members` are the jurisdictions in the `average`, if one is offered. `noun` and `plural` say
    what a jurisdiction is.
    """

    def __init__(
        self, study: OpenedStudy, lake: Lake, runs: list[Run], only: Collection[str], members: Sequence[Any]
    ) -> None:
        self.name, self.cycles, self.run = study.settings.name, study.cycles, _newest_whole(runs, study)
        self.lake = lake if lake.shows_one_run else _OneRun(lake, self.run)
        self.published = Release.of_cycles(study, self.lake, self.run)
        self.usual_cycle = study.settings.cycle if study.settings.cycle in self.published else [*self.published][-1]
        newest_first = [*self.published.values()][::-1]
        self.scores = list(dict.fromkeys(name for each in newest_first for name in each.headline_scores))

        design = self.published[self.usual_cycle].stated_design
        self.independent = bool(design["independent"])
        columns = [name for name in [design["jurisdiction"], *design["independent"]] if name]
        self._of_samples = set(map(folded, columns))
        cutting = {each.name: each for name in columns if (each := self._cutting(name))}
        self.jurisdiction, *self.apart = list(cutting) or [""]
        self.jurisdictions = self._levels_in_all(self.jurisdiction)
        self.noun, self.plural = self.published[self.usual_cycle].nouns
        self.all_jurisdictions = Level(None, "All, by population" if self.independent else "All jurisdictions together")
        self.members = self._members(members)
        self.average = self._average() if self.members else None
        self.codebook = self._offered(newest_first, only)
        self.variables = {each.name: title_of(each) for each in self.codebook}
        self.populations = Populations.of(self.published.values(), self._of_samples)
        self.latest_tables: dict[Hashable, Any] = {}
        self._memberships: dict[str, Membership] = {}

    @cached_property
    def searchable(self) -> list[Variable]:
        """The `codebook`, with the values of its text variables that a table may name."""
        return with_text_values(self.codebook, self.published.values())

    def membership(self, cycle: str) -> Membership:
        """Variables that fewer students lack come first, so their tables lose least."""
        if cycle not in self._memberships:
            names = dict.fromkeys([*self.variables, *self.populations.variables])
            offered = [each for name in names if (each := self.variable(cycle, name))]
            offered.sort(key=lambda each: -each.valid)
            jurisdiction = self.variable(cycle, self.jurisdiction)
            self._memberships[cycle] = Membership(self.published[cycle], offered, jurisdiction)
        return self._memberships[cycle]

    def students_of_jurisdictions(self, cycle: str) -> Bits | None:
        """Where that cycle's jurisdictions are shown for one population alone, its students."""
        population, conditions = self.populations.usual, []
        for name, levels in population.levels.items():
            if not (variable := self.variable(cycle, name)):
                return None
            conditions.append((variable, [each.code for each in levels_of(variable) if each in levels]))
        return self.membership(cycle).passing(Filter(conditions)) if conditions else None

    def variable(self, cycle: str, name: str) -> Variable | None:
        """The variable as that cycle has it, if it may be shown."""
        published = self.published[cycle]
        if not (variable := published.known(name)):
            return None
        if folded(name) not in self._of_samples:
            return variable if may_be_shown(variable, published.settings) else None
        found = {sample.values.get(variable.name) for sample in published.ingested.samples} - {None}
        return variable if variable.levels else replace(variable, levels=sorted(found))

    def title(self, name: str) -> str:
        return self.noun.capitalize() if name == self.jurisdiction else self.variables[name]

    @property
    def summaries(self) -> list[Level]:
        """What a jurisdiction can be set against, besides another. The usual one is first."""
        if not self.average:
            return [self.all_jurisdictions]
        return [self.average, self.all_jurisdictions]

    def with_members(self, places: Sequence[Level]) -> list[Level]:
        """The jurisdictions and the total that must be estimated for these places."""
        own = [place for place in places if place != self.average]
        return list(dict.fromkeys([*own, *self.members])) if self.average in places else own

    def usual_variable(self, without: Collection[str]) -> str | None:
        """One to start with: as in the report, or else the first that has few groups, and labels if any has."""
        known = [each for name in self.variables if (each := self.variable(self.usual_cycle, name))]
        few = sorted(filter(has_few_levels, known), key=lambda each: not each.labels)
        names = (each.name for each in [*self.published[self.usual_cycle].reporting_groups, *few])
        return next((name for name in names if name in self.variables and name not in [*self.apart, *without]), None)

    def _members(self, given: Sequence[Any]) -> list[Level]:
        if not given:
            return self.jurisdictions if self.independent else []
        if not self.jurisdiction:
            raise InputError("`members` are jurisdictions, such as countries, and this study has only one.")
        codes = Members.of(self.published[self.usual_cycle], self.jurisdiction, given).labels or {}
        return [each for each in self.jurisdictions if each.code in codes]

    def _average(self) -> Level:
        """Its code is the commands': a column of numbers cannot take a word."""
        code = "average" if isinstance(self.members[0].code, str) else None
        return Level(AVERAGE, f"Average of {len(self.members)} {self.plural}", code)

    def _cutting(self, name: str) -> Variable | None:
        return self.variable(self.usual_cycle, name) if len(self._levels_in_all(name)) > 1 else None

    def _levels_in_all(self, name: str) -> list[Level]:
        return merged(levels_of(each) for cycle in self.published if (each := self.variable(cycle, name)))

    def _offered(self, newest_first: list[Release], only: Collection[str]) -> list[Variable]:
        found: dict[str, Variable] = {}
        for published in newest_first:
            for each in published.ingested.variables:
                if each.name in self.apart or (may_be_shown(each, published.settings) and len(each.levels or []) > 1):
                    found.setdefault(folded(each.name), each)
        for name in (name for name in only if folded(name) not in found):
            known = suggestion(name, (each.name for each in found.values()))
            raise InputError(f"The explorer cannot offer '{name}': it is no background variable of few groups. {known}")
        wanted = set(map(folded, [*only, *self.apart])) if only else found.keys()
        return [each for key, each in found.items() if key in wanted]


def _newest_whole(runs: list[Run], study: OpenedStudy) -> Run:
    """A newer run that stopped at an earlier stage has no scores to show."""
    stage = "ingest" if study.settings.items is None else "condition"
    if study.cycles:
        stage = TREND
    return next((run for run in runs if stage in run.stages), runs[0])
