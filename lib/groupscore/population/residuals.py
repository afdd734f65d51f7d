"""What a model's main effects and shrunk components leave of the screening scores, as terms are promoted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from groupscore.common.arrays import Floats, Ints, matrix_function
from groupscore.common.batches import Sums
from groupscore.population import screening
from groupscore.population.contrasts import Term
from groupscore.population.design import Design
from groupscore.population.score_tests import INTERACTION, LEVEL, PROFILE, SPREAD, Candidate, Outcomes
from groupscore.population.sweep import Sweep

# A smaller group stays shrunk: it is too small to report.
_LEAST_STUDENTS, _LEAST_ON_A_SUBSCALE = 20, 5
# Nor may a contrast differ from the unshrunk ones by only a few students, as two kinds of nonresponse do.
_LEAST_APART = 10
# Subscales are so alike that a student's responses say little of their differences.
_PROFILE_UNRELIABILITY = 0.9
_ALIASED = 1e-7


@dataclass(frozen=True)
class Crossed:
    """Candidate interactions of `pairs` of variables. Their contrasts are the `products`, from the place `start` on."""

    candidates: list[Candidate]
    pairs: dict[Term, tuple[Candidate, Candidate]]
    products: list[tuple[int, int]]
    start: int
    level: Outcomes

    def outcomes(self) -> list[Outcomes]:
        return [replace(self.level, scores=self.level.sweep.scores)]

    def factors(self, places: Ints) -> list[tuple[int, int]]:
        return [self.products[place - self.start] for place in places]


class Residuals:
    """The outcomes are the level, which sums the subscales' scores, and each subscale's excess over its share."""

    def __init__(self, design: Design, subscales: list[str]) -> None:
        self._design, self._subscales = design, subscales
        sums = design.blocks.sum(partial(screening.mean_scores, design.splines, design.centre))
        basis, self._total = design.basis, design.moments["informed"][0, 0]
        self._products = design.moments["informed"]
        self.effective = float(self._total * design.moments["weight"] / design.moments["informed_weight"])
        # The variance of a mean over the students, for each unit of its terms' variance.
        self._noise = design.moments["informed_weight"] / self._total**2
        self._reliability, self._mean_reliability = sums["reliability"] / self._total, self._total / sums["weight"]
        self._information = sums["information"].sum() / sums["weight"]

        shares = sums["information"] / sums["information"].sum()
        outcomes = np.column_stack([np.ones(len(shares)), np.eye(len(shares)) - shares])
        self._scores, self._outer = sums["scores"] @ outcomes / self._total, outcomes.T @ sums["outer"] @ outcomes
        self._main, self._all = (Sweep(self._products, self._scores, self._total) for _ in range(2))
        self._main.take_directions(basis.matrix[:, 1 : basis.unshrunk])
        self._all.take_directions(basis.matrix[:, 1:])
        self._unshrunk = basis.main_places
        self._spread, self._spread_noise = self._main, np.zeros((1, 1))

        self._least_shares = _least_shares(sums["support"])
        self.is_eligible = np.isfinite(self._least_shares)
        between = design.moments["between"] / self._total
        self.school_shares = (np.diag(between) - between[0] ** 2) / np.maximum(self._main.variances, 1e-300)

    def take(self, places: Ints) -> None:
        for sweep in {self._main, self._all, self._spread}:
            sweep.take(places)
        self._unshrunk = np.r_[self._unshrunk, places]

    def means(self) -> list[Outcomes]:
        """The level, and with several subscales the profile."""
        level = self._left(LEVEL, [LEVEL], slice(1), self._unreliability)
        if len(self._subscales) == 1:
            return [level]
        names = [f"{PROFILE}({name})" for name in self._subscales]
        return [level, self._left(PROFILE, names, slice(1, None), _PROFILE_UNRELIABILITY)]

    def without_components(self) -> Outcomes:
        return replace(self.means()[0], scores=self._main.scores[:, :1], beyond=None, shrinkage=1.0)

    def spread(self) -> Outcomes:
        """There is none before the `second_pass`."""
        unreliability, sweep = 1 - (1 - self._unreliability) ** 2, self._spread
        return Outcomes(SPREAD, [SPREAD], sweep, self._least_shares, sweep.scores, self._spread_noise, unreliability)

    def second_pass(
        self, pairs: Sequence[tuple[Candidate, Candidate]], taken: Sequence[tuple[int, int]] = ()
    ) -> Crossed:
        """Find the scores that need a residual: the spreads, and the pairs' products beyond those already `taken`."""
        margins = np.unique(np.concatenate([self._unshrunk, *(each.places for pair in pairs for each in pair)]))
        products, candidates = list(taken), []
        for first, second in pairs:
            candidates.append(first.crossed(second, len(margins) + len(products)))
            products += product(first.places.tolist(), second.places.tolist())
        scores = partial(screening.residual_scores, self._design.splines, self._rough_fit(), margins, tuple(products))
        sums = self._design.blocks.sum(scores)

        self._spread = Sweep(self._products, sums["spread"][:, None] / self._total, self._total)
        self._spread.take(self._unshrunk)
        self._spread_noise = np.array([[sums["spread_square"] / self._total * self._noise]])
        sweep = Sweep(sums["informed"] / self._total, sums["level"][:, None] / self._total)
        sweep.take(np.arange(len(margins) + len(taken)))
        noise, shares = np.array([[sums["level_square"] / self._total * self._noise]]), _least_shares(sums["support"])
        level = Outcomes(INTERACTION, [INTERACTION], sweep, shares, sweep.scores, noise, self._unreliability)
        by_term = {candidate.term: pair for candidate, pair in zip(candidates, pairs, strict=True)}
        return Crossed(candidates, by_term, products, len(margins), level)

    def _left(self, test: str, names: list[str], columns: slice, unreliability: float) -> Outcomes:
        """The components are shrunk as the fit will shrink them: see `scoring_step`."""
        noise, components = self._covariance[columns, columns] * self._noise, self._all.rank - self._main.rank
        carried = np.trace((self._all.explained - self._main.explained)[columns, columns])
        noise_share = min(components * np.trace(noise) / carried, 1) if components and carried > 0 else 1
        shrinkage, beyond = noise_share * unreliability / 2, self._all.scores[:, columns]
        scores = beyond + shrinkage * (self._main.scores[:, columns] - beyond)
        return Outcomes(test, names, self._main, self._least_shares, scores, noise, unreliability, self._all, shrinkage)

    @property
    def _covariance(self) -> Floats:
        """Of the students' residual scores, for each unit of their reliability."""
        whole = self._outer / self._total
        left = (whole - self._reliability * self._all.explained) / (1 - self._all.rank / self._design.students)
        # Reliabilities differ, so what is explained is only near the truth, and must not take all.
        return left if np.all(np.diag(left) >= 0.05 * np.diag(whole)) else 0.05 * whole

    @property
    def _variances(self) -> tuple[float, float]:
        """Of the common factor's residual, and of its measurement."""
        observed = self._covariance[0, 0] * self._mean_reliability / self._information**2
        error = max(
            1 / self._information - screening.COMMON_VARIANCE - screening.OWN_VARIANCE / len(self._subscales), 0
        )
        return float(max(observed - error, 0.1 * observed)), float(error)

    @property
    def _unreliability(self) -> float:
        residual, error = self._variances
        return max(error / (residual + error), 0.02)

    def _rough_fit(self) -> screening.RoughFit:
        """The regression of the level on the unshrunk predictors and the components, the latter as they are."""
        basis, promoted = self._design.basis, self._unshrunk[self._design.basis.main :]
        scores, unit = self._scores[:, 0], self._main.variances[promoted] ** -0.5
        # The basis is orthonormal, so only what it leaves of the promoted predictors needs solving for.
        on_basis = unit[:, None] * self._products[promoted] @ basis.matrix / self._total
        left = self._products[np.ix_(promoted, promoted)] * np.outer(unit, unit) / self._total - on_basis @ on_basis.T
        of_basis = scores @ basis.matrix
        inverse = matrix_function(left, lambda values: 1 / np.where(values > _ALIASED, values, np.inf))
        of_promoted = inverse @ (unit * scores[promoted] - on_basis @ of_basis)
        coefficients = basis.matrix @ (of_basis - of_promoted @ on_basis)
        coefficients[promoted] += unit * of_promoted
        coefficients *= self._mean_reliability / self._information
        own = screening.OWN_VARIANCE / len(self._subscales)
        return screening.RoughFit(self._design.centre, coefficients, max(self._variances[0] - own, 0.05))


def _least_shares(support: Sums) -> Floats:
    """The share of each predictor's variance that the unshrunk ones must leave for it to join them.

    It is infinite for one that must stay shrunk.
    """
    students = screening.students_behind(support) + 1e-6
    is_large = (students[:, 0] >= _LEAST_STUDENTS) & (students[:, 1:].min(axis=1) >= _LEAST_ON_A_SUBSCALE)
    is_free = is_large & ~screening.is_unbounded(support)
    return np.where(is_free, np.maximum(_LEAST_APART / students[:, 0], 1e-4), np.inf)
