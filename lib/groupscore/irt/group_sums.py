"""Passes that keep a calibration's groups apart, so that each may use its own versions of the items."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Batches, Sums
from groupscore.irt.calibration import Prepared, ScaleFit, prepare
from groupscore.irt.expectation import WeightedResponses, expected_counts
from groupscore.irt.versions import DROPPED, Versions

ByGroup = dict[int, list[Prepared]]
"""A batch: each group's students on each scale, with responses numbered by item."""


@dataclass(frozen=True)
class Tallies:
    """By group and item: the students with each whole score (last axis), and their weights and squared weights."""

    scores: Ints
    weights: Floats
    squares: Floats

    @classmethod
    def of(cls, examinees: Batches[WeightedResponses], groups: int, items: int, categories: int) -> Tallies:
        sums = examinees.sum(partial(_tallies, items, categories))
        found = np.zeros((groups, items, categories + 2))
        for group, values in sums.items():
            found[group] = values
        return cls(found[..., :-2].astype(int), found[..., -2], found[..., -1])

    @property
    def students(self) -> Ints:
        return self.scores.sum(axis=2)

    @property
    def effective(self) -> Floats:
        """Kish's effective number of students."""
        return self.weights**2 / np.maximum(self.squares, 1e-300)


@dataclass(frozen=True)
class GroupBlocks:
    """The students, prepared once however often the versions change: a block only has to point to other rows."""

    batches: Batches[ByGroup]
    scale_of_item: Ints
    categories: int

    @classmethod
    def of(
        cls, examinees: Batches[WeightedResponses], versions: Versions, scale_of_item: Ints, categories: int
    ) -> GroupBlocks:
        """Without the responses that `versions` drops."""
        groups, items = versions.used.shape
        dropping = Versions(np.arange(items), np.where(versions.used == DROPPED, DROPPED, np.arange(items)))

        def by_group(batch: WeightedResponses) -> ByGroup:
            parts = _of_each_group(dropping.applied(categories, batch))
            return {group: prepare(scale_of_item, categories, groups, own) for group, own in parts}

        return cls(examinees.map(by_group).keep(), scale_of_item, categories)

    def by_version(self, versions: Versions) -> Batches[list[Prepared]]:
        """As a calibration of the versions takes them."""
        places, counts = self._places(versions), np.bincount(self.scale_of_item[versions.item])
        return self.batches.expand(partial(_by_version, places, counts, self.categories))

    def counts(self, versions: Versions, fits: list[ScaleFit]) -> Sums:
        """By scale and group, the expected counts (item, category, node)."""
        tables = [(fit.scale.log_table(fit.nodes), fit.nodes, len(fit.scale.items)) for fit in fits]
        return self.batches.sum(partial(_counts, self._places(versions), tables, self.categories))

    def _places(self, versions: Versions) -> list[Ints]:
        """For each scale, the place among its versions of the one that each group uses; axes (group, item)."""
        of_version = self.scale_of_item[versions.item]
        return [
            (np.cumsum(of_version == scale) - 1)[versions.used[:, self.scale_of_item == scale]]
            for scale in range(self.scale_of_item.max() + 1)
        ]


def _rows(places: Ints, group: int, versions: int, categories: int) -> Ints:
    """For each row of a log table of items, the group's row in that of the versions."""
    outcomes = places[group, :, None] * categories + np.arange(categories)
    return np.r_[outcomes.ravel(), versions * categories + np.arange(len(places))]


def _by_version(places: list[Ints], counts: Ints, categories: int, batch: ByGroup) -> Iterator[list[Prepared]]:
    def joined(scale: int) -> Prepared:
        blocks, took = [], np.zeros((len(places[scale]), counts[scale]))
        for group, by_scale in batch.items():
            own, rows = by_scale[scale], _rows(places[scale], group, counts[scale], categories)
            blocks += [replace(block, rows=rows[block.rows], implied=rows[block.implied]) for block in own.blocks]
            took[group] = np.bincount(places[scale][group], own.took[group], counts[scale])
        parts = [by_scale[scale] for by_scale in batch.values()]
        sizes = np.sum([each.sizes for each in parts], axis=0)
        credited = np.sum([each.credited for each in parts], axis=0)
        return Prepared(blocks, sizes, took, sum(each.squared_weights for each in parts), credited)

    if batch:
        yield [joined(scale) for scale in range(len(places))]


def _counts(places: list[Ints], tables: list[tuple[Floats, Floats, int]], categories: int, batch: ByGroup) -> Sums:
    sums: Sums = {scale: {} for scale in range(len(tables))}
    for group, by_scale in batch.items():
        for scale, (log_table, nodes, versions) in enumerate(tables):
            rows = _rows(places[scale], group, versions, categories)
            counts = expected_counts(by_scale[scale].blocks, log_table[rows], nodes, rough=True)["counts"]
            sums[scale][group] = counts[: -len(places[scale])].reshape(-1, categories, len(nodes))
    return sums


def _of_each_group(examinees: WeightedResponses) -> list[tuple[int, WeightedResponses]]:
    """The students who count."""
    counted = np.flatnonzero(examinees.weight > 0)
    found = []
    for group in np.unique(examinees.group[counted]).tolist():
        own = counted[examinees.group[counted] == group]
        arrays = (each[own] for each in (examinees.weight, examinees.group, examinees.form, examinees.cluster))
        found.append((group, WeightedResponses(examinees.responses.take(own), *arrays)))
    return found


def _tallies(items: int, categories: int, examinees: WeightedResponses) -> Sums:
    sums = {}
    for group, own in _of_each_group(examinees):
        responses = own.responses
        item, weight = responses.outcome // categories, np.repeat(own.weight, responses.lengths)
        scores = np.bincount(responses.outcome[responses.credit == 1], minlength=items * categories)
        weights = [np.bincount(item, responses.credit * weight**power, items) for power in (1, 2)]
        sums[group] = np.column_stack([scores.reshape(items, categories), *weights])
    return sums
