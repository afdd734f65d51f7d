"""Responses, wide or long, scored and packed into a few bytes a student.

`items` holds the items presented (uint16), `codes` each response's place in its item's rule (uint8), and
`scores` its score for conditioning (float32, NaN if it is left out). An item that was not presented is absent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints, run_starts
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError, fit_for_a_log, listing, suggestion
from groupscore.common.keyed_random import key_of
from groupscore.common.names import folded
from groupscore.engine.tables import packed_column, unpacked, values_of
from groupscore.files.batch import RawBatch, matching_keys
from groupscore.files.values import NO_NUMBER, code_text
from groupscore.lake.schemas import KEY
from groupscore.study.scoring import ANSWERED, NOT_PRESENTED, Rule

_ABSENT, _UNDECLARED = 255, 254
_BLANK = {code_text(text) for text in NO_NUMBER}
PACKED = ("items", "codes", "scores")
# Two real items do not agree on every student once this many gave another answer than the commonest.
_TELLING_ANSWERS = 30


@dataclass(frozen=True)
class Scorer:
    """The items' names and rules. A long file's responses to the `dropped` items are passed over.

    With each item's `forms`, a wide file's empty cell can be a response only within the student's form.
    """

    names: list[str]
    rules: list[Rule]
    dropped: tuple[str, ...] = ()
    forms: Sequence[frozenset[str]] = ()

    @property
    def width(self) -> int:
        return max(len(rule.outcomes) for rule in self.rules)

    @property
    def content(self) -> list[Any]:
        """For a fingerprint."""
        rules = [vars(rule) | {"outcomes": list(map(vars, rule.outcomes))} for rule in self.rules]
        return [self.names, rules, *([list(map(sorted, self.forms))] if self._needs_forms else [])]

    @cached_property
    def _empty_codes(self) -> Ints:
        """For each item, the place of an empty cell in its rule."""
        return np.array([self._look_up(item, [""])[0][0] for item in range(len(self.rules))])

    @property
    def _needs_forms(self) -> bool:
        return any(self.forms) and bool((self._empty_codes != _ABSENT).any())

    def wide(self, batch: RawBatch, columns: dict[int, str]) -> dict[str, pa.Array]:
        """The packed columns, from a column for each item."""
        pieces: list[tuple[Ints, ...]] = [
            tuple(np.zeros(0, kind) for kind in (np.int32, np.uint16, np.uint8, np.float32))
        ]
        for item, column in columns.items():
            place, found = batch.codes(column)
            code, score = self._look_up(item, found)
            student = np.flatnonzero((code != _ABSENT)[place]).astype(np.int32)
            place = place[student]
            if (code[place] == _UNDECLARED).any():
                wrong = int(np.argmax(code[place] == _UNDECLARED))
                raise batch.error(column, student[wrong], self._undeclared(item, found[place[wrong]]))
            pieces.append((student, np.full(len(student), item, np.uint16), code[place], score[place]))
        student, *packed = map(np.concatenate, zip(*pieces, strict=True))
        if self._needs_forms:
            given = self._were_given(len(batch), student, *packed[:2])
            student, packed = student[given], [values[given] for values in packed]
        # NumPy sorts 16-bit integers by radix, several times faster.
        order = np.argsort(student.astype(np.uint16) if len(batch) <= 2**16 else student, kind="stable")
        offsets = np.r_[0, np.cumsum(np.bincount(student, minlength=len(batch)))]
        return packed_responses(offsets, *(values[order] for values in packed))

    def _were_given(self, students: int, student: Ints, item: Ints, code: Ints) -> Bools:
        """For each cell: it is filled, or its item is in every form that has all the items that the student filled."""
        in_form = np.array([[form in own for form in set().union(*self.forms)] for own in self.forms])
        is_filled = code != self._empty_codes[item]
        telling = is_filled & np.array(list(map(bool, self.forms)))[item]
        fits = np.array([np.bincount(student[telling & ~has[item]], minlength=students) == 0 for has in in_form.T]).T
        kinds, kind = np.unique(fits, axis=0, return_inverse=True)
        surely_has = ~(kinds @ ~in_form.T) & kinds.any(axis=1, keepdims=True)
        return is_filled | surely_has[kind.ravel()[student], item]

    def long(self, batch: RawBatch, student: str, item: str, response: str) -> pa.Table:
        """Scored rows of a file with a row for each response."""
        if self.dropped:
            named, dropped = batch.required_text(item, "item").dictionary_encode(), set(map(folded, self.dropped))
            kept = np.array([folded(name) not in dropped for name in named.dictionary.to_pylist()], bool)
            batch = batch.filter(kept[values_of(named.indices)])
        encoded = batch.required_text(item, "item").dictionary_encode()
        index = {folded(name): place for place, name in enumerate(self.names)}
        spelt = encoded.dictionary.to_pylist()
        items = np.array([index.get(folded(name), -1) for name in spelt], int)[values_of(encoded.indices)]
        if (items < 0).any():
            name = encoded[int(np.argmin(items))].as_py()
            raise batch.error(
                item, int(np.argmin(items)), f"the item is not in the item table. {suggestion(name, self.names)}"
            )
        place, found = batch.codes(response)
        code, score = np.empty(len(batch), np.uint8), np.empty(len(batch), np.float32)
        order = np.argsort(items, kind="stable")
        for rows in np.split(order, run_starts(items[order])[1:]) if len(batch) else ():
            codes, scores = self._look_up(items[rows[0]], found)
            code[rows], score[rows] = codes[place[rows]], scores[place[rows]]
        if (code == _UNDECLARED).any():
            wrong = int(np.argmax(code == _UNDECLARED))
            raise batch.error(response, wrong, self._undeclared(items[wrong], found[place[wrong]]))
        keys = matching_keys(batch.required_text(student, "student")).view(np.int64)
        table = pa.table(
            {"id_key": keys, "item": items.astype(np.uint16), "code": code, "score": score, "row": batch.rows}
        )
        return table.filter(code != _ABSENT)

    def counts(self, table: pa.Table) -> Sums:
        """How often each item got each code among students with a weight, and three sums for checking the items.

        `signatures` are equal for items to which the same students gave the same codes, and `takers` for those that
        the same students took. `uncounted` (item, score rounded up) has the scores that the codes' counts miss:
        fractions, and those of students with no weight.
        """
        offsets, items = unpacked(table["items"], np.uint16)
        codes, scores = unpacked(table["codes"], np.uint8)[1], unpacked(table["scores"], np.float32)[1]
        weighted, lengths, count = values_of(table["weight"]) > 0, np.diff(offsets), len(self.names)
        counted, cells = np.repeat(weighted, lengths), items.astype(np.intp) * self.width + codes
        students = np.repeat(values_of(table[KEY]) * weighted / 2.0**63, lengths)
        # A plain file's scores may be higher than any that an item model takes.
        odd = ((scores > np.floor(scores)) | (~counted & (scores > 0))) & (scores <= limits.ITEM_CATEGORIES - 1)
        uncounted = np.zeros((count, limits.ITEM_CATEGORIES), int)
        uncounted[items[odd], np.ceil(scores[odd]).astype(int)] = 1
        return {
            "codes": np.bincount(cells, counted, count * self.width).reshape(count, -1).astype(int),
            "signatures": np.bincount(items, students * self._marks.ravel()[cells], count),
            "takers": np.bincount(items, students, count),
            "uncounted": uncounted,
        }

    def refuse_copies(self, sums: Sums, file: str) -> None:
        """A copied column counts one answer twice, and the two items' slopes then stretch the whole scale.

        `sums` is the total of `counts`.
        """
        first: dict[tuple[float, int], str] = {}
        for name, rule, own, signature in zip(self.names, self.rules, sums["codes"], sums["signatures"], strict=True):
            answers = [n for outcome, n in zip(rule.outcomes, own, strict=False) if outcome.kind == ANSWERED]
            telling = sum(answers) - max(answers, default=0) >= _TELLING_ANSWERS
            if telling and (other := first.setdefault((signature, own.sum()), name)) != name:
                raise InputError(
                    f"{file}: the items {other} and {name} have identical responses from all {own.sum():,} students, "
                    "as when a column is copied. Restore the right responses, or remove one from the items."
                )

    @cached_property
    def _marks(self) -> Floats:
        """A random number for each response code, the same in every item; axes (item, place)."""
        marks, of_code = np.zeros((len(self.rules), self.width)), cache(lambda code: int(key_of(code)) / 2.0**64)
        for own, rule in zip(marks, self.rules, strict=True):
            own[: len(rule.outcomes)] = [of_code(each.code) for each in rule.outcomes]
        return marks

    def _look_up(self, item: int, found: list[str]) -> tuple[Ints, Floats]:
        """The place in the item's rule, and the score, of each code found in the data."""
        rule = self.rules[item]
        known = {
            each.code: (_ABSENT if each.kind == NOT_PRESENTED else place, each.conditioning)
            for place, each in enumerate(rule.outcomes)
        }

        def entry(code: str) -> tuple[int, float]:
            if code in known or code in _BLANK:
                return known.get(code, (_ABSENT, math.nan))
            fraction = float(code) if rule.scored and code.replace(".", "", 1).isdigit() else -1
            below, above = str(math.floor(fraction)), str(math.ceil(fraction))
            between = {below, above} <= {each.code for each in rule.outcomes if each.kind == ANSWERED}
            return (known[below][0], fraction) if between else (_UNDECLARED, math.nan)

        places, scores = zip(*map(entry, found), strict=True)
        return np.array(places, np.uint8), np.array(scores, np.float32)

    def _undeclared(self, item: int, code: str) -> str:
        declared = listing(outcome.code or "blank" for outcome in self.rules[item].outcomes)
        # Where columns are shifted, a longer cell may be a name or an id.
        shown = f" '{code}'" if len(code) <= 2 or fit_for_a_log(code) == f"'{code}'" else ""
        return (
            f"the response code{shown} is not declared for item {self.names[item]}, whose codes are {declared}. "
            "Correct it, or declare it in the item's score_map. If it is a missing code, say in scoring.codes which "
            "kind, such as omitted or not_presented."
        )


def packed_responses(offsets: Ints, *columns: Ints | Floats) -> dict[str, pa.Array]:
    return {name: packed_column(offsets, values) for name, values in zip(PACKED, columns, strict=True)}
