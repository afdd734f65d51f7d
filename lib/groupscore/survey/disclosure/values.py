"""Plausible values that cannot be traced to an id.

A run's draws follow from its seed and each student's id, so a reader could work out an id's random numbers and look for
them among the rows, or in the means of a small class, which would show the student's background. Here each student
keeps only their mean, and gets a new scatter around it.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import helmert

from groupscore.common.arrays import Floats, Ints, group_sums, matrix_function, rows_by_label, symmetric_root
from groupscore.survey.disclosure.risk import classes_of

_NEIGHBOURS = 100


def redrawn(values: Floats, codes: Ints, weight: Floats, random: np.random.Generator) -> Floats:
    """Axes (student, plausible value, score). `codes` (student, variable) are the released values."""
    fresh, absent = np.full(values.shape, np.nan), np.isnan(values.sum(axis=1))
    for _, rows in rows_by_label(classes_of(absent.astype(int))):
        if (held := ~absent[rows[0]]).any():
            place = np.ix_(rows, np.arange(values.shape[1]), held)
            fresh[place] = _scattered(values[place], codes[rows], weight[rows], random)
    return fresh


def _scattered(values: Floats, codes: Ints, weight: Floats, random: np.random.Generator) -> Floats:
    """The scatter is normal, with the covariance of that of students with like scores.

    Every value keeps its mean over everyone, and its covariance within the classes.
    """
    means, draws = values.mean(axis=1, keepdims=True), values.shape[1]
    old, new = values - means, random.standard_normal(values.shape)
    new -= new.mean(axis=1, keepdims=True)
    for rows in np.array_split(np.argsort(means[:, 0].sum(axis=1)), max(len(values) // _NEIGHBOURS, 1)):
        scatter = old[rows].reshape(-1, values.shape[2])
        new[rows] = new[rows] @ symmetric_root(scatter.T @ scatter / (len(rows) * (draws - 1)))
    new += means
    _, first, classes = np.unique(classes_of(codes), return_index=True, return_inverse=True)
    true, centres = (_class_means(each, classes, weight) for each in (values, new))
    wanted = _varying_like(true, centres, codes[first], np.bincount(classes, weight), random)
    return wanted[classes] + _with_covariance_of(new - centres[classes], values - true[classes], weight)


def _varying_like(true: Floats, new: Floats, codes: Ints, weight: Floats, random: np.random.Generator) -> Floats:
    """The classes' new means, in which each orthogonal main effect varies between the values as the true one does.

    That variance has the conditioning model's error, which a scatter lacks. Each effect gets a rotation of its own, so
    a reader who knows one variable cannot undo the others'.
    """
    dummies = [column[:, None] == np.unique(column)[1:] for column in codes.T]
    root, contrasts = np.sqrt(weight)[:, None], helmert(true.shape[1])
    basis = np.linalg.qr(root * np.hstack([np.ones_like(root), *dummies]))[0]
    turns = np.array([_rotation(len(contrasts), random) for _ in basis.T])
    turns[0] = np.eye(len(contrasts))
    wanted, found = (contrasts @ np.tensordot((root * basis).T, each, 1) for each in (true, new))
    return new + np.tensordot(basis / root, contrasts.T @ (turns @ wanted - found), 1)


def _rotation(size: int, random: np.random.Generator) -> Floats:
    """Without these signs, the factor of a QR decomposition leans towards the identity or its negative."""
    turn, triangle = np.linalg.qr(random.standard_normal((size, size)))
    return turn * np.sign(np.diag(triangle))


def _class_means(values: Floats, classes: Ints, weight: Floats) -> Floats:
    totals = group_sums(classes, classes.max() + 1, values.reshape(len(values), -1), weight)
    return (totals / np.bincount(classes, weight)[:, None]).reshape(-1, *values.shape[1:])


def _with_covariance_of(new: Floats, old: Floats, weight: Floats) -> Floats:
    """For each plausible value. A composite stays the same sum of its parts."""

    def inverse_root(values: Floats) -> Floats:
        values = np.maximum(values, 0)
        return values / (values + 1e-10 * values.max(axis=-1, keepdims=True) + 1e-100) ** 1.5

    found, wanted = (np.einsum("s,sva,svb->vab", weight, each, each, optimize=True) for each in (new, old))
    turn = matrix_function(found, inverse_root) @ symmetric_root(wanted)
    return (new.swapaxes(0, 1) @ turn).swapaxes(0, 1)
