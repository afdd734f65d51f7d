"""Runs the replications that the lake lacks, a round at a time, and stores each round in one commit."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.errors import ConvergenceError, InputError
from groupscore.common.progress import counting
from groupscore.engine.local import available_cores
from groupscore.engine.protocol import FINGERPRINT
from groupscore.lake.lake import Lake
from groupscore.planning.laboratory.plan import Condition, Plan

log = logging.getLogger(__name__)

TABLE = "replications"
NUMBERS = ("truth", "estimate", "se", "ci_low", "ci_high")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in (FINGERPRINT, "condition_key")),
        *((name, pa.int32()) for name in ("replication", "position")),
        *((name, pa.string()) for name in ("method", "statistic", "cell", "failure")),
        *((name, pa.float64()) for name in NUMBERS),
    ]
)
_SECONDS_A_ROUND, _FASTEST_GROWTH = 30.0, 8
_MOST_SPLITS = 512

Task = tuple[Condition, int]


def replicate(lake: Lake, plan: Plan) -> list[pa.Table]:
    """The rows of each condition, in order. A stopped run loses one round at most."""
    with lake.writing():
        stored = _stored(lake, plan)
        if not _due(plan, stored):
            return stored
        # Another run may have added some before the lease was ours.
        lake.claim()
        due = _due(plan, _stored(lake, plan))
        total, size = sum(each.replications for each in plan.conditions), available_cores()
        with counting(len(due), "replications") as count:
            while due:
                tasks, due, clock = due[:size], due[size:], time.perf_counter()
                with _quiet():
                    rows = pa.concat_tables(count.each(lake.engine.read(_splits(plan.seed, tasks)).stream()))
                lake.claim()
                lake.engine.write(lake.location(TABLE), rows, _SCHEMA, None)
                log.info("simulate: %d of %d replications", total - len(due), total)
                size = round(size * np.clip(_SECONDS_A_ROUND / (time.perf_counter() - clock), 1, _FASTEST_GROWTH))
        return _stored(lake, plan)


def _stored(lake: Lake, plan: Plan) -> list[pa.Table]:
    keys = list(dict.fromkeys(condition.fingerprint for condition in plan.conditions))
    rows = lake.engine.fetch(lake.location(TABLE), keys) or _SCHEMA.empty_table()
    rows = rows.sort_by([("replication", "ascending"), ("position", "ascending")])
    key, number = pc.field("condition_key"), pc.field("replication")
    return [rows.filter((key == each.fingerprint) & (number <= each.replications)) for each in plan.conditions]


def _due(plan: Plan, stored: list[pa.Table]) -> list[Task]:
    """The conditions take turns, so a stopped study has about as many of each. Equal conditions are run once."""
    due = {
        (number, condition.fingerprint): condition
        for condition, rows in zip(plan.conditions, stored, strict=True)
        for number in set(range(1, condition.replications + 1)) - set(rows["replication"].unique().to_pylist())
    }
    return [(condition, number) for (number, _), condition in sorted(due.items(), key=lambda task: task[0])]


def _splits(seed: int, tasks: Sequence[Task]) -> list[Callable[[], Iterator[pa.Table]]]:
    return [partial(_rows, seed, tasks[at::_MOST_SPLITS]) for at in range(min(len(tasks), _MOST_SPLITS))]


def _rows(seed: int, tasks: Sequence[Task]) -> Iterator[pa.Table]:
    """Conditions share each replication's random numbers, which sharpens their comparison."""
    for condition, number in tasks:
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
        rows: list[dict[str, Any]] = []
        for method, fit in condition.experiment.replicate(seed, random).items():
            try:
                rows += [{"method": method, **vars(found)} for found in fit()]
            except (ConvergenceError, InputError, np.linalg.LinAlgError) as error:
                rows.append({"method": method, "failure": str(error)})
        keys = {FINGERPRINT: condition.fingerprint, "condition_key": condition.fingerprint, "replication": number}
        yield pa.Table.from_pylist([row | keys | {"position": place} for place, row in enumerate(rows)], _SCHEMA)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Thousands of fits would each report their passes and warnings."""
    logger = logging.getLogger("groupscore")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
