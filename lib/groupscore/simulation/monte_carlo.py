"""What replications say of an estimator, and how well they say it (Morris, White and Crowther, 2019)."""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats


def performance(truth: Floats, estimate: Floats, se: Floats, low: Floats, high: Floats) -> dict[str, float]:
    """Figures pooled over cells, from arrays (replication, cell) that are NaN where there is no number.

    Each figure is a ratio of totals over replications, or the root of one. Its Monte Carlo error, `_mc`, comes from
    how the replications' totals vary, so it assumes no normal errors and allows for cells that move together.
    """
    error = estimate - truth
    known = ~np.isnan(error)
    counts = known.sum(axis=0)
    covered = np.where(known & ~np.isnan(low + high), 100.0 * ((low <= truth) & (truth <= high)), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        biases = np.nansum(error, axis=0) / counts
        spread = (error - biases) ** 2 * (counts / (counts - 1))
        coverages = np.nansum(covered, axis=0) / (~np.isnan(covered)).sum(axis=0)
        figures = {
            "bias": _mean(error),
            "absolute_bias": _mean(error * np.sign(biases)),
            "se": _root(*_mean(spread)),
            "reported_se": _root(*_mean(np.where(known, se, np.nan) ** 2)),
            "rmse": _root(*_mean(error**2)),
            "coverage": _mean(covered),
        }
        found = {"truth": _mean(np.where(known, truth, np.nan))[0]}
    for name, (value, uncertainty) in figures.items():
        found |= {name: value, f"{name}_mc": uncertainty}
    return found | {"lowest_coverage": float(np.fmin.reduce(coverages, initial=np.nan))}


def _mean(values: Floats) -> tuple[float, float]:
    totals, counts = np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1)
    mean, used = totals.sum() / counts.sum(), np.count_nonzero(counts)
    variance = ((totals - mean * counts) ** 2).sum() * used / (used - 1) if used > 1 else np.nan
    return float(mean), float(np.sqrt(variance) / counts.sum())


def _root(square: float, error: float) -> tuple[float, float]:
    return square**0.5, error / (2 * square**0.5) if square else error
