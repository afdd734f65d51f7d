"""Drift of common items, and the error of the link that they carry, from one pass after a concurrent calibration.

The pass gives the gradient and the information of the model in which every appearance of an item has its own
parameters. Untying some appearances is then one Newton step: its score test finds drift (Glas, 1998), and its effect on
the cycles' means and SDs is the jackknife over items (Monseur and Berezner, 2007).
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, stdtrit

from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Sums
from groupscore.irt.calibration import ScaleFit
from groupscore.irt.expectation import WeightedResponses, distinct_patterns, expected_counts, form_blocks
from groupscore.irt.models import log_probability_gradients, probabilities
from groupscore.irt.scale import Scale
from groupscore.irt.standard_errors import complete_information, scale_sums
from groupscore.linking.appearances import Appearances
from groupscore.linking.units import jackknife_factors

NARROWEST_AFTER_SPLIT = 3
"""Of two items that disagree, nothing says which one drifted."""
_GROSS = 0.15
"""Beyond this size the likelihood is far from quadratic, and only a refit tells what is left."""
_LONGEST_STEP = 1.5
_FAR_QUANTILE = 0.9995
_RIDGE, _FLAT = 1e-6, 1e-4


@dataclass(frozen=True, eq=False)
class Drift:
    """How some appearances differ from the rest of their version, or if they are all of it, from its held parameters.

    `size` is the root mean square difference of the expected score among their students, as a share of the top score.
    It is positive if the item is easier for them.
    """

    members: Ints
    rest: Ints
    size: float
    chi_square: float
    df: int
    p: float


@dataclass(frozen=True)
class Criteria:
    """Drift must reach `size`, be significant at `alpha` after Bonferroni, and be `spreads` times the other items'."""

    size: float = 0.05
    alpha: float = 0.05
    spreads: float = 4.0

    def drifting(self, tests: list[Drift]) -> list[Drift]:
        """The tests that are large and significant, clearest first."""
        found = (test for test in tests if abs(test.size) >= self.size and test.p * len(tests) < self.alpha)
        return sorted(found, key=lambda test: (test.p, -test.chi_square))

    def stands_out(self, drift: Drift, others: list[Drift], wider: float = 1.0) -> bool:
        """The others' spread is taken net of what sampling alone would give them, and made so much `wider`."""
        excess = sum(each.size**2 * (1 - each.df / max(each.chi_square, 1e-9)) for each in others)
        return drift.size**2 * max(len(others) - 1, 1) >= (wider * self.spreads) ** 2 * excess


class _Untied(Scale):
    """Every parameter moves, those that fix the origin and the unit too."""

    has_origin = has_unit = True


def untied(appearances: Appearances, fit: ScaleFit) -> Scale:
    """The fitted scale with an item for each appearance."""
    scale, place = fit.scale, appearances.place
    priors = replace(scale.priors.take(place), applies=appearances.priors.applies)
    items, held = scale.items.take(place), np.zeros(len(place), bool)
    return _Untied(scale.name, items, held, priors, scale.means, scale.sds, tilt=scale.tilt, absent=scale.absent)


def untied_sums(scale: Scale, nodes: Floats, examinees: WeightedResponses) -> Sums:
    """What a batch adds to the gradient and the information of an `untied` scale."""
    shape = len(scale.items), scale.items.categories, len(scale.means)
    blocks = list(form_blocks(distinct_patterns(examinees)[0], *shape))
    counts = expected_counts(blocks, scale.log_table(nodes), nodes)["counts"]
    return {"counts": counts, **scale_sums(scale, nodes, examinees)}


class LinkModel:
    """The quadratic model of the untied likelihood, with the fitted parameters swept out.

    Column j of `_moves` is how everything moves when parameter j alone is pushed and the fitted ones follow.
    `_information`, `_gradient` and its cluster-robust `_variance` are those along these columns.
    """

    def __init__(self, appearances: Appearances, fit: ScaleFit, sums: Sums) -> None:
        self.appearances, self._fit = appearances, fit
        scale, factor = untied(appearances, fit), fit.weight_factor
        items, free, counts = scale.items, scale.free_in_vector, sums["counts"] * factor
        item_counts, group_counts = scale.split_counts(counts)
        of_items, of_means, of_sds, self._tilt_columns = scale.split_vector(scale.column_in_vector)
        self._columns = of_items.reshape(items.values.shape)
        self._group_columns, self._group_weights = np.r_[of_means, of_sds], group_counts.sum(axis=1)

        # A version's prior is shared out among its appearances.
        share = 1 / np.bincount(appearances.version)[appearances.version]
        scores = log_probability_gradients(items, fit.nodes)
        gradient = np.einsum("ipcq,icq->ip", scores, item_counts) + share[:, None] * scale.priors.evaluate(items)[1]
        of_groups = np.zeros(len(self._group_columns) + len(self._tilt_columns))
        # Only the observed information is exactly flat along a change of scale; a large cycle magnifies any slip.
        chances, self._attempts = probabilities(items, fit.nodes), item_counts.sum(axis=1)
        complete, prior = complete_information(replace(fit, scale=scale, counts=counts), share)
        self._gradient = np.r_[gradient.ravel(), of_groups][free]
        self._information = complete + prior - factor * sums["missing"]
        self._variance = sums["outer"].matrix() * factor**2 + prior
        self._moves, self._units = np.eye(len(prior)), np.abs(np.diag(complete + prior)) + 1e-3
        self._sweep(self._fitted_directions())

        shares = chances * (np.arange(items.categories) / items.max_score[:, None])[..., None]
        self._curve_gradients = np.einsum("ipcq,icq->ipq", scores, shares)
        self._curves = shares.sum(axis=1)

    def tests(self) -> list[Drift]:
        """A test of each way in which a version could be split: from some cycle on, or in one cycle alone."""
        found = (
            self._test(members, np.setdiff1d(link, members))
            for link in self.appearances.links
            for members in self._possible_splits(link)
        )
        return [test for test in found if test]

    def outliers(self, criteria: Criteria) -> list[Drift]:
        """The drift to split. The clearest is untied first, so that one item's drift is not blamed on the others.

        Trimming the tails of a general wobble would only add error. So in each cycle the splits count up to the last
        that stands out from the items that remain after it, as in Rosner's (1983) test for many outliers.
        """
        model, path, last = copy.copy(self), list[tuple[int, Drift]](), dict[int, int]()
        cycle_of, tests = self.appearances.cycle, self.tests()
        if gross := [test for test in criteria.drifting(tests) if abs(test.size) >= _GROSS and self.can_spare(test)]:
            return model._beyond_doubt(gross)
        while chosen := next(filter(model.can_spare, criteria.drifting(tests)), None):
            model._sweep(model._directions(chosen.members))
            model.appearances = model.appearances.split(chosen.members)
            cycle, tests = int(cycle_of[chosen.members[0]]), model.tests()
            path.append((cycle, chosen))
            others = [test for test in tests if cycle_of[test.members[0]] == cycle]
            taken = [drift for own, drift in path if own == cycle]
            if criteria.stands_out(chosen, others, self._widening(taken, others)):
                last[cycle] = len(path)
        return [drift for step, (cycle, drift) in enumerate(path) if step < last.get(cycle, 0)]

    def _widening(self, taken: list[Drift], others: list[Drift]) -> float:
        """Once most of the last one's unit is `taken`, a unit stands against units, and a few may agree by chance."""
        gone, left = (
            [self.appearances.unit_of(np.r_[each.members, each.rest]) for each in drifts] for drifts in (taken, others)
        )
        if not gone[-1] or gone.count(gone[-1]) <= max(left.count(gone[-1]), 1):
            return 1.0
        counts = len(set(left) - {""}) + left.count(""), len(left)
        of_units, of_items = (stdtrit(max(count - 1, 1), _FAR_QUANTILE) for count in counts)
        return float(of_units / of_items)

    def as_fitted(self, split: Drift) -> Drift:
        """An earlier split, with the size that this fit gives it."""
        if not split.rest.size:
            return split
        return replace(
            split, size=self._size(split.members, self._curves[split.members[0]] - self._curves[split.rest[0]])
        )

    def deviations(self, splits: list[Drift]) -> Floats:
        """How each cycle's thetas move, as shift + stretch x theta, without each unit of linking items in turn.

        Axes (unit, cycle, [shift, stretch]). Their products, summed over the units, are the jackknife's covariances.
        Splitting trims the items that disagree most, so each of the `splits` counts as the worst that remains of its
        link, as in the Winsorised variance of a trimmed mean (Tukey and McLaughlin, 1963). It does so within its
        unit, or else in a row of its own after the units'.
        """
        appearances, units = self.appearances, self.appearances.units
        found, mean = self._without(list(units.values()))
        of_items = found
        if splits and len(units) < len(appearances.links):
            of_items, mean = self._without([[link] for link in appearances.links])
        changes, alone = np.diff(mean, axis=1, prepend=0), []
        for split in splits:
            cycle = appearances.cycle[split.members[0]]
            worst = np.abs(changes[:, cycle]).argmax()
            # Without an item that became easier, its cycle's mean would fall.
            alone.append(of_items[worst] * (-1 if changes[worst, cycle] * split.size > 0 else 1))
        rows = dict(zip(units, found, strict=True))
        for number, (split, row) in enumerate(zip(splits, alone, strict=True), len(appearances.version)):
            label = appearances.unit_of(np.r_[split.members, split.rest])
            rows[label if label in units else number] = rows.get(label, 0) + row
        return np.array(list(rows.values())).reshape(-1, *found.shape[1:])

    def _without(self, units: list[list[Ints]]) -> tuple[Floats, Floats]:
        """The deviations for these sets of links, and those of the cycles' means."""
        held, moves = self.appearances.scale.held, np.zeros((len(units), len(self._group_columns)))
        for move, links in zip(moves, units, strict=True):
            loose = np.concatenate([link if held[link[0]] else link[1:] for link in links])
            directions = np.hstack([self._directions(loose[[place]]) for place in range(len(loose))])
            used = np.flatnonzero(directions.any(axis=1))
            step = self._step(directions)[0]
            # Where the likelihood is nearly flat, Newton's step goes far beyond where a refit would.
            step /= max(1, np.abs(step).max() / _LONGEST_STEP)
            move[:] = self._moves[np.ix_(self._group_columns, used)] @ directions[used] @ step
        mean, stretch = np.split(moves * jackknife_factors(np.array(list(map(len, units))))[:, None], 2, axis=1)
        of_cycles = np.eye(self.appearances.cycles)[self.appearances.cycle_of_group] * self._group_weights[:, None]
        of_cycles /= of_cycles.sum(axis=0)
        found = np.stack([(mean - stretch * self._fit.scale.means) @ of_cycles, stretch @ of_cycles], axis=-1)
        return found, mean @ of_cycles

    def _beyond_doubt(self, gross: list[Drift]) -> list[Drift]:
        """The clearest, and those nearly as clear that cannot be its echo, which would have the other sign."""
        chosen: list[Drift] = []
        for test in gross:
            is_clear = test.chi_square >= gross[0].chi_square / 2 and test.size * gross[0].size > 0
            is_new = not any(test.members[0] in (*each.members, *each.rest) for each in chosen)
            if is_clear and is_new and self.can_spare(test):
                self.appearances = self.appearances.split(test.members)
                chosen.append(test)
        return chosen

    def _possible_splits(self, link: Ints) -> Iterator[Ints]:
        yield from (link[start:] for start in range(1, len(link)))
        yield from (link[[place]] for place in range(1, len(link) - 1))
        if len(link) > 1 and self.appearances.scale.held[link[0]]:
            # Parameters that are wrong for every cycle must be freed in all, or their bias would no longer cancel.
            yield from (link[:1], link)

    def _test(self, members: Ints, rest: Ints) -> Drift | None:
        directions = self._directions(members)
        step, informed = self._step(directions)
        if not informed.size:
            return None
        tested = directions @ informed
        score = self._gradient @ tested
        chi_square = float(score @ np.linalg.pinv(_along(self._variance, tested), hermitian=True) @ score)
        moving = self._columns[members[0], :-1] >= 0
        size = self._size(members, step @ self._curve_gradients[members[0], :-1][moving])
        return Drift(members, rest, size, chi_square, len(score), float(chdtrc(len(score), chi_square)))

    def _size(self, members: Ints, change: Floats) -> float:
        attempts = self._attempts[members].sum(axis=0)
        return float(np.copysign(np.sqrt(attempts @ change**2 / attempts.sum()), attempts @ change))

    def _step(self, directions: Floats) -> tuple[Floats, Floats]:
        """Newton's step along the directions, and the combinations of them that the data can tell."""
        units = np.sqrt(self._units @ directions)
        values, vectors = np.linalg.eigh(_along(self._information, directions) / np.outer(units, units))
        values = np.abs(values)
        informed = vectors[:, values > _FLAT] / units[:, None]
        return informed @ (self._gradient @ directions @ informed / values[values > _FLAT]), informed

    def _directions(self, members: Ints, with_guessing: bool = False) -> Floats:
        """A column for each parameter, which moves it in all these appearances. Guessing is too ill-defined to test."""
        columns = self._columns[members] if with_guessing else self._columns[members, :-1]
        columns = columns[:, columns[0] >= 0]
        directions = np.zeros((len(self._gradient), columns.shape[1]))
        directions[columns, np.arange(columns.shape[1])] = 1
        return directions

    def _fitted_directions(self) -> Floats:
        version, held = self.appearances.version, self.appearances.scale.held
        of_groups = np.r_[self._group_columns, self._tilt_columns]
        groups = of_groups[self._fit.scale.free_in_vector[-len(of_groups) :]]
        items = (
            self._directions(np.flatnonzero(version == each), with_guessing=True) for each in np.unique(version[~held])
        )
        return np.hstack([*items, np.eye(len(self._gradient))[:, groups]])

    def _sweep(self, directions: Floats) -> None:
        """Let these directions be fitted too: the Schur complement takes out what their refit would absorb."""
        cross = directions.T @ self._information
        follow = np.linalg.solve(cross @ directions + _RIDGE * np.diag(self._units @ directions), cross)
        self._information = self._information - cross.T @ follow
        self._gradient, self._moves, variance = (
            each - each @ directions @ follow for each in (self._gradient, self._moves, self._variance)
        )
        self._variance = variance - follow.T @ (directions.T @ variance)

    def can_spare(self, drift: Drift) -> bool:
        """Whether every cycle keeps enough common items after that split, and both parts can be estimated."""
        least, after = (
            np.minimum(self.appearances.widths(), NARROWEST_AFTER_SPLIT),
            self.appearances.split(drift.members),
        )
        return bool(after.can_be_fitted.all() and (after.widths() >= least).all())


def _along(matrix: Floats, directions: Floats) -> Floats:
    """A quadratic form along directions that touch few parameters."""
    used = np.flatnonzero(directions.any(axis=1))
    return directions[used].T @ matrix[np.ix_(used, used)] @ directions[used]
