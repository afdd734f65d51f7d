"""Replicate weights as the lake keeps them.

A paired jackknife changes a student's weight in one or two replicates. Then only those are stored, by their numbers,
and `replicates` is null. Either way every weight comes back exactly.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from groupscore.engine.tables import matrix_column, matrix_of, values_of, whole

REPLICATES, CHANGES = "replicates", "changed_replicates"
CHANGES_TYPE = pa.map_(pa.int32(), pa.float64())
_FEW = 1 / 8


def as_changes(rows: pa.Table) -> dict[str, pa.Array]:
    """Both stored columns, of which one is null."""
    lists, count = whole(rows[REPLICATES]), len(rows)
    as_listed = {REPLICATES: lists, CHANGES: pa.nulls(count, CHANGES_TYPE)}
    if lists.null_count or not count:
        return as_listed
    matrix = matrix_of(lists, len(lists[0]))
    is_changed = matrix != values_of(rows["weight"])[:, None]
    if np.count_nonzero(is_changed) >= _FEW * matrix.size:
        return as_listed
    student, replicate = np.divmod(np.flatnonzero(is_changed), matrix.shape[1])
    offsets = np.searchsorted(student, np.arange(count + 1)).astype(np.int32)
    changes = pa.MapArray.from_arrays(offsets, (replicate + 1).astype(np.int32), matrix[student, replicate])
    return {REPLICATES: pa.nulls(count, lists.type), CHANGES: changes}


def as_replicates(rows: pa.Table, count: int) -> pa.Array | pa.ChunkedArray:
    """Each student's list of all `count` replicate weights."""
    if CHANGES not in rows.column_names or rows[CHANGES].null_count == len(rows):
        return rows[REPLICATES]
    lists, changes = whole(rows[REPLICATES]), whole(rows[CHANGES])
    matrix = np.repeat(values_of(rows["weight"]), count).reshape(len(rows), count)
    if lists.null_count < len(rows):
        matrix[values_of(lists.is_valid())] = values_of(lists.flatten()).reshape(-1, count)
    offsets = values_of(changes.offsets)
    student, own = np.repeat(np.arange(len(rows)), np.diff(offsets)), slice(offsets[0], offsets[-1])
    matrix[student, values_of(changes.keys[own]) - 1] = values_of(changes.items[own])
    return matrix_column(matrix)
