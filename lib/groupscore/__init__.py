"""Group results with honest standard errors from large-scale assessments.

Names are imported on first use, so that a command or a Spark worker loads only what it needs. __init__.pyi shows them
to editors.
"""

import importlib
from typing import Any

from groupscore.common.errors import ConvergenceError, GateError, GroupscoreError, InputError, LakeBusyError
from groupscore.common.version import VERSION

__version__ = VERSION

_ERRORS = [each.__name__ for each in (ConvergenceError, GateError, GroupscoreError, InputError, LakeBusyError)]
_MODULES = {"Study": "study", "open": "opening", "save": "saving", "tabulate": "saving"}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        # `from groupscore import *` must not hide Python's own open.
        return [each for each in __dir__() if each != "open"]
    if name == "spark":
        return importlib.import_module("groupscore.spark")
    if name in _MODULES:
        return getattr(_api(_MODULES[name]), name)
    command = _api("commands").COMMANDS.get(name)
    if command is None:
        raise AttributeError(f"module 'groupscore' has no attribute '{name}'")
    if not command.is_function:
        raise AttributeError(f"{name} is a method of a study: groupscore.Study.load(path).{name}(...)")
    return _api("calls").python_call(command, method=False)


def __dir__() -> list[str]:
    functions = [name for name, command in _api("commands").COMMANDS.items() if command.is_function]
    return sorted([*_ERRORS, *_MODULES, *functions])


def _api(module: str) -> Any:
    return importlib.import_module(f"groupscore.api.{module}")
