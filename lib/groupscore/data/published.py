"""A published run, as analyses read it."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from groupscore.common.errors import InputError, suggestion
from groupscore.common.names import folded
from groupscore.data.cells import READ_TOGETHER, Cells, with_levels
from groupscore.data.computed import inputs, require_fixed, with_computed
from groupscore.data.imputed import Imputed, imputed_variables, scores_given, with_imputations
from groupscore.data.selection import Selection
from groupscore.data.source import ResponseColumns, Source
from groupscore.data.staleness import require_current
from groupscore.data.students import GIVEN_TO_IMPUTATION, Outcome
from groupscore.data.study import OpenedStudy
from groupscore.data.support import SupportRules
from groupscore.data.unique_items import UniqueItems
from groupscore.engine.protocol import Dataset
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake, Wanted
from groupscore.lake.runs import Run, StageRecord
from groupscore.lake.schemas import FAIR_SCORES, column_for
from groupscore.lake.variables import ROLE, Variable
from groupscore.study.families import value_numbers
from groupscore.study.scale_table import ScaleTable
from groupscore.study.settings import Settings
from groupscore.survey.variance import Replication

log = logging.getLogger(__name__)


class Published(Source):
    """The stages of one run. The design is the run's; `variance_values`, levels and reporting are the study's."""

    name = "the study"
    is_exact = True
    """Whether numbers leave as they are. Beside a rounded or perturbed one, a flag may hold no number."""

    def __init__(self, lake: Lake, stages: dict[str, StageRecord], settings: Settings) -> None:
        self.lake, self.stages, self.settings = lake, stages, settings
        self.ingested = Ingested(lake, stages["ingest"])
        self.stated_design = self.ingested.details["design"]
        self.set_aside: dict[str, int] = self.ingested.details.get("left_out", {})
        multipliers = np.array(self.ingested.details["multipliers"], float)
        self.design = Replication(
            self.stated_design["method"],
            multipliers,
            samples=len(self.ingested.samples),
            independent=bool(self.stated_design["independent"]),
            first_value_only=settings.design.variance_values == "first",
        )
        self.engine = lake.engine
        self.decided_by_responses: dict[tuple[str, str], bool] = {}
        self.weighted = bool(
            self.stated_design["weight"] or self.design.count or settings.weighting or settings.attrition
        )

    @classmethod
    def of(cls, study: OpenedStudy, stage: str = "ingest", scores: Collection[str] = ()) -> Published:
        """The run that a study's commands read. See `latest`."""
        with study.whole_lake.one_look():
            study.last_read = published = cls.latest(study.lake, study.settings, stage, scores)
        return published

    @classmethod
    def latest(cls, lake: Lake, settings: Settings, stage: str = "ingest", scores: Collection[str] = ()) -> Published:
        """The newest published run that reached `stage`, and that has the scores if any run has."""
        runs = lake.published()
        reached = [run for run in runs if stage in run.stages]
        if not reached:
            lacks_items = settings.items is None and stage in ("calibrate", "condition")
            remedy = "The study has no `items` to scale." if lacks_items else "Run `groupscore run` first."
            raise InputError(f"No published run has reached the {stage} stage. {remedy}")
        # The scores may stand in expressions.
        wanted = {folded(name) for text in scores for name in (text, *re.findall(r"[\w.]+", text))}
        run = max(reached, key=lambda run: len(wanted & set(map(folded, _scores_of(run.stages)))))
        if run is not runs[0]:
            log.warning(
                "These results are from run %s. The newer run %s stopped at an earlier stage.", run.run, runs[0].run
            )
        return cls.of_run(lake, run, settings, stage)

    @classmethod
    def of_run(cls, lake: Lake, run: Run, settings: Settings, stage: str = "ingest") -> Self:
        """Unless the run was chosen by its id, it is checked against the study's present settings."""
        require_current(lake, run, settings, stage)
        return cls(lake, run.stages, settings)

    @property
    def support(self) -> SupportRules:
        return SupportRules.of(self.settings.reporting, self.stated_design)

    @property
    def scores(self) -> dict[str, Outcome]:
        scores, preset = _scores_of(self.stages), self.settings.programme
        for name, pattern in self.settings.scores.items():
            if name not in scores or scores[name].stage != "ingest":
                continue
            if preset and (known := preset.score_with(pattern)):
                scores[name] = replace(scores[name], drawn_with=known.drawn_with)
            if "*" not in pattern:
                numbers = value_numbers([pattern] if isinstance(pattern, str) else pattern)
                scores[name] = replace(scores[name], numbers=numbers)
        for name in scores_given(self.settings, list(scores), self._imputations):
            scores[name] = replace(scores[name], imputation=GIVEN_TO_IMPUTATION)
        return scores

    @cached_property
    def _imputations(self) -> dict[str, Imputed]:
        return imputed_variables(self.settings, self.ingested.variables) if self.settings.imputed else {}

    def with_imputed(self) -> Self:
        """For an analysis that can follow imputations. Any other reads the variables as the files have them."""
        scores = set(map(folded, self.scores))
        self.imputed = {name: each for name, each in self._imputations.items() if name not in scores}
        return self

    @property
    def id_scope(self) -> list[Variable]:
        """The variables that, with the id, tell one student from another."""
        variables = self.ingested.variables
        names = list(self.ingested.samples[0].values)
        if ROLE.name in variables:
            names.append(ROLE.name)
        return [variables.find(name, "in the design") for name in dict.fromkeys(names)]

    def left_out(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The students whom ingest set aside, and then those whom an analysis left out, by reason."""
        return super().left_out({**self.set_aside, **counts})

    def variable(self, name: str, purpose: str) -> Variable:
        if folded(name) in self.imputed:
            raise InputError(f"{name} is imputed, so it has several values and cannot be used {purpose} here.")
        if name not in self.ingested.variables and self.is_score(name):
            raise InputError(
                f"{name} (used {purpose}) is a score, and no variable. Make groups of it, as in level({name}), "
                f"ntile({name}, 4) or {name} >= 500."
            )
        return self.ingested.variables.find(name, purpose)

    def categories(self, names: Sequence[str], purpose: str) -> list[Variable]:
        return [with_levels(self.ingested, self.variable(name, purpose)) for name in names]

    def selecting(self, names: Sequence[str]) -> list[Variable]:
        """A value to select by is not worth a pass for the levels."""
        return [self.variable(name, "to select students") for name in names]

    @property
    def names(self) -> list[str]:
        variables = [*self.ingested.variables, *(each.variable for each in self.imputed.values())]
        return [*self.scores, *(each.name for each in variables)]

    def is_score(self, name: str) -> bool:
        return folded(name) in map(folded, self.scores) or folded(name) in self.imputed

    def cuts_of(self, score: str) -> dict[str, float]:
        return self.settings.cuts_of(score)

    def require_schools(self, what: str) -> None:
        if not self.stated_design["school"]:
            raise InputError(f"{what} needs the schools. Name their column in design.school.")

    def numbers(self, name: str) -> Outcome:
        """The score of that name, or else the numeric variable."""
        for score in self.scores.values():
            if folded(score.name) == folded(name):
                return score
        variables = self.ingested.variables
        imputed = self.imputed.get(folded(name))
        if name not in variables and not imputed:
            undrawn = self.settings.items is not None and "condition" not in self.stages
            remedy = "Draw plausible values with `groupscore run`." if undrawn else suggestion(name, self.scores)
            raise InputError(f"There is no score '{name}'. {remedy}")
        variable = imputed.variable if imputed else variables.find(name, "as a score")
        if variable.is_text:
            raise InputError(
                f"{variable.name} is text, so it has no mean. Use --statistic percent --by {variable.name}."
            )
        return imputed.outcome if imputed else Outcome(variable.name, variable.column, 1, None, variable.mean)

    def rows(
        self,
        selection: Selection,
        scores: Sequence[Outcome] = (),
        variables: Sequence[Variable] = (),
        columns: Sequence[str] = (),
        responses: ResponseColumns | None = None,
        replicates: bool = True,
        batch_size: int = READ_TOGETHER,
    ) -> Dataset[pa.Table]:
        named = [*(each.column for each in (*selection.variables, *variables)), *self.support.counted, *columns]
        packed = responses.names if responses else ()
        return self.scan(scores, named, selection.where.values, packed, replicates, batch_size)

    def scan(
        self,
        outcomes: Sequence[Outcome],
        columns: Sequence[str],
        where: Mapping[str, Collection[Any]] | None = None,
        responses: Sequence[str] = (),
        replicates: bool = True,
        batch_size: int = READ_TOGETHER,
    ) -> Dataset[pa.Table]:
        """Students with their weights, these outcomes and these columns. `where` only skips whole jurisdictions."""
        computed = self.computed_among([*columns, *(each.column for each in outcomes)])
        require_fixed(computed)
        rows = self.stored(*inputs(computed, outcomes, columns), where, responses, replicates, batch_size)
        return rows.map(partial(with_computed, computed)) if computed else rows

    def stored(
        self,
        outcomes: Sequence[Outcome],
        columns: Sequence[str],
        where: Mapping[str, Collection[Any]] | None = None,
        responses: Sequence[str] = (),
        replicates: bool = True,
        batch_size: int = READ_TOGETHER,
    ) -> Dataset[pa.Table]:
        """As `scan`, of what the lake holds."""
        record = self.ingested.record
        weights = ["sample", "weight", "replicates"] if replicates and self.design.count else ["sample", "weight"]
        wanted: list[Wanted] = [("weights", record, weights)]
        unique = self.unique_items if "items" in responses else None
        if responses:
            wanted.append(("responses", record, list(responses)))
        if unique:
            columns = [*columns, *unique.cells.columns]
        imputed = [self.imputed[folded(each.name)] for each in outcomes if each.is_imputed]
        outcomes = [each for each in outcomes if not each.is_imputed]
        copies = {
            each: copy
            for each in outcomes
            if imputed and each.stage and (copy := self._imputations.get(folded(each.name)))
        }
        columns = [*columns, *(column for each in (*imputed, *copies.values()) for column in each.columns)]
        if of_students := [*columns, *(each.column for each in outcomes if each.stage is None)]:
            wanted.append(("students", record, list(dict.fromkeys(of_students))))
        for stage in dict.fromkeys(each.stage for each in outcomes if each.stage):
            drawn = dict.fromkeys(each.column for each in outcomes if each.stage == stage)
            wanted.append(("plausible_values", self.stages[stage], list(drawn)))
        samples = self.ingested.samples_where(dict(where or {})) or None
        rows = self.lake.students(wanted, self.ingested.groups(batch_size, samples))
        rows = rows.map(partial(with_imputations, imputed, copies)) if imputed else rows
        rows = rows.map(_with_fair_scores) if FAIR_SCORES in responses else rows
        return rows.map(unique) if unique else rows

    @cached_property
    def unique_items(self) -> UniqueItems | None:
        return UniqueItems.stored(self.ingested, self.stages.get("calibrate"))

    def underlying(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """The scores and variables, with those that an expression names in its place."""
        return inputs(self.computed_among(each.column for each in outcomes), outcomes, [])[0]

    def _named(self, texts: Sequence[str]) -> list[str]:
        """The variables, with those that an expression names in its place."""
        names = (name for text in texts for name in self.parsed(text).names)
        return [name for name in names if name in self.ingested.variables or not self.is_score(name)]

    def conditioning(self, outcome: Outcome) -> dict[str, Any]:
        """The details of the conditioning stage, as they hold for the set of scales that has this score."""
        details = self.stages["condition"].details
        return details | details["reporting_scales"][outcome.drawn_with] if outcome.drawn_with else details

    def unconditioned(self, outcome: Outcome | None, names: Sequence[str]) -> list[str]:
        """Those of the variables that the outcome's conditioning model did not contain."""
        if outcome is None or outcome.stage != "condition":
            return []
        contained = {folded(name) for name in self.conditioning(outcome)["variables"] if name}
        variables = [self.ingested.variables.find(name, "in a table") for name in self._named(names)]
        return [
            each.name
            for each in variables
            if folded(each.name) not in contained and (each.levels is None or len(each.levels) > 1)
        ]

    def unmeasured(self, outcomes: Sequence[Outcome], names: Sequence[str]) -> list[str]:
        """Flags for those of the variables of which a whole group answered no item of a subscale in the outcomes."""
        flags, names = [], self._named(names)
        for outcome in (each for each in self.underlying(outcomes) if each.stage == "condition"):
            details = self.conditioning(outcome)
            parts = ScaleTable.stored(details["scales"]).made_of(outcome.name)
            flags += [
                f"not measured: a group of {name} answered no item of {subscale}"
                for subscale, name in details.get("unmeasured", [])
                if subscale in parts and folded(name) in map(folded, names)
            ]
        return list(dict.fromkeys(flags))

    def undrawn(self, outcomes: Sequence[Outcome], where: Mapping[str, Collection[Any]]) -> Cells:
        """Those values of `conditioning.by` within `where` whose model failed or skipped a subscale of an outcome,
        as that variable's only levels.
        """
        without_values = set()
        for outcome in (each for each in outcomes if each.stage == "condition"):
            details = self.conditioning(outcome)
            without_values |= set(details.get("without_values", []))
            for model, skipped in details.get("skipped", {}).items():
                if set(skipped) & set(ScaleTable.stored(details["scales"]).made_of(outcome.name)):
                    without_values.add(model)
        if not without_values:
            return Cells([])
        variable = self.ingested.variables.find(self.stages["condition"].details["by"], "in conditioning.by")
        selected = [level for level in variable.levels or [] if level in where.get(variable.name, [level])]
        failed = [level for level in selected if str(level) in without_values]
        return Cells([replace(variable, levels=failed)] if failed else [])

    def imputed_apart(self, outcome: Outcome) -> bool:
        """Whether the samples are independent, and no two took their plausible values from one model."""
        if not self.design.independent or outcome.stage != "condition":
            return self.design.independent
        columns = [self.stated_design["jurisdiction"], *self.stated_design["independent"]]
        return {folded(name) for name in columns if name} == {folded(self.stages["condition"].details["by"] or "")}


def _with_fair_scores(table: pa.Table) -> pa.Table:
    return table.drop_columns(["scores", FAIR_SCORES]).append_column("scores", table[FAIR_SCORES])


def _scores_of(stages: dict[str, StageRecord]) -> dict[str, Outcome]:
    sets = stages["condition"].details.get("reporting_scales", {}) if "condition" in stages else {}
    drawn_with = {name: column for column, found in sets.items() for name in found["scales"]["subscales"]}
    return {
        name: Outcome(name, column_for("score", name), draws, stage, drawn_with=drawn_with.get(name, ""))
        for stage in ("condition", "ingest")
        if stage in stages
        for name, draws in stages[stage].details["scores"].items()
    }
