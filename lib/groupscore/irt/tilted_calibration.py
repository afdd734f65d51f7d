"""Calibration that learns the shape of ability, where the responses show that it is not normal.

Under a normal density the items absorb a skew and bend the scale. One pass at the normal fit gives the Bayes factor for
a tilt (irt/tilt.py) with the items free. Items and tilt are nearly confounded, and EM crawls along their ridge, so a
scale that needs a tilt goes on by Newton's method, with the outer products of the students' scores as its curvature.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Batches, Sums, add
from groupscore.irt.bend import Bend
from groupscore.irt.calibration import (
    MAX_PASSES,
    TOLERANCE,
    Iteration,
    Prepared,
    ScaleFit,
    converged,
    expectations,
    prepared,
    with_absent_groups,
)
from groupscore.irt.expectation import WeightedResponses
from groupscore.irt.maximisation import GUESSING_LOGITS, admissible
from groupscore.irt.scale import Scale
from groupscore.irt.student_scores import score_products
from groupscore.irt.tilt import PRIOR_SDS, TERMS, normalised
from groupscore.optimize.anderson import Anderson

log = logging.getLogger(__name__)

LEAST_EVIDENCE = 2.0
"""The log Bayes factor from which a tilt is fitted. Under 1% of normal populations reach it."""
_LONGEST_STEP, _LONGEST_TILT_STEP = 1.0, 0.15
_STALE = 0.1
"""The curvature is taken again once a parameter has moved so far."""
_LEAST_GUESSING = 1 / (1 + np.exp(-GUESSING_LOGITS[0]))
_Table = tuple[Floats, Floats, tuple[Floats, Ints] | None]
"""A log table, its nodes, and the rows' scores and their columns if the curvature is to be taken."""


def calibrate_with_shape(
    examinees: Batches[WeightedResponses],
    scales: list[Scale],
    scale_of_item: Ints,
    group_names: list[str],
    *,
    tolerance: float = TOLERANCE,
    max_passes: int = MAX_PASSES,
    least_students: int = 0,
    learn: bool = True,
) -> list[ScaleFit]:
    """As `calibrate`. A scale that comes with a tilt keeps one; with `learn`, the others get one on evidence."""
    blocks = prepared(examinees, scales, scale_of_item, len(group_names))
    scales = with_absent_groups(blocks, scales, group_names)
    normal = {
        index: Iteration(scale.on_metric_of_held_items(), group_names, tolerance, least_students)
        for index, scale in enumerate(scales)
        if not scale.tilt.size
    }
    fits = converged(blocks, normal, max_passes)
    tilted = {index: _Newton(scale, group_names, tolerance) for index, scale in enumerate(scales) if scale.tilt.size}
    tested = {
        index: _Newton(replace(fit.scale, tilt=np.zeros(TERMS), priors=scales[index].priors), group_names, tolerance)
        for index, fit in fits.items()
        if learn and _can_bend(fit.scale)
    }
    for index, each in tested.items():
        each.nodes = fits[index].nodes
    sums = blocks.sum(partial(_products, {index: each.table() for index, each in tested.items()})) if tested else {}
    for index, each in tested.items():
        # With no tilt yet, the E-step is the normal fit's last.
        sums[index] |= normal[index].last_sums
        fits[index] = replace(fits[index], shape_evidence=each.evidence(sums[index], fits[index]))
        if fits[index].shape_evidence > LEAST_EVIDENCE:
            each.update(sums.pop(index), 1)
            log.info("calibrate: ability on %s is not normal; fitting its shape", each.scale.name)
            tilted[index] = each
    for index, fit in converged(blocks, tilted, max_passes, _sums).items():
        if first := fits.get(index):
            passes, movements = first.passes + 1 + fit.passes, first.movements + fit.movements
            fit = replace(fit, passes=passes, movements=movements, shape_evidence=first.shape_evidence)
        fits[index] = fit
    return [fits[index] for index in range(len(scales))]


def _can_bend(scale: Scale) -> bool:
    if scale.free_in_vector.sum() + TERMS > limits.PARAMETERS_WITH_ERRORS:
        message = "'%s' has more than %d parameters, too many to learn its shape. Calibration takes it as normal."
        log.warning(message, scale.name, limits.PARAMETERS_WITH_ERRORS)
        return False
    return bool(scale.free.any())


def _sums(tables: dict[int, _Table], batch: list[Prepared]) -> Sums:
    sums = expectations({index: (table, nodes, False) for index, (table, nodes, _) in tables.items()}, batch)
    return add(sums, _products(tables, batch))


def _products(tables: dict[int, _Table], batch: list[Prepared]) -> Sums:
    return {
        index: {
            "products": score_products(batch[index].blocks, table, *scores),
            "squared_weights": batch[index].squared_weights,
        }
        for index, (table, _, scores) in tables.items()
        if scores
    }


def _share_short_of_a_hump(tilt: Floats, step: Floats) -> float:
    """The share of a step that raises no hump in an empty tail, which would waste a pass.

    The divergences of two near densities from each other are alike. A new hump makes one far exceed the other.
    """
    shares = 0.7 ** np.arange(8)
    steps = np.outer(step, np.r_[0, shares])
    log_mass, means = normalised(tilt[:, None] + steps)
    of_old = log_mass - log_mass[0] - means[:, 0] @ steps
    of_new = (means * steps).sum(axis=0) - (log_mass - log_mass[0])
    return float(shares[(of_new <= 1.5 * of_old + 1e-6)[1:]].max(initial=shares[-1]))


class _Newton(Iteration):
    """One tilted scale's iteration. Gradients and curvatures are in the free entries of the scale's vector."""

    def __init__(self, scale: Scale, group_names: list[str], tolerance: float) -> None:
        super().__init__(scale, group_names, tolerance, least_students=0)
        self._curved_at, self._accepted_priors = np.full(len(scale.vector), np.inf), scale.priors

    def table(self) -> _Table:
        scale = self.scale
        self._scores, entries = scale.row_scores(self.nodes)
        self._scores /= np.r_[self._by_values(), 1][entries][..., None]
        self._columns = np.r_[scale.column_in_vector, -1][entries]
        stale = np.abs((scale.vector - self._curved_at) * self._units()).max() > _STALE
        return scale.log_table(self.nodes), self.nodes, (self._scores, self._columns) if stale else None

    def update(self, sums: Sums, passes: int) -> ScaleFit | None:
        scale, sizes = self.scale.with_centred_priors(self._priors, sums["took"]), sums["sizes"]
        total_weight = scale.split_counts(sums["counts"])[1].sum()
        factor = sizes.sum() / total_weight
        counts, log_likelihood = sums["counts"] * factor, sums["log_likelihood"] * factor
        posterior_sd = float(np.sqrt(total_weight / sums["precision"]))
        # Priors that follow the items have moved, so the last point is judged under those that it had.
        objective = log_likelihood + replace(scale, priors=self._accepted_priors).log_prior
        proposal = self._anderson.retreat(objective, slack=1e-2 + 1e-6 * sizes.sum())
        if proposal is None:
            now, self._accepted_priors = scale.vector, scale.priors
            if "products" in sums:
                self._take_products(sums, factor)
            gradient, curvature = self._with_priors(scale, counts)
            step, moving = self._step(gradient, self._with_empty_tails(scale, counts, curvature))
            stepped, weights = self._admissible(now + step, scale), np.zeros(len(now))
            weights[scale.free_in_vector] = np.sqrt(np.diag(curvature)) * moving
            resolved = self.nodes[1] - self.nodes[0] < 1.1 * posterior_sd
            trusted = log_likelihood + scale.log_prior if resolved else -np.inf
            proposal = self._anderson.advance(now, stepped, trusted, weights)
            proposal = self._admissible(np.where(weights > 0, proposal, stepped), scale.at(stepped))
            proposal = now + (proposal - now) * _share_short_of_a_hump(scale.tilt, proposal[-TERMS:] - scale.tilt)
            self._measure(np.maximum(np.abs(proposal - now), np.abs(stepped - now)))
            if self.movement < self._tolerance and resolved:
                fit = ScaleFit(scale, self.nodes, counts, log_likelihood, sizes, factor, passes, tuple(self._movements))
                weights = scale.split_counts(counts)[1].sum(axis=1)
                return replace(fit, bend=Bend.of(scale, weights, self._bend_covariance(curvature, moving)))
        self.scale = scale.at(proposal)
        self._check_finite()
        self.nodes = self.scale.grid(posterior_sd, len(self.nodes))
        return None

    def _take_products(self, sums: Sums, factor: float) -> None:
        self._products, self._factor = sums["products"], factor
        self._curved_at, self._anderson = self.scale.vector, Anderson()
        self._design_effect = sums["squared_weights"] * factor**2 / sums["sizes"].sum()

    def _room(self) -> Floats:
        """How far each free entry may fall. Only guessing has a bound."""
        items, free = self.scale.items, self.scale.free_in_vector
        room = np.full(len(free), np.inf)
        room[: items.values.size].reshape(len(items), -1)[:, -1] = items.guessing - _LEAST_GUESSING
        return room[free]

    def _by_values(self) -> Floats:
        """The derivative of each entry of the vector in the value that it stands for: guessing in its logit."""
        items = self.scale.items
        slopes = np.ones(items.values.shape)
        slopes[:, -1] = np.where(items.guesses, items.guessing * (1 - items.guessing), 1)
        return np.r_[slopes.ravel(), np.ones(len(self.scale.vector) - slopes.size)]

    def _units(self) -> Floats:
        """Times these, moves in the vector are those of a scale with SD 1."""
        scale, of_items = self.scale, np.ones(self.scale.items.values.shape)
        of_items[:, 0] = scale.sds.mean()
        return np.r_[of_items.ravel(), 1 / scale.sds, np.ones(len(scale.sds) + TERMS)]

    def _with_priors(self, scale: Scale, counts: Floats) -> tuple[Floats, Floats]:
        """The gradient and the curvature of the log posterior."""
        shape, free = scale.items.values.shape, scale.free_in_vector
        size, by_values = int(free.sum()), self._by_values()[: scale.items.values.size].reshape(shape)
        gradient, curvature = np.zeros(size + 1), np.zeros((size + 1, size + 1))
        np.multiply(self._products, self._factor, out=curvature[:size, :size])
        np.add.at(gradient, self._columns, np.einsum("rsq,rq->rs", self._scores, counts))
        _, prior_gradient, information = scale.priors.evaluate(scale.items)
        entry = scale.column_in_vector[: by_values.size].reshape(shape)
        gradient[entry] += prior_gradient / by_values
        curvature[entry[:, :, None], entry[:, None]] += information / by_values[:, :, None] / by_values[:, None]
        gradient, curvature = gradient[:size], curvature[:size, :size]
        gradient[-TERMS:] -= scale.tilt / PRIOR_SDS**2
        # The ridge is worth a few students. It steadies the steps of an item that few took, and moves no maximum.
        curvature[np.diag_indices(size)] += np.r_[0.5 * self._units()[free][:-TERMS] ** 2, PRIOR_SDS**-2]
        return gradient, curvature

    def _with_empty_tails(self, scale: Scale, counts: Floats, curvature: Floats) -> Floats:
        """A tilt can raise a hump where there are no students, whose scores cannot show what that costs.

        The tilt's own block of the Hessian is known exactly, so what it has beyond the outer products is added.
        """
        counts, scores = scale.split_counts(counts)[1], scale.group_scores(self.nodes)[0][:, 2:]
        exact = scale.group_information(self.nodes, counts)[:, 2:, 2:].sum(axis=0)
        values, vectors = np.linalg.eigh(exact - np.einsum("gsq,gtq,gq->st", scores, scores, counts))
        curvature = curvature.copy()
        curvature[-TERMS:, -TERMS:] += vectors * np.maximum(values, 0) @ vectors.T
        return curvature

    def _step(self, gradient: Floats, curvature: Floats) -> tuple[Floats, Bools]:
        """Newton's step in the whole vector, and the free entries that do not stop at the least guessing."""
        free, room = self.scale.free_in_vector, self._room()
        whole = np.zeros(len(free))
        moving = (room > _LEAST_GUESSING) | (gradient > 0)
        while True:
            step = np.where(moving, 0, -room)
            step[moving] = np.linalg.solve(curvature[np.ix_(moving, moving)], (gradient - curvature @ step)[moving])
            step /= max(1, np.abs(step[-TERMS:]).max() / _LONGEST_TILT_STEP)
            if not (beyond := moving & (step < -room)).any():
                break
            moving &= ~beyond
        whole[free] = step
        return whole / max(1, np.abs(whole * self._units()).max() / _LONGEST_STEP), moving

    @staticmethod
    def _admissible(vector: Floats, fallback: Scale) -> Floats:
        trial = fallback.at(vector)
        return replace(trial, items=admissible(trial.items, fallback.items, trial.priors)).vector

    def evidence(self, sums: Sums, normal: ScaleFit) -> float:
        """The log Bayes factor for a tilt, from a pass at the `normal` fit.

        The tilt's efficient score and information are each divided by Kish's effect of unequal weights.
        """
        self._take_products(sums, normal.weight_factor)
        scale = replace(self.scale, priors=normal.scale.priors)
        gradient, curvature = self._with_priors(scale, sums["counts"] * normal.weight_factor)
        if not (inside := self._room() > _LEAST_GUESSING).all():
            gradient, curvature = gradient[inside], curvature[np.ix_(inside, inside)]
        follow = np.linalg.solve(curvature[:-TERMS, :-TERMS], curvature[:-TERMS, -TERMS:])
        score = (gradient[-TERMS:] - gradient[:-TERMS] @ follow) * PRIOR_SDS / self._design_effect
        efficient = curvature[-TERMS:, -TERMS:] - curvature[-TERMS:, :-TERMS] @ follow
        information = (efficient * np.outer(PRIOR_SDS, PRIOR_SDS) - np.eye(TERMS)) / self._design_effect
        precision = np.eye(TERMS) + information
        return float(score @ np.linalg.solve(precision, score) - np.linalg.slogdet(precision)[1]) / 2

    def _bend_covariance(self, curvature: Floats, moving: Bools) -> Floats:
        """The tilt's covariance with the items free, less that with them held."""
        of_groups = np.arange(len(moving)) >= self.scale.free.sum()
        free, held = (
            np.linalg.solve(curvature[np.ix_(own, own)], np.eye(own.sum(), TERMS, TERMS - own.sum()))[-TERMS:]
            for own in (moving, of_groups)
        )
        return (free - held) * self._design_effect
