"""The entry points under real spark-submit, with a Python that has groupscore only if Spark ships it."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
from support.shared import ROOT
from support.studies import Simulated


@pytest.fixture
def submit(java, tmp_path):
    """Submits a job with the wheel as its only source of groupscore, and gives what it printed."""
    from groupscore.engine.spark_session import delta_package

    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    # Spark puts a .zip on its workers' path, and not a .whl.
    package = next(tmp_path.glob("*.whl")).rename(tmp_path / "groupscore.zip")

    # A folder that a .pth file names has its own .pth files ignored, and so loses the editable install.
    venv.create(tmp_path / "bare", symlinks=True)
    (next(tmp_path.glob("bare/lib/*/site-packages")) / "others.pth").write_text(sysconfig.get_path("purelib"))
    python = str(tmp_path / "bare/bin/python")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PYSPARK_PYTHON": python, "PYSPARK_DRIVER_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1"}
    alone = subprocess.run([python, "-c", "import numpy, groupscore"], env=environment, capture_output=True, text=True)
    assert "No module named 'groupscore'" in alone.stderr

    jars = os.environ.get("GROUPSCORE_SPARK_JARS")
    command = [Path(sys.executable).parent / "spark-submit", "--properties-file", ROOT / "conf/spark/laptop.conf"]
    command += ["--master", "local[2]", "--conf", "spark.sql.shuffle.partitions=2", "--py-files", package]
    command += ["--driver-java-options", "-XX:TieredStopAtLevel=1"]
    command += ["--jars", jars] if jars else ["--packages", delta_package()]

    def run(job, *arguments):
        finished = subprocess.run(
            [*command, ROOT / "jobs" / job, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-3000:]
        return finished.stdout + finished.stderr

    return run


def test_a_stage_then_the_run_then_a_refresh(submit, tmp_path):
    simulated = Simulated(tmp_path / "study", students=600, strata=12, subscales=1)
    report = tmp_path / "stages.json"
    options = [simulated.file, "--set", "calibration={parameters: given}", "--out", report]

    def statuses():
        return {row["stage"]: row["status"] for row in json.loads(report.read_text())}

    submit("stage.py", "ingest", *options)
    assert statuses() == {"ingest": "ran"}
    submit("run.py", *options)
    assert statuses() == {"ingest": "skipped"} | dict.fromkeys(["calibrate", "condition", "quality", "estimate"], "ran")
    printed = submit("refresh.py", *options, "--set", "levels.composite.Basic=230")
    assert "published" in [json.loads(line).get("event") for line in printed.splitlines() if line.startswith("{")]
    assert statuses() == dict.fromkeys(["ingest", "calibrate", "condition", "quality"], "skipped") | {"estimate": "ran"}

    changes = {"calibration": {"parameters": "given"}, "levels.composite.Basic": 230}
    submitted, expected = simulated.study(changes), simulated.study(changes, lake="local")
    expected.run()
    assert set(submitted.export("runs")["engine"]) == {"spark"}
    for table in ("scores", "estimates"):
        pd.testing.assert_frame_equal(submitted.export(table), expected.export(table), atol=5e-5, rtol=0)


def test_the_stage_job_runs_nothing_but_a_stage():
    finished = subprocess.run([sys.executable, ROOT / "jobs/stage.py", "study.yaml"], capture_output=True, text=True)
    assert finished.returncode == 2 and "ingest, calibrate or condition" in finished.stderr
