"""The `erased` table, which keeps erased students out of later runs without holding their ids."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Bools, Ints
from groupscore.common.errors import InputError, listing
from groupscore.common.keyed_random import key_of, scoped, text_keys
from groupscore.engine.protocol import DamagedLogError, LostFileError
from groupscore.engine.tables import unpacked, values_of
from groupscore.files.values import as_text, code_text
from groupscore.lake.lake import ERASED, Lake
from groupscore.lake.runs import MARKS

_SCHEMA = pa.schema(
    {
        "time": pa.timestamp("us", "UTC"),
        "scope": pa.string(),
        "id_mark": pa.int64(),
        "mark": pa.string(),
        "studies": pa.string(),
        "spared": pa.string(),
    }
)
NO_CYCLE = "none"
"""Marks a student of runs without a cycle whose cycle is known too. Any other mark from such runs binds every cycle."""
EXACTLY = "="
"""Goes before an id that is marked in one spelling alone, because another student's is spelt much like it."""
_THOUSANDS = r"^[1-9]\d{0,2}([\pZ,.'\x{2019}]\d{3})+$"
Place = Mapping[str, Any]
"""A student's values of the variables within whose cells ids are unique, such as the jurisdiction."""


def loosely(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One spelling for all that a spreadsheet makes of an id: 70017.0, 070017, 70,017, 7.0017E+04 and '70017."""
    if not pc.any(pc.match_substring_regex(ids, r"^0|[^a-z\d_-]"), min_count=0).as_py():
        return as_text(ids)
    text = pc.replace_substring_regex(pc.utf8_lower(ids), r"""^'|^="|"$""", "")
    whole = pc.replace_substring_regex(text, r"^([\d\pZ,.']+)[.,]0+$", r"\1")
    text = pc.if_else(pc.match_substring_regex(text, _THOUSANDS), text, whole)
    text = pc.if_else(pc.match_substring_regex(text, _THOUSANDS), pc.replace_substring_regex(text, r"\D", ""), text)
    powers = pc.if_else(pc.match_substring_regex(text, r"^\d([.,]\d+)?e\+\d\d?$"), text, None)
    text = pc.coalesce(as_text(pc.replace_substring(powers, ",", ".").cast(pa.float64())), text)
    return pc.replace_substring_regex(text, r"^0+(\d+)$", r"\1")


def _spellings(ids: pa.Array) -> list[pa.Array]:
    """Those under which each id may be marked. Release 0.1.0 marked an id as its file spelt it."""
    loose = loosely(ids)
    return [loose, pc.binary_join_element_wise(EXACTLY, ids, ""), ids, pc.binary_join_element_wise(loose, ".0", "")]


@dataclass(frozen=True)
class Erased:
    """A row for each erased student: a hash of the cycle and id, one that adds the place, and the place's variables.

    A row binds its `studies`, and not those that it `spared`. A study that came later may be one of them renamed, or
    have another child with the id, so it must say which. Rows of release 0.1.0 name no studies, and bind them all.
    """

    rows: pa.Table
    cycle: str
    undecided: frozenset[str] = frozenset()
    """The marks of other studies, where this one has not said whether it shares them."""

    @classmethod
    def of(cls, lake: Lake, cycle: str = "") -> Erased:
        """The erasures that bind the lake's own study."""
        rows = _stored(lake)
        ours = [row for row in rows if not _studies(row) or lake.study in _studies(row)]
        others = [row for row in rows if _studies(row) and lake.study not in _studies(row)]
        if others and lake.shares_erasures is not False:
            own = {(name, cycle) for name in (lake.study, *(run.study for run in lake.own_runs()))}
            others = [row for row in others if own.isdisjoint(_spared(row))]
        else:
            others = []
        undecided = set() if lake.shares_erasures else {row["mark"] for row in others} - {row["mark"] for row in ours}
        return cls(pa.Table.from_pylist(ours + others, _SCHEMA), cycle, frozenset(undecided))

    @classmethod
    def in_any_study(cls, lake: Lake, cycle: str) -> Erased:
        return cls(pa.Table.from_pylist(_stored(lake), _SCHEMA), cycle)

    @property
    def marks(self) -> list[str]:
        """For fingerprints. A mark that reaches every spelling differs from the same mark of 0.1.0."""
        return sorted({f"{row['mark']}*" if row["studies"] else row["mark"] for row in self.rows.to_pylist()})

    def has_ids(self, ids: pa.Array | pa.ChunkedArray) -> Bools:
        """Whether a student with each id was erased, in any place."""
        return np.any([self.has_spelling(each) for each in _spellings(as_text(ids))], axis=0)

    def has_spelling(self, ids: pa.Array) -> Bools:
        marks = values_of(self.rows["id_mark"])
        return np.any([np.isin(each._id_marks(ids), marks) for each in self._binding], axis=0)

    def has_student(self, name: str, values: Mapping[str, Any]) -> bool:
        """`values` are the student's variables by folded name. If the place is not among them, the id decides."""
        rows = [row for each in self._binding for row in each._rows_of(name, values)]
        if rows and all(row["mark"] in self.undecided for row in rows):
            raise InputError(
                f"A student here has an id that was erased from {listing(_studies(rows[0]))}. If this study has the "
                "same students, add `shares_erasures: true`. If they are other children, add `shares_erasures: false`."
            )
        return bool(rows)

    @property
    def _binding(self) -> list[Erased]:
        """A study that becomes a cycle of a trend must not get its erased students back."""
        return [Erased(self.rows, cycle) for cycle in (self.cycle or NO_CYCLE, "")]

    def _rows_of(self, spelt: str, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        spellings = pa.concat_arrays(_spellings(pa.array([spelt])))
        names = dict(zip(self._id_marks(spellings).tolist(), spellings.to_pylist(), strict=True))
        for row in self.rows.filter(np.isin(values_of(self.rows["id_mark"]), list(names))).to_pylist():
            name, scope = names[row["id_mark"]], json.loads(row["scope"])
            # 0.1.0 did not record whether a 007 or an A7 stood beside the 7 or a7 that it erased.
            if not (row["studies"] or name == spelt or (re.match("[1-9]", spelt) and re.fullmatch(r"[\d.]+", name))):
                continue
            if not set(scope) <= set(values) or row["mark"] == self._mark(name, {key: values[key] for key in scope}):
                yield row

    def add(
        self, lake: Lake, students: Sequence[tuple[str, Place]], studies: list[str], spared: Collection[tuple[str, str]]
    ) -> None:
        """Each id is spelt `loosely`, or follows `EXACTLY`. `spared` are the names and cycles of studies."""
        shared = {"time": datetime.now(UTC), "studies": json.dumps(studies), "spared": json.dumps(sorted(spared))}
        known = {row["mark"] for row in self.rows.to_pylist() if set(studies) <= set(_studies(row))}
        id_marks = self._id_marks(pa.array([name for name, _ in students], pa.string())).tolist()
        rows = {
            mark: shared | {"scope": json.dumps(list(place)), "id_mark": id_mark, "mark": mark}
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


def _stored(lake: Lake) -> list[dict[str, Any]]:
    # The table is written before `runs` notes its size, so a reader asks in the other order.
    noted = lake.noted_marks()
    with contextlib.suppress(LostFileError, DamagedLogError):
        if len(rows := lake.engine.fetch(lake.location(ERASED)) or _SCHEMA.empty_table()) >= noted:
            return rows.to_pylist()
    raise InputError(
        f"The table `erased` of {lake.address} is lost or damaged, and without it a run would bring erased students "
        "back. Restore it from a backup. Or take those students out of the files, and start a new lake."
    )


def note_marks(lake: Lake) -> None:
    """In every row of `runs`, so that the note outlives any of them."""
    runs, marks = lake.runs(), len(_stored(lake))
    if any(run.notes.get(MARKS) != marks for run in runs):
        lake.rewrite_runs([replace(run, notes=run.notes | {MARKS: marks}) for run in runs])


def _studies(row: dict[str, Any]) -> list[str]:
    return list(json.loads(row.get("studies") or "[]"))


def _spared(row: dict[str, Any]) -> set[tuple[str, str]]:
    return set(map(tuple, json.loads(row.get("spared") or "[]")))
