"""Group results with honest standard errors from large-scale assessments."""

import importlib
from typing import TYPE_CHECKING, Any

from groupscore.common.errors import ConvergenceError, GateError, GroupscoreError, InputError, LakeBusyError
from groupscore.common.version import VERSION

if TYPE_CHECKING:
    from groupscore.api.demo import demo
    from groupscore.api.files import init, save
    from groupscore.api.study import Study

__version__ = VERSION
__all__ = [
    "ConvergenceError",
    "GateError",
    "GroupscoreError",
    "InputError",
    "LakeBusyError",
    "Study",
    "demo",
    "init",
    "save",
]

# Names are imported on first use, so that a command or a Spark worker loads only what it needs.
_MODULES = {
    "Study": "groupscore.api.study",
    "demo": "groupscore.api.demo",
    "init": "groupscore.api.files",
    "save": "groupscore.api.files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        for family in (
            (
                "trend",
                "linking",
                "equating",
                "standards",
                "multilevel",
                "mixtures",
                "items",
                "dependability",
                "similarity",
                "direct",
                "planning",
                "laboratory",
            )
            if name[0] != "_"
            else ()
        ):
            module = importlib.import_module(f"groupscore.api.{family}")
            if getattr(getattr(module, name, None), "__module__", None) == module.__name__:
                return getattr(module, name)
        raise AttributeError(f"module 'groupscore' has no attribute '{name}'")
    return getattr(importlib.import_module(_MODULES[name]), name)
