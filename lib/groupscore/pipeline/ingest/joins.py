"""School and teacher files, joined to the students as they are read."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints, ragged_positions, run_starts
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.data.missing import Missing, Statements
from groupscore.engine.protocol import ROW
from groupscore.engine.tables import values_of, whole, with_columns
from groupscore.files.batch import RawBatch, in_whole_digits
from groupscore.files.columnar import collected, in_fixed_order
from groupscore.files.readers import each_input, on_driver, open_sources
from groupscore.files.reading import content_hash
from groupscore.files.source import Declared, Source, find_column, numbered, stacked
from groupscore.files.storage import stem_and_suffix
from groupscore.files.values import without, without_no_values
from groupscore.pipeline.ingest.matches import LINK, SHARE, Match
from groupscore.study.sections.data import Join
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

JOINED_CELLS = 100_000_000
"""Every worker holds a joined file whole."""


class JoinedFile:
    """The rows of one entry of `joins`, which may come from several files."""

    def __init__(self, join: Join, number: int, settings: Settings) -> None:
        self._join, self._settings = join, settings
        inputs = [on_driver(each) for each in each_input(join.path)]
        sources = open_sources(inputs, "joined", join.layout, join.encoding, join.sheet)
        # The order of a student's links decides their keys, and a table has no order of its own.
        self._sources = [collected(in_fixed_order(each) if join.weight else each) for each in sources]
        first = self._sources[0]
        self._name = first.name if len(inputs) == 1 else f"{first.name} and {len(inputs) - 1} more"
        is_one_file = len(inputs) == 1 and first.files
        stem = PurePosixPath(stem_and_suffix(first.name)[0]).name if is_one_file else f"join{number}"
        stem = join.table.replace("`", "").rpartition(".")[2] if join.table else stem
        self._marker = "in_" + re.sub(r"\W", "_", join.name or stem)
        self._on = self._with_samples(join.on)
        self._declared = _agreed(self._sources)
        self._untyped = {folded(name) for source in self._sources for name in source.untyped_columns}
        self._batches = self._read()
        self._rows = stacked([self._uniform(*each) for each in zip(self._sources, self._batches, strict=True)])
        self._index = self._indexed()

    @property
    def keys(self) -> list[str]:
        """The students' columns on which it is joined."""
        return list(self._on)

    @property
    def offered(self) -> list[str]:
        """The columns that it adds, unless the students have them."""
        return [*self._offered, self._marker]

    @property
    def _offered(self) -> dict[str, str]:
        own_keys = set(map(folded, self._on.values()))
        return {self._join.prefix + spelt: name for name, (spelt, _) in self._declared.items() if name not in own_keys}

    def attach(self, students: Source) -> Source:
        """The source with this file's columns. Of two columns with one name, the students' own is kept."""
        keys = [find_column(name, students.columns, students.name, "named by joins.on") for name in self._on]
        offered, taken = self._offered, set(map(folded, students.columns))
        if folded(self._marker) in taken:
            raise InputError(f"The join of {self._name} adds '{self._marker}', which exists. Give the join a `name`.")
        added = {new: name for new, name in offered.items() if folded(new) not in taken}
        if clashing := [new for new in offered if new not in added]:
            log.info("%s: the students have their own %s. A `prefix` keeps both.", self._name, listing(clashing))
        rows = pa.table({new: self._rows[name] for new, name in added.items()})
        declared = {new: self._declared[name][1] for new, name in added.items()}
        by_school = folded(self._settings.design.school or "") in set(map(folded, self._on))
        # The order of a student's links decides their keys.
        hashed = next(numbered([self._rows])) if self._join.weight else self._rows
        return replace(
            students,
            columns=[*students.columns, *added, self._marker],
            declared=students.declared | declared,
            typed=True,
            untyped=students.untyped_columns | {new for new, name in added.items() if name in self._untyped},
            steps=(*students.steps, partial(_left_join, students.name, keys, self._index, rows, self._marker)),
            step_content=(*students.step_content, repr((content_hash(hashed), declared, self._marker))),
            joined=students.joined | {self._marker: Match(self._name, len(self._rows), by_school)},
        )

    def _with_samples(self, on: dict[str, str]) -> dict[str, str]:
        """Ids restart in each country or state, so its column is part of the key wherever the file has it."""
        design, present = self._settings.design, set(map(folded, self._sources[0].columns))
        named = set(map(folded, [*on, *on.values()]))
        scopes = [name for name in (design.jurisdiction, *design.independent) if name]
        return on | {name: name for name in scopes if folded(name) in present - named}

    def _read(self) -> list[RawBatch]:
        cells, batches = 0, []
        for source in self._sources:
            tables = []
            for table in (table for split in source.splits for table in split()):
                cells += len(table) * table.num_columns
                limits.require_within(cells, JOINED_CELLS, f"cells in {self._name}", "Keep fewer of its columns.")
                tables.append(table)
            if not sum(map(len, tables)):
                raise InputError(f"{source.name} has no rows. Check that the file is complete.")
            batches.append(RawBatch(source.name, stacked(tables)))
        return batches

    def _uniform(self, source: Source, batch: RawBatch) -> pa.Table:
        """A file's rows under folded names, less the missing codes that not every file declares."""
        columns = {}
        for name in source.columns:
            own, cells = source.declared.get(name, Declared()), batch.table[name]
            agreed = self._declared[folded(name)][1]
            if (own.missing, own.missing_ranges) != (agreed.missing, agreed.missing_ranges):
                cells = without(cells, Missing(own.missing, own.missing_ranges).within(cells))
            columns[folded(name)] = cells
        return pa.table(columns)

    def _encoded_keys(self) -> pa.DictionaryArray:
        keys = []
        for source, batch in zip(self._sources, self._batches, strict=True):
            names = [find_column(name, source.columns, source.name, "named by joins.on") for name in self._on.values()]
            keys.append(_keys(batch, names))
        return pa.concat_arrays(keys).dictionary_encode()

    def _indexed(self) -> RowIndex:
        encoded = self._encoded_keys()
        weight = np.concatenate(list(map(self._link_weights, self._sources, self._batches)))
        key = values_of(encoded.indices.fill_null(-1))
        usable = np.flatnonzero((key >= 0) & (weight > 0))
        order = usable[np.argsort(key[usable], kind="stable")]
        starts = run_starts(key[order])
        counts = np.diff(np.r_[starts, len(order)])
        if not len(order):
            raise InputError(
                f"{self._name} has no row with a key and a link weight. Check the join's `on` and `weight`."
            )
        if self._join.weight is None and (counts > 1).any():
            raise self._repeated(*order[starts[np.argmax(counts > 1)] :][:2])
        shares = weight[order] / np.repeat(np.add.reduceat(weight[order], starts), counts)
        distinct = encoded.dictionary.take(key[order[starts]])
        return RowIndex(distinct, starts, counts, order, shares if self._join.weight else None)

    def _link_weights(self, source: Source, batch: RawBatch) -> Floats:
        """A row whose weight is missing or zero links nobody, as a science teacher's does not for mathematics."""
        if self._join.weight is None:
            return np.ones(len(batch))
        column = find_column(self._join.weight, source.columns, source.name, "named by joins.weight")
        missing = Statements(self._settings).missing(source, column)
        weights = np.where(missing.within(batch.table[column]), 0, np.nan_to_num(batch.numbers(column)))
        batch.refuse(weights < 0, column, "the link weight is negative. Correct it.")
        return weights

    def _repeated(self, first: int, second: int) -> InputError:
        places = [f"{batch.file}, row {row}" for batch in self._batches for row in batch.table[ROW].to_pylist()]
        return InputError(
            f"{places[second]} repeats the key ({listing(self._on.values())}) of {places[first]}. Add columns to `on` "
            "until each key has one row, or name a link `weight` that shares a student among the rows."
        )


def _agreed(sources: list[Source]) -> dict[str, tuple[str, Declared]]:
    """Each column's spelling, all its labels, and its missing values if the files agree on them; by folded name."""
    found: dict[str, tuple[str, Declared]] = {}
    for source in sources:
        for column in source.columns:
            own = source.declared.get(column, Declared())
            spelt, earlier = found.get(folded(column), (column, own))
            if (own.missing, own.missing_ranges) != (earlier.missing, earlier.missing_ranges):
                earlier = replace(earlier, missing=(), missing_ranges=())
            found[folded(column)] = spelt, replace(earlier, labels=own.labels | earlier.labels)
    return found


def _keys(batch: RawBatch, columns: list[str]) -> pa.Array:
    """One text for each row, null if a part is. 7, 7.0 and 007 are one key, since formats differ in what they keep."""
    texts = (without_no_values(in_whole_digits(batch.identifiers(name))) for name in columns)
    parts = (pc.replace_substring_regex(text, r"^0*(\d+)(\.0*)?$", r"\1") for text in texts)
    return whole(pc.utf8_lower(reduce(lambda left, right: pc.binary_join_element_wise(left, right, "\x1f"), parts)))


@dataclass(frozen=True)
class RowIndex:
    """The distinct keys, and the run of `rows` that each has. `shares` add to 1 within a run."""

    keys: pa.Array
    starts: Ints
    counts: Ints
    rows: Ints
    shares: Floats | None


def _left_join(file: str, on: list[str], index: RowIndex, rows: pa.Table, marker: str, table: pa.Table) -> pa.Table:
    """The marker column holds the number of the row that was joined."""
    key = values_of(pc.index_in(_keys(RawBatch(file, table), on), index.keys).fill_null(-1))
    counts = np.where(key < 0, 1, index.counts[key])
    student = np.repeat(np.arange(len(table)), counts)
    place, unmatched = ragged_positions(index.starts[key], counts), key[student] < 0
    row = pa.array(index.rows[place], mask=unmatched)
    table = table if len(student) == len(table) else table.take(student)
    added = {name: rows[name].take(row) for name in rows.column_names} | {marker: row}
    if index.shares is not None:
        added |= {SHARE: np.where(unmatched, 1, index.shares[place]), LINK: place - index.starts[key][student]}
    return with_columns(table, added)
