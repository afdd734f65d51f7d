"""Reads the manual's pages, and runs their examples in this process."""

import ast
import contextlib
import gzip
import io
import os
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import groupscore
import pandas as pd
import typer
from groupscore.api.commands import COMMANDS
from groupscore.cli.main import _application, main
from groupscore.study.loading import read_yaml
from groupscore.study.presets import laid_over

from support.shared import ROOT, shared

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("conf/*/README.md"))]
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
_FENCE = re.compile(
    r"^(?: *<!-- not run: (?P<reason>[^\n]+) -->\n)?(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
# Every page starts where these leave a new user.
_DONE_ALREADY = (["make", "demo"], ["make", "test"], ["source", ".venv/bin/activate"])
_WIDE_TERMINAL = ("display.width", 200, "display.max_columns", None)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    not_run: str | None

    @property
    def commands(self):
        lines = self.text.replace("\\\n", "").splitlines() if self.language == "sh" else []
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    @property
    def prints(self):
        return self.language in ("sh", "python") and not self.not_run

    def part_shown(self, printed):
        """An output that ends with a line of three dots shows only the first lines of what was printed."""
        *above, last = self.text.splitlines() or [""]
        lines = printed.splitlines()
        if last == "..." and len(lines) > len(above):
            lines = [*lines[: len(above)], last]
        return "".join(f"{line.rstrip()}\n" for line in lines)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = read(page)
    return [
        Block(
            found["language"],
            re.sub(f"(?m)^{found['indent']}", "", found["text"]),
            text.count("\n", 0, found.start("text")),
            found["reason"],
        )
        for found in _FENCE.finditer(text)
    ]


def prose(page):
    return _FENCE.sub("", read(page))


def pictures(page):
    """The charts that a page shows. Its examples write each one, under the same name."""
    return [page.parent / path for path in re.findall(r"\]\(((?:docs/)?pictures/[^)]+)\)", prose(page))]


def unpack_primer():
    """The tutorial's first step, in the working directory."""
    source, primer = shared("data/naep-primer"), Path("primer")
    primer.mkdir()
    (primer / "M36NT2PM.dat").write_bytes(gzip.decompress((source / "M36NT2PM.dat.gz").read_bytes()))
    shutil.copy(source / "M36NT2PM.fr2", primer)


def rows(page, *header):
    """The cells of every table of the page whose header starts with these."""
    for table in re.findall(r"(?:^\|.*\n)+", read(page), re.MULTILINE):
        cells = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()]
        if tuple(cells[0][: len(header)]) == header:
            yield from cells[2:]


def code_in(text):
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`]+)`", text)]


def product_options():
    """The options of each command."""
    return {
        name: [each.opts[0] for each in command.params if each.param_type_name == "option"]
        for name, command in typer.main.get_command(
            _application([each.word for each in COMMANDS.values()])
        ).commands.items()
    }


@dataclass
class Reader:
    """Follows a page in the working directory. `names` are its Python's, and `printed` its last example's output."""

    names: dict = field(default_factory=dict)
    printed: str = ""

    def follow(self, page):
        self.names |= {"groupscore": groupscore, "study": groupscore.Study.load("demo/study.yaml")}
        steps = {"sh": self._shell, "python": self._python, "yaml": self._yaml, "text": self._output}
        previous = None
        for block in blocks(page):
            is_a_display = block.language == "text" and not (previous and previous.prints)
            if block.language in steps and not block.not_run and not is_a_display:
                try:
                    steps[block.language](block)
                except Exception as error:
                    error.add_note(f"In the example at {name_of(page)}:{block.line}")
                    raise
            previous = block
        for picture in pictures(page):
            self._picture(picture)
        return self

    def _picture(self, picture):
        assert Path(picture.name).exists(), f"No example writes {picture.name}"

    def _shell(self, block):
        for words in block.commands:
            match words:
                case ["groupscore", *arguments]:
                    self._command(arguments)
                case ["python", script, *arguments] if script.startswith("conf/"):
                    with mock.patch.object(sys, "argv", [script, *arguments]):
                        runpy.run_path(str(Path(script).resolve()), run_name="__main__")
                case ["cd", folder]:
                    os.chdir(folder)
                case ["cp", *sources, target]:
                    for source in sources:
                        shutil.copy(source, target)
                case _:
                    assert words in _DONE_ALREADY, f"Cannot run `{shlex.join(words)}`. Mark it <!-- not run: REASON -->"

    def _command(self, arguments):
        out, notes = io.StringIO(), io.StringIO()
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(notes):
                main(arguments)
        except SystemExit as stop:
            raise AssertionError(f"`{shlex.join(arguments)}` exited with {stop.code}: {notes.getvalue()}") from None
        self.printed = out.getvalue()
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).stat().st_size
            return
        header, *lines = self.printed.splitlines() or [""]
        assert lines, f"`{shlex.join(arguments)}` printed no rows"
        if column := re.search(r"(?:^| )estimate(?= |$)", header):
            # Numbers end under the last letter of their heading.
            last = slice(column.end() - 1, column.end())
            assert any(line[last].isdigit() for line in lines), f"`{shlex.join(arguments)}` estimated nothing"

    def _python(self, block):
        """As a notebook does, this shows the value of a last line that has one."""
        statements = ast.parse(block.text).body
        last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
        with contextlib.redirect_stdout(io.StringIO()) as out, pd.option_context(*_WIDE_TERMINAL):
            exec(compile(ast.Module(statements, []), "example", "exec"), self.names)
            if (value := eval(ast.unparse(last), self.names)) is not None:
                print(repr(value))
        self.printed = out.getvalue()

    def _yaml(self, block):
        """A block that starts with a file's name is that file. Any other holds some keys of a study."""
        if named := re.match(r"# (\S+\.yaml)\n", block.text):
            Path(named[1]).write_text(block.text, encoding="utf-8")
            return
        Path("fragment.yaml").write_text(block.text, encoding="utf-8")
        keys = read_yaml(Path("fragment.yaml"))
        rest = {"design": {"method": "srs", "weight": "weight", "school": "school"}}
        groupscore.Study(laid_over(rest | ({} if "samples" in keys else {"students": "students.csv"}), keys))

    def _output(self, block):
        """What follows an example is what it prints: the same words, and numbers that differ by rounding at most."""
        texts = (block.text, block.part_shown(self.printed))
        shown, printed = (NUMBER.sub("0", text).split() for text in texts)
        assert shown == printed, self.printed
        for shown, printed in zip(*map(NUMBER.findall, texts), strict=True):
            places = len(shown.partition(".")[2])
            last_digit = 10.0**-places if places else 0
            assert abs(float(shown) - float(printed)) <= 0.001 + last_digit + 1e-3 * abs(float(shown)), self.printed
