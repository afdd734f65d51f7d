"""Writes what follows from the requests: the commands in docs/reference.md, and the stubs that editors read.

`make generate` runs it, and a test fails while a file is out of date.
"""

import inspect
import re
import textwrap

from groupscore.api.commands import COMMANDS
from groupscore.api.signatures import docstring_of, signature_of

from tools import ROOT
from tools.reference import every_command

_NOTICE = "Written by `make generate` from the commands' requests. Change those, not this."
_START, _END = f"<!-- {_NOTICE} -->\n", "<!-- End of what is generated. -->\n"

_IMPORTS = f"""# {_NOTICE}
# ruff: noqa
# fmt: off
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from groupscore.api.frame import ResultFrame
"""


def generated():
    """The text of each file, by its path."""
    return {
        ROOT / "docs/reference.md": reference_around(every_command()),
        ROOT / "lib/groupscore/__init__.pyi": _package_stub(),
        ROOT / "lib/groupscore/api/study.pyi": _study_stub(),
    }


def reference_around(commands):
    """The reference page, with this in place of its generated part."""
    before, _, rest = (ROOT / "docs/reference.md").read_text(encoding="utf-8").partition(_START)
    return before + _START + commands + _END + rest.partition(_END)[2]


def _package_stub():
    errors = ("ConvergenceError", "GateError", "GroupscoreError", "InputError", "LakeBusyError")
    names = {
        "api.opening": ["open"],
        "api.saving": ["save", "tabulate"],
        "api.study": ["Study"],
        "common.errors": errors,
    }
    imports = [f"from groupscore.{module} import {name} as {name}\n" for module in names for name in names[module]]
    functions = [_definition(command, False) for command in COMMANDS.values() if command.is_function]
    return "".join([_IMPORTS, "from groupscore import spark as spark\n", *imports, "\n__version__: str\n", *functions])


def _study_stub():
    from groupscore import Study

    imports = "from groupscore.data.study import OpenedStudy\nfrom groupscore.explorer.server import Server\n"
    methods = [_definition(command, True) for command in COMMANDS.values() if command.is_method]
    body = textwrap.indent(f'"""{inspect.getdoc(Study)}\n"""\n' + "".join(methods), "    ")
    return f"{_IMPORTS}{imports}\nclass Study(OpenedStudy):\n{body}"


def _definition(command, method):
    # No line may break inside a parameter, so its own spaces are kept out of sight of the wrapping.
    head = f"def {command.name}{signature_of(command, method)}:".replace(" ", "\0")
    head = re.sub(r",\0(?=\*|\w+:)", ", ", head)
    head = textwrap.fill(head, 116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    docstring = textwrap.indent(f'"""{docstring_of(command, method)}\n"""', "    ")
    return f"\n{head.replace(chr(0), ' ')}\n{docstring}\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
