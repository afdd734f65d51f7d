"""A formula and its options, resolved against a published run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from groupscore.analyses.regression.formula.design_columns import Columns, level_count
from groupscore.analyses.regression.formula.latent_score import LatentScore
from groupscore.analyses.regression.formula.parser import Factor, Formula, Term, parse_formula
from groupscore.analyses.regression.formula.variables import Category, Number, outcome, predictor
from groupscore.analyses.regression.options import FormulaOptions
from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError, listing
from groupscore.data.computed import held_cuts_note
from groupscore.data.published import Published
from groupscore.data.selection import Selection
from groupscore.data.source import ResponseColumns
from groupscore.data.students import Outcome, require_paired
from groupscore.data.support import SupportRules
from groupscore.data.units import linearisation_of
from groupscore.engine.protocol import Dataset
from groupscore.lake.variables import Variable
from groupscore.survey.taylor import Linearisation
from groupscore.survey.variance import Replication

FITS, SCALED_TERMS, SCALED_CELLS = 5_000, 30, 1_000_000
RANDOM_GROUPS = 100


@dataclass(frozen=True)
class Specification:
    """A target is what gets a fit of its own: a cell of `by`, or for `pool: average` a cell in one sample.

    `scaled` terms are criterion scaled, and make no columns. A model with no formula for a student's influence takes
    `stand_ins` for replicates under Taylor and srs. A multinomial model has coefficients for each of its `equations`.
    With `exercises`, a student needs only one of the `outcomes`. A model of the item responses has a `latent` score in
    their place. In a multilevel model a student needs a value of each variable of the `clusters`, and no zero among
    the `cluster_weights`. The groups of the `absorbed` variable are told apart by the lake's `absorbed_column`.
    A model that `refinds` an `ntile` or a `standardise` in every replicate may have them. One that `linearises`
    its replicates takes a step from the full sample's fit in each.
    Margins have so many numbers `held_for_each` student, and keep the students' records with the `kept_variables`.
    """

    outcomes: list[Number]
    factors: Mapping[Factor, Category | Number]
    columns: Columns
    scaled: list[Term]
    selection: Selection
    pool: str | None
    design: Replication
    taylor: Linearisation | None
    support: SupportRules
    sample_weights: Floats
    exercises: bool = False
    latent: LatentScore | None = None
    clusters: Sequence[Variable] = ()
    cluster_weights: Sequence[Variable] = ()
    stand_ins: bool = False
    equations: Sequence[str] = ("",)
    absorbed: Variable | None = None
    absorbed_column: str = ""
    refinds: bool = False
    linearises: bool = False
    held_for_each: int = 0
    kept_variables: Sequence[Variable] = ()

    @classmethod
    def of(
        cls, published: Published, options: FormulaOptions, binary: bool = False, scale: bool = False
    ) -> Specification:
        """A regression of one observed outcome, which may have to be `binary`."""
        formula = parse_formula(options.formula)
        return cls.of_outcomes(published, options, formula, [outcome(published, formula.outcome, binary)], scale)

    @classmethod
    def of_outcomes(
        cls,
        published: Published,
        options: FormulaOptions,
        formula: Formula,
        outcomes: list[Number],
        scale: bool = False,
    ) -> Specification:
        """Of the formula, only the right side is read."""
        selection = published.select(options.where, options.by)
        if scale:
            factors, terms = _scaled_factors(published, formula.terms), list[Term]([()])
        else:
            factors = {each: predictor(published, each, selection=selection) for each in formula.factors}
            terms = formula.all_terms
        groups = min(math.prod(selection.cells.shape), published.ingested.students)
        limits.require_within(groups, FITS, "groups to fit", "Use fewer in `by`.")
        linearised = options.variance == "taylor" and published.design.method not in ("srs", "census")
        spec = cls(
            outcomes,
            factors,
            Columns.of(terms, factors),
            formula.terms if scale else [],
            selection,
            options.pool,
            published.design,
            linearisation_of(published) if linearised else None,
            published.support,
            np.array([sample.weight or 1.0 for sample in published.ingested.samples]),
            stand_ins=scale,
        )
        require_paired(published.underlying(spec.scores))
        if len({score.draws for score in spec.scores} - {1}) > 1:
            counts = listing(f"{score.name} has {score.draws}" for score in spec.scores)
            raise InputError(f"Scores are paired value by value, so they need as many plausible values: {counts}.")
        return spec

    @property
    def numeric_predictors(self) -> list[Number]:
        return [each for each in self.factors.values() if isinstance(each, Number)]

    @property
    def numbers(self) -> list[Number]:
        return [*self.outcomes, *self.numeric_predictors]

    @property
    def scores(self) -> list[Outcome]:
        return list(dict.fromkeys(each for number in self.numbers for each in number.inputs if each.stage))

    @property
    def draws(self) -> int:
        return max((number.source.draws for number in self.numbers), default=1)

    @property
    def predictors_vary(self) -> bool:
        """Whether they differ from one plausible value to the next."""
        return any(number.source.draws > 1 for number in self.numeric_predictors)

    @property
    def coefficients(self) -> Ints:
        """The column of each."""
        return np.tile(np.arange(len(self.columns.names)), len(self.equations))

    @property
    def samples(self) -> int:
        """How many targets a cell can have."""
        return self.design.samples if self.pool == "average" else 1

    @property
    def replication(self) -> Replication:
        """The design as variance sees it."""
        if self.taylor:
            return self.taylor.replication(self.design)
        if self.stand_ins and self.design.method == "srs":
            multipliers = np.full((1, RANDOM_GROUPS), 1 - 1 / RANDOM_GROUPS)
            return Replication("jk1", multipliers, first_value_only=self.design.first_value_only)
        return self.design

    def describe(self) -> str:
        words = self.taylor.describe(self.design, self.draws) if self.taylor else self.replication.describe(self.draws)
        if self.linearises:
            words += "; replicates linearised"
        return words + held_cuts_note(each.expression for each in self.numbers if each.expression)

    def rows(self, published: Published, columns: Sequence[str] = ()) -> Dataset[pa.Table]:
        """All that the model reads, and these further columns of the lake."""
        categories = [each.variable for each in self.factors.values() if isinstance(each, Category)]
        if refound := [number.name for number in self.numbers if number.is_refound]:
            self._require_refinding(refound[0])
        expressions = [number.expression for number in self.numbers if number.expression]
        columns = [*columns, *(column for each in expressions for column in each.columns)]
        absorbed = [self.absorbed] if self.absorbed else []
        columns = [*columns, self.absorbed_column] if self.absorbed else columns
        return published.rows(
            self.selection,
            scores=[each for number in self.numbers for each in number.inputs],
            variables=[*categories, *self.clusters, *self.cluster_weights, *absorbed, *self.kept_variables],
            columns=[*columns, "unit"] if self.taylor else columns,
            responses=ResponseColumns() if self.latent else None,
            replicates=bool(self.design.count and not self.taylor),
        )

    def _require_refinding(self, name: str) -> None:
        if self.taylor or not self.refinds:
            raise InputError(
                f"{name} is found again in every replicate, which {'Taylor variance' if self.taylor else 'this model'} "
                "cannot follow. Give numbers of your own, as in cut(x, -1, 0, 1) or I((x - 500) / 100)."
            )

    def cell_name(self, target: int) -> str:
        """As in 'state=3, sex=1'; empty with no `by`."""
        cells = self.selection.cells
        return cells.names(np.array([target // self.samples]))[0] if cells.variables else ""

    def count_keys(self, target: int) -> Ints:
        """Keys under which the students of each column, and then of the whole target, are counted."""
        count = len(self.columns.names) + 1
        return target * count + np.arange(count)


def _scaled_factors(published: Published, terms: list[Term]) -> dict[Factor, Category | Number]:
    """Every variable is a category, and may have many more values than a predictor's."""
    factors = {
        each: predictor(published, each if each.operation else Factor(each.name, "C"), limits.VARIABLE_LEVELS)
        for term in terms
        for each in term
    }
    if not terms or any(isinstance(each, Number) for each in factors.values()):
        raise InputError("Criterion scaling takes one or more categories to the right of ~, and nothing else.")
    limits.require_within(len(terms), SCALED_TERMS, "terms to scale", "Use fewer.")
    for term in terms:
        cells = math.prod(level_count(factors[each]) for each in term)
        limits.require_within(cells, SCALED_CELLS, "categories in one scaled term", "Merge some.")
    return factors
