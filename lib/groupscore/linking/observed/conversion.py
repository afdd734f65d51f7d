"""From equated scores to reported ones: a score scale, rounding and limits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, run_starts


@dataclass(frozen=True)
class ScoreScale:
    """The target form's scale score at some of its raw scores, which rise. It is level beyond the first and last."""

    raw: Floats
    scaled: Floats

    def convert(self, equated: Floats, se: Floats) -> tuple[Floats, Floats]:
        """The error is half the image of one error either side, since a rounded scale has level stretches."""
        low, middle, high = (np.interp(at, self.raw, self.scaled) for at in (equated - se, equated, equated + se))
        return middle, (high - low) / 2


def reported(values: Floats, step: float | None, low: float, high: float) -> Floats:
    """Rounded to multiples of `step`, halves upward, and held within the limits."""
    rounded = values if step is None else np.round(np.floor(values / step + 0.5 + 1e-9) * step, 9)
    return np.clip(rounded, low, high)


def concordance(scores: Floats, reported_scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Each reported score, with the lowest and the highest source score that gets it."""
    starts = run_starts(reported_scores)
    return reported_scores[starts], scores[starts], scores[np.r_[starts[1:], len(scores)] - 1]
