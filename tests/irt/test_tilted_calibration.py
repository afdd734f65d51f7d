"""Calibration that learns the shape of ability, against simulated truth and numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from groupscore.common.batches import Held
from groupscore.irt import expectation, student_scores
from groupscore.irt.bend import Bend
from groupscore.irt.calibration import calibrate
from groupscore.irt.expectation import WeightedResponses, distinct_patterns, expected_counts, form_blocks
from groupscore.irt.priors import ItemPriors
from groupscore.irt.responses import Responses
from groupscore.irt.setup import CalibrationSetup
from groupscore.irt.standard_errors import standard_errors
from groupscore.irt.tilt import standard_log_density, tilted_moments
from groupscore.simulation.assessment import AssessmentPlan, simulate_items, simulate_scores
from scipy import stats

POPULATIONS = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: -random.gamma(6, size=n),
    "floor": lambda random, n: np.where(random.random(n) < 0.15, random.normal(-3.2, 0.4, n), random.normal(size=n)),
    "unequal SDs": lambda random, n: random.choice([0.5, 1.3], n) * random.normal(size=n),
}


class Sample:
    def __init__(self, population, students=8000, items=20, groups=1, **plan):
        random = np.random.default_rng(4)
        self.items = simulate_items(AssessmentPlan(subscales=1, items=items, **plan), random)
        self.theta, group = stats.zscore(POPULATIONS[population](random, students)), np.arange(students) % groups
        scores = simulate_scores(self.items, self.theta + 0.5 * group, random).astype(float)
        responses = Responses.from_matrix(scores, self.items.categories)
        self.students = WeightedResponses(responses, np.ones(students), group, 0 * group, np.arange(students))
        priors = ItemPriors(self.items.guesses, np.full(items, 1.7), np.full(items, 0.2), guessing_weight=10)
        self.setup = CalibrationSetup(priors, np.zeros(items, bool), learns_shape=True)
        counts = np.bincount(responses.outcome, minlength=items * self.items.categories).reshape(items, -1)
        start = self.setup.starting_items(self.items, counts, priors.chance)
        self.rest = [self.setup.scale("all", start, np.zeros(groups))], np.zeros(items, int), list("abc")[:groups]

    def fit(self, batches=None, **changes):
        return replace(self.setup, **changes).calibrate(Held(batches or [self.students]), *self.rest)[0]

    def error_in_b(self, fit):
        return np.sqrt(np.mean((fit.scale.items.difficulty - self.items.difficulty) ** 2))


def test_a_normal_population_gets_the_normal_fit_exactly():
    sample = Sample("normal")
    learnt, [normal] = sample.fit(), calibrate(Held([sample.students]), *sample.rest)
    assert learnt.shape_evidence < 0
    assert np.array_equal(learnt.scale.vector, normal.scale.vector)


@pytest.mark.parametrize("population", ["skewed", "floor", "unequal SDs"])
def test_the_items_no_longer_absorb_the_shape(population):
    sample = Sample(population)
    fit = sample.fit()
    assert fit.passes < 50
    assert sample.error_in_b(fit) < 0.8 * sample.error_in_b(sample.fit(learns_shape=False))
    assert tilted_moments(fit.scale.tilt)[2] == pytest.approx(stats.skew(sample.theta), abs=0.3)
    masses = np.exp(fit.scale.log_table(fit.nodes)[-1])
    assert [masses @ fit.nodes, masses @ fit.nodes**2] == pytest.approx([0, 1], abs=2e-3)


def test_errors_are_those_of_the_posteriors_curvature_with_the_shape_free():
    sample = Sample("skewed", 6000, items=8, groups=2, models=(("2PL", 1.0),))
    fit = sample.fit(tolerance=1e-6)
    scale, free = fit.scale, np.flatnonzero(fit.scale.free_in_vector)
    blocks = list(form_blocks(distinct_patterns(sample.students)[0], 8, scale.items.categories, 2))
    assert scale.tilt.size

    def objective(shift):
        moved = scale.at(scale.vector + shift)
        return expected_counts(blocks, moved.log_table(fit.nodes), fit.nodes)["log_likelihood"] + moved.log_prior

    steps = 1e-3 * np.eye(len(scale.vector))[free]
    assert max(abs(objective(step / 100) - objective(-step / 100)) / 2e-5 for step in steps) < 0.02
    top, alone = objective(0), [objective(step) + objective(-step) for step in steps]
    hessian = np.zeros((len(free), len(free)))
    for i, j in zip(*np.triu_indices(len(free)), strict=True):
        both = objective(steps[i] + steps[j]) + objective(-steps[i] - steps[j])
        hessian[i, j] = hessian[j, i] = (both - alone[i] - alone[j] + 2 * top) / 2e-6
    expected = np.sqrt(np.diag(np.linalg.inv(-hessian)))
    [errors] = standard_errors(Held([sample.students]), [fit], sample.rest[1])
    of_items = np.sqrt(np.einsum("ipp->ip", errors.item_covariance))[scale.free]
    assert np.r_[of_items, errors.mean_se[1], errors.sd_se[1] / scale.sds[1]] == pytest.approx(expected[:-4], rel=0.02)


def test_batches_sparse_blocks_and_the_size_of_weights_change_nothing(monkeypatch):
    sample = Sample("skewed", 3000)
    whole, students = sample.fit(), sample.students
    parts = [
        WeightedResponses(students.responses.take(rows), np.full(len(rows), 70.0), 0 * rows, 0 * rows, rows)
        for rows in (np.arange(1, 3000, 2), np.arange(0, 3000, 2))
    ]
    monkeypatch.setattr(expectation, "_SPARSE_BELOW", 1)
    split = sample.fit(parts)
    assert whole.scale.tilt.size
    assert split.shape_evidence == pytest.approx(whole.shape_evidence, abs=1e-6)
    assert split.scale.vector == pytest.approx(whole.scale.vector, abs=1e-7)


def test_a_bend_moves_the_quantiles_as_its_tilt_does():
    tilt, change = np.array([-0.2, 0.03, 0, 0]), np.array([0.01, -0.01, 0.005, 0])
    scale = replace(Sample("normal", 50).rest[0][0], tilt=tilt)
    bend = Bend.from_list(Bend.of(scale, np.ones(1), np.outer(change, change)).as_list())
    z = np.linspace(-6, 6, 12001)
    masses = [np.exp(standard_log_density(z, each)) for each in (tilt, tilt + change)]
    before, after = (np.interp([0.02, 0.1, 0.5, 0.9, 0.98], each.cumsum() / each.sum(), z) for each in masses)
    bent = bend.applied(before[:, None], change[:, None] / np.linalg.norm(change))[:, 0]
    assert bent - before == pytest.approx(after - before, abs=0.05 * np.abs(after - before).max())
    assert (np.diff(bend.applied(z[:, None], np.full((4, 1), 500.0)), axis=0) > 0).all()


def test_unequal_weights_are_no_evidence_of_a_shape():
    sample = Sample("normal")
    weights = np.where(np.arange(8000) < 400, 100.0, 1.0)
    assert sample.fit([replace(sample.students, weight=weights)]).shape_evidence < 2


@pytest.mark.parametrize("weight", [1e-60, 1, 1e60])
def test_single_precision_leaves_the_evidence_and_the_bend_as_they_are_in_double(weight, monkeypatch):
    sample = Sample("skewed")
    single = sample.fit([replace(sample.students, weight=sample.students.weight * weight)])
    monkeypatch.setattr(expectation, "precision_for", lambda blocks: np.float64)
    monkeypatch.setattr(student_scores, "precision_for", lambda blocks: np.float64)
    double = sample.fit()
    assert single.shape_evidence == pytest.approx(double.shape_evidence, abs=0.01)
    assert single.scale.vector == pytest.approx(double.scale.vector, abs=1e-4)
    assert single.bend.moves == pytest.approx(double.bend.moves, abs=1e-5)
