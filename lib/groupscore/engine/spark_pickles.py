"""Batches as the rows of a Spark DataFrame: each is its pickle, with the number of its group.

A pickle is compressed, after its length. Most shrink to a fifth, in less time than the JVM takes to copy them.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.engine.spark_errors import marked_errors
from groupscore.engine.spill import Budget, Shelf

Task = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]

PICKLES = "group long, batch binary"
SMALL_ROW_BYTES = 2**18
"""Spark holds up to 100 rows at a time when it reads a cache from disk, so a kept batch is cut into small ones."""
_CONTINUED = -1
_CODEC, _LENGTH_BYTES = "lz4_raw", 8
_INPUT_IN_MEMORY = 2**26


def mapped(frame: Any, task: Task, schema: Any = PICKLES, answers_at_the_end: bool = False) -> Any:
    """The frame that a task makes of each partition.

    Over TCP, Linux can stall for good when the JVM and a worker both fill their buffers. So a worker takes all of its
    input before it gives anything, into a nameless file if it is large, unless it `answers_at_the_end` anyway.
    """

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with marked_errors():
            yield from task(batches if answers_at_the_end else _taken_first(batches))

    return frame.mapInArrow(run, schema)


def as_blob(value: Any, dumps: Callable[..., bytes] = pickle.dumps) -> bytes:
    plain = dumps(value, protocol=5)
    return b"".join([len(plain).to_bytes(_LENGTH_BYTES), pa.compress(plain, _CODEC)])


def from_blob(blob: bytes) -> Any:
    length = int.from_bytes(blob[:_LENGTH_BYTES])
    return pickle.loads(pa.decompress(memoryview(blob)[_LENGTH_BYTES:], length, _CODEC))


def as_rows(group: int, value: Any, row_bytes: int | None = None) -> pa.RecordBatch:
    """The pickle as one row, or as several of which the last names the group. Those must stay in order."""
    blob = as_blob(value)
    offsets = np.append(np.arange(0, len(blob), row_bytes or len(blob)), len(blob))
    pieces = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, blob))])
    return pa.record_batch({"group": [_CONTINUED] * (len(pieces) - 1) + [group], "batch": pieces.cast(pa.binary())})


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        yield from zip(batch["group"].to_pylist(), (piece.as_buffer() for piece in batch["batch"]), strict=True)


def unpickled(rows: Iterable[tuple[int, Any]], sizes: list[int] | None = None) -> Iterator[tuple[int, Any]]:
    """Each batch with its group. Its bytes are added to any list of `sizes`."""
    pieces: list[Any] = []
    for group, piece in rows:
        pieces.append(piece)
        if group != _CONTINUED:
            blob = b"".join(pieces)
            pieces.clear()
            if sizes is not None:
                sizes.append(int.from_bytes(blob[:_LENGTH_BYTES]))
            yield group, from_blob(blob)


def pickled_tables(frame: Any, split: Callable[[pa.Table], Iterable[tuple[int, Any]]]) -> Any:
    """The pieces into which an ordinary frame's rows are split."""

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (as_rows(*piece) for batch in batches for piece in split(pa.Table.from_batches([batch])))

    return mapped(frame, task)


def _taken_first(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    shelf = Shelf(Budget(_INPUT_IN_MEMORY))
    loads = [shelf.put(batch) for batch in batches][::-1]
    while loads:
        yield loads.pop()()
