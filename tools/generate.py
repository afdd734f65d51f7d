"""Writes what follows from the requests: the commands in docs/reference.md, and the stubs that editors read.

`make generate` runs it, and a test fails while a file is out of date.
"""

import inspect
import re
import textwrap
from collections import Counter

from groupscore.api.commands import COMMANDS, HEADINGS
from groupscore.api.signatures import docstring_of, signature_of
from groupscore.cli.commands import OutputOptions, StudyOptions, options_of, typed_help

from tools import ROOT

_NOTICE = "Written by `make generate` from the commands' requests. Change those, not this."
_START, _END = f"<!-- {_NOTICE} -->\n", "<!-- End of what is generated. -->\n"
_SHARED_BY = 3
"""An option that so many commands have alike is described once."""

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
    reference = ROOT / "docs/reference.md"
    before, _, rest = reference.read_text(encoding="utf-8").partition(_START)
    return {
        reference: before + _START + _commands() + _END + rest.partition(_END)[2],
        ROOT / "lib/groupscore/__init__.pyi": _package_stub(),
        ROOT / "lib/groupscore/api/study.pyi": _study_stub(),
    }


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


def _commands():
    uses = Counter(_row(command, each) for command in COMMANDS.values() for each in options_of(command))
    general = [_row(COMMANDS["run"], each) for group in (StudyOptions, OutputOptions) for each in group.declared()]
    # Where one flag has several descriptions, the commonest is the shared one.
    frequent = [row for row, count in uses.most_common() if count >= _SHARED_BY]
    commonest = {row[0].strip("`").split()[0]: row for row in reversed(frequent)}
    shared = [*general, *sorted(row for row in commonest.values() if row not in general and "--" in row[0])]
    lines = ["", "## Shared options", "", *_table(shared)]
    for heading, commands in HEADINGS.items():
        lines += [f"## {heading}", ""]
        for command in commands:
            lines += _section(command, shared, general)
    return "\n".join([*lines, ""])


def _section(command, shared, general):
    options = options_of(command)
    arguments = [(each.metavar, each.required) for each in options if each.option.argument]
    if command.subject:
        arguments.insert(0, (command.subject.metavar, not command.subject.optional))
    words = [name if required else f"[{name}]" for name, required in sorted(arguments, key=lambda each: not each[1])]
    calls = [_call(command, method) for method, has in ((False, command.is_function), (True, command.is_method)) if has]
    usage = ", ".join(f"`{each}`" for each in (" ".join([command.word, *words]), *calls))
    if not command.is_typed:
        text = f"{command.summary} See [the manual]({command.request.manual}). In Python only: `{calls[0]}`."
        return [f"### {command.word}", "", *textwrap.wrap(text, 120, break_on_hyphens=False), ""]
    text = f"{command.summary} See [the manual]({command.request.manual}). {usage}."
    rows = {each.flag: _row(command, each) for each in options}
    if also := [f"`{flag}`" for flag, row in rows.items() if row in shared and row not in general]:
        text += f" Shared options: {', '.join(also)}."
    own = [row for row in rows.values() if row not in shared]
    wrapped = textwrap.wrap(
        re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", "\0"), text), 120, break_on_hyphens=False
    )
    return [
        f"### {command.word}",
        "",
        *(line.replace("\0", " ") for line in wrapped),
        "",
        *(_table(own) if own else []),
    ]


def _call(command, method):
    parameters = signature_of(command, method).parameters.values()
    in_order = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD and each.name != "self"]
    return f"{'study' if method else 'groupscore'}.{command.name}({', '.join(in_order)})"


def _row(command, declared):
    if declared.option.argument:
        return f"`{declared.metavar}`", declared.help
    typed, notes = f"{declared.flag} {declared.metavar}".strip(), [typed_help(command, declared)]
    if declared.required:
        notes.append("Required.")
    if declared.flag != f"--{declared.name.replace('_', '-')}":
        value = f"={not declared.default}" if declared.is_switch else ""
        notes.append(f"In Python, `{declared.name}{value}`.")
    return f"`{typed}`", " ".join(notes)


def _table(rows):
    return ["| Option | Meaning |", "|---|---|", *("| {} | {} |".format(*map(_cell, row)) for row in rows), ""]


def _cell(text):
    return text.replace("|", "\\|")


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
