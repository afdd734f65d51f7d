"""A session's executors: how many tasks they get, which groups go to each, and what they keep."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cached_property
from typing import Any, TypeVar

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import functions as sql

from groupscore.common.progress import counted
from groupscore.engine.spark_calls import is_connect, named_jobs, to_arrow
from groupscore.engine.spill import Budget

T = TypeVar("T")

_GROUPS_PER_TASK = 16
_SPARKS_OWN_WIDTH = 200
_MANY_ROWS = 100_000
_BYTES_ON_DRIVER = 2**26
_LEAST_TASKS_OF_A_FIT, _MOST_FITS = 4, 32
_ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_SLOTS: dict[int, list[int]] = {}
"""By the number of tasks, a value that Spark hashes to each. That hash never changes, since bucketed tables need it."""


class Cluster:
    """`room_on_driver` is for kept batches whose passes are too short to be worth a job."""

    def __init__(self, session: Any) -> None:
        self.session, self.room_on_driver = session, Budget(_BYTES_ON_DRIVER)
        self._kept: list[Any] = []

    @property
    def width(self) -> int:
        """The tasks that run at once: the cores, unless spark.sql.shuffle.partitions was set."""
        if self._stated_width:
            return self._stated_width
        # A classic session's count follows its executors as they come.
        return self._counted_cores if is_connect(self.session) else self.session.sparkContext.defaultParallelism

    def tasks_for(self, groups: int) -> int:
        """Whole rounds of the cores. More data makes more rounds, which also makes an elastic cluster grow."""
        width = self.width
        return max(1, min(groups, width * math.ceil(groups / (width * _GROUPS_PER_TASK))))

    def spread(self, frame: Any, tasks: int) -> Any:
        """Deal groups out to tasks in turn. Hashing a few groups would leave some tasks idle."""
        if tasks == 1:
            return frame.repartition(1)
        if tasks not in _SLOTS:
            numbers = self.session.range(64 * tasks, numPartitions=1)
            with named_jobs(self.session, "plan the tasks"):
                hashed = to_arrow(numbers.select(sql.pmod(sql.hash("id"), sql.lit(tasks)), "id"))
            found = dict(zip(*(column.to_pylist() for column in hashed.columns), strict=True))
            _SLOTS[tasks] = [found.get(task, 0) for task in range(tasks)]
        slots = sql.expr(f"array({', '.join(f'{slot}L' for slot in _SLOTS[tasks])})")
        return frame.repartition(tasks, slots[(sql.col("group") % tasks).cast("int")])

    def side_by_side(self, fits: Sequence[Callable[[], T]]) -> list[T]:
        """From enough threads to keep the cores busy. If one fails, the others stop at their next pass."""
        if len(fits) < 2:
            return [fit() for fit in fits]
        abandoned = threading.Event()

        def run(fit: Callable[[], T]) -> T:
            _ABANDONED.set(abandoned)
            return fit()

        threads = ThreadPoolExecutor(min(1 + math.ceil(self.width / _LEAST_TASKS_OF_A_FIT), _MOST_FITS))
        try:
            running = [threads.submit(copy_context().run, run, fit) for fit in fits]
            return [each.result() for each in counted(running, "fits")]
        finally:
            abandoned.set()
            threads.shutdown(wait=False, cancel_futures=True)

    def require_wanted(self) -> None:
        if (abandoned := _ABANDONED.get()) and abandoned.is_set():
            raise CancelledError

    def persist(self, frame: Any) -> Any:
        """Cache the frame where the platform allows it; on serverless compute each pass recomputes it.

        It goes to disk, which the system caches. Under Spark's defaults a full heap has no room to spill the rest.
        """
        with contextlib.suppress(PySparkException):
            self._kept.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame

    def release(self) -> None:
        while self._kept:
            # A session that has died keeps nothing, and this must not hide the error that says why it did.
            with contextlib.suppress(ConnectionError):
                self._kept.pop().unpersist()

    @cached_property
    def _stated_width(self) -> int | None:
        """Serverless compute says `auto`, and grows with the tasks that wait."""
        stated = self.session.conf.get("spark.sql.shuffle.partitions")
        if not stated.isdigit():
            return _SPARKS_OWN_WIDTH
        return None if int(stated) == _SPARKS_OWN_WIDTH else int(stated)

    @cached_property
    def _counted_cores(self) -> int:
        """A range has a partition for each core."""
        last = self.session.range(_MANY_ROWS).select("id", sql.spark_partition_id()).where(f"id = {_MANY_ROWS - 1}")
        with named_jobs(self.session, "count the cores"):
            return int(to_arrow(last).column(1)[0].as_py()) + 1
