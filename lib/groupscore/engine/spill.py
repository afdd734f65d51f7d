"""Holds the local engine's kept batches: in memory up to a budget, and past it in a temporary file."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

_ZERO_BITS, _WORTH_SHORTENING = 48, 2**13


class Budget:
    """The bytes that all shelves of an engine may hold in memory."""

    def __init__(self, limit: int) -> None:
        # Re-entrant, because the garbage collector may give a shelf's bytes back at any moment.
        self._free, self._lock = limit, threading.RLock()

    def claim(self, size: int) -> bool:
        with self._lock:
            if granted := size <= self._free:
                self._free -= size
            return granted

    def give_back(self, sizes: list[int]) -> None:
        with self._lock:
            self._free += sum(sizes)


class Shelf:
    """Batches that live and die together. The file has no name, so even a killed run leaves no student data."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self._file: IO[bytes] | None = None
        self._claimed: list[int] = []
        weakref.finalize(self, budget.give_back, self._claimed)

    def put(self, batch: T) -> Callable[[], T]:
        """Store a batch, and give the function that brings it back."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(batch, protocol=5, buffer_callback=buffers.append)
        sizes = [buffer.raw().nbytes for buffer in buffers]
        if self._budget.claim(len(outline) + sum(sizes)):
            self._claimed.append(len(outline) + sum(sizes))
            return lambda: self._held(batch)
        pieces = [memoryview(outline), *(_shortened(buffer.raw()) for buffer in buffers)]
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, 2)
            self._file.writelines(pieces)
        lengths = list(map(len, pieces))
        return lambda: self._load(start, lengths, sizes)

    def _held(self, batch: T) -> T:
        # Going through the shelf keeps it, and so its claim on the budget, alive as long as the batch.
        return batch

    def _load(self, start: int, lengths: list[int], sizes: list[int]) -> Any:
        outline, *buffers = pieces = [np.empty(length, np.uint8) for length in lengths]
        with self._lock:
            assert self._file is not None
            self._file.seek(start)
            for piece in pieces:
                self._file.readinto(piece)  # type: ignore[attr-defined]
        return pickle.loads(outline.data, buffers=map(_at_full_length, buffers, sizes))


def _shortened(buffer: memoryview) -> memoryview:
    """Only the top two of every eight bytes, if the rest are zero. They are in floats that hold a variable's codes."""
    if buffer.nbytes % 8 or buffer.nbytes < _WORTH_SHORTENING:
        return buffer
    words = np.frombuffer(buffer, np.uint64)
    if any(np.bitwise_or.reduce(some) % 2**_ZERO_BITS for some in (words[:64], words)):
        return buffer
    return (words >> _ZERO_BITS).astype(np.uint16).view(np.uint8).data


def _at_full_length(piece: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    if len(piece) == size:
        return piece
    return np.left_shift(piece.view(np.uint16), _ZERO_BITS, dtype=np.uint64).view(np.uint8)
