"""Brings the students of each top-level cluster together, as the blocks that the kernels take."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.analyses.regression.fitting.model_students import ModelStudents
from groupscore.analyses.regression.multilevel.levels import Grouping, LevelWeighting
from groupscore.analyses.regression.multilevel.parameterisation import Parameterisation
from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints, Rows, rows_by_label
from groupscore.common.errors import InputError
from groupscore.common.keyed_random import Keys
from groupscore.engine.protocol import Dataset
from groupscore.irt.responses import Responses
from groupscore.models.multilevel.linear import with_products
from groupscore.models.multilevel.nesting import Block, Nesting, whole_units
from groupscore.survey.taylor import Linearisation

LATENT_STUDENTS, LATENT_SCHOOLS = 500_000, 5_000
"""In one top-level cluster of a model that needs quadrature."""
_STUDENTS, _LATENT_STUDENTS_AT_ONCE = 50_000, 12_000
_SCHOOLS_BY_EFFECTS = {1: 1_000, 2: 200}


@dataclass(frozen=True)
class _Members(Rows):
    """Students of one target. `keys` and `weights` have axes (student, level)."""

    target: int
    keys: Keys
    weights: Floats
    x: Floats
    later_x: Floats
    y: Floats
    unit: Ints
    responses: Responses
    further: Floats

    def take(self, rows: Ints) -> _Members:
        return replace(super().take(rows), responses=self.responses.take(rows))

    @classmethod
    def joined(cls, pieces: Sequence[_Members]) -> _Members:
        given = [(each.responses.lengths, each.responses.outcome, each.responses.credit) for each in pieces]
        lengths, outcome, credit = map(np.concatenate, zip(*given, strict=True))
        return replace(super().joined(pieces), responses=Responses(np.r_[0, np.cumsum(lengths)], outcome, credit))


@dataclass(frozen=True)
class Assembly:
    """With no level above the student, the design's sampling units are the clusters, and have no effects.

    An item response model and a logistic one have a `latent` outcome, and need quadrature.
    `further` gives the blocks' columns of that name.
    """

    levels: list[Grouping]
    weights: LevelWeighting
    layouts: Mapping[int, Parameterisation]
    latent: bool
    taylor: Linearisation | None
    further: Callable[[ModelStudents], Floats] | None = None

    def blocks(self, batches: Dataset[ModelStudents], students: Mapping[int, int]) -> Dataset[Block]:
        """`students` counts those of each target."""
        size, first, places = _LATENT_STUDENTS_AT_ONCE if self.latent else _STUDENTS, 0, {}
        for target in self.layouts:
            places[target] = range(first, first := first + math.ceil(students[target] / size))
        return batches.regroup(partial(self._split, places), max(first, 1)).expand(self._blocks)

    def _split(self, places: Mapping[int, range], batch: ModelStudents) -> Iterator[tuple[int, _Members]]:
        clusters = [level.keys(batch) for level in self.levels] or [batch.unit.view(np.uint64)]
        keys = np.column_stack([batch.keys, clusters[0], clusters[-1]])
        weights = self.weights.overall(self.levels, batch)
        further = self.further(batch) if self.further else np.zeros((len(batch), 0))
        members = _Members(
            batch.target, keys, weights, batch.x, batch.later_x, batch.y, batch.unit, batch.responses, further
        )
        for group, rows in rows_by_label(clusters[-1] % np.uint64(len(places[batch.target]))):
            yield places[batch.target][group], members if len(rows) == len(batch) else members.take(rows)

    def _blocks(self, pieces: list[_Members]) -> Iterator[Block]:
        members = _Members.joined(pieces)
        order, layout = np.lexsort(members.keys.T), self.layouts[members.target]
        students = 2 * (_LATENT_STUDENTS_AT_ONCE if self.latent else _STUDENTS)
        schools = _SCHOOLS_BY_EFFECTS[len(layout.effects)] if self.latent else students
        for rows in whole_units(members.keys[order, 1], members.keys[order, 2], students, schools):
            own = members.take(order[rows])
            nesting = Nesting.of(own.keys[:, 1], own.keys[:, 2], own.weights).scaled(self.weights.scaling)
            self._check(own, nesting)
            x, z = layout.predictors(own.x)
            y = own.y - layout.shift
            block = Block(own.target, nesting, x, z, y, own.responses, own.keys, self._design_units(own, nesting))
            later = (layout.predictors(own.later_x[:, value]) for value in range(own.later_x.shape[1]))
            block = replace(block, later=[replace(block, x=x, z=z) for x, z in later], further=own.further)
            yield block if self.latent else with_products(block)

    def _check(self, members: _Members, nesting: Nesting) -> None:
        for place, level in enumerate(self.levels, 1):
            weight, same = members.weights[:, place], np.diff(members.keys[:, place]) == 0
            if (same & (np.abs(np.diff(weight)) > 1e-6 * weight[1:])).any() and level.name in self.weights.columns:
                raise InputError(
                    f"{self.weights.columns[level.name].name} (design.level_weights) differs between the students of "
                    f"one {level.name}. Name the column that has each {level.name}'s own weight."
                )
        if self.latent:
            remedy = "Make that level a `by`, or fit a linear model to the plausible values."
            students, schools = np.diff(nesting.unit_heads, append=len(members.x)).max(), nesting.units.sizes.max()
            limits.require_within(int(students), LATENT_STUDENTS, "students in one top-level cluster", remedy)
            limits.require_within(int(schools), LATENT_SCHOOLS, "clusters in one top-level cluster", remedy)

    def _design_units(self, members: _Members, nesting: Nesting) -> Ints | None:
        if not self.taylor:
            return None
        units = self.taylor.units(members.unit)
        if np.diff(units)[np.diff(members.keys[:, 2]) == 0].any():
            raise InputError(
                f"Taylor variance needs each {self.levels[-1].name} to lie within one sampling unit, and some do not. "
                "Leave it out, and the errors are those between the top level's clusters."
            )
        return units[nesting.unit_heads]
