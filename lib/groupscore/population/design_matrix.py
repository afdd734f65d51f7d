"""A block's predictors, held small, and the products that a pass takes with them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groupscore.common.arrays import Bools, Floats, Ints

# As floats, so many predictors of a block stay in the processor's cache.
_ROWS_AT_A_TIME = 32


@dataclass(frozen=True)
class DesignMatrix:
    """Axes (predictor, student). Indicators are held as bytes, to stay small.

    After those come the `products` of pairs of them, which are not held at all.
    """

    is_indicator: Bools
    indicators: NDArray[np.uint8]
    numbers: Floats
    products: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, columns: list[NDArray[Any]], students: slice) -> DesignMatrix:
        is_indicator, count = np.array([column.dtype == bool for column in columns]), students.stop - students.start
        indicators = np.array([column[students] for column in columns if column.dtype == bool], np.uint8)
        numbers = np.array([column[students] for column in columns if column.dtype != bool], float)
        return cls(is_indicator, indicators.reshape(-1, count), numbers.reshape(-1, count))

    @classmethod
    def of_numbers(cls, matrix: Floats) -> DesignMatrix:
        return cls(np.zeros(len(matrix), bool), np.zeros((0, matrix.shape[1]), np.uint8), matrix)

    def __len__(self) -> int:
        return len(self.is_indicator) + len(self.products)

    @property
    def indicates(self) -> Bools:
        """Which of all the predictors are 0 or 1."""
        held = self.is_indicator
        return np.r_[held, [held[first] & held[second] for first, second in self.products]].astype(bool)

    def take(self, students: Ints) -> DesignMatrix:
        return replace(self, indicators=self.indicators.take(students, 1), numbers=self.numbers.take(students, 1))

    def rows(self, places: Ints) -> Floats:
        """Those predictors, as floats."""
        matrix, held = np.empty((len(places), self.numbers.shape[1])), len(self.is_indicator)
        among_its_kind = np.where(self.is_indicator, np.cumsum(self.is_indicator), np.cumsum(~self.is_indicator)) - 1

        def stored(place: int) -> NDArray[Any]:
            return (self.indicators if self.is_indicator[place] else self.numbers)[among_its_kind[place]]

        for row, place in zip(matrix, places.tolist(), strict=True):
            row[:] = stored(place) if place < held else np.multiply(*map(stored, self.products[place - held]))
        return matrix

    def dense(self) -> Floats:
        return self.rows(np.arange(len(self)))

    def combined(self, coefficients: Floats) -> Floats:
        """Each student's sum of the predictors times their `coefficients` (predictor, ...); axes (..., student)."""
        by_predictor = coefficients.reshape(len(self), -1)
        total = np.zeros((by_predictor.shape[1], self.numbers.shape[1]))
        for places, rows in self._pieces():
            total += by_predictor[places].T @ rows
        return total.reshape(*coefficients.shape[1:], -1)

    def sums(self, values: Floats) -> Floats:
        """Each predictor's sum over the students of itself times their `values` (student, ...)."""
        found = np.empty((len(self), *values.shape[1:]))
        for places, rows in self._pieces():
            found[places] = rows @ values
        return found

    def _pieces(self) -> Iterator[tuple[Ints, Floats]]:
        """All the predictors as floats, a few at a time, with their places."""
        yield np.flatnonzero(~self.is_indicator), self.numbers
        places = np.flatnonzero(self.is_indicator)
        for start in range(0, len(places), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            yield places[some], self.indicators[some].astype(float)
        for start in range(len(self.is_indicator), len(self), _ROWS_AT_A_TIME):
            places = np.arange(start, min(start + _ROWS_AT_A_TIME, len(self)))
            yield places, self.rows(places)


def power_sums(predictors: Floats, indicates: Bools, values: Floats, powers: tuple[int, ...]) -> Floats:
    """Each power of the predictors times the `values` (student, ...), at little more than the cost of one."""
    sums = np.array([predictors @ values] * len(powers))
    numbers = predictors[~indicates]
    for own, power in zip(sums, powers, strict=True):
        own[~indicates] = reduce(np.multiply, [numbers] * power) @ values
    return sums
