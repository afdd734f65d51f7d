"""The ETS and NAEP categories of DIF: negligible (A), moderate (B) and large (C), signed for the focal group."""

import numpy as np

from groupscore.common.arrays import Bools, Floats
from groupscore.survey.intervals import t_quantile

SIGNIFICANCE = 0.05


def delta_categories(delta: Floats, se: Floats, df: Floats, p: Floats) -> np.ndarray:
    """C is at least 1.5 and significantly beyond 1; B is at least 1 and significantly beyond 0."""
    size = np.abs(delta)
    large = (size >= 1.5) & (size - 1 > t_quantile(df, 1 - 2 * SIGNIFICANCE) * se)
    return _named(delta, p, size >= 1, large, ("A", "B", "C"))


def smd_categories(smd: Floats, sd: Floats, p: Floats, dichotomous: Bools) -> np.ndarray:
    """Bounds of 0.05 and 0.10 on a proportion correct, and of 0.17 and 0.25 SD on a polytomous item."""
    size = np.abs(smd)
    return np.where(
        dichotomous,
        _named(smd, p, size >= 0.05, size >= 0.1, ("A", "B", "C")),
        _named(smd, p, size > 0.17 * sd, size > 0.25 * sd, ("AA", "BB", "CC")),
    )


def _named(estimate: Floats, p: Floats, moderate: Bools, large: Bools, names: tuple[str, ...]) -> np.ndarray:
    grade = (p < SIGNIFICANCE) * (moderate.astype(int) + large)
    sign = np.where(grade == 0, "", np.where(estimate > 0, "+", "-"))
    return np.where(np.isnan(p + estimate), "", np.char.add(np.array(names)[grade], sign)).astype(object)
