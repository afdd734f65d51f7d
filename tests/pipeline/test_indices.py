"""Questionnaire indices against TAM 4, mirt and prcomp, against TIMSS's own scales, and against simulated truth."""

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError, Study
from support.shared import shared
from support.studies import through_csv

CENSUS = {"method": "census"}
COUNTRIES = CENSUS | {"weight": "w", "jurisdiction": "country", "independent": ["country"]}
ITEMS = ["q1", "q2", "q3", "q4", "q5"]
BELONGING = {"items": "q*", "reverse": "q2"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GROUPSCORE_CACHE", str(tmp_path / "cache"))


def opened(students, index, design=CENSUS, **keys):
    return groupscore.open(students, design=design, indices={"scale": index}, **keys)


def scores_of(study):
    return study.export("students")["scale"].to_numpy(float)


def thetas_of(study):
    first = study.export("index_items").iloc[0]
    return (scores_of(study) - first["location"]) / first["scale"]


@pytest.fixture(scope="module")
def science():
    return pd.read_csv(shared("data/classic-irt/science.csv"))


def questionnaire(students=600, seed=1, shift=0.0):
    """Graded answers from 1 to 4, of which q2 is worded the other way. A is thirty times as populous as B or C."""
    rng, country = np.random.default_rng(seed), np.repeat(["A", "B", "C"], students)
    trait = rng.normal(size=len(country)) + np.repeat([0.5, 0, -0.5], students)
    leaning = trait[:, None] + 0.8 * rng.normal(size=(len(country), 5))
    leaning[country == "A", 4] += shift
    answers = pd.DataFrame(np.digitize(leaning, [-1.2, 0, 1.2]) + 1.0, columns=ITEMS)
    answers["q2"] = 5 - answers["q2"]
    weight = np.where(country == "A", 30, 1) * rng.uniform(0.5, 1.5, len(country))
    answers = answers.mask(rng.random(answers.shape) < 0.1)
    return answers.assign(id=np.arange(len(country)), country=country, w=weight, trait=trait)


@pytest.fixture(scope="module")
def students():
    return questionnaire()


def test_the_gpcm_agrees_with_tam_on_items_coded_from_one_and_reversed(science):
    """m <- tam.mml.2pl(science, irtmodel = "GPCM"); m$item_irt; tam.wle(m); IRT.itemfit(m)"""
    as_asked = (science + 1).assign(Work=4 - science["Work"])
    study = opened(as_asked, {"items": list(science), "reverse": "work"})
    items, [whole] = study.export("index_items"), study.export("indices").to_dict("records")
    assert items["codes"].tolist() == ["1|2|3|4", "4|3|2|1", "1|2|3|4", "1|2|3|4"]
    assert items["a"].tolist() == pytest.approx([0.8611, 0.8400, 2.2373, 0.7204], abs=4e-3)
    assert items["b"].tolist() == pytest.approx([-1.5440, -0.3366, -0.7422, -0.7952], abs=2e-3)
    assert items["d1"].tolist() == pytest.approx([1.7334, 1.6991, 1.3410, 2.1127], abs=2e-3)
    assert thetas_of(study)[:6] == pytest.approx([0.5961, 0.0779, -1.2875, -1.2875, 0.8440, 0.8676], abs=2e-3)
    assert study.export("index_fit")["rmsd"].tolist() == pytest.approx([0.0218, 0.0273, 0.0079, 0.0363], abs=3e-4)
    # TAM divides the scores' variance by n - 1.
    assert (whole["alpha"], 1 - (1 - whole["reliability"]) * 391 / 392) == pytest.approx((0.5977, 0.6357), abs=5e-4)
    assert (scores_of(study).mean(), scores_of(study).std()) == pytest.approx((0, 1), abs=1e-9)


def test_the_graded_model_agrees_with_mirt(science):
    """coef(mirt(science, 1, "graded"), IRTpars = TRUE)"""
    items = opened(science, {"items": list(science), "model": "grm"}).export("index_items")
    assert items["a"].tolist() == pytest.approx([1.0407, 1.2258, 2.3005, 1.0938], abs=4e-3)
    assert (items["b"] - items["d3"]).tolist() == pytest.approx([1.4082, 1.8489, 0.8552, 1.5428], abs=3e-3)


def test_groups_weights_and_skipped_answers_agree_with_tam():
    """m <- tam.mml(e, group = 1 + (1:291 > 150), pweights = 1 + 1:291 %% 3), with 101 nodes from -14 to 16."""
    answers, row = pd.read_csv(shared("data/classic-irt/environment.csv")), np.arange(1, 292)
    skipped = answers.mask((row[:, None] + 2 * np.arange(1, 7)) % 7 == 0, 9)
    index = {"items": list(answers), "model": "PCM", "missing": 9, "weights": "population"}
    study = opened(skipped.assign(country=1 + (row > 150), w=1 + row % 3), index, COUNTRIES)
    b = [3.8098, 5.0325, 3.9503, 4.2658, 4.3356, 2.5865]
    assert study.export("index_items")["b"].tolist() == pytest.approx(b, abs=5e-3)
    assert thetas_of(study)[[0, 119, 199, 249, 290]] == pytest.approx(
        [0.0399, 1.3857, 2.1540, 3.9959, 7.9435], abs=6e-3
    )
    # From IRT.expectedCounts(m) and IRT.irfprob(m). IRT.itemfit differs in two ways: it averages over only the
    # categories that a group chose, and weighs the nodes by the whole group and not by those who answered.
    rmsd = [0.0373, 0.0096, 0.0326, 0.0648, 0.0302, 0.0436, 0.0524, 0.0354, 0.0488, 0.1064, 0.0480, 0.0574]
    fit = study.export("index_fit").set_index(["group", "item"])["rmsd"]
    assert [fit[group, item] for group in "12" for item in answers] == pytest.approx(rmsd, abs=3e-4)


def test_timss_school_scales_are_reproduced_from_its_spss_files():
    """TIMSS fits the PCM to all its countries, so two give nearly, and not exactly, its scores."""
    files = [shared(f"data/international/bcg{country}m7.sav") for country in ("irl", "nzl")]
    indices = {
        name: {"items": items, "reverse": items, "model": "PCM", "mean": 10, "sd": 2}
        for name, items in (("discipline", "BCBG16*"), ("emphasis", "BCBG14*"))
    }
    study = groupscore.open(files, indices=indices)
    means = study.estimate("discipline", by="IDCNTRY")["estimate"]
    assert means.mean() == pytest.approx(10)
    schools = study.export("students")
    assert schools["discipline"].corr(schools["BCBGDAS"]) > 0.995
    assert schools["emphasis"].corr(schools["BCBGEAS"]) > 0.995
    assert schools["discipline"].isna().tolist() == schools["BCBGDAS"].isna().tolist()
    assert set(study.export("indices")["index"]) == set(indices)


def test_countries_count_equally_so_misfit_is_laid_at_the_right_door():
    study = opened(questionnaire(shift=1.6), BELONGING, COUNTRIES)
    worst = study.export("index_fit").sort_values("rmsd").iloc[-1]
    assert (worst["item"], worst["group"], worst["flag"]) == ("q5", "A", "misfit")
    assert study.estimate("scale", by="country")["estimate"].mean() == pytest.approx(0, abs=1e-9)


def test_too_few_answers_give_no_score_and_a_country_may_skip_the_index(students):
    asked = students.copy()
    asked.loc[asked["country"] == "A", ITEMS] = np.nan
    study = opened(asked, BELONGING | {"min_answers": 4, "reference": {"country": "C"}, "mean": 10, "sd": 2}, COUNTRIES)
    scores, of_c = scores_of(study), (asked["country"] == "C").to_numpy()
    assert np.isfinite(scores).tolist() == (asked[ITEMS].count(axis=1) >= 4).tolist()
    assert pd.Series(scores).corr(asked["trait"]) > 0.88
    of_c = of_c & np.isfinite(scores)
    assert np.average(scores[of_c], weights=asked["w"][of_c]) == pytest.approx(10)
    assert study.export("indices")["flag"].fillna("").tolist() == ["", "no scores", "", ""]


@pytest.mark.parametrize("model", ["GPCM", "GRM", "PCA"])
def test_exported_parameters_give_other_students_the_same_scale(students, tmp_path, model):
    index = BELONGING | {"model": model}
    first, later = (
        opened(students, index, COUNTRIES, overrides={"students.id": "id"}),
        (students["country"] == "C").to_numpy(),
    )
    first.export("index_items", out=tmp_path / "given.csv")
    assert all(len(through_csv(first, table, tmp_path)) for table in ("indices", "index_items", "index_fit"))
    second = opened(
        students[later], index | {"parameters": tmp_path / "given.csv"}, COUNTRIES, overrides={"students.id": "id"}
    )
    assert scores_of(second) == pytest.approx(scores_of(first)[later], nan_ok=True, abs=1e-6)
    assert not second.export("index_items")["estimated"].any()


def test_words_and_an_unchosen_category_give_the_scores_of_the_codes(students):
    words = {1: "Never", 2: "Rarely", 3: "Often", 4: "Always"}
    typed = students.assign(**{item: students[item].map(words) for item in ITEMS})
    study = opened(typed, BELONGING | {"categories": ["never", "Rarely", "Sometimes", "Often", "Always"]})
    assert scores_of(study) == pytest.approx(scores_of(opened(students, BELONGING)), nan_ok=True)
    assert study.export("index_items")["scores"][0] == "0|1|1|2|3"


LABELS = {1: "Never", 2: "Rarely", 3: "Often", 4: "Always"}


@pytest.mark.parametrize(
    ("index", "skipped", "labels", "message"),
    [
        ({"reverse": []}, None, {}, "q2 runs against q1, q3, q4, q5"),
        ({"reverse": ["q2", "q3"], "model": "equal"}, None, {}, "q3 runs against"),
        ({}, 9, {}, "q1 holds 9, apart from the answers 1 to 4"),
        ({}, 0, {}, "the code 0 of q1 looks like a skipped answer"),
        ({}, 5, {}, "the code 5 of q1 looks like a skipped answer"),
        ({}, -1, {}, "q1 holds -1, apart from"),
        ({}, 0, LABELS, "q1 holds 0, beyond its labelled answers"),
        ({}, 5, LABELS | {5: "Don't know"}, r"q1 holds 5 \(Don't know\)"),
        ({"categories": [1, 2, 3, 4]}, 0, {}, "q1 holds 0, which is not among indices.scale.categories"),
        ({"items": ["q*", "trait"]}, None, {}, "trait must have at most 21 categories"),
        ({"items": ["q1", "q2"]}, None, {}, "too few for the model GPCM"),
        ({"reverse": "q7"}, None, {}, "the index has no item 'q7'"),
        ({"min_answers": 6}, None, {}, "it has only 5 items"),
    ],
)
def test_what_would_give_a_wrong_index_is_refused(students, index, skipped, labels, message):
    asked = students.assign(q1=students["q1"].fillna(np.nan if skipped is None else skipped))
    with pytest.raises(InputError, match=message):
        opened(asked, BELONGING | index, variables={"q1": {"labels": labels}}).estimate("scale")


def test_a_zero_for_a_skipped_page_is_refused(students):
    asked = students.copy()
    asked.loc[::40, ITEMS] = 0
    with pytest.raises(InputError, match="the code 0 of q1, q2, q3, q4, q5 looks like a skipped answer"):
        opened(asked, BELONGING).estimate("scale")


def test_the_principal_component_agrees_with_prcomp(science):
    """p <- prcomp(science, scale. = TRUE); its loadings, and its scores over their SD with divisor n."""
    study = opened(science, {"items": list(science), "model": "PCA"})
    assert study.export("index_items")["loading"].tolist() == pytest.approx(
        [0.64203, 0.61971, 0.768152, 0.669384], 1e-5
    )
    assert scores_of(study)[:3] == pytest.approx([0.684345, 0.125154, -0.847974], abs=1e-5)


def test_one_missing_component_is_drawn_within_its_country_and_two_give_no_score():
    rng, whole = np.random.default_rng(2), questionnaire(students=2000)
    whole["years"] = 12 + 2 * whole["trait"] + 3 * (whole["country"] == "B") + 2 * rng.normal(size=len(whole))
    whole["job"] = 50 + 10 * whole["trait"] + 10 * rng.normal(size=len(whole))
    lacking = whole.assign(years=whole["years"].mask((whole["job"] < 50) & (rng.random(len(whole)) < 0.6)))
    indices = {"home": BELONGING, "scale": {"items": ["home", "years", "job"], "model": "equal"}}
    expected, found = (
        groupscore.open(each, design=COUNTRIES, indices=indices).export("students") for each in (whole, lacking)
    )
    assert found["scale"].isna().tolist() == (found["home"].isna() & found["years"].isna()).tolist()
    moments = [each.groupby("country")["scale"].agg(["mean", "std"]).to_numpy() for each in (expected, found)]
    assert moments[1] == pytest.approx(moments[0], abs=0.025)
    filled = found["years"].isna()
    assert found["scale"][filled].std() == pytest.approx(expected["scale"][filled].std(), rel=0.03)


def test_a_refresh_follows_the_index_and_erasure_covers_it(students, tmp_path):
    students.assign(out=students["id"] % 50 == 0).to_csv(tmp_path / "students.csv", index=False)
    keys = {"name": "s", "lake": tmp_path / "lake", "students": {"path": tmp_path / "students.csv", "id": "id"}}

    def study(**index):
        return Study(keys | {"design": COUNTRIES | {"excluded": {"out": 1}}, "indices": {"scale": BELONGING | index}})

    study().run()
    assert study().run()["status"].tolist() == ["skipped"]
    before, items = study().export("students").set_index("id")["scale"], study().export("index_items")
    with pytest.raises(InputError, match=r"other settings for indices\.scale"):
        study(sd=2).estimate("scale")
    held = study(parameters=tmp_path / "given.csv")
    for moved in (0, 1):
        items.assign(location=items["location"] + moved).to_csv(tmp_path / "given.csv", index=False)
        assert held.run()["status"].tolist() == ["ran"]
    held.erase(["7"])
    held.run()
    after = held.export("students").set_index("id")["scale"]
    assert after.to_numpy() == pytest.approx(before.drop("7").to_numpy() + 1, nan_ok=True, abs=1e-6)
    held.report(out=tmp_path / "report.html")
    assert "Questionnaire indices" in (tmp_path / "report.html").read_text()


def test_cycles_may_not_each_set_a_scale_of_their_own(students, tmp_path):
    cycles = {year: {"students": {"path": students}} for year in ("2018", "2022")}
    study = Study({"lake": tmp_path, "design": CENSUS, "indices": {"scale": BELONGING}, "cycles": cycles})
    with pytest.raises(InputError, match="fitted in both 2018 and 2022"):
        study.run()


def test_a_trend_needs_the_index_on_one_scale(tmp_path):
    earlier = questionnaire(100)
    files = {2018: earlier, 2022: earlier.assign(q1=np.minimum(earlier["q1"] + 1, 4))}

    def trend(index, score="scale", **options):
        return groupscore.open(files, design=CENSUS, indices={"scale": index}).trend(score, **options)

    held = opened(earlier, BELONGING).export("index_items").round(4)
    for index in (BELONGING, BELONGING | {"parameters": held.drop(columns=["location", "scale"])}):
        with pytest.raises(InputError, match="one scale in 2018 and another in 2022"):
            trend(index, "2 * scale")
    assert len(trend(BELONGING, "trait", by="ntile(scale, 2)")) == 2
    before, after = (np.nanmean(scores_of(opened(each, BELONGING | {"parameters": held}))) for each in files.values())
    assert after - before > 0.1
    assert trend(BELONGING | {"parameters": held})["estimate"].item() == pytest.approx(after - before)


def test_an_undeclared_code_among_a_components_values_is_refused(students):
    rows = students.assign(years=np.round(11 + 2 * students["trait"]), job=np.round(50 + 12 * students["trait"]))
    index = {"items": ["years", "job"], "model": "equal"}
    assert np.isfinite(scores_of(opened(rows, index))).all()
    with pytest.raises(InputError, match="years holds 99, far from"):
        scores_of(opened(rows.assign(years=rows["years"].mask(rows["id"] % 20 == 0, 99)), index))
