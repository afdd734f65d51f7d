"""Every family and design against the values that record.R took from R."""

import json
from functools import partial
from pathlib import Path

import pytest
from scipy import stats

PEER = json.loads(Path(__file__).with_name("peer_values.json").read_text())
COMPLETE = {"where": {"complete": 1}}
PLAIN = "y ~ female + C(books) + scsci"
BOOKS = [f"books={level}" for level in range(2, 6)]


def assert_same(table, name, rel=1e-6):
    assert table["estimate"].tolist() == pytest.approx(PEER[name]["estimate"], rel=rel, abs=1e-9)
    assert table["se"].tolist() == pytest.approx(PEER[name]["se"], rel=rel)


def variance(design):
    return COMPLETE | {"variance": "taylor" if design in ("taylor", "many") else "replicate"}


@pytest.mark.parametrize("design", ["replicate", "taylor", "many", "srs"])
def test_linear_and_logistic_with_interactions_and_a_score_as_predictor(austria, design):
    table = austria(design).regress("y ~ female * C(books) + s + female:s", **variance(design))
    assert table["term"].tolist() == [
        "intercept",
        "female",
        *BOOKS,
        "s",
        *(f"female:{each}" for each in BOOKS),
        "female:s",
    ]
    assert_same(table, f"linear-{design}")
    assert_same(austria(design).regress("y >= 550 ~ female + C(books) + s", **variance(design)), f"logistic-{design}")


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("nested", "y ~ 0 + C(books) + C(books):scsci", {}),
        ("functions", "y ~ log(books) + I(scsci^2) + (likesc > 2)", {}),
        ("binary", "female ~ y + books", {"family": "logistic"}),
        ("huber", PLAIN, {"family": "huber"}),
        ("biweight", PLAIN, {"family": "biweight"}),
        ("ridge", PLAIN, {"penalty": 0.3}),
    ],
)
def test_families(austria, name, formula, options):
    assert_same(austria().regress(formula, **COMPLETE, **options), name)


@pytest.mark.parametrize("options", [{"family": "huber"}, {"family": "biweight"}, {"penalty": 0.3}])
def test_taylor_errors_are_the_limit_of_the_jackknife(austria, options):
    expected = austria("nudged").regress(PLAIN, **COMPLETE, **options)
    table = austria().regress(PLAIN, variance="taylor", **COMPLETE, **options)
    assert table["se"].tolist() == pytest.approx(expected["se"], rel=2e-4)


def test_quantile_replicates_are_refitted_under_the_programmes_formulas(austria):
    assert_same(austria("programme").regress("y ~ female + s", quantile=0.25, **COMPLETE), "quantile")


@pytest.mark.parametrize("options", [{}, {"standardise": True}])
def test_a_jackknife_of_a_quantile_fit_is_powells_sandwich(austria, options):
    fit = partial(austria().regress, "y ~ female + s", quantile=0.25, **COMPLETE, **options)
    table = fit()
    assert table["se"].tolist() == pytest.approx(fit(variance="taylor")["se"], rel=0.02 if options else 1e-6)
    assert "replicates linearised" in table.attrs["variance"]


def test_quantile_errors_in_a_simple_sample_are_powells(austria):
    table = austria("unweighted").regress("ASMMAT1 ~ female + ASSSCI1", quantile=0.25, **COMPLETE)
    assert table["se"].tolist() == pytest.approx(PEER["kernel"]["se"], rel=0.02)


def test_commonality(austria):
    formula, groups = f"{PLAIN} + likesc", {"F": "female", "B": "C(books)", "S": "scsci + likesc"}
    table = austria().commonality(formula, groups, **COMPLETE)
    assert table["term"].tolist() == ["F", "B", "S", "F & B", "F & S", "B & S", "F & B & S", "all"]
    assert_same(table, "commonality")
    assert table["percent"][:-1].sum() == pytest.approx(100)
    linearised = austria().commonality(formula, groups, variance="taylor", **COMPLETE)
    assert linearised["se"].tolist() == pytest.approx(
        austria("nudged").commonality(formula, groups, **COMPLETE)["se"], rel=2e-4
    )


def test_criterion_scaling(austria):
    formula = "y ~ books:female + scsci:likesc"
    assert_same(austria().criterion_scaling(formula, **COMPLETE), "criterion")
    linearised = austria().criterion_scaling(formula, variance="taylor", **COMPLETE)
    assert linearised["se"].tolist() == pytest.approx(
        austria("nudged").criterion_scaling(formula, **COMPLETE)["se"], rel=2e-4
    )


@pytest.mark.parametrize(("design", "close"), [("replicate", 1e-9), ("taylor", 1e-5), ("srs", 0.2)])
def test_one_scaled_variable_is_an_analysis_of_variance(austria, design, close):
    scaled = austria(design).criterion_scaling("y ~ books", **variance(design))
    dummies = austria(design).regress("y ~ C(books)", **variance(design))
    assert scaled["estimate"].tolist() == pytest.approx([dummies["r_squared"][0]])
    assert scaled["se"][0] == pytest.approx(dummies["r_squared_se"][0], rel=close)


def test_wald_tests(austria):
    table = austria().wald("ASMMAT1 ~ female + C(books) + scsci", ["books", "female + scsci"], **variance("taylor"))
    assert table["chi_square"].tolist() == pytest.approx([PEER["wald"]["chi_square"], PEER["wald"]["both"]])
    table, single = austria().wald(PLAIN, **COMPLETE), austria().regress(PLAIN, **COMPLETE)
    assert table["term"].tolist() == ["female", "books", "scsci", "female + books + scsci"]
    assert table["df1"].tolist() == [1, 4, 1, 6]
    assert table["p"][0] == pytest.approx(single["p"][1])
    df = single["df"][2:6].mean()
    assert table["chi_square"][1] == pytest.approx(PEER["wald"]["imputed"])
    assert table["p"][1] == pytest.approx(
        stats.f.sf(PEER["wald"]["imputed"] * (df - 3) / (4 * df), 4, df - 3), rel=1e-6, abs=0
    )


def test_the_design_effect_of_an_intercept_is_that_of_the_mean(austria):
    table = austria().regress("ASMMAT1 ~ 1", design_effects=True, **variance("taylor"))
    assert table["deff"][0] == pytest.approx(PEER["deff"])
