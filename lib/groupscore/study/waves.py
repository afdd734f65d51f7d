"""Reads `waves`. The study then has one row a student, and is in every other way a study of one cycle."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from groupscore.common import limits
from groupscore.common.addresses import CatalogTable
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.study.loading import (
    names_data_file,
    read_yaml,
    with_full_paths,
    with_overrides,
    with_students_section,
)
from groupscore.study.presets import laid_over
from groupscore.study.sections.waves import Wave, in_wave

_OF_A_FILE_ALONE = ("name", "lake", "run", "seed", "cycle", "lease_seconds", "s3_writer", "shares_erasures")


def has_waves(content: Mapping[str, Any], overrides: Mapping[str, Any]) -> bool:
    return content.get("waves") is not None or any(key.split(".")[0] == "waves" for key in overrides)


def with_waves(content: Mapping[str, Any], overrides: Mapping[str, Any], folder: Path, source: str) -> dict[str, Any]:
    """The content after its overrides, with every wave written out and the waves' files as the study's."""
    whole = dict(content)
    for key, value in [(None, None), *overrides.items()]:
        whole = with_overrides(whole, {key: value} if key else {}, folder)
        if isinstance(entries := whole.get("waves"), dict):
            whole["waves"] = {str(name): _own(each, folder, f"{source}, wave {name}") for name, each in entries.items()}
    shared = {key: whole[key] for key in Wave.model_fields if whole.get(key) is not None}
    waves = {name: laid_over(shared, whole["waves"][name]) for name in _in_order(whole["waves"], source)}
    for name, wave in waves.items():
        if not isinstance(wave.get("students"), dict) or _students_of(wave) is None:
            raise InputError(f"{source}, wave {name}: it has no `students`. Give the path of its file.")
    without_items = [name for name, wave in waves.items() if wave.get("items") is None]
    if without_items and len(without_items) < len(waves):
        raise InputError(f"{source}: the wave {listing(without_items)} has no `items`, and the others have. Add them.")
    first = next(iter(waves.values()))
    whole["students"] = first["students"] | {
        "path": list(map(_students_of, waves.values())),
        "table": None,
        "where": {},
    }
    whole["items"] = None if without_items else [wave["items"] for wave in waves.values()]
    if isinstance(whole.get("levels"), dict):
        whole["levels"] = _levels_in_each(whole["levels"], list(waves))
    return whole | {"waves": waves}


def _students_of(wave: dict[str, Any]) -> Any:
    students = wave["students"]
    return CatalogTable(str(students["table"])) if students.get("table") else students.get("path")


def _own(entry: Any, folder: Path, place: str) -> dict[str, Any]:
    """A wave is a file of students, a study file, or the keys of one."""
    if isinstance(entry, str | Path) and not names_data_file(str(entry)):
        file = folder / Path(entry).expanduser()
        entry, place = with_full_paths(read_yaml(file), file.parent), str(file)
    entry = entry if isinstance(entry, dict) else {"students": entry}
    if others := [key for key in entry if key not in (*Wave.model_fields, *_OF_A_FILE_ALONE)]:
        raise InputError(
            f"{place}: a wave has only {', '.join(Wave.model_fields)} of its own. One model serves all the waves, so "
            f"{listing(others)} must stand beside `waves`."
        )
    return with_students_section({key: value for key, value in entry.items() if key not in _OF_A_FILE_ALONE})


def _in_order(entries: Any, source: str) -> list[str]:
    """Years are sorted; other names keep the order that they were given in."""
    if not isinstance(entries, dict) or len(entries) < 2:
        raise InputError(f"{source}: `waves` gives two or more waves' files, as in {{2023: a.csv, 2024: b.csv}}.")
    limits.require_within(len(entries), limits.SUBSCALES, "waves", "Leave out the oldest.")
    if len(set(map(folded, entries))) < len(entries) or not all(re.fullmatch(r"\w+", name) for name in entries):
        raise InputError(
            f"{source}: each of the `waves` needs a name of its own, of letters, digits and underscores, since it ends "
            "the names of its scores. Write 2023_24 for 2023-24."
        )
    return sorted(entries, key=int) if all(name.isdecimal() for name in entries) else list(entries)


def _levels_in_each(levels: dict[Any, Any], waves: list[str]) -> dict[Any, Any]:
    """A score's cuts serve every wave that has none of its own."""
    endings, stated = tuple(folded(in_wave("", wave)) for wave in waves), {folded(str(name)) for name in levels}
    own = {name: cuts for name, cuts in levels.items() if folded(str(name)).endswith(endings)}
    shared = {in_wave(name, wave): cuts for name, cuts in levels.items() if name not in own for wave in waves}
    return {name: cuts for name, cuts in shared.items() if folded(name) not in stated} | own
