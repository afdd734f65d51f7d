"""What the driver is working on, which names Spark's jobs and shows beside the progress bar."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from groupscore.common.progress import step_named


@dataclass
class _Activity:
    name: str
    passes: int = 0


_CURRENT: ContextVar[_Activity | None] = ContextVar("activity", default=None)


@contextlib.contextmanager
def working_on(name: str) -> Iterator[None]:
    """A command or a stage. Its passes over the students are counted from 1."""
    token = _CURRENT.set(_Activity(name))
    try:
        with step_named(name):
            yield
    finally:
        _CURRENT.reset(token)


def job_name(step: str | None = None) -> str:
    """Such as `groupscore ingest: write students`. Without a `step`, it is the next pass."""
    activity = _CURRENT.get() or _Activity("")
    if step is None:
        activity.passes += 1
        step = f"pass {activity.passes}"
    return f"groupscore {activity.name}".strip() + f": {step}"
