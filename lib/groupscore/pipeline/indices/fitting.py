"""Fits a study's indices to its cleaned rows, and adds each to them as a variable."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats
from groupscore.common.batches import Batches
from groupscore.common.errors import InputError, listing
from groupscore.common.progress import counted
from groupscore.data.sample_weights import SENATE
from groupscore.data.selection import Filter
from groupscore.data.student_columns import passing
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import values_of, with_columns
from groupscore.lake.ingested import Sample
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import Variable, Variables
from groupscore.pipeline.indices.answers import Answers, Moments
from groupscore.pipeline.indices.coding import likert_items, quantities
from groupscore.pipeline.indices.components import Composite, fit_composite, signs_of
from groupscore.pipeline.indices.likert import LikertScale, fit_likert
from groupscore.pipeline.indices.plan import IndexPlan
from groupscore.pipeline.indices.plausibility import refuse_far_codes, refuse_scored_skips, refuse_unreversed
from groupscore.pipeline.indices.tables import IndexSummary, index_tables
from groupscore.study.sections.design import Design

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """Takes an index's answers from a batch of rows. A student with fewer than `least` is taken to have none."""

    items: Sequence[Callable[[pa.Table], Floats]]
    least: int
    reference: Filter | None

    def __call__(self, table: pa.Table) -> Answers:
        values = np.column_stack([item(table) for item in self.items])
        values[np.isfinite(values).sum(axis=1) < self.least] = np.nan
        in_reference = passing(table, self.reference) if self.reference else np.ones(len(table), bool)
        keys = values_of(table[KEY]).view(np.uint64)
        return Answers(values, values_of(table["weight"]), values_of(table["sample"]), keys, in_reference)


@dataclass(frozen=True)
class FittedIndex:
    """An index is `location` + `scale` x its model's score."""

    variable: Variable
    read: Reader
    model: LikertScale | Composite
    location: float
    scale: float

    def __call__(self, table: pa.Table) -> pa.Table:
        scores = self.location + self.scale * self.model(self.read(table))[:, 0]
        return with_columns(table, {self.variable.column: pa.array(scores, from_pandas=True)})


@dataclass(frozen=True)
class Indices:
    """Called on a batch of rows, it adds a column for each index. `tables` are the small tables about them."""

    fitted: list[FittedIndex]
    tables: dict[str, pa.Table]

    def __call__(self, table: pa.Table) -> pa.Table:
        return _with_indices(self.fitted, table)

    @classmethod
    def fit(
        cls, plans: list[IndexPlan], rows: Dataset[pa.Table], known: Variables, samples: list[Sample], design: Design
    ) -> Indices:
        fitted, summaries = list[FittedIndex](), []
        for plan in counted(plans, "indices"):
            log.info("ingest: fitting the index %s", plan.name)
            builds_on_others = any(each.variable.name in plan.items for each in fitted)
            with_earlier = rows.map(partial(_with_indices, [*fitted])) if builds_on_others else rows
            variables = Variables([*known, *(each.variable for each in fitted)])
            is_senate = plan.settings.weights == SENATE if plan.settings.weights else bool(design.independent)
            index, summary = _fit(plan, with_earlier, variables, [each.name for each in samples], is_senate)
            fitted.append(index)
            summaries.append(summary)
        return cls(fitted, index_tables(summaries, samples, known))


def _with_indices(fitted: list[FittedIndex], table: pa.Table) -> pa.Table:
    for index in fitted:
        table = index(table)
    return table


def _fit(
    plan: IndexPlan, rows: Dataset[pa.Table], known: Variables, samples: list[str], is_senate: bool
) -> tuple[FittedIndex, IndexSummary]:
    settings, variables = plan.settings, [known.find(name, f"in {plan.key}") for name in plan.items]
    likert = likert_items(plan, variables) if settings.is_likert else []
    items = likert if settings.is_likert else quantities(plan, variables)
    names = [each.variable.name for each in items]
    if len(items) < 2:
        raise InputError(f"{plan.key} needs answers to two items or more. Check that {listing(plan.items)} were asked.")
    read = Reader(
        items, plan.least_answers(len(items)), Filter.of(settings.reference, known) if settings.reference else None
    )
    answers = rows.map(read).keep()
    moments = Moments.by_sample(answers, len(samples), len(items))
    if not moments.students.any():
        raise InputError(f"No student has {read.least} answers to the items of {plan.key}. Check `min_answers`.")
    if not likert:
        refuse_far_codes(plan, names, answers)
    factors = moments.factors(is_senate)
    pooled, signs = moments.pooled(factors), np.ones(len(items)) if likert else signs_of(plan)
    refuse_unreversed(plan, names, pooled.correlation * np.outer(signs, signs), pooled.pairs)

    model: LikertScale | Composite
    if likert:
        if plan.given and (new := listing(name for name in names if name not in plan.given)):
            log.warning("%s.parameters has no row for %s, so they are estimated beside the others.", plan.key, new)
        refuse_scored_skips(plan, likert, answers)
        model = fit_likert(plan, likert, answers, moments, factors, samples)
        misfit = model.misfit(answers)
    else:
        model, misfit = fit_composite(plan, answers, moments, is_senate), np.full((len(samples), len(items)), np.nan)
    scored = answers.map(partial(_scored, model)).keep()
    location, scale = _given_metric(plan) or _metric(plan, scored, len(samples), is_senate)
    cells = [each.cells for each in likert] or [{}] * len(items)
    parameters = [
        own | more | {"location": location, "scale": scale} for own, more in zip(cells, model.parameters, strict=True)
    ]
    scores = Moments.by_sample(scored, len(samples), 2)
    summary = IndexSummary(plan, names, parameters, signs, moments, scores, misfit, is_senate)
    return FittedIndex(plan.variable, read, model, location, scale), summary


def _scored(model: LikertScale | Composite, answers: Answers) -> Answers:
    """With the score and its error in place of the answers."""
    return replace(answers, values=model(answers))


def _given_metric(plan: IndexPlan) -> tuple[float, float] | None:
    """A table's own metric is held with its parameters, or the index could not be compared with the earlier one."""
    records = list(plan.given.values())
    stated = [(record.number("location"), record.number("scale")) for record in records]
    if all(pair == (None, None) for pair in stated):
        return None
    for record, (location, scale) in zip(records, stated, strict=True):
        if location is None or scale is None or scale <= 0 or (location, scale) != stated[0]:
            raise record.error("scale", "every row of an index needs the same location, and the same positive scale.")
    return records[0].number("location") or 0.0, records[0].number("scale") or 1.0


def _metric(plan: IndexPlan, scored: Batches[Answers], samples: int, is_senate: bool) -> tuple[float, float]:
    """The location and scale that give the reference students the stated mean and SD."""
    moments = Moments.by_sample(scored.map(lambda each: each.take(each.in_reference)), samples, 2)
    pooled = moments.pooled(moments.factors(is_senate))
    mean, variance = pooled.means[0], pooled.variances[0]
    if not variance > 1e-12:
        raise InputError(f"{plan.key} has no students with different scores to set its metric. Check `reference`.")
    scale = plan.settings.sd / float(np.sqrt(variance))
    return plan.settings.mean - scale * float(mean), scale
