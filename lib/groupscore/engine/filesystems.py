"""The filesystem behind an address."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from groupscore.common.addresses import is_url
from groupscore.common.errors import InputError
from groupscore.engine.stores import bucket_of, filesystem_of


def locate(path: str) -> tuple[Any, str]:
    """The filesystem of a path or URL, and the path within it."""
    if stored := bucket_of(path):
        bucket, rest = stored
        return filesystem_of(bucket), f"{bucket.name}/{rest}".rstrip("/")
    if not is_url(path):
        return fs.LocalFileSystem(), path
    if "://" in path or path.startswith("file:"):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return fs.FileSystem.from_uri(path)
    raise InputError(
        f"{path} is not an address that can be opened without Spark. Give a path, such as /Volumes/... or /dbfs/... "
        "for dbfs:/, or a URL such as s3://bucket/path. Or use the Spark engine, with inputs as Spark DataFrames."
    )


def delta_address(path: str) -> tuple[str, dict[str, str] | None]:
    """A table's address and storage options for `deltalake`, which copies the address into the table's log."""
    if not (stored := bucket_of(path)):
        return path, None
    bucket, rest = stored
    root, options = bucket.for_delta()
    return f"{root}/{rest}", {name: value for name, value in options.items() if value}


def flush(paths: Iterable[Path]) -> None:
    """Make local files, and the entries of folders, outlast a power cut."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
