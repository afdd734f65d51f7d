"""Gathers the site's Markdown: the manual, the files that it links to, and the pages made from docstrings."""

import posixpath
import re
import shutil
from pathlib import PurePosixPath

from groupscore.api.commands import COMMANDS

from tools import ROOT
from tools.generate import reference_around
from tools.site.docstrings import command_list, command_page, python_page

_LINK = re.compile(r"(?<=\]\()(?!https?:)([^)#\s]+)(#[^)\s]*)?(?=\))")
_FRONT, _REFERENCE = "docs/README.md", "docs/reference.md"


def write_sources(folder):
    """Paths are those of the repository, until `_place` gives each its place in the site."""
    pages = {f"docs/{page.name}": page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md")}
    made = {f"docs/commands/{each.word}.md": command_page(each) for each in COMMANDS.values()}
    made["docs/commands/python.md"] = python_page()
    pages[_FRONT] += _menu(pages[_FRONT])
    pages[_REFERENCE] = reference_around(command_list()) + _toctree(made)
    pages |= made

    waiting, seen = list(pages), set(pages)
    while waiting:
        path = waiting.pop()
        target = folder / _place(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not path.endswith(".md"):
            shutil.copy(ROOT / path, target)
            continue
        # Sphinx warns of a page that is in no menu, unless it is called an orphan.
        text = pages.get(path) or "---\norphan: true\n---\n" + (ROOT / path).read_text(encoding="utf-8")
        target.write_text(_relinked(text, path), encoding="utf-8")
        linked = {_resolved(link, path) for link, _ in _LINK.findall(text)} - seen
        # A link to nothing is left for Sphinx to report.
        waiting += [each for each in linked if (ROOT / each).is_file()]
        seen |= linked


def _place(path):
    if path == _FRONT:
        return "index.md"
    return path.removeprefix("docs/") if path.startswith("docs/") else f"repository/{path}"


def _resolved(link, page):
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _relinked(text, page):
    def moved(found):
        path, anchor = _resolved(found[1], page), found[2] or ""
        if path == _REFERENCE and anchor[1:].replace("-", "_") in COMMANDS:
            path, anchor = f"docs/commands/{anchor[1:]}.md", ""
        return posixpath.relpath(_place(path), PurePosixPath(_place(page)).parent) + anchor

    return _LINK.sub(moved, text)


def _menu(front):
    """Each table of the front page is a part of the menu, under its heading."""
    parts = []
    for heading, table in re.findall(r"^#+ (.*)\n\n((?:\|.*\n)+)", front, re.MULTILINE):
        links = re.findall(r"\[([^]]+)\]\(([^)#]+\.md)\)", table)
        titles = {_resolved(link, _FRONT): title for title, link in links}
        parts.append(_toctree(titles, heading, titles))
    return "".join(parts)


def _toctree(paths, caption=None, titles=None):
    entries = [f"{titles[path]} <{_place(path)}>" if titles else _place(path) for path in paths]
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])
