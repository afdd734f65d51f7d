"""How far the learnt shape moves a population's scores from those of the plain normal model.

Both models' values come from the same random numbers and have no errors of their own, so few of them are enough,
and few students.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums

DRAWS, STUDENTS = 2, 8_000
_PERCENTS = np.r_[0.1, 0.5, 1:100, 99.5, 99.9]
# In units of the items' own spread.
_EDGES = np.linspace(-10, 10, 801)


def score_sums(weight: Floats, scores: Floats) -> Sums:
    """Of standardised scores with axes (student, score, model, draw)."""
    series = scores.reshape(len(weight), -1, scores.shape[-1])
    bins = np.searchsorted(_EDGES[1:-1], series) + (len(_EDGES) - 1) * np.arange(series.shape[1])[:, None]
    counts = np.bincount(bins.ravel(), np.repeat(weight, series[0].size), series.shape[1] * (len(_EDGES) - 1))
    return {"counts": counts, "powers": np.array([weight @ (series**power).sum(axis=2) for power in (1, 2)])}


def stored(sums: Sums, centre: Floats, unit: Floats) -> list[float]:
    """What `Distribution.pair` reads: each score's mean, SD and percentiles under the learnt and the normal model."""
    below = np.cumsum(sums["counts"].reshape(2 * len(centre), -1), axis=1)
    mean, square = sums["powers"] / below[:, -1]
    percentiles = np.array([np.interp(_PERCENTS, np.r_[0, 100 * each / each[-1]], _EDGES) for each in below])
    table = np.column_stack([mean, np.sqrt(square - mean**2), percentiles]) * np.repeat(unit, 2)[:, None]
    table[:, np.arange(table.shape[1]) != 1] += np.repeat(centre, 2)[:, None]
    return table.ravel().tolist()


@dataclass(frozen=True)
class Distribution:
    mean: float
    sd: float
    percentiles: Floats

    @classmethod
    def pair(cls, values: list[float], score: int) -> list[Distribution]:
        """One score's under the learnt model, and under the normal one."""
        return [cls(row[0], row[1], row[2:]) for row in np.reshape(values, (-1, 2, 2 + len(_PERCENTS)))[score]]

    def percentile(self, percent: float) -> float:
        return float(np.interp(percent, _PERCENTS, self.percentiles))

    def percent_above(self, cut: float) -> float:
        return 100 - float(np.interp(cut, self.percentiles, _PERCENTS))
