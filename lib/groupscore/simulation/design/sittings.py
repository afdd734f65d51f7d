"""Students who sit a test on one occasion or on several, and their progress between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from groupscore.common.arrays import Floats, Ints, slices
from groupscore.irt.responses import Responses
from groupscore.irt.scoring import posterior_moments, wle
from groupscore.simulation.assessment import simulate_scores
from groupscore.simulation.design.delivery import Candidates, Delivery

_PILOT_STUDENTS, _CELLS_AT_ONCE = 2_500, 1_000_000


@dataclass(frozen=True)
class Growth:
    """Each student gains a steady amount between occasions: `mean` on average, and unrelated to where they began."""

    occasions: int = 1
    mean: float = 0.0
    sd: float = 0.0

    def paths(self, theta: Floats, random: np.random.Generator) -> Floats:
        """Axes (occasion, student)."""
        return theta + np.arange(self.occasions)[:, None] * random.normal(self.mean, self.sd, len(theta))


@dataclass(frozen=True)
class Sitting:
    """`scores` (student, item) is -1 for an item not given. `start` is all that it knew of earlier sittings' scores."""

    delivery: Delivery
    scores: Ints
    start: Floats

    @cached_property
    def individual(self) -> tuple[Floats, Floats]:
        """Warm's estimates and their errors. Unlike posterior means they do not shrink a student's growth."""
        items = self.delivery.items
        student, item = np.nonzero(self.scores >= 0)
        offsets = np.searchsorted(student, np.arange(len(self.scores) + 1))
        return wle(items, Responses.from_scores(offsets, item, self.scores[student, item] * 1.0, items.categories))

    def posterior(self, start: Floats | None = None) -> tuple[Floats, Floats]:
        """The posterior's mean and SD, under the population's distribution unless it is centred at `start`."""
        test, start = self.delivery, np.full(len(self.scores), self.delivery.mean) if start is None else start
        masses = [
            test.posterior(test.log_likelihood(self.scores[part], self.scores[part] >= 0), start[part])
            for part in _parts(self.scores)
        ]
        return posterior_moments(np.concatenate(masses), test.nodes)

    @property
    def reliability(self) -> float:
        """The share of theta's variance that the responses explain."""
        return float(1 - np.mean(self.posterior()[1] ** 2) / self.delivery.sd**2)


def pilot(delivery: Delivery, growth: Growth, random: np.random.Generator) -> list[Sitting]:
    """A trial on normal students. Its sittings hold the deliveries, each tuned to its occasion."""
    deliveries = [
        replace(delivery, mean=delivery.mean + step * growth.mean, sd=float(np.hypot(delivery.sd, step * growth.sd)))
        for step in range(growth.occasions)
    ]
    theta = growth.paths(random.normal(delivery.mean, delivery.sd, _PILOT_STUDENTS), random)
    return sit(deliveries, theta, np.arange(_PILOT_STUDENTS), random, tune=True)


def sit(
    deliveries: Sequence[Delivery], theta: Floats, turn: Ints, random: np.random.Generator, tune: bool = False
) -> list[Sitting]:
    """On each occasion a student moves on to the next form, and starts from the last estimate plus the usual gain."""
    sittings: list[Sitting] = []
    seen, start = np.zeros((len(turn), len(deliveries[0].items)), bool), np.full(len(turn), deliveries[0].mean)
    for occasion, (delivery, own) in enumerate(zip(deliveries, theta, strict=True)):
        if sittings:
            start = sittings[-1].posterior(start)[0] + delivery.mean - sittings[-1].delivery.mean
        scores = np.concatenate(
            [simulate_scores(delivery.items, own[part], random).astype(np.int8) for part in _parts(seen)]
        )
        candidates = Candidates(scores, seen, start, turn + occasion)
        ready = delivery.tuned(candidates, random) if tune else delivery
        given = np.concatenate([ready.choose(candidates.take(part), random) for part in _parts(seen)])
        sittings.append(Sitting(ready, np.where(given, scores, np.int8(-1)), start))
        seen = seen | given
    return sittings


def progress(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Each student's least-squares gain per occasion, and its error, from scores with axes (occasion, student).

    Occasions weigh equally: an estimated error moves with its score, so weighting by it would bias the slope.
    """
    time = np.arange(len(estimates)) - (len(estimates) - 1) / 2
    weights = time / (time @ time)
    return weights @ estimates, np.sqrt(weights**2 @ errors**2)


def _parts(table: Ints) -> list[slice]:
    return slices(len(table), max(_CELLS_AT_ONCE // table.shape[1], 1))
