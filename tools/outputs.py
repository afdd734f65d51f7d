"""Records what the manual's examples and the benchmark's calls give, to show that a refactoring changed no result.

python -m tools.outputs record FOLDER [PAGE...]    # a page is a name such as estimates, or calls
python -m tools.outputs compare BEFORE AFTER
"""

import argparse
import contextlib
import io
import logging
import math
import re
import sys
from itertools import zip_longest
from pathlib import Path
from unittest import mock

from tools.examples import fresh_clones

_NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
# Times, hashes and folders differ from one run to the next.
_VARYING = re.compile(
    r"(?<![\w.])(\d+-[0-9a-f]{6,}|[0-9a-f]{12,})\b|\d{4}-\d\d-\d\d[ T][\d:.+]+|/tmp/\S*|(?<=,ran,)[\d.e-]+"
)


def record(folder, names):
    from support.pages import PAGES, blocks

    folder.mkdir(parents=True, exist_ok=True)
    pages = {page.stem if page.parent.name == "docs" else page.parent.name: page for page in PAGES[1:]}
    pages = {name: page for name, page in pages.items() if any(not block.not_run for block in blocks(page))}
    for name in fresh_clones(names or [*pages, "calls"]):
        outputs = _of_calls() if name == "calls" else _of_page(pages[name])
        (folder / f"{name}.txt").write_text(_VARYING.sub("*", "\n".join(outputs)), encoding="utf-8")


def _text_of(found):
    if not hasattr(found, "to_csv"):
        return str(found)
    return f"{found.to_csv(index=False)}{found.attrs.get('variance', '')} {found.attrs.get('left_out', '')}"


def _of_calls():
    from benchmarks.every_call import SIZES, calls

    logging.disable(logging.WARNING)
    return [f"## {name}\n{_text_of(call())}" for name, call in calls(Path("calls").resolve(), SIZES[0])]


def _of_page(page):
    from groupscore.api.frame import ResultFrame
    from groupscore.cli.main import main
    from support.pages import Reader, product_options, unpack_primer

    outputs, options, as_frame = [], product_options(), ResultFrame.of

    class Recorder(Reader):
        def _command(self, words):
            is_table = "--format" in options[words[0]] and not {"--out", "--format"} & set(words)
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as notes:
                main([*words, "--format", "csv"] if is_table else words)
            method = "".join(re.findall(r"(?m)^Variance: .*", notes.getvalue()))
            outputs.append(f"## {' '.join(words)}\n{out.getvalue()}{method}")

        def _output(self, block):
            pass

    def recorded(*arguments):
        frame = as_frame(*arguments)
        outputs.append(f"## Python: {frame.attrs['asked'].get('call')}\n{_text_of(frame)}")
        return frame

    if page.stem == "tutorial":
        unpack_primer()
    with mock.patch.object(ResultFrame, "of", recorded):
        Recorder().follow(page)
    return outputs


def _agree(before, after):
    """The same words, and numbers that agree to about six digits."""
    old, new = _NUMBER.split(before), _NUMBER.split(after)
    numbers = zip(map(float, old[1::2]), map(float, new[1::2]), strict=False)
    return old[::2] == new[::2] and all(math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-8) for a, b in numbers)


def compare(before, after):
    """Prints the first line that differs in each output, and gives the number of outputs that differ."""
    compared = changed = 0
    for file in sorted(after.glob("*.txt")):
        old, new = (path.read_text(encoding="utf-8").split("## ")[1:] for path in (before / file.name, file))
        for one, other in zip_longest(old, new, fillvalue=""):
            lines = zip_longest(one.splitlines()[1:], other.splitlines()[1:], fillvalue="")
            compared += 1
            if differing := [pair for pair in lines if not _agree(*pair)]:
                changed += 1
                title = (other or one).splitlines()[0]
                print(f"{file.stem}: {title} ({len(differing)} lines)\n  - {differing[0][0]}\n  + {differing[0][1]}")
    print(f"{changed} of {compared} outputs differ.")
    return changed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("more", nargs="*")
    given = parser.parse_args()
    if given.action == "record":
        record(given.folder.resolve(), given.more)
    else:
        sys.exit(bool(compare(given.folder, Path(given.more[0]))))
