"""Weighted totals of a statistic's features by cell, and the replicated statistics that follow from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from groupscore.common.arrays import Floats, Ints, run_starts, slices, stable_order, symmetric_root
from groupscore.common.batches import Keyed
from groupscore.survey.statistics import Statistic
from groupscore.survey.variance import NUDGE, SELF_WEIGHTING, Replicated, Replication, sum_pairs

_EMPTY = 1e-11
_NUMBERS_AT_A_TIME = 200_000


@dataclass(frozen=True)
class Observations:
    """A batch of students. An atom is the finest group that is summed: a cell within a sample; -1 leaves one out.

    `values` has axes (student, plausible value). Where they differ between the groups that share an atom, a slot
    axis follows, and then any that the statistic takes. Rows that only carry weights are not `counted` as students.
    """

    values: Floats
    weight: Floats
    replicates: Floats
    atom: Ints
    counted: bool = True


def feature_totals(observations: Observations, statistic: Statistic, design: Replication) -> Keyed:
    """What a batch contributes for each atom, flattened. One matrix product serves all replicates and values."""
    order = stable_order(observations.atom)
    order = order[np.searchsorted(observations.atom[order], 0) :]
    keys, draws = observations.atom[order][run_starts(observations.atom[order])], observations.values.shape[1]
    width, used = statistic.features(observations.values[:1])[0, 0].size, design.variance_values(draws)
    spread_shape = (used, 1 + width, 1 + width) if design.is_simple else (design.count, 1 + used * width)
    rows = np.zeros((len(keys), 2 + width + draws * width + int(np.prod(spread_shape))))
    counts, full, spread = np.split(rows, np.cumsum([1 + width, 1 + draws * width]), axis=1)
    for some in slices(len(order), max(_NUMBERS_AT_A_TIME // (draws * width + design.count), 500)):
        students = order[some]
        augmented = np.empty((len(students), 1 + draws * width))
        augmented[:, 0] = 1
        augmented[:, 1:] = statistic.features(observations.values.take(students, 0)).reshape(len(students), -1)
        in_a_row = (np.diff(students) == 1).all()
        replicates = (
            observations.replicates[students[0] : students[-1] + 1]
            if in_a_row
            else observations.replicates.take(students, 0)
        )
        weight = observations.weight[students]
        starts = run_starts(observations.atom[students])
        first = np.searchsorted(keys, observations.atom[students[0]])
        if observations.counted:
            counts[first : first + len(starts)] += np.add.reduceat(augmented[:, : 1 + width], starts)
        varying = augmented[:, : 1 + used * width]
        if design.is_simple:
            scale = np.sqrt(weight) if design.method == SELF_WEIGHTING else weight
            varying = _with_constant(varying * scale[:, None], used)
        for row, (start, stop) in enumerate(pairwise([*starts.tolist(), len(students)]), first):
            full[row] += weight[start:stop] @ augmented[start:stop]
            cell = varying[start:stop]
            product = (
                cell.transpose(1, 2, 0) @ cell.swapaxes(0, 1) if design.is_simple else replicates[start:stop].T @ cell
            )
            spread[row] += product.ravel()
    return Keyed(keys, rows)


@dataclass(frozen=True)
class Totals:
    """Totals for each atom. The last axis is the sum of weights and then the features, slot by slot.

    `counts` (atom, feature) is unweighted, on the first value; `full` has axes (atom, value, feature);
    `changes` (atom, value, replicate, feature) is each replicate less the full sample.
    """

    counts: Floats
    full: Floats
    changes: Floats

    @classmethod
    def of(cls, summed: Keyed, statistic: Statistic, design: Replication, draws: int, slots: int = 1) -> Totals:
        atoms, width, used = len(summed.keys), slots * statistic.width, design.variance_values(draws)
        counts, flat, spread = np.split(summed.values, np.cumsum([1 + width, 1 + draws * width]), axis=1)
        full = _with_constant(flat, draws)
        if design.is_simple:
            return cls(counts, full, _root(spread.reshape(atoms, used, 1 + width, 1 + width)))
        changes = spread.reshape(atoms, design.count, 1 + used * width) - flat[:, None, : 1 + used * width]
        return cls(counts, full, _with_constant(changes, used).swapaxes(1, 2))

    def scaled(self, factor: Floats, design: Replication) -> Totals:
        """As if each atom's weights were multiplied by its factor."""
        of_changes = np.sqrt(factor) if design.method == SELF_WEIGHTING else factor
        return replace(
            self, full=self.full * factor[:, None, None], changes=self.changes * of_changes[:, None, None, None]
        )


def replicate(
    totals: Totals,
    statistic: Statistic,
    design: Replication,
    target: Ints,
    atom: Ints,
    sample: Ints,
    slot: Ints | None = None,
) -> Replicated:
    """The statistic for targets that are unions of atoms: `atom[i]`, of `sample[i]`, belongs to `target[i]`.

    It takes the features in `slot[i]`, if the totals have several slots.
    """

    def of_members(of_atoms: Floats) -> Floats:
        found = of_atoms if np.array_equal(atom, np.arange(len(of_atoms))) else of_atoms[atom]
        if slot is None or found.shape[-1] == 1 + statistic.width:
            return found
        columns = np.c_[np.zeros_like(slot), 1 + statistic.width * slot[:, None] + np.arange(statistic.width)]
        return np.take_along_axis(found, columns.reshape(len(slot), *[1] * (found.ndim - 2), -1), -1)

    alone = np.zeros_like(target)
    full = sum_pairs(target, alone, of_members(totals.full))[2]
    # In a simple random sample every atom varies independently of the others.
    of_samples = sample if design.independent else alone
    varying = atom if design.is_simple else of_samples
    row_target, row_sample, changes = sum_pairs(target, varying, of_members(totals.changes))
    used, students = changes.shape[1], np.bincount(target, totals.counts[atom, 0])
    values = statistic.finish(full[..., 1:] / full[..., :1])
    deviations = np.empty((len(changes), values.shape[2], *changes.shape[1:3]))
    for rows in slices(len(changes), max(_NUMBERS_AT_A_TIME // (changes[0].size + 1), 1)):
        own = row_target[rows]
        at = full[own, :used, None]
        if design.is_simple:
            size = students[own, None, None, None]
            scale = (at[..., :1] if design.method == SELF_WEIGHTING else size) / np.where(size > 1, size - 1, np.nan)
            step = NUDGE * np.sqrt(scale) * changes[rows]
            moved = (_perturbed(statistic, at, step) - _perturbed(statistic, at, -step)) / (2 * NUDGE)
        else:
            scale = design.deviation_scale(row_sample[rows])[:, None, :, None]
            moved = _perturbed(statistic, at, changes[rows]) - values[own, :used, None]
            # A replicate that a sample does not have counts for nothing, even if its weights are all zero.
            moved = moved * scale if scale.all() else np.where(scale > 0, moved * scale, 0)
        deviations[rows] = np.moveaxis(moved, -1, 1)
    return Replicated(values.swapaxes(1, 2), row_target, row_sample, deviations)


def _perturbed(statistic: Statistic, full: Floats, changes: Floats) -> Floats:
    weight = full[..., :1] + changes[..., :1]
    # A replicate that drops every student of a target has no estimate; rounding must not invent one.
    weight = np.where(weight > _EMPTY * full[..., :1], weight, np.nan)
    return statistic.finish((full[..., 1:] + changes[..., 1:]) / weight)


def _with_constant(flat: Floats, draws: int) -> Floats:
    """From (..., 1 + value x feature) to (..., value, 1 + feature), the leading entry repeated for each value."""
    features = flat[..., 1:].reshape(*flat.shape[:-1], draws, (flat.shape[-1] - 1) // draws)
    return np.concatenate([np.broadcast_to(flat[..., None, :1], (*features.shape[:-1], 1)), features], axis=-1)


def _root(second_moments: Floats) -> Floats:
    """Rows whose cross products are the totals' covariance: nudging along them is the delta method.

    The first row moves the sum of weights, and the others what is left of the features beside it. A root of the
    whole matrix would lose the spread of values that lie far from zero.
    """
    corner = second_moments[..., :1, :1]
    first = second_moments[..., :1, :] / np.sqrt(np.where(corner > 0, corner, np.inf))
    rest = (second_moments - first.swapaxes(-1, -2) * first)[..., 1:, 1:]
    squares, whole = np.einsum("...ff->...f", rest), np.einsum("...ff->...f", second_moments)[..., 1:]
    units = np.sqrt(np.where(squares > 1e-14 * whole, squares, 0))
    inverse = 1 / np.where(units > 0, units, np.inf)
    root = np.zeros_like(second_moments)
    root[..., :1, :] = first
    root[..., 1:, 1:] = symmetric_root(rest * inverse[..., :, None] * inverse[..., None, :]) * units[..., None, :]
    return root
