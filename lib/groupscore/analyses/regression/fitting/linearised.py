"""A survey design as the factor and mixture models take it: their errors come from the students' scores at the fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.analyses.regression.fitting.tables import inference
from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.models.fitting import Estimates, Fit
from groupscore.models.sandwich import Weights, between_clusters
from groupscore.results.result import Result
from groupscore.survey.taylor import Linearisation
from groupscore.survey.variance import Replicated, Replication, summarise


@dataclass(frozen=True)
class Linearised:
    """Replicate errors are linearised: each replicate takes one Newton step from the full sample's fit.

    A design with no replicates treats students as independent, unless the model or the file has `clustered` them.
    """

    design: Replication
    taylor: Linearisation | None = None
    confidence: float = 0.95
    clustered: bool = False

    def weights(self, weight: Floats, replicates: Floats, unit: Ints, sample: int) -> Weights:
        if self.taylor:
            return Weights(weight, self.taylor.units(unit))
        if not self.design.count:
            return Weights(weight)
        shifts = (replicates - weight[:, None]) * self.design.deviation_scale(np.array([sample]))
        return Weights(weight, shifts=shifts, sample=sample)

    def contrast(self, units: Ints, totals: Floats) -> Floats:
        if self.taylor is None:
            return between_clusters(units, totals)
        return np.hstack(self.taylor.deviations_by_sample(units, totals))

    def describe(self) -> str:
        if self.taylor:
            return self.taylor.describe(self.design, 1).partition(";")[0]
        if self.clustered and not self.design.count:
            return "a sandwich over clusters"
        return self.design.describe_linearised()

    def df(self, estimates: Estimates, fit: Fit) -> Floats:
        design = self.taylor.replication(self.design) if self.taylor else self.design
        terms, count = estimates.deviations.shape
        if not design.count:
            return np.full(terms, count - 1.0 if self.clustered else max(fit.students - len(fit.point), 1.0))
        samples = np.arange(count // design.count)
        deviations = estimates.deviations.reshape(terms, len(samples), 1, -1).swapaxes(0, 1)
        replicated = Replicated(estimates.values[None, :, None], samples * 0, samples, deviations)
        return summarise(replicated, design, np.array([fit.students])).df[0]

    def table(self, keys: Mapping[str, Any], kinds: Sequence[str], estimates: Estimates, fit: Fit) -> Result:
        """A row for each estimate, after the `keys` that name it. A parameter that was held has no error."""
        se = np.where(estimates.se > 1e-8 * np.abs(estimates.values), estimates.se, np.nan)
        df = np.where(np.isnan(se), np.nan, self.df(estimates, fit))
        return Result.of({**keys, **inference(kinds, estimates.values, se, df, self.confidence), "flag": ""}, keys=keys)


def at_bound(table: Result, rows: Bools, zero: Bools) -> Result:
    """Those rows without their errors. The estimates that are `zero` at their bound are given as exactly that."""
    table = table.with_columns({"estimate": np.where(rows & zero, 0.0, table.columns["estimate"])})
    return table.without_errors(rows, "no standard error: the estimate is at its bound")


def with_criteria(table: Result, fit: Fit) -> Result:
    """The log-likelihood, the number of parameters, AIC and BIC, in every row."""
    return table.with_columns({name: [value] * table.length for name, value in fit.criteria.items()})
