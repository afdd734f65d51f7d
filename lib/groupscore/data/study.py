"""A study as its commands get it: the settings, and the lake on an engine."""

from __future__ import annotations

import contextlib
import copy
import functools
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from groupscore.common.errors import InputError
from groupscore.study.cycles import Cycles, has_cycles, load_cycles
from groupscore.study.loading import load_settings, read_yaml, with_overrides
from groupscore.study.origin import Origin
from groupscore.study.waves import has_waves, with_waves

if TYPE_CHECKING:
    from groupscore.data.identity import StudyLake
    from groupscore.data.published import Published
    from groupscore.lake.lake import Lake
    from groupscore.lake.variables import Variable
    from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


class OpenedStudy:
    """A study's settings, and its lake on the chosen engine.

    In a study of `cycles`, `settings` and `lake` are those of the cycle that is read: the chosen one, or the latest.
    """

    last_read: Published | None = None
    """Its variables give a chart its labels, without another read of the lake."""
    reopen: Callable[[], OpenedStudy] | None = None
    """Set by the command line, to read the study file again."""
    opened_as = ""
    """The cycle under which a data file was opened beside others."""

    def __init__(
        self,
        content: Mapping[str, Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        folder: str | PathLike[str] = ".",
        engine: str | None = None,
        spark: Any = None,
        source: str | Path = "the study",
    ) -> None:
        if not isinstance(content, Mapping):
            raise InputError("Study takes the keys of a study file. Open a file with Study.load.")
        home, overrides = Path(folder).resolve(), overrides or {}
        file, place = home / source.name if isinstance(source, Path) else None, str(source)
        self._spark, self.engine = spark, engine or ("local" if spark is None else "spark")
        if has_waves(content, overrides):
            if has_cycles(content, overrides):
                raise InputError(f"{place}: a study has `waves` of the same students or `cycles` of others, not both.")
            content, overrides = with_waves(content, overrides, home, place), {}
        is_trend = has_cycles(content, overrides)
        self.cycles = load_cycles(content, overrides, home, place, file, self._open_table) if is_trend else None
        if self.cycles:
            self.settings = self.cycles.settings[self.cycles.chosen or self.cycles.names[-1]]
        else:
            content = with_overrides(dict(content), overrides, home)
            self.settings = load_settings(content, home, place, self._open_table)
            self.settings = self.settings.coming_from(Origin.of(content, home, file))
        students = [each.students.path for each in self.each_cycle.values()]
        students += [each.students.path for each in self.settings.waves.values()]
        self._spark = spark or next(
            (each.sparkSession for each in students if hasattr(type(each), "sparkSession")), None
        )
        self.engine = engine or ("local" if self._spark is None else "spark")

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        overrides: Mapping[str, Any] | None = None,
        *,
        engine: str | None = None,
        spark: Any = None,
        **data: Any,
    ) -> Self:
        """Open a study file.

        Parameters
        ----------
        path : str or path
            The study file.
        overrides : mapping, optional
            Dotted keys and their values, as `--set` takes them.
        engine : {"local", "spark"}, optional
            It is spark by itself when a session or a Spark DataFrame of students is passed.
        spark : SparkSession, optional
            The session to work in.
        **data
            Any top key of the study file. `students`, `responses`, `items` and `scales` are each a path, or a pandas or
            Spark DataFrame. `run` is the id of a run to read in place of the current one; `cycle` is the cycle to read.

        Examples
        --------
        >>> study = groupscore.Study.load("demo/study.yaml", {"reporting.confidence": 0.9})
        """
        given = {
            f"{key}.path" if key in ("students", "responses", "ratings") and not isinstance(value, dict) else key: value
            for key, value in data.items()
        }
        if not isinstance(path, str | PathLike):
            raise InputError("Study.load takes the path of a study file. groupscore.open takes your data.")
        file = Path(path)
        overrides = {**(overrides or {}), **given}
        return cls(read_yaml(file), overrides, folder=file.parent, engine=engine, spark=spark, source=file)

    def cycle(self, name: str | int) -> Self:
        """The same study, reading that one of its `cycles`."""
        cycles, study = self.required_cycles, copy.copy(self)
        chosen = cycles.find(name, "to read")
        study.cycles, study.settings = replace(cycles, chosen=chosen), cycles.settings[chosen]
        vars(study).pop("lake", None)
        return study

    def ready_for(self, command: str, request: Any) -> contextlib.AbstractContextManager[None]:
        """Every command runs within this. A study that was opened from a data file reads here what it needs."""
        return contextlib.nullcontext()

    def codebook(self) -> tuple[list[Variable], list[str]] | None:
        """The variables and scores, where they are known without a published run."""
        return None

    def opened_cycles(self) -> Mapping[str, OpenedStudy]:
        """Each cycle's own study, where the cycles are data files that share no run."""
        return {}

    @property
    def each_cycle(self) -> dict[str, Settings]:
        return self.cycles.settings if self.cycles else {"": self.settings}

    @property
    def required_cycles(self) -> Cycles:
        if self.cycles is None:
            raise InputError("This needs a study of several cycles, as in cycles: {2015: a.yaml, 2018: b.yaml}.")
        return self.cycles

    @functools.cached_property
    def lake(self) -> Lake:
        from groupscore.lake.cycle import CycleLake

        if self.cycles is None:
            return self.whole_lake
        if self.cycles.chosen is None:
            remedy = "Choose one with --set cycle=NAME, or in Python study.cycle(NAME)."
            log.warning("Reading %s, the latest cycle. %s", self.settings.cycle, remedy)
        return CycleLake(self.whole_lake, self.settings.cycle)

    @functools.cached_property
    def whole_lake(self) -> StudyLake:
        from groupscore.data.identity import StudyLake
        from groupscore.engine.choice import open_engine

        return StudyLake(self.each_cycle, open_engine(self.engine, self._spark))

    def _open_table(self, name: str) -> Any:
        from groupscore.engine.choice import open_engine

        return open_engine(self.engine, self._spark).table(name)
