"""The `erased` table, which keeps erased students out of later runs without holding their ids."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Ints
from groupscore.common.keyed_random import key_of, scoped, text_keys
from groupscore.engine.tables import unpacked, values_of
from groupscore.files.values import code_text
from groupscore.lake.lake import Lake

ERASED = "erased"
_SCHEMA = pa.schema(
    [("time", pa.timestamp("us", "UTC")), ("scope", pa.string()), ("id_mark", pa.int64()), ("mark", pa.string())]
)
NO_CYCLE = "none"
"""Marks a student of runs without a cycle whose cycle is known too. Any other mark from such runs binds every cycle."""
Place = Mapping[str, Any]
"""A student's values of the variables within whose cells ids are unique, such as the jurisdiction."""


@dataclass(frozen=True)
class Erased:
    """A row for each erased student: a hash of the cycle and id, one that adds the place, and the place's variables."""

    rows: pa.Table
    cycle: str

    @classmethod
    def of(cls, lake: Lake, cycle: str = "") -> Erased:
        return cls(lake.engine.fetch(lake.location(ERASED)) or _SCHEMA.empty_table(), cycle)

    @property
    def marks(self) -> list[str]:
        return sorted(self.rows["mark"].to_pylist())

    def has_ids(self, ids: pa.Array | pa.ChunkedArray) -> Bools:
        """Whether a student with each id was erased, in any place."""
        marks = values_of(self.rows["id_mark"])
        return np.any([np.isin(each._id_marks(ids), marks) for each in self._binding], axis=0)

    def has_student(self, name: str, values: Mapping[str, Any]) -> bool:
        """`values` are the student's variables by folded name. If the place is not among them, the id decides."""
        return any(each._has_marked(name, values) for each in self._binding)

    @property
    def _binding(self) -> list[Erased]:
        """A study that becomes a cycle of a trend must not get its erased students back."""
        return [Erased(self.rows, cycle) for cycle in (self.cycle or NO_CYCLE, "")]

    def _has_marked(self, name: str, values: Mapping[str, Any]) -> bool:
        for row in self.rows.filter(values_of(self.rows["id_mark"]) == self._id_marks(pa.array([name]))).to_pylist():
            scope = json.loads(row["scope"])
            if not set(scope) <= set(values) or row["mark"] == self._mark(name, {key: values[key] for key in scope}):
                return True
        return False

    def add(self, lake: Lake, students: Sequence[tuple[str, Place]]) -> None:
        now, known = datetime.now(UTC), set(self.marks)
        id_marks = self._id_marks(pa.array([name for name, _ in students], pa.string())).tolist()
        rows = {
            mark: {"time": now, "scope": json.dumps(list(place)), "id_mark": id_mark, "mark": mark}
            for (name, place), id_mark in zip(students, id_marks, strict=True)
            if (mark := self._mark(name, place)) not in known
        }
        if rows:
            lake.claim()
            lake.engine.write(lake.location(ERASED), pa.Table.from_pylist(list(rows.values()), _SCHEMA), _SCHEMA, None)

    def _mark(self, name: str, place: Place) -> str:
        return f"{key_of(self.cycle, name, *map(code_text, place.values())):016x}"

    def _id_marks(self, ids: pa.Array | pa.ChunkedArray) -> Ints:
        offsets, content = unpacked(ids, np.uint8)
        return scoped(text_keys(content, offsets), key_of(ERASED, self.cycle)).view(np.int64)
