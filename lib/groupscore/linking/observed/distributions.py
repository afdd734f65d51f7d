"""Equating that matches whole distributions: directly, chained through the anchor, or by frequency estimation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError
from groupscore.linking.equipercentile import proportions
from groupscore.linking.observed.continuous import Continuous, Gaussian, Match, Uniform, centred
from groupscore.linking.observed.counts import Equating, Influence, Layout, Margin, margin_of

_MOST_BORROWED = 0.1
_ROLES = ("source", "target", "anchor_source", "anchor_target")


@dataclass(frozen=True)
class Kernel:
    """`bandwidth` is in score steps; with none, each distribution gets its own."""

    gaussian: bool
    bandwidth: float | None = None

    def __call__(self, counts: Floats) -> Continuous:
        shares = proportions(counts)
        if not self.gaussian:
            return Uniform(shares)
        return Gaussian(shares, self.bandwidth) if self.bandwidth else Gaussian.fitted(shares)


def direct(tables: list[Floats], layout: Layout, kernel: Kernel) -> Equating:
    source, target = sides = [kernel(margin_of(tables, margin)) for margin in layout.totals]
    match = Match.of(source, target, np.arange(len(layout.source)))
    gradients = dict(zip(layout.totals, (match.by_source, match.by_target), strict=True))
    return _in_target_units(layout, match, _through_margins(tables, gradients), sides)


def chained(tables: list[Floats], layout: Layout, kernel: Kernel) -> Equating:
    """Source to anchor in the source's group, then anchor to target in the target's."""
    margins = [(0, 0), (1, 0), (0, 1), (1, 1)]
    source, target, source_anchor, target_anchor = sides = [kernel(margin_of(tables, margin)) for margin in margins]
    first = Match.of(source, source_anchor, np.arange(len(layout.source)))
    second = Match.of(target_anchor, target, first.points)
    onward = second.by_point[:, None]
    gradients = onward * first.by_source, second.by_target, onward * first.by_target, second.by_source
    return _in_target_units(layout, second, _through_margins(tables, dict(zip(margins, gradients, strict=True))), sides)


def frequency_estimation(tables: list[Floats], layout: Layout, kernel: Kernel, weight: float) -> Equating:
    """Both forms' distributions in a population of which the source's group is `weight`."""
    group_shares = weight, 1 - weight
    anchors = [proportions(table.sum(axis=0)) for table in tables]
    mixed = group_shares[0] * anchors[0] + group_shares[1] * anchors[1]
    forms = [_Reweighted(table, mixed, name) for table, name in zip(tables, layout.names, strict=True)]
    source, target = sides = [kernel(form.given_anchor @ mixed) for form in forms]
    match = Match.of(source, target, np.arange(len(layout.source)))
    by_total = match.by_source, match.by_target
    by_anchor = [gradient @ form.given_anchor for gradient, form in zip(by_total, forms, strict=True)]
    by_mixture = [centred(by_anchor[0] + by_anchor[1], own) for own in anchors]

    def influence(table: int, rows: Ints, columns: Ints) -> Floats:
        within = (by_total[table][:, rows] - by_anchor[table][:, columns]) * forms[table].factor[columns]
        return within + by_mixture[table][:, columns] * group_shares[table] / tables[table].sum()

    return _in_target_units(layout, match, influence, sides)


class _Reweighted:
    """A form's distribution at each anchor score. A score that nobody in its group has borrows from the nearest."""

    def __init__(self, table: Floats, wanted: Floats, name: str) -> None:
        counts = table.sum(axis=0)
        seen = counts > 1e-100 * counts.sum()
        if wanted[~seen].sum() > _MOST_BORROWED:
            raise InputError(
                f"{wanted[~seen].sum():.0%} of the synthetic population has anchor scores that nobody who took form "
                f"{name} has. Use a chained or a linear method."
            )
        occupied = np.flatnonzero(seen)
        nearest = occupied[np.abs(np.arange(len(counts))[:, None] - occupied).argmin(axis=1)]
        self.given_anchor = table[:, nearest] / counts[nearest]
        self.factor = np.bincount(nearest, wanted, len(counts)) / np.where(seen, counts, np.inf)


def _through_margins(tables: list[Floats], gradients: dict[Margin, Floats]) -> Influence:
    by_counts = {margin: (gradient / tables[margin[0]].sum()).T.copy() for margin, gradient in gradients.items()}

    def influence(table: int, *cells: Ints) -> Floats:
        own = [by_count[cells[axis]] for (each, axis), by_count in by_counts.items() if each == table]
        return sum(own[1:], own[0]).T

    return influence


def _in_target_units(layout: Layout, match: Match, influence: Influence, sides: list[Continuous]) -> Equating:
    step = layout.target.step
    bandwidths = {
        f"bandwidth_{role}": side.bandwidth
        for role, side in zip(_ROLES, sides, strict=False)
        if isinstance(side, Gaussian)
    }
    return Equating(
        layout.target.low + step * match.points,
        lambda table, rows, columns: step * influence(table, rows, columns),
        facts=bandwidths,
        rank_slope=step * match.by_rank,
    )
