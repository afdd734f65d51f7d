"""What every reader gives: a file's columns, what it declares about them, and a way to read its records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.errors import InputError, suggestion
from groupscore.common.names import folded
from groupscore.engine.protocol import ROW
from groupscore.files.values import as_text

BATCH_ROWS = 32_768
Code = float | str


@dataclass(frozen=True)
class Declared:
    """What a file says about a column. `key` is a layout's scoring key: a digit for each code from 1.

    `order` lists the values of an ordered category. `is_quantity` marks numbers among which labels stand as text.
    """

    label: str = ""
    labels: dict[Code, str] = field(default_factory=dict)
    missing: tuple[Code, ...] = ()
    missing_ranges: tuple[tuple[float, float], ...] = ()
    key: str = ""
    order: tuple[Code, ...] = ()
    is_quantity: bool = False


@dataclass(frozen=True)
class Source:
    """One file or frame. Each split gives tables with the columns and `ROW`, and may run on any worker.

    `typed` is false where every column arrives as text and numbers must be recognised; `untyped` names such
    columns of a typed source. `whole_numbers` names the columns that are integers if they are ids. A caller's Spark
    DataFrame comes as `frame`, with no splits. `steps` add joined and derived columns to each table, and
    `step_content` stands for what they add in a fingerprint. `joined` describes each join, by its marker column.
    `partitions` are the values that each of the `files` takes from its folders' names. `splits_with` gives
    splits that read only some columns, where the format allows. `is_table` marks a Delta table or one in a catalog.
    """

    name: str
    columns: list[str]
    splits: list[Callable[[], Iterable[pa.Table]]]
    declared: dict[str, Declared] = field(default_factory=dict)
    typed: bool = True
    files: tuple[str, ...] = ()
    partitions: tuple[dict[str, Any], ...] = ()
    frame: Any = None
    is_table: bool = False
    whole_numbers: frozenset[str] = frozenset()
    untyped: frozenset[str] = frozenset()
    steps: tuple[Callable[[pa.Table], pa.Table], ...] = ()
    step_content: tuple[str, ...] = ()
    joined: dict[str, Any] = field(default_factory=dict)
    splits_with: Callable[[Collection[str]], list[Any]] | None = None

    def __post_init__(self) -> None:
        seen: dict[str, str] = {}
        for column in self.columns:
            if folded(column) in seen:
                raise InputError(f"{self.name} has two columns named '{seen[folded(column)]}'. Rename or remove one.")
            seen[folded(column)] = column

    @property
    def untyped_columns(self) -> frozenset[str]:
        return self.untyped if self.typed else frozenset(self.columns)

    def reading_only(self, names: Collection[str]) -> Source:
        """Its tables have at least the columns of these folded names, and the first, which shows a row of totals."""
        if self.splits_with is None:
            return self
        wanted = {self.columns[0], *(column for column in self.columns if folded(column) in names)}
        return replace(self, splits=self.splits_with(wanted))

    def whole(self) -> pa.Table:
        """Every record at once, for a small file."""
        tables = [table for split in self.splits for table in split()]
        if not sum(map(len, tables)):
            raise InputError(f"{self.name} has no rows. Check that the file is complete.")
        return stacked(tables)


def stacked(tables: list[pa.Table]) -> pa.Table:
    """Tables end to end. A column that some lack is null there, and one whose type varies becomes text."""
    kinds = defaultdict(set)
    for table in tables:
        for each in table.schema:
            kinds[each.name].add(each.type)
    alike = [
        pa.table({name: as_text(table[name]) if len(kinds[name]) > 1 else table[name] for name in table.column_names})
        for table in tables
    ]
    return pa.concat_tables(alike, promote_options="default")


def find_column(name: str, columns: Iterable[str], place: str, purpose: str) -> str:
    """The column as `place` spells it."""
    columns = list(columns)
    if name in columns:
        return name
    spelling = {folded(column): column for column in columns}
    if folded(name) not in spelling:
        raise InputError(f"{place} has no column '{name}' ({purpose}). {suggestion(name, spelling.values())}")
    return spelling[folded(name)]


def numbered(batches: Iterable[pa.Table | pa.RecordBatch], first: int = 1) -> Iterator[pa.Table]:
    """The batches with their record numbers."""
    for batch in batches:
        yield pa.table(batch).append_column(ROW, [np.arange(first, first + len(batch))])
        first += len(batch)


def unlike_the_last(sources: Iterable[Source]) -> list[Source]:
    """Without those whose columns and labels repeat the source's before, as the files of fifty states do."""
    return [next(alike) for _, alike in groupby(sources, lambda source: (source.columns, source.declared))]
