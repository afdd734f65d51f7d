"""A fitted model with its errors drawn: all that a student's plausible values need beside the student."""

from __future__ import annotations

from dataclasses import dataclass

from groupscore.common.arrays import Floats
from groupscore.population.shape import Shape


@dataclass(frozen=True)
class DrawnModel:
    """On the working metric. `coefficients` and `covariance` are the normal fit's, which serves if there is no shape.

    The errors have an entry for each shape, or one for the normal fit, with the draw on its last axis. The
    `other_errors` are those of a shape's effects, or of the normal fit's log SDs. `narrow` multiplies the students'
    own normal numbers.
    """

    coefficients: Floats
    covariance: Floats
    shapes: list[Shape]
    probabilities: Floats
    coefficient_errors: list[Floats]
    other_errors: list[Floats]
    narrow: Floats
