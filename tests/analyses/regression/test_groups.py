"""Independent samples, pooling and other designs, against fits made one at a time."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import expit


def linear(x, y, w):
    return np.linalg.lstsq(x * np.sqrt(w)[:, None], y * np.sqrt(w), rcond=None)[0]


def logistic(x, y, w):
    b = np.zeros(x.shape[1])
    for _ in range(8):
        p = expit(x @ b)
        b += np.linalg.solve((x.T * w * p * (1 - p)) @ x, x.T @ (w * ((y >= 55) - p)))
    return b


def median(x, y, w):
    bounds = np.column_stack([-w / 2, w / 2])
    return -linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).eqlin.marginals


def by_hand(frame, fit, weight="w", values=("pv1", "pv2")):
    """The estimate and its error, from a replicate for each zone of each country."""
    x, w = np.column_stack([np.ones(len(frame)), frame.x]), frame[weight].to_numpy()
    zones = frame.groupby(["country", "zone"]).ngroup().to_numpy()
    weights = [w * np.where(zones == zone, 2 * (frame.half == 1), 1) for zone in range(zones.max() + 1)]
    fits = np.array([[fit(x, frame[name].to_numpy(), each) for each in (w, *weights)] for name in values])
    sampling = ((fits[:, 1:] - fits[:, :1]) ** 2).sum(axis=1).mean(axis=0)
    imputation = 1.5 * fits[:, 0].var(axis=0, ddof=1) if values[1:] else 0
    return np.column_stack([fits[:, 0].mean(axis=0), np.sqrt(sampling + imputation)])


def numbers(table):
    return table[["estimate", "se"]].to_numpy()


def test_each_country_and_their_average(countries):
    frame, study = countries
    each = np.array([by_hand(own, linear) for _, own in frame.groupby("country")])
    table = study.regress("score ~ x", by="country")
    assert table["country"].tolist() == list("AABBCC")
    assert numbers(table) == pytest.approx(each.reshape(6, 2))
    average = study.regress("score ~ x", pool="average")
    assert average["estimate"].to_numpy() == pytest.approx(each[..., 0].mean(axis=0))
    assert average["se"].to_numpy() == pytest.approx(np.sqrt((each[..., 1] ** 2).sum(axis=0)) / 3)
    assert average["n"].tolist() == [1800, 1800]


@pytest.mark.parametrize("pool", ["total", "senate"])
def test_pooled_countries_vary_one_at_a_time(countries, pool):
    frame, study = countries
    frame = frame.assign(total=frame.w, senate=frame.w / frame.groupby("country").w.transform("sum"))
    assert numbers(study.regress("score ~ x", pool=pool)) == pytest.approx(by_hand(frame, linear, pool))
    # In a country's replicates the other countries enter to second order.
    expected = by_hand(frame, logistic, pool)
    assert numbers(study.regress("High ~ x", pool=pool)) == pytest.approx(expected, rel=2e-3)
    assert numbers(study.regress("High ~ x", pool=pool, variance="taylor")) == pytest.approx(expected, rel=0.01)


def test_a_jackknife_gives_steady_errors_for_a_quantile_fit(published):
    """100 samples of 40 schools. The errors of exact refits are too large, and vary more."""
    random, school = np.random.default_rng(0), np.arange(100 * 40 * 15) // 15
    x = random.normal(size=len(school))
    y = 0.5 * x + random.normal(0, 0.4, 4000)[school] + random.normal(size=len(school))
    frame = pd.DataFrame({"g": school // 40, "zone": school % 40 // 2, "half": school % 2 + 1, "x": x, "y": y, "w": 1})
    study = published(frame, design={"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"})
    slopes = study.regress("y ~ x", quantile=0.9, by="g").query("term == 'x'")
    # The slope's asymptotic error is sqrt(p (1 - p) / n) over the density at the quantile.
    true_error = np.sqrt(0.09 / 600) / 0.1755 * np.sqrt(1.16)
    assert np.sqrt((slopes.se**2).mean()) == pytest.approx(true_error, rel=0.12)
    assert slopes.se.std() < 0.28 * true_error


@pytest.mark.parametrize(("method", "variance"), [("jk2", "replicate"), ("jk2", "taylor"), ("srs", "replicate")])
def test_a_quantile_of_a_rating_scale_gets_no_error(published, method, variance):
    """Its median is 2 in half of all samples and 3 in the rest, so its error is 0.5. Powell's would be 0.05."""
    school = np.arange(2400) // 20
    score = np.random.default_rng(0).normal(2.5, 1, len(school))
    frame = pd.DataFrame({"g": school // 60, "zone": school % 60 // 2, "half": school % 2 + 1, "w": 1})
    frame = frame.assign(x=frame.index % 2, y=np.where(frame.g, score.round(2), score.round().clip(1, 4)))
    units = {"stratum": "zone", "unit": "half"} if method == "jk2" else {}
    study = published(frame, design={"method": method, "weight": "w", **units})
    table = study.regress("y ~ x", quantile=0.5, by="g", variance=variance).query("term == 'x'")
    assert table.estimate.notna().all() and table.se.isna().tolist() == [True, False]
    assert table.flag.tolist() == ["no standard error: too many students tie at the quantile", ""]


def test_pooled_median_regression_is_linearised_one_country_at_a_time(countries):
    fit = partial(countries[1].regress, "score ~ x", quantile=0.5, pool="senate")
    assert numbers(fit()) == pytest.approx(numbers(fit(variance="taylor")))


def test_pooled_median_regression_is_exact_in_every_replicate(countries, open_countries):
    frame, study = countries[0], open_countries[1](reporting={"errors": "programme"})
    table = study.regress("one ~ x", quantile=0.5, pool="total", where={"g": "p"})
    assert numbers(table) == pytest.approx(by_hand(frame[frame.g == "p"], median, values=["pv1"]), rel=1e-7)


def test_pooled_criterion_scaling_and_average_response_reduce_to_regression(countries):
    study = countries[1]
    dummies = study.regress("one ~ g", pool="total")
    scaled = study.criterion_scaling("one ~ g", pool="total")
    assert numbers(scaled)[0] == pytest.approx(dummies[["r_squared", "r_squared_se"]].to_numpy()[0])
    assert numbers(study.average_response("one ~ g", pool="total")) == pytest.approx(numbers(dummies))


def test_a_census_has_only_imputation_variance(countries, published):
    frame = countries[0]
    table = published(frame, design={"method": "census"}, scores={"score": "pv*"}).regress("score ~ x")
    fits = np.array([np.polyfit(frame.x, frame[name], 1)[::-1] for name in ("pv1", "pv2")])
    assert numbers(table) == pytest.approx(
        np.column_stack([fits.mean(axis=0), np.sqrt(1.5 * fits.var(axis=0, ddof=1))])
    )
    assert table["df"].tolist() == [1, 1]


def test_zones_that_span_jurisdictions_stay_pairs(countries, published):
    frame = countries[0].assign(state=lambda each: each.school % 7, zone=lambda each: each.school // 2)
    design = {"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"}
    plain = published(frame, design=design).regress("pv1 ~ x", variance="taylor")
    states = published(frame, "other", design=design | {"jurisdiction": "state"}).regress("pv1 ~ x", variance="taylor")
    assert numbers(states) == pytest.approx(numbers(plain))
    assert "60 strata and 120 units" in states.attrs["variance"]


@pytest.mark.parametrize(("quantile", "ties"), [(0.5, False), (0.03, False), (0.7, True)])
def test_quantile_regression_over_several_batches_reaches_the_least_loss(published, quantile, ties):
    random = np.random.default_rng(2)
    count = 40_000
    frame = pd.DataFrame({"x": random.integers(0, 4, count), "rare": random.random(count) < 2e-4})
    frame["y"] = frame.x + (1 + frame.x) * random.standard_cauchy(count)
    frame["y"] = frame.y.clip(-3, 6).round() if ties else frame.y
    found = (
        published(frame.assign(rare=frame.rare * 1)).regress("y ~ x + rare", quantile=quantile)["estimate"].to_numpy()
    )
    x = np.column_stack([np.ones(count), frame.x, frame.rare])

    def loss(b):
        residual = frame.y.to_numpy() - x @ b
        return residual @ (quantile - (residual < 0))

    # The loss is convex, so a point that no search can better is the minimum.
    assert loss(found) <= minimize(loss, found + 0.01, method="Nelder-Mead", tol=1e-9).fun + 1e-7
    assert (np.abs(frame.y - x @ found) < 1e-9).sum() >= 3


def test_spark_gives_the_same_fits(countries, open_countries, spark):
    study, other = countries[1], open_countries[1](engine="spark")
    for formula, options in [("score ~ x + g", {"variance": "taylor"}), ("score ~ x", {"quantile": 0.3})]:
        pd.testing.assert_frame_equal(*(each.regress(formula, pool="total", **options) for each in (study, other)))
