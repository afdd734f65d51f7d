"""A conditioning model fitted again under each replicate weight."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums
from groupscore.common.errors import ConvergenceError
from groupscore.population.blocks import Block
from groupscore.population.likelihood import ItemSplines
from groupscore.population.methods import DEFAULT
from groupscore.population.regression import RegressionFit, iterate
from groupscore.population.updates import Problem

log = logging.getLogger(__name__)

TIGHTENING = 0.2
"""A replicate moves the model by a fraction of a standard error, which the usual tolerance would blur."""


@dataclass(frozen=True)
class Refit:
    """`coefficients` has axes (predictor, subscale)."""

    splines: ItemSplines
    coefficients: Floats
    covariance: Floats


def refit_in_replicates(problem: Problem, fit: RegressionFit, splines: Sequence[ItemSplines]) -> list[Refit]:
    """The default method's fit under the full weight and then each replicate, given the items of each.

    The predictors and their components stay as they are.
    """
    if not splines:
        return []
    problem = replace(problem, tolerance=problem.tolerance * TIGHTENING, max_passes=None, quiet=True)
    totals = problem.blocks.sum(_totals)["totals"]
    fits = [base := iterate(replace(problem, splines=splines[0]), fit.coefficients, fit.covariance, DEFAULT)]
    for replicate, (own, total) in enumerate(zip(splines[1:], totals, strict=True)):
        log.debug("condition: replicate %d of %d", replicate + 1, len(totals))
        # A replicate that drops all of these students has no use for their model.
        blocks = problem.blocks.map(partial(_reweighted, replicate, problem.moments["weight"] / (total or 1)))
        again = replace(problem, blocks=blocks, splines=own)
        try:
            fits.append(iterate(again, base.coefficients, base.covariance, DEFAULT) if total else base)
        except ConvergenceError as error:
            raise ConvergenceError(f"In replicate {replicate + 1}: {error}") from None
    matrix = problem.basis.matrix
    return [Refit(own, matrix @ each.coefficients, each.covariance) for own, each in zip(splines, fits, strict=True)]


def _totals(block: Block) -> Sums:
    assert block.replicates is not None
    return {"totals": block.replicates.sum(axis=0)}


def _reweighted(replicate: int, factor: float, block: Block) -> Block:
    assert block.replicates is not None
    return replace(block, weight=block.replicates[:, replicate] * factor)
