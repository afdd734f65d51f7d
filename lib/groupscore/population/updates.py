"""The ways to move a latent regression's parameters after a pass, each with its rule for stopping."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from groupscore.common.arrays import Floats, matrix_function, symmetric_root
from groupscore.common.batches import Batches, Sums
from groupscore.common.keyed_random import key_of, normals, uniforms
from groupscore.optimize.anderson import Anderson
from groupscore.population.blocks import Block
from groupscore.population.components import Basis
from groupscore.population.likelihood import ItemSplines
from groupscore.population.scoring_step import ScoringStep, distances, pack, unpack


@dataclass(frozen=True)
class Problem:
    """What is fitted, and when to stop. A `quiet` fit is one of many, and `stream` keys any random numbers."""

    blocks: Batches[Block]
    splines: ItemSplines
    basis: Basis
    moments: Sums
    tolerance: float
    max_passes: int | None
    quiet: bool
    stream: np.uint64

    @property
    def effective(self) -> float:
        """Kish's effective sample size, which makes the coefficients' covariance the sandwich one."""
        return float(self.moments["weight"] * self.moments["informed"][0, 0] / self.moments["informed_weight"])


class Update(ABC):
    """`penalty` is on the components' coefficients, and `slack` the fall in the objective that rounding explains."""

    is_stochastic, max_passes = False, 200

    def __init__(self, problem: Problem, penalty: Floats, slack: float) -> None:
        self.problem, self.penalty, self.slack, self.movement = problem, penalty, slack, np.inf

    @abstractmethod
    def advance(self, means: Sums, coefficients: Floats, covariance: Floats) -> tuple[Floats, bool]:
        """From the weighted means of a pass: the next parameters, packed, and whether to stop."""

    @abstractmethod
    def diagnosis(self) -> str:
        """Why it has not stopped, and what to do."""

    def scoring_step(self, means: Sums, coefficients: Floats, covariance: Floats) -> ScoringStep:
        return ScoringStep(means, self.problem.basis, coefficients, covariance, self.problem.effective)


class Accelerated(Update):
    """Scoring steps with Anderson acceleration, until nothing is projected to move by the tolerance."""

    def __init__(self, problem: Problem, penalty: Floats, slack: float) -> None:
        super().__init__(problem, penalty, slack)
        self._anderson = Anderson()

    def advance(self, means: Sums, coefficients: Floats, covariance: Floats) -> tuple[Floats, bool]:
        def objective() -> float:
            shrunk = coefficients[self.problem.basis.unshrunk :]
            return float(means["log_likelihood"] - 0.5 * np.sum(shrunk @ self.penalty * shrunk))

        if (safer := self._anderson.retreat(objective(), self.slack)) is not None:
            return safer, False
        step, point = self.scoring_step(means, coefficients, covariance), pack(coefficients, covariance)
        self.penalty, stepped = step.penalty, pack(step.coefficients, step.covariance)
        proposal = self._anderson.advance(point, stepped, objective(), np.ones(len(point)))
        self.movement = max(max(distances(other, coefficients, covariance)) for other in (proposal, stepped))
        return proposal, self.movement < self.problem.tolerance

    def diagnosis(self) -> str:
        return (
            f"it still moves by {self.movement:.2g}. Students with every answer right or wrong do this. Check that "
            "their responses were delivered and scored rightly, and merge a small group of them with another. If the "
            "movement is small, raise conditioning.max_passes."
        )


class MarkovChain(Update):
    """The mean of a random sequence after its burn-in, once the means of its two halves are close.

    Close is `closeness` times about the estimates' sampling error.
    """

    is_stochastic, max_passes = True, 3_000
    burn_in, min_length, closeness = 10, 20, 0.15

    def __init__(self, problem: Problem, penalty: Floats, slack: float) -> None:
        super().__init__(problem, penalty, slack)
        self.count, self._totals = 0, list[Floats]()

    @abstractmethod
    def next_point(self, means: Sums, coefficients: Floats, covariance: Floats) -> Floats: ...

    def advance(self, means: Sums, coefficients: Floats, covariance: Floats) -> tuple[Floats, bool]:
        self.count += 1
        point, totals = self.next_point(means, coefficients, covariance), self._totals
        self.movement = max(distances(point, coefficients, covariance))
        if self.count > self.burn_in:
            totals.append(totals[-1] + point if totals else point)
        if len(totals) < self.min_length or len(totals) % 2:
            return point, False
        half, mean = len(totals) // 2, totals[-1] / len(totals)
        # The first half is as far from the mean as the second is.
        errors = np.array(distances(totals[half - 1] / half, *unpack(mean, len(covariance))))
        sampling = np.array([np.sqrt(len(coefficients)), 2]) / np.sqrt(self.problem.effective)
        converged = bool((errors < self.closeness * sampling).all())
        return mean if converged else point, converged

    def diagnosis(self) -> str:
        return (
            f"the chain needs at least {self.burn_in + self.min_length}, and then until its two halves agree. Raise "
            "conditioning.max_passes, or use another conditioning.method."
        )


class StochasticEm(MarkovChain):
    """Half a scoring step on fresh random numbers in every pass."""

    def gain(self) -> float:
        return 0.5

    def next_point(self, means: Sums, coefficients: Floats, covariance: Floats) -> Floats:
        step, point = self.scoring_step(means, coefficients, covariance), pack(coefficients, covariance)
        return point + self.gain() * (pack(step.coefficients, step.covariance) - point)


class RobbinsMonro(StochasticEm):
    """Steps that shrink after the burn-in, slowly enough for their mean to be efficient (Polyak and Juditsky, 1992)."""

    def gain(self) -> float:
        return float(0.5 * max(self.count / self.burn_in, 1) ** -0.6)


class Gibbs(MarkovChain):
    """Draws of the coefficients and then of S, given a draw of each student's residual in place of the gradient.

    Priors are flat for the main effects, normal with the `penalty` for the components, and a weak inverse Wishart for
    S. The weights count as the effective sample size.
    """

    burn_in, min_length, closeness = 100, 200, 0.4
    _PRIOR_SCALE = 0.1

    def __init__(self, problem: Problem, penalty: Floats, slack: float) -> None:
        super().__init__(problem, penalty, slack)
        basis = problem.basis
        products = problem.blocks.sum(_products)["products"] / problem.moments["weight"]
        self._products = basis.matrix.T @ products @ basis.matrix
        self._root, self._rotations = symmetric_root(self._products), basis.rotations
        self._shrunk = (np.arange(len(self._root)) >= basis.unshrunk)[:, None]
        self._shares, self._axes = _common_axes(np.diagflat(self._shrunk.astype(float)), self._products)

    def next_point(self, means: Sums, coefficients: Floats, covariance: Floats) -> Floats:
        students, size, precision = self.problem.effective, len(covariance), np.linalg.inv(covariance)
        moments = self.problem.basis.matrix.T @ means["gradient"]
        # Noise with the precision as its covariance, added to the normal equations, makes their solution a draw.
        noise = self._root @ self._by_direction("data", size) @ symmetric_root(precision)
        noise += self._shrunk * self._by_direction("prior", size) @ symmetric_root(self.penalty)
        gradient = moments @ precision - self._shrunk * coefficients @ self.penalty + noise / np.sqrt(students)
        # The equations are a sum of two Kronecker products, which is diagonal on these two sets of axes.
        penalties, axes = _common_axes(self.penalty, precision)
        change = self._axes @ (self._axes.T @ gradient @ axes / (1 + np.outer(self._shares, penalties))) @ axes.T

        squares = means["outer"] - change.T @ moments - moments.T @ change + change.T @ self._products @ change
        root = symmetric_root(students * squares + self._PRIOR_SCALE * np.eye(size))
        # Bartlett's decomposition of a Wishart draw.
        rows = np.arange(size, dtype=np.uint64)
        chi_squares = chdtri(students + size + 1 - np.arange(size), uniforms(rows, self._stream("diagonal"), 1)[:, 0])
        factor = np.tril(normals(rows, self._stream("below"), size), -1) + np.diag(np.sqrt(chi_squares))
        return pack(coefficients + change, root @ np.linalg.solve(factor @ factor.T, root))

    def _stream(self, *purpose: object) -> np.uint64:
        return key_of(self.problem.stream, self.count, *purpose)

    def _by_direction(self, purpose: str, size: int) -> Floats:
        predictors = np.arange(len(self.problem.basis.matrix), dtype=np.uint64)
        return np.vstack(
            [each @ normals(predictors, self._stream(purpose, part), size) for part, each in self._rotations.items()]
        )


def _products(block: Block) -> Sums:
    rooted = block.predictors.dense() * np.sqrt(block.weight)
    return {"products": rooted @ rooted.T}


def _common_axes(matrix: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """The diagonal that `matrix` has on the axes that make `metric` the identity, and those axes."""
    inverse_root = matrix_function(metric, lambda values: values**-0.5)
    values, vectors = np.linalg.eigh(inverse_root @ matrix @ inverse_root)
    return values, inverse_root @ vectors
