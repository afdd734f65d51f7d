"""A run as the explorer and the report show it to readers: always with suppression, and with the same first choices."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.data.selection import Filter
from groupscore.data.study import OpenedStudy
from groupscore.lake.cycle import CycleLake
from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run
from groupscore.lake.variables import BACKGROUND, Variable
from groupscore.study.scale_table import COMPOSITE, ScaleTable
from groupscore.study.sections.waves import in_wave
from groupscore.study.settings import Settings
from groupscore.tabulation.rounding import Rounding
from groupscore.tabulation.withholding import FEWEST_STUDENTS, suppressing

_MOST_REPORTING_LEVELS, _MOST_CATEGORIES, _MOST_UNLABELLED, _MOST_USUAL = 8, 60, 12, 6


class Release(Published):
    """One cycle of a run."""

    is_exact = False

    @classmethod
    def of_cycles(cls, study: OpenedStudy, lake: Lake, run: Run) -> dict[str, Release]:
        """Those that the study and the run both have. A study without cycles has one, whose name is empty."""
        releases = {}
        for name, settings in study.each_cycle.items():
            if name in run.cycles:
                own = (CycleLake(lake, name), run.cycle(name)) if name else (lake, run)
                releases[name] = cls.of_run(*own, suppressing(settings))
        if not releases:
            raise other_cycles(run)
        return releases

    def roundings(self, *scores: str) -> dict[str, Rounding]:
        """By score, with these among them. Those that are new take one pass together."""
        self._roundings.update(Rounding.of_scores(self, set(scores) - self._roundings.keys()))
        return self._roundings

    def rounding(self, score: str, statistic: str = "mean") -> Rounding:
        return self.roundings(score)[score].for_statistic(statistic)

    @cached_property
    def _roundings(self) -> dict[str, Rounding]:
        return {}

    @cached_property
    def headline_scores(self) -> list[str]:
        """All of them: the composites first, and then those that the study's tables use. The last wave's lead."""
        scores = {folded(name): name for name in self.scores}
        drawn = self.stages.get("condition")
        composites = ScaleTable.stored(drawn.details["scales"]).composites if drawn else {}
        wanted = map(folded, [COMPOSITE, *composites, *(table.score or "" for table in self.settings.tables), *scores])
        found = [scores[name] for name in dict.fromkeys(wanted) if name in scores]
        last_wave = tuple(in_wave("", wave) for wave in list(self.settings.waves)[-1:])
        return sorted(found, key=lambda name: not name.endswith(last_wave))

    @cached_property
    def reporting_groups(self) -> list[Variable]:
        """Those of the `reporting_variables` that have a few levels."""
        return [each for each in self.reporting_variables if has_few_levels(each)]

    @cached_property
    def reporting_variables(self) -> list[Variable]:
        return [*self._named_variables, *self.usual_variables]

    @cached_property
    def usual_variables(self) -> list[Variable]:
        """For a study that names none, as a plain file does: the programme's, or else the first that have labels."""
        if any(folded(each.name) not in self._of_samples for each in self._named_variables):
            return []
        preset, drawn = self.settings.programme, self.stages.get("condition")
        suitable = {
            folded(each.name): each
            for each in self.ingested.variables
            if has_few_levels(each) and may_be_shown(each, self.settings) and folded(each.name) not in self._of_samples
            if not drawn or each.name in drawn.details["variables"]
        }
        own = [suitable[name] for name in map(folded, preset.groups if preset else []) if name in suitable]
        return own or [each for each in suitable.values() if set(each.levels or []) <= set(each.labels)][:_MOST_USUAL]

    @cached_property
    def _of_samples(self) -> set[str]:
        design = self.stated_design
        return {folded(name or "") for name in (design["jurisdiction"], *design["independent"])}

    @cached_property
    def nouns(self) -> tuple[str, str]:
        """What readers call one jurisdiction, and several."""
        preset, design = self.settings.programme, self.stated_design
        place = design["jurisdiction"] or next(iter(design["independent"] or []), "")
        are_countries = preset and folded(place) in map(folded, preset.country)
        return ("country", "countries") if are_countries else ("jurisdiction", "jurisdictions")

    @cached_property
    def _named_variables(self) -> list[Variable]:
        """Those that the study tabulates, has as main effects, tests for DIF or labels; else all that it declares."""
        settings = self.settings
        names = [name for table in settings.tables for name in table.by]
        for term in settings.conditioning.main:
            names += [term, *(re.sub(r"^C\((.*)\)$", r"\1", factor.strip()) for factor in term.split(":"))]
        names += settings.quality.dif or []
        declared = [each for each in map(self.known, settings.variables) if each and each.role == BACKGROUND]
        if set(map(folded, names)) - self._of_samples:
            # Labels are for readers. Gaps by a variable that conditioning lacked would be too small.
            drawn = self.stages.get("condition")
            declared = [each for each in declared if each.labels]
            declared = [each for each in declared if not drawn or each.name in drawn.details["variables"]]
        names += [each.name for each in declared]
        return list({each.name: each for each in map(self.known, names) if each}.values())

    @cached_property
    def where_of_jurisdictions(self) -> dict[str, list[Any]]:
        """The `where` that all the study's tables by jurisdiction share, such as that of public schools.

        A jurisdiction's result for all students, less that for its public schools, is that of its few private ones.
        So the report and the explorer must give way to the same one of the two. Independent samples have no whole
        that could stand in for their results of all students.
        """
        place, wheres = folded(self.stated_design["jurisdiction"] or ""), dict[object, dict[str, list[Any]]]()
        for table in (table for table in self.settings.tables if place in map(folded, table.by)):
            where = {name: values for name, values in table.where.items() if folded(name) != place}
            if (conditions := self.shown_conditions(where)) is not None:
                wheres.setdefault(frozenset((each.name, frozenset(codes)) for each, codes in conditions), where)
        return wheres.popitem()[1] if len(wheres) == 1 and not self.design.independent else {}

    def shown_conditions(self, where: Mapping[str, Sequence[Any]]) -> list[tuple[Variable, list[Any]]] | None:
        """Each variable with its codes, if all are values that students have, of variables that may be shown."""
        if all(each and may_be_shown(each, self.settings) for each in map(self.known, where)):
            with contextlib.suppress(InputError):
                return Filter.of(where, self.ingested.variables).conditions
        return None

    def known(self, name: str | None) -> Variable | None:
        """The variable, if the run has it."""
        return self.variable(name, "to show") if name and name in self.ingested.variables else None


def has_few_levels(variable: Variable) -> bool:
    return 2 <= len(variable.levels or []) <= _MOST_REPORTING_LEVELS


def may_be_shown(variable: Variable, settings: Settings) -> bool:
    """Ids, weights and measurements have many values, or fractions, or a part in the design."""
    if not (variable.is_category or variable.is_whole):
        return False
    most = _MOST_CATEGORIES if variable.is_category else _MOST_UNLABELLED
    weights = settings.design.level_weights.columns.values() if settings.design.level_weights else ()
    return (
        variable.role == BACKGROUND
        and folded(variable.name) not in map(folded, weights)
        and 0 < len(variable.levels or []) <= min(most, variable.valid / FEWEST_STUDENTS)
    )


def other_cycles(run: Run) -> InputError:
    cycles = listing(run.cycles) or "none"
    return InputError(f"Run {run.run} has other cycles than the study: {cycles}. Run `groupscore run`.")
