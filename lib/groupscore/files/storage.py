"""Files on a disk or an object store."""

import fnmatch
import functools
import glob
import os
import re
import time
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import xxhash
from pyarrow import fs

from groupscore.common.addresses import inside, is_url, split_query
from groupscore.common.errors import InputError
from groupscore.engine.filesystems import locate
from groupscore.engine.stores import bucket_of

_COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4)$", re.IGNORECASE)
# Some file systems keep their times to two seconds, so a write that soon after another may leave no trace in them.
_SETTLED_SECONDS = 3


def open_stream(path: str) -> pa.NativeFile:
    """A stream of the file's bytes, decompressed as its name says."""
    filesystem, inner = locate(path)
    return filesystem.open_input_stream(inner)


def open_file(path: str) -> pa.NativeFile:
    """The file for random access."""
    filesystem, inner = locate(path)
    return filesystem.open_input_file(inner)


def kind_of(path: str) -> Any:
    filesystem, inner = locate(path)
    kind = filesystem.get_file_info(inner).type
    # On Azure, pyarrow overlooks a folder such as `data` that stands beside one such as `data-old`.
    if kind == fs.FileType.NotFound and filesystem.type_name == "abfs":
        return fs.FileType.Directory if filesystem.get_file_info(fs.FileSelector(inner, allow_not_found=True)) else kind
    return kind


def size_of(path: str) -> int:
    with open_file(path) as file:
        return int(file.size())


def is_folder(path: str) -> bool:
    return bool(kind_of(path) == fs.FileType.Directory)


def stem_and_suffix(path: str) -> tuple[str, str]:
    """The path before its format's suffix, and that suffix in lower case; compression is looked through."""
    stem, dot, suffix = _COMPRESSED.sub("", path.partition("?")[0] if is_url(path) else path).rpartition(".")
    return (stem, suffix.lower()) if dot and "/" not in suffix else (path, "")


def matching(pattern: str) -> list[str]:
    """The paths that a path or glob names, sorted; at least one."""
    if kind_of(pattern) != fs.FileType.NotFound:
        return [pattern]
    if is_url(pattern):
        place, query = split_query(pattern)
        folder, _, name = place.rpartition("/")
        found = [child(folder + query, each) for each in names_in(folder + query) if fnmatch.fnmatchcase(each, name)]
    else:
        found = sorted(glob.glob(pattern, recursive=True))
    if not found:
        raise InputError(f"There is no file {pattern}. Check the path; in a study file it is relative to that file.")
    return found


def children(folder: str) -> list[str]:
    """The files in a folder, sorted."""
    return [child(folder, name) for name in names_in(folder)]


def child(folder: str, name: str) -> str:
    """The address of a file in a folder. `locate` takes a bucket's address as it stands, and decodes other URLs."""
    return inside(folder, quote(name, safe="/=") if is_url(folder) and not bucket_of(folder) else name)


def names_in(folder: str, recursive: bool = False) -> list[str]:
    """The paths of a folder's files from that folder, sorted."""
    filesystem, inner = locate(folder)
    found = filesystem.get_file_info(fs.FileSelector(inner, allow_not_found=True, recursive=recursive))
    return sorted(info.path[len(inner.rstrip("/")) + 1 :] for info in found if info.is_file)


def digest(path: str) -> str:
    """A hash of the file's bytes, to see a change. A process hashes an untouched local file once."""
    if os.name == "posix" and not is_url(path) and os.path.isfile(path):
        # A program can set a file's date back, but not the time of its inode's last change.
        status = os.stat(path)
        if time.time() - status.st_ctime > _SETTLED_SECONDS:
            return _hash_once(path, status.st_dev, status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
    return _hash(path)


@functools.lru_cache(maxsize=4096)
def _hash_once(path: str, *_status: float) -> str:
    return _hash(path)


def _hash(path: str) -> str:
    """A cryptographic hash would be the slowest part of an idle refresh."""
    running = xxhash.xxh3_128()
    with open_file(path) as file:
        while chunk := file.read_buffer(2**20):
            running.update(chunk)
    return running.hexdigest()
