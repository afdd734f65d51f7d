"""A model fitted in every group, with its variance by the design."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from groupscore.analyses.regression.fitting.groups import WHOLE_MODEL, Groups, Withheld, find_groups
from groupscore.analyses.regression.fitting.specification import Specification
from groupscore.analyses.regression.fitting.tables import reported
from groupscore.common.arrays import Bools, Floats
from groupscore.common.errors import ConvergenceError, listing
from groupscore.data.published import Published
from groupscore.optimize.driver import FitFailure
from groupscore.results.inference import t_test
from groupscore.results.replicates import Replicates
from groupscore.results.result import Result
from groupscore.results.roles import Role
from groupscore.survey.regression.model import Family, with_variance
from groupscore.survey.taylor import summarise_taylor
from groupscore.survey.variance import Replicated, summarise
from groupscore.tabulation.reported import is_still


@dataclass(frozen=True)
class GroupFits:
    """`fits` are by target, and the rest by cell, which may average several targets.

    The terms are the columns' coefficients in each equation, and then the model's `further` ones. `srs_variance` has
    axes (cell, term).
    """

    groups: Groups
    fits: Mapping[int, Any]
    further: Sequence[str]
    replicated: Replicated
    withheld: Withheld
    srs_variance: Floats

    @classmethod
    def of(
        cls,
        published: Published,
        spec: Specification,
        model: Family,
        further: Sequence[str] = (),
        design_effects: bool = False,
    ) -> GroupFits:
        return cls.of_groups(find_groups(published, spec, model), model, further, design_effects)

    @classmethod
    def of_groups(cls, groups: Groups, model: Family, further: Sequence[str], design_effects: bool) -> GroupFits:
        spec, count, judged_by = groups.spec, len(groups.targets), _judged_by(groups.spec, further)
        values = np.full((count, len(judged_by), spec.draws), np.nan)
        srs_variance, nothing = np.full(values.shape[:2], np.nan), np.zeros(0, int)
        replicated, fits = Replicated(values, nothing, nothing, np.zeros((0, values.shape[1], 1, 0))), dict[int, Any]()
        while groups.bases and not fits:
            try:
                tried = model.fit(groups.batches, groups.bases, spec.draws)
                taylor = None if spec.stand_ins else spec.taylor
                found, simple = with_variance(groups.batches, model, tried, spec.replication, taylor, design_effects)
                fits |= tried
            except FitFailure as failure:
                groups = without_failures(groups, [failure, *failure.others])
        if fits:
            places = np.searchsorted(groups.targets, sorted(fits))
            values[places], srs_variance[places] = found.values, simple
            replicated = replace(found, values=values, target=places[found.target])
            if spec.linearises or spec.taylor or spec.replication.method == "srs":
                for target, reason in model.without_curvature(groups.batches, fits).items():
                    groups.withheld.mark(groups.targets == target, f"no standard error: {reason}", False)
        replicated = replace(replicated, most_df=groups.most_df[:, judged_by])
        if all(map(groups.published.imputed_apart, spec.scores)) and len(set(replicated.target)) == count:
            replicated = replicated.imputed_apart()
        if count == len(groups.cells):
            return cls(groups, fits, further, replicated, groups.withheld, srs_variance)
        shares = 1 / np.bincount(groups.cell_of_target)[groups.cell_of_target]
        averaged = replicated.combine(groups.cell_of_target, np.arange(count), shares)
        srs_variance = groups.cell_sums(shares[:, None] ** 2 * srs_variance)
        return cls(groups, fits, further, averaged, _withheld_from_averages(groups), srs_variance)

    def terms(self, more: Mapping[str, Floats] | None = None) -> Result:
        """A row for every term of every cell, less what is withheld. `more` has columns with axes (cell, term)."""
        spec = self.groups.spec
        columns, count = spec.columns, len(spec.equations)
        keys = {
            "term": [*columns.names * count, *self.further],
            "label": columns.labels * count + [""] * len(self.further),
        }
        if any(spec.equations):
            keys["outcome"] = [each for each in spec.equations for _ in columns.names]
        withheld = self.withheld[:, _judged_by(spec, self.further)]
        if spec.absorbed:
            absorbed = np.isnan(self.replicated.values[:, : len(columns.names)]).all(axis=2)
            withheld.mark(np.nonzero(absorbed), f"dropped: aliased with the effects of {spec.absorbed.name}", True)
        return self._table(keys, self.replicated, withheld, more or {})

    def derived(
        self,
        keys: Mapping[str, Sequence[str]],
        transform: Callable[[Floats], Floats],
        withheld: Withheld | None = None,
        most_df: Floats | None = None,
    ) -> Result:
        """The same for some linear functions of the terms, which the `keys` name. By default the whole model judges."""
        withheld = withheld or self.withheld[:, [WHOLE_MODEL] * len(keys["term"])]
        replicated = self.replicated.transform(transform)
        return self._table(keys, replicated if most_df is None else replace(replicated, most_df=most_df), withheld, {})

    def _table(
        self, keys: Mapping[str, Sequence[str]], replicated: Replicated, withheld: Withheld, more: Mapping[str, Floats]
    ) -> Result:
        groups, spec = self.groups, self.groups.spec
        fitted = {target: groups.bases[target].size + fit.other_parameters for target, fit in self.fits.items()}
        sizes = np.array([fitted.get(each, 0) for each in groups.targets])
        free = groups.cell_sums(groups.students - sizes) + 1
        summary = (summarise_taylor if spec.taylor else summarise)(replicated, spec.replication, free)
        withheld.mark(np.isnan(summary.estimate), "no estimate: the data say nothing of it", True)
        withheld.mark(np.isnan(summary.sampling_variance), "no standard error: a replicate has no estimate", False)
        if spec.design.method != "census":
            still = is_still(summary.sampling_variance, summary.estimate)
            withheld.mark(still, "no standard error: it does not vary over the sample", False)
        columns: dict[str, Any] = {name: np.array(values, object) for name, values in keys.items()}
        columns |= t_test(summary.estimate, summary.se, summary.df, groups.confidence) | dict(more)
        columns |= {"var_sampling": summary.sampling_variance, "var_imputation": summary.imputation_variance}
        columns["n"] = groups.cell_sums(groups.students)[:, None]
        if replicated is self.replicated:
            columns["deff"] = summary.sampling_variance / np.where(self.srs_variance > 0, self.srs_variance, np.nan)
        rows = {name: np.broadcast_to(values, withheld.flags.shape).flatten() for name, values in columns.items()}
        return withheld.applied(Result.of(rows, keys=keys).with_replicates(Replicates(replicated, spec.replication)))

    def by_cell(self, table: Result, column: str) -> Any:
        """A column of `terms` or `derived`, with axes (cell, term)."""
        return np.reshape(table.columns[column], (len(self.groups.cells), -1))

    @property
    def coefficients(self) -> Bools:
        """Which of the terms are coefficients that get a row; axes (cell, term)."""
        shown = self.groups.cell_sums(self.groups.shown.astype(int))[:, self.groups.spec.coefficients] > 0
        return np.pad(shown, [(0, 0), (0, len(self.further))])

    def reported(
        self, table: Result, columns: Sequence[str], shown: Bools | bool = True, of_spread: bool = False
    ) -> Result:
        """Those columns of a table that has as many rows for each cell, in the places (cell, term) that are `shown`.

        A table `of_spread` rests on more of the outcome than its means.
        """
        spec, shape = self.groups.spec, self.by_cell(table, "flag").shape
        own = {name: table.columns[name] for name in (*columns, "n", "flag")}
        if spec.outcomes and (event := spec.outcomes[0]).is_binary and not spec.exercises:
            own["outcome"] = [f"{event.name} ({event.label})" if event.label else event.name] * table.length
        table = replace(table, columns=own, roles=table.roles | {"outcome": Role.KEY})
        shown = np.broadcast_to(shown, shape)
        return reported(
            self.groups, table.take(shown.ravel()), self.groups.cells[np.nonzero(shown)[0]], spec.describe(), of_spread
        )


def _judged_by(spec: Specification, further: Sequence[str]) -> list[int]:
    """For each term, the column whose support is its own."""
    return [*spec.coefficients, *[WHOLE_MODEL] * len(further)]


def _withheld_from_averages(groups: Groups) -> Withheld:
    """An average is withheld if any of its samples' results is, or if they are not measured from the same things."""
    each, names, cell_of_target = groups.withheld, groups.spec.columns.names, groups.cell_of_target
    merged = Withheld.nothing((len(groups.cells), len(names) + 1))
    for place, column in np.argwhere(each.flags != ""):
        reason = f"{each.flags[place, column]}, in {_sample_name(groups, groups.targets[place])}"
        merged.mark((cell_of_target[place], column), reason, each.no_estimate[place, column])
    for cell in range(len(groups.cells)):
        bases = [groups.bases[target] for target in groups.targets[cell_of_target == cell] if target in groups.bases]
        kept = {column for basis in bases for column in basis.kept}
        for basis in bases:
            for column in kept.intersection(np.flatnonzero(basis.summary.nonzero_students)) - set(basis.kept):
                reason = f"no estimate: {names[column]} is dropped in some samples, so they are not comparable"
                merged.mark((cell, np.flatnonzero(basis.spanned_by(column))), reason, True)
    return merged


def _sample_name(groups: Groups, target: int) -> str:
    return groups.published.ingested.samples[target % groups.spec.samples].name


def without_failures(groups: Groups, failures: list[FitFailure]) -> Groups:
    """Groups whose fit failed are flagged, and the others go on. With no other, the failure is an error."""
    spec, problems = groups.spec, {}
    for failure in failures:
        blamed = np.unique([spec.coefficients[place] for place in failure.columns if place < len(spec.coefficients)])
        terms = listing(spec.columns.names[column] for column in blamed)
        problems[failure.target] = f"{failure} Terms affected: {terms}." if terms else str(failure)
    if problems.keys() >= groups.bases.keys() or problems.keys() - groups.bases.keys():
        target = failures[0].target
        sample = _sample_name(groups, target) if spec.samples > 1 else ""
        place = ", ".join(filter(None, (spec.cell_name(target), sample)))
        raise ConvergenceError(f"The regression{f' for {place}' if place else ''} {problems[target]}") from None
    for target, problem in problems.items():
        groups.withheld.mark(groups.targets == target, f"no estimate: the fit {problem.rstrip('.')}", True)
    bases = {target: basis for target, basis in groups.bases.items() if target not in problems}
    return replace(groups, bases=bases, batches=groups.batches.expand(partial(among, frozenset(bases))))


def among(targets: Collection[int], batch: Any) -> list[Any]:
    """The batch, if it is of one of these targets."""
    return [batch] if batch.target in targets else []
