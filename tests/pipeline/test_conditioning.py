"""What the conditioning model takes in, and what must not change it."""

import numpy as np
import pandas as pd
import pytest
from groupscore import ConvergenceError, InputError
from support.studies import Simulated

GIVEN = {"calibration": {"parameters": "given"}, "tables": []}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return Simulated(tmp_path_factory.mktemp("conditioning"))


@pytest.fixture
def conditioned(simulated, tmp_path):
    def run(overrides=None, **changes):
        study = simulated.study(
            GIVEN | {"lake": tmp_path / "lake"} | (overrides or {}), students=simulated.students.assign(**changes)
        )
        study.run()
        return study

    return run


@pytest.mark.parametrize("main", [["sex"], ["sex", "resources", "sex:resources"]])
def test_units_of_covariates_and_weights_change_nothing(conditioned, main):
    expected = conditioned({"conditioning.main": main}).export("scores")
    changes = {"resources": lambda rows: 5e6 + 1e4 * rows["resources"], "weight": lambda rows: rows["weight"] * 1e3}
    pd.testing.assert_frame_equal(
        conditioned({"conditioning.main": main}, **changes).export("scores"), expected, atol=5e-5, rtol=0
    )


def test_aliased_predictors_are_dropped_and_listed(conditioned, caplog):
    expected = conditioned().export("scores")
    declared = {"conditioning.main": ["sex", "group", "male"], "variables.wealth": {"type": "number"}}
    study = conditioned(declared, male=lambda rows: rows["sex"] - 1, wealth=lambda rows: 3 * rows["resources"] + 1)
    assert study.export("models")["aliased"][0] == "male; wealth"
    assert "male, wealth" in caplog.text
    pd.testing.assert_frame_equal(study.export("scores"), expected, atol=5e-5, rtol=0)


def test_the_run_names_the_numbers_that_it_leaves_out_and_no_hash_of_a_school(conditioned, caplog):
    few = {"school": lambda rows: rows["stratum"] % 4, "private": lambda rows: (rows["stratum"] % 4 == 0) * 1}
    numbers = {"books": lambda rows: rows.index % 5, "pretest": lambda rows: rows.index * 0.5, "year": 2024}
    stated = {"main": ["private"], "exclude": ["pretest"], "shape": "normal"}
    model = conditioned({"conditioning": stated}, **few, **numbers).export("models").iloc[0]
    assert "that the study does not declare: books. " in caplog.text and "books" not in model["variables"]
    assert model["aliased"] == "a school's effect" and "dropped: a school's effect." in caplog.text


@pytest.mark.parametrize(("shape", "tolerance"), [("normal", 1e-7), ("learnt", 0.05)])
def test_a_student_without_responses_is_drawn_from_the_conditional_prior(simulated, conditioned, shape, tolerance):
    blank = {item: lambda rows, item=item: rows[item].mask(rows.index % 3 == 0) for item in simulated.items["item"]}
    model = {"main": "resources", "components": "none", "school_effects": False, "plausible_values": 100}
    study = conditioned({"scales": None, "conditioning": model | {"shape": shape}}, **blank)
    intercept, slope, variance, _ = study.export("coefficients")["number"]
    prior_mean = (intercept + slope * simulated.students["resources"])[::3].to_numpy()
    posteriors, values = (
        study.export("posteriors")[::3],
        study.export("scores").filter(like="number_pv")[::3].to_numpy(),
    )
    assert posteriors["number_mean"].to_numpy() == pytest.approx(prior_mean, abs=tolerance)
    # A learnt spread has a slope of its own, whose sampling error is largest at the ends of `resources`.
    assert np.sqrt(np.mean((posteriors["number_sd"] - np.sqrt(variance)) ** 2)) < tolerance
    standard = (values - prior_mean[:, None]) / np.sqrt(variance)
    # Each draw has its own SD, which errs by 0.05 here. Drawing a learnt shape too widens the values by a part of that.
    assert [standard.mean(), standard.std()] == pytest.approx([0, 1], abs=0.02 if shape == "normal" else 0.03)


@pytest.mark.parametrize(
    ("settings", "learnt"), [({}, True), ({"shape": "normal"}, False), ({"method": "cgroup"}, False)]
)
def test_a_programmes_normal_model_keeps_the_published_errors(conditioned, settings, learnt):
    study = conditioned({f"conditioning.{key}": value for key, value in settings.items()})
    assert (set(study.export("models").loc[0, ["skewness", "kurtosis"]]) != {"0.00; 0.00"}) == learnt
    method = study.estimate("composite", "levels").attrs["variance"]
    assert method.endswith("pooled over the values" if learnt else "the programmes' formulas")


def test_plausible_values_carry_the_coefficients_uncertainty(simulated, conditioned):
    """For students with no responses, a draw's mean varies by their own noise plus the intercept's."""
    blank = {item: lambda rows, item=item: rows[item].mask(rows.index >= 100) for item in simulated.items["item"]}
    model = {"components": "none", "school_effects": False, "plausible_values": 200}
    study = conditioned({"scales": None, "conditioning": model}, weight=1.0, **blank)
    variance = study.export("coefficients")["number"][1]
    means = study.export("scores").filter(like="number_pv")[100:].mean()
    # 100 responders give the intercept at least variance / 100; 1,400 draws alone would give variance / 1400.
    assert variance / 100 < means.var() < 2.2 * variance / 100


def test_missing_covariates_drop_nobody(conditioned):
    changes = {name: lambda rows, name=name: rows[name].mask(rows.index % 7 == 0) for name in ("group", "resources")}
    study = conditioned({"conditioning.main": ["group"]}, **changes)
    assert study.export("scores").notna().all().all()
    assert "group=missing" in set(study.export("coefficients")["term"])


def test_all_means_categories_and_declared_variables(conditioned):
    extra = {
        "old_value": lambda rows: rows["resources"] * 2,
        "name": lambda rows: "n" + rows["student"].astype(str),
        "region": "north",
    }
    used = conditioned(**extra).export("models")["variables"][0].split("; ")
    assert set(used) == {"sex", "group", "resources", "question1", "question2", "region", "school"}


def test_a_slope_on_a_variable_outside_the_model_is_flagged_by_name(conditioned):
    study = conditioned({"conditioning.exclude": "question*"})
    assert study.regress("composite ~ question1")["flag"][1] == "not in the conditioning model: question1"
    assert study.estimate("composite", "correlation", other="I(question1)")["flag"][0].endswith("model: question1")
    assert set(study.estimate("composite", by="sex")["flag"]) == {""}


def test_a_few_schools_get_their_own_effects(conditioned):
    assert conditioned(school=lambda rows: rows["school"] % 6).export("models")["school_effects"][0] == "fixed"


def test_a_new_table_redraws_nothing_and_a_new_seed_redraws_everything(conditioned):
    study = conditioned()
    before = study.export("scores")
    assert conditioned({"tables": [{"score": "number"}]}).export("runs")["condition"].nunique() == 1
    assert (conditioned({"seed": 2}).export("scores").filter(like="_pv") != before.filter(like="_pv")).all().all()


def test_subscales_can_each_match_an_existing_score(simulated, conditioned):
    theta = simulated.assessment.theta
    settings = {"calibration": {"parameters": "estimate", "origin": {"match": {"number": "old1", "geometry": "old2"}}}}
    study = conditioned(settings | {"scores": {"old1": "x", "old2": "y"}}, x=400 + 90 * theta[:, 0], y=10 + theta[:, 1])
    for ours, theirs in (("number", "old1"), ("geometry", "old2")):
        for statistic in ("mean", "sd"):
            assert study.estimate(ours, statistic)["estimate"][0] == pytest.approx(
                study.estimate(theirs, statistic)["estimate"][0]
            )


@pytest.mark.parametrize("stage", ["calibration", "conditioning"])
def test_a_fit_that_does_not_converge_publishes_nothing(simulated, tmp_path, stage):
    study = simulated.study({"lake": tmp_path / "lake", f"{stage}.max_passes": 2})
    with pytest.raises(ConvergenceError, match="did not converge in 2 passes"):
        study.run()
    with pytest.raises(InputError, match="no published run"):
        study.export("runs")


def test_independent_samples_are_told_apart(conditioned):
    study = conditioned({"design.independent": "country"}, country=lambda rows: rows["stratum"] % 2)
    assert "country=1" in set(study.export("coefficients")["term"])


@pytest.mark.parametrize(("origin", "unit"), [(6, 1), (500, 100), (0, 0.1)])
def test_given_parameters_may_be_on_any_metric(simulated, conditioned, origin, unit):
    expected = conditioned({"scales": None}).export("scores").filter(like="_pv")
    items = simulated.items.assign(a=simulated.items["a"] / unit, b=origin + unit * simulated.items["b"])
    items[list(items.filter(regex=r"^d\d"))] *= unit
    moved = conditioned({"scales": None, "items": items}).export("scores").filter(like="_pv")
    assert (((moved - origin) / unit - expected).abs() < 1e-6).all().all()


@pytest.mark.parametrize("group", [1, 3])
def test_a_group_that_took_no_item_of_a_subscale_is_withheld(simulated, conditioned, caplog, group):
    items = simulated.items.query("subscale == 'number'")["item"]
    study = conditioned(**{item: lambda rows, item=item: rows[item].mask(rows["group"] == group) for item in items})
    assert "no item of a subscale (group on number)" in caplog.text
    assert "not measured" in study.regress("number ~ group")["flag"][1]
    students, theta = simulated.students, simulated.assessment.theta[:, 0]
    weight = students["weight"] * (students["group"] == group)
    drawn = study.export("scores").filter(like="number_pv").mean(axis=1)
    assert np.average(drawn, weights=weight) == pytest.approx(250 + 50 * np.average(theta, weights=weight), abs=6)
    reason = "no estimate: almost none of these students answered an item of number"
    for score, method in (("number", "pv"), ("composite", "pv"), ("composite", "direct")):
        table = study.estimate(score, by="group", method=method).set_index("group")
        assert table["flag"].to_dict() == dict.fromkeys(table.index, "") | {group: reason}
        assert table["estimate"].isna().tolist() == (table.index == group).tolist()
        assert table["n"][group] == (students["group"] == group).sum()
    gap = study.gap("number", a={"group": group}, b={"group": 2}).iloc[0]
    assert gap["flag"] == f"{reason} (a)" and np.isnan(gap["estimate"]) and gap["estimate_b"] > 0
    assert set(study.estimate("geometry", by="group")["flag"]) == {""}
    assert set(study.estimate("number", by="sex", where={"group": 2})["flag"]) == {""}
    holding = [
        study.estimate("number", by="sex"),
        study.estimate("composite", where={"group": [2, group]}, method="direct"),
        study.gap("number", a={"group": 2}, b="all"),
        study.estimate("number - geometry"),
        study.regress("number ~ sex"),
        study.partition("number", a={"sex": 1}, b={"sex": 2}, over="group"),
    ]
    for table in holding:
        assert table["flag"].str.contains("not measured: a group of group answered no item of number").all()
