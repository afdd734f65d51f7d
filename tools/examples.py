"""Runs the manual's examples, and writes their outputs into the pages and their charts into docs/pictures.

python -m tools.examples [PAGE...]    # such as docs/estimates.md or README.md; every page by default
"""

import contextlib
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import groupscore
from PIL import Image
from support.pages import PAGES, Reader, blocks, pictures, read, unpack_primer

from tools import ROOT

_COLOURS = 64
"""Enough for a chart, and a third of the size of full colour."""


@dataclass
class _Writer(Reader):
    """Keeps what the examples give, where a reader would compare it with the page."""

    outputs: list = field(default_factory=list)

    def _output(self, block):
        self.outputs.append((block, block.part_shown(self.printed)))

    def _picture(self, picture):
        super()._picture(picture)
        picture.parent.mkdir(exist_ok=True)
        with Image.open(picture.name) as drawn:
            drawn.convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(picture, optimize=True)


def fresh_clones(items):
    """Gives each item in a working directory of its own, which is as `make demo` leaves a clone."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        shutil.copytree(ROOT / "conf", clone / "conf", ignore=shutil.ignore_patterns("lake", "data"))
        groupscore.demo(clone / "demo")
        for place, item in enumerate(items):
            with contextlib.chdir(shutil.copytree(clone, Path(scratch, str(place)))):
                yield item


def rewrite(page):
    if page.stem == "tutorial":
        unpack_primer()
    lines = read(page).splitlines(keepends=True)
    for block, printed in reversed(_Writer().follow(page).outputs):
        indent = lines[block.line - 1].partition("`")[0]
        lines[block.line : block.line + block.text.count("\n")] = [indent + each for each in printed.splitlines(True)]
    page.write_text("".join(lines), encoding="utf-8")


def _shows_results(page):
    return pictures(page) or any(block.language == "text" for block in blocks(page))


if __name__ == "__main__":
    for page in fresh_clones([Path(name).resolve() for name in sys.argv[1:]] or filter(_shows_results, PAGES)):
        rewrite(page)
