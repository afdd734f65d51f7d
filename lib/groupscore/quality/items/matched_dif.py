"""DIF among students matched on a subscale's total: Mantel-Haenszel, and the standardised mean difference (SMD).

A section's table has axes (sum, total, level, item); its sums are the students, and the weighted 1, x and x^2.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.quality.items.matching_bias import MatchingBias
from groupscore.quality.items.moments import inverse_of, ratio, variance_of

DELTA = 2.35
"""From a log odds ratio to the ETS delta scale."""
_BIAS = ("expected", "sampling", "left_over")


@dataclass(frozen=True)
class Matched:
    """A sheet's students with their total on each subscale, prorated where items were left without a score.

    The total is that of the subscale's anchor. Any other item is matched on the anchor and itself (Holland and Thayer,
    1988). `total` has axes (student, total), and `column` is each item's place on the second.
    """

    answered: Floats
    points: Floats
    total: Ints
    column: Ints
    totals: int

    @classmethod
    def of(cls, answered: Floats, points: Floats, max_score: Floats, subscale_of_item: Ints, anchor: Bools) -> Matched:
        subscale = np.unique(subscale_of_item, return_inverse=True)[1]
        member = np.eye(subscale.max() + 1)[subscale] * anchor[:, None]
        earned, possible, top = points @ member, answered @ (max_score[:, None] * member), max_score @ member
        totals = int(np.ceil((top[subscale] + max_score * ~anchor).max())) + 1
        # An item that is alone in its total would be matched on itself, and could show no DIF.
        alone = member.sum(axis=0)[subscale] - anchor == 0
        others, column = np.flatnonzero(~anchor & answered.any(axis=0)), subscale.copy()
        column[others] = len(top) + np.arange(len(others))
        earned = np.hstack([earned, earned[:, subscale[others]] + points[:, others]])
        possible = np.hstack([possible, possible[:, subscale[others]] + answered[:, others] * max_score[others]])
        top = np.r_[top, top[subscale[others]] + max_score[others]]
        # The nudge sends a total that lies halfway to the same side, however it was rounded.
        total = np.minimum(np.rint(earned / np.maximum(possible, 1e-9) * top + 1e-7), np.ceil(top)).astype(int)
        if alone.any():
            answered, points = answered * ~alone, points * ~alone
        return cls(answered, points, total, column, totals)

    def table(self, weight: Floats, level: Ints, levels: int) -> Floats:
        """Students with a level of -1 are left out."""
        items, known = len(self.column), (level >= 0)[:, None]
        cell = ((self.total * levels + np.maximum(level, 0)[:, None]) * items).take(self.column, 1) + np.arange(items)
        weight = weight[:, None] * known
        weighted = self.points * weight
        sums = self.answered * known, self.answered * weight, weighted, weighted * self.points
        table = [np.bincount(cell.ravel(), each.ravel(), self.totals * levels * items) for each in sums]
        return np.reshape(table, (4, self.totals, levels, items))

    def influence(self, lines: Floats, rows: Ints, is_focal: Bools) -> Floats:
        """Of those students, from `Strata.influence`; axes (student, item)."""
        stratum = (is_focal[:, None] * self.totals + self.total[rows])[:, self.column]
        a, b = lines.reshape(2, -1).take(stratum * len(self.column) + np.arange(len(self.column)), axis=1)
        return a * self.answered[rows] + b * self.points[rows]


@dataclass(frozen=True)
class Strata:
    """The sums of the reference and focal groups, with axes (sum, total, item), in the strata that hold both."""

    reference: Floats
    focal: Floats
    bias: MatchingBias

    @classmethod
    def of(cls, table: Floats, reference: int, focal: int, subscale: Ints, anchor: Bools) -> Strata:
        both = (table[0, :, reference] > 0) & (table[0, :, focal] > 0)
        bias = MatchingBias.of(table[:, :, [reference, focal]], subscale, anchor)
        return cls(table[:, :, reference] * both, table[:, :, focal] * both, bias)

    def sums(self) -> dict[str, Floats]:
        """For each item, terms that add over strata and sections."""
        (n_r, w_r, x_r, xx_r), (n_f, w_f, x_f, xx_f) = self.reference, self.focal
        inverse, (favours_r, favours_f) = inverse_of(w_r + w_f), self._discordant()
        diagonal = (x_r + w_f - x_f) * inverse
        terms = {
            "n_r": n_r,
            "w_r": w_r,
            "x_r": x_r,
            "xx_r": xx_r,
            "n_f": n_f,
            "w_f": w_f,
            "x_f": x_f,
            "xx_f": xx_f,
            "favours_r": favours_r,
            "favours_f": favours_f,
            "diagonal_r": diagonal * favours_r,
            "diagonal_f": diagonal * favours_f,
            "difference": x_f - w_f * x_r * inverse_of(w_r),
            "excess": x_f - w_f * (x_r + x_f) * inverse,
            "variance": w_r * w_f * inverse * (xx_r + xx_f - (x_r + x_f) ** 2 * inverse) * inverse_of(n_r + n_f - 1),
        }
        sums = {name: values.sum(axis=0) for name, values in terms.items()}
        for of, weight in (("difference", w_f), ("excess", w_r * w_f * inverse)):
            sums |= {f"{name}_{of}": values for name, values in zip(_BIAS, self.bias.sums(weight), strict=True)}
        return sums

    def influence(self, found: Contrast, items: Ints) -> Floats:
        """A student's influence on the estimate is a line in their score, a + b x.

        Axes are (a or b, reference or focal, total, item).
        """
        (n_r, w_r, x_r, _), (n_f, w_f, x_f, _) = self.reference, self.focal
        odds, (favours_r, favours_f) = found.odds_ratio[items], self._discordant()
        balance = favours_r - odds * favours_f
        # Without the usual n / (n - 1), thin strata would understate the variance.
        thinness = np.sqrt((n_r + n_f) * inverse_of(n_r + n_f - 1))
        of_odds = np.array(
            [[-odds * x_f - balance, x_r - balance], [w_f - x_f + odds * x_f, -x_r - odds * (w_r - x_r)]]
        ) * ratio(-DELTA * thinness * inverse_of(w_r + w_f), found.sums["favours_r"][items])
        mean, share, both = x_r * inverse_of(w_r), w_f * inverse_of(w_r), 1.0 * (w_r > 0)
        of_smd = np.array([[share * mean, -both * (mean + found.plain_smd[items])], [-share, both]])
        return np.nan_to_num(np.where(found.by_odds[items], of_odds, ratio(of_smd, found.sums["w_f"][items])))

    def _discordant(self) -> tuple[Floats, Floats]:
        (_, w_r, x_r, _), (_, w_f, x_f, _) = self.reference, self.focal
        inverse = inverse_of(w_r + w_f)
        return x_r * np.round(w_f - x_f, 9) * inverse, np.round(w_r - x_r, 9) * x_f * inverse


@dataclass(frozen=True)
class Contrast:
    """A focal group against the reference on every item: MH D-DIF for those marked `by_odds`, else the SMD.

    What is `plain` is the textbook's statistic. The others have the bias of matching taken away.
    """

    sums: dict[str, Floats]
    by_odds: Bools

    @property
    def odds_ratio(self) -> Floats:
        """The reference group's odds of a 1 over the focal group's."""
        return ratio(*self._odds_terms()[:2])

    @property
    def one_sided(self) -> Bools:
        """Where the odds ratio would be 0 or infinite, as when a whole group failed the item."""
        return self.by_odds & ((self.sums["favours_r"] > 0) != (self.sums["favours_f"] > 0))

    @property
    def plain_smd(self) -> Floats:
        return ratio(self.sums["difference"], self.sums["w_f"])

    @property
    def smd(self) -> Floats:
        return ratio(self.sums["difference"] - self.sums["expected_difference"], self.sums["w_f"])

    @property
    def plain_estimate(self) -> Floats:
        return np.where(self.by_odds, -DELTA * np.log(self.odds_ratio), self.plain_smd)

    @property
    def estimate(self) -> Floats:
        return np.where(self.by_odds, self.plain_estimate - self.sums["expected_excess"] * self._to_delta, self.smd)

    @property
    def correction_se(self) -> Floats:
        """It rests on the groups' pooled means, and so is independent of their differences."""
        of_smd = ratio(np.sqrt(self._correction_variance("difference")), self.sums["w_f"])
        return np.where(self.by_odds, np.sqrt(self._correction_variance("excess")) * self._to_delta, of_smd)

    @property
    def item_sd(self) -> Floats:
        """Of the two groups together."""
        weight, first, second = (self.sums[f"{name}_r"] + self.sums[f"{name}_f"] for name in ("w", "x", "xx"))
        return np.sqrt(variance_of(ratio(first, weight), ratio(second, weight)))

    def unweighted_se(self) -> Floats:
        """Of MH D-DIF, by Robins, Breslow and Greenland (1986)."""
        r, s, diagonal_r, diagonal_f = self._odds_terms()
        diagonal = (ratio(diagonal_r, r) + ratio(diagonal_f, s)) / 2
        return DELTA * np.sqrt(ratio(diagonal, r) + ratio(1 - diagonal, s))

    def chi_square(self, correction: Floats | float) -> Floats:
        """Mantel's, for unweighted students; on a dichotomous item it is Mantel and Haenszel's."""
        return ratio((np.abs(self.sums["excess"]) - correction) ** 2, np.round(self.sums["variance"], 12))

    def centred_chi_square(self, correction: Floats) -> Floats:
        """Mantel's, about the excess that is expected with no DIF."""
        beyond = np.maximum(np.abs(self.sums["excess"] - self.sums["expected_excess"]) - correction, 0)
        varies = np.round(self.sums["variance"], 12) > 0
        return ratio(beyond**2, varies * (self.sums["variance"] + self._correction_variance("excess")))

    def _correction_variance(self, of: str) -> Floats:
        return self.sums[f"sampling_{of}"] + self.sums[f"left_over_{of}"] ** 2

    @property
    def _to_delta(self) -> Floats:
        """The excess is the difference of the odds ratio's two terms, so over their mean it is nearly its log."""
        return ratio(2 * DELTA, self.sums["favours_r"] + self.sums["favours_f"])

    def _odds_terms(self) -> Floats:
        """In students of average weight. A one-sided item gains a stratum with half a student in each cell."""
        per_weight = ratio(self.sums["n_r"] + self.sums["n_f"], self.sums["w_r"] + self.sums["w_f"])
        added = {"favours_r": 1 / 8, "favours_f": 1 / 8, "diagonal_r": 1 / 16, "diagonal_f": 1 / 16}
        terms = [self.sums[name] * per_weight + more * self.one_sided for name, more in added.items()]
        return np.where(self.by_odds, terms, np.nan)
