"""What goes wrong in a Spark job, as the errors that the local engine would raise."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from groupscore.common import errors
from groupscore.engine.protocol import LostFileError
from groupscore.engine.spark_calls import is_lost_file

T = TypeVar("T")

_READS = 4
_MARKER = "groupscore-error:"
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large")


def outliving_erasure(job: Callable[[], T], address: str, attempts: int = _READS) -> T:
    """An erasure deletes the files that it replaces at once. A job that is planned again reads the new ones."""
    try:
        return job()
    except Exception as error:
        if not is_lost_file(error):
            raise
        if attempts == 1:
            raise LostFileError(address) from error
    return outliving_erasure(job, address, attempts - 1)


@contextlib.contextmanager
def marked_errors() -> Iterator[None]:
    """Spark hands a worker's error to the driver as text inside a traceback; mark ours so it can be found."""
    try:
        yield
    except errors.GroupscoreError as error:
        raise RuntimeError(f"{_MARKER}{error.exit_code}:{base64.b64encode(str(error).encode()).decode()}") from None


@contextlib.contextmanager
def worker_errors() -> Iterator[None]:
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
