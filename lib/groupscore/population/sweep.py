"""Least squares from moment matrices, one predictor at a time."""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats, Ints

_ALIASED = 1e-7


class Sweep:
    """What the predictors taken so far leave of the others, and of their `scores` (predictor, outcome).

    `products` over their `total` weight are the predictors' mean products. The intercept is first, and taken at once.
    """

    def __init__(self, products: Floats, scores: Floats, total: float = 1.0) -> None:
        # The products are large, and so are not copied.
        self._products, self._total, self._factor = products, total, np.zeros((len(products), 0))
        self.scores, self.explained = scores, np.zeros((scores.shape[1], scores.shape[1]))
        means, squares = products[0] / total, np.diag(products) / total
        self.variances = np.maximum(squares - means**2, _ALIASED * squares)
        self._add(means[:, None], scores[:1])

    @property
    def rank(self) -> int:
        return self._factor.shape[1]

    def left(self, places: Ints) -> Floats:
        """The covariance that is left of these predictors."""
        factor = self._factor[places]
        return self._products[places[:, None], places] / self._total - factor @ factor.T

    def independent(self, places: Ints, least_shares: Floats | float = _ALIASED) -> Ints:
        """Those of which at least this share of the variance is left, each after the ones before it."""
        left, least, kept = self.left(places), least_shares * self.variances[places], []
        factor = np.zeros_like(left)
        for index in range(len(places)):
            column = left[index] - factor[:index, index] @ factor[:index]
            if column[index] > least[index]:
                factor[index] = column / np.sqrt(column[index])
                kept.append(index)
        return places[kept]

    def take(self, places: Ints) -> None:
        places = self.independent(places)
        inverse_root = np.linalg.inv(np.linalg.cholesky(self.left(places)))
        products = self._products[places].T / self._total - self._factor @ self._factor[places].T
        self._add(products @ inverse_root.T, inverse_root @ self.scores[places])

    def take_directions(self, directions: Floats) -> None:
        """Take combinations (predictor, direction) that are orthonormal, and orthogonal to all that was taken."""
        self._add(self._products @ directions / self._total, directions.T @ self.scores)

    def _add(self, products: Floats, coefficients: Floats) -> None:
        self._factor = np.hstack([self._factor, products])
        self.scores = self.scores - products @ coefficients
        self.explained = self.explained + coefficients.T @ coefficients
