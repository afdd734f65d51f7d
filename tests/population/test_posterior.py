"""The corrected posterior and its draws against brute-force integration."""

import numpy as np
import pytest
from groupscore.common.batches import Held
from groupscore.irt.models import log_probabilities
from groupscore.irt.responses import Responses
from groupscore.population.blocks import ConditioningBatch
from groupscore.population.conditioning import condition
from groupscore.population.draws import posterior_draws
from groupscore.population.likelihood import ItemSplines, Likelihoods
from groupscore.population.model import Measurement, Specification
from groupscore.population.posterior import Approximation, provisional_sites
from groupscore.simulation.assessment import AssessmentPlan, simulate_items, simulate_scores

STUDENTS = 24


def equicorrelated(size, sd, correlation):
    return sd**2 * (correlation + (1 - correlation) * np.eye(size))


SETTINGS = {
    "one short subscale": (6, equicorrelated(1, 1, 0)),
    "200 items": (200, equicorrelated(1, 1, 0)),
    "residual SD 0.05": (30, equicorrelated(1, 0.05, 0)),
    "uncorrelated": (12, equicorrelated(2, 1, 0)),
    "negatively correlated": (12, equicorrelated(2, 1, -0.7)),
    "correlated 0.9": (18, equicorrelated(3, 0.9, 0.9)),
    "singular": (18, equicorrelated(3, 0.9, 1) + 1e-6 * np.eye(3)),
}


@pytest.fixture(scope="module", params=SETTINGS.values(), ids=SETTINGS)
def problem(request):
    """Our approximation, and each student's exact posterior as weights on a dense grid of the prior."""
    (count, covariance), random = request.param, np.random.default_rng(5)
    size = len(covariance)
    items, subscale = simulate_items(AssessmentPlan(items=count), random), np.arange(count) % size
    prior_mean, root = random.normal(0, 0.5, (size, STUDENTS)), np.linalg.cholesky(covariance)
    theta = prior_mean + root @ random.normal(size=prior_mean.shape)
    scores = np.column_stack([simulate_scores(items.take([j]), theta[subscale[j]], random) for j in range(count)])
    splines = ItemSplines.of(items, subscale)
    likelihoods = Likelihoods(
        splines, splines.indicators(Responses.from_matrix(scores.astype(float), items.categories))
    )
    approximation = Approximation(
        likelihoods, prior_mean, covariance, provisional_sites(likelihoods, size, STUDENTS)
    ).refine()

    axes = [np.linspace(-6, 6, points) for points in {1: [801], 2: [101, 101], 3: [121, 19, 19]}[size]]
    standard = np.array(np.meshgrid(*axes)).reshape(size, -1)
    mass, line = np.exp(-0.5 * (standard**2).sum(axis=0)), np.linspace(-9, 9, 3601)
    table, exact = log_probabilities(items, line), []
    for student in range(STUDENTS):
        nodes, curves = prior_mean[:, student, None] + root @ standard, table[np.arange(count), scores[student]]
        log_likelihood = sum(np.interp(nodes[k], line, curves[subscale == k].sum(axis=0)) for k in range(size))
        exact.append((nodes, np.exp(log_likelihood) * mass / mass.sum()))
    return approximation, exact, covariance, prior_mean


def test_moments_likelihood_and_derivatives(problem):
    approximation, exact, covariance, prior_mean = problem
    posterior = approximation.corrected()
    for student, (nodes, weight) in enumerate(exact):
        mean, spread = (
            np.average(nodes, axis=1, weights=weight),
            np.atleast_2d(np.cov(nodes, aweights=weight, bias=True)),
        )
        assert posterior.log_likelihood[student] == pytest.approx(np.log(weight.sum()), abs=3e-3)
        assert posterior.mean[:, student] == pytest.approx(mean, abs=0.01 * np.sqrt(spread.max()))
        assert posterior.covariance[..., student] == pytest.approx(spread, abs=0.03 * spread.max())
        assert covariance @ posterior.gradient[:, student] == pytest.approx(
            posterior.mean[:, student] - prior_mean[:, student], abs=1e-8
        )
        shrunk = covariance - covariance @ posterior.information[..., student] @ covariance
        assert shrunk == pytest.approx(posterior.covariance[..., student], abs=1e-8)


def test_draws_have_the_posteriors_quantiles(problem):
    approximation, exact, covariance, _ = problem
    normals = np.random.default_rng(1).normal(size=(STUDENTS, len(covariance), 8000))
    draws, levels = (
        posterior_draws(approximation, approximation.corrected(), normals.transpose(1, 2, 0)).transpose(2, 0, 1),
        np.array([0.02, 0.1, 0.5, 0.9, 0.98]),
    )
    last, average = np.eye(len(covariance))[-1], np.ones(len(covariance))
    for mixture in (last, average):
        below = np.array(
            [
                [weight[mixture @ nodes < cut].sum() / weight.sum() for cut in np.quantile(mixture @ drawn, levels)]
                for drawn, (nodes, weight) in zip(draws, exact, strict=True)
            ]
        )
        # The grid's own steps blur each student's shares, so it is their average that is held tight.
        assert (np.abs(below.mean(axis=0) - levels) < 0.03 * np.sqrt(levels * (1 - levels))).all()
        assert np.abs(below - levels).max() < 0.06


@pytest.mark.slow
def test_the_error_of_an_sd_on_a_short_test_is_its_spread_over_samples():
    """With the residual SD held fixed in the draws, the error was a third too small."""
    items = simulate_items(
        AssessmentPlan(items=6, blocks=2, subscales=1, models=(("2PL", 1),)), np.random.default_rng(0)
    )
    measurement, size, estimates, variances = Measurement.of(items, np.zeros(6, int)), 400, [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        scores = np.where(np.arange(6) < 4, simulate_scores(items, random.normal(size=size), random), np.nan)
        students = np.arange(size)
        cohort = ConditioningBatch(
            students.astype(np.uint64), np.ones(size), students, Responses.from_matrix(scores, items.categories), {}
        )
        [draws] = condition(Held([cohort]), measurement, Specification(["s"], seed=seed, quiet=True))[1].batches
        sds = draws.values[:, 0].std(axis=0)
        estimates.append(sds.mean())
        variances.append(sds.mean() ** 2 / (2 * size) + 1.05 * sds.var(ddof=1))
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(estimates), rel=0.18)
