"""The columns of a DataFrame that a user may have indexed or joined to others."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def columns_of(frame: pd.DataFrame) -> dict[str, Any]:
    """With those that were made its index, and None for what is missing."""
    indexed = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(indexed) if indexed else frame
    return {name: column.to_numpy(object, na_value=None) for name, column in flat.items()}


def columns_to_draw(frame: pd.DataFrame) -> dict[str, Any]:
    """The `keys` of `pd.concat` come first, as grouping variables. One that has no name gets a blank one."""
    *outer, rows = frame.index.names
    keys = {}
    for level, name in enumerate(outer):
        if name is None or (rows is None and name not in frame.columns):
            name = name or " " * (level + 1)
            keys[name] = keys[f"{name}_label"] = frame.index.get_level_values(level).to_numpy(object)
    return keys | columns_of(frame)
