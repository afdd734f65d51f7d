"""Contrasts and covariances agree with gaps and with the jackknife by hand, whatever is done to the frame."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from support.by_hand import DESIGN, clustered_sample, jackknifed, mean, percentile, published
from support.studies import command

INFERENCE = ["estimate", "se", "df", "p", "ci_low", "ci_high"]


def assert_alike(one, other, columns=INFERENCE, rtol=1e-6):
    np.testing.assert_allclose(one[columns].to_numpy(float), other[columns].to_numpy(float), rtol=rtol)


def weighted_mean(frame, weight):
    return np.average(frame.score, weights=weight)


@pytest.mark.parametrize(
    "design",
    [
        DESIGN,
        {"method": "brr", "weight": "w", "stratum": "zone", "unit": "half"},
        {"method": "srs", "weight": "w"},
        {"method": "census"},
    ],
    ids=lambda design: design["method"],
)
def test_a_difference_of_rows_is_the_gap_under_every_design(tmp_path, design):
    study = published(tmp_path, clustered_sample(per_school=6), design)
    for statistic, variance in [("mean", "taylor"), ("levels", "replicate"), ("percentile", "replicate")]:
        options = {"score": "score", "statistic": statistic, "variance": variance}
        rows, gap = study.estimate(by="sex", **options), study.gap(a={"sex": 1}, b={"sex": 2}, **options)
        assert_alike(rows.contrast("`sex=1` - `sex=2`"), gap, rtol=1e-4)
        np.testing.assert_allclose(np.diag(rows.vcov()), rows.se**2)
    card = study.estimate(["score", "x"], ["mean", "sd"], by="sex").contrast("`sex=1` - `sex=2`")
    assert_alike(card, study.gap(["score", "x"], ["mean", "sd"], a={"sex": 1}, b={"sex": 2}), ["estimate", "se", "df"])
    fit, gap = study.regress("score ~ sex"), study.gap("score", a={"sex": 2}, b={"sex": 1})
    assert_alike(fit.contrast("sex + 0 * intercept"), fit[1:], ["estimate", "se"])
    own = study.apply(weighted_mean, "score", by="sex").contrast("a - b", a={"sex": 2}, b={"sex": 1})
    assert_alike(own, gap, ["estimate", "se"], 0.15 if design["method"] == "srs" else 1e-6)
    if design["method"] == "srs":
        with pytest.raises(InputError, match="simple random sample has no replicates"):
            fit.contrast("sex - gap", gap=gap)


def test_countries_vary_apart(two_countries):
    _, study = two_countries
    gap = study.gap("score", a={"country": "A"}, b={"country": "B"})
    means, fits = study.estimate("score", by="country"), study.regress("score ~ 1", by="country")
    assert means.vcov().loc["A", "B"] == 0
    for rows in (means, fits, study.apply(weighted_mean, "score", by="country")):
        assert_alike(rows.contrast("A - B"), gap)


def test_a_ratio_is_formed_in_every_replicate(two_countries):
    students, study = two_countries

    def ratio(values, weights):
        return percentile(values, weights, 0.9) / mean(values, weights)

    found = study.estimate("score", ["mean", "percentile"], by="country").contrast("p90 / mean")
    expected = [jackknifed(own, ratio) for _, own in students.groupby("country")]
    np.testing.assert_allclose(found[["estimate", "se"]], expected)
    assert_alike(found.contrast("A - B"), found.contrast("a - b", a=found[:1], b=found[1:]))
    pooled = study.apply(lambda frame, w: ratio(frame.score.to_numpy(), w.to_numpy()), "score", pool="total")
    np.testing.assert_allclose(pooled[["estimate", "se"]], [jackknifed(students, ratio)])


def test_results_of_different_analyses_pair_up(one_country):
    _, study = one_country
    for variance in ("replicate", "taylor"):
        fit = study.regress("score ~ sex", variance=variance)
        gap = study.gap("score", a={"sex": 2}, b={"sex": 1}, variance=variance)
        assert fit.contrast("sex + gap", gap=gap).se[0] == pytest.approx(2 * gap.se[0], rel=1e-4)
    with pytest.raises(InputError, match="different variance methods"):
        fit.contrast("intercept - other", other=study.estimate("score"))


def test_another_studys_result_is_refused(one_country, two_countries):
    ours, theirs = one_country[1].estimate("score"), two_countries[1].estimate("score", pool="total")
    with pytest.raises(InputError, match="not from one run"):
        ours.contrast("mean - theirs", theirs=theirs)


def test_a_filtered_or_sorted_frame_is_right_and_a_changed_one_is_refused(one_country):
    rows = one_country[1].estimate("score", "percentile", by="group")
    whole, covariance = rows.contrast("p90 - p10"), rows.vcov()
    for seed in range(3):
        mixed = rows[rows.group > 1].sample(frac=1, random_state=seed).reset_index(drop=True)
        assert_alike(mixed.set_index("term").contrast("p90 - p10").sort_values("group"), whole[1:])
        names = list(zip(mixed.group, mixed.term, strict=True))
        np.testing.assert_allclose(mixed.vcov(), covariance.loc[names, names])
    relabelled = rows.assign(group=4 - rows.group)
    for changed in (rows.round(1), rows.assign(estimate=rows.estimate / 100), relabelled, rows[:0]):
        with pytest.raises(InputError, match="not as the analysis gave them"):
            changed.contrast("p90 - p10")
    for cut_off in (pd.concat([rows, rows]), pickle.loads(pickle.dumps(rows))):
        with pytest.raises(InputError, match="no replicates"):
            cut_off.vcov()
    assert "no estimate: no such row (p10)" in rows.drop(index=0).contrast("p90 - p10").flag[0]
    assert len(pd.read_parquet(io.BytesIO(rows.to_parquet()))) == len(rows)


def test_withheld_cells_stay_withheld(tmp_path):
    students = clustered_sample(per_school=10)
    students.loc[::30, "group"] = 9
    study = published(tmp_path, students, reporting={"suppress": True})
    rows = study.estimate("score", by="group")
    hidden = rows.estimate.isna().to_numpy()
    assert hidden.sum() == 2
    np.testing.assert_array_equal(rows.vcov().isna(), hidden | hidden[:, None])
    found = rows.contrast([f"`group={code}` + 0" for code in rows.group])
    assert found[hidden][INFERENCE].isna().all(axis=None)
    assert found.flag[hidden].str.contains("suppressed").all()
    average = study.estimate("score", by="group", average=True).iloc[-1]
    assert (average.estimate, average.members) == (pytest.approx(rows.estimate.mean()), 2)
    assert average.flag.startswith("leaves out")
    compared = study.compare("score", by="group", against="average", ranks=True)
    assert compared[hidden][[*INFERENCE, "estimate_a", "rank"]].isna().all(axis=None)
    assert study.crosstab("group", "sex").f.isna().all()
    d = study.gap("score", a={"group": 9}, b={"group": 1}, standardise=True)
    assert d[["estimate", "estimate_a", "sd_a"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p90 - p11", "No row is named 'p11'. Did you mean 'p10'"),
        ("round(p90)", "not smooth"),
        ("p90 > p10", "not smooth"),
        ("1 - 2", "names no row"),
        ("`1` - `2`", "a value of sex and of group"),
        ("p90 - `sex=1`", "must pair up"),
        ("__import__('os')", "no function"),
    ],
)
def test_a_slip_is_refused(one_country, text, message):
    with pytest.raises(InputError, match=message):
        one_country[1].estimate("score", "percentile", by=["sex", "group"]).contrast(text)


def test_what_cannot_be_had_is_flagged(one_country):
    shares = one_country[1].estimate(statistic="percent", by="sex")
    total, undefined = shares.contrast(["`sex=1` + `sex=2`", "log(-`sex=1`)"]).itertuples()
    assert (total.estimate, np.isnan(total.se)) == (pytest.approx(100), True)
    assert total.flag.startswith("no standard error")
    assert undefined.flag == "no estimate: the contrast is not defined here"


def test_the_command_line_and_printing(tmp_path, capsys):
    clustered_sample(per_school=4).to_csv(tmp_path / "students.csv", index=False)
    settings = ["design={method: jk2, weight: w, replicates: 'RW*'}", "scores.score=PV*"]
    words = ["estimate", tmp_path / "students.csv", *(f"--set={each}" for each in settings), "--format=csv"]
    words += ["--score=score", "--score=x", "--statistic=mean,sd"]
    rows = pd.read_csv(io.StringIO(command(capsys, *words)[1]))
    found = pd.read_csv(io.StringIO(command(capsys, *words, "--contrast=mean - 2 * sd")[1]))
    assert list(found.score) == ["score", "x"]
    np.testing.assert_allclose(found.estimate, rows.estimate.to_numpy().reshape(2, 2) @ [1, -2])


def test_print_shows_the_method(one_country):
    rows = one_country[1].estimate("score")
    assert "\nVariance: paired jackknife with 12 replicates" in str(rows)
    assert "Variance" not in str(rows[["estimate"]])


def test_apply_takes_text_and_series_and_survives_a_function_that_edits(two_countries):
    _, study = two_countries

    def by_country(frame, weight):
        frame["score"] *= weight
        weight += 0
        return frame.score.groupby(frame.country).sum() / weight.groupby(frame.country).sum()

    found = study.apply(by_country, ["country", "score"], pool="total")
    assert list(found.term) == ["A", "B"]
    assert_alike(found, study.estimate("score", by="country"), ["estimate", "se"])


def test_apply_says_what_is_wrong_with_a_function(one_country):
    _, study = one_country
    assert "does not vary with the weights" in study.apply(lambda frame, weight: frame.x.mean(), "x").flag[0]
    assert "no finite number" in study.apply(lambda frame, weight: np.inf, "x").flag[0]
    for function in (lambda frame, weight: None, lambda frame, weight: frame, lambda frame, weight: "1"):
        with pytest.raises(InputError, match="must return a number"):
            study.apply(function, "x")


@pytest.mark.slow
@pytest.mark.parametrize("groups", ["level(score)", "ntile(x, 3)", "ntile(score, 2)"])
def test_groups_that_vary_between_values_and_replicates(two_countries, groups):
    _, study = two_countries
    for options in ({"by": ["country", groups]}, {"by": groups, "pool": "senate"}):
        expected = study.estimate("score", **options)
        assert_alike(study.apply(weighted_mean, "score", **options), expected, ["estimate", "se", "df", "n"])
    np.testing.assert_allclose(np.diag(expected.vcov()), expected.se**2)
    table = study.crosstab("sex", groups, by="country")
    assert_alike(table, study.estimate(statistic="percent", by=["country", "sex", groups]), ["estimate", "se"])
    # The test does not care which variable makes the rows.
    assert table.f.unique() == pytest.approx(study.crosstab(groups, "sex", by="country").f.unique())
