"""The engine for one machine: threads over NumPy and Arrow, with no JVM."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from operator import call
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Sums, total_of
from groupscore.common.errors import InputError
from groupscore.common.progress import count_pass, counting
from groupscore.engine.delta_files import DeltaFiles, splits_of
from groupscore.engine.protocol import CountCheck, Dataset, Engine, Location, Selection, Upkeep
from groupscore.engine.spill import Budget, Shelf

T = TypeVar("T")
U = TypeVar("U")
Partition = Callable[[], Iterable[T]]

_MEMORY_VARIABLE, _DEFAULT_MEMORY_MB = "GROUPSCORE_MEMORY_MB", 256
_SCRATCH_BYTES = 31 * 2**20


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalEngine(Engine):
    """Streams partitions through every core, and spills kept batches past `memory_mb`."""

    name = "local"

    def __init__(self, workers: int | None = None, memory_mb: int | None = None) -> None:
        self.workers = workers or available_cores()
        if memory_mb is None:
            memory_mb = int(os.environ.get(_MEMORY_VARIABLE, _DEFAULT_MEMORY_MB))
        self.budget = Budget(memory_mb * 2**20)
        # Once it has freed a block this large, glibc reuses a kernel's scratch memory and does not map it afresh.
        np.empty(_SCRATCH_BYTES, np.uint8)

    def run(self, task: Callable[[T], U], arguments: Sequence[T]) -> Iterator[U]:
        """Results in the order of the arguments, with only a few ahead of the consumer."""
        with counting(len(arguments), "parts") as count:
            yield from count.each(self._results(task, arguments))

    def _results(self, task: Callable[[T], U], arguments: Sequence[T]) -> Iterator[U]:
        if self.workers == 1 or len(arguments) == 1:
            yield from map(task, arguments)
            return
        with ThreadPoolExecutor(self.workers) as pool:
            running: deque[Future[U]] = deque()
            for argument in arguments:
                running.append(pool.submit(task, argument))
                if len(running) > 2 * self.workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def read(self, splits: Sequence[Partition[T]]) -> LocalDataset[T]:
        return LocalDataset(self, lambda: splits)

    def adopt(self, frame: Any) -> Dataset[pa.Table]:
        raise InputError("A Spark DataFrame needs the Spark engine. Pass engine='spark', or call toPandas() on it.")

    def table(self, name: str) -> Any:
        raise InputError(f"'{name}' is a table in a catalog, which only Spark can reach. Use --engine spark.")

    def scan(
        self, selections: Sequence[Selection], groups: Sequence[Sequence[int]], check: CountCheck | None = None
    ) -> Dataset[list[pa.Table | None]]:
        return self.read(splits_of(selections, groups, check))

    def fetch(self, location: Location, fingerprints: Sequence[str] | None = None) -> pa.Table | None:
        return DeltaFiles(location).fetch(fingerprints)

    def write(
        self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema, replace: Sequence[str] | None
    ) -> None:
        table = DeltaFiles(location)
        table.commit(self._staged(table, rows, schema), schema, replace)

    def schema(self, location: Location) -> pa.Schema | None:
        return DeltaFiles(location).schema()

    def rewrite(self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> None:
        table = DeltaFiles(location)
        table.commit_anew(self._staged(table, rows, schema), schema)

    def _staged(self, table: DeltaFiles, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> list[Any]:
        partitions = rows.partitions() if isinstance(rows, LocalDataset) else [lambda: [rows]]
        added = self.run(lambda partition: table.stage(partition(), schema), partitions)
        return [action for actions in added for action in actions]

    def upkeep(self, location: Location) -> Upkeep | None:
        table = DeltaFiles(location)
        return table if table.exists() else None

    def release(self) -> None:
        """Kept batches go when the last dataset that uses them does."""


class LocalDataset(Dataset[T]):
    """Partitions are functions that give batches. Listing them is what triggers a `keep` or `regroup`."""

    def __init__(self, engine: LocalEngine, partitions: Callable[[], Sequence[Partition[T]]]) -> None:
        self._engine, self.partitions = engine, partitions

    def expand(self, function: Callable[[T], Iterable[U]]) -> LocalDataset[U]:
        def expanded(partition: Partition[T]) -> Iterator[U]:
            for batch in partition():
                yield from function(batch)

        return LocalDataset(self._engine, lambda: [partial(expanded, each) for each in self.partitions()])

    def sum(self, function: Callable[[T], Sums]) -> Sums:
        count_pass()
        return total_of(self._engine.run(lambda partition: total_of(map(function, partition())), self.partitions()))

    def keep(self) -> LocalDataset[T]:
        def partitions(shelved: Iterable[list[tuple[int, Callable[[], T]]]]) -> list[Partition[T]]:
            return [partial(map, call, [load for _, load in pieces]) for pieces in shelved]

        return self._shelved(lambda batch: [(0, batch)], partitions)

    def regroup(self, split: Callable[[T], Iterable[tuple[int, U]]], groups: int) -> LocalDataset[list[U]]:
        def partitions(shelved: Iterable[list[tuple[int, Callable[[], U]]]]) -> list[Partition[list[U]]]:
            by_group = defaultdict(list)
            for pieces in shelved:
                for group, load in pieces:
                    by_group[group].append(load)
            return [partial(_load_together, by_group[group]) for group in sorted(by_group)]

        return self._shelved(split, partitions)

    def union(self, other: Dataset[T]) -> LocalDataset[T]:
        assert isinstance(other, LocalDataset)
        return LocalDataset(self._engine, lambda: [*self.partitions(), *other.partitions()])

    def stream(self) -> Iterator[T]:
        for batches in self._engine.run(lambda partition: list(partition()), self.partitions()):
            yield from batches

    def _shelved(self, split: Callable[[T], Iterable[tuple[int, Any]]], arrange: Callable[[Any], Any]) -> Any:
        engine, upstream = self._engine, [self]

        @cache
        def partitions() -> Any:
            shelf = Shelf(engine.budget)

            def store(partition: Partition[T]) -> list[tuple[int, Any]]:
                return [(group, shelf.put(piece)) for batch in partition() for group, piece in split(batch)]

            stored = arrange(engine.run(store, upstream[0].partitions()))
            # Letting go of the source frees whatever it kept in turn.
            upstream.clear()
            return stored

        return LocalDataset(engine, partitions)


def _load_together(loads: list[Callable[[], T]]) -> list[list[T]]:
    return [[load() for load in loads]]
