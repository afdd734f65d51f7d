import re
import shlex

import pytest
from support.shared import ROOT
from support.studies import command


@pytest.mark.parametrize("page", ["generalizability.md", "similarity.md"])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / page).read_text()
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
    lines = re.findall(r"^groupscore (.*)", text, re.M)
    assert len(lines) >= 3
    for line in lines:
        code, table, notes = command(capsys, *shlex.split(line))
        assert code == 0, notes
        assert len(table.splitlines()) > 1
