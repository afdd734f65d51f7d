"""Deals students into parts, each holding whole schools of one sample, and refuses repeated ids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Sums
from groupscore.common.errors import InputError
from groupscore.engine.protocol import PART, Dataset
from groupscore.engine.tables import joined, split_by, taken, values_of, with_columns
from groupscore.lake.schemas import KEY
from groupscore.study.sections.design import Design

_SMALLEST_PART, _LARGEST_PART, _PARTS_BEFORE_GROWING = 16_000, 64_000, 256
_BUCKET_BITS = 16
_IDS_IN_A_GROUP = 500_000


def parts_of(sample_key: int, students: int) -> list[int]:
    """A sample's parts. They depend on that sample alone, so a change elsewhere leaves them as they are."""
    size = np.clip(students / _PARTS_BEFORE_GROWING, _SMALLEST_PART, _LARGEST_PART)
    count = 1 << max(0, int(np.ceil(np.log2(students / size))))
    first = (sample_key % 2**63) >> _BUCKET_BITS << _BUCKET_BITS
    return list(range(first, first + count))


@dataclass(frozen=True)
class Partitioning:
    """The samples' keys in order, and the parts of each."""

    sample_keys: list[int]
    parts: list[list[int]]

    def apply(self, rows: Dataset[pa.Table]) -> Dataset[pa.Table]:
        """A batch for each part, sorted by school and student so that its order owes nothing to the file's."""
        return rows.regroup(self._split, sum(map(len, self.parts))).map(joined).map(in_lake_order)

    def _split(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        keys, counts = np.array(self.sample_keys), np.array([len(parts) for parts in self.parts])
        order = np.argsort(keys)
        sample = order[np.searchsorted(keys[order], values_of(table["sample_key"]))]
        group = (np.cumsum(counts) - counts)[sample] + values_of(table["school"]) % counts[sample]
        return split_by(with_columns(table, {PART: np.concatenate(self.parts)[group], "sample": sample}), group)


def in_lake_order(table: pa.Table) -> pa.Table:
    """The rows sorted by school and student."""
    order = np.lexsort((values_of(table[KEY]), values_of(table["school"])))
    return table if (np.diff(order) > 0).all() else taken(table, order)


def remedy_for_repeats(design: Design) -> str:
    if design.jurisdiction:
        return f"give each student of one {design.jurisdiction} a different id"
    return "if ids restart in each state or country, name that column in design.jurisdiction"


def refuse_repeated_ids(rows: Dataset[pa.Table], students: int, files: list[str], id_column: str, remedy: str) -> None:
    groups = -(-students // _IDS_IN_A_GROUP)

    def split(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        return split_by(table.select([KEY, "file", "row"]), values_of(table[KEY]) % groups)

    def first_repeat(pieces: list[pa.Table]) -> Sums:
        key, file, row = (values_of(column) for column in joined(pieces).columns)
        if (np.diff(np.sort(key)) != 0).all():
            return {}
        order = np.lexsort((row, file, key))
        repeats = np.flatnonzero(np.diff(key[order]) == 0)
        pairs = [
            (file[order[place + 1]], row[order[place + 1]], file[order[place]], row[order[place]]) for place in repeats
        ]
        return {"first": [min(pairs)], "count": len(repeats)}

    if found := rows.regroup(split, groups).sum(first_repeat):
        file, row, earlier_file, earlier_row = min(found["first"])
        earlier = f"row {earlier_row}" + (f" of {files[earlier_file]}" if earlier_file != file else "")
        raise InputError(
            f"{files[file]}, column '{id_column}', row {row}: a duplicate of the id in {earlier} ({found['count']} in "
            f"all). Remove the repeats, or {remedy}."
        )
