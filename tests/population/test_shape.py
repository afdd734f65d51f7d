"""The population's spreads and shape, against simulated truth and the derivatives of its own likelihood."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from groupscore.common.batches import Held
from groupscore.common.errors import ConvergenceError
from groupscore.irt.responses import Responses
from groupscore.irt.tilt import normalised, tilt_terms, tilted_moments
from groupscore.population import conditioning, shape_fit
from groupscore.population.blocks import ConditioningBatch, ScoredBatch, blocks_of
from groupscore.population.conditioning import condition
from groupscore.population.contrasts import Categories, Contrasts, describe
from groupscore.population.model import Measurement, Specification
from groupscore.population.shape_search import fit_shape
from groupscore.population.shaped_posterior import ShapedPosterior
from groupscore.population.updates import Problem
from groupscore.simulation.assessment import AssessmentPlan, assess_in_booklets, simulate_items
from scipy import stats

POPULATIONS = {
    "normal": lambda e, group, chance: e + 0.3 * group,
    "spread": lambda e, group, chance: e * np.where(group, 1.3, 0.7),
    "one subscale's spread": lambda e, group, chance: e * np.where(group, [1.3, 1, 1], [0.75, 1, 1]),
    "skewed": lambda e, group, chance: (7 - stats.gamma.isf(stats.norm.cdf(e), 7)) / 7**0.5,
    "opposite skews": lambda e, group, chance: (
        np.where(group, -1, 1) * (stats.gamma.isf(stats.norm.cdf(e), 36) - 36) / 6
    ),
    "humps": lambda e, group, chance: 0.6 * e + np.where(chance < 0.5, -0.8, 0.8),
    "floor": lambda e, group, chance: np.where(chance < np.where(group, 0.27, 0.03), 0.4 * e - 3.2, e + 0.2),
    "ceiling": lambda e, group, chance: np.where(chance < np.where(group, 0.27, 0.03), 0.4 * e + 3.2, e - 0.2),
    "one group's floor": lambda e, group, chance: np.where(chance < 0.3 * group, 0.3 * e - 3.5, e),
    "one group's ceiling": lambda e, group, chance: np.where(chance < 0.3 * group, 0.3 * e + 3.5, e),
    "a class on one subscale": lambda e, group, chance: e - (chance < 0.35 * group) * [2.2, 0],
    "opposed": lambda e, group, chance: e * [-1, 1, 1],
    "a group out of reach": lambda e, group, chance: e + 20 * group,
    "heavy tails": lambda e, group, chance: 0.8 * e * np.sqrt(4 / stats.chi2.ppf(chance, 4)),
    "bunched": lambda e, group, chance: np.where((chance < 0.8 * group) & (e > -0.9) & (e < 0), 0.2 + 0.5 * e, e),
    "very wide": lambda e, group, chance: 2.5 * e,
    "too hard": lambda e, group, chance: e - 2.3,
}
CLASS_OF = {"floor": "low class", "ceiling": "high class"}


@cache
def assessment(name, students, subscales=1):
    random, plan = np.random.default_rng(3), AssessmentPlan(subscales=subscales, items=16 + 16 * subscales, blocks=4)
    group = random.integers(0, 2, students)
    e = 0.92 * random.normal(size=(students, 1)) + 0.39 * random.normal(size=(students, subscales))
    theta = POPULATIONS[name](e, group[:, None], random.random((students, 1)))
    return assess_in_booklets(plan, simulate_items(plan, random), {"group": group}, theta, random)


def batch_of(taken, rows):
    responses = Responses.from_matrix(np.where(taken.scores < 0, np.nan, taken.scores)[rows], taken.items.categories)
    variables = {"x": Categories(taken.students["group"][rows], [0, 1])}
    return ConditioningBatch(rows.astype(np.uint64), np.ones(len(rows)), rows, responses, variables)


def drawn(taken, parts=None, single=False, **options):
    specification = Specification(list("abc")[: taken.theta.shape[1]], [("x",)], draws=5, shape="learnt")
    batches = Held([batch_of(taken, rows) for rows in parts or [np.arange(len(taken.theta))]])
    measurement = Measurement.of(taken.items, taken.subscale_of_item)
    if single:
        measurement = replace(measurement, splines=measurement.splines.in_single_precision())
    model, draws = condition(batches, measurement, replace(specification, **options))
    keys, values, mean = (
        np.concatenate([getattr(each, name) for each in draws.batches]) for name in ("keys", "values", "mean")
    )
    return model, values[np.argsort(keys)], mean[np.argsort(keys)]


def worst_miss(taken, values):
    """Over each group's SD and four percentiles, on the first subscale."""

    def summary(theta):
        return np.r_[theta.std(), np.percentile(theta, [8, 25, 75, 92])]

    groups = [taken.students["group"] == code for code in (0, 1)]
    return max(np.abs(summary(values[rows, 0]) - summary(taken.theta[rows, 0])).max() for rows in groups)


@pytest.mark.parametrize(
    ("name", "subscales", "added"),
    [
        ("spread", 1, None),
        ("skewed", 1, None),
        ("humps", 1, "class"),
        ("one subscale's spread", 3, "covariance by group"),
        pytest.param("skewed", 3, None, marks=pytest.mark.slow),
    ],
)
def test_most_of_the_normal_models_bias_is_removed(name, subscales, added):
    taken = assessment(name, 8_000, subscales)
    (model, values, mean), (normal_model, normal, _) = drawn(taken), drawn(taken, shape="normal")
    # The 8th percentile of 4,000 students has an error of about 0.035.
    assert worst_miss(taken, values) < min(0.07, 0.7 * worst_miss(taken, normal))
    assert added is None or added in ", ".join(model.shape.added)
    assert mean.mean() == pytest.approx(values.mean(), abs=0.015)
    assert np.array_equal(model.coefficients, normal_model.coefficients)


def test_a_huge_sample_does_not_wander_between_effects_that_say_the_same(monkeypatch):
    taken = assessment("normal", 3_000, 3)
    monkeypatch.setattr(Problem, "effective", 1e7)
    monkeypatch.setattr(shape_fit, "_MOST_PASSES", 5)
    effects = drawn(taken, shape="skewed")[0].shape.shape.effects
    # The normal fit has the right covariance already.
    assert max(np.abs(effects[name]).max() for name in ("own_spread", "covariance")) < 0.05


def test_groups_skewed_opposite_ways_keep_their_skews_without_evidence_for_an_addition():
    taken = assessment("opposite skews", 1_200)
    model, values, _ = drawn(taken, draws=20)
    groups = [taken.students["group"] == code for code in (0, 1)]
    true, found = (np.subtract(*(stats.skew(each[rows].ravel()) for rows in groups)) for each in (taken.theta, values))
    assert (model.shape.added, model.shape.passes) == ({}, 1)
    # The prior shrinks the difference, but one shape for both groups leaves under a fifth of it.
    assert 0.4 < found / true < 1.2


@pytest.mark.parametrize("edge", ["floor", "ceiling"])
def test_a_floor_or_ceiling_is_found_with_each_groups_share(edge):
    taken = assessment(edge, 5_000)
    model, values, _ = drawn(taken)
    assert model.shape.class_shares == pytest.approx({CLASS_OF[edge]: 0.15}, abs=0.04)
    for code in (0, 1):
        rows = taken.students["group"] == code
        assert (np.abs(values[rows]) > 2).mean() == pytest.approx((np.abs(taken.theta[rows]) > 2).mean(), abs=0.025)


@pytest.mark.parametrize("edge", ["floor", "ceiling"])
def test_a_floor_or_ceiling_that_only_one_group_has_is_found(edge):
    taken = assessment(f"one group's {edge}", 3_000)
    model, values, _ = drawn(taken)
    assert model.shape.class_shares == pytest.approx({CLASS_OF[edge]: 0.15}, abs=0.04)
    rows = taken.students["group"] == 1
    assert (np.abs(values[rows]) > 2).mean() == pytest.approx((np.abs(taken.theta[rows]) > 2).mean(), abs=0.03)


def test_a_class_that_is_low_on_one_subscale_alone_is_found():
    taken = assessment("a class on one subscale", 4_000, 2)
    model, values, _ = drawn(taken)
    normal = drawn(taken, shape="normal")[1]
    assert model.shape.class_shares and worst_miss(taken, values) < 0.4 * worst_miss(taken, normal)
    rows = taken.students["group"] == 1
    behind, truly = (each[rows, 1] - each[rows, 0] > 1.5 for each in (values, taken.theta))
    assert behind.mean() == pytest.approx(truly.mean(), abs=0.04)


def test_heavy_tails_give_a_wide_class_and_the_students_sd():
    taken = assessment("heavy tails", 6_000)
    model, values, _ = drawn(taken)
    normal = drawn(taken, shape="normal")[1]
    assert "wide class" in model.shape.added
    assert abs(values.std() - taken.theta.std()) < 0.5 * abs(normal.std() - taken.theta.std())


@pytest.mark.slow
def test_students_who_bunch_above_a_pass_mark_are_counted_within_the_error_between_values():
    taken = assessment("bunched", 12_000)
    model, values, _ = drawn(taken, draws=20)
    smooth = drawn(taken, shape="skewed")[1]
    assert "bunching" in model.shape.added
    for cut in (-1, -0.3, 0.3):
        shares, truly = (values > cut).mean(axis=(0, 1)), (taken.theta > cut).mean()
        assert abs(shares.mean() - truly) < min(3 * shares.std(), 0.6 * abs((smooth > cut).mean() - truly))


@pytest.mark.parametrize(("name", "absent"), [("normal", 0), ("normal", 1_200), ("very wide", 0)])
def test_a_large_normal_sample_shows_no_bunching(name, absent):
    taken = assessment(name, 12_000)
    scores = np.where(np.arange(12_000)[:, None] < absent, -1, taken.scores)
    assert drawn(replace(taken, scores=scores), single=True, draws=1)[0].shape.for_bunching < 0


@pytest.mark.parametrize(("name", "subscales"), [("skewed", 3), ("floor", 1)])
def test_single_precision_gives_the_values_of_double_precision(name, subscales):
    taken = assessment(name, 900, subscales)
    taken = replace(taken, scores=np.where(np.arange(900)[:, None] < 50, -1, taken.scores))
    assert drawn(taken, single=True)[1] == pytest.approx(drawn(taken)[1], abs=1e-4)


def test_items_that_the_responses_do_not_follow_are_not_given_absurd_values():
    taken = assessment("normal", 2_100, 2)
    values = taken.items.values.copy()
    values[[0, -1], :-1] *= 30
    with pytest.raises(ConvergenceError, match="mistyped slope"):
        drawn(replace(taken, items=taken.items.with_values(values)), shape="skewed")


def test_each_rival_shape_gives_its_share_of_the_draws(monkeypatch):
    def with_a_rival(*given, **options):
        fit = fit_shape(*given, **options)
        far = replace(fit.shape, coefficients=fit.shape.coefficients + 1)
        return replace(fit, probability=0.7, rivals=(replace(fit, shape=far, probability=0.3),))

    taken = assessment("normal", 1_500)
    _, alone, mean_alone = drawn(taken, draws=20, shape="skewed")
    monkeypatch.setattr(conditioning, "fit_shape", with_a_rival)
    _, values, mean = drawn(taken, draws=20, shape="skewed")
    moves = (values - alone).mean(axis=(0, 1))
    assert (moves > 0.1).sum() in (5, 6, 7) and ((moves == 0) | (moves > 0.1)).all()
    assert (mean - mean_alone).mean() == pytest.approx(0.3 * moves[moves > 0].mean(), rel=0.1)


def test_a_group_with_every_answer_right_stays_just_past_the_items():
    """Any ability past the items fits such a group, and the further out it lies the more it moves the nation's mean."""
    taken = assessment("a group out of reach", 100)
    rows = taken.students["group"] == 1
    assert 2 < drawn(taken)[1][rows].mean() - np.nanmax(taken.items.steps) < 5


def test_a_subscale_of_two_items_is_as_unsure_of_its_sd_as_under_the_normal_model():
    taken = assessment("normal", 800, 3)
    scores = taken.scores.copy()
    scores[:, np.flatnonzero(taken.subscale_of_item == 0)[2:]] = -1
    learnt, normal = (drawn(replace(taken, scores=scores), shape=each, draws=60)[1] for each in ("learnt", "normal"))
    assert learnt[:, 0].std(axis=0).std() == pytest.approx(normal[:, 0].std(axis=0).std(), rel=0.3)


@pytest.mark.parametrize("name", ["one subscale's spread", "opposed"])
def test_the_values_do_not_depend_on_the_order_of_the_subscales(name):
    taken = assessment(name, 400, 3)
    turned = drawn(replace(taken, subscale_of_item=2 - taken.subscale_of_item), subscales=list("cba"))[1]
    # The sites are matched in turn, which leaves a trace of the order.
    assert np.abs(turned[:, ::-1] - drawn(taken)[1]).mean() < 0.002


def test_a_likelihood_that_is_not_a_number_is_refused(monkeypatch):
    one_pass = shape_fit._pass
    monkeypatch.setattr(shape_fit, "_pass", lambda *given: one_pass(*given) | {"log_likelihood": np.nan})
    with pytest.raises(ConvergenceError, match="shape: normal"):
        drawn(assessment("normal", 300))


def test_the_skewed_model_does_not_grow():
    assert drawn(assessment("humps", 8_000), shape="skewed")[0].shape.added == {}


def test_normal_ability_takes_one_pass_and_its_coefficients_have_their_stated_errors():
    taken = assessment("normal", 12_000)
    fits = [drawn(taken, [rows], draws=1)[0].shape for rows in np.split(np.arange(12_000), 20)]
    for name, variable in (("tilt", 0), ("spread", 1)):
        ratios = np.array([fit.shape.effects[name][0, variable] / fit.errors[name][0, variable] for fit in fits])
        assert abs(ratios.mean()) < 0.6 and 0.6 < ratios.std() < 1.35
    assert np.median([fit.passes for fit in fits]) == 1


@pytest.mark.parametrize(("name", "subscales"), [("skewed", 3), ("floor", 1)])
def test_the_values_do_not_depend_on_batches_or_order(name, subscales):
    taken = assessment(name, 900, subscales)
    parts = np.array_split(np.random.default_rng(0).permutation(900), 4)
    assert drawn(taken, parts)[1] == pytest.approx(drawn(taken)[1], abs=1e-6)


@pytest.mark.parametrize("subscales", [1, 3])
def test_the_scores_are_the_derivatives_of_the_log_likelihood(subscales):
    taken = assessment("normal", 300, subscales)
    shape, batch = drawn(taken)[0].shape.shape, batch_of(taken, np.arange(300))
    splines = Measurement.of(taken.items, taken.subscale_of_item).splines
    contrasts = Contrasts.of([("x",)], [], describe(batch.variables), {})
    [block] = blocks_of(contrasts, None, ScoredBatch.of(splines, batch))
    values = shape.effects.values + np.random.default_rng(1).normal(0, 0.06, shape.effects.values.shape)
    shape.effects.like(values)["fan"][:] = 0  # Elsewhere, its likelihood is only right to first order.

    def posterior(values):
        moved = replace(shape, effects=shape.effects.like(values), classes=(0, 2))
        return ShapedPosterior(splines, moved, block)

    for effect, scores in enumerate(posterior(values).scores.values):
        step = np.zeros_like(values)
        step[effect, 0] = 1e-3
        difference = (posterior(values + step).log_likelihood - posterior(values - step).log_likelihood) / 2e-3
        # With several subscales, both sides rest on approximations of the posterior.
        assert np.std(scores - difference) <= (0.02 if subscales == 1 else 0.15) * difference.std() + 0.005


def test_a_tilt_has_the_moments_of_its_density():
    coefficients, f = np.array([-0.2, 0.1, 0.03, -0.02]), np.linspace(-9, 9, 3601)
    terms, slopes = tilt_terms(f)
    density = stats.norm.pdf(f) * np.exp(coefficients @ terms - normalised(coefficients[:, None])[0]) * 0.005
    mean = f @ density
    assert density.sum() == pytest.approx(1, abs=1e-5)
    assert tilted_moments(coefficients)[2] == pytest.approx(
        (f - mean) ** 3 @ density / ((f - mean) ** 2 @ density) ** 1.5, abs=1e-3
    )
    assert slopes[:, 1:-1] == pytest.approx(np.gradient(terms, f, axis=1)[:, 1:-1], abs=1e-3)
    assert (terms * stats.norm.pdf(f) * 0.005) @ terms.T == pytest.approx(np.eye(4), abs=1e-4)


def test_on_a_test_that_is_too_hard_the_draws_of_mean_and_sd_go_together():
    """The data fix the top of the distribution, so a lower mean must come with a wider spread."""
    values = drawn(assessment("too hard", 1_000), draws=40)[1][:, 0]
    assert np.corrcoef(values.mean(axis=0), values.std(axis=0))[0, 1] < -0.4


@pytest.mark.parametrize("shape", ["normal", "learnt"])
def test_subscales_that_nobody_took_together_do_not_run_against_each_other(shape):
    whole = assessment("normal", 2_000, 2)
    apart = replace(whole, scores=np.where(whole.subscale_of_item == np.arange(2_000)[:, None] % 2, whole.scores, -1))
    values = drawn(apart, shape=shape, draws=10)[1][1::2, 0]
    # These students took only the second subscale, which correlates 0.85 with the first.
    assert np.corrcoef(values.mean(axis=1), whole.theta[1::2, 0])[0, 1] > 0.6
    assert values.std() == pytest.approx(whole.theta[1::2, 0].std(), abs=0.08)
