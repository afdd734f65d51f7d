"""Which terms a conditioning model promotes, against simulated truth and plain least squares."""

from dataclasses import replace

import numpy as np
import pytest
from groupscore.common.batches import Held
from groupscore.irt.responses import Responses
from groupscore.population.blocks import ConditioningBatch
from groupscore.population.conditioning import condition
from groupscore.population.contrasts import Categories
from groupscore.population.design import design_of
from groupscore.population.model import Measurement, Specification
from groupscore.population.selection import Screened
from groupscore.population.shared_terms import Evidence, shared_terms, still_to_promote
from groupscore.population.sweep import Sweep
from groupscore.simulation.assessment import AssessmentPlan, assess_in_booklets, simulate_items


class Sample:
    """Students with a questionnaire whose answers go together, and two traits, a and b, that are unrelated to it."""

    def __init__(self, students=2000, subscales=1, questions=12, seed=1, school_size=1):
        self.random = random = np.random.default_rng(seed)
        home = random.normal(size=students)
        self.variables = {f"q{n:03}": np.digitize(home + random.normal(size=students), [0]) for n in range(questions)}
        self.a, self.b = self.variables["a"], self.variables["b"] = random.integers(0, 2, (2, students))
        common, own = random.normal(size=(students, 1)), random.normal(size=(students, subscales))
        self.theta, self.school = 0.92 * common + 0.39 * own, np.arange(students) // school_size
        self.scores, self.weight = None, np.ones(students)

    def adding(self, effect):
        self.theta = self.theta + np.reshape(effect, (len(self.theta), -1))
        return self

    def inputs(self, main=(), parts=1, **options):
        students, subscales = self.theta.shape
        plan = AssessmentPlan(subscales=subscales, items=12 + 8 * subscales, blocks=4)
        items = simulate_items(plan, np.random.default_rng(1))
        taken = assess_in_booklets(plan, items, {}, self.theta, np.random.default_rng(2))
        scores = np.where(taken.scores < 0, np.nan, taken.scores)
        if self.scores:
            self.scores(scores, taken.subscale_of_item)

        def batch(rows):
            variables = {
                name: Categories(each[rows], list(range(each.max() + 1))) if each.dtype.kind == "i" else each[rows]
                for name, each in self.variables.items()
            }
            responses = Responses.from_matrix(scores[rows], items.categories)
            return ConditioningBatch(rows.astype(np.uint64), self.weight[rows], self.school[rows], responses, variables)

        others = [(name,) for name in sorted(self.variables) if name not in main]
        options = {"variance_retained": 0.1, "selection": "within", "shape": "learnt", "draws": 5} | options
        specification = Specification(list("vwxyz")[:subscales], [(name,) for name in main], others, **options)
        batches = Held(map(batch, np.array_split(np.arange(students), parts)[::-1]))
        return batches, Measurement.of(items, taken.subscale_of_item), specification

    def screened(self, **options):
        inputs = self.inputs(**options)
        return Screened.of(design_of(*inputs), inputs[2], with_evidence=True)

    def promoted(self, shared=(), **options):
        return {":".join(each.term): each for each in self.screened(**options).promoted(shared)[1]}

    def drawn(self, **options):
        draws = condition(*self.inputs(**options))[1].batches
        keys, values = (np.concatenate([getattr(each, name) for each in draws]) for name in ("keys", "values"))
        return values[np.argsort(keys)]

    def missed_gap(self, first, second, **options):
        """On the first subscale, against the students' own gap."""
        misses = self.drawn(**options)[:, 0].mean(axis=1) - self.theta[:, 0]
        return misses[first].mean() - misses[second].mean()


def test_a_variable_that_the_components_miss_keeps_its_gap():
    sample = Sample()
    sample.adding(0.9 * sample.a - 0.45)
    groups = sample.a == 1, sample.a == 0
    assert sample.promoted()["a"].test == "level"
    assert abs(sample.missed_gap(*groups)) < 0.06
    assert sample.missed_gap(*groups, selection="none") < -0.15


@pytest.mark.parametrize("main", [("a", "b"), ("a",), ()])
def test_an_interaction_keeps_its_gap(main):
    misses = []
    # One sample's miss has an SD of 0.035.
    for sample in (Sample(3000, seed=seed) for seed in (1, 2)):
        sample.adding(1.2 * sample.a * sample.b - 0.3)
        assert sample.promoted(main=main)["a:b"].test == "interaction"
        within = sample.a == 1
        misses.append(sample.missed_gap(within & (sample.b == 1), within & (sample.b == 0), main=main))
    assert abs(np.mean(misses)) < 0.07


def test_a_number_interacts_whatever_its_units():
    sample = Sample()
    number = sample.random.normal(size=2000)
    sample.adding(0.5 * number * sample.a)
    found = []
    for sample.variables["number"] in (number, 5e6 + 1e4 * number, 1e-6 * number):
        found.append(sample.promoted(main=["a"])["a:number"].z)
    assert found == pytest.approx([found[0]] * 3)


def test_a_variable_with_only_another_spread_gets_it():
    sample = Sample(3000)
    sample.theta *= np.where(sample.a, 1.25, 0.75)[:, None]
    values = sample.drawn(draws=40)
    assert sample.promoted()["a"].test == "spread"
    for group in (sample.a == 0, sample.a == 1):
        assert values[group].std() == pytest.approx(sample.theta[group].std(), abs=0.06)


def test_a_variable_with_only_another_profile_is_found():
    sample = Sample(subscales=2)
    assert sample.adding(np.outer(sample.a - 0.5, [0.3, -0.3])).promoted()["a"].test == "profile"


def test_a_profile_is_found_where_nobody_took_both_subscales():
    def one_each(scores, subscale):
        scores[(np.arange(len(scores)) // 6 % 2)[:, None] != subscale] = np.nan

    sample = Sample(subscales=2)
    sample.scores = one_each
    assert sample.adding(np.outer(sample.a - 0.5, [0.4, -0.4])).promoted()["a"].test == "profile"


def test_scores_of_idle_variables_are_standard_normal_under_unequal_weights():
    sample = Sample(3000, subscales=2, questions=0)
    sample.variables |= {f"idle{n}": sample.random.integers(0, 2, 3000) for n in range(200)}
    sample.weight = sample.random.lognormal(0, 0.5, 3000)
    evidence = sample.adding(sample.a - 0.5).screened(main=["a"], variance_retained=0.001).evidence
    for test in ("level", "profile(v)", "spread"):
        scores = [each.z[test][0] for each in evidence if test in each.z]
        assert np.std(scores) == pytest.approx(1, abs=0.15)


def test_what_the_components_carry_is_left_to_them():
    sample = Sample(questions=4)
    sample.adding(0.3 * sample.a + 0.3 * sample.variables["q000"] - 0.3)
    assert not sample.promoted(variance_retained=None)
    assert np.array_equal(sample.drawn(variance_retained=None), sample.drawn(variance_retained=None, selection="none"))


def test_the_choice_and_the_values_do_not_depend_on_the_batches():
    sample = Sample()
    sample.variables["same as a"] = 1 - sample.a
    sample.adding(sample.a * sample.b - 0.3)
    assert sample.drawn(parts=3) == pytest.approx(sample.drawn(), abs=1e-7)


def test_the_room_goes_to_the_largest_effects():
    sample = Sample(500, questions=0)
    traits = sample.random.integers(0, 2, (30, 500))
    sample.variables = {f"t{n:02}": trait for n, trait in enumerate(traits)}
    found = sample.adding(np.r_[[0.4] * 29, 1.2] @ (traits - 0.5)).promoted(variance_retained=0.001)
    assert next(iter(found)) == "t29"
    assert sum(each.contrasts for each in found.values() if each.test == "level") == 500 // 50


def test_small_and_unbounded_groups_stay_shrunk():
    sample, place = Sample(), np.arange(2000)
    groups = {"few": place < 15, "all right": place >= 1960, "low": (place > 100) & (place < 200)}
    groups["nearly low"] = (place > 100) & (place < 204)
    sample.variables |= {name: group.astype(int) for name, group in groups.items()}
    sample.adding(2 * groups["few"] + 12 * groups["all right"] - 1.5 * groups["low"])
    everything = [(name,) for name in groups]
    assert len(sample.promoted(everything).keys() & {"low", "nearly low"}) == 1
    assert not sample.promoted(everything).keys() & {"few", "all right"}


def test_a_variable_with_an_unmeasured_group_stays_shrunk():
    def without_the_second(scores, subscale):
        scores[np.ix_(sample.a == 0, subscale == 1)] = np.nan

    sample = Sample(subscales=2)
    sample.scores = without_the_second
    assert "a" not in sample.adding(sample.a - 0.5).promoted([("a",)])


def test_school_level_terms_leave_the_schools_unidentified():
    sample = Sample(3000, questions=0, school_size=100)
    traits = sample.random.normal(size=(40, 30))[:, sample.school]
    sample.variables |= {f"s{n:02}": trait for n, trait in enumerate(traits)}
    screened = sample.screened(school_effects=True, variance_retained=0.9)
    design, promotions = screened.promoted([(f"s{n:02}",) for n in range(40)])
    directions = design.basis.matrix.T @ design.blocks.batches[0].predictors.dense()
    between = directions.reshape(-1, 30, 100).mean(axis=2)
    assert len(promotions) > 8
    assert np.sum(np.linalg.svd(between, compute_uv=False) ** 2 / 30 > 0.5) <= 30 / 2


def test_many_main_effects_do_not_lower_the_correlations():
    sample = Sample(1500, subscales=3, questions=0)
    traits = {f"t{n}": sample.random.integers(0, 2, 1500) for n in range(50)}

    def correlation(**options):
        values = sample.drawn(shape="normal", draws=20, **options)
        return np.corrcoef(values.swapaxes(0, 1).reshape(3, -1))[np.triu_indices(3, 1)].mean()

    without = correlation(selection="none")
    sample.variables |= traits
    assert correlation(main=list(traits), selection="none") < without - 0.012
    assert correlation(shared=tuple((name,) for name in traits)) == pytest.approx(without, abs=0.008)


def test_many_main_effects_with_their_spreads_do_not_widen_the_values():
    def widening(seed):
        sample = Sample(1500, questions=0, seed=seed)
        sample.variables |= {f"t{n}": sample.random.integers(0, 2, 1500) for n in range(50)}
        inputs = sample.inputs(main=list(sample.variables), selection="none", draws=100, seed=seed)
        (draws,) = condition(*inputs)[1].batches
        return draws.values.std(axis=0).mean() - np.sqrt(draws.mean.var() + draws.covariance.mean())

    # One sample's has an SD of 0.004. Without the narrowing it is 0.025.
    assert abs(np.mean([widening(seed) for seed in (1, 2, 3)])) < 0.006


def test_a_small_effect_in_every_jurisdiction_is_shared_whatever_its_reference():
    samples = [Sample(600, questions=4, seed=seed) for seed in range(12)]
    screened = [each.adding(0.16 * each.a).screened() for each in samples]
    shared = shared_terms(each.evidence for each in screened)
    assert {each.a.mean() > 0.5 for each in samples} == {True, False}
    assert list(shared) == [("a",)]
    found = [each.promoted(still_to_promote(shared, each.evidence))[1] for each in screened]
    sources = [promotion.evidence for own in found for promotion in own if promotion.term == ("a",)]
    assert len(sources) == 12 and sources.count("across") > 3


def test_a_shared_pair_comes_with_its_variables_where_it_was_not_tested():
    screened = Sample().screened()
    design, promotions = screened.promoted(still_to_promote([("a", "b")], screened.evidence))
    assert {("a",), ("b",), ("a", "b")} <= {each.term for each in promotions}
    assert design.basis.parts["shared"][-1].any()
    assert ("a", "b") not in {each.term for each in screened.promoted()[1]}


@pytest.mark.parametrize(
    ("z", "bias", "expected"),
    [([1.6] * 4, [0.2] * 4, [3.2]), ([1.4] * 4, [0.2] * 4, []), ([1.6] * 4, [0.1] * 4, []), ([2, -2] * 2, [1] * 4, [])],
)
def test_a_shared_term_is_both_sure_and_material(z, bias, expected):
    found = [
        [Evidence(("a",), False, ["a=1"], {"level": [one]}, {"level": [other]})]
        for one, other in zip(z, bias, strict=True)
    ]
    assert [each.z for each in shared_terms(found).values()] == pytest.approx(expected)


def test_a_shared_term_changes_only_the_models_that_lack_it():
    own = Evidence(("a",), False, ["a=1"], {}, {})
    assert still_to_promote([("b",), ("a",)], [own]) == (("a",),)
    assert still_to_promote([("a",)], [replace(own, promoted=True)]) == ()


@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_leaves_the_residuals_of_least_squares(seed):
    random = np.random.default_rng(seed)
    x, y = np.c_[np.ones(50), random.normal(size=(50, 6))], random.normal(size=(50, 2))
    x[:, 3] = x[:, 1] - x[:, 2] + 1
    sweep, rest = Sweep(x.T @ x / 50, x.T @ y / 50), np.array([4, 5, 6])
    sweep.take(np.array([2]))
    sweep.take(np.array([1, 3]))
    left = np.eye(50) - x[:, :3] @ np.linalg.pinv(x[:, :3])
    assert sweep.rank == 3
    assert sweep.left(rest) == pytest.approx(x[:, rest].T @ left @ x[:, rest] / 50)
    assert sweep.scores == pytest.approx(x.T @ left @ y / 50, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_shared_term_has_a_spread_only_if_it_is_shared_for_that(seed):
    sample = Sample(1500, seed=seed)
    # A rare reference group that the term goes with makes rounding show.
    sample.variables["region"] = region = sample.random.choice(4, 1500, p=[0.04, 0.5, 0.3, 0.16])
    sample.variables["c"] = (sample.random.random(1500) < np.where(region == 0, 0.9, 0.05)).astype(int)
    screened = sample.screened(main=["region"])
    for for_spread in ([], [("c",)]):
        design, promotions = screened.promoted([("c",)], for_spread)
        is_own = any(each.term == ("c",) and each.evidence == "within" for each in promotions)
        assert (design.labels.index("c=1") in design.basis.main_places) == (is_own or bool(for_spread))
