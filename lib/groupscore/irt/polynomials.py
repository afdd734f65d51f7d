"""Polynomials orthonormal under distributions on a grid."""

import numpy as np

from groupscore.common.arrays import Floats

DEGREE = 4
_MOST_ON_A_NODE = 0.75
"""With more of its mass on one node, a density's higher polynomials are lost in single precision's rounding."""


def weighted_polynomials(density: Floats, nodes: Floats, highest: int = DEGREE) -> Floats:
    """Each density's mass times its polynomials, from (node, density) to (density, node, degree)."""
    return np.ascontiguousarray(polynomials_by_degree(density / density.sum(axis=0), nodes, highest).T)


def polynomials_by_degree(masses: Floats, nodes: Floats, highest: int) -> Floats:
    """The same of masses that sum to 1, in their own precision, with axes (degree, node, density)."""
    if masses.dtype == np.float32 and masses.max(initial=0) > _MOST_ON_A_NODE:
        return polynomials_by_degree(masses / masses.sum(axis=0, dtype=float), nodes, highest).astype(np.float32)
    root, nodes = np.sqrt(masses), nodes.astype(masses.dtype)
    functions = np.empty((highest + 1, *masses.shape), masses.dtype)
    functions[0], length = root, 0
    for degree in range(1, highest + 1):
        following, last = functions[degree], functions[degree - 1]
        np.multiply(last, nodes[:, None], out=following)
        if degree > 1:
            following -= length * functions[degree - 2]
        following -= np.einsum("qs,qs->s", following, last) * last
        length = np.sqrt(np.einsum("qs,qs->s", following, following))
        following /= length
    functions *= root
    return functions
