"""A plain file or DataFrame as a source of students. Its rows take the lake's columns, so one selection serves both."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from groupscore.common.keyed_random import key_of, scoped
from groupscore.common.names import folded, plain_number
from groupscore.data.computed import Computed, with_computed
from groupscore.data.file_columns import ID_COLUMN, weight_column
from groupscore.data.plain_files import MOST_LEVELS, Levels, PlainTable, levels_of
from groupscore.data.selection import Selection
from groupscore.data.source import ResponseColumns, Source
from groupscore.data.students import Outcome
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import with_columns
from groupscore.files.batch import RawBatch
from groupscore.files.source import Declared
from groupscore.files.values import code_text, without, without_no_values
from groupscore.lake.schemas import KEY, column_for
from groupscore.lake.variables import Variable
from groupscore.survey.variance import Replication

_MOST_TO_SELECT_FROM = 1_000_000


class FileSource(Source):
    """Its students count as a simple random sample. The `missing` codes are empty cells among scores and responses.

    `taken` has the columns that were put to some use so far, and so are no items.
    """

    def __init__(self, table: PlainTable, weight: str | None = None, missing: Sequence[object] = ()) -> None:
        self.table, self.name, self.engine = table, table.name, table.engine
        self.weight, self.missing = weight_column(table, weight), frozenset(map(code_text, missing))
        self.design, self.weighted = Replication("srs", np.zeros((1, 0))), self.weight is not None
        self.id = next((name for name in table.columns if ID_COLUMN.fullmatch(folded(name))), None)
        self.files = [source.name for source in table.sources]
        self.taken = {self.weight} if self.weight else set()
        self._levels: dict[str, Levels] = {}

    @cached_property
    def batches(self) -> Dataset[RawBatch]:
        """The file's own cells, parsed once for all passes."""
        return self.table.batches().keep()

    def keep_codes(self, meant: Mapping[str, Collection[str]]) -> None:
        """By column, codes that the user says how to score. That overrules the file's declaring them missing."""
        declared = [each for source in self.table.sources for each in source.declared.values()]
        if any(each.missing or each.missing_ranges for each in declared):
            self.engine.release()
            self.table = replace(self.table, meant=meant)
            self.engine = self.table.engine
            vars(self).pop("batches", None)

    def variable(self, name: str, purpose: str) -> Variable:
        column = self._take(name, purpose)
        return self._described(self._levels[column]) if column in self._levels else Variable(column, is_text=True)

    def categories(self, names: Sequence[str], purpose: str, most: int = MOST_LEVELS) -> list[Variable]:
        columns = [self._take(name, purpose) for name in names]
        if unseen := [column for column in dict.fromkeys(columns) if column not in self._levels]:
            self._levels |= zip(unseen, levels_of(self.batches, unseen, most), strict=True)
        return [self._described(self._levels[column]) for column in columns]

    @property
    def names(self) -> list[str]:
        return list(self.table.columns)

    def numbers(self, name: str) -> Outcome:
        column = self._take(name, "for the scores")
        return Outcome(column, column_for("score", column), 1, None)

    def rows(
        self,
        selection: Selection,
        scores: Sequence[Outcome] = (),
        variables: Sequence[Variable] = (),
        columns: Sequence[str] = (),
        responses: ResponseColumns | None = None,
        replicates: bool = True,
        batch_size: int = 0,
    ) -> Dataset[pa.Table]:
        named = [*selection.variables, *variables]
        selecting = self.computed_among(selection.where.columns)
        read = [each.column for each in named] + [each.column for each in scores]
        computed = self.computed_among(column for column in read if column not in selection.where.columns)
        wanted = [(each, self._levels.get(each.name)) for each in named if each.column not in self.computed]
        scores, known = [each for each in scores if each.column not in self.computed], dict(self._levels)
        id_column = self.id if "id" in columns else None
        coded = [*(each.name for each in scores), *(responses.cells if responses else ())]
        # The function goes to the workers, and the source does not.
        files, weight, missing = self.files, self.weight, self.missing

        def with_lake_columns(batch: RawBatch) -> pa.Table:
            file = files.index(batch.file)
            order = {"file": np.full(len(batch), file), "row": batch.rows}
            table = pa.table(order | {each.column: _values(batch, each, levels) for each, levels in wanted})
            table = with_columns(table, _computed(selecting, known, missing, batch))
            # Rows that `where` drops are not parsed, so what is wrong in them is no error.
            selected = selection.where(table)
            batch, table = batch.filter(selected), table.filter(selected)
            table = with_columns(table, _computed(computed, known, missing, batch))
            batch = _without_codes(batch, coded, missing)
            added = {
                KEY: scoped(batch.rows.astype(np.uint64), key_of(file)).view(np.int64),
                "sample": np.zeros(len(batch), np.int64),
                "weight": batch.weights(weight) if weight else np.ones(len(batch)),
                **{each.column: batch.numbers(each.name) for each in scores},
            }
            if id_column:
                added["id"] = batch.identifiers(id_column)
            if responses and responses.pack:
                added |= responses.pack(batch)
            return with_columns(table, added)

        return self.batches.map(with_lake_columns)

    def selecting(self, names: Sequence[str]) -> list[Variable]:
        """A column with too many values to group by, such as the id, may still select."""
        return self.categories(names, "to select students", _MOST_TO_SELECT_FROM)

    def _take(self, name: str, purpose: str) -> str:
        column = self.table.column(name, purpose)
        self.taken.add(column)
        return column

    def _described(self, levels: Levels) -> Variable:
        codes = list(map(code_text, levels.names))
        is_whole = all(code.removeprefix("-").isdecimal() and len(code) < 16 for code in codes)
        declared = self.table.sources[0].declared.get(levels.column, Declared())
        return Variable(
            levels.column,
            label=declared.label,
            is_text=not is_whole,
            is_category=True,
            is_whole=is_whole,
            labels={plain_number(code): label for code, label in declared.labels.items()},
            levels=list(map(int, codes)) if is_whole else list(levels.names),
            valid=levels.cells,
        )


def _without_codes(batch: RawBatch, columns: Sequence[str], missing: Collection[str]) -> RawBatch:
    if not missing:
        return batch
    valid = {name: without(batch.table[name], batch.has_code(name, missing)) for name in columns}
    return replace(batch, table=with_columns(batch.table, valid))


def _computed(
    computed: Sequence[Computed], levels: Mapping[str, Levels], missing: Collection[str], batch: RawBatch
) -> dict[str, pa.ChunkedArray]:
    """The columns of some expressions. A missing code is missing in all that they name."""
    if not computed:
        return {}
    outcomes = [outcome for each in computed for outcome in each.expression.outcomes]
    variables = [variable for each in computed for variable in each.expression.variables]
    batch = _without_codes(batch, [each.name for each in outcomes] + [each.name for each in variables], missing)
    read = {each.column: _values(batch, each, levels.get(each.name)) for each in variables}
    table = with_computed(computed, pa.table(read | {each.column: batch.numbers(each.name) for each in outcomes}))
    return {each.result.column: table[each.result.column] for each in computed}


def _values(batch: RawBatch, variable: Variable, levels: Levels | None) -> pa.Array:
    """A category's cells in the one spelling of their level, or an identifier's text. An empty cell is null."""
    if levels is None or variable.levels is None:
        return without_no_values(batch.identifiers(variable.name))
    places = levels.places(batch)
    known = pa.array(variable.levels, variable.kind)
    return known.take(pa.array(places, mask=places < 0))
