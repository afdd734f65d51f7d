"""The items' sandwich errors, against numerical derivatives of a likelihood that is written out here."""

import numpy as np
import pytest
from groupscore.common.batches import Held
from groupscore.irt import expectation
from groupscore.irt.expectation import WeightedResponses
from groupscore.irt.priors import ItemPriors
from groupscore.irt.responses import Responses
from groupscore.irt.setup import CalibrationSetup
from groupscore.irt.standard_errors import standard_errors
from groupscore.simulation.assessment import AssessmentPlan, simulate_items, simulate_scores
from scipy.special import expit

STUDENTS, ITEMS = 1200, 6
NODES = np.linspace(-6, 6, 41)


def log_likelihoods(values, scores):
    slope, intercept = values.reshape(ITEMS, 2).T
    right, prior = expit(np.outer(slope, NODES) + intercept[:, None]), np.exp(-(NODES**2) / 2)
    return np.log(np.exp((scores == 1) @ np.log(right) + (scores == 0) @ np.log(1 - right)) @ prior / prior.sum())


def derivatives(function, at):
    return np.array([function(at + step) - function(at - step) for step in 1e-4 * np.eye(len(at))]) / 2e-4


@pytest.mark.parametrize("schools", [9, 30, STUDENTS])
@pytest.mark.parametrize("way", ["dense", "sparse", "single precision"])
def test_whether_schools_are_fewer_or_more_than_the_parameters(schools, way, monkeypatch):
    monkeypatch.setattr(expectation, "_SPARSE_BELOW", way == "sparse")
    monkeypatch.setattr(expectation, "_LARGE_BATCH", 0 if way == "single precision" else STUDENTS)
    random = np.random.default_rng(1)
    items = simulate_items(AssessmentPlan(subscales=1, items=ITEMS, blocks=2, models=(("2PL", 1.0),)), random)
    scores = simulate_scores(items, random.normal(size=STUDENTS), random).astype(float)
    scores[::4, 0], school, weight = np.nan, np.arange(STUDENTS) % schools, random.uniform(1, 3, STUDENTS)
    weight /= weight.mean()
    batches = Held(
        WeightedResponses(Responses.from_matrix(scores[rows], 2), weight[rows], 0 * rows, 0 * rows, school[rows])
        for rows in (np.flatnonzero(school % 3 == batch) for batch in range(3))
    )
    none, on_scale = np.zeros(ITEMS, bool), np.zeros(ITEMS, int)
    setup = CalibrationSetup(ItemPriors(none, np.ones(ITEMS), np.full(ITEMS, 0.2)), none)
    fits = setup.calibrate(batches, [setup.scale("all", items, np.zeros(1))], on_scale, ["all"])
    [errors] = standard_errors(batches, fits, on_scale)

    def gradients(values):
        return derivatives(lambda at: weight * log_likelihoods(at, scores), values)

    values = fits[0].scale.items.values[:, :2].ravel()
    bread = np.linalg.inv(derivatives(lambda at: gradients(at).sum(axis=1), values))
    influences = bread @ [np.bincount(school, each) for each in gradients(values)]
    expected = np.sqrt((influences**2).sum(axis=1) * schools / (schools - 1))
    assert np.sqrt(np.einsum("ipp->ip", errors.item_covariance))[:, :2].ravel() == pytest.approx(expected, rel=0.01)
