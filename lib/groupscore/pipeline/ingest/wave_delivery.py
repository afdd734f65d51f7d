"""The files of several waves as one delivery. Each is cleaned by itself, and then the students are matched by id."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Ints
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded, matches
from groupscore.engine.protocol import Dataset
from groupscore.files.source import Source, find_column
from groupscore.lake.lake import Lake
from groupscore.lake.variables import BACKGROUND, DESIGN, UNCHANGED
from groupscore.pipeline.ingest.columns import FileColumns, design_columns
from groupscore.pipeline.ingest.delivery import Delivery, FileRows
from groupscore.pipeline.ingest.parts import refuse_repeated_ids, remedy_for_repeats
from groupscore.pipeline.ingest.wave_columns import wave_files
from groupscore.pipeline.ingest.wave_rows import Matcher
from groupscore.study.item_table import ItemTable
from groupscore.study.sections.waves import in_wave
from groupscore.study.settings import Settings
from groupscore.study.wave_tables import WAVE, without_wave

log = logging.getLogger(__name__)

_ROWS_IN_A_GROUP = 60_000
_FEW_MATCHED = 0.5


class WaveDelivery(Delivery):
    def __init__(self, settings: Settings, items: ItemTable | None, lake: Lake, by_commit: bool = False) -> None:
        self._files = wave_files(settings, items)
        self._check_names(settings, items)
        variables = {name: each for file in self._files for name, each in file.settings.variables.items()}
        super().__init__(settings.model_copy(update={"variables": variables}), items, lake, by_commit)
        self._copies = {folded(new): folded(old) for file in self._files for new, old in file.copies.items()}
        self._refuse_copies_in_indices()

    def _student_sources(self) -> tuple[list[Source], list[str]]:
        return [file.source for file in self._files], []

    def _columns_of(self, source: Source, index: int) -> FileColumns:
        return FileColumns(source, index, self._files[index].settings, self._items)

    def _comparable_files(self) -> list[list[FileColumns]]:
        return [[file for file in self.files if self._files[file.index].wave == wave] for wave in self._settings.waves]

    def _check_names(self, settings: Settings, items: ItemTable | None) -> None:
        columns = [column for file in self._files for column in file.source.columns]
        known = [*columns, *(without_wave(record, "item") for record in (items.records if items else ()))]
        for name in (name for wave in settings.waves.values() for name in wave.variables):
            if not matches(name, known):
                find_column(name, known, self._files[0].source.name, "named in variables")
        if items:
            _require_item_columns(items, set(map(folded, columns)))

    def _refuse_copies_in_indices(self) -> None:
        """A pattern such as Q* finds a question under every wave's name too."""
        for plan in self.indices.values():
            items = set(map(folded, plan.items))
            if twice := [name for name in plan.items if self._copies.get(folded(name)) in items]:
                raise InputError(
                    f"{plan.key}.items finds {twice[0]} and the student's first answer to it, which would count twice. "
                    f"Name one wave's, as in {in_wave('Q*', self._files[0].wave)}."
                )

    def read(self) -> tuple[Dataset[pa.Table], Sums, FileRows | None]:
        matcher, (rows, found, _) = self._matcher(), self._read(None)
        rows, count = rows.map(matcher.keyed), sum(size["students"] for size in found["samples"].values())
        names, groups = [source.name for source in self.sources], 1 + count // _ROWS_IN_A_GROUP
        remedy = remedy_for_repeats(self._settings.design)
        refuse_repeated_ids(rows.map(matcher.within_wave), count, names, self.files[0].id or "", remedy)
        merged = rows.regroup(partial(matcher.pieces, groups), groups).map(matcher.merged).keep()
        matched = merged.sum(lambda each: each[1])
        self._check_matches(matched["together"])
        if matched["left_out"]:
            attrition = self._settings.attrition is not None
            why = "panel.attrition follows the first wave's" if attrition else "their files lack columns of the design"
            log.warning("%d students who entered late are left out, since %s.", matched["left_out"], why)
        self._set_roles(matched.get("differing", {}))
        students = merged.expand(lambda each: [each[0]] if len(each[0]) else [])
        return students, students.sum(self.profiler(self.scorer)), None

    def _matcher(self) -> Matcher:
        settings, waves = self._settings, list(self._settings.waves)
        wave_of_file = np.array([waves.index(file.wave) for file in self._files])
        can_enter = np.array([file.sampled for file in self._files])
        if settings.attrition is not None:
            can_enter &= wave_of_file == 0
        school = settings.design.school and folded(settings.design.school)
        # A mark of exclusion is often blank for everyone else, and a later year's must not reach back.
        design = design_columns(settings) | (set(map(folded, settings.design.excluded)) - set(self._copies))
        return Matcher(list(map(folded, waves)), wave_of_file, can_enter, design, school, self._copies)

    def _check_matches(self, together: Ints) -> None:
        """`together` (wave, wave) counts the students who are in both."""
        waves = list(self._settings.waves)
        for place, wave in enumerate(waves):
            if not together[place, place]:
                raise InputError(f"The wave {wave} has no students. Check its file, and its students.where.")
            if not place:
                continue
            if not together[place, :place].any():
                raise InputError(
                    f"No student of the wave {wave} is in {listing(waves[:place])}. Check that students.id names the "
                    "same ids in each. Years that have different students are `cycles`."
                )
            common, smaller = together[place, place - 1], together.diagonal()[place - 1 : place + 1].min()
            level = logging.WARNING if common < _FEW_MATCHED * smaller else logging.INFO
            counts = f"{common:,}", f"{together[place, place]:,}"
            log.log(level, "ingest: %s of the %s students of %s were in %s.", *counts, wave, waves[place - 1])

    def _set_roles(self, differing: Sums) -> None:
        """Conditioning must not take a variable again for each wave, nor the schools as a variable."""
        design = design_columns(self._settings)
        for name, first in self._copies.items():
            rule = self.rules[name]
            if rule.variable.role == BACKGROUND and (first in design or name not in differing):
                role = DESIGN if first in design else UNCHANGED
                self.rules[name] = replace(rule, variable=replace(rule.variable, role=role))


def _require_item_columns(items: ItemTable, columns: set[str]) -> None:
    """A wave may lack items whose parameters are given, as any file may lack those of a bank."""
    absent = [each for each in compress(items.records, ~items.held) if folded(each.required("item")) not in columns]
    if absent:
        wave = absent[0].required(WAVE)
        names = listing(without_wave(each, "item") for each in absent if each.required(WAVE) == wave)
        raise InputError(
            f"The wave {wave} has no column for the item {names}. Say which waves have each item in a column `{WAVE}` "
            f"of {absent[0].file}, as in 2023;2024, or give each wave its own `items`."
        )
