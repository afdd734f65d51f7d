"""How a study's responses are to be scored, and the meeting of long responses with their students."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Ints
from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.data.missing import Statements
from groupscore.data.scorer import Scorer, packed_responses
from groupscore.engine.tables import joined, split_by, values_of, with_columns
from groupscore.files.source import Code, Declared, Source, unlike_the_last
from groupscore.pipeline.ingest.disputed_labels import refuse_moved_labels
from groupscore.study.item_status import forms_of
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings


def scorer_of(items: ItemTable, wide: list[Source], long: list[Source], settings: Settings) -> Scorer:
    """With all that the files and the study declare of each item's column, or of a long file's responses."""
    stated, declared = Statements(settings), dict[str, Declared]()
    labels_by_file: dict[str, dict[str, dict[Code, str]]] = defaultdict(dict)
    for source in unlike_the_last(wide + long):
        for column in source.columns:
            name, labels = folded(column), stated.labels(source, column)
            labels_by_file[name][source.name] = labels
            missing, before = stated.missing(source, column), declared.get(name, Declared())
            declared[name] = Declared(
                labels=before.labels | labels,
                missing=tuple({*before.missing, *missing.codes}),
                missing_ranges=tuple({*before.missing_ranges, *missing.ranges}),
                key=source.declared.get(column, before).key,
            )
    for column in [settings.responses.response] if settings.responses else items.presented:
        refuse_moved_labels(column, labels_by_file[folded(column)])
    of_all = declared.get(folded(settings.responses.response), Declared()) if settings.responses else Declared()
    if of_all != Declared():
        declared |= dict.fromkeys(map(folded, items.presented), of_all)
    forms = list(map(forms_of, items.presented_records))
    return Scorer(items.presented, items.rules(declared, settings), items.dropped, forms)


def by_student_id(side: int, groups: int, table: pa.Table) -> Iterator[tuple[int, tuple[int, pa.Table]]]:
    """Pieces of students (side -1) or of long responses (side: their file), grouped so that the two meet."""
    for group, piece in split_by(table, values_of(table["id_key"]) % groups):
        yield group, (side, piece)


class Meeting:
    """The `students` among the pieces, and their `long` rows if there are any. `kept` is false for one left out."""

    def __init__(self, files: list[str], student_column: str, pieces: list[tuple[int, pa.Table]]) -> None:
        self._files, self._column = files, student_column
        nobody = pa.table({"id_key": pa.array([], pa.int64())})
        self.students = joined([piece for side, piece in pieces if side < 0] or [nobody])
        long = [piece.append_column("file", [np.full(len(piece), side)]) for side, piece in pieces if side >= 0]
        self.long: Any = joined(long) if long else None

    def packing(self, slot: Ints, repeated: str) -> tuple[Ints, Ints]:
        """The students' offsets, and the long rows' order by student and `slot`, which a student has at most once."""
        keys, wanted = values_of(self.students["id_key"]), values_of(self.long["id_key"])
        order = np.argsort(keys)
        first, after = (np.searchsorted(keys[order], wanted, side=side) for side in ("left", "right"))
        stranger = "this student is not in the student file. Add the student, or remove the rows."
        self._refuse(np.flatnonzero(first == after), stranger)
        twice = "the student file has a duplicate of this id. Make the ids unique."
        self._refuse(np.flatnonzero(after - first > 1), twice)
        pair = order[first] * 2**32 + slot
        by_pair = np.lexsort((values_of(self.long["row"]), pair))
        self._refuse(by_pair[1:][np.diff(pair[by_pair]) == 0], repeated)
        return np.searchsorted(pair[by_pair], np.arange(len(keys) + 1) * 2**32), by_pair

    def _refuse(self, wrong: Ints, problem: str) -> None:
        if len(wrong):
            file, row = self.long["file"][wrong[0]].as_py(), self.long["row"][wrong[0]].as_py()
            raise InputError(f"{self._files[file]}, column '{self._column}', row {row}: {problem}")


def attach_long(files: list[str], student_column: str, pieces: list[tuple[int, pa.Table]]) -> Iterator[pa.Table]:
    """The students among the pieces who are kept, with their long responses packed."""
    meeting = Meeting(files, student_column, pieces)
    students, long = meeting.students, meeting.long
    if long is not None:
        problem = "a second response of this student to this item. Keep one of them."
        offsets, order = meeting.packing(values_of(long["item"]), problem)
        packed = packed_responses(offsets, *(values_of(long[name])[order] for name in ("item", "code", "score")))
        students = with_columns(students, packed)
    yield students.filter(students["kept"])
