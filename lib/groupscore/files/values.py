"""Cells as numbers or as text, whatever type the file gave them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.engine.tables import values_of, whole

_LOCAL_NA = ("#NV", "#N/D", "#N/B", "#I/T")  # Excel saves #N/A in the user's language
NO_NUMBER = ("", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", ".", "NULL", "null", "#N/A", "#NULL!", *_LOCAL_NA)
"""What R, pandas, Stata, SPSS, SQL and spreadsheets write for a missing number."""

SPREADSHEET_ERROR = r"^(#[¡¿]?\p{Lu}[\p{Lu}/0_ ]+[!?]|#GETTING_DATA|#####+|Err:5\d\d)$"
"""What a formula that failed leaves in a cell, in any language: #REF!, #BEZUG!. It also fits the missing #NULL!."""

MINUS_SIGN = "\N{MINUS SIGN}"
LETTERED_MISSING = r"^\.[A-Za-z_]$"
"""How Stata and SAS write a missing number that has a reason."""

_FIRST_CELLS = 16
_SINGLE_DIGITS = 7
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789.+-"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return not any(check(kind) for check in numeric)


def is_string(column: pa.Array | pa.ChunkedArray) -> bool:
    """Narrower than `is_text`, which also covers dates, bytes and lists."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def contains(column: pa.Array | pa.ChunkedArray, character: bytes) -> bool:
    """A quick look at the bytes of a column of text, which spares most columns a slow search.

    For a slice it also sees the cells around it.
    """
    return character in bytes(whole(column).buffers()[2] or b"")


def any_like(text: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def without(cells: pa.Array | pa.ChunkedArray, missing: Bools) -> pa.Array | pa.ChunkedArray:
    """The cells with null where they are `missing`."""
    return pc.if_else(missing, None, cells) if missing.any() else cells


def widened(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Single precision as the decimals that were typed. Cast plainly, 0.7 is below a cut at 0.7."""
    array = whole(column)
    if not pa.types.is_float32(array.type):
        return array
    stored = values_of(array.cast(pa.float64()))
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(_SINGLE_DIGITS - 1 - np.floor(np.log10(np.abs(stored))), 0)
        typed = np.round(stored * scale) / scale
        return pa.array(np.where(typed.astype(np.float32) == stored, typed, stored), from_pandas=True)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, null where empty. Whole numbers have no decimal point, and integers keep every digit."""
    array = widened(column)
    if pa.types.is_floating(array.type):
        values = values_of(array)
        is_whole = (values == np.round(values)) & (np.abs(values) < 2.0**63)
        integers = pa.array(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(is_whole, integers, pa.array(values, from_pandas=True).cast(pa.string()))
    text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        # Some systems store an accent apart from its letter.
        encoded = text.dictionary_encode()
        composed = [unicodedata.normalize("NFC", each) for each in encoded.dictionary.to_pylist()]
        text = pa.array(composed, pa.string()).take(encoded.indices)
    return pc.if_else(pc.equal(text, ""), None, text)


def as_numbers(column: pa.Array | pa.ChunkedArray) -> tuple[Floats, int | None]:
    """Numbers with NaN for missing, and the place of the first cell that is no number, if any."""
    array = widened(column)
    if is_text(array):
        try:
            # A cast that fails is slow, and most that will fail do so on the first few cells.
            array[:_FIRST_CELLS].cast(pa.float64())
            array = array.cast(pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _numbers_among_text(array)
    values = values_of(array.cast(pa.float64(), safe=False))
    infinite = np.isinf(values)
    return (np.where(infinite, np.nan, values), int(np.argmax(infinite))) if infinite.any() else (values, None)


def _numbers_among_text(array: pa.Array) -> tuple[Floats, int | None]:
    encoded = array.cast(pa.string()).dictionary_encode("encode")
    text, place = _in_plain_digits(as_text(encoded.dictionary)), values_of(encoded.indices)
    is_number = pc.match_substring_regex(text, _NUMBER)
    is_missing = pc.or_(pc.is_in(text, pa.array(NO_NUMBER)), pc.match_substring_regex(text, LETTERED_MISSING))
    numbers = values_of(pc.if_else(is_number, text, None).cast(pa.float64()))
    wrong = (values_of(pc.invert(pc.or_(is_number, is_missing)).fill_null(False)) | np.isinf(numbers))[place]
    return np.where(wrong, np.nan, numbers[place]), int(np.argmax(wrong)) if wrong.any() else None


def _in_plain_digits(text: pa.Array) -> pa.Array:
    """Full-width digits, and an accountant's (1.5) or 1.5-. With no decimals, (1) is a code and 2- a school grade."""
    text = pc.replace_substring(text, MINUS_SIGN, "-")
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pa.array([cell and cell.translate(_FULL_WIDTH) for cell in text.to_pylist()], pa.string())
    return pc.replace_substring_regex(text, r"^\((\d*\.\d+)\)$|^(\d*\.\d+)-$", r"-\1\2")


def code_text(code: Any) -> str:
    """One spelling for a response or category code, so that 1, 1.0 and '01', or 'a' and 'A ', are the same."""
    text = str(int(code) if isinstance(code, bool) else code).strip()
    try:
        number = float(text)
    except ValueError:
        return unicodedata.normalize("NFC", text).upper()
    return str(int(number)) if number.is_integer() else repr(number)


def spellings_of(code: str) -> set[str]:
    """R and spreadsheets save a truth value as a word, and a study file's `true` arrives as 1."""
    return {code, {"TRUE": "1", "FALSE": "0"}.get(code, code)}


def distinct_codes(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Each cell's place among the distinct codes, and those codes; an empty cell's is ''."""
    encoded = widened(column).dictionary_encode("encode")
    found = ["" if code is None else code_text(code) for code in encoded.dictionary.to_pylist()]
    return values_of(encoded.indices.fill_null(-1)), [*found, ""]


def is_no_number(code: str) -> bool:
    """Whether a code is some program's way to write a missing number."""
    return code.upper() in map(str.upper, NO_NUMBER) or bool(re.match(LETTERED_MISSING, code))


def like_country_codes(levels: Iterable[str]) -> bool:
    return all(re.fullmatch("[A-Z]{2}", level) for level in levels if level not in NO_NUMBER)


def no_values(levels: Collection[str]) -> set[str]:
    """The levels of a column of text that stand for a missing value. Among the likes of ZA and BW, NA is Namibia."""
    found = set(NO_NUMBER).intersection(levels)
    return found - {"NA"} if "NA" in found and like_country_codes(levels) else found


def without_no_values(text: pa.Array, labelled: Collection[Any] = ()) -> pa.Array:
    """The text with null for R's NA and its like, unless they have a label."""
    if not pc.any(pc.is_in(text, pa.array(NO_NUMBER))).as_py():
        return text
    absent = no_values(pc.unique(text).drop_null().to_pylist()).difference(labelled)
    return pc.if_else(pc.is_in(text, pa.array(absent, pa.string())), None, text)
