"""Exact quantile regression over batches.

A keyed subsample gives a rough fit. Then only the students within a band around a fit go to a task that solves it,
and the rest send their summed gradient. A solution that has moved less than the band's width cannot have crossed a
student outside it, so it is the exact one; otherwise the band widens. Only coefficients reach the driver.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats, group_sums, slices
from groupscore.common.batches import Batches, Sums, total_of
from groupscore.common.keyed_random import key_of, uniforms
from groupscore.optimize.driver import FitFailure
from groupscore.survey.regression.basis import Bases, Basis
from groupscore.survey.regression.cases import Cases, cross_products
from groupscore.survey.regression.model import Family, Refits, SmoothFit
from groupscore.survey.regression.simplex import gradient, minimise

_TIE_BREAK = 2e-9
_TILT = 1e-10
"""Taken off the quantile, so that of several equally good fits the lowest is the best, as for percentiles."""
_WIDEST_STEP = 4
"""Between an outcome's values, in standard errors of its quantile. At that, the true error may be twice Powell's."""
_WIDENINGS, _TASKS, _AT_A_TIME = 12, 16, 2**21
_NORMAL = NormalDist()

Key = tuple[int, int]
"""A target and a plausible value."""


@dataclass(frozen=True)
class _Band:
    """Students within `width` of the fit at `centre`, in whitened coordinates; with no centre, a subsample."""

    centre: Floats | None
    width: float = 0.0
    scale: float = 0.0


@dataclass(frozen=True)
class _Rows:
    """A batch's students in one band. The first weighting is the full one; `outside` is the others' gradient."""

    key: Key
    sample: int
    x: Floats
    y: Floats
    noise: Floats
    weights: Floats
    outside: Floats


class QuantileFit(SmoothFit):
    """`parameters` (value, parameter) are whitened. `scale` is each value's robust residual SD."""

    def __init__(self, basis: Basis, quantile: float, parameters: Floats, scale: Floats) -> None:
        self.basis, self.quantile, self.parameters, self.scale = basis, quantile, parameters, scale
        self.terms = basis.coefficients(parameters @ basis.whitening.T)

    def scores(self, cases: Cases, values: int) -> Iterator[tuple[Floats, Floats]]:
        """Powell's sandwich: the curvature takes the density at the fit from a normal kernel."""
        for value, x, y in self.basis.each_value(cases, range(values)):
            residual = (y - self.basis.whitening @ self.parameters[value] @ x) / self.scale[value]
            width = _bandwidth(self.quantile, self.basis.summary.students)
            density = np.exp(-((residual / width) ** 2) / 2) / (math.sqrt(2 * math.pi) * width * self.scale[value])
            yield x * (self.quantile - (residual < -_TIE_BREAK)), (x * (density * cases.weight)) @ x.T

    def bread(self, value: int, curvature: Floats) -> Floats:
        return self.basis.transform @ np.linalg.inv(curvature)


@dataclass(frozen=True)
class Quantile(Family):
    quantile: float

    def fit(self, batches: Batches[Cases], bases: Bases, draws: int) -> dict[int, QuantileFit]:
        keys = [(target, value) for target in bases for value in range(draws)]
        rough = self._solve(batches, bases, dict.fromkeys(keys, _Band(None)), False)
        bands = {}
        for key, each in rough.items():
            width = self._width(bases[key[0]], each["scale"], _subsample(bases[key[0]]))
            bands[key] = _Band(each["centre"], width, each["scale"])
        exact = self._solve_exactly(batches, bases, bands, False)
        return {
            target: QuantileFit(
                basis,
                self.quantile,
                np.array([exact[target, value][0]["parameters"][0] for value in range(draws)]),
                np.array([rough[target, value]["scale"] for value in range(draws)]),
            )
            for target, basis in bases.items()
        }

    def refit(self, batches: Batches[Cases], fits: Mapping[int, QuantileFit], values: int) -> Refits:
        bands = {
            (target, value): _Band(centre, self._width(fit.basis, scale, fit.basis.summary.students), scale)
            for target, fit in fits.items()
            for value, (centre, scale) in enumerate(zip(fit.parameters[:values], fit.scale, strict=False))
        }
        exact = self._solve_exactly(batches, {target: fit.basis for target, fit in fits.items()}, bands, True)
        refits = {}
        for target, fit in fits.items():
            loadings = fit.basis.transform @ fit.basis.whitening
            for sample in fit.basis.summary.samples:
                parameters, lost = (
                    np.array([exact[target, value][sample][name] for value in range(values)])
                    for name in ("parameters", "lost")
                )
                # A coefficient that stays on the same students has not moved, whatever rounding says.
                change = (parameters - fit.parameters[:values, None]) @ loadings.T
                change *= np.abs(change) > 1e-11 * fit.scale.max() * np.linalg.norm(loadings, axis=1)
                refits[target, sample] = np.where(lost, np.nan, fit.terms[:values, None] + change)
        return refits

    def without_curvature(self, batches: Batches[Cases], fits: Mapping[int, QuantileFit]) -> dict[int, str]:
        """An outcome of few values has no density, and its quantile jumps from one value to the next."""
        on_the_fit, found = batches.sum(partial(_on_the_fit, fits)), {}
        for target, fit in fits.items():
            error_in_ranks = math.sqrt(fit.basis.summary.students * self.quantile * (1 - self.quantile))
            if on_the_fit[target] - fit.basis.size > _WIDEST_STEP * error_in_ranks:
                found[target] = "too many students tie at the quantile"
        return found

    def _width(self, basis: Basis, scale: float, students: float) -> float:
        """A generous bound on how far a fit to so many students lies from the truth."""
        error = math.sqrt(self.quantile * (1 - self.quantile)) / _NORMAL.pdf(_NORMAL.inv_cdf(self.quantile))
        return 1.3 * scale * error * (math.sqrt(basis.size) + 2) / math.sqrt(students)

    def _solve_exactly(self, batches: Batches[Cases], bases: Bases, bands: dict[Key, _Band], replicated: bool) -> Sums:
        solved: Sums = {}
        for attempt in range(_WIDENINGS + 1):
            solved |= self._solve(batches, bases, bands, replicated)
            growth = math.inf if attempt == _WIDENINGS - 1 else 2.5
            bands = {key: replace(band, width=band.width * growth) for key, band in bands.items() if key not in solved}
            if not bands:
                return solved
        raise FitFailure("did not converge. The predictors may be nearly collinear: leave one out.", min(bands)[0])

    def _solve(self, batches: Any, bases: Bases, bands: Mapping[Key, _Band], replicated: bool) -> Sums:
        """The batches must be an engine's, which can `regroup`: a band's students are solved in one task."""
        quantile, tasks = self.quantile - _TILT, min(len(bands), _TASKS)
        task_of = {key: place % tasks for place, key in enumerate(bands)}
        split = partial(_banded, bases, bands, task_of, quantile, replicated)
        return batches.regroup(split, tasks).sum(partial(_solutions, bases, bands, quantile))


class LinearisedQuantile(Quantile):
    """Each replicate takes one step from the full sample's fit, by Powell's curvature.

    A jackknife replicate moves the fit past only a few students, so the errors of exact refits are erratic.
    """

    def refit(self, batches: Batches[Cases], fits: Mapping[int, QuantileFit], values: int) -> Refits:
        sums, refits = batches.sum(partial(_replicated_scores, fits, values)), {}
        for target, fit in fits.items():
            whole = total_of(each["full"] for each in sums[target].values())
            breads = np.array([fit.bread(value, whole["curvature"][value]) for value in range(values)])
            for sample, own in sums[target].items():
                lost = fit.basis.regularised(whole["products"] + own["changed_products"])[1]
                changes = (breads @ own["changed_scores"]).swapaxes(1, 2)
                refits[target, sample] = np.where(lost, np.nan, fit.terms[:values, None] + changes)
        return refits


def _on_the_fit(fits: Mapping[int, QuantileFit], cases: Cases) -> Sums:
    fit = fits[cases.target]
    _, x, y = next(fit.basis.each_value(cases, [0]))
    residual = (y - fit.basis.whitening @ fit.parameters[0] @ x) / fit.scale[0]
    return {cases.target: np.count_nonzero(np.abs(residual) <= _TIE_BREAK)}


def _replicated_scores(fits: Mapping[int, QuantileFit], values: int, cases: Cases) -> Sums:
    """How each replicate changes the scores' totals, and X'WX, which shows the coefficients that it loses."""
    fit, changes = fits[cases.target], cases.replicates - cases.weight[:, None]
    by_value = [(scores @ changes, curvature) for scores, curvature in fit.scores(cases, values)]
    changed_scores, curvature = (np.array(each) for each in zip(*by_value, strict=True))
    _, x, _ = next(fit.basis.each_value(cases, [0]))
    sums = {
        "full": {"curvature": curvature, "products": cross_products(x, cases.weight[:, None])},
        "changed_scores": changed_scores,
        "changed_products": cross_products(x, changes),
    }
    return {cases.target: {cases.sample: sums}}


def _subsample(basis: Basis) -> float:
    students = basis.summary.students
    wanted = max(2000.0, 60.0 * basis.size, (basis.size * students) ** (2 / 3))
    return wanted if 2 * wanted < students else students


def _bandwidth(quantile: float, students: int) -> float:
    """Hall and Sheather's, in residual SDs."""
    at = _NORMAL.inv_cdf(quantile)
    share = (_NORMAL.inv_cdf(0.975) ** 2 * 1.5 * _NORMAL.pdf(at) ** 2 / (2 * at**2 + 1) / students) ** (1 / 3)
    while share >= min(quantile, 1 - quantile):
        share /= 2
    return _NORMAL.inv_cdf(quantile + share) - _NORMAL.inv_cdf(quantile - share)


def _banded(
    bases: Bases,
    bands: Mapping[Key, _Band],
    task_of: Mapping[Key, int],
    quantile: float,
    replicated: bool,
    cases: Cases,
) -> Iterator[tuple[int, _Rows]]:
    basis, last = bases[cases.target], None
    chance, noise = uniforms(cases.key, key_of("quantile"), 2).T
    weights = np.vstack([cases.weight, cases.replicates.T]) if replicated else cases.weight[None]
    wanted = [each for each in range(len(cases.y)) if (cases.target, each) in bands]
    for value, plain, y in basis.each_value(cases, wanted):
        if plain is not last:
            x, last = plain.T @ basis.whitening, plain
            reach = np.linalg.norm(x, axis=1)
        key, band = (cases.target, value), bands[cases.target, value]
        if band.centre is None:
            # Students are drawn by their leverage, so that a rare category is not missed.
            leverage = cases.weight * reach**2 / (basis.summary.weight * basis.size)
            everyone = _subsample(basis) == basis.summary.students
            probability = np.where(everyone, 1, np.minimum(_subsample(basis) * leverage, 1))
            inside = chance < probability
            kept, outside = weights[:, inside] / probability[inside], np.zeros((1, basis.size))
        else:
            residual = y - x @ band.centre
            inside = np.abs(residual) <= band.width * (reach + 1e-300) + 2 * _TIE_BREAK * band.scale
            kept, outside = weights[:, inside], gradient(x * ~inside[:, None], residual, weights, quantile)
        rows = np.flatnonzero(inside)
        if cases.pattern is not None and len(rows):
            # Students who are alike in everything are one row: ties could otherwise fill the band.
            _, first, alike = np.unique(cases.pattern[rows] + 1j * y[rows], return_index=True, return_inverse=True)
            rows, kept = rows[first], group_sums(alike, len(first), kept.T).T
        yield task_of[key], _Rows(key, cases.sample, x[rows], y[rows], noise[rows], kept, outside)


def _solutions(bases: Bases, bands: Mapping[Key, _Band], quantile: float, pieces: list[_Rows]) -> Sums:
    by_key = defaultdict(list)
    for piece in pieces:
        by_key[piece.key].append(piece)
    solutions = {
        key: (_rough if bands[key].centre is None else _exact)(bases[key[0]], bands[key], quantile, rows)
        for key, rows in by_key.items()
    }
    return {key: solution for key, solution in solutions.items() if solution}


def _joined(pieces: list[_Rows]) -> list[Floats]:
    rows = [np.concatenate([getattr(piece, name) for piece in pieces]) for name in ("x", "y", "noise")]
    return [*rows, np.hstack([piece.weights for piece in pieces])]


def _rough(basis: Basis, band: _Band, quantile: float, pieces: list[_Rows]) -> Sums:
    x, y, noise, weights = _joined(pieces)
    root = np.sqrt(weights[0])
    centre = np.linalg.lstsq(x * root[:, None], y * root, rcond=None)[0]
    broken = y + _TIE_BREAK * _spread(y, weights[0], np.median(y)) * noise
    through, found = minimise(x, broken, weights, pieces[0].outside, quantile, centre, basis.summary.weight)
    if found[0]:
        centre = np.linalg.solve(x[through[0]], y[through[0]])
    return {"centre": centre, "scale": _spread(y - x @ centre, weights[0], np.abs(y).max())}


def _spread(values: Floats, weight: Floats, magnitude: float) -> float:
    """The SD of normal values with this interquartile range or, if that is nothing, with this mean deviation."""
    order = np.argsort(values)
    shares = np.cumsum(weight[order]) / weight.sum()
    low, middle, high = values[order][np.searchsorted(shares, np.array([0.25, 0.5, 0.75]) - _TILT)]
    candidates = [(high - low) / 1.34, 1.25 * np.average(np.abs(values - middle), weights=weight)]
    return float(next((each for each in candidates if each > 1e-11 * abs(magnitude)), max(abs(magnitude), 1.0)))


def _exact(basis: Basis, band: _Band, quantile: float, pieces: list[_Rows]) -> Sums:
    """By sample, each weighting's parameters and lost columns; nothing if the band was too narrow."""
    assert band.centre is not None
    x, y, noise, weights = _joined(pieces)
    sample = np.concatenate([np.full(len(piece.y), piece.sample) for piece in pieces])
    broken, replicated = y + _TIE_BREAK * band.scale * noise, len(weights) > 1
    solutions: Sums = {}
    for each in basis.summary.samples if replicated else [0]:
        own = np.where(sample == each, weights[1:], weights[0]) if replicated else weights
        outside = np.zeros((len(own), basis.size))
        for piece in pieces:
            outside += piece.outside[1:] if replicated and piece.sample == each else piece.outside[0]
        parts = [
            minimise(x, broken, own[some], outside[some], quantile, band.centre, basis.summary.weight)
            for some in slices(len(own), max(_AT_A_TIME // max(len(y), 1), 1))
        ]
        through, found = (np.concatenate(part) for part in zip(*parts, strict=True))
        if not found.all():
            return {}
        edges = np.linalg.inv(x[through])
        if np.linalg.norm(np.einsum("kij,kj->ki", edges, broken[through]) - band.centre, axis=1).max() > band.width:
            return {}
        # A solution rests on a student of no weight only along an edge that no other student holds.
        weightless = np.take_along_axis(own, through, 1) == 0
        loose = edges / np.linalg.norm(edges, axis=1, keepdims=True) * weightless[:, None]
        solutions[each] = {"parameters": np.einsum("kij,kj->ki", edges, y[through]), "lost": basis.moved_by(loose)}
    return solutions
