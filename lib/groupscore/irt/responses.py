"""Scored responses of a batch of students, and their one-hot form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints, ragged_positions
from groupscore.common.keyed_random import mix, row_keys, scoped


@dataclass(frozen=True)
class Responses:
    """Student s gave responses `offsets[s]` to `offsets[s + 1]`, as outcomes with weights.

    An outcome is item x categories + category. A whole score is one outcome with credit 1. A fractional
    score x is shared between the two categories around it, which gives the likelihood P^x (1 - P)^(1 - x).
    """

    offsets: Ints
    outcome: Ints
    credit: Floats

    @classmethod
    def from_scores(cls, offsets: Ints, item: Ints, score: Floats, categories: int) -> Responses:
        """From each student's items and scores; NaN scores are left out."""
        whole = np.fmax(score, 0).astype(np.int32)
        outcome = item.astype(np.int32) * categories + whole
        if np.array_equal(whole, score):
            return cls(offsets, outcome, np.ones(len(outcome), np.float32))
        # Rounded so that the two credits, as 32-bit numbers, sum to exactly 1.
        fraction = 1 - (1 - (score - whole).astype(np.float32))
        copies = (fraction >= 0).astype(np.int32) + (fraction > 0)
        ends = np.r_[0, np.cumsum(copies)]
        outcome, credit = np.repeat(outcome, copies), np.repeat(1 - fraction, copies)
        upper = ends[1:][copies == 2] - 1
        outcome[upper] += 1
        credit[upper] = fraction[copies == 2]
        return cls(ends[offsets], outcome, credit)

    @classmethod
    def from_matrix(cls, scores: Floats, categories: int) -> Responses:
        """From a (student, item) matrix with NaN for no response."""
        seen = ~np.isnan(scores)
        return cls.from_scores(np.r_[0, np.cumsum(seen.sum(axis=1))], np.nonzero(seen)[1], scores[seen], categories)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def student(self) -> Ints:
        """The student of each outcome."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, students: Ints) -> Responses:
        lengths = self.lengths[students]
        positions = ragged_positions(self.offsets[students], lengths)
        return Responses(np.r_[0, np.cumsum(lengths)], self.outcome[positions], self.credit[positions])

    def slice(self, students: slice) -> Responses:
        offsets = self.offsets[students.start : students.stop + 1]
        span = slice(offsets[0], offsets[-1])
        return Responses(offsets - offsets[0], self.outcome[span], self.credit[span])

    def patterns(self, group: Ints) -> tuple[Ints, Ints]:
        """One student for each distinct pair of group and responses, and each student's place among those."""
        words = mix(self.outcome.astype(np.uint64) << np.uint64(32) | self.credit.view(np.uint32))
        keys = scoped(row_keys(words, self.offsets), group.astype(np.uint64))
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    def on_items(self, chosen: Bools, categories: int) -> Responses:
        """The responses to the chosen items, which are numbered afresh."""
        if chosen.all():
            return self
        wanted = np.repeat(chosen, categories)
        kept = np.flatnonzero(wanted[self.outcome])
        renumbered = (np.cumsum(wanted) - 1).astype(np.int32)
        return Responses(np.searchsorted(kept, self.offsets), renumbered[self.outcome[kept]], self.credit[kept])
