"""Lets a refresh leave unread the files that an earlier ingest stored, where each file holds whole jurisdictions.

Such a file's rows have a fingerprint of their own, and its profile is kept, so that the delivery can be described
without reading it again.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Distinct, Largest, Sums
from groupscore.lake.lake import Lake
from groupscore.lake.runs import fingerprint_of
from groupscore.study.settings import Settings

PROFILES = "file_profiles"
Profiles = dict[int, Sums]
"""By the file's place in the delivery."""


def files_stand_alone(settings: Settings) -> bool:
    """Whether a file's stored rows owe nothing to the values in other files."""
    design = settings.design
    of_the_study = settings.weighting, settings.samples, settings.responses, settings.indices, settings.ratings
    across_files = any((*of_the_study, design.excluded, design.per_sample))
    return bool(design.jurisdiction and (design.replicates or not design.replicated) and not across_files)


@dataclass(frozen=True)
class StoredFiles:
    """`keys` hash each file with the settings that read it. `fingerprints` are those of the rows in the lake.

    `texts` are the earlier profiles as they are stored, by key.
    """

    keys: list[str]
    profiles: Profiles
    fingerprints: frozenset[str]
    texts: dict[str, str]

    @classmethod
    def of(cls, lake: Lake, keys: list[str], ingest: str) -> StoredFiles:
        records = [run.stages["ingest"] for run in lake.runs() if "ingest" in run.stages]
        earlier = [record for record in records if PROFILES in record.tables]
        # An ingest is only run again under its own fingerprint by --force or to mend it, which read every file.
        if not earlier or any(record.fingerprint == ingest for record in records):
            return cls(keys, {}, frozenset(), {})
        if not lake.is_whole(earlier[-1]):
            return cls(keys, {}, frozenset(), {})
        texts = {row["file"]: row["profile"] for row in lake.small(PROFILES, earlier[-1]).to_pylist()}
        profiles = {index: json.loads(texts[key], object_hook=_read) for index, key in enumerate(keys) if key in texts}
        return cls(keys, profiles, frozenset(earlier[-1].tables["students"]), texts)

    def row_fingerprints(self, profiles: Profiles, columns: Sequence[Any]) -> dict[int, str] | None:
        """For each file that has students; None if a jurisdiction is spread over several.

        The stored rows also depend on the delivery's columns, and on their jurisdictions' places among all.
        """
        cells = sorted((cell for each in profiles.values() for cell in each["samples"]), key=lambda cell: cell[1:])
        place = {cell: index for index, cell in enumerate(cells)}
        if len(place) < len(cells):
            return None
        return {
            index: fingerprint_of(self.keys[index], columns, sorted(place[cell] for cell in each["samples"]))
            for index, each in sorted(profiles.items())
        }

    def table(self, profiles: Profiles) -> pa.Table:
        texts = {
            self.keys[index]: self.texts[self.keys[index]] if index in self.profiles else json.dumps(_plain(each))
            for index, each in sorted(profiles.items())
        }
        return pa.table({"file": list(texts), "profile": list(texts.values())})


def _plain(value: Any) -> Any:
    """A profile for JSON, in which each kind of value is named. A pickle in a shared lake could run code."""
    match value:
        case float() | int() | str():
            return value
        case dict():
            return {"pairs": [[_plain(key), _plain(each)] for key, each in value.items()]}
        case tuple():
            return {"tuple": list(value)}
        case np.ndarray():
            return {"array": value.tolist()}
        case Largest():
            return {"largest": value.value}
        case Distinct():
            return {"distinct": [None if value.members is None else list(map(_plain, value.members)), value.most]}
    return value


def _read(named: dict[str, Any]) -> Any:
    [(kind, value)] = named.items()
    if kind == "distinct":
        return Distinct(None, value[1]) if value[0] is None else Distinct.of(*value)
    return _KINDS[kind](value)


_KINDS: dict[str, Any] = {"pairs": dict, "tuple": tuple, "array": np.array, "largest": Largest}
