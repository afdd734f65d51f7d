"""NAEP's fixed-width files, read by their .fr2 layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from groupscore.common.addresses import split_query
from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.files.source import BATCH_ROWS, Code, Declared, Source, numbered
from groupscore.files.storage import children, open_stream, stem_and_suffix

_LABELS_START, _LABEL_WIDTH = 90, 28
_SPACE, _ZERO = b" 0"


@dataclass(frozen=True)
class _Field:
    name: str
    start: int
    width: int
    decimals: int
    declared: Declared


def read_fixed_width(path: str, layout: str | None) -> Source:
    """Without a layout, the .fr2 file of the same name beside the data is used."""
    layout = layout or _layout_beside(path)
    fields = _read_layout(layout)
    declared = {field.name: field.declared for field in fields}
    columns = [field.name for field in fields]
    return Source(path, columns, [partial(_records, path, fields)], declared, typed=False, files=(path, layout))


def _layout_beside(path: str) -> str:
    wanted = f"{stem_and_suffix(path)[0]}.fr2"
    place, query = split_query(path)
    for candidate in children((place.rpartition("/")[0] or ".") + query):
        if folded(candidate) == folded(wanted + query):
            return candidate
    raise InputError(f"{path} is read as fixed width, but there is no {wanted}. Give its `layout`.")


def _read_layout(path: str) -> list[_Field]:
    with open_stream(path) as stream:
        # Positions count bytes, so the text is decoded one byte to a character.
        lines = stream.read().decode("latin-1").split("\n")
    fields = []
    for number, line in enumerate(lines, 1):
        if line.strip(" \r\x1a"):
            try:
                fields.append(_field(line.rstrip("\r")))
            except ValueError:
                raise InputError(
                    f"{path}, line {number} is not an .fr2 field: name in columns 1-8, start in 9-12, width in "
                    "13-14, decimals in 15. Use the layout as it was delivered."
                ) from None
    if not fields:
        raise InputError(f"{path} is empty. Check that the layout is complete.")
    return fields


def _field(line: str) -> _Field:
    labels: dict[Code, str] = {}
    for place in range(int(line[88:90].strip() or 0)):
        entry = line[_LABELS_START + place * _LABEL_WIDTH :][:_LABEL_WIDTH]
        labels[float(entry[:2])] = entry[2:22].strip()
    declared = Declared(line[20:70].strip(), labels, key=line[70:80].split()[0] if line[70:71].strip() else "")
    return _Field(line[:8].strip(), int(line[8:12]) - 1, int(line[12:14]), int(line[14].strip() or 0), declared)


def _records(path: str, fields: list[_Field]) -> Iterator[pa.Table]:
    try:
        with open_stream(path) as stream:
            yield from numbered(_tables(path, BufferedReader(stream), fields))
    except OSError as error:
        raise InputError(f"{path} cannot be read to its end ({error}). Check that the file is complete.") from None


def _tables(path: str, stream: BufferedReader, fields: list[_Field]) -> Iterator[pa.Table]:
    length, seen = max(field.start + field.width for field in fields), 0
    while raw := list(islice(stream, BATCH_ROWS)):
        lines = [line.rstrip(b"\r\n\x1a") for line in raw if line.strip(b" \r\n\x1a")]
        # Editors strip the blanks at the end of a line, but a short last line with no line end was cut off.
        cut_off = bool(lines) and not raw[-1].endswith((b"\n", b"\x1a")) and len(lines[-1]) < length
        overlong = next((place for place, line in enumerate(lines) if len(line.rstrip()) > length), None)
        if cut_off or overlong is not None:
            place = len(lines) - 1 if overlong is None else overlong
            raise InputError(
                f"{path}, row {seen + place + 1} has {len(lines[place])} characters and the layout describes "
                f"{length}. The file is cut short, or the layout belongs to another file."
            )
        padded = b"".join(line[:length].ljust(length) for line in lines)
        characters = np.frombuffer(padded, np.uint8).reshape(-1, length).T.copy()
        seen += len(lines)
        yield pa.table(
            {field.name: _column(characters[field.start :][: field.width], field.decimals) for field in fields}
        )


def _column(characters: NDArray[np.uint8], decimals: int) -> pa.Array:
    """A field from its characters (place, record): numbers where it is all digits, else text."""
    digits, blank = characters - np.uint8(_ZERO), characters == _SPACE
    is_digit = digits < 10
    leading_zero = decimals == 0 and len(digits) > 2 and bool((digits[0] == 0).any())
    if (is_digit | blank).all() and not (blank[1:] & is_digit[:-1]).any() and len(digits) <= 15 and not leading_zero:
        values = 10.0 ** np.arange(len(digits))[::-1] @ (digits * is_digit)
        return pa.array(values / 10**decimals, mask=blank[-1])
    cells = np.char.strip(
        np.char.decode(np.ascontiguousarray(characters.T).view(f"S{len(characters)}")[:, 0], "latin-1")
    )
    if decimals:
        implied = np.char.isdigit(np.char.lstrip(cells, "+-"))
        cells = np.where(implied, np.char.add(cells, f"e-{decimals}"), cells)
    return pa.array(cells, pa.string(), mask=cells == "")
