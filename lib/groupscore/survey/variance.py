"""Sampling and imputation variance, and degrees of freedom: the one place where they are worked out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from groupscore.common.arrays import Floats, Ints, ragged_positions, run_starts

SELF_WEIGHTING = "self-weighting"
"""The method that a design effect compares with: as many students, drawn simply and with equal weights."""
NUDGE = 1e-3
"""The step, in standard errors, of the central differences that linearise a statistic."""


@dataclass(frozen=True)
class Replication:
    """A design as variance needs it. `multipliers` has axes (sample, replicate), or one row for all samples.

    `independent` samples reuse replicate numbers but were drawn apart, so each deviates on its own.
    """

    method: str
    multipliers: Floats
    samples: int = 1
    independent: bool = False
    first_value_only: bool = False

    @property
    def count(self) -> int:
        return self.multipliers.shape[1]

    @property
    def is_simple(self) -> bool:
        """Whether students vary one by one."""
        return self.method in ("srs", SELF_WEIGHTING)

    @property
    def is_jackknife(self) -> bool:
        return self.method in ("jk1", "jk2", "jk2-full")

    @property
    def redundancy(self) -> float:
        """Replicates for each independent contrast.

        The full jackknife says everything twice, and jk1 spends n replicates on a stratum's n - 1 contrasts. Without
        strata that one contrast is ignored, as in Johnson and Rust's formula.
        """
        if self.method != "jk1":
            return 2.0 if self.method == "jk2-full" else 1.0
        used = self.multipliers > 0
        stratified = self.multipliers < 1 - 1.000001 / np.maximum(used.sum(axis=1, keepdims=True), 1)
        return float(1 / np.where(stratified, np.maximum(self.multipliers, 0.5), 1)[used].mean())

    def variance_values(self, values: int) -> int:
        """How many of the plausible values enter the sampling variance."""
        return 1 if self.first_value_only else values

    def deviation_scale(self, sample: Ints) -> Floats:
        """Roots of the multipliers, with axes (sample, replicate)."""
        return np.sqrt(self.multipliers[sample if len(self.multipliers) > 1 else np.zeros_like(sample)])

    def describe(self, values: int) -> str:
        """The variance method in words."""
        if self.is_simple:
            sampling = "simple random sampling"
        elif self.method == "census":
            sampling = "a census, with no sampling error"
        else:
            sampling = f"{self.method} with {self.count} replicates, multiplier {self.multipliers.max():.4g}"
        if values == 1:
            return f"{sampling}; no imputation variance"
        used = "the first" if self.first_value_only else "all"
        return f"{sampling}; {values} plausible values, {used} in the sampling variance"

    def describe_linearised(self) -> str:
        """The same for errors that come from the students' scores at a fit."""
        return f"{self.describe(1).partition(';')[0]}, linearised" if self.count else "simple random sampling"


@dataclass(frozen=True)
class Replicated:
    """Statistics with their deviations, so that any combination of them still has its variance.

    `values` has axes (target, term, plausible value). Row p of `deviations` (row, term, plausible value,
    replicate) is how `target[p]` moves when independent `sample[p]` alone is perturbed. Deviations are
    scaled so that their squares sum to the sampling variance. Rows are sorted by target.
    `portions` (row, term, plausible value), where known, is each row's part of its target's values.
    `most_df` (target, term or 1), where needed, is the most degrees of freedom that a target's clusters can give.
    """

    values: Floats
    target: Ints
    sample: Ints
    deviations: Floats
    portions: Floats | None = None
    most_df: Floats | None = None

    def imputed_apart(self) -> Replicated:
        """Let samples' imputation variances add, as their values were drawn apart, if no target spans samples."""
        return replace(self, portions=self.values) if len(self.target) == len(self.values) else self

    def combine(self, result: Ints, source: Ints, coefficient: Floats) -> Replicated:
        """New targets: `result[i]` gains `coefficient[i]` times target `source[i]`. This makes gaps and averages."""
        values = np.zeros((int(result.max()) + 1, *self.values.shape[1:]))
        np.add.at(values, result, coefficient[:, None, None] * self.values[source])
        starts = np.searchsorted(self.target, source)
        lengths = np.searchsorted(self.target, source, side="right") - starts
        rows, entry = ragged_positions(starts, lengths), np.repeat(np.arange(len(source)), lengths)
        pairs, factor = (result[entry], self.sample[rows]), coefficient[entry, None, None]
        portions = None if self.portions is None else sum_pairs(*pairs, factor * self.portions[rows])[2]
        most_df = None
        if self.most_df is not None:
            variances = np.zeros((len(source), self.values.shape[1]))
            np.add.at(variances, entry, (factor**2)[..., 0] * (self.deviations[rows] ** 2).sum(axis=(2, 3)))
            most_df = welch(result, variances, self.most_df[source])
        return Replicated(values, *sum_pairs(*pairs, factor[..., None] * self.deviations[rows]), portions, most_df)

    def transform(self, function: Callable[[Floats], Floats]) -> Replicated:
        """New terms from a linear function of the old, which it finds on axis 1."""
        portions = None if self.portions is None else function(self.portions)
        return self._with_terms(function(self.values), function(self.deviations), portions)

    def linearise(self, function: Callable[[Floats], Floats]) -> Replicated:
        """As `transform`, for any smooth function: the delta method."""

        def change(at: Floats, along: Floats) -> Floats:
            return (function(at + NUDGE * along) - function(at - NUDGE * along)) / (2 * NUDGE)

        at, portions = self.values[self.target], self.portions
        if portions is not None:
            portions = change(at.mean(axis=2, keepdims=True), portions - portions.mean(axis=2, keepdims=True))
        deviations = change(at[:, :, : self.deviations.shape[2], None], self.deviations)
        return self._with_terms(function(self.values), deviations, portions)

    def _with_terms(self, values: Floats, deviations: Floats, portions: Floats | None) -> Replicated:
        """A new term may rest on any of the old, so it takes the lowest of their bounds."""
        most_df = None if self.most_df is None else self.most_df.min(axis=1, keepdims=True)
        return Replicated(values, self.target, self.sample, deviations, portions, most_df)

    def by_target(self, rows: Floats) -> Floats:
        """Sums of per-row quantities for each target."""
        sums = np.zeros((len(self.values), *rows.shape[1:]))
        np.add.at(sums, self.target, rows)
        return sums


def welch(result: Ints, variances: Floats, df: Floats) -> Floats:
    """Degrees of freedom of sums, where row i is in `result[i]`. A small group gains none from a large one."""
    sums = np.zeros((2, int(result.max()) + 1, variances.shape[1]))
    with np.errstate(invalid="ignore", divide="ignore"):
        np.add.at(sums[0], result, variances)
        np.add.at(sums[1], result, np.nan_to_num(variances**2 / df))
        return np.where(sums[1] > 0, sums[0] ** 2 / sums[1], np.inf)


def sum_pairs(target: Ints, sample: Ints, rows: Floats) -> tuple[Ints, Ints, Floats]:
    """Add up the rows that have the same target and sample, and sort them."""
    pair = target * (int(sample.max(initial=0)) + 1) + sample
    if (np.diff(pair) > 0).all():
        return target, sample, rows
    order = np.argsort(pair, kind="stable")
    starts = run_starts(pair[order])
    return target[order][starts], sample[order][starts], np.add.reduceat(rows[order], starts)


@dataclass(frozen=True)
class Summary:
    """Arrays with axes (target, term)."""

    estimate: Floats
    sampling_variance: Floats
    imputation_variance: Floats
    df: Floats

    @property
    def se(self) -> Floats:
        return np.sqrt(self.sampling_variance + self.imputation_variance)


def summarise(replicated: Replicated, design: Replication, students: Floats) -> Summary:
    """Rubin's rules over the plausible values, with Johnson and Rust's degrees of freedom.

    `students` counts each target's students; a simple random sample's degrees of freedom need it.
    """
    draws, used = replicated.values.shape[2], replicated.deviations.shape[2]
    squares = replicated.deviations**2
    second = replicated.by_target(squares.sum(axis=(2, 3)))
    fourth = replicated.by_target(np.einsum("ptvr,ptvr->pt", squares, squares))
    estimate = replicated.values.mean(axis=2)
    if draws == 1:
        imputation = np.zeros_like(estimate)
    elif replicated.portions is None:
        imputation = (1 + 1 / draws) * replicated.values.var(axis=2, ddof=1)
    else:
        imputation = (1 + 1 / draws) * replicated.by_target(replicated.portions.var(axis=2, ddof=1))
    with np.errstate(invalid="ignore", divide="ignore"):
        if design.method == "census":
            df = np.full(estimate.shape, draws - 1.0 if draws > 1 else np.inf)
        elif design.is_simple:
            df = students[:, None] - np.ones(estimate.shape)
        else:
            correction = max(3.16 - 2.77 / np.sqrt(design.count / design.redundancy), 1.0)
            df = correction * second**2 / fourth / used / design.redundancy
    if replicated.most_df is not None:
        df = np.where(df > replicated.most_df, replicated.most_df, df)
    return Summary(estimate, second / used, imputation, df)
