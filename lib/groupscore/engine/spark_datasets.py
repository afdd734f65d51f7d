"""A dataset on Spark: a frame of pickles, and the steps still to be applied to them.

Consecutive steps fuse into one Arrow UDF, with their parameters in the closure.
"""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from groupscore.common.batches import Sums, total_of
from groupscore.common.progress import count_pass
from groupscore.engine.protocol import Dataset
from groupscore.engine.spark_calls import named_jobs, to_arrow
from groupscore.engine.spark_cluster import Cluster
from groupscore.engine.spark_errors import outliving_erasure, worker_errors
from groupscore.engine.spark_pickles import SMALL_ROW_BYTES, as_blob, as_rows, mapped, rows_of, unpickled
from groupscore.engine.tables import conform

T = TypeVar("T")
U = TypeVar("U")
Steps = Callable[[Iterator[tuple[int, Any]]], Iterable[Any]]

_SUMS_ON_DRIVER = 8
_RESULT_LIMIT = "spark.driver.maxResultSize"


def _batches(rows: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    return (batch for _, batch in rows)


@dataclass
class _Kept:
    """What the passes over a kept frame have shown. A job can take longer to launch than its sums take to work out.

    `job_seconds` is the last job from start to end, and `work_seconds` what the last pass took, or would have taken, on
    one core. `on_driver` has each task's batches.
    """

    jobs: int = 0
    size: int = 0
    job_seconds: float = 0
    work_seconds: float = 0
    on_driver: list[list[Any]] = field(default_factory=list)

    @property
    def is_quicker_on_driver(self) -> bool:
        """The first job also made the batches, so only the second tells."""
        return self.jobs > 1 and self.work_seconds < self.job_seconds


class SparkDataset(Dataset[T]):
    def __init__(
        self, cluster: Cluster, frame: Any, tasks: int, steps: Steps = _batches, kept: _Kept | None = None
    ) -> None:
        self._cluster, self._frame, self._tasks, self._steps, self._kept = cluster, frame, tasks, steps, kept

    @classmethod
    def numbered(cls, cluster: Cluster, tasks: int) -> SparkDataset[int]:
        """Each task's number as its one batch, with no shuffle."""
        frame = cluster.session.range(tasks, numPartitions=tasks)
        frame = frame.select(sql.col("id").alias("group"), sql.lit(bytearray(as_blob(None))).alias("batch"))
        return SparkDataset(cluster, frame, tasks, lambda rows: (task for task, _ in rows))

    @classmethod
    def grouped(cls, cluster: Cluster, frame: Any, groups: int) -> SparkDataset[list[Any]]:
        """The pickles of each group, brought together."""

        def together(rows: Iterator[tuple[int, Any]]) -> Iterator[list[Any]]:
            return (list(_batches(pieces)) for _, pieces in groupby(rows, itemgetter(0)))

        tasks = cluster.tasks_for(groups)
        return SparkDataset(cluster, cluster.spread(frame, tasks).sortWithinPartitions("group"), tasks, together)

    def expand(self, function: Callable[[T], Iterable[U]]) -> SparkDataset[U]:
        steps = self._steps

        def expanded(rows: Iterator[tuple[int, Any]]) -> Iterable[U]:
            return chain.from_iterable(map(function, steps(rows)))

        return SparkDataset(self._cluster, self._frame, self._tasks, expanded, self._kept)

    def sum(self, function: Callable[[T], Sums]) -> Sums:
        count_pass()
        if self._kept and self._kept.is_quicker_on_driver and self._is_on_driver(self._kept):
            return self._sum_on_driver(self._kept, function)
        return self.sum_of_tasks(lambda batches: total_of(map(function, batches)))

    def sum_of_tasks(self, function: Callable[[Iterable[T]], Sums], step: str | None = None) -> Sums:
        """One job, in which the function has all of a task's batches."""
        steps, begun = self._steps, time.perf_counter()

        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[Sums]:
            sizes, start = list[int](), time.process_time()
            sums = function(steps(unpickled(rows_of(batches), sizes)))
            yield {"sums": sums, "size": sum(sizes), "seconds": time.process_time() - start}

        try:
            found = self._in_a_tree(task, _SUMS_ON_DRIVER, step)
        except Exception as error:
            # The information of a large bank of items is hundreds of megabytes. The driver may have room for just one.
            if _RESULT_LIMIT not in str(error):
                raise
            found = self._in_a_tree(task, 1, step)
        if kept := self._kept:
            kept.jobs, kept.size = kept.jobs + 1, found.get("size", 0)
            kept.job_seconds, kept.work_seconds = time.perf_counter() - begun, found.get("seconds", 0)
        return dict(found.get("sums", {}))

    def keep(self) -> SparkDataset[T]:
        return SparkDataset(self._cluster, self._cluster.persist(self._pickled()), self._tasks, kept=_Kept())

    def regroup(self, split: Callable[[T], Iterable[tuple[int, U]]], groups: int) -> SparkDataset[list[U]]:
        pieces = self._through(lambda batch: (as_rows(*piece) for piece in split(batch)))
        return self.grouped(self._cluster, pieces, groups)

    def union(self, other: Dataset[T]) -> SparkDataset[T]:
        assert isinstance(other, SparkDataset)
        return SparkDataset(self._cluster, self._pickled().union(other._pickled()), self._tasks + other._tasks)

    def stream(self) -> Iterator[T]:
        def begun() -> Iterator[Any]:
            rows = self._pickled().select("*").toLocalIterator()
            return chain(list(islice(rows, 1)), rows)

        with named_jobs(self._cluster.session), worker_errors():
            yield from _batches(unpickled(outliving_erasure(begun, "The lake")))

    def as_rows(self, schema: pa.Schema) -> Any:
        """A dataset of tables as an ordinary DataFrame."""
        return self._through(lambda table: conform(table, schema).to_batches(), schema=from_arrow_schema(schema))

    def _in_a_tree(
        self, task: Callable[[Iterator[pa.RecordBatch]], Iterable[Sums]], most: int, step: str | None
    ) -> Sums:
        """The total of the tasks' sums, which the executors add up until at `most` so many are left."""
        frame, tasks = self._frame, self._tasks
        while tasks > most:
            tasks = math.isqrt(tasks)
            frame, task = _answers(frame, task, None).repartition(tasks), _added
        return total_of(self._collected(_answers(frame, task), step))

    def _is_on_driver(self, kept: _Kept) -> bool:
        """Bring the batches here, if they are not yet and there is room."""
        room = self._cluster.room_on_driver
        if not kept.on_driver and room.claim(kept.size):
            weakref.finalize(kept, room.give_back, [kept.size])
            by_task = _answers(self._frame, lambda batches: [list(unpickled(rows_of(batches)))])
            kept.on_driver = list(self._collected(by_task, "bring a few batches to the driver"))
        return bool(kept.on_driver)

    def _sum_on_driver(self, kept: _Kept, function: Callable[[T], Sums]) -> Sums:
        """Task by task, so that the sums are added in a job's order."""
        self._cluster.require_wanted()
        begun = time.perf_counter()
        sums = total_of(total_of(map(function, self._steps(iter(rows)))) for rows in kept.on_driver)
        kept.work_seconds = time.perf_counter() - begun
        return sums

    def _collected(self, frame: Any, step: str | None) -> Iterator[Any]:
        self._cluster.require_wanted()
        with named_jobs(self._cluster.session, step), worker_errors():
            rows = outliving_erasure(lambda: to_arrow(frame.select("*")), "The lake")
        return _batches(unpickled(rows_of(rows.to_batches())))

    def _pickled(self) -> Any:
        if self._steps is _batches:
            return self._frame
        return self._through(lambda batch: [as_rows(0, batch, SMALL_ROW_BYTES)])

    def _through(self, finish: Callable[[T], Iterable[pa.RecordBatch]], **schema: Any) -> Any:
        """The frame of the rows that `finish` makes of each batch."""
        steps = self._steps

        def task(batches: Iterator[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
            return chain.from_iterable(map(finish, steps(unpickled(rows_of(batches)))))

        return mapped(self._frame, task, **schema)


def _answers(
    frame: Any, task: Callable[[Iterator[pa.RecordBatch]], Iterable[Any]], row_bytes: int | None = SMALL_ROW_BYTES
) -> Any:
    """What each task gives once it has read its batches. Rows that are to be shuffled must not be cut."""

    def pickled(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (as_rows(0, answer, row_bytes) for answer in task(batches))

    return mapped(frame, pickled, answers_at_the_end=True)


def _added(batches: Iterator[pa.RecordBatch]) -> Iterator[Sums]:
    yield total_of(_batches(unpickled(rows_of(batches))))
