"""Which cells hold a declared missing value."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Bools, Floats
from groupscore.common.names import folded, plain_number
from groupscore.engine.tables import unpacked, values_of
from groupscore.files.source import Code, Declared, Source
from groupscore.files.values import (
    LETTERED_MISSING,
    as_numbers,
    as_text,
    code_text,
    distinct_codes,
    is_string,
    is_text,
)
from groupscore.study.sections.data import DataKeys, Variable

_LONGEST_CODE = 2


@dataclass(frozen=True)
class Missing:
    """The missing codes and ranges of one column of one file. `words` are labels that mean no answer."""

    codes: tuple[Code, ...]
    ranges: tuple[tuple[float, float], ...]
    words: tuple[str, ...] = ()

    def within(self, cells: pa.Array | pa.ChunkedArray) -> Bools:
        coded = self._coded(cells)
        if not (self.words and is_string(cells) and unpacked(cells, np.uint8)[1].max(initial=0) >= ord("A")):
            return coded
        text = pc.utf8_lower(as_text(cells))
        both = coded | values_of(pc.is_in(text, pa.array(self.words)))
        if (both == coded).all() or as_numbers(cells.filter(~both))[1] is None:
            return both
        # PIAAC's N is a missing code among numbers, but an industry among letters.
        return coded | (both & values_of(pc.greater(pc.utf8_length(text), _LONGEST_CODE).fill_null(False)))

    def _coded(self, cells: pa.Array | pa.ChunkedArray) -> Bools:
        if not (self.codes or self.ranges):
            return np.zeros(len(cells), bool)
        if not is_text(cells):
            return self.among(as_numbers(cells)[0])
        place, found = distinct_codes(cells)
        codes = set(map(code_text, self.codes))
        return (np.array([code in codes for code in found]) | self.among(as_numbers(pa.array(found))[0]))[place]

    def among(self, numbers: Floats) -> Bools:
        missing = np.zeros(len(numbers), bool)
        for code in self.codes:
            with contextlib.suppress(ValueError):
                missing |= numbers == float(code)
        for low, high in self.ranges:
            missing |= (numbers >= low) & (numbers <= high)
        return missing


class Statements:
    """What the study file and its preset say about columns."""

    def __init__(self, settings: DataKeys) -> None:
        self._variables = {folded(name): each for name, each in settings.variables.items()}
        self._globs = list(map(folded, settings.variable_globs))
        self._meaning_none, self._nothing = tuple(map(folded, settings.missing_labels)), Variable()

    def names(self, column: str) -> bool:
        """Whether `variables` has the column, by its name or by a glob."""
        return bool(self._entries(column))

    def variable(self, column: str) -> Variable:
        """Key by key, a later glob overrules an earlier one, and the column's own name overrules them all."""
        if len(entries := self._entries(column)) < 2:
            return entries[0] if entries else self._nothing
        return Variable(**{key: getattr(each, key) for each in entries for key in each.model_fields_set})

    def _entries(self, column: str) -> list[Variable]:
        name = folded(column)
        keys = [*(glob for glob in self._globs if fnmatchcase(name, glob)), name]
        return [self._variables[key] for key in keys if key in self._variables]

    def labels(self, source: Source, column: str) -> dict[Code, str]:
        return source.declared.get(column, Declared()).labels | self.variable(column).labels

    def codes(self, source: Source, column: str, value: Code) -> list[str]:
        """The codes that a user means. A label stands for its codes, unless it is itself one of the codes."""
        labels = self.labels(source, column)
        labelled = [code for code, label in labels.items() if folded(label) == folded(str(value))]
        is_code = code_text(value) in map(code_text, labels)
        return [code_text(value)] if is_code or not labelled else list(map(code_text, labelled))

    def missing(self, source: Source, column: str) -> Missing:
        """What the file declares, the codes whose labels mean no answer, and what the study states."""
        if column not in source.declared and not self.names(column):
            return Missing((), (), self._meaning_none)
        own = source.declared.get(column, Declared())
        labelled = [code for code, label in self.labels(source, column).items() if folded(label) in self._meaning_none]
        codes = (*own.missing, *labelled, *self.variable(column).missing)
        return Missing(tuple(dict.fromkeys(map(plain_number, codes))), own.missing_ranges, self._meaning_none)


def lettered(cells: pa.Array | pa.ChunkedArray) -> Bools:
    """The cells of a column of numbers that hold a missing value of Stata's or SAS's, such as .a."""
    place, found = distinct_codes(cells)
    return np.array([bool(re.match(LETTERED_MISSING, code)) for code in found])[place]
