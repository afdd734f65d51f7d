"""Weighted marginal maximum likelihood for several scales, which share their passes over the data.

Each iteration is an EM step (Bock and Aitkin, 1981) with parameter expansion (Liu, Rubin and Wu, 1998),
followed by Anderson acceleration. Weights are rescaled to sum to the number of students who responded.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Batches, Sums
from groupscore.common.errors import ConvergenceError, InputError, listing
from groupscore.irt.bend import Bend
from groupscore.irt.expectation import FormBlock, WeightedResponses, distinct_patterns, expected_counts, form_blocks
from groupscore.irt.group_expansion import with_groups_expanded
from groupscore.irt.identification import LINKING_STUDENTS, require_identified
from groupscore.irt.items import Items, Rows
from groupscore.irt.maximisation import admissible, lengthened, maximise
from groupscore.irt.models.model import ResponseModel
from groupscore.irt.scale import Scale
from groupscore.optimize.anderson import Anderson

log = logging.getLogger(__name__)

TOLERANCE, MAX_PASSES = 2e-4, 500
_STEEPEST_SLOPE = 40.0
_NARROWEST_SD = 1e-3
_FAR = 0.01
"""While some parameter still moves by more, single precision is enough."""


@dataclass(frozen=True)
class ScaleFit:
    """A calibrated scale with the last E-step, which was taken at exactly these parameters.

    `shape_evidence` is the log Bayes factor for a tilt, where that was tested. A fitted tilt comes with its `bend`.
    """

    scale: Scale
    nodes: Floats
    counts: Floats
    log_likelihood: float
    group_sizes: Ints
    weight_factor: float
    passes: int
    movements: tuple[float, ...] = ()
    shape_evidence: float = np.nan
    bend: Bend | None = None


def starting_items(items: Items, category_counts: Floats, held: Bools, chance: Floats) -> Items:
    """Rough parameters from the counts of each score (item, category), for the items that are not held."""
    shares = (category_counts + 0.5) * items.has_category
    shares /= shares.sum(axis=1, keepdims=True)

    def after_slope(model: ResponseModel, rows: Rows) -> Floats:
        intercepts, guessing_logit = model.starting_values(items.take(rows), shares[rows], chance[rows])
        return np.column_stack([intercepts * items.has_step[rows], guessing_logit])

    slope = np.where(items.free_slope, np.where(items.max_score == 1, 1.4, 1.0), items.slope)
    values = np.column_stack([slope, items.by_model(after_slope)])
    return items.with_values(np.where(held[:, None], items.values, values))


def calibrate(
    examinees: Batches[WeightedResponses],
    scales: list[Scale],
    scale_of_item: Ints,
    group_names: list[str],
    *,
    tolerance: float = TOLERANCE,
    max_passes: int = MAX_PASSES,
    least_students: int = 0,
) -> list[ScaleFit]:
    """Fit each scale from its starting values, until no parameter is projected to move by `tolerance`.

    On a scale whose items are all held, a group of fewer than `least_students` is given the bank's distribution.
    """
    iterations = {
        index: Iteration(scale.on_metric_of_held_items(), group_names, tolerance, least_students)
        for index, scale in enumerate(scales)
    }
    fits = converged(prepared(examinees, scales, scale_of_item, len(group_names)), iterations, max_passes)
    return [fits[index] for index in range(len(scales))]


def prepared(
    examinees: Batches[WeightedResponses], scales: list[Scale], scale_of_item: Ints, groups: int
) -> Batches[list[Prepared]]:
    """The students as the E-step needs them, scale by scale."""
    return examinees.map(partial(prepare, scale_of_item, scales[0].items.categories, groups)).keep()


def with_absent_groups(blocks: Batches[list[Prepared]], scales: list[Scale], group_names: list[str]) -> list[Scale]:
    """Marks the groups that took some scales and skipped others, as a country may skip an optional domain."""
    if len(scales) == 1 or len(scales[0].means) == 1:
        return scales
    sums = blocks.sum(_sizes)
    for scale, sizes, credited in zip(scales, sums["sizes"], sums["credited"], strict=True):
        if not scale.held.all() and len(failed := np.flatnonzero((sizes >= LINKING_STUDENTS) & (credited == 0))):
            raise InputError(
                f"Every response to '{scale.name}' in {listing(group_names[group] for group in failed)} is wrong or "
                "omitted. If those students were not given its items, leave their cells empty."
            )
    took = sums["sizes"] > 0
    absent = ~took & took.any(axis=0) & took.any(axis=1, keepdims=True)
    return [replace(each, absent=tuple(np.flatnonzero(own).tolist())) for each, own in zip(scales, absent, strict=True)]


def _sizes(batch: list[Prepared]) -> Sums:
    return {"sizes": np.array([each.sizes for each in batch]), "credited": np.array([each.credited for each in batch])}


def converged(
    blocks: Batches[list[Prepared]],
    started: Mapping[int, Iteration],
    max_passes: int,
    sums_of: Callable[[dict[int, Any], list[Prepared]], Sums] | None = None,
) -> dict[int, ScaleFit]:
    """Run the scales' iterations in shared passes. `sums_of` takes their tables, and is the E-step unless given."""
    iterations, fits = dict(started), dict[int, ScaleFit]()
    if not iterations:
        return fits
    for passes in range(1, max_passes + 1):
        tables = {index: each.table() for index, each in iterations.items()}
        sums = blocks.sum(partial(sums_of or expectations, tables))
        for index in tables:
            if fit := iterations[index].update(sums[index], passes):
                fits[index] = fit
                del iterations[index]
        if not iterations:
            return fits
        slowest = max(iterations.values(), key=lambda each: each.movement)
        log.info("calibrate: pass %d, %s moved %.5f", passes, slowest.slowest, slowest.movement)
    raise ConvergenceError(
        f"Calibration did not converge in {max_passes} passes: {slowest.slowest} still moves by "
        f"{slowest.movement:.2g}. Use priors or a simpler model for it, or raise calibration.max_passes."
    )


def on_scale(examinees: WeightedResponses, chosen: Bools, categories: int) -> WeightedResponses:
    """The same students with their responses to one scale's items."""
    return replace(examinees, responses=examinees.responses.on_items(chosen, categories))


@dataclass(frozen=True)
class Prepared:
    """One scale's part of a batch, with its groups' sizes and how many of each took each item.

    `credited` is positive for a group in which some response earned a score.
    """

    blocks: list[FormBlock]
    sizes: Ints
    took: Floats
    squared_weights: float
    credited: Ints


def prepare(scale_of_item: Ints, categories: int, groups: int, examinees: WeightedResponses) -> list[Prepared]:
    by_scale = []
    for index in range(scale_of_item.max() + 1):
        chosen = scale_of_item == index
        patterns, students, pattern = distinct_patterns(on_scale(examinees, chosen, categories))
        took = np.full((groups, int(chosen.sum())), float(len(students)))
        credited = np.ones(groups, int)
        if groups > 1:
            responses, student = patterns.responses, patterns.responses.student
            credited = np.bincount(patterns.group[student[responses.outcome % categories > 0]], minlength=groups)
            cell = patterns.group[student] * took.shape[1] + responses.outcome // categories
            took = np.bincount(cell, np.bincount(pattern)[student] * responses.credit, took.size).reshape(took.shape)
        blocks = list(form_blocks(patterns, took.shape[1], categories, groups))
        sizes, weights = np.bincount(examinees.group[students], minlength=groups), examinees.weight[students]
        by_scale.append(Prepared(blocks, sizes, took, float(weights @ weights), credited))
    return by_scale


def expectations(tables: dict[int, tuple[Floats, Floats, bool]], batch: list[Prepared]) -> Sums:
    return {
        index: {**expected_counts(batch[index].blocks, *table), "sizes": batch[index].sizes, "took": batch[index].took}
        for index, table in tables.items()
    }


class Iteration:
    """The state of one scale's iteration. A fit that is `only_a_start` for another may be rough to its end."""

    def __init__(
        self, scale: Scale, group_names: list[str], tolerance: float, least_students: int, only_a_start: bool = False
    ) -> None:
        self._only_a_start = only_a_start
        self.scale, self._group_names, self._tolerance = scale, group_names, tolerance
        self._least_students = least_students if scale.held.all() else 0
        self.nodes = scale.grid(posterior_sd=0.3 * scale.sds.min())
        self._anderson, self._priors = Anderson(), scale.priors
        self.movement, self.slowest = np.inf, scale.name
        self._movements: list[float] = []

    @property
    def _is_far(self) -> bool:
        return self.movement > max(_FAR, self._tolerance)

    def table(self) -> tuple[Floats, Floats, Any]:
        """What the next E-step needs. It may be rough while later passes will shrink its rounding to nothing."""
        self._log_table = self.scale.log_table(self.nodes)
        return self._log_table, self.nodes, self._is_far or self._only_a_start

    def update(self, sums: Sums, passes: int) -> ScaleFit | None:
        """Take the results of a pass. Gives the fit when they show convergence, else moves on."""
        scale = self.scale.with_centred_priors(self._priors, sums["took"])
        sizes, rough, self.last_sums = sums["sizes"], self._is_far, sums
        if passes == 1:
            require_identified(scale, sizes, sums["took"], self._group_names)
        total_weight = scale.split_counts(sums["counts"])[1].sum()
        factor = sizes.sum() / total_weight
        counts, log_likelihood = sums["counts"] * factor, sums["log_likelihood"] * factor
        log_prior, prior_gradient, _ = scale.priors.evaluate(scale.items)
        objective = log_likelihood + log_prior[~scale.held].sum()
        posterior_sd = float(np.sqrt(total_weight / sums["precision"]))
        resolved = self.nodes[1] - self.nodes[0] < 1.1 * posterior_sd
        proposal = self._anderson.retreat(objective, slack=1e-2 + 1e-6 * sizes.sum())
        if proposal is None:
            expected = _Expected(self.nodes, self._log_table, counts, sums["took"], posterior_sd)
            stepped, information = _em_step(scale, expected, prior_gradient)
            if (few := (sizes < self._least_students) & scale.present).any():
                # So few students may all be alike or all perfect, and their likelihood then has no maximum.
                mean, sd = scale.items.population
                stepped = replace(stepped, means=np.where(few, mean, stepped.means), sds=np.where(few, sd, stepped.sds))
            now, plain = scale.vector, stepped.vector
            # An objective from too coarse a grid is no standard to hold the next point to. Nor is one from before
            # small groups were given the bank's distribution, which may suit them less.
            trusted = objective if resolved and not (passes == 1 and few.any()) else -np.inf
            proposal = self._anderson.advance(now, plain, trusted, np.sqrt(information))
            proposal = np.where(np.r_[np.zeros(scale.items.values.size, bool), few, few], plain, proposal)
            accelerated = scale.at(np.where(scale.free_in_vector, proposal, now))
            proposal = replace(accelerated, items=admissible(accelerated.items, stepped.items, scale.priors)).vector
            self._measure(np.maximum(np.abs(proposal - now), np.abs(plain - now)))
            if self.movement < self._tolerance and passes > 2 and (self._only_a_start or not rough):
                return ScaleFit(
                    scale, self.nodes, counts, log_likelihood, sizes, factor, passes, tuple(self._movements)
                )
        self.scale = scale.at(proposal)
        self._check_finite()
        # Once under way the grid only grows: flipping between two sizes would never settle.
        self.nodes = self.scale.grid(posterior_sd, len(self.nodes) if passes > 3 else 0)
        return None

    def _measure(self, moves: Floats) -> None:
        now = self.scale
        item_moves, group_moves = np.split(moves, [now.items.values.size])
        items, groups = item_moves.reshape(len(now.items), -1).max(axis=1), group_moves.max()
        self.movement = max(items.max(), groups)
        self._movements.append(float(self.movement))
        item = now.items.names[np.argmax(items)]
        self.slowest = str(item) if items.max() >= groups else f"the distribution of {now.name}"

    def _check_finite(self) -> None:
        scale = self.scale
        runaway = scale.free[:, 0] & ~(np.abs(scale.items.slope) * scale.sds.min() < _STEEPEST_SLOPE)
        if runaway.any():
            raise ConvergenceError(
                f"The slope of item {scale.items.names[runaway][0]} grows without bound: it separates the students "
                "perfectly or repeats another item. Remove it, or set calibration.priors: naep."
            )
        if not scale.sds.min() > _NARROWEST_SD:
            raise ConvergenceError(
                f"The SD of '{scale.name}' in {self._group_names[int(np.argmin(scale.sds))]} goes to zero: the "
                "responses show no differences between students. Check the scoring, or merge small groups."
            )


@dataclass(frozen=True)
class _Expected:
    """An E-step, with the table that it was taken at."""

    nodes: Floats
    log_table: Floats
    counts: Floats
    took: Floats
    posterior_sd: float


def _em_step(scale: Scale, expected: _Expected, prior_gradient: Floats) -> tuple[Scale, Floats]:
    """One expanded EM step, and the complete-data information of each entry of the scale's vector."""
    nodes, (item_counts, group_counts) = expected.nodes, scale.split_counts(expected.counts)
    first, present = scale.first, scale.present
    group_counts = np.where(present[:, None], group_counts, group_counts[first])
    sizes = group_counts.sum(axis=1)
    means = group_counts @ nodes / sizes
    variances = (group_counts * (nodes - means[:, None]) ** 2).sum(axis=1) / sizes
    # Re-standardising moves the items under their priors. Without the priors' gradient in the origin and
    # the unit, the iteration would settle beside the posterior mode.
    items = scale.items
    by_origin = (prior_gradient[:, 1:-1] * items.slope_multiples).sum(axis=1) @ items.slope
    origin = 0.0 if scale.has_origin else means[first] + scale.sds[first] ** 2 * by_origin / sizes[first]
    by_unit = np.clip(prior_gradient[:, 0] @ items.slope / sizes[first], -0.5, 0.5)
    unit = 1.0 if scale.has_unit else np.sqrt(variances[first] + means[first] ** 2 - origin**2 + by_unit)
    if not scale.has_origin:
        variances[first] += (means[first] - origin) ** 2
        means[first] = origin
    sds = np.sqrt(variances) / unit
    if not scale.has_unit:
        sds[first] = 1.0
    items = items.standardised(origin, unit)
    information = np.zeros(items.values.shape)
    stepped = replace(scale, items=items, means=(means - origin) / unit, sds=sds)
    if (free := scale.free).any():
        problem = free, scale.priors, item_counts, (nodes - origin) / unit
        found = maximise(items, *problem, scale.split_counts(expected.log_table)[0])
        information, guessing = found.information, found.items.guessing
        information[:, -1] /= np.maximum(guessing * (1 - guessing), 1e-9) ** 2
        start = replace(stepped, means=(scale.means - origin) / unit, sds=scale.sds / unit)
        stepped = replace(stepped, items=lengthened(items, found, *problem, (expected.posterior_sd / unit) ** 2))
        stepped = with_groups_expanded(start, stepped, found, expected.counts, expected.took)
    means, kept_sds = np.where(present, stepped.means, scale.means), np.where(present, stepped.sds, scale.sds)
    return replace(stepped, means=means, sds=kept_sds), np.r_[information.ravel(), sizes / sds**2, 2 * sizes]
