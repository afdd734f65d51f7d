"""Linear mixed models against WeMix and lme4 (see record.R), and their weights and errors by hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.multilevel import nested

PEERS = json.loads(Path(__file__).with_name("peers.json").read_text())
FIXED, THREE = "theta ~ x + school_x + unit_x + ", "theta ~ x + (1 | school) + (1 | unit)"
RAW = {"scaling": "none", "columns": {"school": "school_w", "unit": "unit_w"}}
NUMBERS = ["estimate", "se"]


@pytest.fixture(scope="module")
def sample():
    frame = nested(7, units=20, schools=5, students=10, slope_sd=0.25)
    noise = np.random.default_rng(0).normal(0, 0.3, (3, len(frame)))
    frame = frame.assign(**{f"pv{draw}": frame.theta + each for draw, each in enumerate(noise, 1)})
    frame = frame.assign(**{f"value{draw}": frame[f"pv{draw}"] for draw in (1, 2, 3)}, zone=(frame.unit + 1) // 2)
    return frame.assign(
        within=frame.w / frame.school_w, school_within=frame.school_w / frame.unit_w, half=frame.unit % 2
    )


@pytest.fixture(scope="module")
def plain(opened, sample):
    return opened(sample, scores={"score": "pv*"})()


@pytest.fixture(scope="module")
def weighted(opened, sample):
    return opened(sample, {"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"})


def variances_of(peer):
    def name(grp, var1, var2, **_):
        level = grp.replace(".", ":").split(":")[0].lower()
        return f"{level}_covariance:intercept:x" if var2 else f"{level}_variance" + ":x" * (var1 == "x")

    return {name(**row): row["vcov"] for row in peer["variances"]}


def assert_agrees(table, peer, inflation, se_within):
    assert table.estimate[:4].tolist() == pytest.approx(peer["estimate"], abs=2e-5)
    assert dict(zip(table.term[4:], table.estimate[4:], strict=True)) == pytest.approx(variances_of(peer), abs=5e-5)
    assert table.log_likelihood[0] == pytest.approx(peer["log_likelihood"], abs=1e-4)
    assert (table.se[:4] / inflation).tolist() == pytest.approx(peer["se"], rel=se_within)


@pytest.mark.parametrize("peer", PEERS["lme4"], ids=lambda peer: peer["random"])
def test_unweighted_models_match_lme4(plain, peer):
    """The peers' errors invert the coefficients' block of the information alone."""
    table = plain.regress(FIXED + peer["random"])
    assert_agrees(table, peer, 1, se_within=0.06)
    singular = table.flag.str.contains("on the boundary: perfectly correlated")
    assert singular.tolist() == (table.term.str.match("unit_(co)?variance") & ("x | unit" in peer["random"])).tolist()


@pytest.mark.parametrize("peer", PEERS["WeMix"], ids=lambda peer: peer["random"])
def test_weighted_models_match_wemix(weighted, peer):
    """WeMix's small-sample factor is K / (K - 1); ours also counts the predictors of the top level."""
    table = weighted(RAW).regress(FIXED + peer["random"], errors="sandwich")
    clusters, between = (20, 2) if "unit" in peer["random"] else (100, 3)
    assert table.loc[0, ["clusters", "df"]].tolist() == [clusters, clusters - between]
    assert_agrees(table, peer, np.sqrt((clusters - 1) / (clusters - between)), se_within=0.15)


def test_conditional_weights_multiply_up_to_overall_ones(weighted):
    columns = {"student": "within", "school": "school_within", "unit": "unit_w"}
    found = weighted({"scaling": "none", "columns": columns, "conditional": True}).regress(THREE)
    pd.testing.assert_frame_equal(found, weighted(RAW).regress(THREE))


@pytest.mark.parametrize("scaling", ["size", "effective"])
def test_scalings_match_weights_scaled_by_hand(opened, weighted, sample, scaling):
    def scaled(weight, cluster):
        each = weight.groupby(cluster).transform
        return weight * (
            1 / each("mean") if scaling == "size" else each("sum") / (weight**2).groupby(cluster).transform("sum")
        )

    schools = sample.groupby("school").first()
    by_hand = sample.assign(within=scaled(sample.within, sample.school))
    by_hand["school_within"] = sample.school.map(scaled(schools.school_within, schools.unit))
    columns = {"student": "within", "school": "school_within", "unit": "unit_w"}
    expected = opened(by_hand)({"scaling": "none", "columns": columns, "conditional": True}).regress(THREE)
    pd.testing.assert_frame_equal(weighted(RAW | {"scaling": scaling}).regress(THREE), expected)


def test_with_no_level_weights_clusters_take_their_members_mean(opened, weighted, sample):
    means = sample.assign(school_w=sample.groupby("school").w.transform("mean"))
    means["unit_w"] = sample.unit.map(means.groupby("school").first().groupby("unit").school_w.mean())
    pd.testing.assert_frame_equal(weighted().regress(THREE), opened(means, {"weight": "w"})(RAW).regress(THREE))


def test_plausible_values_are_pooled_by_rubins_rules(plain):
    model = " ~ x + (x | school) + (1 | unit)"
    each = [plain.regress(f"value{draw}{model}") for draw in (1, 2, 3)]
    estimates, errors = (np.array([table[name] for table in each]) for name in NUMBERS)
    found = plain.regress(f"score{model}", details=True)
    assert found.estimate.to_numpy() == pytest.approx(estimates.mean(axis=0), abs=1e-6)
    assert found.var_imputation.to_numpy() == pytest.approx(4 / 3 * estimates.var(axis=0, ddof=1), rel=1e-3)
    assert (found.se**2 - found.var_imputation).to_numpy() == pytest.approx((errors**2).mean(axis=0), rel=2e-3)


def test_taylor_errors_are_the_linearised_jackknife(opened, weighted, sample):
    """Each replicate goes a thousandth of the way, by changing the top level's weights."""
    few = sample[sample.zone <= 4].copy()
    for zone in range(1, 5):
        few[f"nudged{zone}"] = few.unit_w * (1 + 1e-3 * (few.zone == zone) * (2 * few.half - 1))
    study = opened(few, {"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"})

    def fitted(top, **options):
        columns = {"student": "within", "school": "school_within", "unit": top}
        return study({"scaling": "none", "columns": columns, "conditional": True}).regress(THREE, **options)

    found = fitted("unit_w", variance="taylor")
    squares = sum((1e3 * (fitted(f"nudged{zone}").estimate - found.estimate)) ** 2 for zone in range(1, 5))
    assert found.se.to_numpy() == pytest.approx(np.sqrt(squares), rel=0.01)


def test_schools_that_were_drawn_within_areas_get_the_areas_errors(opened):
    """In a balanced sample the intercept is the mean, whose jackknife variance is that of the pairs of areas."""
    random, school = np.random.default_rng(0), np.arange(1200) // 10
    area = school // 4
    theta = random.normal(0, 2, 30)[area] + random.normal(size=120)[school] + random.normal(size=1200)
    frame = pd.DataFrame({"school": school, "zone": area // 2, "half": area % 2 + 1, "theta": theta, "w": 1.0})
    frame["id"] = frame.index
    study = opened(frame, {"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half"})()
    means = theta.reshape(15, 2, -1).mean(axis=2)
    by_areas = np.linalg.norm(means[:, 0] - means[:, 1]) / 30
    by_schools = theta.reshape(120, -1).mean(axis=1).std(ddof=1) / np.sqrt(120)
    assert by_areas > 1.2 * by_schools
    assert study.regress("theta ~ 1 + (1 | school)").se[0] == pytest.approx(by_areas, rel=1e-3)
    assert study.regress("theta ~ 1 + (1 | school)", errors="sandwich").se[0] == pytest.approx(by_schools, rel=1e-3)
    # A level above the units takes in what they share.
    assert "clustered by zone" in study.regress("theta ~ 1 + (1 | school) + (1 | zone)").attrs["variance"]


def test_classes_get_their_schools_errors_where_the_schools_are_the_units(opened):
    random, room = np.random.default_rng(0), np.arange(1200) // 10
    theta = random.normal(0, 2, 30)[room // 4] + random.normal(size=120)[room] + random.normal(size=1200)
    frame = pd.DataFrame({"id": range(1200), "school": room // 4, "room": room, "theta": theta, "w": 1.0})
    study = opened(frame, {"method": "jk1", "weight": "w"})()
    by_schools = theta.reshape(30, -1).mean(axis=1).std(ddof=1) / np.sqrt(30)
    assert study.regress("theta ~ 1 + (1 | room)").se[0] == pytest.approx(by_schools, rel=1e-3)


def test_effects_are_the_best_linear_predictions(plain, sample):
    formula = "theta ~ x + (x | school) + (1 | unit)"
    fit, effects = plain.regress(formula).set_index("term").estimate, plain.regress(formula, show="effects")
    assert list(effects.columns) == ["level", "unit", "school", "term", "estimate", "se", "posterior_sd", "n"]
    own, found = sample[sample.unit == 3], effects[effects.unit == 3]
    schools = np.eye(5)[own.school - 11]
    z = np.column_stack(
        [np.ones(len(own)), np.stack([schools, schools * own[["x"]].to_numpy()], axis=2).reshape(-1, 10)]
    )
    both = fit["school_covariance:intercept:x"]
    prior = np.pad(np.kron(np.eye(5), [[fit["school_variance"], both], [both, fit["school_variance:x"]]]), (1, 0))
    prior[0, 0] = fit["unit_variance"]
    gain = prior @ z.T @ np.linalg.inv(z @ prior @ z.T + fit["residual_variance"] * np.eye(len(own)))
    assert found.estimate.to_numpy() == pytest.approx(gain @ (own.theta - fit["intercept"] - fit["x"] * own.x))
    assert found.posterior_sd.to_numpy() == pytest.approx(np.sqrt(np.diag(prior - gain @ z @ prior)))
    assert (found.se / found.posterior_sd).between(1.001, 1.2).all()
    assert found.n.tolist() == [len(own), *np.repeat(schools.sum(axis=0), 2)]


def test_a_slope_far_from_the_origin_is_the_same_model(opened, plain, sample):
    formula = "theta ~ x + (x | school)"
    near, far = (
        plain.regress(formula),
        opened(sample.assign(x=2000 + 10 * sample.x, theta=500 + 100 * sample.theta))().regress(formula),
    )
    assert far.log_likelihood[0] == pytest.approx(near.log_likelihood[0] - len(sample) * np.log(100))
    assert far[NUMBERS].iloc[[1, 3]].to_numpy() == pytest.approx(near[NUMBERS].iloc[[1, 3]].to_numpy() * [[10], [100]])
