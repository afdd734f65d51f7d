"""The multilevel model of the responses to several subscales, which are correlated at every level.

Quadrature would need a dimension for each subscale at each level, so the integrals are taken by expectation
propagation (see `sites`). The items are held, and only the intercepts vary between clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.models.multilevel.fitting import BlockDerivatives, Effects, flat_prior
from groupscore.models.multilevel.nesting import Block
from groupscore.models.multilevel.sites import EffectSites, EffectsPosterior, ResponseSites
from groupscore.models.multilevel.structure import SCHOOL, UNIT, Structure
from groupscore.optimize.driver import Evaluation
from groupscore.optimize.trust_region import Space
from groupscore.population.likelihood import ItemSplines

STUDENT = 2
"""The place of the residuals' covariance, after those of the schools and the units."""
LIKELIHOOD_ERROR = 1e-4
"""For each student: how far the log-likelihood may fall along a step that its gradient asks for."""
_ROUGH_STEPS = 2
_DIFFERENCE = 1e-5
_STARTING_SDS, _STARTING_CORRELATION = {SCHOOL: 0.38, UNIT: 0.25, STUDENT: 0.8}, 0.7


@dataclass(frozen=True)
class SubscalesModel:
    """A point holds the coefficients (predictor x subscale), and then a Cholesky factor for each of the `levels`.

    `structure` is that of one subscale. Each theta should have about mean 0 and SD 1.
    """

    structure: Structure
    splines: ItemSplines
    subscales: Sequence[str]

    @property
    def levels(self) -> list[int]:
        return [*(level for level in (SCHOOL, UNIT) if len(self.structure.effects(level))), STUDENT]

    @property
    def fixed(self) -> int:
        return self.structure.fixed * len(self.subscales)

    @property
    def start(self) -> Floats:
        count = len(self.subscales)
        root = np.linalg.cholesky(_STARTING_CORRELATION + (1 - _STARTING_CORRELATION) * np.eye(count))
        entries = [_STARTING_SDS[level] * root[self._lower] for level in self.levels]
        return np.concatenate([np.zeros(self.fixed), *entries])

    @property
    def space(self) -> Space:
        on_diagonal = np.tile(np.equal(*self._lower), len(self.levels))
        return Space(np.full(len(self.start), -np.inf), np.pad(on_diagonal, (self.fixed, 0)))

    @property
    def _lower(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(len(self.subscales))

    def parameter_names(self, predictors: Sequence[str], levels: Sequence[str]) -> list[str]:
        """`levels` are the names of those above the student, from the lowest up."""
        names = [f"{predictor} of {subscale}" for predictor in predictors for subscale in self.subscales]
        for level in (*levels, "residual"):
            for row, column in zip(*self._lower, strict=True):
                first, second = self.subscales[column], self.subscales[row]
                what = f"variance of {first}" if row == column else f"covariance of {first} and {second}"
                names.append(f"the {level} {what}")
        return names

    def coefficients(self, point: Floats) -> Floats:
        """Axes (predictor, subscale)."""
        return point[: self.fixed].reshape(self.structure.fixed, -1)

    def factors(self, point: Floats) -> Floats:
        """Axes (level, subscale, subscale), with zeros for a level that the model lacks."""
        factors = np.zeros((STUDENT + 1, len(self.subscales), len(self.subscales)), point.dtype)
        for level, entries in zip(self.levels, np.split(point[self.fixed :], len(self.levels)), strict=True):
            factors[level][self._lower] = entries
        return factors

    def covariances(self, point: Floats) -> Floats:
        factors = self.factors(point)
        return factors @ factors.mT

    def prior(self, point: Floats) -> Evaluation:
        return flat_prior(point)

    def sites(self, block: Block, point: Floats) -> EffectSites:
        responses, cavities = self._cavities(block, point)
        return responses.refined(*cavities, self.covariances(point)[STUDENT])

    def evaluate(self, block: Block, point: Floats) -> BlockDerivatives:
        """The information of the covariances is a difference of gradients. Only the residuals' changes the sites."""
        responses, cavities = self._cavities(block, point)
        covariances, weight = self.covariances(point), block.nesting.unit_weight
        sites = responses.refined(*cavities, covariances[STUDENT])
        posterior = EffectsPosterior(block.nesting, sites, covariances[:STUDENT])
        scores = self._scores(block, point, posterior) * weight[:, None]
        information, first_residual = np.zeros((len(point), len(point))), len(point) - len(self._lower[0])
        for place in range(self.fixed, len(point)):
            moved = point + _DIFFERENCE * (np.arange(len(point)) == place)
            covariances = self.covariances(moved)
            own = sites if place < first_residual else responses.refined(*cavities, covariances[STUDENT])
            gradient = weight @ self._scores(block, moved, EffectsPosterior(block.nesting, own, covariances[:STUDENT]))
            information[place] = information[:, place] = (scores.sum(axis=0) - gradient) / _DIFFERENCE
        information[: self.fixed, : self.fixed] = posterior.coefficient_information(block.x)
        return BlockDerivatives(posterior.log_likelihood(), scores, information)

    def effects(self, block: Block, point: Floats) -> tuple[Effects, Effects]:
        """The posteriors of the schools' effects on each subscale, and of the units'."""
        posterior = EffectsPosterior(block.nesting, self.sites(block, point), self.covariances(point)[:STUDENT])
        gaussian = posterior.gaussian
        of_schools, of_units = gaussian.means(block.nesting.schools.sums(posterior.sites.gradient)[..., None])
        own = gaussian.school.covariance + gaussian.inherited(gaussian.school.covariance @ gaussian.precision)
        return Effects(of_schools[..., 0], own), Effects(of_units[..., 0], gaussian.unit.covariance)

    def _cavities(self, block: Block, point: Floats) -> tuple[ResponseSites, tuple[Floats, Floats]]:
        """Each pass starts afresh, so that it keeps no state. The sites hardly depend on the cavities."""
        covariances = self.covariances(point)
        responses = ResponseSites(self.splines, block.responses, block.x @ self.coefficients(point))

        def cavities(sites: EffectSites) -> tuple[Floats, Floats]:
            return EffectsPosterior(block.nesting, sites, covariances[:STUDENT]).without_each_student()

        sites = responses.first(covariances[STUDENT])
        for _ in range(_ROUGH_STEPS):
            sites = responses.refined(*cavities(sites), covariances[STUDENT], rough=True)
        return responses, cavities(sites)

    def _scores(self, block: Block, point: Floats, posterior: EffectsPosterior) -> Floats:
        """Axes (unit, parameter)."""
        factors, by_covariance = self.factors(point), posterior.covariance_scores()
        by_factor = [(2 * by_covariance[level] @ factors[level])[:, *self._lower] for level in self.levels]
        return np.hstack([posterior.coefficient_scores(block.x), *by_factor])
