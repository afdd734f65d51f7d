"""The Spark engine. It uses the DataFrame API alone, so it also runs through Spark Connect.

Between steps a batch travels as its pickle, so a shuffle moves a few large rows and the kernels are the local engine's.
A lake in a folder that all machines share is read and written as the local engine does it, by the Python workers: that
needs no shuffle, and no job for a small table. Any other lake goes through Spark's own Delta.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.sql import functions as sql

from groupscore.common.addresses import is_url
from groupscore.common.batches import Sums
from groupscore.engine.delta_files import DeltaFiles, splits_of
from groupscore.engine.protocol import FINGERPRINT, PART, ROW, CountCheck, Dataset, Engine, Location, Selection, Upkeep
from groupscore.engine.spark_calls import from_arrow, has_plain_paths, named_jobs, to_arrow
from groupscore.engine.spark_cluster import Cluster
from groupscore.engine.spark_datasets import SparkDataset
from groupscore.engine.spark_errors import outliving_erasure, worker_errors
from groupscore.engine.spark_pickles import as_blob, from_blob, pickled_tables
from groupscore.engine.spark_tables import SparkTable
from groupscore.engine.spark_versions import require_pandas_for, require_supported
from groupscore.engine.tables import conform, joined, split_by, values_of

T = TypeVar("T")

_BYTES_FOR_EVERY_TASK = 2**22


class SparkEngine(Engine):
    """Runs on a SparkSession that has Delta Lake."""

    name = "spark"

    def __init__(self, session: Any) -> None:
        require_supported(session.version)
        require_pandas_for(pyspark.__version__)
        self.session, self.cluster = session, Cluster(session)
        self._adopted: list[tuple[Any, SparkDataset[pa.Table]]] = []

    def read(self, splits: Sequence[Callable[[], Iterable[T]]]) -> SparkDataset[T]:
        tasks = self.cluster.tasks_for(len(splits))
        shares = [as_blob(list(splits[task::tasks]), cloudpickle.dumps) for task in range(tasks)]
        if sum(map(len, shares)) > _BYTES_FOR_EVERY_TASK:
            # Splits that hold data travel as rows, so that a task is sent its own and not everyone's.
            rows = from_arrow(self.session, pa.table({"group": range(tasks), "batch": shares}))
            own: SparkDataset[Any] = SparkDataset(self.cluster, self.cluster.spread(rows, tasks), tasks)
        else:
            own = SparkDataset.numbered(self.cluster, tasks).expand(lambda task: [from_blob(shares[task])])
        return own.expand(lambda share: (batch for split in share for batch in split()))

    def adopt(self, frame: Any) -> SparkDataset[pa.Table]:
        # Spark may order the rows anew each time, and those that are read must be those that were hashed.
        if not any(frame is known for known, _ in self._adopted):
            self._adopted.append((frame, self._numbered(frame)))
        return next(rows for known, rows in self._adopted if known is frame)

    def table(self, name: str) -> Any:
        rows = SparkTable(self.session, Location(name, in_catalog=True)).as_input()
        # Spark gives a compacted table to few tasks, but checking and scoring it is work for all.
        return rows.repartition(self.cluster.width)

    def _numbered(self, frame: Any) -> SparkDataset[pa.Table]:
        # mapInArrow takes a dot in a name for a field of a struct.
        names = frame.columns
        frame = frame.toDF(*map(str, range(len(names))))
        # Spark puts a row's partition in the upper bits of this number and its place in the lower 33.
        frame = self.cluster.persist(frame.withColumn(ROW, sql.monotonically_increasing_id()))
        with named_jobs(self.session):
            sizes = dict(frame.groupBy(sql.shiftright(ROW, 33)).count().collect())
        before = np.cumsum([0, *(sizes.get(partition, 0) for partition in range(max(sizes, default=0)))])

        def numbered(batch: pa.Table) -> list[tuple[int, pa.Table]]:
            number = values_of(batch[ROW])
            cells = batch.drop_columns(ROW).rename_columns(names)
            return [(0, cells.append_column(ROW, [before[number >> 33] + number % 2**33 + 1]))]

        return SparkDataset(self.cluster, pickled_tables(frame, numbered), len(before))

    def scan(
        self, selections: Sequence[Selection], groups: Sequence[Sequence[int]], check: CountCheck | None = None
    ) -> Dataset[list[pa.Table | None]]:
        if all(self._files(selection.location) for selection in selections):
            return self.read(splits_of(selections, groups, check))
        group_of_part = {part: group for group, parts in enumerate(groups) for part in parts}
        count, frame, whole = len(selections), None, []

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
            whole.append(rows.select(sql.lit(index).alias("place")))
            rows = rows.where(sql.expr(f"{PART} IN ({', '.join(map(str, group_of_part))})"))
            present = set(rows.columns)
            rows = rows.select(PART, *(name for name in selection.columns if name in present))
            pickled = pickled_tables(rows, partial(pieces, index))
            frame = pickled if frame is None else frame.union(pickled)
        if check:
            # One query for all the tables, which reads none of their columns.
            with table.named_jobs("count"):
                counts = dict(reduce(lambda left, right: left.union(right), whole).groupBy("place").count().collect())
            check([counts.get(index, 0) for index in range(count)])
        return SparkDataset.grouped(self.cluster, frame, len(groups)).map(tables)

    def fetch(self, location: Location, fingerprints: Sequence[str] | None = None) -> pa.Table | None:
        if files := self._files(location):
            return files.fetch(fingerprints)
        table = SparkTable(self.session, location)

        def read() -> pa.Table | None:
            if (rows := table.load_if_present()) is None:
                return None
            rows = rows if fingerprints is None else rows.where(sql.col(FINGERPRINT).isin(list(fingerprints)))
            with table.named_jobs("read"):
                return to_arrow(rows.drop(FINGERPRINT))

        return outliving_erasure(read, location.address)

    def write(
        self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema, replace: Sequence[str] | None
    ) -> None:
        if files := self._files(location):
            return files.commit(_staged(files, location, rows, schema), schema, replace)
        with worker_errors():
            return SparkTable(self.session, location).write(self.lazy_frame(rows, schema), schema, replace)

    def rewrite(self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> None:
        if files := self._files(location):
            return files.commit_anew(_staged(files, location, rows, schema), schema)
        with worker_errors():
            return SparkTable(self.session, location).rewrite(self.lazy_frame(rows, schema), schema)

    def schema(self, location: Location) -> pa.Schema | None:
        return (self._files(location) or SparkTable(self.session, location)).schema()

    def define_view(self, location: Location, query: str, comment: str) -> None:
        SparkTable(self.session, location).define_view(query, comment)

    def lazy_frame(self, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> Any:
        if isinstance(rows, SparkDataset):
            return rows.as_rows(schema)
        return from_arrow(self.session, conform(rows, schema)).coalesce(1)

    def upkeep(self, location: Location) -> Upkeep | None:
        if files := self._files(location):
            return files if files.exists() else None
        table = SparkTable(self.session, location)
        return None if table.load_if_present() is None else table

    def side_by_side(self, fits: Sequence[Callable[[], T]]) -> list[T]:
        return self.cluster.side_by_side(fits)

    def release(self) -> None:
        self._adopted.clear()
        self.cluster.release()

    def _files(self, location: Location) -> DeltaFiles | None:
        """The table as plain files, if it is in a folder and nobody has turned on a feature that needs Spark."""
        if location.in_catalog or is_url(location.address) or not self._has_plain_paths:
            return None
        files = DeltaFiles(location)
        return files if files.is_plain() else None

    @cached_property
    def _has_plain_paths(self) -> bool:
        return has_plain_paths(self.session)


def _staged(files: DeltaFiles, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> list[Any]:
    """The files of a task that failed are in no commit, and so harmless."""
    if not isinstance(rows, SparkDataset):
        return files.stage([rows], schema)

    def stage(batches: Iterable[pa.Table]) -> Sums:
        by_part = groupby(filter(len, batches), lambda batch: PART in schema.names and batch[PART][0].as_py())
        return {"files": [file for _, same in by_part for file in files.stage(same, schema)]}

    return list(rows.sum_of_tasks(stage, f"write {os.path.basename(location.address)}").get("files", []))
