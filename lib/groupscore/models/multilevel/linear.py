"""The weighted linear mixed model, whose pseudo-likelihood has a closed form (Rabe-Hesketh and Skrondal, 2006)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums
from groupscore.models.multilevel.fitting import BlockDerivatives, Effects, flat_prior
from groupscore.models.multilevel.gaussian import NestedGaussian, outer, times
from groupscore.models.multilevel.nesting import Block
from groupscore.models.multilevel.structure import SCHOOL, UNIT, Structure
from groupscore.optimize.driver import Evaluation
from groupscore.optimize.trust_region import Space

_IMAGINARY_STEP = 1e-20
_LEAST_LOG_SD = np.log(1e-4)


@dataclass(frozen=True, kw_only=True)
class LinearBlock(Block):
    """A block with the products that no parameter changes: Z'WZ and Z'WX of each school, and X'WX of all."""

    zz: Floats
    zx: Floats
    xx: Floats


def with_products(block: Block) -> LinearBlock:
    schools, weighted = block.nesting.schools, block.x.T * block.nesting.student_weight
    zx = np.stack([schools.sums(block.x * column[:, None]) for column in block.z.T], axis=1)
    products: dict[str, Any] = {
        "zz": np.asfortranarray(schools.sums(outer(block.z))),
        "zx": zx,
        "xx": weighted @ block.x,
        "y": np.asfortranarray(block.y),
        "later": list(map(with_products, block.later)),
    }
    return LinearBlock(**vars(block) | products)


def least_squares_sums(block: Block) -> Sums:
    weight = block.nesting.student_weight
    weighted = block.x.T * weight
    return {"xx": weighted @ block.x, "xy": weighted @ block.y, "yy": weight @ block.y**2, "weight": weight.sum()}


def _least_squares(sums: Sums) -> tuple[Floats, Floats]:
    coefficients = np.linalg.lstsq(sums["xx"], sums["xy"], rcond=None)[0]
    return coefficients, sums["yy"] - (coefficients * sums["xy"]).sum(axis=0)


def leaves_residuals(sums: Sums) -> bool:
    return bool((_least_squares(sums)[1] > 1e-12 * sums["yy"]).all())


@dataclass(frozen=True)
class LinearModel:
    """The model of one plausible `value`, which is measured in `unit`s."""

    structure: Structure
    value: int
    unit: float
    start: Floats

    @classmethod
    def for_each_value(cls, structure: Structure, sums: Sums) -> list[LinearModel]:
        """Started from the `least_squares_sums`."""
        coefficients, squares = _least_squares(sums)
        unit = float(np.sqrt(squares.mean() / sums["weight"]))
        return [cls(structure, value, unit, structure.start(each / unit)) for value, each in enumerate(coefficients.T)]

    @property
    def space(self) -> Space:
        lower, is_sd = np.full(len(self.start), -np.inf), np.zeros(len(self.start), bool)
        lower[-1], is_sd[self.structure.entries] = _LEAST_LOG_SD, True
        return Space(lower, is_sd)

    def prior(self, point: Floats) -> Evaluation:
        return flat_prior(point)

    def evaluate(self, block: Block, point: Floats) -> BlockDerivatives:
        """The information of the variances is the scores' derivative by a complex step, which is exact."""
        block = block.of_value(self.value)
        assert isinstance(block, LinearBlock)
        residuals, fixed = _Residuals(self, block, point), self.structure.fixed
        information = np.zeros((len(point), len(point)))
        for place, step in enumerate(_IMAGINARY_STEP * 1j * np.eye(len(point))[fixed:], fixed):
            information[place] = information[:, place] = -residuals.gradient(point + step).imag / _IMAGINARY_STEP
        information[:fixed, :fixed] = residuals.fixed_information()
        return BlockDerivatives(residuals.log_likelihood(), residuals.unit_scores(), information)

    def effects(self, block: Block, point: Floats) -> tuple[Effects, Effects]:
        block = block.of_value(self.value)
        assert isinstance(block, LinearBlock)
        gaussian, gradient, _ = _Residuals(self, block, point).posterior
        of_schools, of_units = gaussian.means(gradient)
        school = gaussian.school.covariance
        covariance = school + gaussian.inherited(school @ gaussian.precision)
        return Effects(of_schools[..., 0], covariance), Effects(of_units[..., 0], gaussian.unit.covariance)


class _Residuals:
    """Each school's sums of the residuals from a point's fixed part. `gradient` takes other variances too."""

    def __init__(self, model: LinearModel, block: LinearBlock, point: Floats) -> None:
        self.structure, self.unit, self.block, self.nesting = model.structure, model.unit, block, block.nesting
        schools = block.nesting.schools
        residual = block.y[:, model.value] / model.unit - block.x @ point[: model.structure.fixed]
        self.z = schools.sums(block.z * residual[:, None])[..., None]
        self.x, self.squares = schools.sums(block.x * residual[:, None]), schools.sums(residual**2)
        self.count, self.weight = block.zz[:, 0, 0], block.nesting.school_weight
        self.point, self.posterior = point, self._posterior(point)

    def _posterior(self, point: Floats) -> tuple[NestedGaussian, Floats, Floats]:
        """Also the schools' gradients, and the residual variance."""
        variance = np.exp(2 * point[-1])
        gaussian = NestedGaussian(self.nesting.units, self.block.zz / variance, self.structure.covariances(point))
        return gaussian, self.z / variance, variance

    def log_likelihood(self) -> float:
        gaussian, gradient, variance = self.posterior
        within = self.count * np.log(2 * np.pi * variance * self.unit**2) + self.squares / variance
        return float(self.nesting.unit_weight @ gaussian.log_integrals(gradient) - self.weight @ within / 2)

    def fixed_information(self) -> Floats:
        gaussian, _, variance = self.posterior
        gradients = self.block.zx / variance
        explained = np.tensordot(
            gradients * self.weight[:, None, None], gaussian.total_mean(gradients), ((0, 1), (0, 1))
        )
        return self.block.xx / variance - explained

    def gradient(self, point: Floats) -> Floats:
        effects, variances = self._variance_scores(point, *self._posterior(point))
        explained = np.tensordot(effects * self.weight[:, None], self.block.zx, 2)
        return np.r_[(self.weight @ self.x - explained) * np.exp(-2 * point[-1]), variances.sum(axis=0)]

    def unit_scores(self) -> Floats:
        effects, variances = self._variance_scores(self.point, *self.posterior)
        fixed = self.nesting.units.sums(self.x - np.einsum("je,jep->jp", effects, self.block.zx))
        return np.column_stack([fixed * (self.nesting.unit_weight * np.exp(-2 * self.point[-1]))[:, None], variances])

    def _variance_scores(
        self, point: Floats, gaussian: NestedGaussian, gradient: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The schools' total effects, and the units' weighted scores for the factors' entries and the residual SD."""
        units = self.nesting.units
        school, unit, factors = gaussian.school, gaussian.unit, self.structure.factors(point)
        of_schools, of_units = gaussian.means(gradient)
        inherited = of_units[units.cluster]
        left = (times(school.shrink, gradient) - times(school.marginal_precision, inherited))[..., 0]
        between = {
            SCHOOL: units.sums(outer(left) + gaussian.inherited(school.marginal_precision) - school.marginal_precision),
            UNIT: outer(times(unit.shrink, gaussian.unit_gradient(gradient))[..., 0]) - unit.marginal_precision,
        }
        entries = [
            times(each, factors[level][None])[:, self.structure.pattern[level]] for level, each in between.items()
        ]
        effects = (of_schools + inherited)[..., 0]
        second = ((outer(effects) + gaussian.total_covariance()) * self.block.zz).sum(axis=(1, 2))
        squares = self.squares - 2 * (effects * self.z[..., 0]).sum(axis=1) + second
        scores = np.column_stack([*entries, units.sums(squares / variance - self.count)])
        return effects, scores * self.nesting.unit_weight[:, None]
