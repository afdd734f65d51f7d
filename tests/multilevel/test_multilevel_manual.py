"""The examples of docs/multilevel.md run as printed."""

import io
import re
import shlex

import pandas as pd
import yaml
from support.shared import ROOT
from support.studies import Simulated, command


def test_the_examples_run(tmp_path, capsys):
    manual, simulated = (ROOT / "docs/multilevel.md").read_text(), Simulated(tmp_path, students=600, items=12, strata=4)
    given = {"calibration.parameters": "given", "calibration.origin": None, "conditioning.plausible_values": 2}
    simulated.study(given | {"quality.enabled": False, "tables": []}).run()
    lines = re.findall(r"^    groupscore regress study\.yaml (.*)$", manual, re.MULTILINE)
    assert len(lines) >= 4
    for line in lines:
        code, output, _ = command(capsys, "regress", simulated.file, *shlex.split(line), "--format", "csv")
        assert code == 0
        assert pd.read_csv(io.StringIO(output)).filter(regex="^(estimate|number_pv1|b)$").notna().all().tolist() == [
            True
        ]


def test_the_declared_weights_are_those_of_the_reference(primer):
    example = yaml.safe_load((ROOT / "docs/multilevel.md").read_text().split("```yaml")[1].split("```")[0])
    table = primer({"design.level_weights": example["design"]["level_weights"]}).regress(
        "official ~ DSEX + (1 | school)"
    )
    assert round(table.estimate[2], 2) == 321.74
