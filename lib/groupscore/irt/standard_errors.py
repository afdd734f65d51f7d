"""Standard errors of a calibration, from the observed information (Louis, 1982), in one more pass.

With unequal weights or with clusters they are sandwich errors. The posterior covariance of a student's
score is taken from its projection on the first few polynomials orthonormal under that posterior, which
replaces a sum over all nodes by a handful of terms.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import coo_array, csr_array, vstack

from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints, slices
from groupscore.common.batches import Batches, Largest, Sums
from groupscore.irt.calibration import ScaleFit, on_scale
from groupscore.irt.expectation import WeightedResponses, distinct_patterns, form_blocks, precision_for
from groupscore.irt.items import Items
from groupscore.irt.models import log_probability_gradients
from groupscore.irt.polynomials import DEGREE, polynomials_by_degree
from groupscore.irt.scale import Scale
from groupscore.irt.student_scores import Slots, posteriors
from groupscore.irt.tilt import PRIOR_SDS

_CLUSTERS_AT_A_TIME = 2048
_DIFFERENCE = 1e-5
_FLAT = 1e-7
_TILTED_DEGREE = 7


@dataclass(frozen=True)
class ScaleErrors:
    """Covariance of each item's `values` (item, parameter, parameter) and errors of the groups' moments.

    NaN marks what was held, or what the data do not identify.
    """

    item_covariance: Floats
    mean_se: Floats
    sd_se: Floats


def standard_errors(
    examinees: Batches[WeightedResponses], fits: list[ScaleFit], scale_of_item: Ints
) -> list[ScaleErrors]:
    """The errors of every fitted scale."""
    for fit in fits:
        what, remedy = f"parameters in '{fit.scale.name}'", "Set calibration.standard_errors: false."
        limits.require_within(int(fit.scale.free_in_vector.sum()), limits.PARAMETERS_WITH_ERRORS, what, remedy)
    points, rough = [(fit.scale, fit.nodes) for fit in fits], partial(scale_sums, rough=True)
    sums = examinees.sum(partial(information_sums, points, scale_of_item, sums_of=rough))
    return [_errors(fit, sums.pop(index)) for index, fit in enumerate(fits)]


def published_errors(items: Items, covariance: Floats) -> dict[str, Floats]:
    """Delta-method errors of the slope, intercepts, b, c, d and steps. NaN where nothing was estimated."""

    def reported(values: Floats) -> Floats:
        at = items.with_values(values)
        return np.column_stack(
            [values[:, :-1], at.difficulty, at.guessing, at.difficulty[:, None] - at.steps, at.steps]
        )

    shifts = _DIFFERENCE * np.eye(items.values.shape[1])
    jacobian = np.stack([reported(items.values + shift) - reported(items.values - shift) for shift in shifts], axis=-1)
    jacobian /= 2 * _DIFFERENCE
    variance = np.einsum("irp,ipq,irq->ir", jacobian, covariance, jacobian)
    errors = np.sqrt(np.where(variance > 0, variance, np.nan))
    steps = items.categories - 1
    parts = np.split(errors, np.cumsum([1, steps, 1, 1, steps]), axis=1)
    return dict(zip(("slope", "intercept", "b", "c", "d", "step"), parts, strict=True))


def information_sums(
    points: list[tuple[Scale, Floats]],
    scale_of_item: Ints,
    examinees: WeightedResponses,
    sums_of: Callable[[Scale, Floats, WeightedResponses], Sums] | None = None,
) -> Sums:
    """For each scale with its nodes, `scale_sums` or another function of the responses to its items."""
    sums_of = sums_of or scale_sums
    return {
        index: sums_of(scale, nodes, on_scale(examinees, scale_of_item == index, scale.items.categories))
        for index, (scale, nodes) in enumerate(points)
    }


def scale_sums(scale: Scale, nodes: Floats, examinees: WeightedResponses, rough: bool = False) -> Sums:
    """The `missing` information, and the `outer` products of the clusters' weighted scores.

    With `rough` a large batch is taken in single precision, unless a tilt leaves the information nearly flat.
    """
    patterns, students, pattern = distinct_patterns(examinees)
    if not len(students):
        return {}
    blocks = list(form_blocks(patterns, len(scale.items), scale.items.categories, len(scale.means)))
    dtype, degree = precision_for(blocks) if rough else float, DEGREE
    if scale.tilt.size:
        dtype, degree = float, _TILTED_DEGREE
    scores, entries = scale.row_scores(nodes)
    slots = Slots.of(scores, np.r_[scale.column_in_vector, -1][entries], dtype)
    # Weights of any size would take single precision out of its range.
    missing, mean_scores, heaviest = np.zeros((slots.size, slots.size)), [], patterns.weight.max()
    for block, posterior in posteriors(blocks, scale.log_table(nodes), dtype):
        functions = polynomials_by_degree(posterior, nodes, degree)
        functions[1:] *= np.sqrt(block.weight / heaviest).astype(dtype)
        projections = slots.averaged(block, functions)
        projections.add_products(missing, slice(1, None), dtype)
        mean_scores.append(_by_student(*projections.first_term(), slots.size))
    missing *= heaviest
    clusters, cluster = np.unique(examinees.cluster[students], return_inverse=True)
    weights = examinees.weight[students]
    of_patterns = csr_array((weights, (cluster.astype(np.int32), pattern.astype(np.int32))))
    return {
        "missing": missing,
        "outer": OuterProducts.of(of_patterns @ vstack(mean_scores, format="csr")),
        "clusters": len(clusters),
        "heaviest": Largest(weights.max()),
    }


def _by_student(columns: Ints, values: Floats, size: int) -> Any:
    """From axes (student, place) to a sparse matrix (student, parameter)."""
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    entries = values.astype(float, order="C").ravel(), columns.astype(np.int32, order="C").ravel(), starts
    matrix = csr_array(entries, shape=(len(values), size))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class OuterProducts:
    """A sum of the outer products of sparse `rows`, which stay as they are while they are fewer than their columns.

    Once they are more, they are multiplied out and added to `total`.
    """

    rows: Any
    total: Floats | None = None

    @classmethod
    def of(cls, rows: Any, total: Floats | None = None) -> OuterProducts:
        whole = cls(rows, total)
        return whole if rows.shape[0] < rows.shape[1] else cls(rows[:0], whole.matrix())

    def __add__(self, other: OuterProducts) -> OuterProducts:
        totals = [each.total for each in (self, other) if each.total is not None]
        return self.of(vstack([self.rows, other.rows], format="csr"), reduce(np.add, totals) if totals else None)

    def matrix(self) -> Floats:
        count, size = self.rows.shape
        total = np.zeros((size, size)) if self.total is None else self.total.copy()
        # A batch holds few of the groups, and so meets few of the parameters that belong to one.
        used = np.flatnonzero(np.bincount(self.rows.indices))
        for part in slices(count, _CLUSTERS_AT_A_TIME):
            dense = self.rows[part].toarray().take(used, axis=1)
            total[np.ix_(used, used)] += dense.T @ dense
        return total


def complete_information(fit: ScaleFit, share: Floats | None = None) -> tuple[Floats, Floats]:
    """Minus the Hessian of the expected complete log-likelihood, and the priors' information.

    `share` is the part of its prior that each item carries, where several stand for one.
    """
    complete, prior, loose = _complete_parts(fit, share)
    return complete.toarray(), prior.toarray() - loose.T @ loose


def _complete_parts(fit: ScaleFit, share: Floats | None = None) -> tuple[Any, Any, Floats]:
    """The same as sparse matrices, and the rows (centre, parameter) whose outer products the priors' one lacks."""
    scale, items = fit.scale, fit.scale.items
    share = np.ones(len(items)) if share is None else share
    item_counts, group_counts = scale.split_counts(fit.counts)

    def gradient(shift: Floats) -> Floats:
        scores = log_probability_gradients(items.with_values(items.values + shift), fit.nodes)
        return np.einsum("ipcq,icq->ip", scores, item_counts)

    shifts = _DIFFERENCE * np.eye(items.values.shape[1])
    blocks = np.stack([gradient(-shift) - gradient(shift) for shift in shifts], axis=-1) / (2 * _DIFFERENCE)
    size, column = int(scale.free_in_vector.sum()), scale.column_in_vector

    def spread(blocks: Floats, entry: Ints) -> Any:
        """Blocks (item or group, entry, entry) as a matrix of the free entries."""
        rows, columns = np.broadcast_arrays(entry[:, :, None], entry[:, None, :])
        free = (rows >= 0) & (columns >= 0)
        return coo_array((blocks[free], (rows[free], columns[free])), shape=(size, size)).tocsr()

    entry, tilt = column[: items.values.size].reshape(items.values.shape), scale.split_vector(column)[-1]
    of_groups = spread(scale.group_information(fit.nodes, group_counts), column[scale.group_scores(fit.nodes)[1]])
    prior = spread(scale.priors.evaluate(items)[2] * share[:, None, None], entry)
    prior += spread(PRIOR_SDS[: len(tilt), None, None] ** -2, tilt[:, None])
    centres = scale.priors.loose_centres(items, share)
    loose = np.zeros((len(centres), size))
    loose[:, entry[scale.free[:, 0], 0]] = centres[:, scale.free[:, 0]]
    return spread(blocks, entry) + of_groups, prior, loose


def _inverse(information: Floats) -> tuple[Floats, Bools]:
    """The inverse within the directions that the data identify, and the parameters that lean on the others.

    A large bank's information is hundreds of megabytes, so it is overwritten, one triangle first.
    """
    diagonal, failed = information.diagonal().copy(), True
    if len(information):
        factor, failed = lapack.dpotrf(information.T, lower=True, clean=False, overwrite_a=True)
    if not failed:
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
        # The trace bounds the largest eigenvalue, which spares a decomposition that costs ten times as much.
        if np.trace(inverse) < 1 / _FLAT:
            for row in range(1, len(inverse)):
                inverse[row, :row] = inverse[:row, row]
            return inverse, np.zeros(len(inverse), bool)
    np.fill_diagonal(information, diagonal)
    values, vectors = np.linalg.eigh(information, "L")
    flat = values < _FLAT
    return (vectors[:, ~flat] / values[~flat]) @ vectors[:, ~flat].T, (vectors[:, flat] ** 2).sum(axis=1) > 1e-3


def _divided(matrix: Floats, units: Floats) -> Floats:
    """In place, rows and columns alike."""
    matrix /= units
    matrix /= units[:, None]
    return matrix


class _Sandwich:
    """inverse (factor x outer + the priors' information) inverse, of which only small blocks are ever needed."""

    def __init__(self, inverse: Floats, outer: OuterProducts, factor: float, prior: Any, loose: Floats) -> None:
        self._inverse, self._prior = inverse, prior
        self._half = None if outer.total is None else inverse @ outer.total * factor
        self._clusters, self._loose = inverse @ (outer.rows * np.sqrt(factor)).toarray().T, inverse @ loose.T

    def among(self, rows: Ints) -> Floats:
        inverse, clusters, loose = self._inverse[rows], self._clusters[rows], self._loose[rows]
        half = self._prior @ inverse.T + (0 if self._half is None else self._half[rows].T)
        return inverse @ half + clusters @ clusters.T - loose @ loose.T


def _errors(fit: ScaleFit, sums: Sums) -> ScaleErrors:
    scale = fit.scale
    complete, prior, loose = _complete_parts(fit)
    known, information = (complete + prior).tocoo(), sums.pop("missing")
    # Louis's identity: observed = complete - missing. Scaled to a unit diagonal, one threshold tells what is flat.
    information *= -fit.weight_factor
    information[known.row, known.col] += known.data
    if len(loose):
        information -= loose.T @ loose
    units = np.sqrt(np.abs(known.diagonal() - (loose**2).sum(axis=0))) + 1e-12
    inverse, unidentified = _inverse(_divided(information, units))
    inverse = _divided(inverse, units)
    clusters = sums["clusters"]
    unequal_weights = sums["heaviest"].value * fit.weight_factor > 1 + 1e-9
    sandwich = None
    if unequal_weights or clusters < fit.group_sizes.sum():
        small_sample = clusters / (clusters - 1) if clusters > 1 else np.nan
        sandwich = _Sandwich(inverse, sums["outer"], fit.weight_factor**2 * small_sample, prior, loose)

    def covariance(entries: Ints) -> Floats:
        """Of a few entries of the vector."""
        own, block = np.flatnonzero(entries >= 0), np.zeros((len(entries), len(entries)))
        rows = entries[own]
        block[np.ix_(own, own)] = sandwich.among(rows) if sandwich else inverse[np.ix_(rows, rows)]
        block[own[unidentified[rows]], own[unidentified[rows]]] = np.nan
        return block

    of_items, of_means, of_sds, _ = scale.split_vector(scale.column_in_vector)
    of_groups = np.r_[of_means, of_sds]
    group_variances = np.where(of_groups >= 0, np.diag(covariance(of_groups)), np.nan)
    mean_se, log_sd_se = np.sqrt(group_variances).reshape(2, -1)
    item_covariance = np.array([covariance(entries) for entries in of_items.reshape(scale.items.values.shape)])
    return ScaleErrors(item_covariance, mean_se, log_sd_se * scale.sds)
