"""What a family of regressions provides, and the variance that follows for every design."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from groupscore.common.arrays import Floats, group_sums, symmetric_root
from groupscore.common.batches import Batches, Keyed, Sums, total_of
from groupscore.optimize.driver import FitFailure
from groupscore.survey.regression.basis import Bases, Basis
from groupscore.survey.regression.cases import Cases
from groupscore.survey.taylor import Linearisation
from groupscore.survey.variance import Replicated, Replication

Refits = dict[tuple[int, int], Floats]
"""By target and sample: the terms (value, replicate, term) when that sample alone takes its replicate weights."""


class RegressionFit:
    """One target's full-sample fit. `terms` (value, term) are the columns' coefficients, then any other statistics.

    `other_parameters` counts those that were fitted besides the basis's.
    """

    terms: Floats
    other_parameters = 0


class SmoothFit(RegressionFit, ABC):
    """A fit that knows each student's influence, from which Taylor and simple-random-sample variances follow."""

    @abstractmethod
    def scores(self, cases: Cases, values: int) -> Iterator[tuple[Floats, Floats | float]]:
        """For each of the first values: unweighted scores (score, student), and a weighted sum that `bread` needs."""

    @abstractmethod
    def bread(self, value: int, curvature: Any) -> Floats:
        """How the terms move with the weighted total of the scores; axes (term, score)."""


class Family(ABC):
    """A family that `iterates` holds cross products for each plausible value."""

    centres_outcome = True
    iterates = False

    @abstractmethod
    def fit(self, batches: Batches[Cases], bases: Bases, draws: int) -> Mapping[int, RegressionFit]: ...

    @abstractmethod
    def refit(self, batches: Batches[Cases], fits: Mapping[int, Any], values: int) -> Refits:
        """The fits again under every replicate, for the first `values` plausible values."""

    def without_curvature(self, batches: Batches[Cases], fits: Mapping[int, Any]) -> dict[int, str]:
        """The targets whose errors cannot be linearised, with the reason."""
        return {}


Fitted = TypeVar("Fitted", bound=RegressionFit)


class MomentFamily(Family, Generic[Fitted]):
    """A family that follows from weighted sums, so that one pass serves all the replicates.

    Its fit keeps the `basis` and the sums `by_sample` that it was made from, and can `solve` other sums for the terms.
    """

    @abstractmethod
    def moments(self, basis: Basis, cases: Cases, values: int, weights: Floats) -> Sums:
        """For the first `values`, under each weighting of `weights` (student, weighting)."""

    @abstractmethod
    def fit_from(self, basis: Basis, by_sample: Mapping[int, Sums]) -> Fitted: ...

    def completed(self, sums: Sums) -> Sums:
        """One sample's sums, as a fit keeps them, once all its students are in."""
        return sums

    def added(self, replicated: Any, full: Any) -> Any:
        """A sum under the replicate weights plus one under the full weights, which may have more values."""
        return replicated + full[: len(replicated)]

    def fit(self, batches: Batches[Cases], bases: Bases, draws: int) -> dict[int, Fitted]:
        sums = batches.sum(partial(self._sums, bases, draws, False))
        return {target: self.fit_from(basis, sums[target]) for target, basis in bases.items()}

    def refit(self, batches: Batches[Cases], fits: Mapping[int, Any], values: int) -> Refits:
        sums = batches.sum(partial(self._sums, {target: fit.basis for target, fit in fits.items()}, values, True))
        refits = {}
        for target, fit in fits.items():
            for sample, summed in sums[target].items():
                own = self.completed(summed)
                others = total_of(each for other, each in fit.by_sample.items() if other != sample)
                refits[target, sample] = fit.solve(own | {name: self.added(own[name], others[name]) for name in others})
        return refits

    def _sums(self, bases: Bases, values: int, replicated: bool, cases: Cases) -> Sums:
        runs = (
            [(each, each.replicates) for _, each in cases.by_replicate()]
            if replicated
            else [(cases, cases.weight[:, None])]
        )
        parts = [self.moments(bases[cases.target], each, values, weights) for each, weights in runs]
        return {
            cases.target: {cases.sample: {name: _side_by_side([part[name] for part in parts]) for name in parts[0]}}
        }


def _side_by_side(sums: list[Any]) -> Any:
    """Along axis 1, which is that of the weightings."""
    if isinstance(sums[0], Keyed):
        return Keyed(sums[0].keys, _side_by_side([each.values for each in sums]))
    return np.concatenate(sums, axis=1)


def raise_together(failures: list[FitFailure]) -> None:
    """If there are any, so that one round of passes finds all the targets that fail."""
    if failures:
        failures[0].others = failures[1:]
        raise failures[0]


def with_variance(
    batches: Batches[Cases],
    model: Family,
    fits: Mapping[int, Any],
    design: Replication,
    taylor: Linearisation | None = None,
    design_effects: bool = False,
) -> tuple[Replicated, Floats | float]:
    """The fits' deviations: by `taylor` if it is given, else as the design says. Targets are in their numbers' order.

    Also the variance (target, term) of as many students drawn simply, which is NaN without `design_effects`.
    """
    targets = sorted(fits)
    values = np.array([fits[target].terms.T for target in targets])
    used, simple = design.variance_values(values.shape[2]), design.method == "srs"
    if taylor or simple or design_effects:
        sums = batches.sum(partial(_score_sums, fits, used, taylor is not None, simple, design_effects))
        breads = {
            target: np.array([fit.bread(value, sums[target]["curvature"][value]) for value in range(used)])
            for target, fit in fits.items()
        }
    rows: dict[tuple[int, int], Floats] = {}
    if taylor:
        for target in targets:
            for sample, totals in sums[target]["units"].items():
                rows[target, sample] = breads[target] @ taylor.deviations(sample, totals.keys, totals.values)
    elif simple:
        for place, target in enumerate(targets):
            students, bread = sums[target]["students"], breads[target]
            # Each target varies on its own, so it is a sample of its own.
            rows[target, place] = _root(
                bread @ sums[target]["meat"] @ bread.swapaxes(-1, -2) * students / (students - 1)
            )
    elif design.count:
        for (target, sample), terms in model.refit(batches, fits, used).items():
            changes = (terms - fits[target].terms[:used, None]).swapaxes(-1, -2)
            rows[target, sample] = changes * design.deviation_scale(np.array([sample]))
    else:
        rows = {(target, 0): np.zeros((used, values.shape[1], 0)) for target in targets}
    target_of, sample_of = (np.array(each) for each in zip(*sorted(rows), strict=True))
    deviations = np.array([rows[key] for key in sorted(rows)]).swapaxes(1, 2)
    replicated = Replicated(values, np.searchsorted(targets, target_of), sample_of, deviations)
    if not design_effects:
        return replicated, np.nan
    return replicated, np.array([_srs_variance(breads[target], sums[target]) for target in targets])


def _score_sums(
    fits: Mapping[int, SmoothFit], values: int, by_unit: bool, simple: bool, design_effects: bool, cases: Cases
) -> Sums:
    weight, parts = cases.weight, dict[str, list[Any]](curvature=[], units=[], meat=[], spread=[])
    units, place = np.unique(cases.unit, return_inverse=True) if by_unit and cases.unit is not None else (None, None)
    for scores, curvature in fits[cases.target].scores(cases, values):
        parts["curvature"].append(curvature)
        if units is not None and place is not None:
            parts["units"].append(group_sums(place, len(units), scores.T, weight))
        if simple:
            parts["meat"].append((scores * weight**2) @ scores.T)
        if design_effects:
            parts["spread"].append((scores * weight) @ scores.T)
    sums: Sums = {name: np.array(each) for name, each in parts.items() if each}
    if units is not None:
        sums["units"] = {cases.sample: Keyed(units, sums["units"].swapaxes(0, 1))}
    return {cases.target: sums | {"students": len(weight), "weight": weight.sum()}}


def _srs_variance(bread: Floats, sums: Sums) -> Floats:
    return ((bread @ sums["spread"]) * bread).sum(axis=2).mean(axis=0) * sums["weight"] / (sums["students"] - 1)


def _root(covariance: Floats) -> Floats:
    """Deviations (..., term, deviation) with this covariance, whatever the terms' units."""
    variance = np.einsum("...tt->...t", covariance)
    units = np.sqrt(np.maximum(variance, 0))
    correlation = np.nan_to_num(covariance / (units[..., :, None] + 1e-150) / (units[..., None, :] + 1e-150))
    return symmetric_root(correlation) * units[..., :, None]
