"""Each student's log-likelihood of ability as a cubic spline, which can be read anywhere at a small, fixed cost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from groupscore.common.arrays import Floats, Ints
from groupscore.irt.items import Items
from groupscore.irt.models import log_probabilities
from groupscore.irt.responses import Responses

_MOST_KNOTS = 400


@dataclass(frozen=True)
class Splines:
    """B-spline `coefficients` (row, knot) on knots from `low`, `spacing` apart, less each row's `peak`."""

    low: float
    spacing: float
    coefficients: Floats
    peak: Floats

    @classmethod
    def of_items(cls, items: Items) -> Splines:
        """A row for each outcome, of items whose students have about mean 0 and SD 1."""
        steps = np.nan_to_num(items.steps)
        low, high = np.clip(steps.min() - 4, -14, -7), np.clip(steps.max() + 4, 7, 14)
        spacing = max(
            min(0.25, 0.5 / (np.abs(items.slope) * np.sqrt(items.max_score)).max()), (high - low) / _MOST_KNOTS
        )
        knots = np.arange(low, high, spacing)
        basis = (np.eye(len(knots), k=-1) + 4 * np.eye(len(knots)) + np.eye(len(knots), k=1)) / 6
        basis[[0, -1]] = np.eye(len(knots))[[0, -1]]
        table = log_probabilities(items, knots).reshape(-1, len(knots))
        return cls(float(low), float(spacing), np.linalg.solve(basis, table.T).T.copy(), np.zeros(len(table)))

    def of_students(self, responses: Responses) -> Splines:
        shape = (len(responses), len(self.coefficients))
        summed = csr_array((responses.credit, responses.outcome, responses.offsets), shape=shape) @ self.coefficients
        peak = summed.max(axis=1)
        return Splines(self.low, self.spacing, (summed - peak[:, None]).astype(np.float32), peak)

    @property
    def sharpness(self) -> Floats:
        """Each row's greatest curvature."""
        return -np.diff(self.coefficients.astype(float), 2).min(axis=1) / self.spacing**2

    def at(self, rows: Ints, theta: Floats) -> tuple[Floats, Floats]:
        """Values and slopes with the axes of `theta` (node, place in `rows`). Beyond the knots a spline is level."""
        knots = self.coefficients.shape[1]
        position = (theta - self.low) / self.spacing - 1
        inside = np.clip(position, 0, knots - 3.000001)
        interval = inside.astype(np.intp)
        part, flat = inside - interval, self.coefficients.reshape(-1)
        interval += rows * knots
        first, second, third, fourth = (flat[shift:].take(interval).astype(float) for shift in range(4))
        linear, square = (third - first) / 2, (first + third) / 2 - second
        cubic = ((fourth - first) / 6 + (second - third) / 2) * part
        values = ((cubic + square) * part + linear) * part + second + square / 3
        slopes = ((3 * cubic + 2 * square) * part + linear) * (inside == position)
        return values, slopes / self.spacing
