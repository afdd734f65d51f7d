"""Responses as the lake keeps them, in lists of real names and codes, and as the kernels take them, packed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Ints
from groupscore.common.errors import InputError
from groupscore.engine.tables import packed_column, unpacked, values_of

_TEXTS, _SCORES = (pa.list_(pa.field("element", kind)) for kind in (pa.string(), pa.float32()))
LISTS = {
    **{f"{prefix}{name}": _TEXTS for prefix in ("", "field_") for name in ("items", "codes")},
    **dict.fromkeys(("scores", "field_scores", "fair_scores"), _SCORES),
}
"""The columns of `responses`, with their stored types."""
_PLACES = 256


def needed_for(column: str) -> list[str]:
    """A code means something only beside its item."""
    return [column.replace("codes", "items"), column]


def outcomes_of(column: str) -> str | None:
    """The small table that numbers a column's items and codes, if it has any."""
    if LISTS.get(column) != _TEXTS:
        return None
    return "field_outcomes" if column.startswith("field_") else "outcomes"


@dataclass(frozen=True)
class Vocabulary:
    """The items' names by number, and the distinct codes. Each outcome has an `item`, a `place` in it and a `code`.

    A place that no outcome lists, which only a student with no weight can have, is spelt ?0, ?1 and so on.
    """

    names: pa.Array
    codes: pa.Array
    item: Ints
    place: Ints
    code: Ints

    @classmethod
    def of(cls, outcomes: pa.Table) -> Vocabulary:
        item, place = values_of(outcomes["index"]), values_of(outcomes["place"])
        codes = outcomes["code"].combine_chunks().dictionary_encode()
        names = outcomes["item"].take(np.unique(item, return_index=True)[1]).combine_chunks()
        unlisted = pa.array([f"?{each}" for each in range(_PLACES)])
        return cls(names, pa.concat_arrays([codes.dictionary, unlisted]), item, place, values_of(codes.indices))

    def code_numbers(self, items: Ints, places: Ints) -> Ints:
        table = np.tile(np.arange(len(self.codes), dtype=np.int32)[-_PLACES:], (len(self.names), 1))
        table[self.item, self.place] = self.code
        return table.ravel().take(items.astype(np.intp) * _PLACES + places)

    def places(self, items: Ints, codes: Ints) -> Ints:
        table = np.tile(np.arange(_PLACES - len(self.codes), _PLACES).astype(np.uint8), (len(self.names), 1))
        table[self.item, self.code] = self.place
        return table.ravel().take(items.astype(np.intp) * len(self.codes) + codes)


Vocabularies = Mapping[str | None, Vocabulary]
"""By the name of the table of outcomes."""


def as_lists(vocabularies: Vocabularies, table: pa.Table) -> dict[str, pa.Array]:
    """A table's packed columns as they are stored. A score that is left out becomes null."""
    lists = {}
    for name in LISTS.keys() & table.column_names:
        if LISTS[name] == _SCORES:
            offsets, scores = unpacked(table[name], np.float32)
            values = pa.array(scores, from_pandas=bool(np.isnan(scores).any()))
        else:
            offsets, items = unpacked(table[needed_for(name)[0]], np.uint16)
            words = vocabularies[outcomes_of(name)]
            if name.endswith("items"):
                values = _coded(items.astype(np.int32), words.names)
            else:
                values = _coded(words.code_numbers(items, unpacked(table[name], np.uint8)[1]), words.codes)
        lists[name] = pa.ListArray.from_arrays(
            offsets.astype(np.int32), values, pa.list_(pa.field("element", values.type))
        )
    return lists


def _coded(numbers: Ints, words: pa.Array) -> pa.Array:
    """Parquet takes texts in this form at twice the speed."""
    return pa.DictionaryArray.from_arrays(numbers, words[: numbers.max(initial=0) + 1], safe=False)


def as_packed(vocabularies: Vocabularies, table: pa.Table, columns: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    """Those of the stored columns, packed. The table also has all that is `needed_for` them."""
    pieces: dict[str, list[pa.Array]] = {name: [] for name in columns}
    for batch in table.to_batches():
        items = {
            name: _numbered(batch[name], vocabularies[outcomes_of(name)].names, np.uint16)
            for name in {needed_for(column)[0] for column in columns if outcomes_of(column)}
        }
        for name, own in pieces.items():
            if name in items:
                values = items[name]
            elif outcomes := outcomes_of(name):
                codes = _numbered(batch[name], vocabularies[outcomes].codes, np.int32)
                values = vocabularies[outcomes].places(items[needed_for(name)[0]], codes)
            else:
                values = values_of(batch[name].flatten())
            lengths = values_of(pc.list_value_length(batch[name]).fill_null(0))
            own.append(packed_column(np.r_[0, np.cumsum(lengths)], values))
    return {name: pa.chunked_array(own, pa.binary()) for name, own in pieces.items()}


def _numbered(lists: pa.Array, words: pa.Array, dtype: Any) -> Ints:
    """Each element's place among the words."""
    encoded = lists.flatten().dictionary_encode()
    places = pc.index_in(encoded.dictionary, words)
    # A file's dictionary may also have the codes of other files, which a later delivery has corrected.
    if encoded.null_count or (places.null_count and places.take(encoded.indices).null_count):
        raise InputError(
            "The lake's `responses` has items or codes that its run had not. Repeat it with `run --force`."
        )
    return values_of(places.fill_null(0)).astype(dtype).take(values_of(encoded.indices))
