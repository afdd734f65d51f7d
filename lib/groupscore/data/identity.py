"""Which runs of a lake are a study's own, and whether a run was made from its data.

A run records a digest of where each file lay, and of each DataFrame's cells. No file is opened to compare them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from groupscore.common.addresses import CatalogTable, is_catalog_name, is_url, without_credentials
from groupscore.common.digests import digest_of
from groupscore.common.errors import InputError
from groupscore.engine.choice import open_engine
from groupscore.engine.protocol import Engine
from groupscore.lake.lake import Lake
from groupscore.lake.runs import UNPUBLISHED, Run, in_cycle, standing
from groupscore.study.dependencies import PATHS, TABLE_FILES, plain_settings
from groupscore.study.settings import Settings

Cycles = Mapping[str, Settings]
"""A study without `cycles` has one, whose name is empty."""

_STUDENTS, _STUDY_FILE = "students.path", "study file"


class StudyLake(Lake):
    """The lake as one study sees it. With no `name`, a study goes by that of its file, or else by its students."""

    def __init__(self, cycles: Cycles, engine: Engine) -> None:
        self._cycles, settings = cycles, [*cycles.values()][-1]
        self._origin, name = settings.origin, settings.name
        if not (self._origin.is_named or self._origin.file):
            students = [_lasting(data, each) for each in cycles.values() for data in _sources(each)[_STUDENTS]]
            students += [
                plain_settings(each)["students.where"]
                for each in cycles.values()
                if "students.where" in each.origin.stated
            ]
            name = f"{name}-{digest_of(students)[:8]}"
        super().__init__(settings.lake, engine, settings.run, settings.lease_seconds, name)
        self.shares_erasures, self.s3_writer = settings.shares_erasures, settings.s3_writer

    def own_among(self, runs: list[Run]) -> list[Run]:
        """Release 0.1.0 gave nameless studies one name. Those runs are ours if any may have had our students."""
        unnamed = [run for run in runs if self._is_unnamed(run)]
        adopted = any(self._had_our_students(run, if_unseen=True) for run in unnamed)
        return [run for run in runs if run.study == self.study or (adopted and self._is_unnamed(run))]

    def may_be_anothers(self, run: Run) -> bool:
        return self._is_unnamed(run) and not self._had_our_students(run, if_unseen=False)

    def origin(self) -> dict[str, Any]:
        """What a run records of its study."""
        return {
            in_cycle(name, key): value
            for name, each in self._cycles.items()
            for key, value in (_places(each) | {"stated": list(each.origin.stated)}).items()
        }

    def claim(self, afresh: bool = False) -> None:
        if not (self._lease or self._origin.is_named):
            self._refuse_namesake()
        super().claim(afresh)

    def _refuse_namesake(self) -> None:
        """Two nameless study files of one name, in different folders, must not publish or prune over each other."""
        for run in standing(self.own_runs())[:1]:
            for name in self._cycles.keys() & run.cycles:
                then, now = run.cycle(name).notes.get("origin"), _places(self._cycles[name])
                if then and not any(_same(then.get(key, []), now.get(key, [])) for key in (_STUDY_FILE, _STUDENTS)):
                    raise InputError(
                        f"Run {run.run} of '{self.study}' was made by a study file in another place, from other data. "
                        f"Give this study a `name` of its own, or if it is that study, write `name: {self.study}`."
                    )

    def _is_unnamed(self, run: Run) -> bool:
        default = "study" if "" in self._cycles else "trend"
        return not self._origin.is_named and run.package_version == "0.1.0" and run.study == default

    def _had_our_students(self, run: Run, if_unseen: bool) -> bool:
        return any(
            _lists_students(run.cycle(name), each) or (if_unseen and not _at_hand(_sources(each)[_STUDENTS]))
            for name, each in self._cycles.items()
            if name in run.cycles
        )


def other_sources(run: Run, settings: Settings, history: Sequence[Run] = (), at_hand: bool = True) -> list[str]:
    """The keys under which the study has other data than the run had, or if not `at_hand`, names other, absent files.

    A delivery that this study file ran last, and that was refused or rolled back, leaves the run before it readable.
    """
    now, sources = _places(settings), _sources(settings)
    attempts = [each for each in history if each.status != UNPUBLISHED and "restores" not in each.notes]
    then = run.notes.get("origin")
    of_this_file = not then or _same(then.get(_STUDY_FILE, []), now.get(_STUDY_FILE, []))
    held_back = [each for each in attempts[-1:] if of_this_file and each not in standing(history)]

    def had(run: Run, key: str) -> bool:
        if origin := run.notes.get("origin"):
            return _same(origin.get(key, []), now[key])
        return key != _STUDENTS or _lists_students(run, settings)

    differing = [key for key in sources if not any(had(each, key) for each in [run, *held_back])]
    return [key for key in differing if _at_hand(sources[key]) == at_hand]


def _sources(settings: Settings) -> dict[str, list[Any]]:
    """The study's paths and DataFrames, under keys such as `students.path` and `items`."""

    def within(section: str, key: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, list):
            for each in value:
                yield from within(section, key, each)
        elif isinstance(value, dict):
            yield from within(section, "", list(value.values()))
        elif isinstance(value, BaseModel):
            for inner, each in value:
                yield from within(section, inner, each)
        elif value is not None and (key in PATHS or section in TABLE_FILES):
            yield f"{section}.{key}" if key in PATHS else section, value

    found: dict[str, list[Any]] = {}
    for section, value in settings:
        for key, data in within(section, "", value) if section != "samples" else ():
            found.setdefault(key, []).append(data)
    return found


def _places(settings: Settings) -> dict[str, list[list[str]]]:
    """For each source, digests of the ways to say where it is. They let a folder move, with its lake or without."""
    origin, lake = settings.origin, settings.lake

    def ways(key: str, data: Any) -> list[Any]:
        if not isinstance(data, str) or is_url(data):
            return [_lasting(data, settings)]
        found = [data]
        if not (is_url(lake) or is_catalog_name(lake)):
            found.append(f"from the lake {os.path.relpath(data, lake)}")
        # Nothing but a name says that students.csv in another folder belongs to the same study.
        if origin.is_named or key not in (_STUDENTS, _STUDY_FILE):
            found.append(f"from the study {os.path.relpath(data, origin.folder)}")
        return found

    sources = _sources(settings) | ({_STUDY_FILE: [origin.file.as_posix()]} if origin.file else {})
    return {key: [[digest_of(way)[:12] for way in ways(key, data)] for data in each] for key, each in sources.items()}


def _same(then: list[list[str]], now: list[list[str]]) -> bool:
    return len(then) == len(now) and all(set(old) & set(new) for old, new in zip(then, now, strict=True))


def _lasting(data: Any, settings: Settings) -> Any:
    """What stays the same of a source when credentials change, or the lake's folder moves."""
    if not isinstance(data, str):
        return _frame_digest(data, settings)
    if is_url(data):
        return without_credentials(data).replace("***@", "").partition("?")[0]
    return data.removeprefix(f"{Path(settings.lake).parent.as_posix()}/")


def _frame_digest(frame: Any, settings: Settings, as_at_first: bool = False) -> Any:
    """A hash of its cells and categories, or `as_at_first`, the one that 0.1.0 recorded."""
    from groupscore.files.readers import open_sources
    from groupscore.files.reading import cells_hash, content_digest

    if isinstance(frame, CatalogTable):
        # A table is known by its name, as a file is by its path.
        return str(frame).casefold()
    known, key = settings.origin.frame_digests, (id(frame), as_at_first)
    if key not in known:
        [source] = open_sources(frame, "study's")
        engine = open_engine("local") if source.frame is None else open_engine("spark", frame.sparkSession)
        if source.frame is None or as_at_first:
            known[key] = content_digest(engine, source)[: 1 if as_at_first else None]
        else:
            # Spark may give the same rows in another order.
            known[key] = cells_hash(engine, source, in_order=False)
        engine.release()
    return known[key]


def student_cells(settings: Settings) -> Any:
    """The hash of the cells that a run's origin took, if the students are one pandas DataFrame."""
    data = settings.students.path
    if settings.samples or isinstance(data, str | list | CatalogTable) or hasattr(type(data), "sparkSession"):
        return None
    return _frame_digest(data, settings)[0]


def _lists_students(run: Run, settings: Settings) -> bool:
    """Whether a run's inputs have the study's students: files by their names, which is all that 0.1.0 recorded."""
    inputs, students = run.notes.get("inputs", {}), _sources(settings)[_STUDENTS]
    frames = [_frame_digest(each, settings, as_at_first=True) for each in students if not isinstance(each, str)]
    if frames and inputs.get("file the students DataFrame") != digest_of(frames)[:12]:
        return False
    names = [f"file {Path(_lasting(each, settings)).name}" for each in students if isinstance(each, str)]
    return all(name in inputs or any(fnmatchcase(each, name) for each in inputs) for name in names)


def _at_hand(sources: list[Any]) -> bool:
    from groupscore.files.storage import matching

    for data in sources:
        try:
            if not isinstance(data, str) or matching(data):
                return True
        except (InputError, OSError):
            continue
    return False
