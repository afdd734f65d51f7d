"""SPSS, Stata and SAS files, with their labels and declared missing values."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa
import pyreadstat

from groupscore.common.addresses import is_url
from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.files.encoding import stated_encoding
from groupscore.files.source import BATCH_ROWS, Code, Declared, Source, numbered
from groupscore.files.storage import open_file, size_of, stem_and_suffix
from groupscore.files.values import widened

_READERS = {"sav": "sav", "zsav": "sav", "dta": "dta", "sas7bdat": "sas7bdat", "xpt": "xport", "sas7bcat": "sas7bcat"}
# A compressed file is unpacked from its start to reach each chunk, so chunks are large.
_CHUNK_CELLS = 2**24
# Where few columns are read, that unpacking is most of the work.
_CHOSEN_CELLS = 2**26
# A transport file does not count its rows, so only its length can show that it was cut short.
_TRANSPORT_RECORD = 80
# pyreadstat keeps an open file in a global.
_ONE_AT_A_TIME = threading.Lock()


def read_statistical(path: str, catalog: str | None, encoding: str | None) -> Source:
    """A split for each chunk of rows. `catalog` is the .sas7bcat file with a SAS file's value labels."""
    if stem_and_suffix(path)[1] == "xpt" and size_of(path) % _TRANSPORT_RECORD:
        raise InputError(f"{path} ends within a record. Check that the file is complete.")
    encoding = stated_encoding(encoding)
    about = _read(path, encoding, metadataonly=True, output_format="dict")[1]
    label_sets = _read(catalog, encoding)[1].value_labels if catalog else about.value_labels
    numeric = frozenset(name for name, kind in about.readstat_variable_types.items() if kind != "string")
    declared = {}
    for name, label in zip(about.column_names, about.column_labels, strict=True):
        labels = label_sets.get(about.variable_to_label.get(name), {})
        ranges = [(each["lo"], each["hi"]) for each in about.missing_ranges.get(name, [])]
        tags = [_code(code, True) for code in labels if name in numeric and isinstance(code, str)]
        declared[name] = Declared(
            label or "",
            {_code(code, name in numeric): text for code, text in labels.items()},
            (*(low for low, high in ranges if low == high), *tags),
            tuple((low, high) for low, high in ranges if low != high),
        )
    splits_with = partial(_splits, path, encoding, numeric, about.column_names, about.number_rows)
    return Source(
        path,
        about.column_names,
        splits_with(declared),
        declared,
        files=(path, *filter(None, [catalog])),
        whole_numbers=numeric,
        untyped=numeric,
        splits_with=splits_with,
    )


def _splits(
    path: str,
    encoding: str | None,
    numeric: frozenset[str],
    names: list[str],
    rows: int | None,
    wanted: Collection[str],
) -> list[Any]:
    chosen = [name for name in names if name in wanted]
    is_all = len(chosen) == len(names)
    size = max(BATCH_ROWS, (_CHUNK_CELLS if is_all else _CHOSEN_CELLS) // max(len(chosen), 1))
    chunk = partial(_chunk, path, encoding, numeric, None if is_all else chosen, size)
    return [partial(chunk, start) for start in range(0, rows or 0, size)] or [partial(_until_the_end, chunk, size)]


def _code(value: Any, numeric: bool) -> Code:
    """Stata's and SAS's lettered missing values are written .a, as those programs write them."""
    return f".{value}" if numeric and isinstance(value, str) else value


def _read(path: str, encoding: str | None, **options: Any) -> Any:
    kind = _READERS.get(stem_and_suffix(path)[1])
    if kind is None:
        raise InputError(f"{path} is no SAS catalog. As the `layout` of a SAS file, give its .sas7bcat file.")
    if kind != "sas7bcat":
        options |= {"disable_datetime_conversion": True} | ({} if kind == "xport" else {"user_missing": True})
    try:
        with _ONE_AT_A_TIME, open_file(path) if is_url(path) else contextlib.nullcontext(path) as file:
            return getattr(pyreadstat, f"read_{kind}")(file, encoding=encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Check that the file is complete, unzipped and of the format that its "
            "name says; if its text is at fault, give its `encoding`, such as cp1252."
        ) from None


def _chunk(
    path: str, encoding: str | None, numeric: frozenset[str], chosen: list[str] | None, size: int, start: int
) -> Iterator[pa.Table]:
    frame, about = _read(path, encoding, usecols=chosen, row_offset=start, row_limit=size)
    columns = {}
    for name, cells in frame.items():
        # Stata stores most numbers in single precision.
        kind = pa.float32() if about.readstat_variable_types[name] == "float" else pa.float64()
        if name in about.missing_user_values:
            numbers = widened(pa.array([None if isinstance(cell, str) else cell for cell in cells], kind)).to_pylist()
            codes = (
                _code(cell, True) if isinstance(cell, str) else each for cell, each in zip(cells, numbers, strict=True)
            )
            spelt = [None if code is None or code != code else str(plain_number(code)) for code in codes]
            columns[name] = pa.array(spelt, pa.string())
        else:
            # The command line hides pandas from pyarrow, which would then take a Series one cell at a time.
            values = pa.array(cells.to_numpy(), from_pandas=True)
            columns[name] = values.cast(kind if name in numeric else pa.string())
    return numbered(pa.table(columns).to_batches(BATCH_ROWS), start + 1)


def _until_the_end(chunk: Any, size: int) -> Iterator[pa.Table]:
    """The rows of a file that does not say how many it has."""
    for start in count(0, size):
        tables = list(chunk(start))
        yield from tables
        if sum(map(len, tables)) < size:
            return
