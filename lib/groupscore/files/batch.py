"""A batch of raw records, read with errors that name the file, the column and the row."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.errors import InputError, RowError, fit_for_a_log
from groupscore.common.keyed_random import Keys, text_keys
from groupscore.engine.protocol import ROW
from groupscore.engine.tables import unpacked, values_of
from groupscore.files.values import (
    NO_NUMBER,
    SPREADSHEET_ERROR,
    as_numbers,
    as_text,
    contains,
    distinct_codes,
    spellings_of,
    without,
    without_no_values,
)

_LARGEST_NUMBER, _LARGEST_WEIGHT = 1e30, 1e12
_EXACT_IN_SINGLE_PRECISION = 2**24
# R writes the exact 125000000 as 1.25e+08, but only where that is the shorter.
_EXACT_ID = r"^\d(\.\d)?e\+(0[1-9]|1[0-4])$|^\d\.\d\de\+0[89]$"
_ROUNDED_ID = r"^\d([.,]\d+)?E\+\d+$|^\d\.\d\d+e\+\d+$"

_ROUNDED_LONG_NUMBER = r"^\d([.,]\d{1,5})?E\+[12]\d$"


@dataclass(frozen=True)
class RawBatch:
    """Records of one file. Messages give row numbers and never ids, because they end up in logs."""

    file: str
    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Ints:
        return values_of(self.table[ROW])

    def error(self, column: str, place: int, problem: str) -> InputError:
        return RowError.at(self.file, [column], self.rows[place], problem)

    def refuse(self, wrong: Bools, column: str, problem: str) -> None:
        """Raise for the first record that is wrong, if any is."""
        if wrong.any():
            raise self.error(column, int(np.argmax(wrong)), problem)

    def numbers(self, column: str) -> Floats:
        values, wrong = as_numbers(self.table[column])
        if wrong is not None:
            shown = fit_for_a_log(self.table[column][wrong].as_py(), "the text in this cell")
            raise self.error(column, wrong, f"{shown} is not a number. Correct it, or leave the cell empty.")
        self.refuse_huge(values, column)
        return values

    def refuse_huge(self, values: Floats, column: str, largest: float = _LARGEST_NUMBER) -> None:
        """Such a number is some program's missing code, and sums of its powers overflow."""
        problem = "the number is too large to be real. Correct it, or leave the cell empty."
        self.refuse((values > largest) | (values < -largest), column, problem)

    def weights(self, column: str) -> Floats:
        values = self.numbers(column)
        self.refuse(np.isnan(values), column, "the weight is missing. Fill it in, or leave the student out.")
        self.refuse(values < 0, column, "the weight is negative. Correct it, or leave the student out.")
        self.refuse_huge(values, column, _LARGEST_WEIGHT)
        return values

    def text(self, column: str) -> pa.Array:
        """Trimmed text, null where empty. A formula that failed is no category."""
        text = as_text(self.table[column])
        if not (contains(text, b"#") or contains(text, b"Err:")):
            return text
        errors = self._matches(text, SPREADSHEET_ERROR) & ~values_of(pc.is_in(text, pa.array(NO_NUMBER)))
        if errors.any():
            place = int(np.argmax(errors))
            raise self.error(column, place, f"'{text[place]}' is a formula's error. Correct it, or empty the cell.")
        return text

    def identifiers(self, column: str) -> pa.Array:
        """Text that tells students, schools or groups apart, and so must have all its digits."""
        if pa.types.is_float32(self.table[column].type):
            self.refuse(
                np.abs(as_numbers(self.table[column])[0]) > _EXACT_IN_SINGLE_PRECISION,
                column,
                "the id is too long for single precision, such as Stata's float, and may have lost digits. Make it "
                "again from the original, as long, double or text.",
            )
        text = self.text(column)
        if contains(text, b"+"):
            self.refuse(
                self._matches(text, _ROUNDED_ID) & ~self._matches(text, _EXACT_ID),
                column,
                "the id is in scientific notation, as a spreadsheet saves long numbers, and may have lost digits. Save "
                "it again from the original, with the column formatted as text.",
            )
        return text

    def refuse_rounded_codes(self, column: str) -> None:
        """Any column may become a grouping, and one of numbers so long is nearly always one of ids."""
        text = as_text(self.table[column])
        if contains(text, b"E+"):
            self.refuse(
                self._matches(text, _ROUNDED_LONG_NUMBER),
                column,
                "the number is in a spreadsheet's scientific notation, which merges long codes. Save it again from the "
                "original, with the column formatted as text. If it is an amount, or of no use, give it `type: number` "
                "under variables.",
            )

    @staticmethod
    def _matches(text: pa.Array, pattern: str) -> Bools:
        return values_of(pc.match_substring_regex(text, pattern).fill_null(False))

    def required_text(self, column: str, what: str) -> pa.Array:
        text = without_no_values(self.identifiers(column))
        self.refuse(values_of(text.is_null()), column, f"the {what} is missing. Fill it in, or remove the row.")
        return text

    def codes(self, column: str) -> tuple[Ints, list[str]]:
        return distinct_codes(self.table[column])

    def has_code(self, column: str, codes: Collection[str]) -> Bools:
        place, found = self.codes(column)
        return np.array([not spellings_of(code).isdisjoint(codes) for code in found])[place]

    def with_cells(self, column: str, cells: pa.Array | pa.ChunkedArray) -> RawBatch:
        """These records with that column alone."""
        return replace(self, table=pa.table({column: cells, ROW: self.table[ROW]}))

    def without(self, column: str, missing: Bools) -> RawBatch:
        """To read that column, with null where it is `missing`."""
        return self.with_cells(column, without(self.table[column], missing)) if missing.any() else self

    def filter(self, kept: Bools) -> RawBatch:
        return self if kept.all() else replace(self, table=self.table.filter(kept))


def in_whole_digits(ids: pa.Array) -> pa.Array:
    """Ids without what programs add to whole numbers: pandas writes 70001.0, and R writes 100000 as 1e+05."""
    if contains(ids, b"e+"):
        short = pc.match_substring_regex(ids, _EXACT_ID)
        ids = pc.coalesce(as_text(pc.if_else(short, ids, None).cast(pa.float64())), ids)
    return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1") if contains(ids, b".") else ids


def matching_keys(ids: pa.Array | pa.ChunkedArray) -> Keys:
    """Hashes by which a student is found in another file, which another program may have written."""
    return keys_of(in_whole_digits(as_text(ids)))


def keys_of(column: pa.Array | pa.ChunkedArray) -> Keys:
    """A hash of each cell's text."""
    offsets, content = unpacked(as_text(column), np.uint8)
    return text_keys(content, offsets)
