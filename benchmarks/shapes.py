"""Whole runs on shapes of data unlike the standard sample, to find what is slow for its size."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from benchmarks.operational import fresh_run, stages
from benchmarks.samples import STANDARD, write_sample


def _own_items(table, assessment):
    """Each student keeps 30 items of their own, as in an adaptive test."""
    order = np.random.default_rng(1).random(assessment.scores.shape).argsort(axis=1)
    scores = {
        str(name): pa.array(column, mask=hidden)
        for name, column, hidden in zip(assessment.items.names, assessment.scores.T, (order >= 30).T, strict=True)
    }
    return pa.table(assessment.students | scores)


_BANK = "2,000 items, 30 each"
_FEW = replace(STANDARD, questions=6)
_MANY_CELLS = {
    "tables": [{"score": "composite", "by": ["state", "sex", f"question{n}", "group"]} for n in (1, 2, 3, 4)]
}
SHAPES = {
    "500 students": (replace(_FEW, items=40, blocks=4, subscales=2), {"sizes": [500], "supply_replicates": False}),
    _BANK: (replace(_FEW, items=2000, blocks=133, subscales=1), {"sizes": [30_000]}),
    "no two with the same items": (
        replace(_FEW, items=400, blocks=2, subscales=1),
        {"sizes": [30_000], "change": _own_items},
    ),
    "1,500 contrasts on 3,000": (replace(_FEW, questions=500), {"sizes": [3_000]}),
    "10 subscales": (replace(_FEW, subscales=10), {"sizes": [30_000]}),
    "one state with half": (_FEW, {"sizes": [40_000] + [2_000] * 20, "settings": {"conditioning": {"main": ["sex"]}}}),
    "6,400 cells": (replace(_FEW, subscales=1, students=100_000), {"settings": _MANY_CELLS}),
}


def _run(bench, name, engine, cores):
    plan, options = SHAPES[name]
    timed = fresh_run(write_sample(bench.folder / f"shape{list(SHAPES).index(name)}", plan, **options), engine, cores)
    return timed["seconds"], f"{stages(timed)}; {timed['peak_mb']:.0f} MB"


def _shapes(bench, engine, cores):
    for name in SHAPES:
        seconds, detail = _run(bench, name, engine, cores)
        bench.line(f"{name}, {engine}", f"{seconds:.1f} s ({detail})")


def item_bank(bench):
    seconds, detail = _run(bench, _BANK, "local", 1)
    bench.units(_BANK, seconds, 5, detail)


def shapes(bench):
    _shapes(bench, "local", 1)


def spark_shapes(bench):
    _shapes(bench, "spark", 2)
