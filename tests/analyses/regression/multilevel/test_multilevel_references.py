"""The Primer's multilevel models against exact quadrature and WeMix."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from groupscore.data.published import Published
from groupscore.data.published_items import PublishedItems
from scipy.sparse import csr_array
from scipy.stats import norm
from support.shared import primer_study, shared

WEMIX_WEIGHTS = {"design.level_weights": {"columns": {"school": "SMSRSWT"}, "scaling": "none"}}


def case(name):
    cases = json.loads(shared("reference/naep-primer/10_multilevel.json").read_text())["cases"]
    return next(each for each in cases if each["id"] == name)


def correct_female_error(study, exact):
    """The reference's 0.05616 is 1.5% too small.

    This likelihood, on fixed grids, has the reference's value at the reference's estimates, and its numerical Hessian
    there gives 0.05700.
    """
    run = PublishedItems(Published.of(study, "calibrate"))
    columns = ["school", "number_dsex", "number_repgrp1"]
    rows = pa.concat_tables(run.published.scan([], columns, responses=["items", "scores"]).stream())
    responses, scores = run.unpack(rows), np.zeros((len(rows), 20))
    scores[responses.student, responses.outcome] = 1
    used = scores.any(axis=1) & (rows["number_repgrp1"].to_numpy() <= 31)
    scores, female = scores[used], rows["number_dsex"].to_numpy()[used, None] == 2
    members = csr_array((np.ones(used.sum()), (pd.factorize(rows["school"].to_numpy()[used])[0], range(used.sum()))))
    theta, school = np.linspace(-7, 7, 36), np.linspace(-5.5, 5.5, 26)

    def log_likelihood(point):
        logits = theta + point[:10, None]
        given_theta = np.exp(scores @ -np.logaddexp(0, np.stack([logits, -logits], axis=1).reshape(20, -1)))
        boys, girls = (norm.pdf(theta[:, None], school * point[12] + mean, point[11]) * 0.4 for mean in (0, point[10]))
        given_school = members @ np.log(np.where(female, given_theta @ girls, given_theta @ boys))
        return np.log(np.exp(given_school) @ norm.pdf(school) * 0.44).sum()

    point = np.r_[
        [exact["easiness"][name] for name in run.items.names], exact["female"], exact["student_sd"], exact["school_sd"]
    ]
    assert log_likelihood(point) == pytest.approx(exact["log_likelihood"], abs=1e-3)
    steps, along = 1e-3 * np.eye(13), np.zeros((13, 13))
    for i, j in zip(*np.triu_indices(13), strict=True):
        along[i, j] = along[j, i] = sum(log_likelihood(point + sign * (steps[i] + steps[j])) for sign in (1, -1))
    along -= 2 * log_likelihood(point)
    hessian = (along - np.add.outer(np.diag(along), np.diag(along)) / 4) / 2e-6
    return np.sqrt(np.linalg.inv(-hessian)[10, 10])


@pytest.mark.slow
def test_rasch_with_students_and_schools(tmp_path):
    reference = case("rasch-student-school")
    exact, tolerance = reference["exact"], reference["tolerance"]["exact"]
    items = pd.read_csv(shared("data/naep-primer/items.csv"))
    items = items[items["item"].isin(exact["easiness"])][["item", "score_map"]].assign(subscale="theta", model="Rasch")
    items["score_map"] = items["score_map"].str.replace(r"=0\.\d+", "=0", regex=True)
    unweighted = {"preset": None, "design": {"method": "srs", "school": "SCRPSU"}, "scales": None}
    settings = unweighted | {"calibration": {"parameters": "estimate", "D": 1}, "levels": {}, "tables": []}
    settings["conditioning.shape"] = "normal"
    study = primer_study(tmp_path / "lake", settings, items=items)
    study.calibrate()
    model = {"formula": "theta ~ DSEX + (1 | school)", "method": "joint", "where": {"REPGRP1": range(1, 32)}}
    table, fitted = study.regress(**model).set_index("term"), study.regress(**model, show="items")
    assert list(table.index) == ["intercept", "DSEX=2", "school_variance", "residual_variance"]
    assert table.loc["intercept", ["n", "clusters"]].tolist() == [reference["n_students"], reference["n_schools"]]
    easiness = dict(zip(fitted["item"], table.estimate["intercept"] - fitted["b"], strict=True))
    assert easiness == pytest.approx(exact["easiness"], abs=tolerance["fixed_abs"] / 20)
    assert table.estimate["DSEX=2"] == pytest.approx(exact["female"], abs=tolerance["fixed_abs"] / 20)
    assert table.se["DSEX=2"] == pytest.approx(correct_female_error(study, exact), rel=tolerance["se_rel"] / 100)
    laplace, allowed = reference["laplace"]["female_se"], reference["tolerance"]["laplace"]["se_rel"]
    assert table.se["DSEX=2"] == pytest.approx(laplace, rel=allowed)
    sds = np.sqrt(table.estimate.iloc[2:]).tolist()
    assert sds == pytest.approx([exact["school_sd"], exact["student_sd"]], abs=tolerance["sd_abs"] / 20)
    assert table.log_likelihood.iloc[0] == pytest.approx(
        exact["log_likelihood"], abs=tolerance["log_likelihood_abs"] / 10
    )


@pytest.mark.slow
def test_weighted_linear_model_of_the_composite(primer):
    reference = case("two-level-linear-composite")
    rows, tolerance = pd.DataFrame(reference["rows"]), reference["tolerance"]
    table = primer(WEMIX_WEIGHTS).regress("official ~ DSEX + (1 | SCRPSU)", errors="sandwich")
    assert table.term.tolist() == ["intercept", "DSEX=2", "school_variance", "residual_variance"]
    assert table.loc[0, ["n", "clusters"]].tolist() == [reference["n_students"], reference["n_schools"]]
    assert table.estimate.tolist() == pytest.approx(rows.estimate.tolist(), abs=tolerance["fixed_abs"])
    assert table.se.tolist() == pytest.approx(rows.se.tolist(), rel=tolerance["se_rel"])
    assert table.se.tolist() == pytest.approx(rows.se_full_sandwich.tolist(), rel=3e-3)
    assert table.share[2] == pytest.approx(reference["icc"], abs=tolerance["icc_abs"])
    expected = np.mean([each["log_likelihood"] for each in reference["per_plausible_value"]])
    assert table.log_likelihood[0] == pytest.approx(expected, abs=tolerance["log_likelihood_abs"])
