"""Errors of counts beyond a cut, and so of levels and percentiles, without the excess that Rubin's rules give them.

The rules suppose that the analysis uses all that the imputation model knows (Meng, 1994). A count does not: the model
also knows that ability has a smooth distribution. A student's count differs from one plausible value to the next. The
part of that which follows the first three powers of the value is real uncertainty, since the model learns a mean, a
spread and a skew. The rest averages out of the estimate, yet the rules count it twice: in the sampling variance of each
value, and between the values (Robins and Wang, 2000).

So each value is given only the learnt part of its difference from the pooled count, both in the estimate and in the
deviations. Rubin's rules are right for the result, which is an ordinary `Replicated`, and so for any gap or average.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from groupscore.common.arrays import Floats, slices
from groupscore.survey.statistics import Statistic
from groupscore.survey.variance import Replicated

# Every replicate measures the noise of each of these values, so that a few are enough.
_SINGLE_VALUES = 4
# A power that the lower ones explain to within this share of its sum of squares is only rounding.
_COLLINEAR = 1e-10
# In simple-random-sample standard errors: how far on each side of a percentile its density is measured.
_WINDOW = 3
_NUMBERS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Powers(Statistic):
    """What the model learns of a score. They are taken about a `centre`, which only guards against rounding."""

    centre: float

    @property
    def terms(self) -> list[str]:
        return ["value", "square", "cube"]

    @property
    def width(self) -> int:
        return len(self.terms)

    def each(self, values: Floats) -> Iterator[Floats]:
        """Term by term, with axes (student, plausible value)."""
        centred = values - self.centre
        yield centred
        yield (squares := centred * centred)
        yield squares * centred

    def features(self, values: Floats) -> Floats:
        return np.stack(list(self.each(values)), axis=-1)


@dataclass(frozen=True)
class JointPowers(Powers):
    """Of two scores that were drawn together, on the values' last axis. The model also learns their covariance."""

    second_centre: float

    @property
    def terms(self) -> list[str]:
        return ["value", "second value", "square", "second square", "product", "cube", "second cube"]

    def each(self, values: Floats) -> Iterator[Floats]:
        first, second = values[..., 0] - self.centre, values[..., 1] - self.second_centre
        yield from (first, second, first**2, second**2, first * second, first * first**2, second * second**2)


@dataclass(frozen=True)
class Pooled(Statistic):
    """The `counts` and the `powers` of the value: first pooled over the `draws` values, and then in a few single ones.

    They stand side by side as the features of one plausible value, so that every design gives their covariances.
    """

    counts: Statistic
    powers: Powers
    draws: int

    @property
    def singles(self) -> int:
        return min(self.draws, _SINGLE_VALUES)

    @property
    def terms(self) -> list[str]:
        return [*self.counts.terms, *self.powers.terms] * (1 + self.singles)

    @property
    def width(self) -> int:
        return self.width_for(self.counts.width)

    def width_for(self, cuts: int) -> int:
        return (cuts + self.powers.width) * (1 + self.singles)

    def laid_out(self, counted: Floats, values: Floats) -> Floats:
        """From the counts' features (student, value, ..., feature) and the values to (student, 1, ..., feature)."""
        cuts = counted.shape[-1]
        found = np.empty((len(values), *counted.shape[2:-1], 1 + self.singles, cuts + self.powers.width))
        # A product is several times faster than a mean over so short an axis.
        ones = np.ones(self.draws)
        for some in slices(len(values), 1 + _NUMBERS_AT_A_TIME // math.prod(counted.shape[1:])):
            own = counted[some]
            totals = ones @ own.reshape(len(own), self.draws, -1).astype(float, copy=False)
            found[some, ..., 0, :cuts] = totals.reshape(len(own), *own.shape[2:]) / self.draws
        found[..., 1:, :cuts] = np.moveaxis(counted[:, : self.singles], 1, -2)
        for place, power in enumerate(self.powers.each(values), cuts):
            own = np.column_stack([power @ ones / self.draws, power[:, : self.singles]])
            found[..., place] = np.expand_dims(own, tuple(range(1, found.ndim - 2)))
        return found.reshape(len(values), 1, *counted.shape[2:-1], self.width)

    def features(self, values: Floats) -> Floats:
        """They come `laid_out`."""
        return values

    def finish(self, means: Floats) -> Floats:
        cuts = self.counts.width
        each = means.reshape(*means.shape[:-1], 1 + self.singles, cuts + self.powers.width)
        terms = np.concatenate([self.counts.finish(each[..., :cuts]), each[..., cuts:]], axis=-1)
        return terms.reshape(*means.shape[:-1], len(self.terms))

    def errors(self, counts: Floats, powers: Floats, found: Replicated) -> Replicated:
        """From the `counts` and `powers` (target, term, plausible value), and what was `found` for this statistic."""
        rows, _, _, replicates = found.deviations.shape
        each = found.deviations.reshape(rows, 1 + self.singles, -1, replicates).swapaxes(1, 2)
        # A replicate that drops a whole target leaves it without an error, but must not take its estimate.
        noise = np.nan_to_num(each[:, :, 1:] - each[:, :, :1])
        rest, of_powers = np.split(noise, [counts.shape[1]], axis=1)
        deviations = each[:, : counts.shape[1], :1]
        mean = counts.mean(axis=2, keepdims=True)
        unexplained, powers = counts - mean, powers - powers.mean(axis=2, keepdims=True)

        def products(first: Floats, second: Floats) -> Floats:
            return found.by_target(np.einsum("ptvr,ptvr->pt", first, second))[..., None]

        # The noise of the counts is regressed on that of each power in turn, after Gram and Schmidt.
        whole = products(of_powers, of_powers)
        for place, term in enumerate(self.powers.terms):
            own, own_values = of_powers[:, [place]], powers[:, [place]]
            squares = products(own, own)
            squares = np.where(squares > _COLLINEAR * whole[:, [place]], squares, np.inf)
            slope, overlap = products(rest, own) / squares, products(of_powers, own) / squares
            learnt = slope[found.target, ..., None] * own
            rest, unexplained = rest - learnt, unexplained - slope * own_values
            of_powers, powers = of_powers - overlap[found.target, ..., None] * own, powers - overlap * own_values
            # Groups share their skew, so its sampling error is whole in a nation's count and absent from a gap.
            # Leaving the cube out of the deviations, and not out of the values, lies halfway.
            if not term.endswith("cube"):
                deviations = deviations + learnt

        kept = _beyond_chance(unexplained, products(rest, rest) / self.singles)
        deviations = deviations + kept[found.target, ..., None] * rest
        return Replicated(counts - (1 - kept) * unexplained, found.target, found.sample, deviations)


def _beyond_chance(unexplained: Floats, expected: Floats) -> Floats:
    """The share to keep of what the powers leave of each value's count, whose mean square chance makes `expected`.

    Usually none. But a model that has learnt tails or a floor has more to be unsure of, which shows as a mean square
    beyond the expected one and its standard error. Where that is nearly all of it, Rubin's rules come back whole.
    """
    squares = (unexplained**2).mean(axis=2, keepdims=True)
    beyond = squares - expected * (1 + np.sqrt(2 / (unexplained.shape[2] - 1)))
    return np.sqrt(np.maximum(beyond, 0) / np.where(squares > 0, squares, 1))


def density_window(shares: Floats, students: Floats) -> tuple[Floats, Floats, Floats]:
    """Shares below and above each of these, and the width that the distance of their percentiles is divided by.

    That gives the slope of a percentile against its share. It is taken against normal scores, where percentiles lie
    nearly on a line, because a small group needs a wide window. The window stays within the sample.
    """
    furthest = ndtri(1 - 0.5 / (students + 1))
    middle = np.clip(ndtri(shares), -furthest, furthest)
    density = np.exp(-(middle**2) / 2) / np.sqrt(2 * np.pi)
    reach = _WINDOW * np.sqrt(ndtr(middle) * ndtr(-middle) / students) / density
    lower, upper = np.clip([middle - reach, middle + reach], -furthest, furthest)
    return ndtr(lower), ndtr(upper), (upper - lower) * density
