"""The commands' reference, in Markdown, from their requests. docs/reference.md and the site both come from here."""

import re
import textwrap
from collections import Counter

from groupscore.api.commands import COMMANDS, HEADINGS
from groupscore.api.signatures import signature_of
from groupscore.cli.commands import OutputOptions, StudyOptions, options_of, typed_help

_SHARED_BY = 3
"""An option that so many commands have alike is described once."""


def every_command():
    """Each command's usage and options, on one page."""
    uses = Counter(option_row(command, each) for command in COMMANDS.values() for each in options_of(command))
    general = general_options()
    # Where one flag has several descriptions, the commonest is the shared one.
    frequent = [row for row, count in uses.most_common() if count >= _SHARED_BY]
    commonest = {row[0].strip("`").split()[0]: row for row in reversed(frequent)}
    shared = [*general, *sorted(row for row in commonest.values() if row not in general and "--" in row[0])]
    lines = ["", "## Shared options", "", *table(shared)]
    for heading, commands in HEADINGS.items():
        lines += [f"## {heading}", ""]
        for command in commands:
            lines += _section(command, shared, general)
    return "\n".join([*lines, ""])


def general_options():
    """Those that open a study and those that give a table."""
    return [option_row(COMMANDS["run"], each) for group in (StudyOptions, OutputOptions) for each in group.declared()]


def typed_usage(command):
    arguments = [(each.metavar, each.required) for each in options_of(command) if each.option.argument]
    if command.subject:
        arguments.insert(0, (command.subject.metavar, not command.subject.optional))
    words = [name if required else f"[{name}]" for name, required in sorted(arguments, key=lambda each: not each[1])]
    return " ".join([command.word, *words])


def calls_of(command):
    """The function, the method or both, with the arguments that may be given in order."""
    return [_call(command, method) for method, has in ((False, command.is_function), (True, command.is_method)) if has]


def _section(command, shared, general):
    calls = calls_of(command)
    usage = ", ".join(f"`{each}`" for each in (typed_usage(command), *calls))
    if not command.is_typed:
        text = f"{command.summary} See [the manual]({command.request.manual}). In Python only: `{calls[0]}`."
        return [f"### {command.word}", "", *textwrap.wrap(text, 120, break_on_hyphens=False), ""]
    text = f"{command.summary} See [the manual]({command.request.manual}). {usage}."
    rows = {each.flag: option_row(command, each) for each in options_of(command)}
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
        *(table(own) if own else []),
    ]


def _call(command, method):
    parameters = signature_of(command, method).parameters.values()
    in_order = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD and each.name != "self"]
    return f"{'study' if method else 'groupscore'}.{command.name}({', '.join(in_order)})"


def option_row(command, declared):
    if declared.option.argument:
        return f"`{declared.metavar}`", declared.help
    typed, notes = f"{declared.flag} {declared.metavar}".strip(), [typed_help(command, declared)]
    if declared.required:
        notes.append("Required.")
    if declared.flag != f"--{declared.name.replace('_', '-')}":
        value = f"={not declared.default}" if declared.is_switch else ""
        notes.append(f"In Python, `{declared.name}{value}`.")
    return f"`{typed}`", " ".join(notes)


def table(rows, thing="Option"):
    return [f"| {thing} | Meaning |", "|---|---|", *("| {} | {} |".format(*map(_cell, row)) for row in rows), ""]


def _cell(text):
    return text.replace("|", "\\|")
