"""Analyses of one small lake give the same table on each engine.

A fit takes the same steps on both, and each step is a Spark job, so most fits stop after their first few.
"""

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore.models import fitting
from groupscore.models.direct import search
from groupscore.optimize.quasi_newton import maximise_within_bounds
from groupscore.quality.similarity import nominal
from support.item_studies import FAST
from support.studies import Simulated

from benchmarks.simulators.copying import honest_sitting

SETTINGS = FAST | {"quality.enabled": False}
MARKS = pd.DataFrame({"panelist": list("ABC"), "Pass": [3, 4, 5], "Merit": [8, 9, 11]})
ANALYSES = {
    "joint": lambda study: study.regress("number ~ sex", method="joint"),
    "direct-composite": lambda study: study.regress("composite ~ sex", method="direct"),
    "guessing": lambda study: study.regress("geometry ~ 1", distribution="engagement"),
    "linear-multilevel": lambda study: study.regress("composite ~ resources + (1 | school)"),
    "margins": lambda study: study.margins(
        "cut(number, 250, 300) ~ sex + spline(resources, 2)", family="ordinal", variance="taylor"
    ),
    "absorbed": lambda study: study.regress("number ~ ntile(resources, 2)", absorb="school", standardise=True),
    "quantile": lambda study: study.regress("number ~ resources", quantile=0.25),
    "oaxaca": lambda study: study.oaxaca("number ~ resources", "sex"),
    "logistic-multilevel": lambda study: study.regress("first > 2 ~ number + (1 | school)"),
    "impute": lambda study: study.impute(["patchy", "sex"], "number"),
    "apply": lambda study: study.apply(lambda frame, weight: frame.number @ weight / weight.sum(), "number", by="sex"),
    "spearman": lambda study: study.estimate(["number", "first"], ["mean", "spearman"], by="sex", average=True),
    "crosstab": lambda study: study.crosstab("sex", "first"),
    "expressions": lambda study: study.estimate(
        "number - school_mean(geometry)", by="ntile(resources, 2)", where="number > school_mean(number) or sex == 1"
    ),
    "growth-percentile": lambda study: study.growth("resources", "first", by="sex"),
    "growth-transitions": lambda study: study.growth("number", "geometry", "gain", show="transitions", cuts=250),
    "growth-value-added": lambda study: study.growth("number", "geometry", "value-added", by="school"),
    "validity": lambda study: study.validity("first", "number", given="resources"),
    "raters": lambda study: study.raters(score=["first", "second"]),
    "rater-model": lambda study: study.raters(score=["first", "second"], method="hierarchical"),
    "composite": lambda study: study.composite(),
    "decisions": lambda study: study.decisions(),
    "item-map": lambda study: study.item_map(),
    "cuts": lambda study: study.cuts(MARKS, "bookmark", probability=0.67, by="sex"),
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Two raters have scored each student, and a fifth of the students only guess in geometry."""
    made = Simulated(tmp_path_factory.mktemp("analyses"), students=600, strata=10, models=(("2PL", 3), ("GPCM", 1)))
    random, students = np.random.default_rng(0), made.students
    for rater in ("first", "second"):
        students[rater] = (2 + made.assessment.theta[:, 0] + random.normal(0, 0.5, len(students))).round()
    students["patchy"] = students["resources"].mask(students.index % 5 == 0)
    guesses = random.random(len(students)) < 0.2
    for item in made.items["item"][made.items["subscale"] == "geometry"]:
        students[item] = students[item].mask(guesses & students[item].notna(), random.binomial(1, 0.1, len(students)))
    students.to_parquet(made.folder / "students.parquet")
    made.study(SETTINGS).run()
    return made


@pytest.fixture(scope="module")
def studies(simulated, spark):
    """Opened once, because a study keeps the small tables that it has read."""
    return simulated.study(SETTINGS, spark=spark), simulated.study(SETTINGS, engine="local")


def assert_same(on_spark, local):
    assert len(local) and local.select_dtypes(float).notna().any(axis=None)
    pd.testing.assert_frame_equal(on_spark, local, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis(studies, name, monkeypatch):
    monkeypatch.setattr(search, "TOLERANCE", np.inf)
    monkeypatch.setattr(
        fitting,
        "maximise_within_bounds",
        lambda evaluate, parameters, start, *_: maximise_within_bounds(evaluate, parameters, start, 1),
    )
    assert_same(*map(ANALYSES[name], studies))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["joint", "direct-composite", "guessing"])
def test_a_converged_fit(studies, name):
    assert_same(*map(ANALYSES[name], studies))


def test_omega(spark, monkeypatch):
    monkeypatch.setattr(nominal, "_TOLERANCE", 0.2)
    sitting = honest_sitting(120, 20, 2, 0)
    sitting.copy(np.array([2]), int(np.argmin(sitting.theta)), 20)
    answers = pd.DataFrame(sitting.answers).add_prefix("q")
    assert_same(*(groupscore.similarity(answers, "omega", key=[0] * 20, engine=name) for name in ("spark", "local")))


def test_refits_in_replicates(tmp_path, spark):
    simulated = Simulated(tmp_path, students=300, subscales=1, items=12, strata=2, models=(("2PL", 1),))
    keys = SETTINGS | {"conditioning.refit_replicates": True, "conditioning.main": ["sex"]}
    keys |= {"calibration": {"parameters": "estimate", "origin": "sample", "standard_errors": False, "tolerance": 0.5}}
    simulated.study(keys, "spark").calibrate()
    both = simulated.study(keys, "spark", spark=spark), simulated.study(keys, "local")
    for study in both:
        study.condition()
    on_spark, local = (study.estimate("number", by="sex") for study in both)
    assert "repeated in each replicate" in on_spark.attrs["variance"]
    assert_same(on_spark, local)
