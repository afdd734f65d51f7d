"""What a stage may ask of an engine. A stage never asks which engine it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from groupscore.common.batches import Batches
from groupscore.common.errors import InputError
from groupscore.common.progress import counted

T = TypeVar("T")
U = TypeVar("U")

FINGERPRINT, PART = "fingerprint", "part"
ROW = "__row__"
"""The column of a source's batches that holds each record's number, from 1."""

COMMENT = b"comment"
"""In the metadata of a schema or of a field, the comment that its table or column gets when it is created."""

TABLE_PROPERTIES = {
    # Delta would copy each column's minimum and maximum, which are students' values, into its log.
    "delta.dataSkippingNumIndexedCols": "0",
    "delta.enableDeletionVectors": "false",
    "delta.enableRowTracking": "false",
}


@dataclass(frozen=True)
class Location:
    """A Delta table: a path or URL, or a name in Spark's catalog. Commits are made as the `writer`, if there is one."""

    address: str
    in_catalog: bool = False
    writer: str | None = None


@dataclass(frozen=True)
class Selection:
    """Some columns of the rows that some fingerprints made. Columns that the table lacks are passed over."""

    location: Location
    fingerprints: Sequence[str]
    columns: Sequence[str]


CountCheck = Callable[[list[int]], None]
"""Told how many rows each selection has in all parts, before a scan reads any."""


@dataclass(frozen=True)
class Survey:
    """By fingerprint: how many rows a table has, and what is wrong with any of their files."""

    rows: dict[str, int] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)


class LostFileError(InputError):
    """A file that a table's log names is missing, or cannot be read."""

    def __init__(self, address: str) -> None:
        super().__init__(
            f"{address} has a lost or damaged file. `groupscore verify` lists all such, and `groupscore run` makes "
            "again what it can."
        )


class DamagedLogError(InputError):
    """A table's log cannot be read, so nothing says which of its files count."""

    def __init__(self, address: str) -> None:
        super().__init__(
            f"The log of {address} has a lost or damaged file. Restore its `_delta_log` from a backup. Or delete the "
            "table's folder, and `groupscore run` makes again what it can."
        )


def comment_of(described: pa.Schema | pa.Field) -> str:
    return str((described.metadata or {}).get(COMMENT, b"").decode())


def partition_columns(schema: pa.Schema) -> list[str]:
    """Tables are partitioned by whichever of fingerprint and part they have."""
    return [name for name in (FINGERPRINT, PART) if name in schema.names]


class Dataset(Batches[T]):
    """Batches spread over an engine's workers."""

    @abstractmethod
    def expand(self, function: Callable[[T], Iterable[U]]) -> Dataset[U]: ...

    @abstractmethod
    def keep(self) -> Dataset[T]: ...

    def map(self, function: Callable[[T], U]) -> Dataset[U]:
        return self.expand(lambda batch: [function(batch)])

    @abstractmethod
    def regroup(self, split: Callable[[T], Iterable[tuple[int, U]]], groups: int) -> Dataset[list[U]]:
        """Cut batches into pieces numbered below `groups`, and bring each number's pieces together, in any order."""

    @abstractmethod
    def union(self, other: Dataset[T]) -> Dataset[T]:
        """The batches of both."""

    @abstractmethod
    def stream(self) -> Iterator[T]:
        """The batches on the driver, a few at a time, in any order."""


class Upkeep(ABC):
    """Takes rows and files out of one table. Each change is one commit."""

    @abstractmethod
    def schema(self) -> pa.Schema | None:
        """None if the table does not exist."""

    @abstractmethod
    def overwrite(self, rows: pa.Table) -> None:
        """Put these rows in place of all rows."""

    @abstractmethod
    def survey(self, fingerprints: Sequence[str], thorough: bool) -> Survey:
        """Look for those fingerprints' files, and if `thorough` read every value. It changes nothing."""

    @abstractmethod
    def drop_damaged(self) -> None:
        """Give up the rows of a small table's lost and damaged files."""

    @abstractmethod
    def retain(self, fingerprints: Sequence[str]) -> None:
        """Remove the rows of every other fingerprint."""

    @abstractmethod
    def remove(self, column: str, values: Sequence[int], spared: Sequence[str] = ()) -> None:
        """Remove the rows that have one of the values, which must not reach the log. `spared` fingerprints stay."""

    @abstractmethod
    def shut_out(self, writer: str) -> None:
        """Let no commit of that writer take effect from now on, not even one that is under way."""

    @abstractmethod
    def vacuum(self, now: bool) -> None:
        """Delete the files that the table does not use: all of them `now`, or else those past its retention."""


class Engine(ABC):
    """Reads sources, and reads and writes Delta tables."""

    name: str

    @abstractmethod
    def read(self, splits: Sequence[Callable[[], Iterable[T]]]) -> Dataset[T]:
        """The batches that the splits give, each split run by a worker."""

    @abstractmethod
    def adopt(self, frame: Any) -> Dataset[pa.Table]:
        """A caller's Spark DataFrame, with its records numbered in `ROW`."""

    @abstractmethod
    def table(self, name: str) -> Any:
        """A user's table or view in the catalog, as a Spark DataFrame. A Delta table is held at its present version."""

    @abstractmethod
    def scan(
        self, selections: Sequence[Selection], groups: Sequence[Sequence[int]], check: CountCheck | None = None
    ) -> Dataset[list[pa.Table | None]]:
        """For each group of parts, its rows of every selection, with their `PART` (None where there are none)."""

    @abstractmethod
    def fetch(self, location: Location, fingerprints: Sequence[str] | None = None) -> pa.Table | None:
        """A small table on the driver, or None if it does not exist."""

    @abstractmethod
    def write(
        self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema, replace: Sequence[str] | None
    ) -> None:
        """Commit rows in place of those with the fingerprints in `replace`, or append them if it is None."""

    @abstractmethod
    def schema(self, location: Location) -> pa.Schema | None:
        """A table's columns, with their comments, or None if it does not exist."""

    @abstractmethod
    def rewrite(self, location: Location, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> None:
        """In one commit, put these rows and columns in place of all that a table has. They may be read from it."""

    def define_view(self, location: Location, query: str, comment: str) -> None:
        """Create or change a view. Only an engine with a catalog has any."""
        raise NotImplementedError

    def lazy_frame(self, rows: Dataset[pa.Table] | pa.Table, schema: pa.Schema) -> Any:
        """The rows as a DataFrame of the engine's own that has not yet been computed, or None if it has none."""
        return None

    @abstractmethod
    def upkeep(self, location: Location) -> Upkeep | None:
        """The means to take things out of a table, or None if it does not exist."""

    def side_by_side(self, fits: Sequence[Callable[[], T]]) -> list[T]:
        """The results of fits that only read. An engine that one of them would leave partly idle runs several."""
        return [fit() for fit in counted(fits, "fits")]

    @abstractmethod
    def release(self) -> None:
        """Free whatever `keep` holds."""
