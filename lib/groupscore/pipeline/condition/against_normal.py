"""The `against_normal` column of `population_models`: each model's scores beside the plain normal model's."""

from __future__ import annotations

from functools import partial

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.common.batches import Batches, Sums
from groupscore.pipeline.condition.skipped import scores_from
from groupscore.population.against_normal import score_sums, stored
from groupscore.population.model import Measurement
from groupscore.population.plausible_values import Draws
from groupscore.study.scale_table import ScaleTable


def against_normal(draws: Batches[Draws], scales: ScaleTable, measurement: Measurement) -> dict[str, list[float]]:
    """By the fingerprint of each model that has a shape."""
    offsets, slopes = scales.linear_map()
    unit = np.abs(slopes) @ measurement.unit
    sums = draws.sum(partial(_sums, slopes / unit[:, None], measurement.origin))
    return {model: stored(each, offsets + slopes @ measurement.origin, unit) for model, each in sums.items()}


def _sums(slopes: Floats, origin: Floats, draws: Draws) -> Sums:
    if draws.compared is None or draws.compared_weight is None:
        return {}
    scores = scores_from(slopes, draws.compared - origin[:, None, None])
    return {draws.tag[1]: score_sums(draws.compared_weight, scores)}
