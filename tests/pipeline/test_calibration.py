"""Groups, fixed items and standard errors of a calibration."""

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.simulation.assessment import simulate_scores
from scipy.optimize import brentq
from scipy.special import expit
from support.studies import Simulated, plain_study

ON_THETA = {"scales": None, "levels": {}, "tables": []}
TWO_PL = {"subscales": 1, "items": 30, "models": (("2PL", 0.8), ("GPCM", 0.2))}


def two_grades(folder, shared_items):
    """The upper grade is 1.2 higher with SD 0.7; each takes half the items, and some of the other's."""
    simulated, random = Simulated(folder, students=6000, **TWO_PL), np.random.default_rng(2)
    upper = np.arange(6000) >= 3000
    theta = np.where(upper, 1.2, 0) + np.where(upper, 0.7, 1) * random.normal(size=6000)
    scores = simulate_scores(simulated.assessment.items, theta, random).astype(float)
    scores[~upper, 15 + shared_items :] = scores[upper, :15] = np.nan
    simulated.students[list(simulated.items["item"])] = scores
    return simulated, simulated.students.assign(grade=4 + 4 * upper)


def test_common_items_place_the_second_group(tmp_path):
    simulated, students = two_grades(tmp_path, shared_items=8)
    study = simulated.study(ON_THETA | {"calibration.groups": "grade"}, students=students)
    study.run()
    lower, upper = study.export("groups").to_dict("records")
    assert (lower["mean"], lower["sd"]) == (0, 1)
    assert upper["mean"] == pytest.approx(1.2, abs=3 * upper["mean_se"])
    assert upper["sd"] == pytest.approx(0.7, abs=3 * upper["sd_se"])
    assert study.estimate("number", by="grade")["estimate"].tolist() == pytest.approx([0, upper["mean"]], abs=0.03)


def test_groups_with_no_common_item_are_named(tmp_path):
    simulated, students = two_grades(tmp_path, shared_items=0)
    with pytest.raises(InputError, match="links grade=8 to grade=4"):
        simulated.study({"calibration.groups": "grade"}, students=students).calibrate()


@pytest.mark.parametrize(("origin", "unit"), [(2, 1.5), (500, 100)])
def test_fixed_items_set_the_origin_and_unit(tmp_path, origin, unit):
    simulated = Simulated(tmp_path, students=6000, **TWO_PL)
    moved = simulated.items.assign(
        a=lambda t: t["a"] / unit, b=lambda t: origin + unit * t["b"], fixed=np.arange(30) % 3 == 0
    )
    moved[["d1", "d2", "d3"]] *= unit
    study = simulated.study({"calibration": {}}, items=moved)
    study.calibrate()
    theta, weight = simulated.assessment.theta[:, 0], simulated.students["weight"]
    assert study.export("groups")["mean"][0] == pytest.approx(
        origin + unit * np.average(theta, weights=weight), abs=0.04 * unit
    )
    assert study.export("groups")["sd"][0] == pytest.approx(unit * theta.std(), abs=0.04 * unit)
    found = study.export("items")
    assert found["a_se"].isna().tolist() == moved["fixed"].tolist()
    assert ((found["b"] - moved["b"]) / found["b_se"]).abs().max() < 4


def test_a_weight_of_two_is_two_students_but_not_twice_the_information(tmp_path):
    simulated = Simulated(tmp_path, students=2000, **TWO_PL)
    students = simulated.students.assign(weight=1 + simulated.students.index % 2)
    repeated = pd.concat([students, students[1::2].assign(student=lambda rows: -rows["student"])])
    results = []
    for frame, design in ((students, {"weight": "weight"}), (repeated, {})):
        study = simulated.study({"design": {"method": "srs"} | design, "calibration.tolerance": 1e-7}, students=frame)
        study.calibrate()
        results.append(study.export("items"))
    weighted, copied = results
    assert weighted["b"].tolist() == pytest.approx(copied["b"].tolist(), abs=1e-5)
    # Kish's effective size is 3000^2 / 5000 = 1800, against 3000 independent students.
    assert (weighted["b_se"] / copied["b_se"]).mean() == pytest.approx(np.sqrt(3000 / 1800), rel=0.03)


def test_students_with_items_of_their_own_get_the_same_answer_by_sparse_products(tmp_path, monkeypatch):
    simulated, results = Simulated(tmp_path, students=1500, **TWO_PL), []
    for sparse_below in (0, 1):
        monkeypatch.setattr("groupscore.irt.expectation._SPARSE_BELOW", sparse_below)
        simulated.study().calibrate(force=True)
        results.append(simulated.study().export("items"))
    pd.testing.assert_frame_equal(*results, atol=1e-8)


def test_a_subscale_of_one_item_is_refused(tmp_path):
    simulated = Simulated(tmp_path, **TWO_PL)
    items = simulated.items.assign(subscale=["numbr"] + ["number"] * 29)
    with pytest.raises(InputError, match="'numbr' has 1 item"):
        simulated.study(ON_THETA, items=items).calibrate()


def test_the_default_priors_do_not_distort_a_group_that_few_items_link(tmp_path):
    """With no D, slopes lie far above the prior's stated centre. Fixed there, it made this SD a third too large."""
    simulated = Simulated(tmp_path, students=3000, subscales=1, items=132, models=(("3PL", 1),))
    random, later = np.random.default_rng(3), np.arange(3000) >= 1500
    scores = simulate_scores(simulated.assessment.items, random.normal(size=3000), random).astype(float)
    scores[~later, 70:] = scores[later, :62] = np.nan
    simulated.students[list(simulated.items["item"])] = scores
    students, items = simulated.students.assign(form=later), simulated.items[["item", "subscale", "model"]]
    study = simulated.study(ON_THETA | {"calibration.groups": "form"}, students=students, items=items)
    study.calibrate()
    assert study.export("groups")["sd"][1] == pytest.approx(1, abs=0.12)


def test_given_items_that_nobody_met_change_nothing(tmp_path, caplog):
    simulated = Simulated(tmp_path, students=600, strata=12)
    unmet = simulated.items.groupby("model")["item"].last().tolist()
    given = {"calibration": {"parameters": "given"}}
    bank = simulated.study(given | {"students.path": simulated.students.assign(**dict.fromkeys(unmet))}, "bank")
    used = {
        "students.path": simulated.students.drop(columns=unmet),
        "items": simulated.items.query("item not in @unmet"),
    }
    without = simulated.study(given | used)
    bank.run(), without.run()
    assert "Nobody answered item" in caplog.text and len(unmet) == 3
    ours, theirs = (each.export("groups")[["mean", "sd"]].to_numpy() for each in (bank, without))
    assert ours == pytest.approx(theirs, abs=1e-3)
    assert len(bank.export("items")) == 24 and not set(unmet) & set(bank.export("item_fit")["item"])
    for call in (
        lambda study: study.reliability(),
        lambda study: study.fit(),
        lambda study: study.fit("q3"),
        lambda study: study.fit("rosenbaum"),
        lambda study: study.composite(),
    ):
        pd.testing.assert_frame_equal(call(bank), call(without), atol=0.02, rtol=0.02)


def test_fixed_items_that_nobody_met_cannot_place_the_scale(tmp_path):
    simulated = Simulated(tmp_path, students=300, strata=6)
    unmet = simulated.items["item"][:4].tolist()
    keys = {
        "calibration": {"parameters": "estimate"},
        "students.path": simulated.students.assign(**dict.fromkeys(unmet)),
        "items": simulated.items.assign(fixed=simulated.items["item"].isin(unmet)),
    }
    with pytest.raises(InputError, match="'item001': nobody answered this item"):
        simulated.study(keys).run()


@pytest.mark.parametrize("priors", ["3pl", {"difficulty": {"sd": 2}, "guessing": {}}])
def test_identical_groups_get_identical_distributions(tmp_path, priors):
    random = np.random.default_rng(1)
    chance = 0.2 + 0.8 * expit(1.5 * (random.normal(size=(300, 1)) - random.normal(size=30)))
    students = pd.DataFrame(np.tile(random.random(chance.shape) < chance, (4, 1)) * 1).add_prefix("q")
    items = pd.DataFrame({"item": students.columns, "subscale": "t", "model": "3PL", "n_options": 4})
    calibration = {"groups": "copy", "priors": priors, "standard_errors": False}
    # Four copies of one sample would count its chance skew four times.
    keys = {"items": items, "calibration": calibration, "conditioning": {"shape": "normal"}}
    study = plain_study(tmp_path, students.assign(copy=students.index // 300), **keys)
    study.calibrate()
    assert study.export("groups")[["mean", "sd"]].to_numpy() == pytest.approx(np.tile([0, 1], (4, 1)), abs=0.003)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (500, 100)])
def test_given_items_score_a_single_candidate(tmp_path, origin, unit):
    b, answers = np.array([0.5, 1.2, -0.3]), [1, 0, 1]
    items = pd.DataFrame({"item": [*"xyz"], "subscale": "t", "model": "2PL", "a": 1 / unit, "b": origin + unit * b})
    study = plain_study(tmp_path, pd.DataFrame([answers], columns=[*"xyz"]), items=items.assign(D=1))
    study.calibrate()

    def warm(theta):
        p = expit(theta - b)
        return (answers - p).sum() + (p * (1 - p) * (1 - 2 * p)).sum() / (2 * (p * (1 - p)).sum())

    assert study.score("wle")["t"][0] == pytest.approx(origin + unit * brentq(warm, -5, 5), abs=1e-3 * unit)
    [group] = study.export("groups").to_dict("records")
    assert (group["mean"], group["sd"]) == pytest.approx((0, 1) if unit == 1 else (550, 150))
    assert group["flag"].startswith("assumed")
