"""A study's files as a run takes them in: hashed, cleaned, profiled, and without the erased students."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common import limits
from groupscore.common.addresses import is_url
from groupscore.common.batches import Sums, total_of
from groupscore.common.digests import digest_of
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.data.identity import student_cells
from groupscore.data.scorer import Scorer
from groupscore.data.staleness import setting_inputs
from groupscore.engine.protocol import Dataset
from groupscore.files.batch import RawBatch
from groupscore.files.columnar import in_fixed_order
from groupscore.files.readers import read_small
from groupscore.files.reading import content_digest, data_digest, read_through
from groupscore.files.source import Source, find_column
from groupscore.lake.erased import Erased
from groupscore.lake.lake import Lake
from groupscore.lake.runs import ERASURES, fingerprint_of
from groupscore.lake.variables import ROLE, Variable
from groupscore.pipeline.indices.plan import index_plans
from groupscore.pipeline.ingest.cleaning import Cleaner, sample_columns
from groupscore.pipeline.ingest.columns import (
    FileColumns,
    check_agreement,
    check_item_columns,
    design_columns,
    variable_rules,
)
from groupscore.pipeline.ingest.odd_files import check_codes, check_items
from groupscore.pipeline.ingest.profile import column_values, mixed_variables, profile, review_categories
from groupscore.pipeline.ingest.responses import attach_long, by_student_id, scorer_of
from groupscore.pipeline.ingest.sources import response_sources, sample_sources, with_labels_as_missing
from groupscore.pipeline.ingest.spellings import Spellings
from groupscore.pipeline.ingest.stored_files import Profiles, StoredFiles, files_stand_alone
from groupscore.pipeline.weighting.steps import Weighting
from groupscore.study.dependencies import settings_of
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

_STUDENTS_MEETING_RESPONSES = 20_000


@dataclass(frozen=True)
class FileRows:
    """The fingerprint of each file's rows, by the file's place, and those that are not yet in the lake."""

    fingerprints: dict[int, str]
    due: list[str]
    profiles: pa.Table


class Delivery:
    """Erased students leave before anything is counted, so the result is that of files that never held them."""

    _is_piece = False

    def __init__(self, settings: Settings, items: ItemTable | None, lake: Lake, by_commit: bool = False) -> None:
        """`by_commit` knows a Delta table by its newest commit, which spares reading it."""
        self._settings, self._items, self._lake, self._engine = settings, items, lake, lake.engine
        sources, self.roles = self._student_sources()
        # With no id, a student's key is the number of the row.
        sources = sources if settings.students.id else list(map(in_fixed_order, sources))
        self.sources = [with_labels_as_missing(source, settings) for source in sources]
        self._file_names = _short_names(self.sources)
        self.weighting = Weighting(settings)
        self.long_sources = response_sources(settings)
        self.files = [self._columns_of(source, index) for index, source in enumerate(self.sources)]
        check_agreement(self.files)
        if items and not settings.responses:
            check_item_columns(self.files, items, settings)
        self.rules = variable_rules(self.sources, self.files, settings)
        if self.roles and ROLE.name in self.rules:
            raise InputError(f"With `samples`, the variable {ROLE.name} is made for you. Rename the files' own.")
        columns = {column for source in self.sources for column in source.columns}
        self.indices = index_plans(settings, [rule.variable.name for rule in self.rules.values()], columns)
        self.scorer = scorer_of(items, self.sources, self.long_sources, settings) if items else None
        self.ratings = None
        if settings.ratings and items and self.scorer:
            from groupscore.pipeline.ingest.ratings import RatedItems  # it needs SciPy, which is slow to import

            self.ratings = RatedItems(settings.ratings, items, self.scorer)
        self._all_sources = [*self.sources, *self.long_sources, *(self.ratings.sources if self.ratings else ())]
        digest = content_digest if by_commit else partial(data_digest, in_order=settings.students.id is None)
        self._digests = [digest(lake.engine, source, student_cells(settings)) for source in self.sources]
        self._digests += [digest(lake.engine, source) for source in self._all_sources[len(self.sources) :]]
        self._erased = Erased.of(lake, settings.cycle)
        if self._erased.marks and settings.students.id is None:
            raise InputError(
                "Students were erased from this lake by their id, so the study needs students.id. If they were "
                "another study's, add `shares_erasures: false`."
            )

    @property
    def variables(self) -> dict[str, Variable]:
        """Those of the files and the indices, before their values are seen; by folded name."""
        return {name: each.variable for name, each in (self.rules | self.indices).items()}

    @property
    def _index_parameters(self) -> list[Any]:
        return [record.cells for plan in self.indices.values() for record in plan.given.values()]

    def _student_sources(self) -> tuple[list[Source], list[str]]:
        return sample_sources(self._settings)

    def _columns_of(self, source: Source, index: int) -> FileColumns:
        return FileColumns(source, index, self._settings, self._items)

    @cached_property
    def fingerprint(self) -> str:
        """It covers the data's content, and not its path, so a moved file is not read again."""
        # With several files and no id column, a file's name is part of its students' ids.
        names = self._file_names if len(self.sources) > 1 else []
        return fingerprint_of("ingest", *self._reading, names, self._digests)

    @cached_property
    def _reading(self) -> tuple[Any, ...]:
        """All but the files that decides what is stored. Erasures count: they take rows out of finished stages."""
        settings = settings_of("ingest", self._settings)
        scoring, items = self.scorer and self.scorer.content, self._items
        if items and (items.field_test or items.dropped):
            scoring = [scoring, len(items.names), items.dropped]
        if self._index_parameters:
            scoring = [scoring, self._index_parameters]
        return settings, self.roles, self.weighting.inputs, scoring, *self._erased.marks

    def piece(self, variables: Collection[str], scores: Collection[str], with_replicates: bool) -> Delivery:
        """The same students with only these scores, these variables by folded name, and the design's."""
        settings, piece = self._settings, copy.copy(self)
        kept = {*variables, *design_columns(settings)}
        # The indices come all at once, so that one piece has the whole of their tables.
        piece.indices = self.indices if kept & self.indices.keys() else {}
        kept |= {folded(name) for plan in piece.indices.values() for name in (*plan.items, *plan.settings.reference)}
        piece._is_piece, piece.rules = True, {name: rule for name, rule in self.rules.items() if name in kept}
        piece.files = [file.only(kept, scores, with_replicates) for file in self.files]
        for_steps = [
            *(key for join in settings.joins for key in join.on),
            *(name for rule in settings.derive.values() for name in rule.sources),
        ]
        piece.sources = [
            source.reading_only(set(map(folded, [*file.needed, *for_steps])))
            for source, file in zip(self.sources, piece.files, strict=True)
        ]
        return piece

    def inputs(self) -> dict[str, str]:
        """A digest of each file and setting. Values are left out, because a setting can name students."""
        settings, found = self._settings, dict[str, list[Any]]()
        for source, digest in zip(self._all_sources, self._digests, strict=True):
            found.setdefault(f"file {_address(source).rpartition('/')[2]}", []).append(
                [part for part in digest if part not in source.step_content]
            )
            if source.step_content:
                found["joined and derived columns"] = list(source.step_content)
        if self.weighting:
            found["weighting steps and totals"] = self.weighting.inputs
        for name in ("items", "scales"):
            if (data := getattr(settings, name)) is not None:
                tables = data if settings.waves and name == "items" else [data]
                found[f"file {name}"] = [row for each in tables for row in read_small(each, name)[1].to_pylist()]
        if self._index_parameters:
            found["parameters of indices"] = self._index_parameters
        if self._erased.marks:
            found[ERASURES] = self._erased.marks
        found |= setting_inputs(settings)
        return {name: digest_of(value)[:12] for name, value in found.items()}

    def profiler(self, scorer: Scorer | None) -> Callable[[pa.Table], Sums]:
        names = [*self.rules, *([ROLE.name] if self.roles else [])]
        return partial(profile, names, sample_columns(self._settings.design), scorer)

    def refuse_changed_files(self) -> None:
        for source, earlier in zip(self._all_sources, self._digests, strict=True):
            if source.files and not source.is_table and content_digest(self._engine, source) != earlier:
                raise _changed(source)

    def refuse_changed_tables(self) -> None:
        """A view has no version to hold it at, and where Spark may not cache it, every pass reads it anew."""
        for source, earlier in zip(self._all_sources, self._digests, strict=True):
            if source.is_table and source.frame is not None and data_digest(self._engine, source) != earlier:
                raise _changed(source)

    def has_whole_ids(self) -> bool:
        """Whether ids were integers, and so are given back as such."""
        if self._settings.students.id is None:
            return len(self.sources) == 1
        return all(file.id in source.whole_numbers for source, file in zip(self.sources, self.files, strict=True))

    def read(self) -> tuple[Dataset[pa.Table], Sums, FileRows | None]:
        """The cleaned rows that are to be written, the profile of all, and how they are stored."""
        return self._read(self._stored_files())

    def _stored_files(self) -> StoredFiles | None:
        if self._is_piece or len(self.sources) < 2 or not files_stand_alone(self._settings):
            return None
        shared = fingerprint_of(self._reading, {name: rule.type for name, rule in self.rules.items()})
        keys = [
            fingerprint_of(shared, index, name, digest)
            for index, (name, digest) in enumerate(zip(self._file_names, self._digests, strict=True))
        ]
        return StoredFiles.of(self._lake, keys, self.fingerprint)

    def _read(self, stored: StoredFiles | None) -> tuple[Dataset[pa.Table], Sums, FileRows | None]:
        known, survey = stored.profiles if stored else {}, self.profiler(self.scorer)
        rows = self._cleaned({}, known)
        mingled = bool(self.long_sources or self.ratings)
        fresh = rows.sum(lambda table: {0 if mingled else table["file"][0].as_py(): survey(table)})
        found = total_of(each for _, each in sorted((known | fresh).items()))
        text = mixed_variables(found.get("variables", {}))
        kinds = sorted((name, "text" in seen) for name, seen in found.get("variables", {}).items())
        fingerprints = stored.row_fingerprints(known | fresh, kinds) if stored and not text else None
        if stored and known:
            in_lake = {index for index, each in (fingerprints or {}).items() if each in stored.fingerprints}
            usable = {index: each for index, each in known.items() if index in in_lake}
            if len(usable) < len(known) or not fresh:
                return self._read(replace(stored, profiles=usable if len(usable) < len(known) else {}))
            log.info("ingest: %d of %d files have not changed, and are not read", len(known), len(self.sources))
        if not mingled:
            self._compare_files(known | fresh)
        review_categories(self.rules, found.get("variables", {}))
        if text:
            rows = self._cleaned(text, ())
            found = rows.sum(survey)
        self._refuse_emptiness(found)
        if not (stored and fingerprints):
            return rows, found, None
        due = [fingerprints[index] for index in fresh]
        return rows, found, FileRows(fingerprints, due, stored.table(known | fresh))

    def _comparable_files(self) -> list[list[FileColumns]]:
        return [self.files]

    def _compare_files(self, profiles: Profiles) -> None:
        empty = [file.file for file in self.files if file.index not in profiles]
        if profiles and empty and not self._settings.students.where:
            log.warning("There are no students in %s. Check that the delivery is complete.", listing(empty))
        for group in self._comparable_files():
            if len(files := [file for file in group if file.index in profiles]) > 1:
                if self._items and not self.long_sources:
                    check_items(files, profiles, self._items, self._settings)
                check_codes(files, profiles, self.rules, self._settings)

    def _refuse_emptiness(self, found: Sums) -> None:
        settings, first_file = self._settings, self.sources[0].name
        if not found and settings.students.where:
            raise InputError(f"{first_file} has no row that passes students.where. Check its values.")
        if not found:
            raise InputError(f"{first_file} has no students. Check that it is complete.")
        limits.require_within(
            len(found["samples"]), limits.JURISDICTIONS, "jurisdictions", "Check design.jurisdiction."
        )
        if not any(size["weight"] for size in found["samples"].values()):
            raise InputError(
                f"{first_file}, column '{settings.design.weight}': every weight is zero. Check design.weight."
            )

    def _cleaned(self, text: Spellings, unread: Collection[int]) -> Dataset[pa.Table]:
        rows = self._with_responses(text, unread)
        if self._erased.marks:
            rows = self._without_erased(rows)
        return self.ratings.scored(rows) if self.ratings else rows

    def _without_erased(self, rows: Dataset[pa.Table]) -> Dataset[pa.Table]:
        remaining = rows.expand(partial(_remaining, self._erased, list(self.rules), self.roles))
        if back := _count(rows) - _count(remaining):
            log.warning("The delivery still holds %d erased students. They are left out.", back)
        return remaining

    def _with_responses(self, text: Spellings, unread: Collection[int]) -> Dataset[pa.Table]:
        settings, long = self._settings, bool(self.long_sources)
        scorer = None if long else self.scorer
        common = (
            self.rules,
            text,
            settings.design,
            settings.cycle,
            self._file_names,
            scorer,
            long or bool(self.ratings),
        )
        files = [file for file in self.files if file.index not in unread]
        sources, cleaners = [self.sources[file.index] for file in files], [Cleaner(file, *common) for file in files]
        rows = read_through(self._engine, sources, cleaners).keep()
        if (long or self.ratings) and len(files) > 1 and not text:
            # From here on a batch has the students of several files.
            self._compare_files(rows.sum(partial(_profile_of_file, self.profiler(scorer))))
        if self.ratings:
            rows = self.ratings.attached(self._engine, rows, 1 + _count(rows) // _STUDENTS_MEETING_RESPONSES, long)
        if not (settings.responses and self.scorer):
            return rows
        groups = 1 + _count(rows) // _STUDENTS_MEETING_RESPONSES
        keys = ("student", "item", "response")
        readers = []
        for side, source in enumerate(self.long_sources):
            columns = [
                find_column(getattr(settings.responses, key), source.columns, source.name, f"responses.{key}")
                for key in keys
            ]
            readers.append(partial(_long_pieces, self.scorer, source.name, columns, side, groups))
        responses = read_through(self._engine, self.long_sources, readers)
        pieces = rows.expand(partial(by_student_id, -1, groups)).union(responses)
        attach = partial(attach_long, [source.name for source in self.long_sources], settings.responses.student)
        attached = pieces.regroup(lambda piece: [piece], groups).expand(attach)
        return attached.expand(lambda table: [table] if len(table) else []).keep()


def _profile_of_file(survey: Callable[[pa.Table], Sums], table: pa.Table) -> Profiles:
    kept = table.filter(table["kept"])
    return {kept["file"][0].as_py(): survey(kept)} if len(kept) else {}


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} changed while it was being read. Run again once it is complete.")


def _address(source: Source) -> str:
    """A URL's query may be a credential."""
    return source.name.partition("?")[0] if is_url(source.name) else source.name


def _short_names(sources: list[Source]) -> list[str]:
    """Each file's name, with as many folders as it takes to tell the files apart. DataFrames are numbered."""
    paths = [
        PurePosixPath(_address(source) if source.files or source.is_table else f"DataFrame {number}").parts
        for number, source in enumerate(sources, 1)
    ]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return ["/".join(path[-depth:]) for path in paths]


def _long_pieces(scorer: Scorer, file: str, columns: list[str], side: int, groups: int, table: pa.Table) -> Any:
    return by_student_id(side, groups, scorer.long(RawBatch(file, table), *columns))


def _remaining(erased: Erased, variables: list[str], roles: list[str], table: pa.Table) -> Iterator[pa.Table]:
    gone = erased.has_ids(table["id"])
    for place in np.flatnonzero(gone):
        row = table.slice(place, 1)
        values = {name: column_values(row, name)[0] for name in variables}
        values |= {ROLE.name: roles[row["file"][0].as_py()]} if roles else {}
        gone[place] = erased.has_student(row["id"][0].as_py(), values)
    if not gone.all():
        yield table.filter(~gone) if gone.any() else table


def _count(rows: Dataset[pa.Table]) -> int:
    return int(rows.sum(lambda table: {"students": len(table)}).get("students", 0))
