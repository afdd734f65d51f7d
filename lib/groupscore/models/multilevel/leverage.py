"""Finds the comparisons that rest on a single unit. Its score is zero for them, so a sandwich misses their error."""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.models.multilevel.nesting import Block

_WHOLE = 1 - 1e-8


def lone_directions(cross_products: Floats, block: Block) -> Floats:
    """The projector onto the combinations of predictors that are zero outside one of the block's units.

    `cross_products` are those of all students' predictors.
    """
    root = np.linalg.inv(np.linalg.cholesky(cross_products)).T
    x, heads, projector = block.x @ root, block.nesting.unit_heads, np.zeros_like(root)
    ends = np.r_[heads[1:], len(x)]
    for unit in np.flatnonzero(np.add.reduceat((x**2).sum(axis=1), heads) > _WHOLE):
        own = x[heads[unit] : ends[unit]]
        shares, directions = np.linalg.eigh(own.T @ own)
        lone = np.linalg.qr(root @ directions[:, shares > _WHOLE])[0]
        projector += lone @ lone.T
    return projector
