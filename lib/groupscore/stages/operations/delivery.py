"""A delivery as a run takes it in: without the erased students, and with a digest of each input."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.addresses import is_url
from groupscore.common.errors import InputError
from groupscore.engine.protocol import Dataset
from groupscore.files.readers import read_small
from groupscore.lake.erased import Erased
from groupscore.lake.lake import Lake
from groupscore.lake.runs import ERASURES, StageRecord, digest_of, fingerprint_of
from groupscore.stages.analysis.staleness import setting_inputs
from groupscore.stages.ingest.profile import column_values
from groupscore.stages.ingest.stage import Checked, Ingest
from groupscore.stages.weighting.samples import ROLE
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


class Delivery(Ingest):
    """Erased students leave before anything is counted, so the result is that of files that never held them."""

    def __init__(self, settings: Settings, items: ItemTable | None, lake: Lake) -> None:
        super().__init__(settings, items, lake.engine)
        self._erased = Erased.of(lake, settings.cycle)
        if self._erased.marks and settings.students.id is None:
            raise InputError("Students were erased from this lake by their id, so the study needs students.id.")

    @cached_property
    def fingerprint(self) -> str:
        """Erasing takes rows out of finished stages. This keeps them from being taken for finished again."""
        of_files = super().fingerprint
        return fingerprint_of(of_files, self._erased.marks) if self._erased.marks else of_files

    def inputs(self) -> dict[str, str]:
        """A digest of each file and setting. Values are left out, because a setting can name students."""
        settings, found = self._settings, dict[str, list[Any]]()
        for source, digest in zip(self._sources + self._long_sources, self._digests, strict=True):
            name = source.name.partition("?")[0] if is_url(source.name) else source.name
            found.setdefault(f"file {name.rpartition('/')[2]}", []).append(
                [part for part in digest if part not in source.step_content]
            )
            if source.step_content:
                found["joined and derived columns"] = list(source.step_content)
        if self._weighting:
            found["weighting steps and totals"] = self._weighting.inputs
        for name in ("items", "scales"):
            if (data := getattr(settings, name)) is not None:
                found[f"file {name}"] = read_small(data, name)[1].to_pylist()
        if self._erased.marks:
            found[ERASURES] = self._erased.marks
        found |= setting_inputs(settings)
        return {name: digest_of(value)[:12] for name, value in found.items()}

    def write(self, lake: Lake, checked: Checked) -> StageRecord:
        """An erasure needs the cycle that scoped the ids."""
        return super().write(lake, replace(checked, details=checked.details | {"cycle": self._settings.cycle}))

    def _cleaned(self, text: frozenset[str]) -> Dataset[pa.Table]:
        rows = super()._cleaned(text)
        if not self._erased.marks:
            return rows
        remaining = rows.expand(partial(_remaining, self._erased, list(self._rules), self._roles))
        if back := rows.sum(_count).get("students", 0) - remaining.sum(_count).get("students", 0):
            log.warning("The delivery still holds %d erased students. They are left out.", back)
        return remaining


def _remaining(erased: Erased, variables: list[str], roles: list[str], table: pa.Table) -> Iterator[pa.Table]:
    gone = erased.has_ids(table["id"])
    for place in np.flatnonzero(gone):
        row = table.slice(place, 1)
        values = {name: column_values(row, name)[0] for name in variables}
        values |= {ROLE.name: roles[row["file"][0].as_py()]} if roles else {}
        gone[place] = erased.has_student(row["id"][0].as_py(), values)
    if not gone.all():
        yield table.filter(~gone) if gone.any() else table


def _count(table: pa.Table) -> dict[str, int]:
    return {"students": len(table)}
