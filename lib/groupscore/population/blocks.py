"""Students made ready for the passes of a latent regression: responses, starting sites and predictors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, Ints, run_starts, slices
from groupscore.common.keyed_random import Keys
from groupscore.irt.responses import Responses
from groupscore.population.contrasts import Contrasts, Variables
from groupscore.population.design_matrix import DesignMatrix
from groupscore.population.likelihood import ItemSplines, Likelihoods
from groupscore.population.posterior import Sites, provisional_sites

# With smaller blocks, threads spend longer waiting for the interpreter between NumPy's calls.
BLOCK_SIZE = 4096
# Schoolmates count as if joined by this many average students: about the ratio of within-school to
# between-school variance, which makes one coefficient right for small and large schools.
_PHANTOM_SCHOOLMATES = 4.0


@dataclass(frozen=True)
class ConditioningBatch:
    """A batch of students, sorted by school and holding whole schools. `tag` is handed back with their draws."""

    keys: Keys
    weight: Floats
    school: Ints
    responses: Responses
    variables: Variables
    tag: Any = None
    replicates: Floats | None = None


@dataclass(frozen=True)
class ScoredBatch:
    """A batch in slices, each with its response indicators, and its provisional sites."""

    batch: ConditioningBatch
    slices: list[tuple[slice, Any]]
    sites: Sites

    @classmethod
    def of(cls, splines: ItemSplines, batch: ConditioningBatch) -> ScoredBatch:
        parts = [
            (part, splines.indicators(batch.responses.slice(part))) for part in slices(len(batch.keys), BLOCK_SIZE)
        ]
        sites = [
            provisional_sites(Likelihoods(splines, indicators), splines.subscales, part.stop - part.start)
            for part, indicators in parts
        ]
        joined = Sites(np.hstack([each.precision for each in sites]), np.hstack([each.shift for each in sites]))
        return cls(batch, parts, joined)

    @property
    def reliability(self) -> Floats:
        """How far each provisional score (subscale, student) is to be trusted, from 0 to 1."""
        return self.sites.precision / (1 + self.sites.precision)

    @property
    def score(self) -> Floats:
        """Provisional scores: posterior means under a standard normal prior."""
        return self.sites.shift / (1 + self.sites.precision)

    def schoolmates(self, centre: Floats) -> Floats:
        """The mean provisional score of each student's schoolmates, less `centre`, the student left out."""
        starts = run_starts(self.batch.school)
        sizes = np.diff(starts, append=len(self.batch.school))

        def of_others(values: Floats) -> Floats:
            return np.repeat(np.add.reduceat(values, starts, axis=1), sizes, axis=1) - values

        return mean_of_schoolmates(of_others(self.score), of_others(self.reliability), centre)


def mean_of_schoolmates(scores: Floats, reliabilities: Floats, centre: Floats) -> Floats:
    """From the sums (subscale, student) of the schoolmates' provisional scores and reliabilities."""
    return (scores - reliabilities * centre[:, None]) / (reliabilities + _PHANTOM_SCHOOLMATES)


@dataclass(frozen=True)
class Block:
    """A cache-sized run of students with all that a pass needs."""

    keys: Keys
    weight: Floats
    school: Ints
    indicators: Any
    sites: Sites
    predictors: DesignMatrix
    tag: Any
    replicates: Floats | None = None
    tabulated: Likelihoods | None = None

    def likelihoods(self, splines: ItemSplines) -> Likelihoods:
        if self.tabulated and self.tabulated.splines is splines:
            return self.tabulated
        return Likelihoods(splines, self.indicators)

    def with_likelihoods(self, splines: ItemSplines) -> Block:
        """Spares every pass a tenth of its time, for a kilobyte for each student and subscale."""
        return replace(self, tabulated=self.likelihoods(splines))

    @property
    def reliability(self) -> Floats:
        """How far all of a student's responses together are to be trusted, from 0 to 1."""
        precision = self.sites.precision.sum(axis=0)
        return precision / (1 + precision)

    @property
    def informed(self) -> Floats:
        """The weights by information: a student says little about a coefficient without responses."""
        return self.weight * self.reliability

    @property
    def responders(self) -> Floats:
        """1 for who answered anything, and then each subscale, with a weight; axes (student, 1 + subscale)."""
        answered = np.diff(self.indicators.indptr).reshape(-1, len(self.weight)) > 0
        return (np.vstack([answered.any(axis=0), answered]) & (self.weight > 0)).T.astype(float)

    def take(self, students: Ints) -> Block:
        rows = students + len(self.keys) * np.arange(len(self.sites.shift))[:, None]
        return Block(
            self.keys[students],
            self.weight[students],
            self.school[students],
            self.indicators[rows.ravel()],
            Sites(self.sites.precision[:, students], self.sites.shift[:, students]),
            self.predictors.take(students),
            self.tag,
        )

    def with_products(self, products: tuple[tuple[int, int], ...]) -> Block:
        return replace(self, predictors=replace(self.predictors, products=products))


def blocks_of(contrasts: Contrasts, school_centre: Floats | None, scored: ScoredBatch) -> Iterator[Block]:
    """Cut a batch into blocks, with the intercept, main effects, schoolmates and other contrasts in that order."""
    batch = scored.batch
    columns = [
        np.ones(len(batch.keys), bool),
        *contrasts.columns(contrasts.main, batch.variables),
        *(() if school_centre is None else scored.schoolmates(school_centre)),
        *contrasts.columns(contrasts.components, batch.variables),
    ]
    for part, indicators in scored.slices:
        sites = Sites(scored.sites.precision[:, part].copy(), scored.sites.shift[:, part].copy())
        predictors = DesignMatrix.of(columns, part)
        keys, weight, school = batch.keys[part], batch.weight[part], batch.school[part]
        replicates = None if batch.replicates is None else batch.replicates[part]
        yield Block(keys, weight, school, indicators, sites, predictors, batch.tag, replicates)
