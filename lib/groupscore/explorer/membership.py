"""Who is in each group that the explorer offers, at one bit a student, so that any two cells compare quickly."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Sums
from groupscore.data.cells import Cells
from groupscore.data.published import Published
from groupscore.data.selection import Filter
from groupscore.data.students import Outcome
from groupscore.engine.tables import values_of
from groupscore.lake.variables import Variable

Bits = NDArray[np.uint64]
"""Sets of students. The last axis has a word for every 64 students."""
_WORD = 64


class Membership:
    """`groups` has a row for all students, and for each variable its levels and then their total.

    `rows` gives each variable's rows, `scored` those who have each score, and `spans` each jurisdiction's words.
    `weights` has axes (word, bit). Students of no weight are in no group.
    """

    def __init__(self, published: Published, variables: Sequence[Variable], jurisdiction: Variable | None) -> None:
        """From one pass over the students."""
        scores, places = published.scores, Cells([jurisdiction] if jurisdiction else [])
        students = published.scan([*scores.values()], [*Cells([*variables]).columns, *places.columns])
        found = students.sum(partial(_pieces, variables, [*scores.values()], places))
        bits, weights = zip(*(piece for pieces in found.values() for piece in pieces), strict=True)
        words = np.cumsum([0, *(sum(len(own) for _, own in pieces) for pieces in found.values())]).tolist()
        starts = np.cumsum([1, *(size + 1 for size in Cells([*variables]).shape)]).tolist()
        self.groups, scored = np.split(np.hstack(bits), starts[-1:])
        self.rows = {each.name: range(*ends) for each, ends in zip(variables, pairwise(starts), strict=True)}
        self.scored = dict(zip(scores, scored, strict=True))
        self.spans = {place: slice(*ends) for place, ends in zip(found, pairwise(words), strict=True)}
        self.weights = np.vstack(weights)

    def passing(self, where: Filter) -> Bits:
        """The students who meet conditions on these variables."""
        students: Bits = self.groups[0].copy()
        for variable, codes in where.conditions:
            rows = [self.rows[variable.name][(variable.levels or []).index(code)] for code in codes]
            students &= np.bitwise_or.reduce(self.groups[rows])
        return students


def count(sets: Bits) -> Ints:
    return np.bitwise_count(sets).sum(axis=-1, dtype=np.int64)


def weigh(sets: Bits, weights: Floats) -> Floats:
    """The weight of each of several sets. Only the words that hold a student are opened."""
    owner, word = np.nonzero(sets)
    inside = np.unpackbits(sets[owner, word].view(np.uint8)).reshape(-1, _WORD)
    return np.bincount(owner, (inside * weights[word]).sum(axis=1), len(sets)).astype(float)


def _pieces(variables: Sequence[Variable], scores: Sequence[Outcome], places: Cells, table: pa.Table) -> Sums:
    """For each jurisdiction in a batch, its bits and weights, filled up to whole words."""
    weight, place = values_of(table["weight"]), places.numbers(table)
    marks: list[Any] = [np.ones(len(table), bool)]
    for variable in variables:
        codes = Cells([variable]).numbers(table)
        marks += [*(codes == level for level in range(len(variable.levels or []))), codes >= 0]
    marks += [~np.isnan(each.values(table)).any(axis=1) for each in scores]
    inside, pieces = np.array(marks), {}
    for own in np.unique(place[weight != 0]).tolist():
        chosen = np.flatnonzero((place == own) & (weight != 0))
        filling = (0, -len(chosen) % _WORD)
        bits = np.packbits(np.pad(inside.take(chosen, axis=1), ((0, 0), filling)), axis=1).view(np.uint64)
        pieces[own] = [(bits, np.pad(weight[chosen], filling).reshape(-1, _WORD))]
    return pieces
