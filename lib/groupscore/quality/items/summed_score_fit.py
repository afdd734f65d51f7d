"""S-X2 (Orlando and Thissen, 2000; Kang and Chen, 2008), added up over the sections that hold an item.

A test is the items of one subscale in one section, and its students are those with a score on them all. A row of
weighted students counts as Kish's effective number of them.

Schools that differ on an item move its residuals at all totals together. So under a clustered design the replicates
give the covariance of the residuals' level, slope and curve over each test's totals, and the test is corrected by it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from operator import add as plus

import numpy as np
from scipy.special import chdtrc

from groupscore.common.arrays import Floats, group_sums
from groupscore.common.batches import Sums, add
from groupscore.irt.models import MODELS
from groupscore.irt.summed_scores import rest_score_probabilities
from groupscore.quality.items.design_effects import rao_scott, weight_moves
from groupscore.quality.items.moments import inverse_of, ratio
from groupscore.quality.items.posteriors import Grid, ItemModel
from groupscore.quality.items.sections import Sections
from groupscore.quality.items.sheets import Sheet
from groupscore.survey.variance import Replication

_LEAST_EXPECTED, _TRENDS = 1.0, 3
Row = list[float]
"""The sum of squared weights, and then the observed and the expected weight of each category."""


def summed_score_sums(model: ItemModel, sections: Sections, design: Replication | None, sheet: Sheet) -> Sums:
    """`tables`, by test and cell: the weights by (total, item, category), and the squared weights by total.

    `moves`, by test and reported cell: those of the weights by total, and of the scores by (item, trend).
    """
    sums: Sums = {"tables": {}, "moves": {}}
    if model.versions:
        # A total means something else under each group's parameters, so there is no test of several groups at once.
        return sums
    size = model.items.categories
    for section, whole in sections.split(sheet):
        subscale_of_column, tops = model.subscale_of_item[whole.items], model.items.max_score[whole.items]
        for cell, part in whole.by_cell(model.grouping):
            scores = np.ascontiguousarray(part.whole_scores().T)
            moves = weight_moves(design, part.students) if design else None
            for subscale in np.unique(subscale_of_column).tolist():
                own = subscale_of_column == subscale
                given, weight, own_moves = scores[own], part.students.weight, moves
                count, totals, complete = len(given), int(tops[own].sum()) + 1, ~np.isnan(given).any(axis=0)
                if not complete.any():
                    continue
                if not complete.all():
                    given, weight = given[:, complete], weight[complete]
                    own_moves = None if moves is None else moves[complete]
                total = given.sum(axis=0).astype(int)
                place = given.astype(int) + size * (total * count + np.arange(count)[:, None])
                counts = np.bincount(place.ravel(), np.tile(weight, count), totals * count * size)
                found = {
                    "counts": counts.reshape(totals, count, size),
                    "squares": np.bincount(total, weight**2, totals),
                }
                add(sums["tables"], {(section, subscale): {cell: found}})
                if own_moves is not None:
                    trends = given[:, None] * _trends(totals).take(total, 1)
                    moved = {
                        "scores": (trends.reshape(-1, len(total)) @ own_moves).reshape(count, _TRENDS, -1),
                        "weights": group_sums(total, totals, own_moves),
                    }
                    add(sums["moves"], {(section, subscale): {0 if model.grouping else cell: moved}})
    return sums


def summed_score_fit(
    grid: Grid, sections: Sections, sums: Sums, groups: Sequence[Sequence[int]], design: Replication | None
) -> dict[str, Floats]:
    """For groups of cells, with axes (group, item). `misfit` is Cohen's w, less what chance alone would give."""
    model, all_curves = grid.model, grid.curves
    fitted = model.fitted[: model.item_of_version.max() + 1]
    residuals = defaultdict(list)
    found = np.zeros((3, len(groups), len(fitted)))
    group_of = {cell: index for index, cells in enumerate(groups) for cell in cells}
    for (section, subscale), by_cell in sorted(sums["tables"].items()):
        items = sections.items[section]
        items = items[model.subscale_of_item[items] == subscale]
        curves, tops, cells = all_curves[items], model.items.max_score[items], sorted(by_cell)
        prior = np.exp(grid.log_prior[subscale][:, model.population_of(np.array(cells))])
        counts, squares = (np.array([by_cell[cell][name] for cell in cells]) for name in ("counts", "squares"))
        weight, members = counts[:, :, 0].sum(axis=2), _members(group_of, cells)
        for place, rest in enumerate(rest_score_probabilities(curves, tops)):
            top = int(tops[place])
            joint = np.zeros((*weight.shape, top + 1))
            for score in range(top + 1):
                joint[:, score : score + len(rest), score] = ((rest * curves[place, score]) @ prior).T
            expected = joint * (weight / np.maximum(joint.sum(axis=2), 1e-300))[..., None]
            table = np.concatenate([squares[..., None], counts[:, :, place, : top + 1], expected], axis=2)
            for group, own in members.items():
                pooled = table[own].sum(axis=0)
                found[:, group, items[place]] += (test := _pearson(pooled, top))
                if design and test[1]:
                    moved = sums["moves"][section, subscale][0 if model.grouping else cells[own[0]]]
                    trends = _standardised(pooled, top, moved["scores"][place], moved["weights"], test[1])
                    residuals[group, items[place]].append(trends)
    statistic, cells_free, students = found
    df = np.where(cells_free > fitted, cells_free - fitted, np.nan)
    statistic = np.where(cells_free > 0, statistic, np.nan)
    p, effect = chdtrc(df, statistic), np.where(np.isnan(df), np.nan, 1.0)
    for (group, item), tests in residuals.items():
        kind, at = MODELS[model.items.models[item]], (group, item)
        moves, directions = _unfitted(tests, min(fitted[item], 1 + kind.free_slope + kind.has_guessing))
        if design and directions > 0 and df[at] > 0:
            p[at], effect[at] = rao_scott(design, statistic[at], df[at], moves, directions)
    misfit = np.sqrt(ratio(np.maximum(statistic - df * effect, 0), students))
    return {"s_x2": statistic, "df": df, "deff": effect, "p": p, "misfit": misfit}


@cache
def _trends(totals: int) -> Floats:
    """A level, a slope and a curve over the totals."""
    return np.linspace(-1, 1, totals) ** np.arange(_TRENDS)[:, None]


def _standardised(table: Floats, top: int, of_scores: Floats, of_weights: Floats, free: int) -> tuple[Floats, Floats]:
    """One test's trends of residuals, made independent with variance 1 among independent students.

    It gives their moves, and how each responds to a level, a slope and a curve in the item's true residuals.
    """
    expected, trends, scores = table[:, top + 2 :], _trends(len(table)), np.arange(top + 1)
    mean, square = (expected @ scores**power * inverse_of(expected.sum(axis=1)) for power in (1, 2))
    covariance = (trends * table[:, 0] * (square - mean**2)) @ trends.T
    values, vectors = np.linalg.eigh(covariance[:free, :free])
    kept = values > 1e-9 * values[-1]
    whitening = (vectors[:, kept] / np.sqrt(values[kept])).T
    return whitening @ (of_scores - (trends * mean) @ of_weights)[:free], whitening @ covariance[:free]


def _unfitted(tests: list[tuple[Floats, Floats]], fitted: int) -> tuple[Floats, int]:
    """The moves of all tests, less the trends that the item's own parameters took up, and the directions left."""
    moves, responses = (np.vstack(each) for each in zip(*tests, strict=True))
    taken = np.linalg.qr(responses[:, :fitted]).Q
    return moves - taken @ (taken.T @ moves), len(moves) - taken.shape[1]


def _members(group_of: Mapping[int, int], cells: list[int]) -> dict[int, list[int]]:
    members = defaultdict(list)
    for place, cell in enumerate(cells):
        members[group_of[cell]].append(place)
    return members


def _pearson(table: Floats, top: int) -> tuple[float, int, float]:
    """The statistic, the free cells and the effective students of one item's rows, once thin ones are merged."""
    inner = table[1:-1]
    if len(inner) > 2 * top - 1 > 1:
        # Near either end some categories cannot occur, so those totals join the first at which all can.
        inner = np.add.reduceat(inner, [0, *range(top, len(inner) - top + 1)])
    rows: list[Row] = []
    waiting = [0.0] * table.shape[1]
    for row in inner.tolist():
        waiting = list(map(plus, waiting, row))
        if _can_be_cut(waiting, top):
            rows.append(waiting)
            waiting = [0.0] * len(row)
    if rows:
        rows[-1] = list(map(plus, rows[-1], waiting))
    statistic, free, students = 0.0, 0, 0.0
    for squares, *cells in rows:
        observed, expected = cells[: top + 1], cells[top + 1 :]
        scale = sum(observed) / squares
        while len(expected) > 2 and min(expected) * scale < _LEAST_EXPECTED:
            thin = expected.index(min(expected))
            # A thin category joins the thinner of its neighbours.
            joins_lower = thin == len(expected) - 1 or (thin > 0 and expected[thin - 1] <= expected[thin + 1])
            left = thin - 1 if joins_lower else thin
            observed[left : left + 2], expected[left : left + 2] = [
                [sum(each[left : left + 2])] for each in (observed, expected)
            ]
        statistic += scale * sum((seen - mean) ** 2 / mean for seen, mean in zip(observed, expected, strict=True))
        free, students = free + len(expected) - 1, students + scale * sum(observed)
    return statistic, free, students


def _can_be_cut(row: Row, top: int) -> bool:
    """Whether the categories fall into two runs that each expect enough."""
    weight = sum(row[top + 2 :])
    least = _LEAST_EXPECTED * row[0] / weight if weight else 1
    return any(least <= below <= weight - least for below in accumulate(row[top + 2 : -1]))
