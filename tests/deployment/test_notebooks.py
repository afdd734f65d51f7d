"""The notebooks, executed against Spark Connect, show what the local engine and the simulated truth say."""

import json
import re

import groupscore
import numpy as np
import pandas as pd
import pytest
import yaml
from groupscore.simulation.cycles import CyclePlan
from support.connect import as_client
from support.cycles import SimulatedTrend
from support.shared import ROOT
from support.sql import WORKED_OUT, in_duckdb
from support.studies import Simulated

HELD = {"parameters": "given"}


@pytest.fixture
def notebook(connect_url, tmp_path):
    """Runs a notebook with these widgets, and gives the tables that it displayed and the number of charts."""

    def run(name, **widgets):
        shown = tmp_path / "shown"
        shown.mkdir(exist_ok=True)
        given = json.dumps(widgets, default=str)
        as_client(connect_url, ROOT / "tests/support/notebook.py", ROOT / f"notebooks/{name}.py", given, shown)
        return [pd.read_pickle(file) for file in sorted(shown.glob("*.pickle"))], len(list(shown.glob("*.png")))

    return run


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """Three states far apart, whose file lacks `resources` for one student in ten."""
    folder = tmp_path_factory.mktemp("states")
    simulated = Simulated(folder, students=1800, jurisdictions=3, strata=12, jurisdiction_variance=0.4)
    students = simulated.students
    students.assign(resources=students["resources"].mask(students.index % 10 == 0)).to_parquet(
        folder / "students.parquet"
    )
    simulated.study().run()
    return simulated


def rewrite(file, **sections):
    content = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(content | sections))
    return content


def assert_same(shown, expected):
    pd.testing.assert_frame_equal(shown[expected.columns], expected, atol=5e-5, rtol=0)


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.py")), ids=lambda file: file.stem)
def test_a_notebook_is_in_source_format_and_each_cell_stands_alone(file):
    header, _, body = file.read_text().partition("\n")
    assert header == "# Databricks notebook source"
    for cell in body.split("\n# COMMAND ----------\n"):
        # Databricks would take a cell that mixes prose with code for prose, and silently skip the code.
        assert len({line.startswith("# MAGIC") for line in cell.splitlines() if line}) == 1
        compile(cell, file.name, "exec")
    assert not re.search("SparkSession|sparkContext|groupscore\\.(api|engine|lake|stages)", body)


def test_the_first_study_runs_into_a_catalog(notebook, tmp_path):
    simulated = Simulated(tmp_path / "study", students=600, strata=12, subscales=1)
    rewrite(simulated.file, calibration=HELD, tables=[])
    (stages, means), charts = notebook("first_study", study=simulated.file, lake="spark_catalog.default", by="group")
    assert stages["status"].tolist() == ["ran"] * 4 and charts == 1
    assert not (simulated.folder / "lake").exists()
    simulated.study().run()
    assert_same(means, simulated.study().estimate("composite", by="group"))


def test_the_first_study_needs_no_data(notebook, tmp_path):
    expected = groupscore.demo(tmp_path / "demo")
    (demo, _, means), charts = notebook("first_study", folder=tmp_path / "demo")
    assert_same(demo, expected)
    assert means["sex_label"].tolist() == ["Female", "Male"] and charts == 1


def test_states_and_the_nation(notebook, states):
    (nation, by_state, tests), charts = notebook("states_and_nation", study=states.file)
    assert_same(nation, states.study().estimate("composite"))
    assert_same(by_state, states.study().estimate("composite", by="state"))
    np.testing.assert_allclose(tests["estimate"], by_state["estimate"] - nation["estimate"].item(), atol=1e-8)
    truth = pd.Series(states.assessment.theta.mean(axis=1)).groupby(states.students["state"]).mean()
    verdicts = tests.set_index("state")["verdict"]
    assert (verdicts[truth.idxmax()], verdicts[truth.idxmin()], charts) == ("above the nation", "below the nation", 1)


def test_diagnostics(notebook, states):
    (runs, items, responses, missing, models), charts = notebook("diagnostics", study=states.file)
    assert (len(runs), len(models), charts) == (1, 3, 2)
    assert items["a"].is_monotonic_increasing
    assert items.set_index("item")["n"].to_dict() == states.students[states.items["item"]].count().to_dict()
    assert (responses["answered"] == 100).all()
    assert missing.iloc[0][["variable", "percent_missing"]].tolist() == ["resources", pytest.approx(10)]


def test_trend(notebook, tmp_path):
    trend = SimulatedTrend(tmp_path / "study", [CyclePlan(800), CyclePlan(800, 0.3)], 8)
    study = groupscore.Study.load(trend.file)
    study.run()
    (overall, groups, drift), charts = notebook("trend", study=trend.file)
    assert overall["estimate"].item() == pytest.approx(trend.true_mean("2018") - trend.true_mean("2015"), abs=5)
    assert_same(groups, study.trend("composite", by="sex"))
    assert len(drift) == 8 and charts == 1


def test_late_deliveries(notebook, states, spark, tmp_path):
    late = spark.read.parquet(str(states.folder / "students.parquet")).where("student % 60 = 0")
    late.write.format("delta").saveAsTable("late_students")
    tables = {"late": "late_students", "scored": "late_scores", "checkpoint": tmp_path / "checkpoint"}
    (in_frame, flags, streamed), _ = notebook("late_deliveries", study=states.file, **tables)
    assert flags.to_dict("records") == [{"flag": "", "students": 30}]
    stored = states.study().export("posteriors").query("id % 60 == 0")[["composite_mean", "composite_sd"]]
    for shown in (in_frame, streamed):
        np.testing.assert_allclose(shown.sort_values("student")[stored.columns], stored, atol=2e-3)


def test_from_a_catalogs_table_to_sql(notebook, spark, tmp_path):
    simulated = Simulated(tmp_path / "study", students=400, strata=12, subscales=1)
    rewrite(
        simulated.file, calibration=HELD, quality={"enabled": False}, tables=[{"score": "composite", "by": ["sex"]}]
    )
    spark.sql(f"CREATE SCHEMA spark_catalog.arrivals LOCATION '{tmp_path / 'arrivals'}'")
    spark.read.parquet(str(simulated.folder / "students.parquet")).write.format("delta").saveAsTable(
        "arrivals.students"
    )
    spark.sql(f"CREATE SCHEMA spark_catalog.shown LOCATION '{tmp_path / 'lake'}'")
    widgets = {"students": "spark_catalog.arrivals.students", "lake": "spark_catalog.shown"}
    (_, means, counts), _ = notebook("catalog_to_sql", study=simulated.file, **widgets)
    simulated.study().run()
    assert_same(means, pd.DataFrame(simulated.study().estimate("composite", by="sex"))[["sex_label", "estimate", "se"]])
    assert counts.iloc[0][["students", "weighted"]].tolist() == pytest.approx([400, simulated.students["weight"].sum()])
    assert in_duckdb(tmp_path / "lake")(WORKED_OUT)["se"].tolist() == pytest.approx(means["se"].tolist(), rel=1e-6)
