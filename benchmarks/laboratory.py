"""A simulation study of a thousand six-grade concurrent calibrations."""

import shutil

import pandas as pd
import yaml

from benchmarks import process

REPLICATIONS = 1_000


def simulation(bench):
    """The whole command, with sampling, commits and summary. A grade has 2,000 students and 40 3PL items."""
    folder = bench.folder / "simulation"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    plan = {"experiment": "vertical-scale", "replications": REPLICATIONS, "seed": 1, "lake": "lake"}
    (folder / "plan.yaml").write_text(yaml.safe_dump(plan))
    seconds = process.command("simulate", folder / "plan.yaml", "--out", folder / "result.csv", repeats=1)
    units, failed = seconds / bench.seconds_per_unit, pd.read_csv(folder / "result.csv").failed.max()
    figure = f"{seconds:.0f} s = {units:.0f} C, {failed} of {REPLICATIONS} fits failed"
    bench.line("Simulation of six grades", figure, "96 C", units <= 96 and not failed)
