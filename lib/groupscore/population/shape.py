"""The population model beyond the normal regression: each student's own spread, the shape, and latent classes.

A residual e of the normal regression has a common factor, f = a'e: the standardised sum of its standardised parts. In
the body of the population f has a tilted normal density (`irt.tilt`), what it leaves of e stays normal, and

    theta = the regression's mean + level * loadings + (the student's stretch) e

Beside the body there may be a low or a high latent class: students who only guess, who are new to the language of one
subscale, or whom a school selected. A wide class gives heavy tails. A class is the body with a mean, a spread and a
skew of its own. In a large sample, all of them may show `bunching`.
Every parameter is a row of `Effects`, and is linear in the reporting variables. Arrays have the student last.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np

from groupscore.common.arrays import Floats, Ints, matrix_function
from groupscore.common.batches import Sums
from groupscore.irt import tilt
from groupscore.population.components import Basis
from groupscore.population.design_matrix import DesignMatrix
from groupscore.population.regression import RegressionFit

CLASSES = ("low class", "high class", "wide class")
LOW, HIGH, WIDE = range(3)
BELLS = np.linspace(-1.75, 1.75, 15)
"""Where `bunching` has its bells, on the items' metric."""
# Further out, a log-linear spread would give an outlier of a numeric variable an absurd SD.
_FURTHEST = 2.0
_LEAST_EXPLAINED = 0.01
# Keeps the root of a singular covariance invertible.
_RIDGE = 0.02


@cache
def _layout(subscales: int) -> dict[str, slice]:
    counts = {
        "level": 1,  # added to the mean, in SDs of the common factor
        "own_level": subscales,  # added to the mean of each subscale alone
        "spread": 1,  # the log of a stretch of all subscales
        "common_spread": 1,  # the same of the common factor alone
        "own_spread": subscales,  # the same of each subscale alone
        "fan": 1,  # half the growth, with the factor, of the variance of what it leaves, as on a bent scale
        "tilt": tilt.TERMS,
        "odds": len(CLASSES),  # the log odds of being in each class and not in the body
        "shift": len(CLASSES),  # added to a class's mean on every subscale, on the items' metric
        "own_shift": len(CLASSES) * subscales,  # the same on each subscale alone
        "follows": len(CLASSES),  # how far a class's mean goes with the body's: 0 for students who only guess
        "class_spread": len(CLASSES),  # the log of a class's stretch
        "class_skew": len(CLASSES),  # added to the first term of its tilt
        "covariance": subscales * (subscales + 1) // 2,  # a symmetric stretch of the whitened residual
        "bunching": len(BELLS),  # the height of each bell, in the log density
    }
    ends = np.cumsum(list(counts.values())).tolist()
    return {name: slice(end - count, end) for (name, count), end in zip(counts.items(), ends, strict=True)}


@dataclass(frozen=True)
class Effects:
    """An array with the model's effects on its first axis, read by their names.

    Its other axis is the reporting variable for coefficients, and the student for values and scores.
    """

    values: Floats
    subscales: int

    @classmethod
    def zeros(cls, subscales: int, length: int) -> Effects:
        return cls(np.zeros((_layout(subscales)["bunching"].stop, length)), subscales)

    def __getitem__(self, name: str) -> Floats:
        return self.values[_layout(self.subscales)[name]]

    def own_shift(self, side: int) -> Floats:
        return self["own_shift"][side * self.subscales : (side + 1) * self.subscales]

    def labels(self, subscales: list[str]) -> list[str]:
        """The effects' names, one for each row. An effect has the same name in any order of the subscales."""
        parts: dict[str, Sequence[str]] = dict.fromkeys(
            ("odds", "shift", "follows", "class_spread", "class_skew"), CLASSES
        )
        parts |= {"own_level": subscales, "own_spread": subscales, "tilt": tilt.NAMES}
        parts["own_shift"] = [f"{name}, {subscale}" for name in CLASSES for subscale in subscales]
        parts["covariance"] = [", ".join(sorted(pair)) for pair in combinations_with_replacement(subscales, 2)]
        parts["bunching"] = [f"{centre:.2f}" for centre in BELLS]
        names = _layout(self.subscales)
        return [f"{name}({part})" if part else name for name in names for part in parts.get(name, [""])]

    def like(self, values: Floats) -> Effects:
        return Effects(values, self.subscales)


@dataclass(frozen=True)
class Reporting:
    """The variables that the effects depend on: the intercept, the main effects, and the part of the mean that comes
    from the components. They are centred, and a number is in units of two SDs, like a 0 or 1.

    `slopes` give the regression's mean of the common factor from them, and `explained` is that mean's SD. Its square is
    one more variable, the last, by which an effect can curve. `in_square` is taken off it for each of the others.
    """

    places: Ints
    centre: Floats
    unit: Floats
    of_components: Floats | None
    slopes: Floats
    explained: float
    in_square: Floats | None = None

    @classmethod
    def of(cls, basis: Basis, moments: Sums, fit: RegressionFit) -> Reporting:
        places = basis.main_places
        centre = np.where(places > 0, moments["first"][places] / moments["weight"], 0)
        is_indicator = np.isclose(moments["first"], moments["second"], rtol=1e-9, atol=0)
        unit = np.where(is_indicator, 1, 2 * basis.predictor_sd)[places]
        of_factor = fit.coefficients @ factor_weights(fit.covariance, factor_signs(fit.covariance))
        main, _, shrunk = np.split(basis.matrix * of_factor, [basis.main, basis.unshrunk], axis=1)
        slopes = np.where(places > 0, main.sum(axis=1)[places] * unit, 0)
        of_components = shrunk.sum(axis=1) / 2 if basis.components else None
        of_reporting = np.r_[of_factor[1 : basis.main], of_factor[basis.unshrunk :]]
        explained = max(float(np.linalg.norm(of_reporting)), _LEAST_EXPLAINED)
        return cls(places, centre, unit, of_components, np.r_[slopes, 2] if basis.components else slopes, explained)

    def __len__(self) -> int:
        return len(self.slopes) + 1

    @property
    def groups(self) -> Ints:
        """Which of the variables mark a group, those first that divide the students most evenly."""
        groups = np.flatnonzero(self.unit == 1)[1:]
        # Rounded, so that every engine has the same order.
        return groups[np.argsort(np.abs(self.centre[groups] - 0.5).round(6), kind="stable")]

    def names(self, predictors: list[str]) -> list[str]:
        linear = [*(predictors[place] for place in self.places), "(components)"][: len(self.slopes)]
        return [*linear, "(mean squared)"]

    def values(self, predictors: DesignMatrix) -> Floats:
        values = (predictors.rows(self.places) - self.centre[:, None]) / self.unit[:, None]
        if self.of_components is not None:
            values = np.vstack([values, predictors.combined(self.of_components)])
        square = ((self.slopes @ values / self.explained) ** 2 - 1) / np.sqrt(8)
        values = np.clip(np.vstack([values, square]), -_FURTHEST, _FURTHEST)
        if self.in_square is not None:
            values[-1] -= self.in_square @ values[:-1]
        return values

    def with_pure_square(self, products: Floats) -> Reporting:
        """Makes the square orthogonal to the others, given their mean `products`, so that theirs keep their meaning."""
        if self.in_square is not None:
            return self
        return replace(self, in_square=np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-9)[0])


def factor_signs(covariance: Floats) -> Floats:
    """-1 for a subscale that runs against the greater part of the others, whatever their order, and 1 for the rest."""
    sd = np.sqrt(np.diag(covariance))
    first = np.linalg.eigh(covariance / np.outer(sd, sd))[1][:, -1]
    return np.where(first * (first @ sd) < 0, -1.0, 1.0)


def factor_weights(covariance: Floats, signs: Floats) -> Floats:
    """The a of the common factor."""
    weights = signs / np.sqrt(np.diag(covariance))
    return weights / np.sqrt(weights @ covariance @ weights)


@dataclass(frozen=True)
class Priors:
    """The normal part of each student's prior, and the `effects` that hold the rest.

    The common factor is `weights`' (theta - `mean`), and it reaches the subscales by the `loadings`.
    """

    mean: Floats
    covariance: Floats
    weights: Floats
    loadings: Floats
    scale: Floats
    effects: Effects
    reporting: Floats


@dataclass(frozen=True)
class Shape:
    """A normal regression, with `coefficients` (predictor, subscale), and the effects' coefficients on top of it.

    `signs` are the subscales' in the common factor. A refit keeps them, or noise could turn its factor round. The
    regression's means stay within `bounds` (2, subscale), and `centre` is their average. `classes` are the places in
    CLASSES of those that it has.
    """

    coefficients: Floats
    covariance: Floats
    signs: Floats
    bounds: Floats
    centre: Floats
    reporting: Reporting
    effects: Effects
    classes: tuple[int, ...] = ()

    @cached_property
    def direction(self) -> Floats:
        """Along which a level moves the subscales."""
        return self.covariance @ factor_weights(self.covariance, self.signs)

    @cached_property
    def generators(self) -> Floats:
        """What each effect on the covariance adds to the residual's stretch; axes (effect, subscale, subscale).

        They are symmetric once the residual is whitened, so that no mix of them is a rotation, which data cannot tell.
        """
        size = len(self.covariance)
        root = matrix_function(self.covariance, lambda values: np.sqrt(values + _RIDGE * values.mean()))
        rows, columns = np.triu_indices(size)
        units = np.zeros((len(rows), size, size))
        units[np.arange(len(rows)), rows, columns] = units[np.arange(len(rows)), columns, rows] = 1
        return root @ units @ np.linalg.inv(root)

    @cached_property
    def stretch(self) -> Floats:
        """The part of the stretch that all students share."""
        return np.eye(len(self.covariance)) + np.tensordot(self.effects["covariance"][:, 0], self.generators, 1)

    @cached_property
    def present_generators(self) -> Floats:
        """The generators as further stretches of the residual as it now is."""
        return self.generators @ np.linalg.inv(self.stretch)

    @property
    def skewness_and_kurtosis(self) -> tuple[Floats, Floats]:
        """Of each subscale's residual in the body, for the average student. The kurtosis is the excess."""
        _, sd, skewness, kurtosis = tilt.tilted_moments(self.effects["tilt"][:, 0])
        loadings, variances = self.stretch @ self.direction, np.diag(self.stretch @ self.covariance @ self.stretch.T)
        correlations = loadings * sd / np.sqrt(variances + loadings**2 * (sd**2 - 1))
        return skewness * correlations**3, kurtosis * correlations**4

    def priors(self, predictors: DesignMatrix) -> Priors:
        reporting = self.reporting.values(predictors)
        effects = self.effects.like(self.effects.values @ reporting)
        scale, common = np.exp(effects["spread"] + effects["own_spread"]), np.exp(effects["common_spread"])
        loadings = self.stretch @ self.direction
        weights = np.linalg.solve(self.stretch.T, factor_weights(self.covariance, self.signs))
        shared = self.stretch @ self.covariance @ self.stretch.T
        covariance = (shared[..., None] + np.outer(loadings, loadings)[..., None] * (common**2 - 1)) * scale
        regression = np.clip(predictors.combined(self.coefficients), *self.bounds[..., None])
        return Priors(
            mean=regression + self.direction[:, None] * effects["level"] + effects["own_level"],
            covariance=covariance * scale[:, None],
            weights=weights[:, None] / (scale * common),
            loadings=loadings[:, None] * scale * common,
            scale=scale,
            effects=effects,
            reporting=reporting,
        )

    def in_class(self, body: Priors, side: int) -> Priors:
        """The same students' priors, were they in this class."""
        effects, centre = body.effects, self.centre[:, None]
        shift, stretch = effects["shift"][side] + effects.own_shift(side), np.exp(effects["class_spread"][side])
        own = effects.like(effects.values.copy())
        own["tilt"][0] += effects["class_skew"][side]
        return replace(
            body,
            effects=own,
            mean=centre + shift + effects["follows"][side] * (body.mean - centre),
            covariance=body.covariance * stretch**2,
            weights=body.weights / stretch,
            loadings=body.loadings * stretch,
            scale=body.scale * stretch,
        )
