"""The simulated studies that are timed."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml
from groupscore.simulation.assessment import AssessmentPlan, simulate_assessment, simulate_items
from groupscore.study import simulated

STATES, REPLICATES = 50, 62
STANDARD = AssessmentPlan(students=150_000, subscales=5, items=160, blocks=10, questions=66)


def state_table(plan, items, state, first, seed=0, supply_replicates=True):
    """One state's delivery, with ids from `first`."""
    assessment = simulate_assessment(plan, 1000 * seed + state, items)
    students = assessment.students
    students["student"] += first
    students["state"] = np.full(plan.students, state)
    for replicate in range(1, REPLICATES + 1) if supply_replicates else ():
        factor = np.where(students["stratum"] == replicate, 2 * (students["unit"] == 1), 1)
        students[f"replicate{replicate}"] = students["weight"] * factor
    return assessment, simulated.student_table(assessment)


def write_sample(
    folder,
    plan,
    settings=None,
    sizes=None,
    supply_replicates=True,
    change=None,
    one_file=False,
    variables=None,
    csv=False,
):
    """The path of a study with a Parquet or `csv` file for each state, or `one_file`. One that exists is kept.

    `change` may alter each state's table, given the table and its assessment. `variables` declares what it adds.
    """
    study = folder / "study.yaml"
    if study.exists():
        return study
    sizes, items = sizes or [plan.students // STATES] * STATES, simulate_items(plan, np.random.default_rng(0))
    (folder / "students").mkdir(parents=True, exist_ok=True)
    for state, size in enumerate(sizes, 1):
        first = sum(sizes[: state - 1])
        assessment, table = state_table(replace(plan, students=size), items, state, first, 0, supply_replicates)
        table = change(table, assessment) if change else table
        if csv:
            pyarrow.csv.write_csv(table, folder / f"students/state{state:02d}.csv")
        else:
            pq.write_table(table, folder / f"students/state{state:02d}.parquet", row_group_size=32_768)
    if one_file:
        everyone = all_students(study)
        shutil.rmtree(folder / "students")
        (folder / "students").mkdir()
        pq.write_table(everyone, folder / "students/all.parquet", row_group_size=32_768)
    simulated.write_tables(folder, assessment)
    content = simulated.study_content(assessment, seed=1)
    content["students"]["path"] = "students/*.csv" if csv else "students/*.parquet"
    content["variables"] |= variables or {}
    content["design"] |= {
        "jurisdiction": "state" if len(sizes) > 1 else None,
        "replicates": "replicate*" if supply_replicates else None,
    }
    content["conditioning"] |= {"by": "none", "variance_retained": 1}
    study.write_text(yaml.safe_dump(content | (settings or {})))
    return study


def all_students(study):
    return pa.concat_tables(pq.read_table(file) for file in sorted(study.parent.glob("students/*.parquet")))
