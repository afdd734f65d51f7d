"""The predictors that a latent regression really uses: main effects, schoolmates and principal components.

They come out as one orthonormal basis, so the fit needs no further solve and no unit of measurement matters.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from groupscore.common.arrays import Bools, Floats, Ints, matrix_function, run_starts
from groupscore.common.batches import Sums
from groupscore.population.blocks import Block
from groupscore.population.design_matrix import power_sums

_ALIASED, _NEARLY_ALIASED = 1e-9, 1e-7
_DEFAULT_VARIANCE_RETAINED = 0.9
_STUDENTS_PER_COMPONENT = 20
_STUDENTS_PER_FREE_COMPONENT = 100
SCHOOL_LEVEL = 0.5
"""A predictor is of the school level if more than this share of its variance lies between schools."""


def cross_products(block: Block) -> Sums:
    """Weighted moments of the predictors: overall, by information, and between schools.

    By information, directions that only students without responses span count as aliased.
    """
    matrix, informed, starts = block.predictors.dense(), block.informed, run_starts(block.school)
    powers = power_sums(matrix, block.predictors.indicates, np.column_stack([block.weight, block.responders]), (1, 2))
    matrix *= np.sqrt(informed)
    sums = {
        "responders": powers[..., 1:],
        "weight": block.weight.sum(),
        "first": powers[0, :, 0],
        "second": powers[1, :, 0],
        "informed": matrix @ matrix.T,
        "informed_weight": informed @ block.weight,
        "students": int((informed > 0).sum()),
    }
    if len(starts) < len(block.school):
        matrix *= np.sqrt(informed)
        by_school = np.add.reduceat(matrix, starts, axis=1) / np.sqrt(np.add.reduceat(informed, starts) + 1e-300)
        return sums | {"between": by_school @ by_school.T}
    return sums | {"between": sums["informed"]}


@dataclass(frozen=True)
class Basis:
    """`matrix` has axes (predictor, direction), and the components follow the first `unshrunk` directions.

    Of those, the first `main` span the main effects, which have spreads of their own. The rest span the terms that
    jurisdictions share for their means alone. `school_shares` are the directions' before any term was promoted.
    """

    matrix: Floats
    main: int
    unshrunk: int
    aliased: Bools
    uses_schoolmates: bool
    variance_retained: float
    predictor_sd: Floats
    school_shares: Floats

    @property
    def components(self) -> int:
        return self.matrix.shape[1] - self.unshrunk

    @property
    def main_places(self) -> Ints:
        """The predictors that the main directions are made of."""
        return np.flatnonzero(self.matrix[:, : self.main].any(axis=1))

    @property
    def parts(self) -> dict[str, Floats]:
        """The three kinds of direction."""
        kinds = np.split(self.matrix, [self.main, self.unshrunk], axis=1)
        return dict(zip(("main", "shared", "components"), kinds, strict=True))

    @cached_property
    def rotations(self) -> dict[str, Floats]:
        """The nearest rotation (direction, predictor) of the predictors to each of the `parts`.

        Random numbers that come through them do not depend on the signs and order that an eigensolver chose.
        """
        rotations = {}
        for kind, directions in self.parts.items():
            standard = directions * self.predictor_sd[:, None]
            # The intercept of a component only centres it, and would tie the draws to the origins of the variables.
            standard[0] = 0
            if kind == "main":
                standard[0, 0] = 1
            rotations[kind] = matrix_function(standard.T @ standard, lambda values: values**-0.5) @ standard.T
        return rotations


@dataclass(frozen=True)
class _Standardised:
    """The predictors in units of their SDs: each is `scale` times itself, plus `shift` times the intercept."""

    scale: Floats
    shift: Floats
    sd: Floats
    total: float

    @classmethod
    def of(cls, sums: Sums) -> _Standardised:
        mean = sums["first"] / sums["weight"]
        sd = np.sqrt(np.maximum(sums["second"] / sums["weight"] - mean**2, 0))
        varies = sd > 1e-7 * np.abs(mean)
        scale = np.where(varies, 1 / np.where(varies, sd, 1), 0)
        shift = -mean * scale
        scale[0], shift[0] = 1, 0
        return cls(scale, shift, np.where(varies, sd, 1), sums["informed"][0, 0])

    def moments(self, products: Floats) -> Floats:
        """From the sums of the predictors' own products."""
        rows = self.scale[:, None] * products + np.outer(self.shift, products[0])
        return (rows * self.scale + np.outer(rows[:, 0], self.shift)) / self.total

    def in_own_units(self, directions: Floats) -> Floats:
        own = self.scale[:, None] * directions
        own[0] += self.shift @ directions
        return own


def choose_basis(sums: Sums, main: int, schoolmates: int, schools: int, variance_retained: float | None) -> Basis:
    """The basis for predictors in the order of `blocks_of`: `main` counts the intercept.

    The schoolmates' mean leaks a student's own score when the other predictors nearly identify the
    school, so school-level directions are kept below half the number of schools.
    """
    standard = _Standardised.of(sums)
    moments, between = standard.moments(sums["informed"]), standard.moments(sums["between"])
    place = np.arange(len(moments))
    is_schoolmate = (place >= main) & (place < main + schoolmates)
    kept = _independent(moments)
    direct = _orthonormal(moments, place[kept & (place < main + schoolmates)])
    uses_schoolmates = bool(schoolmates) and _school_shares(direct, between).sum() <= schools / 2
    if schoolmates and not uses_schoolmates:
        kept = _independent(moments * np.outer(~is_schoolmate, ~is_schoolmate))
        direct = _orthonormal(moments, place[kept & (place < main)])

    # The components are those of what the main effects leave unexplained of the other predictors.
    others = np.flatnonzero(kept & (place >= main + schoolmates))
    explained = direct.T @ moments[:, others]
    variances, axes = _principal(moments[np.ix_(others, others)] - explained.T @ explained, _ALIASED)
    count = _component_count(variances, sums["students"], variance_retained)
    components = -direct @ (explained @ axes[:, :count])
    components[others] += axes[:, :count]
    of_direct, shares = (_school_shares(each, between) for each in (direct, components))
    chosen = np.flatnonzero(_within_school_room(of_direct, shares, schools)) if uses_schoolmates else np.arange(count)
    return Basis(
        matrix=standard.in_own_units(np.hstack([direct, components[:, chosen]])),
        main=direct.shape[1],
        unshrunk=direct.shape[1],
        aliased=~kept & ~is_schoolmate,
        uses_schoolmates=uses_schoolmates,
        variance_retained=float(variances[chosen].sum() / variances.sum()) if len(variances) else 1.0,
        predictor_sd=standard.sd,
        school_shares=np.r_[of_direct, shares[chosen]],
    )


def with_unshrunk(basis: Basis, sums: Sums, main: Ints, shared: Ints, schools: int) -> Basis:
    """The basis with the predictors at these places unshrunk too. `sums` may have more, after the basis's own.

    The components keep their span, since the places were chosen by what it misses.
    """
    standard = _Standardised.of(sums)
    more = len(standard.sd) - len(basis.matrix)
    main = np.union1d(basis.main_places, main)
    places = np.r_[main, np.sort(shared)]
    direct = standard.in_own_units(_orthonormal(standard.moments(sums["informed"]), places))
    components = np.pad(basis.matrix[:, basis.unshrunk :], ((0, more), (0, 0)))
    if basis.uses_schoolmates:
        of_direct = _school_shares(direct[places], sums["between"][np.ix_(places, places)]) / standard.total
        components = components[:, _within_school_room(of_direct, basis.school_shares[basis.unshrunk :], schools)]
    # The components are orthonormal, so the covariance of what is left of them follows from what is explained.
    explained = direct[places].T @ (sums["informed"][places] @ components) / standard.total
    left = np.eye(components.shape[1]) - explained.T @ explained
    components = (components - direct @ explained) @ _principal(left, _NEARLY_ALIASED)[1]
    return replace(
        basis,
        matrix=np.hstack([direct, components]),
        main=len(main),
        unshrunk=len(places),
        aliased=np.pad(basis.aliased, (0, more)) & ~np.isin(np.arange(len(standard.sd)), places),
        predictor_sd=standard.sd,
    )


def school_room(basis: Basis, schools: int) -> float:
    """How many more school-level directions may be unshrunk, if school-level components make way for them."""
    if not basis.uses_schoolmates:
        return np.inf
    shares = basis.school_shares
    stays = (np.arange(len(shares)) < basis.unshrunk) | (shares <= SCHOOL_LEVEL)
    return float(schools / 2 - shares[stays].sum())


def _school_shares(directions: Floats, between: Floats) -> Floats:
    """The share of each direction's variance that lies between schools."""
    return np.einsum("pd,pd->d", directions, between @ directions)


def _within_school_room(of_direct: Floats, shares: Floats, schools: int) -> Bools:
    """Which components to keep, by their `shares`: all of the students' level, and the leading ones of the schools'."""
    school_level = shares > SCHOOL_LEVEL
    room = schools / 2 - of_direct.sum() - shares[~school_level].sum()
    return ~school_level | (np.cumsum(shares * school_level) <= room)


def _principal(covariance: Floats, least: float) -> tuple[Floats, Floats]:
    """The principal components' variances above `least`, largest first, and the weights that give each variance 1."""
    variances, vectors = np.linalg.eigh(covariance)
    usable = np.flatnonzero(variances > least)[::-1]
    return variances[usable], vectors[:, usable] / np.sqrt(variances[usable])


def _component_count(variances: Floats, students: int, variance_retained: float | None) -> int:
    share = _DEFAULT_VARIANCE_RETAINED if variance_retained is None else variance_retained
    count = int(np.searchsorted(np.cumsum(variances), share * variances.sum() * (1 - 1e-9))) + 1
    if variance_retained is None:
        # A dropped component biases the groups that it describes, so keep all that the sample easily bears.
        count = max(count, students // _STUDENTS_PER_FREE_COMPONENT)
    count = min(count, students // _STUDENTS_PER_COMPONENT, len(variances))
    # Among equal variances the axes are arbitrary, so a cut there would depend on rounding.
    while 0 < count < len(variances) and variances[count] > variances[count - 1] * (1 - 1e-7):
        count += 1
    return count


def _independent(moments: Floats) -> Bools:
    """Which predictors are not a combination of earlier ones, by a Cholesky factorisation that skips them."""
    factor, kept = np.zeros_like(moments), np.zeros(len(moments), bool)
    for index in range(len(moments)):
        column = moments[index:, index] - factor[index:, :index] @ factor[index, :index]
        if column[0] > _ALIASED:
            factor[index:, index], kept[index] = column / np.sqrt(column[0]), True
    return kept


def _orthonormal(moments: Floats, chosen: Ints) -> Floats:
    directions = np.zeros((len(moments), len(chosen)))
    # Rounding in the inverse must not put a later predictor into an earlier direction.
    directions[chosen] = np.triu(np.linalg.inv(np.linalg.cholesky(moments[np.ix_(chosen, chosen)])).T)
    return directions
