"""Opens a data file as a study that is ready to read."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from groupscore.analyses.export.codebook import VariablesRequest, listed, may_be_text
from groupscore.analyses.main_job import run_stages
from groupscore.api.calls import names_study_file
from groupscore.api.commands import NEED_A_STUDY_FILE
from groupscore.api.opened_cycles import OpenedCycles
from groupscore.api.privacy import credentials_masked
from groupscore.api.study import Study
from groupscore.common.addresses import without_credentials
from groupscore.common.digests import digest_of
from groupscore.common.errors import InputError
from groupscore.common.names import folded, matches, named_in
from groupscore.data.identity import StudyLake
from groupscore.data.published import Published
from groupscore.engine.choice import open_engine
from groupscore.files.readers import each_input, open_sources
from groupscore.lake.cache import Cache, Copy
from groupscore.lake.lake import Lake
from groupscore.lake.variables import Variable
from groupscore.pipeline.ingest.pieces import PiecedLake, add_piece, can_be_pieced
from groupscore.pipeline.ingest.stage import Ingest
from groupscore.study.dependencies import plain_settings
from groupscore.study.families import imputation_families
from groupscore.study.loading import validated, with_overrides
from groupscore.study.recognition import recognised
from groupscore.study.sections.data import DataFile

_READ_EVERY_COLUMN = ("export", "table", "report", "explore")


def open(
    data: Any, overrides: Mapping[str, Any] | None = None, *, engine: str | None = None, spark: Any = None, **keys: Any
) -> Study:
    """Open a data file as a study that is ready, with no study file and no `run`.

    The programme is recognised from the columns. Each call reads the columns that it names, and keeps them for later
    calls in a private copy, which `groupscore.cache` lists and clears.

    Parameters
    ----------
    data : path, glob, list of them, or DataFrame
        The students. For `trend`, a mapping of each cycle's year to its students.
    overrides, engine, spark
        As for `Study.load`.
    **keys
        Any top key of a study file, such as `preset` or `design`; and the file's `layout`, `encoding` or `sheet`.

    Examples
    --------
    >>> groupscore.save(study.export("students"), "students.csv")
    >>> students = groupscore.open("students.csv", design={"method": "census"})
    >>> students.estimate(statistic="percent", by="sex")

    See Also
    --------
    docs/open.md
    """
    if names_study_file(data):
        raise InputError(f"{data} is a study file. Open it with groupscore.Study.load.")
    here = Path.cwd()
    if isinstance(data, Mapping):
        return _open_cycles(data, overrides or {}, keys | {"engine": engine, "spark": spark})
    given = {key: value for key, value in keys.items() if value is not None}
    # The file's own keys come after `students`, which would replace them.
    of_file = {f"students.{key}": given.pop(key) for key in DataFile.model_fields if key in given}
    with credentials_masked():
        stated = with_overrides(with_overrides({}, given | of_file, here), overrides or {}, here)
        if "path" in stated.get("students", {}) or "cycles" in stated or "run" in stated:
            raise InputError(
                "open takes the students as its first argument, and neither `cycles` nor `run`. For a trend, give each "
                'cycle\'s file there, as in {2015: "a.sav", 2018: "b.sav"}.'
            )
        stated = with_overrides(stated, {"students.path": list(data) if isinstance(data, tuple) else data}, here)
        return FileStudy(stated, engine=engine, spark=spark)


def _open_cycles(files: Mapping[Any, Any], overrides: Mapping[str, Any], keys: dict[str, Any]) -> Study:
    """Every key but `trend` serves each cycle."""
    of_trend = {key: value for key, value in overrides.items() if key.split(".")[0] == "trend"}
    trend = with_overrides({"trend": keys.pop("trend", None) or {}}, of_trend, Path.cwd())["trend"]
    shared = {key: value for key, value in overrides.items() if key not in of_trend}
    if keys.get("lake") or shared.get("lake"):
        raise InputError("Cycles can share a `lake` only in a study file, with `cycles`.")
    return OpenedCycles({str(name): open(data, shared, **keys) for name, data in files.items()}, trend)


class FileStudy(Study):
    """A study that reads its files when it is asked for a result. Its lake is in the cache, unless it names one."""

    def __init__(self, stated: dict[str, Any], engine: str | None, spark: Any) -> None:
        self._stated, self._has_own_lake = stated, bool(stated.get("lake"))
        self._fitted_to: tuple[list[str], list[str]] | None = None
        self._fit(engine, spark)
        self._engine, self._served = open_engine(self.engine, self._spark), contextlib.ExitStack()

    def _fit(self, engine: str | None, spark: Any) -> None:
        """Take the settings from the files' names and columns, and again whenever those have changed."""
        data = validated(DataFile, {key: self._stated["students"].get(key) for key in DataFile.model_fields}, "open")
        if not (inputs := list(each_input(data.path))):
            raise InputError("open was given an empty list. Give one or more files.")
        [first] = open_sources(inputs[0], "students", data.layout, data.encoding, data.sheet)
        names = [each if isinstance(each, str) else "a DataFrame" for each in inputs]
        if self._fitted_to == (names, first.columns):
            return
        content = recognised(first, names[1:], self._stated) | self._stated
        if not self._has_own_lake:
            path = content["students"]["path"]
            name = Path(path).name.partition(".")[0] if isinstance(path, str | PathLike) else ""
            content = {"name": name.partition("?")[0] or "students"} | content | {"lake": Cache().folder / "unused"}
        super().__init__(content, engine=engine, spark=spark, source="open")
        self._fitted_to = names, first.columns
        for cached in ("lake", "whole_lake"):
            vars(self).pop(cached, None)

    @contextlib.contextmanager
    def ready_for(self, command: str, request: BaseModel) -> Iterator[None]:
        if command == "trend":
            raise InputError(
                'A trend needs each cycle\'s file, as in groupscore.open({2015: "a.sav", 2018: "b.sav"}), or '
                "`groupscore trend 2015=a.sav,2018=b.sav`."
            )
        if command in NEED_A_STUDY_FILE:
            raise InputError(
                f"{command} needs a study file, which `groupscore init` drafts. A data file is ready as it is."
            )
        self._fit(self.engine, self._spark)
        self.settings.origin.frame_digests.clear()  # a DataFrame may have been changed in place
        with contextlib.ExitStack() as held:
            if command == "show" or (isinstance(request, VariablesRequest) and self._headers_answer(request)):
                pass
            elif self._has_own_lake:
                run_stages(self.whole_lake, self.settings)
            else:
                # The explorer goes on reading after its call has returned.
                self._copy(self._served if command == "explore" else held, command, request)
            yield

    def codebook(self) -> tuple[list[Variable], list[str]]:
        variables = dict(self._ingest().delivery.variables)
        for name in self._unnamed_countries():
            variables[name] = Published.of(self).variable(name, "as the country")
        return list(variables.values()), list(self.settings.scores)

    def _headers_answer(self, request: VariablesRequest) -> bool:
        return not (self._unnamed_countries() or self._looks_past_headers(request, self._ingest()))

    def _looks_past_headers(self, request: VariablesRequest, ingest: Ingest) -> bool:
        return request.looks_past(listed(ingest.delivery.variables.values(), self.settings.scores))

    def _unnamed_countries(self) -> list[str]:
        """The country's column, if the file does not label its codes. Only its values then say which names it has."""
        rules = self._ingest().delivery.rules
        countries = {name: rule.variable for name, rule in rules.items() if rule.countries is not None}
        return [name for name, variable in countries.items() if not any(map(variable.is_valid, variable.labels))]

    def _ingest(self) -> Ingest:
        """It reads the files' headers, and hashes their contents."""
        return Ingest(self.settings, None, Lake(self.settings.lake, self._engine), by_commit=True)

    def _copy(self, held: contextlib.ExitStack, command: str, request: BaseModel) -> None:
        """Bring the copy of the files' present contents up to what the request needs, and read from it."""
        cache, ingest, pieced = Cache(), self._ingest(), can_be_pieced(self.settings)
        key = ingest.fingerprint
        if not pieced:
            # Readers take a lake's newest run, so studies that differ in anything must not share one.
            self._move_to(Copy(cache.folder / "unused"))
            lake = self.whole_lake
            key = digest_of(key, plain_settings(self.settings), self.settings.gates, lake.study, lake.origin())
        copy = held.enter_context(cache.using(key, without_credentials(ingest.delivery.sources[0].name)))
        self._move_to(copy)
        with copy.turn():
            if pieced:
                grew = add_piece(Lake(copy.lake, self._engine), ingest, *self._needed(ingest, command, request))
                self.whole_lake = PiecedLake(self.settings, self._engine, ingest)
            else:
                grew = "ran" in run_stages(self.whole_lake, self.settings).columns["status"]
        if grew:
            cache.trim()

    def _move_to(self, copy: Copy) -> None:
        self.settings = self.settings.model_copy(update={"lake": copy.lake})
        self.whole_lake = StudyLake(self.each_cycle, self._engine)
        vars(self).pop("lake", None)

    def _needed(self, ingest: Ingest, command: str, request: BaseModel) -> tuple[Collection[str], Collection[str]]:
        """The variables, by folded name, and the scores."""
        settings, rules, variables = self.settings, ingest.delivery.rules, ingest.delivery.variables
        if command in _READ_EVERY_COLUMN:
            return variables.keys(), settings.scores.keys()
        asked, searched = [] if command == "variables" else list(_texts(request)), []
        if isinstance(request, VariablesRequest) and self._looks_past_headers(request, ingest):
            searched = [name for name, rule in rules.items() if may_be_text(rule.variable)]
        stated = [*settings.variables, *settings.students.where, *_texts(settings.design)]
        # A label in a derived variable's expression is checked against its column's values.
        stated += [rule.expression for rule in settings.derive.values()]
        joins = [name for name, rule in rules.items() if rule.match]
        # In a formula, the name of a level stands for its score's reaching it.
        by_level = [score for score in settings.scores if _wanted(asked, settings.cuts_of(score))]
        scores = [*_wanted(asked, settings.scores), *by_level]
        imputed = imputation_families(settings.imputed, [rule.variable.name for rule in rules.values()])
        members = [folded(column) for name in _wanted([*asked, *scores], imputed) for column in imputed[name]]
        return [*_wanted([*asked, *stated], variables), *joins, *members, *searched], scores


def _texts(value: Any) -> Iterator[str]:
    """Every text in some options, with the keys of their mappings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from _texts(list(dict(value).values()))
    elif isinstance(value, Mapping):
        yield from _texts(list(value.items()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)


def _wanted(texts: list[str], names: Collection[str]) -> list[str]:
    """The names that stand in a text, or that fit it as a glob."""
    return [
        *named_in(texts, names),
        *(name for text in texts if set(text) & set("*?[") for name in matches(text, names)),
    ]
