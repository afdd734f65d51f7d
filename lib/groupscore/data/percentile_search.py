"""Finds the percentiles of many targets on the workers.

A small target's students go to one task, which sorts them. A large target is first narrowed by a histogram: a task
then gets, for one plausible value, the students in the bins that matter and a lump for each stretch between them.
If an answer falls in a lump, more bins are opened and the pass is repeated.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints, run_starts, slices
from groupscore.common.batches import Sums
from groupscore.engine.protocol import Dataset
from groupscore.survey.percentiles import Ranking
from groupscore.survey.unsorted_percentiles import NUMBERS_IN_CACHE, percentiles_of

NUMBERS_IN_A_TASK = 4_000_000
# In simple-random-sample standard errors: how far a replicate's percentile is first expected to stray.
_REACH = 8
_NOBODY = -1


@dataclass(frozen=True)
class Members:
    """A row for each student of each target, sorted by target. `weights` has the full weight, then any replicates."""

    target: Ints
    values: Floats
    weights: Floats

    def __getitem__(self, rows: slice | Bools | Ints) -> Members:
        return Members(self.target[rows], self.values[rows], self.weights[rows])

    def of(self, target: int) -> Members:
        return self[slice(*np.searchsorted(self.target, [target, target + 1]))]


@dataclass(frozen=True)
class Question:
    """`shares` has axes (target, percentile). The first `replicated` plausible values need every replicate."""

    shares: Floats
    definition: str
    replicated: int


class Search:
    """`students` counts each target's members, who have `draws` values and at most `replicates` replicate weights."""

    def __init__(self, members: Dataset[Members], students: Floats, draws: int, replicates: int) -> None:
        self._students, self._draws = students, draws
        numbers = students * (draws + 1 + replicates)
        large = numbers > NUMBERS_IN_A_TASK
        filled = np.cumsum(np.where(large, 0, numbers)) // (NUMBERS_IN_A_TASK // 4)
        self._task = np.where(large, -1, np.unique(filled, return_inverse=True)[1])
        self._edges: dict[int, Floats] = {}
        self._histograms: Sums = {}
        if large.any():
            spacing = {int(target): int(np.sqrt(students[target])) for target in np.flatnonzero(large)}
            self._edges = {
                target: np.unique(values) for target, values in members.sum(partial(_some_values, spacing)).items()
            }
            self._histograms = members.sum(partial(_histograms, self._edges))

    def find(self, members: Dataset[Members], question: Question) -> tuple[Floats, Floats]:
        """Percentiles with axes (target, percentile, value), and (target, percentile, replicated value, replicate)."""
        found: Sums = {}
        if (self._task >= 0).any():
            dealt = members.regroup(partial(_dealt, self._task), int(self._task.max()) + 1)
            found = dealt.sum(partial(_of_small_targets, question))
        narrowed: Sums = {}
        for attempt in count():
            windows = [
                self._window(target, draw, question, 4**attempt)
                for target in self._edges
                for draw in range(self._draws)
                if np.isnan(narrowed.get((target, draw), np.nan)).any()
            ]
            if not windows:
                break
            lumped = members.regroup(partial(_narrowed, windows, question), len(windows))
            narrowed |= lumped.sum(partial(_of_window, question))
        for target in self._edges:
            each = [narrowed[target, draw] for draw in range(self._draws)]
            found[target] = _parted(np.array(each[: question.replicated]), np.array(each[question.replicated :]))
        nobody = [np.full_like(part, np.nan) for part in next(iter(found.values()))]
        full, replicates = map(
            np.array, zip(*(found.get(each, nobody) for each in range(len(self._task))), strict=True)
        )
        return _inf_as_nan(full).swapaxes(1, 2), _inf_as_nan(replicates).swapaxes(1, 2)

    def _window(self, target: int, draw: int, question: Question, widening: int) -> _Window:
        shares, histogram = question.shares[target], self._histograms[target][draw]
        reach = _REACH * (draw < question.replicated) * np.sqrt(shares * (1 - shares) / self._students[target])
        filled = np.flatnonzero(histogram)
        through = np.cumsum(histogram[filled]) / histogram.sum()
        first, last = (np.searchsorted(through, shares + side * widening * reach) + side * widening for side in (-1, 1))
        bins, (first, last) = np.arange(len(histogram))[:, None], filled[np.clip([first, last], 0, len(filled) - 1)]
        is_open = ((bins >= first) & (bins <= last)).any(axis=1) | (len(filled) < widening)
        changes = run_starts(is_open)
        return _Window(target, draw, np.r_[-np.inf, self._edges[target]][changes], is_open[changes])


@dataclass(frozen=True)
class _Window:
    """One plausible value of one target, cut into stretches that are open or lumped."""

    target: int
    draw: int
    starts: Floats
    is_open: Bools


def _some_values(spacing: Mapping[int, int], members: Members) -> Sums:
    """Bins cut at a sample of the values hold about equally many students, however skewed the values are."""
    return {target: members.of(target).values[::step, 0].tolist() for target, step in spacing.items()}


def _histograms(edges: Mapping[int, Floats], members: Members) -> Sums:
    def histogram(own: Members, cuts: Floats) -> Floats:
        bins = np.searchsorted(cuts, own.values.T, side="right")
        return np.array([np.bincount(each, own.weights[:, 0], len(cuts) + 1) for each in bins], float)

    return {target: histogram(members.of(target), cuts) for target, cuts in edges.items()}


def _narrowed(
    windows: list[_Window], question: Question, members: Members
) -> Iterator[tuple[int, tuple[int, int, Ranking]]]:
    from scipy.sparse import csc_array

    for number, window in enumerate(windows):
        own = members.of(window.target)
        if not len(own.target):
            continue
        values, weights = own.values[:, window.draw], own.weights[:, : None if window.draw < question.replicated else 1]
        stretch = np.searchsorted(window.starts, values, side="right") - 1
        is_open, point = window.is_open[stretch], np.cumsum(~window.is_open)[stretch] - 1
        lumps = window.starts[~window.is_open]
        distinct, place = np.unique(values[is_open], return_inverse=True)
        points, point[is_open] = np.r_[lumps, distinct], len(lumps) + place
        adding = csc_array((np.ones(len(point)), point, np.arange(len(point) + 1)), (len(points), len(point)))
        students = None if question.definition == "simple" else adding @ (weights > 0)
        lumped = np.arange(len(points)) < len(lumps)
        yield number, (window.target, window.draw, Ranking(points, adding @ weights, students, lumped))


def _of_window(question: Question, pieces: list[tuple[int, int, Ranking]]) -> Sums:
    target, draw, first = pieces[0]
    order = np.argsort(np.concatenate([piece.values for *_, piece in pieces]))
    merged = {
        name: np.concatenate([getattr(piece, name) for *_, piece in pieces])[order][None]
        for name in ("values", "weights", "students", "lumped")
        if getattr(first, name) is not None
    }
    return {(target, draw): Ranking(**merged).percentiles(question.shares[[target]], question.definition)[0]}


def _dealt(task_of: Ints, members: Members) -> Iterator[tuple[int, Members]]:
    task = task_of[members.target]
    for start, stop in pairwise([*run_starts(task).tolist(), len(task)]):
        if task[start] >= 0:
            yield int(task[start]), members[start:stop]


def _of_small_targets(question: Question, pieces: list[Members]) -> Sums:
    """Targets of about one size are ranked together, filled up with a student who has no weight."""
    target, values, weights = (
        np.concatenate(arrays) if arrays[1:] else arrays[0]
        for arrays in zip(*(vars(piece).values() for piece in pieces), strict=True)
    )
    order = np.r_[np.argsort(target, kind="stable"), _NOBODY]
    targets, sizes = np.unique(target, return_counts=True)
    starts, size_class = np.cumsum(sizes) - sizes, (4 * np.log2(sizes)).astype(int)
    found: Sums = {}
    for alike in (np.flatnonzero(size_class == each) for each in np.unique(size_class)):
        places = np.arange(sizes[alike].max())
        rows = order[np.where(places < sizes[alike, None], starts[alike, None] + places, -1)]
        shares, cut = question.shares[targets[alike]], question.replicated
        replicated = _ranked(values[:, :cut], weights, rows, shares, question.definition)
        others = _ranked(values[:, cut:], weights[:, :1], rows, shares, question.definition)
        found |= dict(zip(targets[alike].tolist(), map(_parted, replicated, others), strict=True))
    return found


def _ranked(values: Floats, weights: Floats, rows: Ints, shares: Floats, definition: str) -> Floats:
    """Axes (target, value, percentile, weighting), for the students in each line of `rows`."""
    found = np.empty((len(rows), values.shape[1], shares.shape[1], weights.shape[1]))
    if not found.size:
        return found
    for some in slices(len(rows), max(NUMBERS_IN_CACHE // (rows.shape[1] * (values.shape[1] + weights.shape[1])), 1)):
        own, own_weights, nobody = values[rows[some]], weights[rows[some]], rows[some] == _NOBODY
        own[nobody], own_weights[nobody] = np.inf, 0
        found[some] = percentiles_of(own.swapaxes(1, 2).copy(), own_weights, shares[some], definition)
    return found


def _parted(replicated: Floats, others: Floats) -> tuple[Floats, Floats]:
    """From two sets of (value, percentile, weighting) to the full-sample percentiles of both, and the replicates'."""
    full = np.concatenate([each[..., 0] for each in (replicated, others) if len(each)])
    return full, replicated[..., 1:] if len(replicated) else np.zeros((0, full.shape[1], 0))


def _inf_as_nan(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)
