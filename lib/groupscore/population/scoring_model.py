"""What is kept of a fitted model, so that students who come later can be scored under it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.population.components import Basis
from groupscore.population.contrasts import Contrasts
from groupscore.population.design import SCHOOL, Design
from groupscore.population.drawn_model import DrawnModel


@dataclass(frozen=True)
class NewSchool:
    """What a student's other predictors say of the school's own, which are at `places`, in a school not yet seen.

    Their mean is `of_others` (predictor, place) applied to the predictors. They vary about it by `axis` times a
    standard normal number. What else varies adds `rest` to the residual covariance.
    """

    places: Ints
    of_others: Floats
    axis: Floats
    rest: Floats

    @classmethod
    def of(cls, design: Design, places: Ints, coefficients: Floats) -> NewSchool:
        total = design.moments["informed"][0, 0]
        moments, between = design.moments["informed"] / total, design.moments["between"] / total
        regressors = _regressors(design.basis, places, coefficients)
        regressors /= np.sqrt(np.maximum(np.einsum("pd,pd->d", regressors, moments @ regressors), 1e-300))
        inverse = np.linalg.pinv(regressors.T @ moments @ regressors, 1e-9, hermitian=True)
        of_others = regressors @ inverse @ regressors.T @ moments[:, places]
        # Each direction that was fitted to the schools leaves their residuals smaller, and a new school's larger.
        fitted = np.trace(inverse @ regressors.T @ between @ regressors)
        left = moments[np.ix_(places, places)] - moments[places] @ of_others
        left *= (design.schools + fitted) / max(design.schools - fitted, 1)
        of_theta = coefficients[places].T @ left @ coefficients[places]
        variances, vectors = np.linalg.eigh(of_theta)
        longest = vectors[:, -1] * np.copysign(1, vectors[:, -1].sum())
        axis = left @ coefficients[places] @ longest / np.sqrt(max(variances[-1], 1e-12))
        return cls(places, of_others, axis, of_theta - variances[-1] * np.outer(longest, longest))


@dataclass(frozen=True)
class ScoringModel:
    """The predictors are those of `blocks_of`, and then the `products` of pairs of them. `means` are theirs.

    `school_effects` is none, fixed or schoolmates. `centre` is what the schoolmates' means are taken from, or None if
    the predictors have no such columns. The working metric is (theta - `origin`) / `unit`.
    """

    contrasts: Contrasts
    products: tuple[tuple[int, int], ...]
    means: Floats
    school_effects: str
    centre: Floats | None
    new_school: NewSchool | None
    drawn: DrawnModel
    origin: Floats
    unit: Floats

    @classmethod
    def of(cls, design: Design, drawn: DrawnModel, origin: Floats, unit: Floats) -> ScoringModel:
        contrasts, kind = design.contrasts, design.school_effects
        first = 1 + len(contrasts.labels(contrasts.main))
        schoolmates = len(design.labels) - len(design.products) - first - len(contrasts.labels(contrasts.components))
        places = contrasts.places(SCHOOL, 0) if kind == "fixed" else first + np.arange(schoolmates)
        new_school = None if kind == "none" else NewSchool.of(design, places, drawn.coefficients)
        means, centre = design.moments["first"] / design.moments["weight"], design.centre if schoolmates else None
        return cls(contrasts, design.products, means, kind, centre, new_school, drawn, origin, unit)


def _regressors(basis: Basis, places: Ints, coefficients: Floats) -> Floats:
    """Axes (predictor, regressor): the main effects but the school's, and the components' share of each mean."""
    shrunk = coefficients.copy()
    shrunk[basis.main_places] = shrunk[places] = 0
    return np.hstack([np.eye(len(shrunk))[:, np.setdiff1d(basis.main_places, places)], shrunk])
