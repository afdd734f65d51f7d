"""Which rows the names in a contrast stand for, and which of those rows go together.

A name picks the rows that have it as their term, score or group. The keys that are left say which cell a row is in, and
a contrast is worked out in each cell: `p90 - p10` in each country, and `FRA - MEX` for each term.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groupscore.common.arrays import Bools, Ints
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded, plain_number
from groupscore.results.result import Result
from groupscore.results.roles import Role

Keys = dict[str, list[str]]
"""Each column that tells rows apart, with the columns that only describe it, such as its labels."""


def keys_of(result: Result) -> Keys:
    keys: Keys = {}
    names = [name for name in result.columns if result.role(name) is Role.KEY]
    for name in names:
        if name in ("label", "statistic") and "term" in names:
            keys.setdefault("term", []).append(name)
        elif name.endswith("_label") and keys:
            keys[list(keys)[-1]].append(name)
        else:
            keys.setdefault(name, [])
    return keys


@dataclass(frozen=True)
class Operand:
    """Some rows, and the `keys` that were not used to pick them. A user who chose the rows `by_hand` used none."""

    name: str
    rows: Result
    keys: Keys
    by_hand: bool = False

    @classmethod
    def named(cls, name: str, result: Result) -> Operand:
        """A term, score, code or label; or `COL=VALUE` where that alone would be unclear."""
        keys = keys_of(result)
        found = {key: rows for key in keys if (rows := _having(result, key, name)).any()}
        if not found:
            known = [str(value) for key in reversed(keys) for value in result.columns[key] if value is not None]
            known += [str(value) for key in keys for twin in keys[key] for value in result.columns[twin] if value]
            hint = "A name with spaces or signs goes in `backticks`."
            raise InputError(f"No row is named '{name}'. {suggestion(name, known)} {hint}")
        key = "term" if "term" in found else next(iter(found))
        if len(found) > 1 and key != "term":
            raise InputError(f"'{name}' is a value of {' and of '.join(found)}. Say which, as in `{key}={name}`.")
        del keys[key]
        return cls(name, result.take(found[key]), keys)

    @classmethod
    def given(cls, name: str, rows: Result | Mapping[str, Any], result: Result) -> Operand:
        """Rows of any result, or those of this one that have some values."""
        if isinstance(rows, Result):
            found = cls(name, rows, keys_of(rows), by_hand=True)
        else:
            keys, kept = keys_of(result), np.ones(result.length, bool)
            for column, value in rows.items():
                if not (key := next((key for key in keys if folded(key) == folded(column)), None)):
                    raise InputError(f"{name}: the result has no key '{column}'. {suggestion(column, keys)}")
                kept &= _having(result, key, str(plain_number(value)))
                del keys[key]
            found = cls(name, result.take(kept), keys)
        if not found.rows.length:
            raise InputError(f"{name} has no rows. Check its filter.")
        return found

    def cells(self, keys: Sequence[str]) -> list[tuple[Any, ...]]:
        """Each row's values of these keys."""
        return [tuple(self.rows.columns[key][row] for key in keys) for row in range(self.rows.length)]


def paired(operands: Sequence[Operand]) -> tuple[dict[str, list[Any]], Ints]:
    """The key columns of the cells, and each operand's row in each cell, or -1; axes (cell, operand)."""
    operands = _without_choices(operands)
    every = list(dict.fromkeys(key for each in operands for key in each.keys))
    if not (whole := [each for each in operands if len(each.keys) == len(every)]):
        kinds = "; ".join(f"{each.name} has a row for each {listing(each.keys)}" for each in operands if each.keys)
        raise InputError(f"The rows of a contrast must pair up, but {kinds}. Make it in two steps.")
    first_seen: dict[tuple[Any, ...], tuple[Result, int]] = {}
    for each in whole:
        for row, cell in enumerate(each.cells(every)):
            first_seen.setdefault(cell, (each.rows, row))
    picks = np.empty((len(first_seen), len(operands)), np.int64)
    for place, each in enumerate(operands):
        row_of = {cell: row for row, cell in enumerate(each.cells(list(each.keys)))}
        if len(row_of) < each.rows.length:
            raise InputError(f"'{each.name}' stands for several rows of one cell. Use a code, or filter the result.")
        own = [every.index(key) for key in each.keys]
        picks[:, place] = [row_of.get(tuple(cell[index] for index in own), -1) for cell in first_seen]
    kept = {name for key, twins in whole[0].keys.items() for name in (key, *twins)}
    names = [name for name in whole[0].rows.columns if name in kept and all(name in e.rows.columns for e in whole)]
    return {name: [rows.columns[name][row] for rows, row in first_seen.values()] for name in names}, picks


def _without_choices(operands: Sequence[Operand]) -> list[Operand]:
    """Where rows were filtered to one term here and another there, the term was the means of choosing them."""

    def is_choice(key: str) -> bool:
        having = [each for each in operands if key in each.keys]
        values = [set(each.cells([key])) for each in having]
        is_single = all(each.by_hand for each in having) and all(len(own) == 1 for own in values)
        return is_single and (len(having) < len(operands) or len(set().union(*values)) > 1)

    return [
        replace(each, keys={key: twins for key, twins in each.keys.items() if not is_choice(key)}) for each in operands
    ]


def _having(result: Result, key: str, name: str) -> Bools:
    """A code comes before another code's label."""
    wanted = folded(name)
    for column in (key, *(twin for twin in keys_of(result)[key] if twin != "statistic")):
        texts = [folded(str(plain_number(value))) for value in result.columns[column]]
        if any(found := [wanted in (text, f"{folded(key)}={text}") for text in texts]):
            return np.array(found)
    return np.zeros(result.length, bool)
