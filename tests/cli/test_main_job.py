"""The main job's commands, as a user types them."""

import io
import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from groupscore import Study
from support.studies import command

COLUMNS = ["term", "estimate", "se", "df", "ci_low", "ci_high", "n", "weighted_n", "flag"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "demo"
    arguments = [sys.executable, "-m", "groupscore", "demo", folder, "--format", "csv"]
    return folder / "study.yaml", subprocess.run(arguments, capture_output=True, text=True, check=True)


def test_the_demo_finds_the_truth_and_shows_progress(demo):
    _, finished = demo
    table = pd.read_csv(io.StringIO(finished.stdout))
    assert len(table) == 4
    assert ((table["estimate"] - table["truth"]).abs() < 2 * table["se"]).all()
    assert "calibrate: pass 1" in finished.stderr


def test_the_demo_ends_with_its_report_and_suggests_a_chart_that_can_be_drawn(demo, capsys, tmp_path):
    file, finished = demo
    lines = finished.stderr.splitlines()
    assert lines[-1] == str(file.with_name("report.html"))
    page = file.with_name("report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Nothing needs attention", "Suburb \N{MINUS SIGN} City", "Texas"))
    _, *suggested, _ = shlex.split(next(line for line in lines if "gap.png" in line))
    assert command(capsys, *suggested, tmp_path / "gap.svg")[0] == 0
    assert "(Texas)" in (tmp_path / "gap.svg").read_text(encoding="utf-8")


def test_the_demo_overwrites_no_other_study(tmp_path, capsys):
    (tmp_path / "study.yaml").write_text("name: mine")
    assert command(capsys, "demo", tmp_path)[0] == 2
    assert (tmp_path / "study.yaml").read_text() == "name: mine"


def test_csv_json_and_python_agree_to_the_last_digit(demo, capsys, tmp_path):
    request = [
        "estimate",
        demo[0],
        "--score",
        "composite",
        "--statistic",
        "levels",
        "--by",
        "sex",
        "--where",
        "group=Town,3",
    ]
    frame = Study.load(demo[0]).estimate("composite", "levels", by=["sex"], where={"group": [2, 3]})
    assert list(frame.columns) == ["sex", "sex_label", *COLUMNS]
    assert list(frame["term"][:7]) == [
        "Below Basic",
        "Basic",
        "Proficient",
        "Advanced",
        "At or above Basic",
        "At or above Proficient",
        "At or above Advanced",
    ]
    assert json.loads(command(capsys, *request, "--format", "json")[1]) == frame.to_dict("records")
    assert command(capsys, *request, "--out", tmp_path / "out.csv")[:2] == (0, "")
    saved = pd.read_csv(tmp_path / "out.csv", keep_default_na=False, float_precision="round_trip")
    pd.testing.assert_frame_equal(frame, saved, check_exact=True)


def test_stages_are_skipped_until_forced(demo, capsys):
    def statuses(*arguments):
        return [row["status"] for row in json.loads(command(capsys, *arguments, "--format", "json")[1])]

    assert statuses("run", demo[0]) == ["skipped"] * 5
    assert statuses("calibrate", demo[0], "--force") == ["skipped", "ran"]
    assert len(Study.load(demo[0]).export("runs")) == 1


def test_show_gives_the_preset_and_the_overrides(demo, capsys):
    out = command(capsys, "show", demo[0], "--set", "preset=naep", "--set", "seed=7", "--format", "json")[1]
    shown = {row["key"]: row["value"] for row in json.loads(out)}
    assert (shown["seed"], shown["design.variance_values"], shown["conditioning.plausible_values"]) == (
        "7",
        "first",
        "20",
    )


def test_exported_items_can_be_given_back(demo, capsys, tmp_path):
    assert command(capsys, "export", demo[0], "items", "--out", tmp_path / "items.csv")[0] == 0
    again = Study.load(
        demo[0], {"calibration": {"parameters": "given"}, "lake": tmp_path / "lake"}, items=tmp_path / "items.csv"
    )
    again.run()
    # The lake keeps the values in single precision.
    pd.testing.assert_frame_equal(again.export("scores"), Study.load(demo[0]).export("scores"), rtol=2e-7)
