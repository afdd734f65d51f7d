"""R's .rds and .RData files. rdata parses them, and runs nothing that they hold.

Its conversion to pandas drops the attributes that hold haven's labels, so columns are taken from the parsed tree.
"""

from __future__ import annotations

import lzma
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from rdata.conversion import convert_char
from rdata.parser import RObject, RObjectType, parse_data

from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded
from groupscore.files.columnar import splits_in_memory, typed_source
from groupscore.files.encoding import stated_encoding
from groupscore.files.source import Declared, Source
from groupscore.files.storage import digest, open_stream, stem_and_suffix
from groupscore.files.values import as_numbers

_NUMBERS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)
_MOST_CATEGORIES = 20
_MALFORMED = (ValueError, NotImplementedError, AssertionError, EOFError, OSError, IndexError, RecursionError)


def read_r_data(path: str, name: str | None, purpose: str, encoding: str | None) -> Source:
    """The data frame of that `name`, else the one named after its purpose, else the only one."""
    frames = _frames(path, digest(path), stated_encoding(encoding))
    if not frames:
        raise InputError(f"{path} holds no data frame. In R, save one with saveRDS(as.data.frame(x), FILE).")
    names = {folded(each): each for each in frames}
    if name and folded(name) not in names:
        raise InputError(f"{path} has no data frame '{name}'. {suggestion(name, frames)}")
    if len(frames) > 1 and folded(name or purpose) not in names:
        raise InputError(f"{path} has several data frames ({listing(frames)}). Name the right one with `sheet`.")
    return frames[names.get(folded(name or purpose), next(iter(frames)))]


def _source(path: str, table: pa.Table, declared: dict[str, Declared]) -> Source:
    # haven::as_factor makes a factor of any column that has a label, even of a continuous scale.
    scales = frozenset(column for column, each in declared.items() if _is_scale(each.order))
    declared = {column: replace(each, order=()) if column in scales else each for column, each in declared.items()}
    source = typed_source(path, table.schema, splits_in_memory(table), declared)
    doubles = frozenset(field.name for field in table.schema if pa.types.is_floating(field.type))
    return replace(source, files=(path,), untyped=scales, whole_numbers=source.whole_numbers | doubles)


def _is_scale(levels: tuple[Any, ...]) -> bool:
    numbers = np.isfinite(as_numbers(pa.array(levels, pa.string()))[0]).sum() if levels else 0
    return bool(numbers > max(_MOST_CATEGORIES, len(levels) / 2))


@lru_cache(2)
def _frames(path: str, content: Any, encoding: str | None) -> dict[str, Source]:
    """A file's columns are known only once all of it is parsed, and one call asks for them several times."""
    stem, suffix = stem_and_suffix(path)
    with open_stream(path) as stream:
        stored = stream.read()
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parse_data(stored, extension=f".{suffix}")
    except (*_MALFORMED, lzma.LZMAError, zlib.error):
        raise InputError(
            f"{path} cannot be read as R's data. Check that it is complete, and that saveRDS or save wrote it."
        ) from None
    reader = _Reader(path, encoding or parsed.extra.encoding or "utf-8", bool(encoding))
    is_workspace = parsed.object.info.type == RObjectType.LIST
    objects = reader.named(parsed.object) if is_workspace else {stem.rpartition("/")[2]: parsed.object}
    with warnings.catch_warnings(action="ignore"):
        frames = {name: each for name, each in objects.items() if "data.frame" in reader.classes(each)}
        return {name: _source(path, *reader.frame(each)) for name, each in frames.items()}


@dataclass(frozen=True)
class _Reader:
    """`encoding` is that of text which does not say its own, or if it `is_stated`, of all text."""

    path: str
    encoding: str
    is_stated: bool

    def frame(self, frame: RObject) -> tuple[pa.Table, dict[str, Declared]]:
        about = self.named(frame.attributes)
        names, row_names = self.texts(about.get("names")), about["row.names"].value
        # R stores the row numbers 1 to n as NA and -n.
        is_compact = len(row_names) == 2 and np.ma.is_masked(row_names[0])
        rows = abs(int(row_names[1])) if is_compact else len(row_names)
        labels = self.texts(about.get("variable.labels"))
        labelled = dict(zip(self.names(about.get("variable.labels")), labels, strict=False))
        columns, declared = [], {}
        for name, column in zip(names, frame.value, strict=True):
            cells, own = self.column(column, rows)
            columns.append(cells)
            declared[name] = replace(own, label=own.label or labelled.get(name) or "")
        return pa.Table.from_arrays(columns, list(map(str, names))), declared

    def column(self, column: RObject, rows: int) -> tuple[pa.Array, Declared]:
        """A list or a matrix is empty, as are nested columns of any format."""
        about, cells = self.named(column.attributes), self.cells(column)
        if len(cells) != rows or pa.types.is_null(cells.type):
            return pa.nulls(rows), Declared()
        label = next(iter(self.texts(about.get("label") or about.get("variable.label"))), None) or ""
        if "factor" in self.classes(column):
            levels = self.texts(about.get("levels"))
            texts = pa.array([None, *levels], pa.string()).take(cells)
            return texts, Declared(label, order=tuple(level for level in levels if level is not None))
        coded = about.get("labels") or about.get("value.labels")
        pairs = zip(self.cells(coded).to_pylist(), self.names(coded), strict=False)
        ends = self.cells(about.get("na_range")).to_pylist()
        return cells, Declared(
            label,
            # Stata's and SAS's lettered values are kinds of NA in R, and so are no codes.
            {code: text for code, text in pairs if code is not None and text},
            tuple(code for code in self.cells(about.get("na_values")).to_pylist() if code is not None),
            ((ends[0], ends[1]),) if len(ends) == 2 else (),
        )

    def cells(self, vector: RObject | None) -> pa.Array:
        """NA and NaN are null."""
        if vector is not None and vector.info.type == RObjectType.STR:
            return pa.array(self.texts(vector), pa.string())
        if vector is None or vector.info.type not in _NUMBERS:
            return pa.nulls(0)
        values, missing = np.ma.getdata(vector.value), np.ma.getmaskarray(vector.value)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        if "integer64" in self.classes(vector):
            values = values.view(np.int64)
            missing = values == np.iinfo(np.int64).min
        elif vector.info.type == RObjectType.REAL:
            missing = np.isnan(values)
        return pa.array(values, mask=missing)

    def classes(self, each: RObject) -> list[Any]:
        return self.texts(self.named(each.attributes).get("class"))

    def names(self, vector: RObject | None) -> list[Any]:
        return self.texts(self.named(vector.attributes).get("names")) if vector else []

    def named(self, pairs: RObject | None) -> dict[str, RObject]:
        """A pairlist, which holds an object's attributes or a workspace's objects."""
        return dict(self._pairs(pairs))

    def _pairs(self, pairs: RObject | None) -> Iterator[tuple[str, RObject]]:
        while pairs is not None and pairs.info.type == RObjectType.LIST and pairs.tag is not None:
            symbol = pairs.tag.referenced_object or pairs.tag
            value, pairs = pairs.value
            yield self._text(symbol.value), value

    def texts(self, vector: RObject | None) -> list[Any]:
        return list(map(self._text, vector.value)) if vector and vector.info.type == RObjectType.STR else []

    def _text(self, characters: RObject) -> Any:
        text = convert_char(characters, default_encoding=self.encoding, force_default_encoding=self.is_stated)
        if isinstance(text, bytes):
            raise InputError(f"{self.path} has text that is not {self.encoding}. Give its `encoding`, such as cp1252.")
        return text
