"""Newton's method for one subscale's regression, and for its items if they are free.

Along each principal direction the step divides by the share of the complete information that is observed. A floor
under that share turns the step towards EM's, and is lowered as long as the objective rises. Weights are rescaled to
sum to the number of students who responded.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, eigh, null_space

from groupscore.common.arrays import Bools, Floats
from groupscore.common.batches import Sums
from groupscore.irt.responses import Responses
from groupscore.models.direct.free_items import FreeItems
from groupscore.models.direct.integrals import Point, Posteriors
from groupscore.models.direct.item_scores import item_scores_times, item_sums
from groupscore.survey.regression.basis import Basis
from groupscore.survey.regression.model import FitFailure

PASSES = 100
TOLERANCE = 1e-7
"""Of Newton's decrement. It leaves every estimate within 0.0003 standard errors of the maximum."""
_NARROWEST_SD, _STEEPEST_SLOPE = 0.02, 25.0
_LEAST_INFORMATION, _LEAST_SHARE = 1e-5, 1e-7
_LONGEST_STEP = 1.5


@dataclass(frozen=True)
class SubscaleFit:
    """Parameters are the coefficients, the log of the SD, then the `free` entries of the items.

    `inverse` inverts their information within the restrictions, and `information` is the regression's own. Both are
    on the weights as given, and `log_likelihood` on the rescaled ones.
    """

    point: Point
    free: Bools | None
    inverse: Floats
    information: Floats
    log_likelihood: float
    passes: int

    def influence(self, posteriors: Posteriors, parameters: int) -> Floats:
        """How the first `parameters` move with each student's weight; axes (parameter, student)."""
        size = len(self.information)
        influence = self.inverse[:parameters, :size] @ posteriors.scores()
        if self.free is not None:
            influence += item_scores_times(posteriors, self.free, self.inverse[size:, :parameters])
        return influence


def pass_sums(point: Point, free: Bools | None, x: Floats, responses: Responses, weight: Floats) -> Sums:
    posteriors, weight = Posteriors(point, x, responses), weight * (responses.lengths > 0)
    sums = {
        "log_likelihood": posteriors.log_likelihood @ weight,
        "gradient": posteriors.scores() @ weight,
        "information": posteriors.information(weight[:, None])[0],
    }
    return sums if free is None else sums | item_sums(posteriors, free, weight)


@dataclass(frozen=True)
class _Summit:
    """The best point so far, with the gradient along its principal `directions` and their observed `shares`."""

    point: Point
    objective: float
    directions: Floats
    shares: Floats
    slopes: Floats


class Search:
    """`responders` has the `students`, `weight` and predictors' `products` of those who answered the subscale."""

    def __init__(
        self, name: str, target: int, basis: Basis, start: Point, responders: Sums, items: FreeItems | None = None
    ) -> None:
        self.point, self.free = start, None if items is None else items.scale.free
        self._name, self._target, self._basis, self._items = name, target, basis, items
        self._factor = responders["students"] / responders["weight"]
        self._products, self._students = responders["products"] * self._factor, responders["students"]
        self._unit = start.items.metric[1] if items is None else items.scale.items.metric[1]
        self._summit: _Summit | None = None
        self._floor, self._radius, self._taken, self._passes = 1.0, _LONGEST_STEP / 2, 0.0, 0

    def update(self, sums: Sums) -> SubscaleFit | None:
        """Take the results of a pass at `point`. Gives the fit when they show convergence, else moves on."""
        self._passes += 1
        log_likelihood = sums["log_likelihood"] * self._factor
        objective = log_likelihood + (self._items.log_prior(self.point.items) if self._items else 0)
        # The nodes move with the parameters, so a fall as small as the quadrature's error does not count.
        if self._summit is None or objective > self._summit.objective - 1e-4 - 1e-8 * self._students:
            self._floor, self._radius = max(self._floor / 10, _LEAST_SHARE), min(1.5 * self._radius, _LONGEST_STEP)
            self._summit = summit = self._surveyed(sums, objective)
            self._refuse_runaways()
            if summit.slopes**2 @ (1 / np.maximum(np.abs(summit.shares), _LEAST_SHARE)) < TOLERANCE:
                self._require_identified(summit, sums["information"])
                inverse = (summit.directions / summit.shares) @ summit.directions.T * self._factor
                return SubscaleFit(self.point, self.free, inverse, sums["information"], log_likelihood, self._passes)
        else:
            self._floor, self._radius = min(max(self._floor * 10, 3e-3), 1.0), self._taken / 3
        step = self._summit.directions @ (self._summit.slopes / np.maximum(np.abs(self._summit.shares), self._floor))
        if self._passes == PASSES:
            raise self._failure(f"did not converge in {PASSES} passes", step)
        self._take(self._summit.point, step)
        return None

    def _surveyed(self, sums: Sums, objective: float) -> _Summit:
        point, factor = self.point, self._factor
        gradient, observed = sums["gradient"] * factor, sums["information"] * factor
        complete = block_diag(self._products / point.sd**2, 2.0 * self._students)
        restrictions = np.zeros((0, len(gradient)))
        if self._items:
            counts, shared = sums["counts"], sums["shared"] * factor
            own, of_items, outer = self._items.derivatives(
                point.items, counts.keys * point.spacing, counts.values.T * factor
            )
            restrictions = np.pad(self._items.restrictions(point.items, own), ((0, 0), (len(gradient), 0)))
            observed = np.block([[observed, -shared.T], [-shared, of_items - sums["missing"] * factor]])
            gradient, complete = np.r_[gradient, own], block_diag(complete, outer)
        units = 1 / np.sqrt(np.diag(complete) + 1e-300)
        allowed = units[:, None] * (null_space(restrictions * units) if len(restrictions) else np.eye(len(units)))
        metric = allowed.T @ complete @ allowed + 1e-10 * np.eye(allowed.shape[1])
        shares, directions = eigh(allowed.T @ observed @ allowed, metric)
        directions = allowed @ directions
        return _Summit(point, objective, directions, shares, gradient @ directions)

    def _take(self, start: Point, step: Floats) -> None:
        size = len(start.coefficients)
        longest = max(np.abs(step[:size]).max() / self._unit, 2 * abs(step[size]), np.abs(step[size:]).max())
        self._taken = min(longest, self._radius)
        step, items = step * self._taken / longest, start.items
        if self._items:
            while (stepped := self._items.stepped(start.items, step[size + 1 :])) is None:
                step = step / 2
            items = stepped
        coefficients = start.coefficients + step[:size]
        self.point = replace(start, items=items, coefficients=coefficients, sd=start.sd * np.exp(step[size]))

    def _refuse_runaways(self) -> None:
        if self.point.sd < _NARROWEST_SD * self._unit:
            raise FitFailure(
                f"has no maximum: the residual SD of {self._name} goes to zero. The students are too few, or a "
                "predictor is itself a score from these responses.",
                self._target,
            )
        items = self.point.items
        if (
            self.free is not None
            and (steep := self.free[:, 0] & (abs(items.slope) * self._unit > _STEEPEST_SLOPE)).any()
        ):
            raise FitFailure(
                f"has no maximum: the slope of item {items.names[steep][0]} grows without bound. Hold the item, or set "
                "calibration.priors: naep.",
                self._target,
            )

    def _require_identified(self, summit: _Summit, information: Floats) -> None:
        basis = self._basis
        relative = basis.whitening.T @ information[:-1, :-1] @ basis.whitening * self._factor / self._students
        values, vectors = np.linalg.eigh(relative * self._unit**2)
        if (flat := values < _LEAST_INFORMATION).any():
            raise FitFailure(
                f"has no maximum: some group's answers on {self._name} are all right, or no better than guessing, so "
                "its mean goes to infinity. Merge that group with another, or leave it out with `where`.",
                self._target,
                np.flatnonzero(basis.moved_by(vectors[:, flat])),
            )
        if summit.shares[0] < 10 * _LEAST_SHARE:
            raise self._failure("is not identified", summit.directions[:, 0])

    def _failure(self, problem: str, direction: Floats) -> FitFailure:
        place = int(np.argmax(np.abs(direction))) - len(self.point.coefficients)
        if place > 0 and self.free is not None:
            item = self.point.items.names[np.nonzero(self.free)[0][place - 1]]
            cause = f"item {item}. Hold that item, give it a simpler model, or set calibration.priors: naep"
        else:
            cause = (
                f"the {'coefficients' if place else 'residual SD'} of {self._name}. Use fewer terms or more students"
            )
        return FitFailure(f"{problem}: the responses do not settle {cause}.", self._target)
