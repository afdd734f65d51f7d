"""Finds the items that need parameters of their own in some groups, by rounds of RMSD as in PISA.

A round calibrates, takes each group's expected counts, and frees the pairs of item and group that lie furthest from the
item's common curve. An item's misfit in one group spills over to the item's other groups and the group's other items,
so the threshold comes down by stages. Each round decides afresh which of an item's freed groups share a version.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Batches, Sums
from groupscore.irt.calibration import Iteration, converged, with_absent_groups
from groupscore.irt.expectation import WeightedResponses
from groupscore.irt.group_sums import GroupBlocks, Tallies
from groupscore.irt.identification import FIRM_LINK, well_taken
from groupscore.irt.items import Items
from groupscore.irt.maximisation import maximise
from groupscore.irt.models import log_probabilities, probabilities
from groupscore.irt.rmsd import rmsd
from groupscore.irt.scale import Scale
from groupscore.irt.setup import CalibrationSetup, fitted_items
from groupscore.irt.versions import Versions

log = logging.getLogger(__name__)

LEAST_STUDENTS = 100
"""With fewer effective students, an item's own parameters would be mostly noise."""
# A group that is too small to be freed hardly counts in the rounds, or its misfit would get the others freed.
_SHARE_OF_A_TINY_GROUP = 0.01
_CHANCE = 0.01
# As multiples of the threshold: at 0.12 they are 0.3, 0.2, 0.15 and 0.12.
_STAGES = (2.5, 5 / 3, 1.25, 1.0)
# Curves share a version within this RMSD of each other, beyond twice what sampling alone would put between them.
_ALIKE = 0.025
# A freed pair whose RMSD falls below this share of the threshold had only echoed another's misfit, and returns.
_RETURNS = 0.9
_MOST_ROUNDS = 15
# Rounds end when they change under this share of the freed pairs. What is left then lies at the threshold.
_SETTLED = 0.01
_ROUGH_TOLERANCE = 0.02


@dataclass(frozen=True)
class Versioned:
    """A calibration of versions: `items`, `setup` and `scale_of_version` have a row for each."""

    versions: Versions
    items: Items
    setup: CalibrationSetup
    scale_of_version: Ints

    def with_more(self, more: list[tuple[int, Ints]], values: Floats) -> Versioned:
        """The new versions start at these values, and are estimated even if their item is held."""
        source = np.r_[np.arange(len(self.items)), np.array([item for item, _ in more], int)]
        setup = replace(self.setup.take(source), held=np.r_[self.setup.held, np.zeros(len(more), bool)])
        items = self.items.take(source).with_values(np.vstack([self.items.values, values]))
        return Versioned(self.versions.with_more(more), items, setup, self.scale_of_version[source])

    def scales(self, like: list[Scale]) -> list[Scale]:
        """A start for each scale, whose groups lie as in `like`."""
        starts = self.setup.scales(self.items, [each.name for each in like], self.scale_of_version)
        return [
            replace(start, means=each.means, sds=each.sds, placed=each.placed, absent=each.absent)
            for start, each in zip(starts, like, strict=True)
        ]


@dataclass(frozen=True)
class Found:
    """A start for the last calibration. With axes (group, item): the `rmsd` from the common curve, and the pairs that
    misfit and were `kept` common, because the link needs them or a score was never earned.
    """

    model: Versioned
    scales: list[Scale]
    rmsd: Floats
    kept: Bools


def search(
    examinees: Batches[WeightedResponses],
    stated: Versioned,
    scales: list[Scale],
    tallies: Tallies,
    group_names: list[str],
    threshold: float,
    share: bool = True,
) -> Found:
    """Responses are numbered by item. The `stated` versions stay as they are, and the search adds to them."""
    model, categories = stated, stated.items.categories
    open_pairs, items = stated.versions.is_common, stated.versions.used.shape[1]
    tested = open_pairs & (tallies.effective >= LEAST_STUDENTS)
    estimable = np.asarray(((tallies.scores > 0) | ~stated.items.has_category[:items]).all(axis=2))
    freed, stages = np.zeros_like(open_pairs), [threshold * stage for stage in _STAGES]
    shares = np.where((tallies.effective >= LEAST_STUDENTS).any(axis=1), 1, _SHARE_OF_A_TINY_GROUP)
    examinees = examinees.map(partial(_reweighted, shares))
    blocks = GroupBlocks.of(examinees, stated.versions, stated.scale_of_version[:items], categories)
    scales = with_absent_groups(blocks.by_version(stated.versions), scales, group_names)
    tolerance = max(stated.setup.tolerance, _ROUGH_TOLERANCE)
    for rounds in range(1, _MOST_ROUNDS + 1):
        started = {
            index: Iteration(
                scale.on_metric_of_held_items(), group_names, tolerance, least_students=0, only_a_start=True
            )
            for index, scale in enumerate(model.scales(scales))
        }
        by_scale = converged(blocks.by_version(model.versions), started, model.setup.max_passes)
        fits = [by_scale[index] for index in started]
        scales, fitted = [fit.scale for fit in fits], fitted_items(fits, model.scale_of_version)
        sums = blocks.counts(model.versions, fits)
        stated = replace(stated, items=fitted.take(slice(len(stated.items))))
        curves = [
            _OwnCurves.of(stated, index, fit.nodes, sums[index], tested & (tallies.weights > 0), freed, threshold)
            for index, fit in enumerate(fits)
        ]
        distance, p = np.zeros(freed.shape), np.ones(freed.shape)
        for each in curves:
            distance[:, each.scale_items] = each.distance
            p[each.group, each.item] = each.p(tallies.effective)
        misfit = ~freed & (distance > threshold) & (p * tested.sum() < _CHANCE)
        returning = freed & (distance < _RETURNS * threshold)
        freed = freed & ~returning
        while True:
            wanted = misfit & (distance > stages[0])
            new = _affordable(wanted, estimable, distance, open_pairs & ~freed, tallies, stated)
            if new.any() or len(stages) == 1:
                break
            stages.pop(0)
        freed, is_last_stage, stages = freed | new, len(stages) == 1, stages[1:] or stages
        shared = [each for own in curves for each in own.versions(freed, tallies.effective, share)]
        values = np.reshape([each[2] for each in shared], (len(shared), fitted.values.shape[1]))
        model = stated.with_more([each[:2] for each in shared], values)
        log.info("calibrate: round %d frees %d pairs of item and group; %d in all", rounds, new.sum(), freed.sum())
        if is_last_stage and new.sum() + returning.sum() <= _SETTLED * freed.sum():
            break
    return Found(model, model.scales(scales), distance, misfit & ~freed)


def _reweighted(shares: Floats, examinees: WeightedResponses) -> WeightedResponses:
    return replace(examinees, weight=examinees.weight * shares[examinees.group])


def _affordable(
    wanted: Bools, estimable: Bools, distance: Floats, common: Bools, tallies: Tallies, stated: Versioned
) -> Bools:
    """The wanted pairs, worst first, as far as the scale can spare them.

    On each scale a group keeps half of its items, and at least FIRM_LINK, in common with another group or with held
    parameters. No round takes over half of an estimated item's groups, since the curve that they misfit will move.
    Only groups that could be freed count there, so that a tiny one is never left to set the common curve alone.
    """
    took, items = well_taken(tallies.students), wanted.shape[1]
    held, scale_of_item = stated.setup.held[:items], stated.scale_of_version[:items]
    on_scale, common = np.eye(scale_of_item.max() + 1, dtype=int)[scale_of_item], common & took
    spare = (common & (held | (common.sum(axis=0) > 1))) @ on_scale - np.maximum(FIRM_LINK, took @ on_scale / 2)
    sizeable = (common & (tallies.effective >= LEAST_STUDENTS)).sum(axis=0)
    room, chosen = np.where(held, len(wanted), sizeable // 2), np.zeros_like(wanted)
    for group, item in np.argwhere(wanted & common)[np.argsort(-distance[wanted & common], kind="stable")]:
        users = np.flatnonzero(common[:, item])
        losing = users if len(users) == 2 and not held[item] else [group]
        if room[item] and estimable[group, item] and (spare[losing, scale_of_item[item]] >= 1).all():
            spare[losing, scale_of_item[item]] -= 1
            room[item] -= 1
            common[group, item], chosen[group, item] = False, True
        else:
            # While the worse group stays in, the others' misfit may be its echo.
            room[item] = 0
    return chosen


@dataclass(frozen=True)
class _OwnCurves:
    """One scale in one round. `distance` (group, one of `scale_items`) is the RMSD from the common curve.

    The rest is for each pair of `group` and `item` that is or may be freed: the parameters that suit it alone, their
    `curves`, its students' weight at each node, and the `gain` in log-likelihood for each student.
    """

    scale_items: Ints
    distance: Floats
    group: Ints
    item: Ints
    own: Items
    curves: Floats
    attempts: Floats
    gain: Floats

    @classmethod
    def of(
        cls, model: Versioned, scale: int, nodes: Floats, sums: Sums, tested: Bools, freed: Bools, threshold: float
    ) -> _OwnCurves:
        scale_items = np.flatnonzero(model.scale_of_version[: tested.shape[1]] == scale)
        common = model.items.take(scale_items)
        counts = np.zeros((len(tested), len(common), common.categories, len(nodes)))
        for group, found in sums.items():
            counts[group] = found
        attempts = counts.sum(axis=2)
        gaps = counts / np.maximum(attempts, 1e-300)[:, :, None] - probabilities(common, nodes)
        distance = rmsd(gaps, attempts, common.max_score)
        group, place = np.nonzero(freed[:, scale_items] | (tested[:, scale_items] & (distance > threshold)))
        item, attempts, own = scale_items[place], attempts[group, place], common.take(place)
        if not len(item):
            return cls(scale_items, distance, group, item, own, gaps[0, :0], attempts, np.zeros(0))
        # On so many students a prior keeps a parameter in bounds, and moves little else.
        students = 10 * LEAST_STUDENTS
        counts = counts[group, place] * (students / attempts.sum(axis=1))[:, None, None]
        priors, at_common = model.setup.priors.take(item), log_probabilities(own, nodes)
        priors, log_p = replace(priors, log_slope=None, difficulty=None), at_common
        for _ in range(3):
            best = maximise(own, own.estimable, priors, counts, nodes, log_p)
            own, log_p = best.items, best.log_p
        gain = (counts * (log_p - at_common)).sum(axis=(1, 2)) / students
        return cls(scale_items, distance, group, item, own, probabilities(own, nodes), attempts, gain)

    def p(self, effective: Floats) -> Floats:
        """The gain of one EM step is less than that of a refit, so this likelihood ratio test errs towards common."""
        chi_square = 2 * np.maximum(self.gain, 0) * effective[self.group, self.item]
        return chdtrc(self.own.estimable.sum(axis=1), chi_square)

    def versions(self, freed: Bools, effective: Floats, share: bool) -> list[tuple[int, Ints, Floats]]:
        """Each new version's item, groups and starting values. No two of its groups' curves differ clearly."""
        found, pairs = [], np.flatnonzero(freed[self.group, self.item])
        spread = rmsd(np.sqrt(self.curves * (1 - self.curves)), self.attempts, self.own.max_score)
        noise = self.own.estimable.sum(axis=1) * spread**2 / np.maximum(effective[self.group, self.item], 1)
        for item in np.unique(self.item[pairs]).tolist():
            labels = own = pairs[self.item[pairs] == item]
            if share and len(own) > 1:
                first, second = own[np.array(np.triu_indices(len(own), 1))]
                gaps, top = self.curves[first] - self.curves[second], self.own.max_score[first]
                apart = np.maximum(rmsd(gaps, self.attempts[first], top), rmsd(gaps, self.attempts[second], top))
                apart = np.sqrt(np.maximum(apart**2 - 2 * (noise[first] + noise[second]), 0))
                labels = _clusters(len(own), apart)
            for members in (own[labels == label] for label in dict.fromkeys(labels.tolist())):
                values = self.own.values[members].mean(axis=0)
                # A prior on the log of the slope needs a positive start.
                found.append((item, self.group[members], np.r_[max(values[0], 0.05 * abs(values[0])), values[1:]]))
        return found


def _clusters(count: int, apart: Floats) -> Ints:
    """Labels under which no two are further than _ALIKE. `apart` is in the order of `triu_indices`."""
    labels, (first, second), is_far = np.arange(count), np.triu_indices(count, 1), np.zeros((count, count), bool)
    is_far[first, second] = is_far[second, first] = apart > _ALIKE
    for pair in np.argsort(apart, kind="stable")[: (apart <= _ALIKE).sum()]:
        one, other = labels == labels[first[pair]], labels == labels[second[pair]]
        if not is_far[np.ix_(one, other)].any():
            labels[other] = labels[first[pair]]
    return labels
