"""Keeps the drawn errors of many main effects from widening the plausible values.

The noise that a main effect fits is made up for by a smaller residual variance, but its drawn errors, of level and of
spread, are not. With dozens of main effects that shows in the SDs, and in the correlations between subscales. So a few
trial draws measure how much wider than their posteriors the values are, and each student's own noise gives that up.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats, matrix_function
from groupscore.common.batches import Sums

TRIAL_DRAWS = 10
STUDENTS_PER_HARMLESS_EFFECT = 200
"""With fewer main effects than one for so many students, an SD widens by about a tenth of its error at most."""

# The students keep at least this share of their posterior variance in every direction.
_LEAST_KEPT = 0.25
_RIDGE = 1e-3


def in_pairs(errors: Floats) -> Floats:
    """Half of the draws' errors and their opposites. An error in an SD then cancels, and only its square counts."""
    half = errors[..., : TRIAL_DRAWS // 2]
    return np.concatenate([half, -half], axis=-1)


def widths(weight: Floats, mean: Floats, covariance: Floats, values: Floats) -> Sums:
    """Of posteriors and of their draws (subscale, draw, student)."""
    deviations = values - mean[:, None]
    drawn = np.tensordot(deviations * weight, deviations, ((1, 2), (1, 2))) / values.shape[1]
    return {"posterior": covariance @ weight, "drawn": drawn}


def narrowing(sums: Sums) -> Floats:
    """The matrix by which to multiply each student's normal numbers, from the sum of the `widths`."""
    # The average student's draws are sd x root(correlations) x those numbers, as in `draws.correlated_normals`.
    sd = np.sqrt(np.diag(sums["posterior"]))
    correlations = sums["posterior"] / np.outer(sd, sd)
    standard = matrix_function(correlations, lambda values: np.maximum(values, _RIDGE) ** -0.5) / sd
    excess = standard @ (sums["drawn"] - sums["posterior"]) @ standard.T
    return matrix_function(excess, lambda values: np.sqrt(np.clip(1 - values, _LEAST_KEPT, 1)))
