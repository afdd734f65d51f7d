"""Finds the variables and two-way interactions that matter, and promotes them to main effects before the fit.

Plausible values shrink whatever gap the model misses. So each term is tested on what the main effects and the shrunk
components leave: first for its level and its profile of subscales, then for its spread and its interactions.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from groupscore.common.arrays import Ints
from groupscore.population.blocks import Block
from groupscore.population.components import SCHOOL_LEVEL, cross_products, school_room, with_unshrunk
from groupscore.population.contrasts import Term
from groupscore.population.design import SCHOOL, Design
from groupscore.population.model import Promotion, Specification
from groupscore.population.residuals import Crossed, Residuals
from groupscore.population.score_tests import INTERACTION, LEVEL, PROFILE, SPREAD, Candidate, Outcomes, Statistic
from groupscore.population.shared_terms import Evidence, Ledger

# Two-sided p of 0.05 and 0.005. The first leaves a gap shrunk by at most 0.7 errors times the test's unreliability.
_LEAST_Z = {LEVEL: 1.96, PROFILE: 2.81, SPREAD: 2.81}
# The pairs share this p between them, down to the least.
_PAIRS_P, _LEAST_PAIR_P = 0.05, 0.001
# Variables outside main are paired only if they are among the few strongest.
_IMPORTANT_Z, _MOST_IMPORTANT = 4.0, 8
_MOST_PRODUCTS, _MOST_IN_A_PAIR = 300, 60
# Students for each promoted contrast. Each step has a little more room, so that the one before cannot fill it.
_FOR_MEANS, _FOR_THE_REST, _FOR_SHARED = 50, 40, 30
# A pass of the shape costs the square of the promoted contrasts, so more students than this give no more room.
_MOST_STUDENTS = 8_000


@dataclass(frozen=True)
class Screened:
    """A model with its own terms chosen. Its `evidence`, for `shared_terms`, owes nothing to other models."""

    design: Design
    selection: _Selection | None
    evidence: list[Evidence]

    @classmethod
    def of(cls, design: Design, specification: Specification, with_evidence: bool = False) -> Screened:
        if specification.selection == "none" or not has_choices(specification.main, specification.components):
            return cls(design, None, [])
        selection = _Selection(design, specification.subscales)
        return cls(design, selection, selection.choose(with_evidence))

    def promoted(self, shared: Sequence[Term] = (), for_spread: Sequence[Term] = ()) -> tuple[Design, list[Promotion]]:
        """The design with its own and the `shared` terms promoted, and why each was.

        A shared term has a spread of its own only if it is shared `for_spread`.
        """
        if self.selection is None:
            return self.design, []
        # The students are not copied, only the state of the selection, which must stay as it is for a retried task.
        selection = deepcopy(self.selection, {id(self.design): self.design}) if shared else self.selection
        if shared:
            selection.share(shared, for_spread)
        return selection.design(), list(selection.promotions.values())


def has_choices(main: Sequence[Term], components: Sequence[Term]) -> bool:
    """Whether there is a term to promote, or a pair to cross."""
    return bool(components) or len({name for term in main for name in term}) > 1


class _Selection:
    """Forward selection, within the room that the students and the schools give."""

    def __init__(self, design: Design, subscales: list[str]) -> None:
        self._design, self._residuals = design, Residuals(design, subscales)
        self._school_room = school_room(design.basis, design.schools)
        self._students = min(self._residuals.effective, _MOST_STUDENTS)
        self._main = self._candidates([term for term in design.contrasts.main if len(term) == 1])
        self._others = self._candidates(design.contrasts.components)
        self._places: list[int] = []
        self._products: list[tuple[int, int]] = []
        self._means_only: list[int] = []
        self.promotions: dict[Term, Promotion] = {}

    def choose(self, with_evidence: bool) -> list[Evidence]:
        residuals, others, ledger = self._residuals, list(self._others.values()), Ledger(with_evidence)
        pairs = self._pairs()
        ledger.note(others, residuals.means(), self.promotions)
        self._forward(others, residuals.means, self._promote, _FOR_MEANS, _LEAST_Z)

        crossed = residuals.second_pass(pairs)
        ledger.note(others, [residuals.spread()], self.promotions)
        ledger.note(crossed.candidates, crossed.outcomes(), self.promotions)
        least_z = {INTERACTION: -ndtri(max(_PAIRS_P / max(len(pairs), 1), _LEAST_PAIR_P) / 2)}
        self._forward(crossed.candidates, crossed.outcomes, partial(self._cross, crossed), _FOR_THE_REST, least_z)
        self._forward(others, lambda: [residuals.spread()], self._promote, _FOR_THE_REST, _LEAST_Z)

        ledger.note(others, [residuals.spread(), *residuals.means()], self.promotions)
        ledger.note(crossed.candidates, crossed.outcomes(), self.promotions)
        return ledger.evidence(self.promotions)

    def share(self, terms: Sequence[Term], for_spread: Sequence[Term]) -> None:
        """Promote these whatever this model's evidence, which only says which go first if there is not room for all."""
        own, anything = set(self.promotions), dict.fromkeys((LEVEL, PROFILE, INTERACTION), -np.inf)
        own_places, own_products = len(self._places), len(self._products)
        wanted = [self._others[term] for term in terms if term in self._others]
        self._forward(wanted, self._residuals.means, self._promote, _FOR_SHARED, anything)
        variables = self._main | self._others
        pairs = [
            (variables[term[:1]], variables[term[1:]])
            for term in terms
            if term not in own and len(term) == 2 and {term[:1], term[1:]} <= variables.keys()
        ]
        if pairs := self._affordable(pairs):
            crossed = self._residuals.second_pass(pairs, self._products)
            self._forward(crossed.candidates, crossed.outcomes, partial(self._cross, crossed), _FOR_SHARED, anything)
        with_spread = {place for term in for_spread if term in self._others for place in self._others[term].places}
        self._means_only = [place for place in self._places[own_places:] if place not in with_spread]
        self._means_only += [len(self._design.labels) + each for each in range(own_products, len(self._products))]
        for term in self.promotions.keys() - own:
            self.promotions[term] = replace(self.promotions[term], evidence="across")

    def design(self) -> Design:
        design, products = self._design, tuple(self._products)
        if not self.promotions:
            return design
        places = np.r_[self._places, len(design.labels) + np.arange(len(products))].astype(int)
        if products:
            blocks = design.blocks.map(partial(Block.with_products, products=products))
            labels = [f"{design.labels[first]}:{design.labels[second]}" for first, second in products]
            moments = blocks.sum(cross_products)
            design = replace(design, blocks=blocks, labels=design.labels + labels, moments=moments, products=products)
        shared = np.array(self._means_only, int)
        basis = with_unshrunk(design.basis, design.moments, np.setdiff1d(places, shared), shared, design.schools)
        return replace(design, basis=basis)

    def _forward(
        self,
        candidates: Sequence[Candidate],
        outcomes: Callable[[], list[Outcomes]],
        promote: Callable[[Candidate, Statistic, int], None],
        students_per_contrast: int,
        least_z: dict[str, float],
    ) -> None:
        """Promote what passes its test, the most for each contrast first. Each promotion changes the others' tests."""

        def room() -> int:
            return int(self._students / students_per_contrast) - len(self._places) - len(self._products)

        def passed(index: int, now: list[Outcomes]) -> list[tuple[float, int, Statistic]]:
            found = [each for each in self._statistics(candidates[index], now) if each.z > least_z[each.test]]
            # Rounded, so that of two variables that say the same, the first is taken on every engine.
            return sorted((-round(each.chi_square / each.freedom, 6), index, each) for each in found)[:1]

        before = -1
        while room() > 0 and len(self.promotions) > before:
            before, now = len(self.promotions), outcomes()
            queue = sorted(entry for index in range(len(candidates)) for entry in passed(index, now))
            while queue and room() > 0:
                for entry in passed(heapq.heappop(queue)[1], now):
                    if queue and entry > queue[0]:
                        heapq.heappush(queue, entry)
                    else:
                        promote(candidates[entry[1]], entry[2], room())
                        now = outcomes()

    def _statistics(self, candidate: Candidate, outcomes: list[Outcomes]) -> list[Statistic]:
        if candidate.term in self.promotions or not len(places := outcomes[0].free(candidate.places)):
            return []
        inverse = np.linalg.inv(outcomes[0].sweep.left(places))
        return [each.statistic(places, inverse) for each in outcomes]

    def _promote(self, candidate: Candidate, statistic: Statistic, room: int) -> None:
        level = self._residuals.means()[0]
        places = level.free(candidate.places)
        shares = self._residuals.school_shares[places]
        if shares.max(initial=0) > SCHOOL_LEVEL:
            room = min(room, int(max(min(self._school_room, room), 0)))
        places = level.strongest(places, room)
        if len(places):
            self._take(places)
            self.promotions[candidate.term] = Promotion(candidate.term, len(places), statistic.test, statistic.z)

    def _cross(self, crossed: Crossed, candidate: Candidate, statistic: Statistic, room: int) -> None:
        """An interaction brings its variables with it."""
        (outcomes,), pair = crossed.outcomes(), crossed.pairs[candidate.term]
        margins = [each for each in pair if each.term in self._others and each.term not in self.promotions]
        room -= sum(len(each.places) for each in margins)
        shares = [self._residuals.school_shares[each.places].max() for each in pair]
        if min(shares) > SCHOOL_LEVEL:
            room = min(room, int(min(self._school_room, room)) - sum(len(each.places) for each in margins))
        if not len(places := outcomes.strongest(outcomes.free(candidate.places), room)):
            return
        for margin in margins:
            self._promote(margin, statistic, len(margin.places))
        outcomes.sweep.take(places)
        self._products += crossed.factors(places)
        self._school_room -= len(places) * shares[0] * shares[1]
        self.promotions[candidate.term] = Promotion(candidate.term, len(places), statistic.test, statistic.z)

    def _take(self, places: Ints) -> None:
        self._residuals.take(places)
        self._places += places.tolist()
        self._school_room -= self._residuals.school_shares[places].sum()

    def _pairs(self) -> list[tuple[Candidate, Candidate]]:
        """Pairs of the main variables, and then with and among the strongest others."""
        level = self._residuals.without_components()
        found = [
            (-round(statistic.chi_square / statistic.freedom, 6), term)
            for term, candidate in self._others.items()
            for statistic in self._statistics(candidate, [level])
            if len(term) == 1 and statistic.z > _IMPORTANT_Z
        ]
        variables = [*self._main.values(), *(self._others[term] for _, term in sorted(found)[:_MOST_IMPORTANT])]
        ranks = sorted(combinations(range(len(variables)), 2), key=max)
        return self._affordable([(variables[first], variables[second]) for first, second in ranks])

    def _affordable(self, pairs: list[tuple[Candidate, Candidate]]) -> list[tuple[Candidate, Candidate]]:
        """The leading pairs that the model has not got, each in the order of its names."""
        given = {frozenset(term) for term in self._design.contrasts.main + self._design.contrasts.components}
        kept, room = [], _MOST_PRODUCTS
        for first, second in pairs:
            size = len(first.places) * len(second.places)
            if size <= min(room, _MOST_IN_A_PAIR) and frozenset(first.term + second.term) not in given:
                kept.append((first, second) if first.term < second.term else (second, first))
                room -= size
        return kept

    def _candidates(self, terms: list[Term]) -> dict[Term, Candidate]:
        """The terms, with those of their contrasts that have students enough on every subscale."""
        design, found = self._design, {}
        place = {label: index for index, label in enumerate(design.labels)}
        barred = {SCHOOL, *(name for names in design.unmeasured.values() for name in names)}
        for term in terms:
            labels = [each for each in design.contrasts.labels([term]) if self._residuals.is_eligible[place[each]]]
            if not labels or barred & set(term):
                continue
            groups, coding, first = labels, np.eye(len(labels)), design.contrasts.codings[term[0]]
            if len(term) == 1 and first.centre is None:
                groups, coding = [*labels, first.label(first.reference)], np.vstack([coding, -np.ones(len(labels))])
            found[term] = Candidate(term, np.array([place[label] for label in labels]), groups, coding)
        return found
