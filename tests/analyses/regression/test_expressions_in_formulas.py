"""Expressions, absorbed effects and margins against calculations by hand, mostly on PISA 2018 in Türkiye."""

import groupscore
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.shared import shared

WEIGHTS = ["W_FSTUWT", *(f"W_FSTURWT{number}" for number in range(1, 81))]


@pytest.fixture(scope="module")
def pisa():
    """Every third school, with two plausible values."""
    frame = pd.read_csv(shared("data/international/pisa2018_tur.csv.gz")).dropna(subset="ESCS")
    frame = frame[frame.CNTSCHID % 3 == 0].drop(columns=frame.filter(regex="PV([3-9]|10)").columns)
    design = {"method": "fay", "fay": 0.5, "weight": "W_FSTUWT", "replicates": "W_FSTURWT*", "school": "CNTSCHID"}
    frame = frame.rename(columns={"PV1MATH": "m1", "PV2MATH": "m2", "PV1READ": "r1", "PV2READ": "r2"})
    frame = frame.drop(columns=["PV1SCIE", "PV2SCIE"])
    keys = {"scores": {"math": "m*", "reading": "r*"}, "levels": {"reading": {"Basic": 407.47, "High": 552.89}}}
    return frame, groupscore.open(frame, design=design, **keys)


def assert_by_hand(table, frame, statistic):
    """`statistic(math, reading, weight)` under Fay's method and Rubin's rules."""
    found = np.array([[statistic(*frame[[f"m{m}", f"r{m}", name]].to_numpy().T) for name in WEIGHTS] for m in (1, 2)])
    variance = (((found[:, 1:] - found[:, :1]) ** 2).sum(axis=1) / 20).mean(axis=0) + 1.5 * found[:, 0].var(0, ddof=1)
    assert table["estimate"].tolist() == pytest.approx(found[:, 0].mean(axis=0), rel=1e-5)
    assert table["se"].tolist() == pytest.approx(np.sqrt(variance), rel=1e-4)


def least_squares(y, weight, *columns):
    x = np.column_stack([np.ones(len(y)), *columns])
    return np.linalg.solve(x.T * weight @ x, x.T * weight @ y)


def standardised(values, weight):
    return (values - np.average(values, weights=weight)) / np.sqrt(np.cov(values, aweights=weight, ddof=0))


def test_arithmetic_levels_and_school_means(pisa):
    frame, study = pisa
    totals = frame.assign(product=frame.ESCS * frame.W_FSTUWT).groupby("CNTSCHID")[["product", "W_FSTUWT"]]
    means = totals.transform("sum").eval("product / W_FSTUWT")
    table = study.regress("I(math - reading) ~ I(ESCS / 2) + school_mean(ESCS) + level(reading)")
    assert table["label"].tolist()[-2:] == ["level(reading): Basic", "level(reading): High"]

    def statistic(math, reading, weight):
        levels = (reading >= 407.47) & (reading < 552.89), reading >= 552.89
        return least_squares(math - reading, weight, frame.ESCS / 2, means, *levels)

    assert_by_hand(table, frame, statistic)


def test_quarters_and_standard_scores_are_found_again_in_every_replicate(pisa):
    frame, study = pisa
    escs = frame.ESCS.to_numpy()
    order = np.argsort(escs)

    def statistic(math, reading, weight):
        cuts = escs[order][np.searchsorted(np.cumsum(weight[order]) / weight.sum(), [0.25, 0.5, 0.75], "right")]
        quarter = (escs[:, None] >= cuts).sum(axis=1)
        return least_squares(standardised(math, weight), weight, *(quarter == k for k in (1, 2, 3)))

    assert_by_hand(study.regress("standardise(math) ~ ntile(ESCS, 4)"), frame, statistic)


def test_a_logistic_fit_and_its_margins_follow_the_replicates_standard_scores(pisa):
    frame, study = pisa

    def statistic(math, reading, weight):
        x, slopes = np.column_stack([np.ones(len(math)), standardised(frame.ESCS.to_numpy(), weight)]), np.zeros(2)
        for _ in range(6):
            p = expit(x @ slopes)
            slopes += np.linalg.solve(x.T * (weight * p * (1 - p)) @ x, x.T * weight @ ((math > reading) - p))
        return slopes

    fit = study.regress("math > reading ~ standardise(ESCS)")
    assert_by_hand(fit, frame, statistic)
    # Standardising a predictor changes no prediction.
    plain = study.margins("(math - reading > 0) ~ ESCS", at={"ESCS": 0})
    assert fit.margins(at={"ESCS": 0})["se"].tolist() == pytest.approx(plain["se"], rel=1e-5)


@pytest.mark.parametrize("options", [{"quantile": 0.5}, {"variance": "taylor"}])
def test_what_cannot_follow_the_replicates_is_refused(austria, options):
    with pytest.raises(groupscore.InputError, match="found again in every replicate"):
        austria().regress("y ~ standardise(s)", **options)


def test_a_multilevel_model_takes_an_expression_for_each_plausible_value(pisa):
    halved, plain = (pisa[1].regress(f"math ~ {term} + (1 | CNTSCHID)") for term in ("I(reading / 2)", "reading"))
    assert halved[["estimate", "se"]].iloc[1].tolist() == pytest.approx(2 * plain[["estimate", "se"]].iloc[1], rel=1e-5)


def test_a_spline_puts_its_knots_at_weighted_percentiles(pisa):
    frame, study = pisa
    expected = np.quantile(frame.ESCS, [0.5, 0.95], weights=frame.W_FSTUWT, method="inverted_cdf").round(2)
    assert study.regress("math ~ spline(ESCS, 2)")["term"].tolist()[1:] == [f"spline(ESCS)={k:g}" for k in expected]


def test_knots_do_not_show_the_percentiles_of_a_suppressed_group():
    frame = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60) % 7, "g": np.arange(60) % 2})
    study = groupscore.open(frame, design={"method": "srs"}, reporting={"suppress": True, "min_students": 40})
    assert study.regress("y ~ spline(x, 2)", by="g")["flag"].str.startswith("suppressed").all()
    with pytest.raises(groupscore.InputError, match="percentiles that are suppressed: fewer than 40 students"):
        study.regress("y ~ spline(x, 2)", where="x < 12")


def test_an_average_of_some_countries_has_the_knots_of_all(countries):
    table = countries[1].regress("score ~ spline(x, 2)", by="country", members=["A", "B"])
    own = table.pivot(index="term", columns="country", values="estimate")
    assert len(own) == 3 and own["average"].tolist() == pytest.approx((own["A"] + own["B"]) / 2)


def test_groups_as_their_numbers_and_a_number_before_its_comparison(pisa):
    frame, study = pisa
    escs = frame.ESCS.to_numpy()
    assert_by_hand(
        study.regress("math ~ I(cut(ESCS, -2, -1)) + (0.5 < ESCS)"),
        frame,
        lambda math, _, weight: least_squares(math, weight, 1 + np.digitize(escs, [-2, -1]), escs > 0.5),
    )


@pytest.mark.parametrize("terms", ["(reading - ESCS)", "ESCS - school_mean(ESCS)", "(ESCS - 1)", "(ESCS - 2)"])
def test_a_minus_that_was_meant_as_arithmetic_is_refused(pisa, terms):
    with pytest.raises(groupscore.InputError, match=r"For arithmetic, write I\(x - y\)"):
        pisa[1].regress(f"math ~ {terms}")


def test_absorbed_schools_and_saturated_margins_in_pooled_countries(countries):
    study = countries[1]
    absorbed = study.regress("score ~ x + g", absorb="school", pool="senate")
    dummies = study.regress("score ~ x + g + C(school)", pool="senate")
    assert absorbed["estimate"].tolist() == pytest.approx(dummies["estimate"][1:4])
    assert absorbed["se"].tolist() == pytest.approx(dummies["se"][1:4])
    margins = study.margins("score ~ g", at={"g": list("pqr")}, pool="total")
    means = study.estimate("score", by="g", pool="total")
    assert margins["estimate"].tolist() == pytest.approx(means["estimate"])
    assert margins["se"].tolist() == pytest.approx(means["se"])


def test_a_margin_for_a_category_that_nobody_in_the_fit_has_is_withheld(countries):
    table = countries[1].margins("score ~ g + x", where={"country": "A", "g": ["p", "q"]})
    assert table.set_index("term")["estimate"].isna().to_dict() == {
        "predicted_mean": False,
        "g=q": False,
        "g=r": True,
        "x": False,
    }


def test_a_level_that_replicates_empty_costs_only_its_thresholds(published):
    random, place = np.random.default_rng(3), np.arange(600)
    frame = pd.DataFrame({"x": random.normal(size=600), "zone": place // 30, "half": place % 2})
    frame["y"] = np.where(place == 0, 3, np.array([1, 2, 4])[np.digitize(frame.x + random.logistic(size=600), [-1, 1])])
    study = published(frame.assign(w=1.0), design={"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"})
    table, without = (study.regress("y ~ x", family="ordinal", where=where) for where in ({}, {"y": [1, 2, 4]}))
    assert table["se"][0] == pytest.approx(without["se"][0], rel=0.05)


def test_interactions_have_full_labels_and_coefficients_can_be_contrasted(published):
    frame = pd.DataFrame({"y": np.arange(40.0) ** 2, "sex": [1, 2] * 20, "x": np.arange(40.0)})
    variables = {"sex": {"label": "Gender", "labels": {1: "Boy", 2: "Girl"}}, "x": {"label": "Age"}}
    fit = published(frame, design={"method": "srs"}, variables=variables).regress("y ~ sex * x")
    assert fit["label"].tolist() == ["Intercept", "Gender: Girl", "Age", "Gender: Girl \u00d7 Age"]
    assert np.sqrt(np.diag(fit.vcov())) == pytest.approx(fit["se"])


def test_margins_and_decompositions_withhold_small_groups(published):
    random = np.random.default_rng(8)
    frame = pd.DataFrame({"y": random.normal(size=400), "x": random.normal(size=400), "sex": [1, 2] * 200})
    frame["club"] = np.where(np.arange(400) < 10, "chess", "any")
    study = published(frame, design={"method": "srs"}, reporting={"suppress": True, "min_students": 30})
    assert study.margins("y ~ x", over="club")["estimate"].isna().tolist() == [False, False, True, True]
    assert study.margins("y ~ club", at={"club": ["any", "chess"]})["estimate"].isna().tolist() == [False, True]
    assert study.oaxaca("y ~ x", "club")["estimate"].isna().all()
    by_sex = study.oaxaca("y ~ x + club", "sex")
    assert by_sex["estimate"].isna().tolist() == (by_sex["term"] == "club").tolist()
