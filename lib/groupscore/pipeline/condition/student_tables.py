"""Draws as the lake's `plausible_values` and `posteriors`: a row for each student, with every set's columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Floats
from groupscore.engine.protocol import FINGERPRINT, PART, Dataset
from groupscore.engine.tables import joined, matrix_column, whole, with_columns
from groupscore.lake import schemas
from groupscore.lake.ingested import Ingested
from groupscore.pipeline.condition.checks import with_evidence
from groupscore.pipeline.condition.skipped import scores_from
from groupscore.population.plausible_values import Draws
from groupscore.study.scale_table import ScaleTable
from groupscore.tabulation.refitted_errors import KIND, as_stored

DrawnSets = Sequence[tuple[ScaleTable, Dataset[Draws] | None]]
"""Each set's constants and draws. The first, of the subscales, decides who has a row."""


def write_draws(ingested: Ingested, sets: DrawnSets, multipliers: Floats, fingerprints: list[str]) -> None:
    """`multipliers` are those of the replicates, if the models were refitted in them."""
    scores = [name for scales, _ in sets for name in scales.scores]
    refits = [pa.field(schemas.column_for(KIND, name), schemas.NUMBERS) for name in scores if len(multipliers)]
    evidence = schemas.evidence_fields(name for scales, _ in sets for name in scales.subscales)
    schema = pa.schema([*schemas.score_table(scores, schemas.DRAWS), *refits, *evidence])
    values = _rows(ingested, sets, partial(_plausible_values, multipliers))
    ingested.lake.write_stamped("plausible_values", values, schema, fingerprints)
    posteriors = _rows(ingested, sets, _posteriors)
    ingested.lake.write_stamped("posteriors", posteriors, schemas.posterior_table(scores), fingerprints)


def _rows(ingested: Ingested, sets: DrawnSets, as_table: Callable[[ScaleTable, Draws], pa.Table]) -> Dataset[pa.Table]:
    drawn = [(scales, draws) for scales, draws in sets if draws is not None]
    if len(drawn) == 1:
        return drawn[0][1].map(partial(as_table, drawn[0][0]))
    places = {part: place for place, (part,) in enumerate(ingested.groups())}

    def piece(number: int, scales: ScaleTable, draws: Draws) -> tuple[int, tuple[int, pa.Table]]:
        return places[draws.tag[0]], (number, as_table(scales, draws))

    pieces = [draws.map(partial(piece, number, scales)) for number, (scales, draws) in enumerate(drawn)]
    together = reduce(lambda left, right: left.union(right), pieces)
    return together.regroup(lambda each: [each], len(places)).expand(_side_by_side)


def _side_by_side(pieces: list[tuple[int, pa.Table]]) -> list[pa.Table]:
    """One part's students. A set whose model failed for some of them leaves them its columns empty."""
    numbers = sorted({number for number, _ in pieces})
    if numbers[0] != 0:
        return []
    first, *others = (joined([table for own, table in pieces if own == number]) for number in numbers)
    first = first.sort_by(schemas.KEY)
    for other in others:
        rows = pc.index_in(first[schemas.KEY], whole(other[schemas.KEY]))
        own = other.drop_columns([FINGERPRINT, PART, schemas.KEY]).take(rows)
        first = with_columns(first, dict(zip(own.column_names, own.columns, strict=True)))
    return [first]


def reported_values(scales: ScaleTable, theta: Floats) -> Floats:
    """Axes (student, score, draw), from (student, subscale, draw)."""
    offsets, slopes = scales.linear_map()
    return offsets[:, None] + scores_from(slopes, theta)


def reported_moments(scales: ScaleTable, draws: Draws) -> tuple[Floats, Floats]:
    """The posterior means and SDs, with axes (student, score)."""
    offsets, slopes = scales.linear_map()
    variances = ((slopes @ np.nan_to_num(draws.covariance)) * slopes).sum(axis=2)
    mean = offsets + scores_from(slopes, draws.mean)
    return mean, np.where(np.isnan(mean), np.nan, np.sqrt(np.maximum(variances, 0)))


def _plausible_values(multipliers: Floats, scales: ScaleTable, draws: Draws) -> pa.Table:
    theta = {"score": draws.values}
    if draws.refitted is not None:
        theta[KIND] = as_stored(draws.refitted, multipliers)
    table = _table(draws, scales, {kind: reported_values(scales, values) for kind, values in theta.items()})
    return with_evidence(table, scales, draws)


def _posteriors(scales: ScaleTable, draws: Draws) -> pa.Table:
    mean, sd = reported_moments(scales, draws)
    return _table(draws, scales, {"mean": mean, "sd": sd})


def _table(draws: Draws, scales: ScaleTable, by_kind: dict[str, Floats]) -> pa.Table:
    """The students' keys, and a column for each kind and score, from axes (student, score) and perhaps the draw."""
    (part, fingerprint), count = draws.tag, len(draws.keys)
    columns = {
        FINGERPRINT: pa.repeat(fingerprint, count),
        PART: np.full(count, part),
        schemas.KEY: draws.keys.view(np.int64),
    }
    for kind, values in by_kind.items():
        for name, own in zip(scales.scores, values.swapaxes(0, 1), strict=True):
            column = matrix_column(own) if own.ndim == 2 else pa.array(own)
            columns[schemas.column_for(kind, name)] = pa.nulls(count, column.type) if np.isnan(own).all() else column
    return pa.table(columns)
