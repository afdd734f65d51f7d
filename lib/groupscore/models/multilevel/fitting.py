"""Fits multilevel models: every group and plausible value takes its step in the same pass."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from groupscore.common.arrays import Bools, Floats, group_sums
from groupscore.common.batches import Batches, Keyed, Sums
from groupscore.models.multilevel.nesting import Block, Level
from groupscore.models.multilevel.structure import UNIT, Structure
from groupscore.models.sandwich import generalised_inverse
from groupscore.optimize.driver import Evaluation, FitFailure, maximise
from groupscore.optimize.trust_region import Space, TrustRegion, confined

log = logging.getLogger(__name__)

MOST_PASSES = 100
TOLERANCE = 1e-5
"""Of the last step's squared length in standard errors. That step is taken, which squares the error again."""

Key = tuple[int, int]
"""A target and a plausible value."""
_DIFFERENCE = 0.01


@dataclass(frozen=True)
class Effects:
    """One level's posterior means (cluster, effect) and covariances (cluster, effect, effect)."""

    mean: Floats
    covariance: Floats


def predicted(
    effects_at: Callable[[Floats], tuple[Effects, ...]], point: Floats, directions: Floats, loading: Floats
) -> list[Floats]:
    """For each level, three arrays (cluster, effect) of the effects times `loading`: their posterior means, their
    posterior variances, and the variance that the point's error along `directions` adds (Kass and Steffey, 1989).
    """
    at = effects_at(point)
    added = [np.zeros(level.mean.shape) for level in at]
    for direction in directions:
        for total, level, moved in zip(added, at, effects_at(point + _DIFFERENCE * direction), strict=True):
            total += ((moved.mean - level.mean) @ loading.T / _DIFFERENCE) ** 2
    given = [np.einsum("ep,cpq,eq->ce", loading, level.covariance, loading).clip(0) for level in at]
    return [np.array([level.mean @ loading.T, *both]) for level, *both in zip(at, given, added, strict=True)]


@dataclass(frozen=True)
class BlockDerivatives:
    """A block's weighted log-likelihood, its units' weighted `scores` (unit, parameter) and minus its Hessian."""

    log_likelihood: float
    scores: Floats
    information: Floats


def flat_prior(point: Floats) -> Evaluation:
    return Evaluation(0.0, np.zeros(len(point)), np.zeros((len(point), len(point))))


class MultilevelModel(Protocol):
    @property
    def structure(self) -> Structure: ...

    @property
    def start(self) -> Floats: ...

    @property
    def space(self) -> Space: ...

    def evaluate(self, block: Block, point: Floats) -> BlockDerivatives: ...

    def prior(self, point: Floats) -> Evaluation: ...

    def effects(self, block: Block, point: Floats) -> tuple[Effects, Effects]:
        """The posteriors of the schools' effects and of the units'."""


@dataclass(frozen=True)
class ClusterSummary:
    """A sum: how many students and clusters a fit has, and the overall weights of its students and units.

    `within` (level, column, column) has the predictors' `cross_products` about their schools' and their units' means.
    """

    students: int
    schools: int
    units: int
    weight: float
    unit_weight: float
    within: Floats
    cross_products: Floats

    @classmethod
    def of(cls, block: Block) -> ClusterSummary:
        nesting = block.nesting
        counts = len(block.x), len(nesting.units.weight), len(nesting.unit_weight)
        within = []
        for starts in (nesting.schools.starts, nesting.unit_heads):
            plain = Level(starts, np.ones(len(block.x)))
            centred = block.x - (plain.sums(block.x) / plain.sizes[:, None])[plain.cluster]
            within.append(centred.T @ centred)
        weights = float(nesting.student_weight.sum()), float(nesting.unit_weight.sum())
        return cls(*counts, *weights, np.array(within), block.x.T @ block.x)

    def __add__(self, other: ClusterSummary) -> ClusterSummary:
        return ClusterSummary(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def factor(self) -> float:
        """Makes the weights sum to the number of students, so that priors and stopping rules ignore their scale."""
        return self.students / self.weight

    def spare(self, level: int) -> int:
        """A level's clusters, less the coefficients that only comparisons between them can estimate."""
        between = int((np.linalg.eigvalsh(self.within[level]) < 1e-9 * self.students).sum())
        return (self.schools, self.units)[level] - max(between, 1)


@dataclass(frozen=True)
class MultilevelFit:
    """`log_likelihood` is on the weights as they came. `inverse` is the model-based covariance, and `sandwich` the one
    between units. `influence` holds each sampling unit's effect on the point, where blocks name those units.
    """

    model: MultilevelModel
    point: Floats
    log_likelihood: float
    inverse: Floats
    sandwich: Floats
    influence: Keyed | None
    at_bound: Bools
    passes: int


def fit(
    blocks: Batches[Block],
    models: Mapping[Key, MultilevelModel],
    summaries: Mapping[int, ClusterSummary],
    rough: bool = False,
    likelihood_error: float = 1e-7,
) -> dict[Key, MultilevelFit]:
    """A `rough` fit stops within a few standard errors, and is not checked: it only starts another.

    A step may lower the log-likelihood by `likelihood_error` for each student.
    The text of a `FitFailure` has a {} for the names of the parameters at fault.
    """

    def evaluate(active: Mapping[Key, _Search]) -> Sums:
        log.info("multilevel: fits to go %d, longest step %.5f", len(active), max(s.length for s in active.values()))
        return blocks.sum(partial(_evaluated, {key: (models[key], search.point) for key, search in active.items()}))

    searches = {
        key: _Search(key[0], model, summaries[key[0]], rough, likelihood_error) for key, model in models.items()
    }
    optima = maximise(searches, evaluate, MOST_PASSES)
    for (target, _), optimum in optima.items():
        if not optimum.converged:
            raise FitFailure(f"did not converge in {MOST_PASSES} passes: {{}} still moves", target, [optimum.slowest])
    return {key: searches[key].fit(optimum.passes) for key, optimum in optima.items()}


class _Search(TrustRegion):
    """Maximises the log-likelihood, on rescaled weights, plus the model's log prior."""

    def __init__(self, target: int, model: MultilevelModel, summary: ClusterSummary, rough: bool, error: float) -> None:
        # Large weights within units leave the units' own small, and with them what an error between units is worth.
        worth = min(1.0, summary.factor * summary.unit_weight / summary.units)
        tolerance = 1e-3 * summary.students if rough else TOLERANCE
        super().__init__(model.start, model.space, tolerance * worth, (1e-3 + error * summary.students) * worth)
        self._target, self._model, self._summary, self._rough = target, model, summary, rough

    def update(self, sums: Any) -> None:
        point, factor, prior = self.point, self._summary.factor, self._model.prior(self.point)
        information = factor * sums["information"] + prior.information
        objective = factor * sums["log_likelihood"] + prior.objective
        super().update(Evaluation(objective, factor * sums["gradient"] + prior.gradient, information))
        if self.converged:
            projector = self._space.projector(point, self.at_bound)
            inverse, flatness = generalised_inverse(confined(information, projector))
            if len(flat := np.flatnonzero(flatness > 1e-3)) and not self._rough:
                raise FitFailure("is not identified: the likelihood is flat in {}", self._target, flat.tolist())
            self._last = sums, prior, projector @ inverse @ projector

    def fit(self, passes: int) -> MultilevelFit:
        (sums, prior, inverse), summary = self._last, self._summary
        centred = sums["outer"] - np.outer(sums["gradient"], sums["gradient"]) / summary.units
        middle = summary.factor**2 * summary.units / summary.spare(UNIT) * centred + prior.information
        totals = sums.get("totals")
        influence = totals and Keyed(totals.keys, summary.factor * totals.values @ inverse)
        errors = inverse, inverse @ middle @ inverse, influence
        return MultilevelFit(self._model, self.point, sums["log_likelihood"], *errors, self.at_bound, passes)


def _evaluated(points: Mapping[Key, tuple[MultilevelModel, Floats]], block: Block) -> Sums:
    return {
        key: _sums(block, model.evaluate(block, point))
        for key, (model, point) in points.items()
        if key[0] == block.target
    }


def _sums(block: Block, found: BlockDerivatives) -> Sums:
    sums = {
        "log_likelihood": found.log_likelihood,
        "gradient": found.scores.sum(axis=0),
        "information": found.information,
        "outer": found.scores.T @ found.scores,
    }
    if block.design_unit is not None:
        units, place = np.unique(block.design_unit, return_inverse=True)
        sums["totals"] = Keyed(units, group_sums(place, len(units), found.scores))
    return sums
