"""From the confidential rows to those that may be published."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from groupscore.analyses.export.public.confidential import Confidential
from groupscore.common.arrays import Floats, Ints, rows_by_label, unique_rows
from groupscore.common.errors import InputError, listing
from groupscore.common.names import plain_number
from groupscore.lake.variables import Variable
from groupscore.survey.disclosure import replicates
from groupscore.survey.disclosure.coarsening import MOST_AT_RISK, Coarsened, at_risk, band_medians, coarsen
from groupscore.survey.disclosure.risk import classes_of
from groupscore.survey.disclosure.swapping import pooled_weights, with_safe_classes
from groupscore.survey.disclosure.values import redrawn

_MOST_CODES = 10
"""A variable with no labels and more values than this is a number."""


@dataclass(frozen=True)
class PublicVariable:
    """`values` are all that the students have, and are as confidential as `coarsened.value`."""

    variable: Variable
    values: list[Any]
    coarsened: Coarsened

    def bands(self) -> list[tuple[Any, str]]:
        """Each band's code and label. A measure's is its rounded median. A merger makes all codes text, such as 3+4."""
        coarsened, labels = self.coarsened, self.variable.labels
        if coarsened.is_number and all(float(each).is_integer() for each in self.values):
            # Whole numbers may be codes, such as districts', and a median would pass for one of them.
            starts = [int(self.values[np.argmax(coarsened.band == each)]) for each in range(1, coarsened.count)]
            inner = [str(low) if high == low + 1 else f"{low} to {high - 1}" for low, high in pairwise(starts)]
            return [(each, "") for each in (f"under {starts[0]}", *inner, f"{starts[-1]} or more")]
        if coarsened.is_number:
            medians = band_medians(np.array(self.values, float)[coarsened.value], coarsened.codes)
            return [(each, "") for each in rounded(medians, np.diff(medians).min() / 10).tolist()]
        members = [
            [self.values[place] for place in np.flatnonzero(coarsened.band == each)] for each in range(coarsened.count)
        ]
        members = [list(map(plain_number, own)) for own in members]
        is_merged = any(len(own) > 1 for own in members)
        codes = ["+".join(map(str, own)) if is_merged else own[0] for own in members]
        names = [" or ".join(labels.get(each, str(each)) for each in own) if labels else "" for own in members]
        return list(zip(codes, names, strict=True))


@dataclass(frozen=True)
class Protected:
    """Arrays are in the order of the confidential rows. `codes` (student, variable) are bands, after the swaps."""

    source: Confidential
    variables: list[PublicVariable]
    codes: Ints
    weight: Floats

    @classmethod
    def of(cls, source: Confidential) -> Protected:
        students, protection = source.students, source.protection
        samples = list(rows_by_label(students.sample))
        names = [
            source.published.ingested.samples[each].name for each, rows in samples if not protection.is_safe_class(rows)
        ]
        if names:
            raise InputError(
                f"Too few students or schools to hide among, even with no variables: {listing(names)}. A public-use "
                f"file needs {protection.least_students} students from several schools in each jurisdiction. Change "
                "`where`."
            )
        variables = _coarsened(source)
        codes, weight = _stacked([each.coarsened.codes for each in variables], len(students)), np.empty(len(students))
        measures = np.column_stack([np.log(students.weight), *(each.mean(axis=1) for each in source.values)])
        for peers, rows in rows_by_label(source.peers):
            likeness = _standardised(measures[rows])
            codes[rows] = with_safe_classes(codes[rows], likeness, rows, protection, source.random("swaps", peers))
            classes, random = classes_of(codes[rows]), source.random("weights", peers)
            weight[rows] = pooled_weights(students.weight[rows], classes, rows, protection, random)
        return cls(source, variables, codes, rounded(weight, weight / 1000))

    @property
    def unswapped(self) -> Ints:
        return _stacked([each.coarsened.codes for each in self.variables], len(self.weight))

    @cached_property
    def values(self) -> list[Floats]:
        """Each score's. Those with as many values are redrawn together, so that they keep their correlations."""
        source = self.source
        fresh = [np.empty(each.shape) for each in source.values]
        for draws, places in rows_by_label(np.array([each.draws for each in source.scores], int)):
            for sample, rows in rows_by_label(source.students.sample):
                old = np.stack([source.values[place][rows] for place in places], axis=2)
                random = source.random("values", draws, sample)
                new = redrawn(old, self.codes[rows], self.weight[rows], random)
                for place, own in zip(places, np.moveaxis(new, 2, 0), strict=True):
                    fresh[place][rows] = own
        return [rounded(each, _spread(each) / 100) for each in fresh]

    @cached_property
    def replicates(self) -> Floats:
        """Axes (student, replicate); none for a design that has none."""
        source, students, design = self.source, self.source.students, self.source.published.design
        if not design.count:
            return np.zeros((len(students), 0))
        true, found = students.replicates(design), np.empty((len(students), replicates.COUNT))
        means = np.array([each.mean(axis=1) for each in self.values]).reshape(-1, len(students)).T
        for sample, rows in rows_by_label(students.sample):
            # Jurisdictions of one sample vary together, so they must turn alike.
            turn = replicates.rotation(design.count, source.random("rotation", sample if design.independent else 0))
            shifts = (true[rows] - students.weight[rows, None]) * design.deviation_scale(np.array([sample])) @ turn
            features = replicates.matched_features(self.codes[rows], _standardised(means[rows]))
            found[rows] = replicates.disguised(self.weight[rows], shifts, features, source.random("signs", sample))
        return rounded(found, self.weight[:, None] / 10_000)


def _coarsened(source: Confidential) -> list[PublicVariable]:
    peers, protection, found = source.peers, source.protection, []
    for variable in source.variables:
        values, places = source.distinct(variable)
        is_number = not (variable.is_text or variable.is_category or variable.labels) and len(values) > _MOST_CODES
        first = Coarsened.of(places, is_number, protection)
        if first.count <= is_number:
            raise InputError(
                f"No value of {variable.name} is shared by enough students and schools to be released. Leave it out of "
                "`columns`, or give it wider categories in `derive`."
            )
        found.append((variable, values, first))
    coarse = coarsen(peers, [first for _, _, first in found], protection)
    if (share := at_risk(peers, coarse, protection).mean()) > MOST_AT_RISK:
        raise InputError(
            f"Even with two values each, {listing(each.name for each in source.variables)} leave {share:.0%} of the "
            f"students at risk, and no more than {MOST_AT_RISK:.0%} are swapped. Name fewer variables in `columns`."
        )
    return [PublicVariable(variable, values, own) for (variable, values, _), own in zip(found, coarse, strict=True)]


def _stacked(columns: list[Ints], students: int) -> Ints:
    return np.array(columns, int).reshape(-1, students).T


def _spread(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.std() or 1) if len(known) else 1.0


def _standardised(scores: Floats) -> Floats:
    """A student with no score is at the mean. Where some have none, having one is a further score."""
    known = ~np.isnan(scores)
    centred = np.nan_to_num(scores - np.nansum(scores, axis=0) / np.maximum(known.sum(axis=0), 1))
    centred = np.hstack([centred, (known - known.mean(axis=0))[:, unique_rows(known.T)[0]]])
    spread = centred.std(axis=0)
    return centred[:, spread > 1e-9] / spread[spread > 1e-9]


def rounded(values: Floats, step: Floats | float) -> Floats:
    """To the power of ten at or below the step."""
    places = -np.floor(np.log10(step))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    return np.round(values * up / down) * down / up
