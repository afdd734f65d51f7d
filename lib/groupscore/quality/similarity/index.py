"""What every index of similarity does: sift a block of pairs cheaply, and test the few that remain exactly."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, Ints

Prepared = dict[str, Floats]
"""What an index needs of each examinee, who is the first axis of every array."""


@dataclass(frozen=True)
class Tested:
    """For each pair. `nominal_p` is the index's p-value as it is published, and `p` is the one that flags."""

    statistic: Floats
    nominal_p: Floats
    p: Floats


class Index(ABC):
    """An index that is not `directed` is the same whichever examinee is taken for the source."""

    directed = True

    @abstractmethod
    def prepare(self, answers: Ints, theta: Floats) -> Prepared: ...

    @abstractmethod
    def excess(self, copiers: Prepared, sources: Prepared) -> tuple[Floats, Floats]:
        """The count less its expectation (or more, but never less), and its variance; axes (copier, source)."""

    @abstractmethod
    def test(self, copiers: Prepared, sources: Prepared, copier: Ints, source: Ints) -> Tested:
        """The pairs (copier[i], source[i])."""


def products(first: Floats, second: Floats) -> Floats:
    """The inner product of each of the first examinees with each of the second, over all other axes."""
    return first.reshape(len(first), -1) @ second.reshape(len(second), -1).T


def poisson_binomial_tail(chances: Floats, matches: Ints) -> Floats:
    """P(at least `matches` successes) in independent trials with `chances` (pair, trial)."""
    most, trials = int(matches.max(initial=0)), int(np.count_nonzero(chances, axis=1).max(initial=0))
    if trials < chances.shape[1]:
        chances = np.sort(chances, axis=1)[:, chances.shape[1] - trials :]
    # Row k is the chance of at least k successes so far. Only sums of positive terms, so far tails are exact.
    at_least = np.zeros((most + 1, len(chances)))
    at_least[0] = 1
    for done, chance in enumerate(np.ascontiguousarray(chances.T, float), 1):
        top = min(done, most)
        at_least[1 : top + 1] = at_least[1 : top + 1] * (1 - chance) + at_least[:top] * chance
    return at_least[matches, np.arange(len(chances))]
