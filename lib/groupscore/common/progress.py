"""How far a long call has got: one line in a terminal or a notebook, which is gone when the call ends.

    for replicate in counted(range(62), "replicates"): ...

The work only keeps counts, which cost nothing where no line is shown, as on Spark's workers. A thread draws them, so
the clock runs on through a long job, and a short call never imports tqdm.
"""

from __future__ import annotations

import contextlib
import io
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TextIO, TypeVar

from groupscore.common.notebook import notebook_shell

T = TypeVar("T")

LONG_SECONDS = 1.0
"""Neither a call nor a count within it is shown until it has taken this long."""
_SECONDS_A_FRAME = 0.2


@dataclass(eq=False)
class Count:
    """Steps with no `unit` differ in length, so they get neither a number nor a forecast."""

    total: int
    unit: str
    done: int = 0
    begun: float = field(default_factory=time.monotonic)

    def each(self, items: Iterable[T]) -> Iterator[T]:
        """An item is done when the next is asked for."""
        for item in items:
            yield item
            self.done += 1

    def __str__(self) -> str:
        return self.unit and f"{self.done:,}/{self.total:,} {self.unit}"


class _Line:
    """The outermost count is the bar. The step, its passes and the counts within follow in words."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.name, self.step, self.passes, self.counts = name, "", 0, list[Count]()
        self._stream, self._begun = stream, time.monotonic()
        self._bar: Any = None
        self._hidden_until = 0.0
        self._drawing, self._ended = threading.Lock(), threading.Event()
        self._painter = threading.Thread(target=self._paint, name="groupscore-progress", daemon=True)
        _ON_SCREEN.append(self)
        self._painter.start()

    def hide(self) -> None:
        with self._drawing:
            self._hidden_until = time.monotonic() + _SECONDS_A_FRAME / 2
            if self._bar is not None:
                self._bar.clear()

    def end(self) -> None:
        self._ended.set()
        self._painter.join()
        _ON_SCREEN.remove(self)

    def _paint(self) -> None:
        if self._ended.wait(LONG_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(file=self._stream, leave=False, dynamic_ncols=self._stream.isatty(), bar_format=" ") as self._bar:
            while not self._ended.is_set():
                with self._drawing:
                    if time.monotonic() >= self._hidden_until:
                        self._draw(self._bar)
                self._ended.wait(_SECONDS_A_FRAME)

    def _draw(self, bar: Any) -> None:
        now = time.monotonic()
        counts = [each for each in list(self.counts) if each.total > 1 and now - each.begun >= LONG_SECONDS]
        words, bar.bar_format = [bar.format_interval(now - self._begun)], self.name + " {desc}"
        if counts:
            outer = counts.pop(0)
            bar.n, bar.total, bar.bar_format = outer.done, outer.total, self.name + " |{bar:20}| {desc}"
            words.append(str(outer))
            if outer.unit and outer.done:
                words.append(f"{bar.format_interval((now - outer.begun) * (outer.total / outer.done - 1))} left")
        words += [self.step, f"{self.passes} passes" if self.passes > 1 else "", *map(str, counts)]
        bar.set_description_str(", ".join(filter(None, words)))


_ON_SCREEN: list[_Line] = []
_LINE: ContextVar[_Line | None] = ContextVar("progress", default=None)
_IS_DECIDED: ContextVar[bool] = ContextVar("progress_is_decided", default=False)


def audience() -> TextIO | None:
    """Where someone is watching a Python call. A notebook would show standard error in red."""
    if notebook_shell() and not isinstance(sys.stdout, io.StringIO | io.TextIOWrapper):
        return sys.stdout
    return terminal()


def terminal() -> TextIO | None:
    """Standard error, unless it goes to a file or a pipe."""
    return sys.stderr if hasattr(sys.stderr, "isatty") and sys.stderr.isatty() else None


@contextlib.contextmanager
def progress_shown(name: str, stream: TextIO | None) -> Iterator[None]:
    """The outermost caller decides. Calls from other threads show nothing, since they would share one line."""
    if _IS_DECIDED.get():
        yield
        return
    line = _Line(name, stream) if stream and threading.current_thread() is threading.main_thread() else None
    decided, own = _IS_DECIDED.set(True), _LINE.set(line)
    try:
        yield
    finally:
        _IS_DECIDED.reset(decided)
        _LINE.reset(own)
        if line:
            line.end()


@contextlib.contextmanager
def step_named(name: str) -> Iterator[None]:
    """Such as a stage. It has its own count of passes."""
    if not (line := _LINE.get()) or name == line.name:
        yield
        return
    before = line.step, line.passes
    line.step, line.passes = name, 0
    try:
        yield
    finally:
        line.step, line.passes = before


def count_pass() -> None:
    """The engines call this for each pass over the students, so every fit shows that it moves."""
    if line := _LINE.get():
        line.passes += 1


@contextlib.contextmanager
def counting(total: int, unit: str = "") -> Iterator[Count]:
    """For work that is not one loop. `unit` is a plural."""
    line, count = _LINE.get(), Count(total, unit)
    counts = line.counts if line else []
    counts.append(count)
    try:
        yield count
    finally:
        counts.remove(count)


def counted(items: Collection[T], unit: str = "") -> Iterator[T]:
    with counting(len(items), unit) as count:
        yield from count.each(items)


def make_room() -> None:
    """Take the line away for a moment, because a message is about to be written, perhaps by a worker's thread."""
    for line in list(_ON_SCREEN):
        line.hide()
