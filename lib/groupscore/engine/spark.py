"""The Spark engine. It uses the DataFrame API alone, so it also runs through Spark Connect.

Between steps a batch travels as its pickle, so a shuffle moves a few large rows and the kernels
are the local engine's. Consecutive steps fuse into one Arrow UDF, with their parameters in the closure.
"""

from __future__ import annotations

import base64
import contextlib
import math
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from groupscore.common import errors
from groupscore.common.batches import Sums, total_of
from groupscore.engine.protocol import (
    FINGERPRINT,
    PART,
    ROW,
    Dataset,
    Engine,
    Location,
    LostFileError,
    Selection,
    Upkeep,
)
from groupscore.engine.spark_calls import from_arrow, is_lost_file, named_jobs, to_arrow
from groupscore.engine.spark_tables import SparkTable
from groupscore.engine.spark_versions import require_pandas_for, require_supported
from groupscore.engine.tables import conform, joined, split_by, values_of

T = TypeVar("T")
U = TypeVar("U")
Steps = Callable[[Iterator[tuple[int, Any]]], Iterable[Any]]

_PICKLES = "group long, batch binary"
# Spark holds up to 100 rows at a time when it reads a cache from disk, so a kept batch is cut into small ones.
_SMALL_ROW_BYTES, _CONTINUED = 2**18, -1
_SUMS_ON_DRIVER = 8
_GROUPS_PER_TASK = 16
_DEFAULT_WIDTH = 200
_READS = 4
_MARKER = "groupscore-error:"
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large")


class SparkEngine(Engine):
    """Runs on a SparkSession that has Delta Lake."""

    name = "spark"

    def __init__(self, session: Any) -> None:
        require_supported(session.version)
        require_pandas_for(pyspark.__version__)
        self.session = session
        self.kept: list[Any] = []
        self._adopted: list[tuple[Any, SparkDataset[pa.Table]]] = []
        self._slots: dict[int, list[int]] = {}
        width = session.conf.get("spark.sql.shuffle.partitions")
        self.width = int(width) if width.isdigit() else _DEFAULT_WIDTH

    def read(self, splits: Sequence[Callable[[], Iterable[T]]]) -> SparkDataset[T]:
        # Splits travel as rows, so that a task is sent its own and not everyone's.
        tasks = min(len(splits), max(self.width, len(splits) // _GROUPS_PER_TASK))
        rows = pa.table({"group": range(len(splits)), "batch": [cloudpickle.dumps(split) for split in splits]})
        frame = self.spread(from_arrow(self.session, rows), tasks)
        return SparkDataset(self, frame, tasks, _batches).expand(lambda split: split())

    def adopt(self, frame: Any) -> SparkDataset[pa.Table]:
        # Spark may order the rows anew each time, and those that are read must be those that were hashed.
        if not any(frame is known for known, _ in self._adopted):
            self._adopted.append((frame, self._numbered(frame)))
        return next(rows for known, rows in self._adopted if known is frame)

    def table(self, name: str) -> Any:
        rows = SparkTable(self.session, Location(name, in_catalog=True)).as_input()
        # Spark gives a compacted table to few tasks, but checking and scoring it is work for all.
        return rows.repartition(self.width)

    def _numbered(self, frame: Any) -> SparkDataset[pa.Table]:
        # mapInArrow takes a dot in a name for a field of a struct.
        names = frame.columns
        frame = frame.toDF(*map(str, range(len(names))))
        # Spark puts a row's partition in the upper bits of this number and its place in the lower 33.
        frame = self.persist(frame.withColumn(ROW, sql.monotonically_increasing_id()))
        with named_jobs(self.session):
            sizes = dict(frame.groupBy(sql.shiftright(ROW, 33)).count().collect())
        before = np.cumsum([0, *(sizes.get(partition, 0) for partition in range(max(sizes, default=0)))])

        def numbered(batch: pa.Table) -> list[tuple[int, pa.Table]]:
            number = values_of(batch[ROW])
            cells = batch.drop_columns(ROW).rename_columns(names)
            return [(0, cells.append_column(ROW, [before[number >> 33] + number % 2**33 + 1]))]

        return SparkDataset(self, _pickled_tables(frame, numbered), len(before), _batches)

    def scan(self, selections: Sequence[Selection], groups: Sequence[Sequence[int]]) -> Dataset[list[pa.Table | None]]:
        group_of_part = {part: group for group, parts in enumerate(groups) for part in parts}
        count, frame = len(selections), None

        def pieces(index: int, batch: pa.Table) -> Iterator[tuple[int, Any]]:
            for part, piece in split_by(batch, values_of(batch[PART])):
                yield group_of_part[part], (index, part, piece)

        def tables(pieces: list[tuple[int, int, pa.Table]]) -> list[pa.Table | None]:
            ordered = sorted(pieces, key=itemgetter(0, 1))
            found = {index: joined([piece for *_, piece in same]) for index, same in groupby(ordered, itemgetter(0))}
            return [found.get(index) for index in range(count)]

        for index, selection in enumerate(selections):
            table = SparkTable(self.session, selection.location)
            with table.named_jobs("open"):
                rows = table.load()
            rows = rows.where(sql.col(FINGERPRINT).isin(list(selection.fingerprints)))
            rows = rows.where(sql.expr(f"{PART} IN ({', '.join(map(str, group_of_part))})"))
            present = set(rows.columns)
            rows = rows.select(PART, *(name for name in selection.columns if name in present))
            pickled = _pickled_tables(rows, partial(pieces, index))
            frame = pickled if frame is None else frame.union(pickled)
        return self.grouped(frame, len(groups)).map(tables)

    def fetch(self, location: Location, fingerprints: Sequence[str] | None = None) -> pa.Table | None:
        table = SparkTable(self.session, location)

        def read() -> pa.Table | None:
            if (rows := table.load_if_present()) is None:
                return None
            rows = rows if fingerprints is None else rows.where(sql.col(FINGERPRINT).isin(list(fingerprints)))
            with table.named_jobs("read"):
                return to_arrow(rows.drop(FINGERPRINT))

        return _outliving_erasure(read, location.address)

    def write(
        self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema, replace: Sequence[str] | None
    ) -> None:
        with _worker_errors():
            SparkTable(self.session, location).write(self.lazy_frame(rows, schema), schema, replace)

    def rewrite(self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> None:
        with _worker_errors():
            SparkTable(self.session, location).rewrite(self.lazy_frame(rows, schema), schema)

    def schema(self, location: Location) -> pa.Schema | None:
        return SparkTable(self.session, location).schema()

    def define_view(self, location: Location, query: str, comment: str) -> None:
        SparkTable(self.session, location).define_view(query, comment)

    def lazy_frame(self, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> Any:
        if isinstance(rows, SparkDataset):
            return rows.as_rows(schema)
        return from_arrow(self.session, conform(rows, schema)).coalesce(1)

    def upkeep(self, location: Location) -> Upkeep | None:
        table = SparkTable(self.session, location)
        return None if table.load_if_present() is None else table

    def release(self) -> None:
        self._adopted.clear()
        while self.kept:
            self.kept.pop().unpersist()

    def persist(self, frame: Any) -> Any:
        """Cache the frame where the platform allows it; on serverless compute each pass recomputes it."""
        with contextlib.suppress(PySparkException):
            self.kept.append(frame.persist())
        return frame

    def grouped(self, frame: Any, groups: int) -> SparkDataset[list[Any]]:
        """The pickles of each group, brought together."""
        tasks = max(1, min(groups, max(self.width, groups // _GROUPS_PER_TASK)))
        return SparkDataset(self, self.spread(frame, tasks).sortWithinPartitions("group"), tasks, _groups)

    def spread(self, frame: Any, tasks: int) -> Any:
        """Deal groups out to tasks in turn. Hashing a few groups would leave some tasks idle."""
        if tasks == 1:
            return frame.repartition(1)
        if tasks not in self._slots:
            numbers = self.session.range(64 * tasks, numPartitions=1)
            with named_jobs(self.session, "plan the tasks"):
                hashed = to_arrow(numbers.select(sql.pmod(sql.hash("id"), sql.lit(tasks)), "id"))
            found = dict(zip(*(column.to_pylist() for column in hashed.columns), strict=True))
            self._slots[tasks] = [found.get(task, 0) for task in range(tasks)]
        slots = sql.expr(f"array({', '.join(f'{slot}L' for slot in self._slots[tasks])})")
        return frame.repartition(tasks, slots[(sql.col("group") % tasks).cast("int")])


class SparkDataset(Dataset[T]):
    """A frame of pickles, and the steps still to be applied to them."""

    def __init__(self, engine: SparkEngine, frame: Any, tasks: int, steps: Steps) -> None:
        self._engine, self._frame, self._tasks, self._steps = engine, frame, tasks, steps

    def expand(self, function: Callable[[T], Iterable[U]]) -> SparkDataset[U]:
        steps = self._steps
        return SparkDataset(
            self._engine, self._frame, self._tasks, lambda rows: chain.from_iterable(map(function, steps(rows)))
        )

    def sum(self, function: Callable[[T], Sums]) -> Sums:
        last = self._tasks <= _SUMS_ON_DRIVER
        frame = self._run(lambda batches: [(0, total_of(map(function, batches)))], _SMALL_ROW_BYTES if last else None)
        if not last:
            tasks = math.isqrt(self._tasks)
            return SparkDataset[Sums](self._engine, frame.repartition(tasks), tasks, _batches).sum(lambda sums: sums)
        with named_jobs(self._engine.session), _worker_errors():
            sums = _outliving_erasure(lambda: to_arrow(frame.select("*")), "The lake")
            return total_of(_batches(_unpickled(_rows(iter(sums.to_batches())))))

    def keep(self) -> SparkDataset[T]:
        return SparkDataset(self._engine, self._engine.persist(self._pickled()), self._tasks, _batches)

    def regroup(self, split: Callable[[T], Iterable[tuple[int, U]]], groups: int) -> SparkDataset[list[U]]:
        return self._engine.grouped(self._run(lambda batches: chain.from_iterable(map(split, batches))), groups)

    def union(self, other: Dataset[T]) -> SparkDataset[T]:
        assert isinstance(other, SparkDataset)
        return SparkDataset(self._engine, self._pickled().union(other._pickled()), self._tasks + other._tasks, _batches)

    def stream(self) -> Iterator[T]:

        def begun() -> Iterator[Any]:
            rows = self._pickled().select("*").toLocalIterator()
            return chain(list(islice(rows, 1)), rows)

        with named_jobs(self._engine.session), _worker_errors():
            yield from _batches(_unpickled(_outliving_erasure(begun, "The lake")))

    def as_rows(self, schema: pa.Schema) -> Any:
        """A dataset of tables as an ordinary DataFrame."""
        steps = self._steps

        def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with _marked_errors():
                for table in steps(_unpickled(_rows(batches))):
                    yield from conform(table, schema).to_batches()

        return self._frame.mapInArrow(rows, from_arrow_schema(schema))

    def _pickled(self) -> Any:
        if self._steps is _batches:
            return self._frame
        return self._run(lambda batches: ((0, batch) for batch in batches), _SMALL_ROW_BYTES)

    def _run(self, finish: Callable[[Iterable[T]], Iterable[tuple[int, Any]]], row_bytes: int | None = None) -> Any:
        """Cut rows must stay in order, so `row_bytes` is not for a shuffle."""
        steps = self._steps

        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with _marked_errors():
                for group, result in finish(steps(_unpickled(_rows(batches)))):
                    yield _as_rows(group, result, row_bytes)

        return self._frame.mapInArrow(task, _PICKLES)


def _as_rows(group: int, value: Any, row_bytes: int | None = None) -> pa.RecordBatch:
    """The pickle as one row, or as several of which the last names the group."""
    blob = pickle.dumps(value, protocol=5)
    offsets = np.append(np.arange(0, len(blob), row_bytes or len(blob)), len(blob))
    pieces = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, blob))])
    return pa.record_batch({"group": [_CONTINUED] * (len(pieces) - 1) + [group], "batch": pieces.cast(pa.binary())})


def _rows(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        yield from zip(batch["group"].to_pylist(), (piece.as_buffer() for piece in batch["batch"]), strict=True)


def _unpickled(rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    pieces: list[Any] = []
    for group, piece in rows:
        pieces.append(piece)
        if group != _CONTINUED:
            value = pickle.loads(b"".join(pieces) if len(pieces) > 1 else piece)
            pieces.clear()
            yield group, value


def _batches(rows: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    return (batch for _, batch in rows)


def _groups(rows: Iterator[tuple[int, Any]]) -> Iterator[list[Any]]:
    return ([piece for _, piece in pieces] for _, pieces in groupby(rows, itemgetter(0)))


def _pickled_tables(frame: Any, split: Callable[[pa.Table], Iterable[tuple[int, Any]]]) -> Any:
    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for group, piece in split(pa.Table.from_batches([batch])):
                yield _as_rows(group, piece)

    return frame.mapInArrow(task, _PICKLES)


def _outliving_erasure(job: Callable[[], T], address: str, attempts: int = _READS) -> T:
    """An erasure deletes the files that it replaces at once. A job that is planned again reads the new ones."""
    try:
        return job()
    except Exception as error:
        if not is_lost_file(error):
            raise
        if attempts == 1:
            raise LostFileError(address) from error
    return _outliving_erasure(job, address, attempts - 1)


@contextlib.contextmanager
def _marked_errors() -> Iterator[None]:
    """Spark hands a worker's error to the driver as text inside a traceback; mark ours so it can be found."""
    try:
        yield
    except errors.GroupscoreError as error:
        raise RuntimeError(f"{_MARKER}{error.exit_code}:{base64.b64encode(str(error).encode()).decode()}") from None


@contextlib.contextmanager
def _worker_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        found = re.search(rf"{_MARKER}(\d+):([A-Za-z0-9+/=]+)", str(error))
        if not found:
            if full := _NO_ROOM.search(str(error)):
                raise OSError(f"Spark could not write: {full[0]}") from error
            raise
        kinds = {kind.exit_code: kind for kind in errors.GroupscoreError.__subclasses__()}
        raise kinds.get(int(found[1]), errors.GroupscoreError)(base64.b64decode(found[2]).decode()) from None
