"""The cell-key method: each number is moved a little, by an amount that depends only on who is in its cell.

Asking again, in any table or tab, gives the same number, so the moves cannot be averaged away. Two cells that differ by
one student are moved independently, so subtracting them magnifies the moves and not the student.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats, Ints
from groupscore.common.keyed_random import key_of, mix, scoped, uniforms
from groupscore.data.published import Published
from groupscore.data.selection import Tally
from groupscore.data.students import Outcome
from groupscore.engine.tables import values_of
from groupscore.lake.schemas import KEY
from groupscore.survey.intervals import t_interval, two_sided_p
from groupscore.survey.statistics import Mean
from groupscore.tabulation.rounding import Rounding
from groupscore.tabulation.statistics.percent import Categories
from groupscore.tabulation.tabulation import Tabulation

_MOST = 0.2
"""An estimate moves evenly within this share of its error, either way."""
_TYPICAL = _MOST / math.sqrt(3)
"""The SD of those moves, as a share of the error."""
_KEY_BITS = 26
"""A sum of a hundred million such keys is exact in floating point, and so the same in any order."""

Values = dict[str, Any]


@dataclass(frozen=True)
class _RecordKeys(Categories):
    """Each student's key. The weight and a score go into it, so a list of the students does not give it away."""

    needed: tuple[Outcome, ...] = ()

    def values(self, table: pa.Table, tally: Tally, groups: Ints) -> Floats:
        replace(self, outcomes=self.needed)._scores(table, tally)
        keys = values_of(table[KEY]).astype(np.uint64)
        for secret in [values_of(table["weight"]), *(each.values(table)[:, 0] for each in self.outcomes[:1])]:
            keys = scoped(keys, np.nan_to_num(secret).astype(np.float64).view(np.uint64))
        return (keys >> np.uint64(64 - _KEY_BITS)).astype(float)[:, None]


def with_keys(counting: Tabulation, published: Published) -> Tabulation:
    """The second of its `counts` is then each cell's key: the sum of its students' keys, whichever score is shown."""
    needed, secret = counting.measure.outcomes, list(published.scores.values())[:1]
    return replace(counting, measure=_RecordKeys(Mean(), (*secret, *needed), needed=needed))


def blur(students: Ints, rounding: float, cells: Floats) -> Floats:
    """The error that the move and the `rounding` leave in a mean, in SDs. Clustering only makes it larger.

    A gap's `p` gives the gap almost unrounded. Of the rounding of a table's `cells`, that leaves only the error in
    their common level, which is that of the midrange of so many even draws.
    """
    return np.sqrt(_TYPICAL**2 / students + rounding**2 * 6 / ((cells + 1) * (cells + 2)))


@dataclass(frozen=True)
class Move:
    """What was added to an estimate, and the variance of such moves. It never leaves the explorer."""

    shift: float = 0.0
    variance: float = 0.0

    def __sub__(self, other: Move) -> Move:
        return Move(self.shift - other.shift, self.variance + other.variance)

    @classmethod
    def average(cls, moves: Sequence[Move]) -> Move:
        count = len(moves)
        return cls(sum(each.shift for each in moves) / count, sum(each.variance for each in moves) / count**2)


class Perturbation:
    """Moves and rounds the numbers of one table. `keys` (target, term) are those of the students that `n` counts.

    `bases` (target, 1) are the keys of the whole cells, and `students` their counts; only a share's differ from `keys`.
    """

    def __init__(self, plan: Tabulation, rounding: Rounding, keys: Ints, bases: Ints, students: Floats) -> None:
        self.rounding, self._plan, self._students = rounding, plan, students
        own, whole = keys.astype(np.uint64), bases.astype(np.uint64)

        def draws(of: Any, name: str) -> Floats:
            return 2 * uniforms(of, key_of(name), 1)[:, 0] - 1

        both = scoped(own, mix(whole))
        self._of_estimates = np.transpose([draws(*pair) for pair in zip(both.T, plan.measure.terms, strict=True)])
        self._of_counts = np.transpose([draws(each, "n") for each in own.T])
        self._of_bases = draws(whole[:, 0], "n")

    def estimate(self, exact: Values, target: int, term: int) -> tuple[Values, Move]:
        """The numbers of a cell as they are served."""
        error, percentage = self._error(exact, target), self._plan.measure.statistic.is_percentage
        shift = _MOST * error * self._of_estimates[target, term]
        served = moved(exact, shift, self.rounding, percentage) | _counts(exact, self._of_counts[target, term])
        return rounded(exact | served, self.rounding), Move(shift, (_TYPICAL * error) ** 2)

    def difference(self, exact: Values, targets: list[int], term: int) -> tuple[Values, Move]:
        """Each side is as it is served alone, and the difference moves with them."""
        sides, moves = dict[str, Any](), []
        for side, target in zip("ab", targets, strict=True):
            served, move = self.estimate({name: exact[f"{name}_{side}"] for name in ("estimate", "se")}, target, term)
            served |= rounded(_counts({"n": exact[f"n_{side}"]}, self._of_bases[target]), self.rounding)
            sides |= {f"{name}_{side}": value for name, value in served.items()}
            moves.append(move)
        move = moves[0] - moves[1]
        return served_difference(exact, move, sides, self.rounding, self._plan.support.reporting.confidence), move

    def _error(self, exact: Values, target: int) -> float:
        """A cell with no sampling error, as in a census, is moved as if it were a simple random sample."""
        if exact["se"] > 0 and self._plan.design.method != "census":
            return float(exact["se"])
        share, percentage = exact["estimate"], self._plan.measure.statistic.is_percentage
        variance = abs(share * (100 - share)) if percentage else self.rounding.sd**2
        return math.sqrt(variance / self._students[target])


def moved(exact: Values, shift: float, rounding: Rounding, is_percentage: bool) -> Values:
    """The interval goes with the rounded estimate, or its ends would tell how that was rounded."""
    low, high = (0, 100) if is_percentage else (-math.inf, math.inf)
    served = rounding("estimate", exact["estimate"] + shift)
    return {
        name: min(max(served + (exact[name] - exact["estimate"]), low), high)
        for name in ("estimate", "ci_low", "ci_high")
        if name in exact
    }


def _counts(exact: Values, draw: float) -> Values:
    """A count moves by up to its root, and its weighted count in proportion."""
    return {name: exact[name] * (1 + draw / math.sqrt(exact["n"])) for name in ("n", "weighted_n") if name in exact}


def served_difference(exact: Values, move: Move, sides: Values, rounding: Rounding, confidence: float) -> Values:
    """With its `sides`, which are as they are served. Its error counts the move, which thus makes nothing significant.

    The test is of the unrounded difference, whose `sign` is kept because the sides may round to one number.
    """
    estimate, se, df = exact["estimate"] + move.shift, np.sqrt(exact["se"] ** 2 + move.variance), exact["df"]
    low, high = t_interval(estimate, se, df, confidence)
    p = math.nan if math.isnan(exact["p"]) else two_sided_p(estimate, se, df)
    shown = rounding.difference(sides["estimate_a"], sides["estimate_b"])
    numbers = {"estimate": shown, "se": se, "ci_low": shown + (low - estimate), "ci_high": shown + (high - estimate)}
    return rounded(exact | numbers | {"p": p}, rounding) | sides | {"sign": float(np.sign(estimate))}


def rounded(values: Values, rounding: Rounding) -> Values:
    return {name: value if isinstance(value, str) else rounding(name, value) for name, value in values.items()}
