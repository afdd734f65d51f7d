"""The site's reference, in Markdown: a page for each command, and one for the calls that only Python has."""

import inspect
import re

import groupscore
from groupscore.api.commands import HEADINGS
from groupscore.api.frame import ResultFrame
from groupscore.cli.commands import options_of
from sphinx.ext.autodoc.mock import mock

from tools.reference import calls_of, general_options, option_row, table, typed_usage

# `make docs` installs no Spark.
with mock(["pyspark"]):
    from groupscore.spark import posterior_udf

_PYTHON_ALONE = {
    "groupscore.open": groupscore.open,
    "Study.load": groupscore.Study.load,
    "Study": groupscore.Study,
    "study.cycle": groupscore.Study.cycle,
    "result.contrast": ResultFrame.contrast,
    "result.vcov": ResultFrame.vcov,
    "result.margins": ResultFrame.margins,
    "groupscore.save": groupscore.save,
    "groupscore.tabulate": groupscore.tabulate,
    "groupscore.spark.posterior_udf": posterior_udf,
}


def command_list():
    lines = [""]
    for heading, commands in HEADINGS.items():
        rows = [(f"[`{each.word}`](commands/{each.word}.md)", _as_markdown(each.summary)) for each in commands]
        lines += [f"## {heading}", "", *table(rows, "Command")]
    lines += ["[Python alone](commands/python.md) has `open`, `Study.load`, `tabulate` and a result's methods.", ""]
    return "\n".join([*lines, "## Shared options", "", *table(general_options()), ""])


def command_page(command):
    described, sections = _parsed(command.request.__doc__)
    lines = [f"# {command.word}", "", _as_markdown(described), ""]
    if command.is_typed:
        lines += _fenced("sh", f"groupscore {typed_usage(command)} [OPTIONS]")
    lines += _fenced("python", "\n".join(calls_of(command)))
    lines += [_as_markdown(f"In the manual: docs/{command.request.manual}."), ""]
    lines += ["## Example", "", *_fenced("pycon", sections["Examples"])]
    if options := _options(command):
        lines += ["## Options", "", *table(options)]
    if command.is_typed:
        lines += ["Other options are [shared](../reference.md#shared-options).", ""]
    lines += ["## Columns", "", *_entries(sections["Returns"], "Column")]
    if "References" in sections:
        lines += ["## Method and sources", "", _as_markdown(sections["References"]), ""]
    return "\n".join(lines)


def python_page():
    lines = [
        "# Python alone",
        "",
        "These calls have no command. A `result` is the DataFrame that a call returns.",
        "",
    ]
    for name, call in _PYTHON_ALONE.items():
        described, sections = _parsed(call.__doc__)
        lines += [f"## {name}", "", *_fenced("python", f"{name}{_plain_signature(call)}"), _as_markdown(described), ""]
        for title, text in sections.items():
            if title == "Examples":
                lines += _fenced("pycon", text)
            elif title in ("Parameters", "Returns"):
                lines += _entries(text, title)
            else:
                lines += [f"{title}: {_as_markdown(text)}", ""]
    return "\n".join(lines)


def _options(command):
    """Those of the command line, and then the keywords that it lacks."""
    typed = options_of(command) if command.is_typed else []
    rows = [row for each in typed if (row := option_row(command, each)) not in general_options()]
    names = {each.name for each in typed}
    rows += [(f"`{each.name}=`", each.help) for each in command.request.declared() if each.name not in names]
    return [(name, _as_markdown(meaning)) for name, meaning in rows]


def _plain_signature(call):
    """Without its types, which the docstring gives in words."""
    parameters = inspect.signature(call).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"])


def _parsed(docstring):
    """A docstring in NumPy's style: its description, and its sections by their titles."""
    described, *parts = re.split(r"\n\n(\w[\w ]*)\n-+\n", inspect.cleandoc(docstring))
    return described, dict(zip(parts[::2], parts[1::2], strict=True))


def _entries(section, thing):
    rows = []
    for head, meaning in re.findall(r"^(\S.*)((?:\n +.*)*)", section, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        words = " ".join([f"({kind})" if kind else "", *meaning.split()])
        rows.append((", ".join(f"`{name}`" for name in names.split(", ")), _as_markdown(words)))
    return table(rows, thing)


def _fenced(language, code):
    return [f"```{language}", code, "```", ""]


def _as_markdown(text):
    """Outside backticks, signs stay text and a page's path becomes a link."""
    parts = re.split(r"(`[^`]*`)", text)
    for place in range(0, len(parts), 2):
        plain = re.sub(r"[*<\[]", r"\\\g<0>", parts[place])
        parts[place] = re.sub(r"docs/([\w-]+\.md(#[\w-]+)?)", r"[](../\1)", plain)
    return "".join(parts)
