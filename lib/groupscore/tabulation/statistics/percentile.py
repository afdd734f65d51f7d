"""A table's percentiles with their deviations, and their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Floats, run_starts, stable_order
from groupscore.common.batches import Sums
from groupscore.data.percentile_search import Members, Question, Search
from groupscore.data.published import Published
from groupscore.engine.protocol import Dataset
from groupscore.study.sections.results import Table
from groupscore.survey.intervals import t_quantile
from groupscore.survey.pooling import Pooled, Powers, density_window
from groupscore.survey.statistics import Counts
from groupscore.survey.totals import Totals, feature_totals
from groupscore.survey.variance import Replicated
from groupscore.tabulation.groups import Targets
from groupscore.tabulation.measures import Estimated, Interval, Measure, score_of

if TYPE_CHECKING:
    from groupscore.tabulation.reported import Reported
    from groupscore.tabulation.tabulation import CellResults, Tabulation


@dataclass(frozen=True)
class _Below(Counts):
    """The shares at or below `count` cuts. Each target has its own, so the students come already counted."""

    count: int
    near: float = 0.0

    @property
    def centre(self) -> float:
        return self.near

    @property
    def terms(self) -> list[str]:
        return ["share"] * self.count

    @property
    def width(self) -> int:
        return self.count

    def features(self, values: Floats) -> Floats:
        return values


class _Counted(_Below):
    """The first pass only counts the students."""

    undefined = "this definition needs weights that sum to more than 1"

    def features(self, values: Floats) -> Floats:
        return values[..., None]


@dataclass(frozen=True)
class Percentiles(Measure):
    percents: tuple[float, ...] = ()

    title, unit, options = "percentiles of {score}", "Score", ("at", "definition")
    has_own_passes, unvarying = True, "this percentile does not vary with the sample"

    is_checked = True

    @classmethod
    def of(cls, published: Published, request: Table) -> Self:
        return cls(_Counted(1), (score_of(published, request),), percents=tuple(request.percents))

    @property
    def terms(self) -> list[str]:
        return [f"p{percent:.10g}" for percent in self.percents]

    @property
    def width(self) -> int:
        return len(self.percents)

    def estimate(
        self, plan: Tabulation, targets: Targets, totals: Totals, rows: Dataset[pa.Table], most_df: Floats | None
    ) -> Estimated:
        find = _pooled_percentiles if plan.pooled else _percentiles
        return find(plan, rows, targets, targets.sums(totals.counts[:, 0]), most_df)

    def positions(self, estimates: Floats) -> tuple[Floats, Floats]:
        return estimates, estimates

    def errorless(self, plan: Tabulation) -> dict[str, Bools]:
        if plan.design.method == "census":
            return {}
        return {"this is the sample's lowest or highest value": np.isin(self.percents, [0, 100])}

    def interval(self, plan: Tabulation, results: CellResults, found: Reported) -> Interval:
        woodruff = results.estimated
        if not isinstance(woodruff, _Woodruff):
            interval = super().interval(plan, results, found)
            if not isinstance(woodruff, _ByShare):
                return interval
            beyond = woodruff.cut_short & ~np.isnan(interval.low)
            return interval._replace(flags=np.where(beyond, "too few students lie beyond this percentile", ""))
        # Tied values can leave a percentile the same in every replicate, and Woodruff's interval still holds.
        lacking = np.isnan(found.estimate) | results.verdicts.without_error[:, None] | np.isin(self.percents, [0, 100])
        low, high = np.where(lacking, np.nan, [woodruff.low, woodruff.high])
        cut_short = woodruff.cut_short & ~np.isnan(low)
        return Interval(
            low, high, np.where(cut_short, "the interval stops at the sample's lowest or highest value", "")
        )

    def variance_for_design_effect(self, plan: Tabulation, results: CellResults) -> Floats:
        """That of the share below the percentile, which is far steadier than its own."""
        if isinstance(results.estimated, _ByShare):
            return results.estimated.share_variance
        return super().variance_for_design_effect(plan, results)

    @classmethod
    def link_sensitivity(cls, estimates: Floats, terms: Sequence[str]) -> tuple[float, Floats]:
        return 1, estimates


@dataclass(frozen=True, kw_only=True)
class _ByShare(Estimated):
    """Of the share of students below each percentile (target, term): its sampling variance, and whether its interval
    runs out of sample.
    """

    share_variance: Floats
    cut_short: Bools


@dataclass(frozen=True, kw_only=True)
class _Woodruff(_ByShare):
    """`low` and `high` (target, term) are Woodruff's limits."""

    low: Floats
    high: Floats


def _pooled_percentiles(
    plan: Tabulation, rows: Dataset[pa.Table], targets: Targets, students: Floats, most_df: Floats | None
) -> Estimated:
    """The percentile moves as the share below it does, pooled over the values, divided by the density there."""
    shares = np.tile(np.array(plan.request.percents) / 100, (len(students), 1))
    lower, upper, width = density_window(shares, students[:, None])
    members = rows.map(partial(_members, plan, targets, 0))
    question = Question(np.hstack([shares, lower, upper]), plan.request.definition, 0)
    values, low, high = np.split(Search(members, students, plan.draws, 0).find(members, question)[0], 3, axis=1)
    slope = (high - low).mean(axis=2) / width

    cuts = values.mean(axis=2)
    counted = _Below(cuts.shape[1], float(np.median(np.nan_to_num(cuts))))
    pooled = Pooled(counted, Powers(counted.centre), plan.draws)
    sums, slots = rows.sum(partial(_below_sums, plan, targets, cuts, pooled)), plan.split.slots
    counts = Totals.of(sums["totals"], pooled.counts, plan.without_replicates().design, plan.draws, slots)
    below = plan.pooled_errors(pooled, counts, sums, targets, slots)
    moved = slope[..., None] * (below.values - below.values.mean(axis=2, keepdims=True))
    found, method = _moving_as(below, cuts[..., None] - moved, slope), "; percentiles linearised"
    if targets.are_averaged:
        return Estimated(found, method)
    summary = plan.summarise(replace(below, most_df=most_df), students)
    cut_short = t_quantile(summary.df, plan.confidence) * summary.se > np.minimum(shares, 1 - shares)
    return _ByShare(found, method, share_variance=summary.sampling_variance, cut_short=cut_short)


def _percentiles(
    plan: Tabulation, rows: Dataset[pa.Table], targets: Targets, students: Floats, most_df: Floats | None
) -> Estimated:
    """The percentile is found again in every replicate, where there are replicates of one sample to find it in.

    Otherwise it moves as the share of students below it does, times the slope between Woodruff's limits.
    """
    design, definition = plan.design, plan.request.definition
    shares, first = np.tile(np.array(plan.request.percents) / 100, (len(students), 1)), run_starts(targets.target)
    sample = targets.sample[first] if design.independent else np.zeros_like(first)
    spans_samples = design.independent and (targets.sample != sample[targets.target]).any()
    linearised = design.method != "census" and (plan.is_linearised or bool(spans_samples))
    method = "; percentiles linearised by Woodruff's method" if linearised else ""
    used, replicates = design.variance_values(plan.draws), 0 if linearised else design.count

    members = partial(_members, plan, targets)
    plain = rows.map(partial(members, 0))
    search = Search(plain, students, plan.draws, replicates)
    question = Question(shares, definition, used if replicates else 0)
    values, again = search.find(rows.map(partial(members, replicates)), question)
    deviations = np.zeros((*values.shape[:2], used, 0))
    if replicates:
        deviations = (again - values[..., :used, None]) * design.deviation_scale(sample)[:, None, None]
    found = Replicated(values, np.arange(len(values)), sample, deviations)
    reports_intervals = plan.wants_intervals and not targets.are_averaged
    if design.method == "census" or not (linearised or reports_intervals):
        return Estimated(found, method)

    below = _shares_below(plan, rows, targets, values.mean(axis=2))
    summary = plan.summarise(replace(below, most_df=most_df), students)
    margin = t_quantile(summary.df, plan.confidence) * summary.se
    reached = np.clip(np.nan_to_num([shares - margin, shares + margin]), 0, 1)
    limits = search.find(plain, Question(np.hstack(list(reached)), definition, 0))[0].mean(axis=2)
    low, high = np.where(summary.sampling_variance > 1e-18, np.split(limits, 2, axis=1), np.nan)
    if linearised:
        slope = (high - low) / np.maximum(reached[1] - reached[0], 1e-9)
        found = _moving_as(below, values, slope)
    if targets.are_averaged:
        return Estimated(found, method)
    cut_short = margin > np.minimum(shares, 1 - shares)
    return _Woodruff(found, method, share_variance=summary.sampling_variance, low=low, high=high, cut_short=cut_short)


def _moving_as(below: Replicated, values: Floats, slope: Floats) -> Replicated:
    """Percentiles fall as the shares `below` them rise, by the `slope` (target, term)."""
    return Replicated(values, below.target, below.sample, -slope[below.target, :, None, None] * below.deviations)


def _members(plan: Tabulation, targets: Targets, replicates: int, table: pa.Table) -> Members:
    observed = plan.observe(table, with_replicates=bool(replicates))[0]
    target = targets.of_students(observed.atom)
    student, slot = np.nonzero(target >= 0)
    order = stable_order(target[student, slot])
    student, slot = student[order], slot[order]
    weights = np.column_stack([observed.weight, observed.replicates])
    weights = weights if np.array_equal(student, np.arange(len(weights))) else weights.take(student, axis=0)
    if plan.request.pool == "senate":
        weights *= plan.senate_factors[observed.atom[student] % plan.samples, None]
    return Members(target[student, slot], observed.values[student], weights)


def _shares_below(plan: Tabulation, rows: Dataset[pa.Table], targets: Targets, cuts: Floats) -> Replicated:
    """The share of each target at or below its `cuts` (target, term)."""
    statistic = _Below(cuts.shape[1])
    summed = rows.sum(partial(_below_sums, plan, targets, cuts, statistic))["totals"].at(targets.keys)
    return plan.replicated(Totals.of(summed, statistic, plan.design, plan.draws, plan.split.slots), statistic, targets)


def _below_sums(plan: Tabulation, targets: Targets, cuts: Floats, statistic: _Below | Pooled, table: pa.Table) -> Sums:
    observed = plan.observe(table)[0]
    if (observed.atom < 0).all():
        return {}
    # The mean of equal plausible values may round to just under them.
    own = (cuts + 1e-12 * np.abs(cuts))[targets.of_students(observed.atom)]
    below = observed.values[:, :, None, None] <= own[:, None]
    if isinstance(statistic, Pooled):
        totals = plan.plain_totals(replace(observed, values=below), statistic.counts)
        return {"totals": totals, **plan.pooled_sums(statistic, below, observed)}
    return {"totals": feature_totals(replace(observed, values=below), statistic, plan.design)}
