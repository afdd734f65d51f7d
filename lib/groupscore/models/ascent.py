"""Climbs a smooth objective within bounds, in few evaluations: each is a pass over the data.

A step maximises a quadratic model inside a box, which is both the bounds and the trust region. The information may be
approximate, because the last few changes of gradient correct it (Nocedal and Wright, 2006, chapters 4, 7 and 18).
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Bools, Floats
from groupscore.common.errors import listing

log = logging.getLogger(__name__)

TOLERANCE = 1e-6
"""Of the log-likelihood still to gain. It leaves estimates within about 0.002 standard errors of the maximum."""
_MEMORY = 12
_STALE_AFTER = 6
_ROUNDING = 1e-14
_PATIENCE, _NEGLIGIBLE = 15, 2e-3


@dataclass(frozen=True)
class Parameter:
    """`stride` is a large step for it. It may rest at the bounds in `natural`; at another, it has run away.

    Errors of `focus` parameters come from the observed information even where that is too dear for all.
    """

    name: str
    start: float
    lower: float = -np.inf
    upper: float = np.inf
    stride: float = 1.0
    natural: tuple[float, ...] = ()
    focus: bool = False


def field_of(parameters: Sequence[Parameter], name: str) -> Floats:
    return np.array([getattr(each, name) for each in parameters])


@dataclass(frozen=True)
class Height:
    """The objective at a point. `information` is positive semi-definite, or None where it was not asked for."""

    objective: float
    gradient: Floats
    information: Floats | None = None


@dataclass(frozen=True)
class Summit:
    """Where the climb ended. If it has not `converged`, `slowest` names what was still moving."""

    point: Floats
    height: Height
    passes: int
    converged: bool
    slowest: str

    def fault(self, parameters: Sequence[Parameter]) -> str:
        """What is wrong with the estimates, as far as the climb can tell, or nothing."""
        if not self.converged:
            return f"not converged in {self.passes} passes: {self.slowest} was still moving"
        return runaway_fault(parameters, runaway(parameters, self.point))


def runaway_fault(parameters: Sequence[Parameter], lost: Bools) -> str:
    names = listing(field_of(parameters, "name")[lost], 6)
    return f"the likelihood keeps rising as these go to extremes: {names}" if names else ""


def runaway(parameters: Sequence[Parameter], point: Floats) -> Bools:
    own = zip(parameters, point, strict=True)
    return np.array([value in (each.lower, each.upper) and value not in each.natural for each, value in own])


def climb(
    evaluate: Callable[[Floats, bool], Height],
    parameters: Sequence[Parameter],
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
    max_passes: int = 300,
) -> Summit:
    """`evaluate` takes a point, and whether the information is wanted."""
    lower, upper, stride = (field_of(parameters, name) for name in ("lower", "upper", "stride"))
    point = np.clip(field_of(parameters, "start") if start is None else start, lower, upper)
    here = evaluate(point, True)
    information, age, radius, secants = here.information, 0, 1.0, list[tuple[Floats, Floats]]()
    heights = []
    for passes in range(1, max_passes + 1):
        assert information is not None
        curvature = _corrected(information, secants)
        step, gain = _best_step(here.gradient, curvature, lower - point, upper - point, stride)
        slowest = parameters[int(np.argmax(np.abs(step / stride)))].name
        log.debug("pass %d: log-likelihood %.6f, %.2g to gain, most in %s", passes, here.objective, gain, slowest)
        heights.append(here.objective)
        # Along a curved ridge the model keeps promising a gain that no step can collect.
        stalled = radius < 1e-9 or (passes > _PATIENCE and here.objective - heights[-_PATIENCE] < _NEGLIGIBLE / 10)
        converged = gain < max(tolerance, _NEGLIGIBLE * stalled)
        if converged or radius < 1e-9 or passes == max_passes:
            break
        if np.abs(step / stride).max() > radius:
            step, gain = _best_step(here.gradient, curvature, lower - point, upper - point, radius * stride)
        reached, length = np.clip(point + step, lower, upper), float(np.abs(step / stride).max())
        # Rounding must not leave a parameter a hair's breadth from the bound that it was sent to.
        reached = np.where(step <= lower - point, lower, np.where(step >= upper - point, upper, reached))
        there = evaluate(reached, length > 0.1 or age >= _STALE_AFTER)
        rise = there.objective - here.objective + _ROUNDING * abs(here.objective)
        if np.isfinite(rise) and length < 0.5:
            secants = [*secants[1 - _MEMORY :], (step, here.gradient - there.gradient)]
        if not rise > 0.2 * gain:
            radius = length / 3
        elif rise > 0.6 * gain:
            radius = min(max(radius, 2.5 * length), 1.0)
        if rise > 0:
            point, here = reached, there
            information, age = (information, age + 1) if there.information is None else (there.information, 0)
    return Summit(point, here, passes, converged, slowest)


def _corrected(information: Floats, secants: list[tuple[Floats, Floats]]) -> Floats:
    """BFGS updates, with Powell's damping to keep the matrix positive definite."""
    curvature = information + np.diag(1e-9 * np.diag(information) + 1e-9)
    for step, change in secants:
        expected = curvature @ step
        along, found = step @ expected, step @ change
        share = 1.0 if found > 0.2 * along else 0.8 * along / (along - found)
        change = share * change + (1 - share) * expected
        curvature += np.outer(change, change / (step @ change)) - np.outer(expected, expected / along)
    return curvature


def _best_step(
    gradient: Floats, curvature: Floats, below: Floats, above: Floats, reach: Floats
) -> tuple[Floats, float]:
    """The top of the quadratic model in a box, by projected Newton steps, and its height."""
    below, above = np.maximum(below, -reach), np.minimum(above, reach)
    step, gain = np.zeros(len(gradient)), 0.0
    for _ in range(60):
        pull = gradient - curvature @ step
        free = ~((step <= below) & (pull < 0) | (step >= above) & (pull > 0))
        direction = np.zeros(len(step))
        direction[free] = np.linalg.solve(curvature[np.ix_(free, free)], pull[free])
        for halvings in range(40):
            trial = np.clip(step + direction / 2**halvings, below, above)
            if (reached := trial @ (gradient - curvature @ trial / 2)) > gain:
                break
        if not reached > gain * (1 + 1e-6):
            break
        step, gain = trial, float(reached)
    return step, gain
