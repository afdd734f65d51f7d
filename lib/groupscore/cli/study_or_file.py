"""The argument of a command that takes either a study file or a plain file."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from groupscore.cli.commands import BuiltBy
from groupscore.cli.options import Engine, EngineOption, Overrides, open_study
from groupscore.cli.plain_files import Encoding, Sheet
from groupscore.common.errors import InputError


@dataclass(frozen=True)
class Either:
    data: Annotated[str | None, typer.Argument(metavar="STUDY|FILE", help="A study file (.yaml), or a plain file.")] = (
        None
    )
    engine: EngineOption = Engine.local
    overrides: Overrides = None
    sheet: Sheet = None
    encoding: Encoding = None

    def __call__(self, respond: Callable[..., None], module: ModuleType, name: str, **options: Any) -> None:
        """Call the study's method of that name, or the module's function, with the options that were given."""
        options |= {"sheet": self.sheet, "encoding": self.encoding}
        given = {option: value for option, value in options.items() if value not in (None, [], {})}
        function = getattr(module, name)
        first, *_, last = inspect.signature(function).parameters.values()
        if self.data is None and first.default is not None:
            raise InputError(f"Name a study file or a plain file, as in `groupscore {name} scores.csv`.")
        if Path(self.data or "").suffix.lower() not in (".yaml", ".yml"):
            if self.overrides:
                raise InputError("--set is for a study file, whose name ends in .yaml.")
            # Only a function that reads students takes an engine, among its further keywords.
            reading = {"engine": self.engine.value} if last.kind is last.VAR_KEYWORD else {}
            return respond(function, self.data, **given, **reading)
        method = getattr(open_study(Path(self.data or ""), self.engine, self.overrides), name)
        if foreign := given.keys() - inspect.signature(method).parameters:
            raise InputError(f"--{min(foreign).replace('_', '-')} is for a plain file. A study file says that itself.")
        return respond(method, **given)


StudyOrFile = Annotated[Either, BuiltBy(Either)]
