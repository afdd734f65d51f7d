"""Each student's log-likelihood on each subscale, as a cubic spline in theta.

Spline coefficients are linear in the responses, so a student's are a sum of the items'. That lets every
quadrature rule put its nodes where that student's posterior lies, however narrow it is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from groupscore.common.arrays import Floats, Ints
from groupscore.irt.items import Items
from groupscore.irt.models import log_probabilities
from groupscore.irt.responses import Responses

# Four neighbouring B-spline coefficients to the coefficients of 1, t, t^2 and t^3 on their interval.
_POWER_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_MOST_KNOTS = 400
_ASYMPTOTIC_LOGIT = 7.0
_ODD_STEPS = 0.05


@dataclass(frozen=True)
class ItemSplines:
    """B-spline coefficients of log P with axes (outcome, knot). The curves go on linearly past the knots.

    `span` is from the easy to the hard end of the items' steps, without the odd ones. If some subscales are blends
    of others, `mixing` (subscale, free subscale) gives them all from those others.
    """

    coefficients: Floats
    start: float
    spacing: float
    subscale_of_outcome: Ints
    subscales: int
    span: Floats
    mixing: Floats | None = None

    @classmethod
    def of(cls, items: Items, subscale_of_item: Ints) -> ItemSplines:
        # The knots reach to where every curve is as good as straight, and are close enough for the steepest.
        reach = _ASYMPTOTIC_LOGIT / np.abs(items.slope[:, None])
        middle = float(np.nanmedian(items.steps))
        low = np.clip(np.nanmin(items.steps - reach), -8 + min(0, middle), -4)
        high = np.clip(np.nanmax(items.steps + reach), 4, 8 + max(0, middle))
        spacing = min(0.25, 0.55 / (np.abs(items.slope) * np.sqrt(items.max_score)).max())
        knots = np.linspace(low, high, min(int((high - low) / spacing) + 2, _MOST_KNOTS))
        coefficients = _natural_spline(log_probabilities(items, knots).reshape(-1, len(knots)))
        spacing = float(knots[1] - knots[0])
        subscale_of_outcome = np.repeat(subscale_of_item, items.categories)
        subscales = int(subscale_of_item.max()) + 1
        span = np.nanquantile(items.steps, [_ODD_STEPS, 1 - _ODD_STEPS])
        return cls(coefficients, float(low) - spacing, spacing, subscale_of_outcome, subscales, span)

    @property
    def dtype(self) -> Any:
        return self.coefficients.dtype

    def in_single_precision(self) -> ItemSplines:
        """Whatever is worked out at a student's nodes then has this precision too, and takes half the time."""
        return replace(self, coefficients=self.coefficients.astype(np.float32))

    def at(self, theta: Floats) -> Floats:
        """log P with axes (outcome, theta)."""
        outcomes = len(self.coefficients)
        alone = Likelihoods(replace(self, subscales=1), eye_array(outcomes, dtype=np.float32, format="csr"))
        return alone.at(0, np.repeat(theta[:, None], outcomes, axis=1)).T

    def likelihoods(self, responses: Responses) -> Likelihoods:
        return Likelihoods(self, self.indicators(responses))

    def indicators(self, responses: Responses) -> Any:
        """Sparse credits with a row for each (subscale, student) and a column for each outcome."""
        row = self.subscale_of_outcome[responses.outcome] * len(responses) + responses.student
        shape = (self.subscales * len(responses), len(self.coefficients))
        return csr_array((responses.credit, (row.astype(np.int32), responses.outcome.astype(np.int32))), shape=shape)


def _natural_spline(values: Floats) -> Floats:
    """A natural spline through each row: the outermost coefficients equal the values and go on in a straight line."""
    knots = values.shape[1]
    system = (4 * np.eye(knots) + np.eye(knots, k=1) + np.eye(knots, k=-1)) / 6
    system[[0, -1]] = np.eye(knots)[[0, -1]]
    inner = np.linalg.solve(system, values.T).T
    left, right = inner[:, :1] - inner[:, 1:2], inner[:, -1:] - inner[:, -2:-1]
    return np.ascontiguousarray(np.hstack([inner[:, :1] + left * [2, 1], inner, inner[:, -1:] + right * [1, 2]]))


class Likelihoods:
    """The log-likelihood curves of a block of students. Arrays of theta have the student last."""

    def __init__(self, splines: ItemSplines, indicators: Any) -> None:
        self.splines, self.dtype = splines, splines.dtype
        knots = splines.coefficients.shape[1]
        self._tables = (indicators @ splines.coefficients).reshape(splines.subscales, -1)
        self.answered = np.diff(indicators.indptr).reshape(splines.subscales, -1) > 0
        self._row_starts = np.arange(0, self._tables.shape[1], knots)
        self._last_interval = knots - 4

    def working(self, values: Floats) -> Floats:
        """In the precision of the curves."""
        return values.astype(self.dtype, copy=False)

    def points(self, centre: Floats, unit: Floats, nodes: Floats) -> Floats:
        """centre + node x unit, with the node on a new first axis."""
        return self.working(centre) + np.multiply.outer(self.working(nodes), self.working(unit))

    def at(self, subscale: int, theta: Floats) -> Floats:
        """log L."""
        t, (constant, linear, square, value) = self._local_cubics(subscale, theta, slice(None))
        for coefficient in (square, linear, constant):
            value *= t
            value += coefficient
        return value

    def with_derivatives(
        self, subscale: int, theta: Floats, students: Ints | slice = slice(None)
    ) -> tuple[Floats, Floats, Floats]:
        """log L and its first and second derivatives. `students` says whose each column of theta is."""
        t, (constant, linear, square, cube) = self._local_cubics(subscale, theta, students)
        # Horner's rule carried on for the derivatives, in place.
        cube *= t
        square += cube
        linear += square * t
        constant += linear * t
        square += cube
        linear += square * t
        square += cube
        linear /= self.splines.spacing
        square *= 2 / self.splines.spacing**2
        return constant, linear, square

    def peak_information(self, subscale: int) -> Floats:
        """The greatest curvature of each student's log L."""
        table = self._tables[subscale].reshape(len(self._row_starts), -1)
        return -np.diff(table, 2).min(axis=1) / self.splines.spacing**2

    def _local_cubics(self, subscale: int, theta: Floats, students: Ints | slice) -> tuple[Floats, Floats]:
        """How far theta is into its interval, t, and there the coefficients of 1, t, t^2 and t^3."""
        t = self.working(theta) - self.splines.start
        t /= self.splines.spacing
        knot = np.floor(np.clip(t, 0, self._last_interval))
        t -= knot
        interval = knot.astype(np.intp)
        interval += self._row_starts[students]
        table, neighbours = self._tables[subscale], np.empty((4, *theta.shape), self.dtype)
        for offset in range(4):
            table[offset:].take(interval, out=neighbours[offset], mode="clip")
        return t, (self.working(_POWER_BASIS) @ neighbours.reshape(4, -1)).reshape(neighbours.shape)
