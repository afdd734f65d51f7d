"""The examples of docs/equating.md and docs/standards.md run as printed."""

import re
import runpy
import shlex

from groupscore.linking.observed.methods import METHODS
from support.shared import ROOT
from support.studies import command


def run_page(name, capsys):
    """The names that its Python leaves, and its commands."""
    names, lines = {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
            continue
        for line in block.splitlines():
            code, out, err = command(capsys, *shlex.split(line)[1:])
            assert code == 0 and len(out.splitlines()) > 3, (line, err)
            lines.append(line)
    return names, lines


def test_every_equating_method_has_an_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = run_page("equating.md", capsys)[1]
    assert {re.search(r"--method (\S+)", line)[1] for line in lines} == set(METHODS)


def test_the_standards_examples_recover_the_panels_cuts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["simulate.py", "."])
    runpy.run_path(str(ROOT / "conf/standards/simulate.py"))
    with open("study.yaml", "a") as study:
        study.write("quality: {enabled: false}\n")
    cuts = run_page("standards.md", capsys)[0]["cuts"]
    assert ((cuts.estimate - [215, 260, 305]).abs() < 3 * cuts.se).all()
