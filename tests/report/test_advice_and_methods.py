"""Advice and methods follow the study."""

import json
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from groupscore.report.parts import Item, Section
from groupscore.report.sections.drift import add_drift
from groupscore.report.sections.item_flags import remedy
from groupscore.study.sections.measurement import Calibration
from support.reports import Written, scored
from support.shared import ROOT
from support.studies import Simulated, plain_study

TRIM = {"trim": {"cap": 900}}
BASE = {"base": {"probability": "chance"}}


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"design": {"method": "srs", "weight": "weight"}}, "The weights came with the data"),
        ({"weighting": [BASE]}, "A `trim` step would lessen it"),
        ({"weighting": [BASE, TRIM]}, "The study trims already: a lower cap"),
    ],
)
def test_uneven_weights_get_advice_that_fits_the_weighting(tmp_path, keys, advice):
    weight = np.r_[[1000] * 10, [1] * 190]
    students = pd.DataFrame({"weight": weight, "chance": 1 / weight, "pv1": np.arange(200.0)})
    (detail,) = Written(scored(tmp_path, students, **keys), tmp_path).findings["detail"]
    assert advice in detail and ("`trim` step" in detail) == (TRIM not in keys.get("weighting", []))


@pytest.mark.parametrize(
    ("flag", "row", "calibration", "advice"),
    [
        ("likely wrong key", {"given": json.dumps({"key": "B"})}, {}, "Correct the `key`"),
        ("likely wrong key", {"given": "{}"}, {}, "came already scored"),
        ("likely wrong key: able students choose C", {"item": "M35", "given": "{}"}, {}, "choose C on M35."),
        ("misfit", {"estimated": False, "model": "2PL"}, {}, "Consider freeing"),
        ("misfit", {"estimated": True, "model": "Rasch"}, {}, "a model with more parameters"),
        ("misfit", {"estimated": True, "model": "3PL"}, {}, "consider dropping"),
        ("misfit (FIN)", {}, {"groups": "country"}, "`calibration.unique` would"),
        ("misfit (FIN)", {}, {"groups": "country", "unique": {"rmsd": 0.1}}, "remains beside the unique items"),
    ],
)
def test_an_items_advice_fits_how_it_was_scored_and_calibrated(flag, row, calibration, advice):
    subject = SimpleNamespace(settings=SimpleNamespace(calibration=Calibration(**calibration), waves={}))
    assert advice in remedy(subject, re.split(r":| \(", flag)[0], [row | {"flags": [flag]}])


def test_drift_is_put_down_to_a_wrong_key_in_either_cycle():
    row = {"item": "M15", "cycle": "2024", "cycles": "2024", "split": True, "flag": "", "drift": 0.3, "p": 0.0}
    add_drift(section := Section("trend", "Trend"), [row], "cycle", [Item("2022", "m15"), Item("2022", "M35")])
    assert section.findings[0].detail.endswith("wrong key first, since it looks like drift: m15 in 2022.")


def test_the_methods_name_no_file_and_no_student(tmp_path):
    pd.DataFrame({"id": [f"pupil{each}" for each in range(80)], "pv1": np.arange(80.0)}).to_csv(tmp_path / "roll.csv")
    students = {"path": "roll.csv", "id": "id", "where": {"id": [f"pupil{each}" for each in range(60)]}}
    (study := plain_study(tmp_path, students, scores={"reading": "pv*"})).run()
    report = Written(study, tmp_path)
    assert "The results rest on 60 students" in report.text("methods") and "design.method srs" in report.text("methods")
    assert not any(each in report.page for each in ("pupil", "roll.csv", str(tmp_path)))


@pytest.mark.slow
def test_the_methods_are_the_runs_and_not_those_of_a_study_that_changed_since(tmp_path):
    simulated = Simulated(tmp_path, subscales=1, models=(("2PL", 1),))
    keys = {"conditioning.plausible_values": 3, "conditioning.shape": "normal", "conditioning.main": ["sex"]}
    keys |= {"quality.enabled": False, "calibration.parameters": "estimate", "scoring.omitted": "wrong"}
    simulated.study(keys).run()
    text = Written(simulated.study(keys), tmp_path).text("methods")
    told = [
        "24 items (24 2PL) on 1 subscale",
        "were estimated",
        "count as wrong",
        "residuals are normal",
        "3 plausible",
    ]
    assert all(each in text for each in [*told, "main effects are sex.", "conditioning.shape normal"])
    later = keys | {
        "conditioning.plausible_values": 7,
        "conditioning.shape": "learnt",
        "conditioning.main": ["resources"],
    }
    text = Written(simulated.study(later), tmp_path).text("methods")
    assert all(each in text for each in [*told, "conditioning.main the run had another value"])
    assert "resources" not in text and "learnt" not in text


@pytest.mark.slow
def test_an_index_lists_its_items_and_its_method(tmp_path):
    random = np.random.default_rng(0)
    trait = random.normal(size=(600, 1)) * [-1, 1, 1, 1, 1, 1]
    students = pd.DataFrame(np.digitize(trait + random.normal(size=(600, 6)), [-1, 0, 1]), columns=range(1, 7))
    indices = {"liking": {"items": "q*", "model": "equal", "reverse": "q1"}}
    (study := plain_study(tmp_path, students.add_prefix("q"), indices=indices)).run()
    report = Written(study, tmp_path)
    for row in study.export("index_items").itertuples():
        assert re.search(f"liking {row.item} [^q]*{abs(row.item_rest):.2f}", report.text("indices"))
    assert "liking weighs its standardised items equally" in report.text("methods")


@pytest.mark.slow
def test_a_field_test_items_wrong_key_leads_to_its_curve(tmp_path):
    simulate = runpy.run_path(str(ROOT / "conf/state/simulate.py"))
    simulate["write"](tmp_path, 3000)
    (study := Study.load(tmp_path / "study.yaml")).run()
    page = Written(study, tmp_path).page
    (anchor,) = re.findall('<a href="#([^"]*)">1 field-test item likely to have a wrong key', page)
    assert f'id="{anchor}"><h4>{simulate["MISKEYED"]}</h4>' in page
