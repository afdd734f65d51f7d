"""Multilevel models: a small one beside lme4, and two at a size that no peer can fit."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml
from groupscore import Study
from groupscore.simulation.assessment import AssessmentPlan, simulate_assessment, simulate_items, simulate_scores
from groupscore.study import simulated

from benchmarks.process import call, command
from benchmarks.samples import STANDARD

PREDICTORS = [f"x{number}" for number in range(1, 11)]
_FIXED = " + ".join(PREDICTORS)
RASCH = "theta ~ sex + (1 | school)"
FOUR_LEVELS = f"number ~ {_FIXED} + (1 | school) + (1 | unit)"
THREE_LEVELS = f"score ~ {_FIXED} + (1 | school) + (1 | country)"


def _written(folder, students, content, items=None):
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(students, folder / "students.parquet", row_group_size=32_768)
    if items is not None:
        pyarrow.csv.write_csv(items, folder / "items.csv")
        content = content | {"items": "items.csv"}
    (folder / "study.yaml").write_text(
        yaml.safe_dump({"students": {"path": "students.parquet", "id": "student"}} | content)
    )
    return folder / "study.yaml"


def _population(students, schools_in_top, random):
    """Schools of 25, with seven predictors of students, two of schools and one of the top level."""
    school = np.arange(students) // 25
    top = school // schools_in_top

    def normal(cluster, sd=1.0):
        return random.normal(0, sd, cluster[-1] + 1)[cluster]

    x = np.array([normal(each) for each in [np.arange(students)] * 7 + [school] * 2 + [top]])
    x[:3] = x[:3] > 0
    theta = np.linspace(-0.2, 0.2, 10) @ x + normal(top, 0.25) + normal(school, 0.35) + random.normal(0, 0.8, students)
    school_weight = np.exp(3 + normal(school, 0.3))
    columns = {"student": np.arange(students), "school": school, "school_weight": school_weight}
    columns |= {"weight": school_weight * random.uniform(2, 4, students)} | dict(zip(PREDICTORS, x, strict=True))
    return columns, top, theta


def rasch_study(folder):
    """2,400 students who took 20 items. Every difficulty is given as 0, so that the joint fit does all the work."""
    plan = AssessmentPlan(students=2_400, subscales=1, items=20, blocks=1, blocks_per_booklet=1, models=(("Rasch", 1),))
    assessment = simulate_assessment(plan, 1)
    students, names = simulated.student_table(assessment), assessment.items.names
    items = pa.table(
        {"item": names, "subscale": ["theta"] * 20, "model": ["Rasch"] * 20, "b": np.zeros(20), "D": np.ones(20)}
    )
    content = {"design": {"method": "srs", "school": "school"}, "calibration": {"parameters": "given"}}
    study = _written(folder, students, content, items)
    pyarrow.csv.write_csv(students, folder / "peer.csv")
    Study.load(study).calibrate()
    return study


def four_level_study(folder):
    """150,000 students in 600 units of 10 schools, who each took 32 of 160 items."""
    if (folder / "lake").exists():
        return folder / "study.yaml"
    random, plan = np.random.default_rng(1), replace(STANDARD, subscales=1, models=(("2PL", 1),))
    items, (columns, unit, theta) = simulate_items(plan, random), _population(plan.students, 10, random)
    booklet = np.array(np.triu_indices(plan.blocks, 1)).T[np.arange(plan.students) % 45]
    for place, name in enumerate(items.names):
        unseen = (booklet != place // 16).all(axis=1)
        scores = np.zeros(plan.students, np.int8)
        scores[~unseen] = simulate_scores(items.take([place]), theta[~unseen], random)[:, 0]
        columns[str(name)] = pa.array(scores, mask=unseen)
    design = {
        "method": "jk2",
        "weight": "weight",
        "stratum": "stratum",
        "unit": "unit",
        "school": "school",
        "count": 62,
    }
    content = {"design": design | {"level_weights": {"scaling": "size", "columns": {"school": "school_weight"}}}}
    content["calibration"] = {"standard_errors": False}
    table = pa.table({"item": items.names, "subscale": ["number"] * len(items), "model": items.models})
    study = _written(folder, pa.table(columns | {"unit": unit, "stratum": unit // 2}), content, table)
    Study.load(study).calibrate()
    return study


def three_level_study(folder):
    """600,000 students in 80 countries, with 10 plausible values."""
    if (folder / "lake").exists():
        return folder / "study.yaml"
    random = np.random.default_rng(2)
    columns, country, theta = _population(600_000, 300, random)
    columns |= {f"value{draw}": 500 + 100 * (theta + random.normal(0, 0.3, len(theta))) for draw in range(1, 11)}
    design = {"method": "srs", "weight": "weight", "school": "school", "independent": "country"}
    design["level_weights"] = {"scaling": "size", "columns": {"school": "school_weight"}}
    study = _written(
        folder, pa.table(columns | {"country": country}), {"design": design, "scores": {"score": "value*"}}
    )
    Study.load(study).run()
    return study


def multilevel_rasch(bench):
    study = rasch_study(bench.folder / "multilevel_rasch")
    ours, whole = call(study, "regress", RASCH, method="joint"), command("regress", study, RASCH, "--method", "joint")
    if not (peer := bench.peer("rasch_lme4.R", study.parent / "peer.csv")):
        return bench.line("Multilevel Rasch", f"call {ours['seconds']:.3f} s, command {whole:.3f} s")
    gap = np.abs(np.subtract(ours["result"]["estimate"][1:], peer["estimate"])).max()
    bench.line("Multilevel Rasch, distance from Laplace", f"{gap:.4f}", "0.04", gap < 0.04)
    bench.ratio("Multilevel Rasch, call", f"lme4 {peer['version']}", peer["seconds"], ours["seconds"], 177)
    return bench.ratio("Multilevel Rasch, command", f"lme4 {peer['version']}", peer["seconds"], whole, 40)


def _in_units(bench, work, target, study, formula, **options):
    timed = call(study, "regress", formula, repeats=1, **options)
    bench.units(work, timed["seconds"], target, f"{timed['peak_mb']:.0f} MB")


def multilevel_large(bench):
    four, three = four_level_study(bench.folder / "four_levels"), three_level_study(bench.folder / "three_levels")
    _in_units(bench, "Four-level 2PL, jointly, with errors", 11, four, FOUR_LEVELS, method="joint")
    _in_units(bench, "Three-level linear model, 10 plausible values", 2, three, THREE_LEVELS)
