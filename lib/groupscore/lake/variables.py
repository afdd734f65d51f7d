"""The `variables` table: what each column of `students` is."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from groupscore.common.errors import InputError, are_categories, listing, suggestion
from groupscore.common.names import bare, folded
from groupscore.lake.schemas import column_for

STORED_LEVELS = 1_000
BACKGROUND, DESIGN, ITEM, PLAUSIBLE = "background", "design", "item", "plausible value"
UNCHANGED = "unchanged"
"""The role of a wave's variable in which every student has their first value."""

_OF_CYCLES = (
    "Read one of a study's `cycles` with --set cycle=NAME, or in Python study.cycle(NAME), and compare them with "
    "`groupscore trend`."
)
_AS_JSON = ("labels", "missing", "missing_ranges", "reference", "levels")
_TEXT, _WHOLE = pa.string(), pa.int64()
_SCHEMA = pa.schema(
    [
        *((name, _TEXT) for name in ("name", "column", "label", "role", *_AS_JSON)),
        *((name, pa.bool_()) for name in ("is_text", "is_category", "is_whole", "declared")),
        *((name, _WHOLE) for name in ("valid", "declared_missing")),
        ("mean", pa.float64()),
    ]
)


@dataclass(frozen=True)
class Variable:
    """Missing codes are null in the lake. `levels` lists the values found, sorted or as declared, unless too many."""

    name: str
    label: str = ""
    role: str = BACKGROUND
    is_text: bool = False
    is_category: bool = False
    is_whole: bool = False
    declared: bool = False
    labels: dict[Any, str] = field(default_factory=dict)
    missing: list[Any] = field(default_factory=list)
    missing_ranges: list[list[float]] = field(default_factory=list)
    reference: Any = None
    levels: list[Any] | None = None
    valid: int = 0
    declared_missing: int = 0
    mean: float = 0.0

    @property
    def column(self) -> str:
        return column_for("text" if self.is_text else "number", self.name)

    @property
    def kind(self) -> pa.DataType:
        """The type of its `column`."""
        return pa.string() if self.is_text else pa.float64()

    def is_valid(self, code: Any) -> bool:
        """Whether a code stands for an answer."""
        in_range = isinstance(code, int | float) and any(low <= code <= high for low, high in self.missing_ranges)
        return code in (self.levels or ()) or not (in_range or code in self.missing)

    def code(self, given: Any) -> Any:
        """The value that a user means by a code or a label."""
        text = unicodedata.normalize("NFC", str(given)).strip()
        candidates: list[Any] = [text] if self.is_text else _numbers(text)
        if self.is_text and self.levels and text not in self.levels:
            candidates = [
                level
                for level in self.levels
                if bare(level) == bare(text) or (_numbers(text) and _numbers(level) == _numbers(text))
            ]
        known = [each for each in candidates if self.levels is None or each in self.levels]
        candidates = known or [code for code, label in self.labels.items() if folded(label) == folded(text)]
        if len(candidates) == 1 and (self.levels is None or candidates[0] in self.levels):
            return candidates[0]
        problem = "is the label of several codes" if len(candidates) > 1 else "is no student's value"
        shared = self.levels and (set(self.levels) <= set(self.labels) or are_categories(len(self.levels), self.valid))
        shown = (f"{each} ({self.labels[each]})" if each in self.labels else each for each in self.levels or [])
        remedy = f"Its values are: {listing(shown)}." if shared else "Check the value."
        raise InputError(f"'{text}' {problem} of {self.name}. {remedy}")


class Variables:
    """Variables by name, whatever its letter case."""

    def __init__(self, variables: Iterable[Variable], id_column: str | None = None) -> None:
        self._by_name = {folded(variable.name): variable for variable in variables}
        self._id_column = folded(id_column or "")

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._by_name.values())

    def __contains__(self, name: str) -> bool:
        return folded(name) in self._by_name

    def find(self, name: str, purpose: str) -> Variable:
        if folded(name) == self._id_column:
            raise InputError(f"'{name}' is the student id, so it cannot be used {purpose}. Use a background variable.")
        if name not in self:
            remedy = _OF_CYCLES if folded(name) == "cycle" else suggestion(name, (each.name for each in self))
            raise InputError(f"The students have no variable '{name}' (used {purpose}). {remedy}")
        variable = self._by_name[folded(name)]
        if variable.role == PLAUSIBLE and not variable.declared:
            raise lone_value_error(variable.name, purpose)
        return variable

    def as_table(self) -> pa.Table:
        rows = [vars(each) | {"column": each.column, "labels": list(each.labels.items())} for each in self]
        return pa.Table.from_pylist([row | {name: json.dumps(row[name]) for name in _AS_JSON} for row in rows], _SCHEMA)

    @classmethod
    def from_table(cls, table: pa.Table, id_column: str | None) -> Variables:
        columns = table.drop_columns("column").to_pydict()
        columns |= {name: json.loads(f"[{','.join(columns[name])}]") for name in _AS_JSON}
        columns["labels"] = list(map(dict, columns["labels"]))
        rows = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
        return cls((Variable(**row) for row in rows), id_column)


def lone_value_error(name: str, purpose: str) -> InputError:
    return InputError(
        f"{name} (used {purpose}) is one of several plausible values, and alone it gives a wrong estimate and error. "
        "Name them all in the study's `scores`, with * for their number, and use that score. To use this one alone on "
        f"purpose, add `variables: {{{name}: }}`. Then run again."
    )


def _numbers(text: str) -> list[Any]:
    try:
        number = float({"true": "1", "false": "0"}.get(text.casefold(), text))
    except ValueError:
        return []
    return [int(number) if number.is_integer() else number]


ROLE = Variable("sample_role", "The sample that drew the student", DESIGN, is_text=True, is_category=True)
