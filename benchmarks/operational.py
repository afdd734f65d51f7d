"""Whole runs, which no peer can do: their time, their growth, and refreshes."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from groupscore.lake.names import OF_STUDENTS
from groupscore.simulation.assessment import simulate_items

from benchmarks.process import call, command
from benchmarks.samples import STANDARD, STATES, state_table, write_sample

_THOUSAND_CELLS = [
    {"score": "composite", "by": ["state", *by]}
    for by in (["sex", "group"], ["question1"], ["question2"], ["question3"])
]
_NUMBERS = [f"number{place}" for place in range(1, 201)]


def sample(folder, students):
    return write_sample(
        folder / f"operational_{students}", replace(STANDARD, students=students), {"tables": _THOUSAND_CELLS}
    )


def csv_sample(folder):
    """The same students, with 200 numeric predictors in place of most of the questions."""

    def with_numbers(table, assessment):
        random = np.random.default_rng(table["state"][0].as_py())
        numbers = 0.3 * assessment.students["resources"] + random.normal(size=(len(_NUMBERS), len(table)))
        return pa.table([*table.columns, *numbers.round(4)], [*table.column_names, *_NUMBERS])

    plan, variables = replace(STANDARD, questions=3), {name: {"type": "number"} for name in _NUMBERS}
    settings = {"tables": _THOUSAND_CELLS}
    return write_sample(folder / "operational_csv", plan, settings, change=with_numbers, variables=variables, csv=True)


@cache
def fresh_run(study, engine, cores, plain_session=False):
    shutil.rmtree(study.parent / "lake", ignore_errors=True)
    timed = call(study, "run", engine=engine, cores=cores, repeats=1, plain_session=plain_session)
    return timed | {"lake_bytes": _bytes_without_variables(study.parent / "lake")}


def _bytes_without_variables(lake):
    size = sum(file.stat().st_size for file in lake.rglob("*") if file.is_file())
    for file in lake.glob("students/fingerprint=*/**/*.parquet"):
        columns = [column for group in pq.read_metadata(file).to_dict()["row_groups"] for column in group["columns"]]
        size -= sum(c["total_compressed_size"] for c in columns if c["path_in_schema"] not in OF_STUDENTS)
    return size


def stages(timed):
    return ", ".join(
        f"{name} {seconds:.1f}"
        for name, seconds in zip(timed["result"]["stage"], timed["result"]["seconds"], strict=True)
    )


def operational(bench):
    timed = fresh_run(sample(bench.folder, STANDARD.students), "local", 1)
    bench.units("Operational run", timed["seconds"], 7, stages(timed))
    bench.at_most("Operational run, memory", timed["peak_mb"], 1000, "MB")
    bench.passes("Operational run, the longer fit", np.nanmax(np.array(timed["result"]["passes"], float)), 15)
    quality = timed["result"]["seconds"][timed["result"]["stage"].index("quality")]
    bench.units("Its item statistics, fit and DIF", quality, 0.8)
    bench.at_most("The lake, background variables apart", timed["lake_bytes"] / STANDARD.students, 700, "B a student")


def from_csv(bench):
    study = csv_sample(bench.folder)
    timed = fresh_run(study, "local", 1)
    bench.units("Operational run from CSV", timed["seconds"], 9, stages(timed))
    _two_cores(bench, "From CSV", study, "local", 1.7)


def spark(bench):
    study = sample(bench.folder, STANDARD.students)
    local, timed = fresh_run(study, "local", 1), fresh_run(study, "spark", 2)
    detail = f"{timed['seconds']:.1f} s: {stages(timed)}"
    bench.at_most("Operational run on Spark", timed["seconds"] / local["seconds"], 1.3, "times local", detail)
    bench.at_most("Spark jobs in a run", timed["jobs"], 50, "jobs")
    table = call(study, "estimate", "composite", by=["state", "question4"], engine="spark", cores=2)
    bench.units("A table on a started session", table["seconds"], 1, f"{table['jobs']} jobs")


def spark_from_csv(bench):
    study = csv_sample(bench.folder)
    local = fresh_run(study, "local", 1)
    shutil.rmtree(study.parent / "lake", ignore_errors=True)
    whole = command("run", study, "--engine", "spark", cores=2, repeats=1)
    bench.at_most("From CSV, with Spark's start", whole / local["seconds"], 2.5, "times local", f"{whole:.1f} s")


def _growth(bench, engine, cores):
    small, large = (fresh_run(sample(bench.folder, students), engine, cores) for students in (150_000, 1_500_000))
    time, memory = (large[name] / small[name] for name in ("seconds", "peak_mb"))
    bench.at_most(f"1.5 million, {engine}", time, 11, "times", f"{large['seconds']:.0f} s: {stages(large)}")
    bench.at_most(f"1.5 million, {engine}, driver memory", memory, 1.5, "times", f"{large['peak_mb']:.0f} MB")
    _two_cores(bench, f"1.5 million, {engine}", sample(bench.folder, 1_500_000), engine, 1.8)


def _two_cores(bench, work, study, engine, target):
    one, two = (fresh_run(study, engine, cores)["seconds"] for cores in (1, 2))
    bench.ratio(f"{work}, two cores", "one core", one, two, target)


def growth(bench):
    _growth(bench, "local", 1)


def spark_growth(bench):
    _growth(bench, "spark", 2)
    study = sample(bench.folder, 1_500_000)
    local, on_spark = fresh_run(study, "local", 1)["cpu_seconds"], fresh_run(study, "spark", 2)["cpu_seconds"]
    bench.at_most("1.5 million, Spark's CPU", on_spark / local, 1.4, "times local", f"{on_spark:.0f} s")


def ten_million(bench):
    plan, settings = replace(STANDARD, students=10_000_000, questions=5), {"tables": _THOUSAND_CELLS}
    study = write_sample(bench.folder / "ten_million", plan, settings, supply_replicates=False)
    timed = fresh_run(study, "spark", 2, plain_session=True)
    detail = f"{timed['seconds']:.0f} s: {stages(timed)}"
    bench.at_most("10 million on Spark", timed["cpu_seconds"] / 60, 20, "CPU-minutes", detail)
    bench.at_most("10 million on Spark, memory", timed["all_mb"], 8000, "MB", f"driver {timed['peak_mb']:.0f} MB")


def refresh(bench):
    folder = bench.folder / "refresh"
    shutil.rmtree(folder, ignore_errors=True)
    settings = {
        "tables": _THOUSAND_CELLS,
        "calibration": {"parameters": "given"},
        "conditioning": {"main": ["sex", "group"]},
    }
    study = write_sample(folder, STANDARD, settings)
    full, idle = (call(study, "run", repeats=1) for _ in range(2))
    bench.units("Refresh with nothing new", idle["seconds"], 0.09)
    plan = replace(STANDARD, students=STANDARD.students // STATES)
    _, corrected = state_table(plan, simulate_items(plan, np.random.default_rng(0)), state=1, first=0, seed=1)
    pq.write_table(corrected, folder / "students/state01.parquet")
    again = call(study, "run", repeats=1)
    detail = f"of {full['seconds']:.1f} s: {stages(again)}"
    bench.at_most("Refresh of one state", 100 * again["seconds"] / full["seconds"], 10, "%", detail)
