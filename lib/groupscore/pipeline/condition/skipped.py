"""A jurisdiction that skipped some subscales, such as an optional domain.

Its model is of the subscales that it took. Its draws are then widened to them all, with NaN for the others.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.irt.responses import Responses
from groupscore.population.design import LEAST_STUDENTS
from groupscore.population.model import Measurement
from groupscore.population.plausible_values import Draws

_MOST_STRAYS, _STRAY_SHARE = 30, 0.05


def responders(measurement: Measurement, responses: Responses, weight: Floats) -> Ints:
    """For each subscale, the students with a positive weight who answered any of its items."""
    splines = measurement.splines
    answered = np.zeros((len(responses), splines.subscales), bool)
    answered[responses.student, splines.subscale_of_outcome[responses.outcome]] = True
    return answered[weight > 0].sum(axis=0)


@dataclass(frozen=True)
class Skipped:
    """`taken` marks the subscales that are left, and `outcomes` theirs."""

    names: list[str]
    taken: Bools
    outcomes: Bools

    @classmethod
    def of(cls, measurement: Measurement, subscales: list[str], responders: Ints) -> Skipped | None:
        """None if every subscale was taken, or none."""
        are_strays = responders < min(_MOST_STRAYS, _STRAY_SHARE * responders.max())
        taken = (responders >= LEAST_STUDENTS) & ~are_strays
        return cls.named(measurement, subscales, np.array(subscales)[~taken].tolist()) if taken.any() else None

    @classmethod
    def named(cls, measurement: Measurement, subscales: list[str], names: list[str]) -> Skipped | None:
        taken = ~np.isin(subscales, names)
        return cls(names, taken, taken[measurement.splines.subscale_of_outcome]) if names else None

    def measurement(self, whole: Measurement) -> Measurement:
        """The outcomes keep their numbers. Those of a skipped subscale never occur."""
        place = np.maximum(np.cumsum(self.taken) - 1, 0)[whole.splines.subscale_of_outcome]
        splines = replace(whole.splines, subscale_of_outcome=place, subscales=int(self.taken.sum()))
        if splines.mixing is not None:
            # A blend that has lost one of its subscales cannot be tied to them, and stands as a scale of its own.
            rows = splines.mixing[self.taken]
            is_free = (rows == 1).any(axis=0)
            splines = replace(splines, mixing=None if rows[:, ~is_free].any() else rows[:, is_free])
        return replace(whole, splines=splines, origin=whole.origin[self.taken], unit=whole.unit[self.taken])

    def responses(self, given: Responses) -> Responses:
        """Without the stray responses to a skipped subscale."""
        kept = np.flatnonzero(self.outcomes[given.outcome])
        return Responses(np.searchsorted(kept, given.offsets), given.outcome[kept], given.credit[kept])

    def draws(self, own: Draws) -> Draws:
        curves = self._widened(own.own.curves, 1)
        curves[:, ~self.taken, 1:] = 0
        evidence = replace(own.own, curves=curves)
        names = ("mean", "values", "refitted", "compared")
        arrays: dict[str, Any] = {
            name: self._widened(values, 1) for name in names if (values := getattr(own, name)) is not None
        }
        return replace(own, covariance=self._widened(self._widened(own.covariance, 1), 2), own=evidence, **arrays)

    def row(self, own: dict[str, Any]) -> dict[str, Any]:
        """Of `population_models`."""
        count = int(self.taken.sum())
        coefficients, covariance = (np.reshape(own[name], (-1, count)) for name in ("coefficients", "covariance"))
        return own | {
            "coefficients": self._widened(coefficients, 1).ravel().tolist(),
            "covariance": self._widened(self._widened(covariance, 0), 1).ravel().tolist(),
            "skipped": json.dumps(self.names),
        }

    def _widened(self, values: Floats, axis: int) -> Floats:
        wide = np.full((len(self.taken), *np.moveaxis(values, axis, 0).shape[1:]), np.nan)
        wide[self.taken] = np.moveaxis(values, axis, 0)
        return np.moveaxis(wide, 0, axis)


def scores_from(slopes: Floats, theta: Floats) -> Floats:
    """`slopes @ theta`, for theta (student, subscale, ...). Only a score that needs a skipped subscale is NaN."""
    flat = theta.reshape(*theta.shape[:2], -1)
    skipped = np.asarray(np.isnan(flat).all(axis=2))
    scores = slopes @ (np.where(skipped[..., None], 0, flat) if skipped.any() else flat)
    scores[skipped @ (slopes != 0).T] = np.nan
    return scores.reshape(len(theta), len(slopes), *theta.shape[2:])


def skipped_in(rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    """By model, the subscales that it skipped."""
    return {row["model"]: json.loads(row["skipped"]) for row in rows if row.get("skipped")}
