"""Items that have other parameters in some groups than in the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.irt.expectation import WeightedResponses
from groupscore.irt.responses import Responses

DROPPED = -1


@dataclass(frozen=True)
class Versions:
    """A version is one set of an item's parameters. Version i is item i's common one, and the unique ones follow.

    `item` has each version's item. `used` (group, item) has the version in each group, or DROPPED. With responses that
    are numbered by version, any model of items is a model of versions.
    """

    item: Ints
    used: Ints

    @classmethod
    def common(cls, groups: int, items: int) -> Versions:
        return cls(np.arange(items), np.tile(np.arange(items), (groups, 1)))

    def __len__(self) -> int:
        return len(self.item)

    @property
    def is_common(self) -> Bools:
        """Axes (group, item)."""
        return self.used == np.arange(self.used.shape[1])

    def with_more(self, more: list[tuple[int, Ints]]) -> Versions:
        """With a new version for each of these items, which those groups share."""
        used = self.used.copy()
        for version, (item, groups) in enumerate(more, len(self)):
            used[groups, item] = version
        return Versions(np.r_[self.item, np.array([item for item, _ in more], int)], used)

    def totals(self, values: Floats) -> Floats:
        """From axes (group, item, ...) to (version, ...)."""
        kept, found = self.used != DROPPED, np.zeros((len(self), *values.shape[2:]), values.dtype)
        np.add.at(found, self.used[kept], values[kept])
        return found

    def applied(self, categories: int, examinees: WeightedResponses) -> WeightedResponses:
        """The same students with their responses numbered by version, and without those to dropped items."""
        responses = examinees.responses
        used, first = self.used[..., None], examinees.group * self.used.shape[1] * categories
        outcomes = np.where(used == DROPPED, DROPPED, used * categories + np.arange(categories)).astype(np.int32)
        outcome = outcomes.take(np.repeat(first.astype(np.int32), responses.lengths) + responses.outcome)
        offsets, credit = responses.offsets, responses.credit
        if (outcome == DROPPED).any():
            kept = np.flatnonzero(outcome != DROPPED)
            offsets, outcome, credit = np.searchsorted(kept, offsets), outcome[kept], credit[kept]
        form = examinees.form
        if len(self) > self.used.shape[1]:
            # A booklet is other versions in each group.
            form = form.astype(np.int64) * len(self.used) + examinees.group
        return replace(examinees, responses=Responses(offsets, outcome, credit), form=form)
