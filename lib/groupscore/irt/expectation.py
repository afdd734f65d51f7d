"""The E-step of calibration: expected counts by outcome and node, as two matrix products a block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, Ints, slices_of_runs
from groupscore.common.batches import Sums
from groupscore.irt.responses import Responses

_SMALLEST_BLOCK, _LARGEST_BLOCK = 160, 1536
_SHORT_TEST = 14
_LARGE_BATCH = 4_000
_SPARSE_BELOW = 0.06
_NEGLIGIBLE_LOG = -60.0


@dataclass(frozen=True)
class WeightedResponses:
    """A batch of students to calibrate on. Students with the same `form` saw the same items."""

    responses: Responses
    weight: Floats
    group: Ints
    form: Ints
    cluster: Ints


@dataclass(frozen=True)
class FormBlock:
    """Students who saw much the same items, as indicators with axes (row, student).

    `rows` index a table of log probabilities: the outcomes, and after them the groups, so that a
    student's prior enters the same product as the responses. Where the whole block answered an item,
    its lowest outcome follows from the others, which halves the product for a dichotomous one:
    `implied` lists those outcomes, and `complement` (implied, row) gives their indicators from the rest.
    """

    rows: Ints
    indicators: Any
    weight: Floats
    implied: Ints
    complement: Floats

    def own_table(self, log_table: Floats) -> Floats:
        """The block's rows of the table, with the implied outcomes folded into them."""
        return log_table.take(self.rows, 0) + self.complement.T @ log_table.take(self.implied, 0)


def distinct_patterns(examinees: WeightedResponses) -> tuple[WeightedResponses, Ints, Ints]:
    """Students who responded, sorted by form, with equal response patterns merged and their weights added.

    Also gives the students who count, and the pattern of each. On a short subscale there are far fewer
    patterns than students; on a long one it is not worth looking.
    """
    responses = examinees.responses
    students = np.flatnonzero((responses.lengths > 0) & (examinees.weight > 0))
    representative, pattern = students, np.arange(len(students))
    if len(responses.outcome) < _SHORT_TEST * len(students):
        first, pattern = responses.take(students).patterns(examinees.group[students])
        representative = students[first]
    order = np.argsort(examinees.form[representative], kind="stable")
    representative, place = representative[order], np.empty_like(order)
    place[order] = np.arange(len(order))
    weight = np.bincount(place[pattern], examinees.weight[students], len(representative))
    responses = (
        responses if np.array_equal(representative, np.arange(len(responses))) else responses.take(representative)
    )
    merged = WeightedResponses(
        responses, weight, examinees.group[representative], examinees.form[representative], representative
    )
    return merged, students, place[pattern]


def form_blocks(examinees: WeightedResponses, items: int, categories: int, groups: int) -> Iterator[FormBlock]:
    """Cut students, who are sorted by form, into blocks that saw much the same items."""
    for students in slices_of_runs(examinees.form, _SMALLEST_BLOCK, _LARGEST_BLOCK):
        yield _block(examinees, students, items, categories, groups)


def _block(examinees: WeightedResponses, students: slice, items: int, categories: int, groups: int) -> FormBlock:
    responses, outcomes = examinees.responses.slice(students), items * categories
    count, group_rows, weight = len(responses), outcomes + examinees.group[students], examinees.weight[students]
    credits = np.bincount(responses.outcome, responses.credit, outcomes + groups)
    used = credits > 0
    used[group_rows] = True
    place, student = np.cumsum(used) - 1, np.arange(count)
    rows = np.flatnonzero(used)
    if len(responses.outcome) < _SPARSE_BELOW * len(rows) * count:
        from scipy.sparse import csc_array

        cells = place[np.r_[responses.outcome, group_rows]], np.r_[responses.student, student]
        sparse = csc_array((np.r_[responses.credit, np.ones(count, np.float32)], cells), shape=(len(rows), count))
        return FormBlock(rows, sparse, weight, rows[:0], np.zeros((0, len(rows)), np.float32))
    indicators = np.zeros((len(rows), count), np.float32)
    indicators.reshape(-1)[(place * count).take(responses.outcome) + responses.student] = responses.credit
    indicators[place[group_rows], student] = 1
    answered_by_all = np.flatnonzero(credits[:outcomes].reshape(items, categories).sum(axis=1) > count - 0.5)
    implied = np.searchsorted(rows, answered_by_all * categories)
    kept = np.delete(rows, implied)
    # A lowest outcome's indicator is 1, which is the sum of the groups' rows, less the item's other outcomes.
    complement = (kept >= outcomes).astype(np.float32) - (kept // categories == answered_by_all[:, None])
    return FormBlock(kept, np.delete(indicators, implied, axis=0), weight, rows[implied], complement)


def relative_density(log_density: Floats, dtype: Any = None) -> tuple[Floats, Floats]:
    """Exponentiate in place, with the largest of each column (student) at 1; also gives that peak's log.

    `dtype` is the type in which to take the exponential itself.
    """
    peak = log_density.max(axis=0)
    log_density -= peak
    # The floor keeps exp away from subnormal numbers, which are many times slower.
    # `clip` is three times as fast as `maximum` against a number.
    return np.exp(log_density.clip(_NEGLIGIBLE_LOG, 0, out=log_density), out=log_density, dtype=dtype), peak


def precision_for(blocks: list[FormBlock]) -> Any:
    """Single for a large batch, whose rounding averages out over the students."""
    return np.float32 if sum(len(block.weight) for block in blocks) > _LARGE_BATCH else np.float64


def expected_counts(blocks: list[FormBlock], log_table: Floats, nodes: Floats, rough: bool = False) -> Sums:
    """Weighted posterior counts with the axes of `log_table` (row, node), and the log-likelihood.

    A large batch takes its exponentials in single precision. With `rough` it takes its products so too, which is twice
    as fast again.
    """
    exp_dtype = precision_for(blocks)
    dtype = exp_dtype if rough else np.float64
    counts, log_table = np.zeros_like(log_table), log_table.astype(dtype)
    if not blocks:
        return {"counts": counts, "log_likelihood": 0.0, "precision": 0.0}
    # Each posterior's moments give its precision, from which the next grid's spacing follows.
    powers = (nodes ** np.arange(3)[:, None]).astype(dtype)
    weight, moments, peaks = np.concatenate([block.weight for block in blocks]), [], []
    # Weights of any size would take single precision out of its range.
    heaviest = weight.max()
    for block in blocks:
        indicators = block.indicators.astype(dtype, copy=False)
        density, peak = relative_density(block.own_table(log_table).T @ indicators, exp_dtype)
        peaks.append(peak)
        moments.append(powers @ density)
        density *= (block.weight / heaviest / moments[-1][0]).astype(dtype, copy=False)
        found = (indicators @ density.T).astype(float, copy=False)
        counts[block.rows] += found
        counts[block.implied] += np.maximum(block.complement @ found, 0)
    mass, first, second = np.hstack(moments).astype(float, copy=False)
    # A posterior narrower than the grid shows as a variance near 0; the floor makes the grid refine gradually.
    variance = second / mass - (first / mass) ** 2 + (nodes[1] - nodes[0]) ** 2 / 16
    log_likelihood = weight @ (np.concatenate(peaks) + np.log(mass))
    return {"counts": counts * heaviest, "log_likelihood": log_likelihood, "precision": weight @ (1 / variance)}
