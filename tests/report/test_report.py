"""The report of each kind of study."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from groupscore import GateError, InputError
from groupscore.charts.choice import chart_of
from groupscore.report.sections import dif
from groupscore.report.sections.items import MOST_CURVES
from groupscore.simulation.cycles import CyclePlan
from support.cycles import SimulatedTrend
from support.reports import Written, printed, supplied
from support.studies import Simulated, command, plain_study

MARKUP = '<script>alert(1)</script><img src="x">{{ 7 * 7 }}'
MEASUREMENT = ["items", "information", "convergence", "conditioning", "dif"]
SECTIONS = ["summary", "attention", "results", "sample", *MEASUREMENT, "methods", "run"]
GIVEN = {"calibration": {"parameters": "given"}, "conditioning.plausible_values": 3}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    simulated = Simulated(tmp_path_factory.mktemp("healthy"), jurisdictions=3, strata=10)
    keys = GIVEN | {"variables.sex.labels": {1: MARKUP, 2: "Male"}, "name": MARKUP}
    simulated.study(keys).run()
    return lambda more=None, **options: simulated.study(keys | (more or {}), **options)


def test_a_healthy_run_has_every_section_and_no_finding(healthy, tmp_path):
    report = Written(healthy(), tmp_path)
    assert report.sections == SECTIONS and report.findings.empty
    assert "Nothing needs attention" in report.text("attention") and "Not checked" not in report.page
    gap = healthy().gap("composite", a={"sex": 1}, b={"sex": 2}, where={"state": 2}).iloc[0]
    assert f"state 2 {round(gap.estimate_a) - round(gap.estimate_b)} ({gap.se:.1f})".replace(
        "-", "\N{MINUS SIGN}"
    ) in report.text("results")
    weights = healthy().export("weights")["weight"][:500]
    assert f"state 1 500 20 {weights.sum():,.0f} {500 * (weights**2).sum() / weights.sum() ** 2:.2f}" in report.text(
        "sample"
    )
    assert "Mean score" not in report.text("information"), "The calibration's mean is not the reported one."
    assert "weighted, about" in report.text("results") and "Mantel-Haenszel" in report.text("methods")
    assert report.page.count('class="card"') == 24 and "The way to convergence" in report.text("convergence")
    assert "Models 3 one for each state" in report.text("conditioning")


def test_it_opens_with_no_request_and_its_labels_stay_text(healthy, page, tmp_path):
    address, requests = Written(healthy(), tmp_path).path.as_uri(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(address)
    assert requests == [address] and page.locator("script, img, iframe").count() == 0
    assert page.inner_text("h1") == MARKUP and page.get_by_role("rowheader", name=MARKUP, exact=True).count()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_spark_writes_the_same_report(healthy, spark, tmp_path):
    """With no reporting groups there are no gaps, whose passes other tests compare."""
    keys = {"tables": [], "conditioning.main": ["resources"]}
    assert Written(healthy(keys, spark=spark), tmp_path).page == Written(healthy(keys), tmp_path).page


def test_the_primer(primer, tmp_path):
    """NCES's own plausible values give 275.89 with an error of 0.81."""
    report = Written(primer(), tmp_path)
    assert "official 276 (0.8)" in report.text("results") and "Schools 680" in report.text("sample")
    assert "Variance: paired jackknife with 62 replicates; 20 plausible values" in report.text("methods")
    gap = primer().gap("composite", a={"IEP": "No"}, b={"IEP": "Yes"}).iloc[0]
    assert "The largest gap in composite is by Student classified as having a disability" in report.text("summary")
    assert f"Yes ({gap.estimate_b:.0f}) {printed(gap)}" in report.text("summary")
    assert set(report.findings["urgency"]) == {"review"} and report.page.count('class="card"') == 143


def test_faults_come_first_by_urgency_and_lead_to_their_sections(tmp_path):
    simulated = Simulated(tmp_path, subscales=1, models=(("2PL", 1),))
    students, random = simulated.students, np.random.default_rng(1)
    students["item001"] = 1 - students["item001"]
    students.loc[(students["sex"] == 2) & (random.random(len(students)) < 0.6), "item002"] *= 0
    students["club"] = (simulated.assessment.theta[:, 0] > 0).astype(int)
    keys = GIVEN | {"conditioning.components": "none", "tables": [{"score": "composite", "by": ["club"]}]}
    simulated.study(keys, students=students).run()
    report = Written(simulated.study(keys | {"seed": 9}, students=students), tmp_path)
    found = dict(zip(report.findings["finding"], report.findings["detail"], strict=True))
    assert report.findings["urgency"].tolist() == ["act"] + ["review"] * (len(found) - 1)
    assert found["1 item likely to have a wrong key"].startswith("item001")
    assert "item002" in next(detail for finding, detail in found.items() if "DIF" in finding)
    assert "Add club to `conditioning.main`" in found["The conditioning model biases 2 estimates"]
    assert "too low" not in report.text("results")
    assert "seed" in found["The study has changed since this run"]
    assert '<a href="#curve-1">1 item likely' in report.page and 'id="curve-1"><h4>item001' in report.page
    assert "These results may be wrong or incomplete: 1 finding needs action" in report.text("summary")


def test_supplied_values_need_no_items_and_no_tables(tmp_path):
    report = Written(supplied(tmp_path, [40, 60]), tmp_path)
    assert report.sections == [name for name in SECTIONS if name not in MEASUREMENT] and report.findings.empty
    assert all(
        each in report.text("results") for each in ("reading 172 ", "G1 112 (", "G2 212 (", "\N{MINUS SIGN}100 (")
    )


def test_a_small_group_is_withheld_even_if_the_study_shows_it_and_cannot_be_worked_out(tmp_path):
    tables = [{"score": "reading", "by": ["group"]}, {"statistic": "percent", "by": ["words"]}]
    study = supplied(tmp_path, [2, 40, 60, 80], tables=tables)
    assert study.export("estimates")["estimate"][0] == 112
    shown = Written(study, tmp_path).text("results")
    assert "G1 suppressed: fewer than 30 students G2 suppressed: it would reveal a small group G3 312 (" in shown
    assert not re.search(r"[12]12 \(|[123]00 \(|mine", shown)


def test_a_table_with_an_expression_is_protected_like_any_other(tmp_path):
    tables = [
        {"score": "reading / 2", "by": ["cut(group, 2, 3, 4)"]},
        {"score": "reading", "where": "group * 2 > 3"},
        {"score": "reading", "by": ["reading > 300"]},
    ]
    report = Written(supplied(tmp_path, [2, 40, 60, 80], tables=tables, variables={}), tmp_path)
    shown = report.text("results")
    assert re.search(r"suppressed: fewer than 30 students .* it would reveal a small group .* 156 \(.* 206 \(", shown)
    assert not re.search(r" (56|106) \(", shown)
    assert re.findall(r"Table \d is left out", shown) == ["Table 3 is left out"]


def test_the_percentage_of_a_small_group_is_withheld_whatever_the_minimum(tmp_path):
    tables = [{"statistic": "percent", "by": ["group"]}]
    study = supplied(tmp_path, [2, 38, 60, 100], tables=tables, reporting={"min_students": 1})
    shown = Written(study, tmp_path).text("results")
    assert re.search(r"G1 suppressed: [a-z ]* G2 suppressed: [a-z ]* G3 30 .* G4 50 ", shown)


def test_a_state_that_covers_for_one_of_few_schools_is_withheld_in_finer_tables_too(tmp_path):
    """State 1 has students enough but two schools. State 2 is the smallest of the others, but not in either sex."""
    sizes = {(1, 1): 40, (1, 2): 40, (2, 1): 50, (2, 2): 50, (3, 1): 40, (3, 2): 99, (4, 1): 99, (4, 2): 40}
    students = pd.DataFrame([cell for cell, size in sizes.items() for _ in range(size)], columns=["state", "sex"])
    students["school"] = 10 * students.state + students.index % np.where(students.state == 1, 2, 5)
    students["pv1"] = 100.0 * students.state + 11 + students.index % 2 * 2
    keys = {
        "design": {"method": "srs", "school": "school"},
        "reporting": {"min_schools": 5},
        "tables": [{"score": "reading", "by": by} for by in (["state"], ["state", "sex"])],
    }
    (study := plain_study(tmp_path, students, scores={"reading": "pv*"}, **keys)).run()
    shown = Written(study, tmp_path).text("results")
    assert "312 (" in shown and len(re.findall(r"[12]12 \(", shown)) <= 1


def test_independent_samples_get_no_overall_mean(tmp_path):
    report = Written(supplied(tmp_path, [40, 60, 4], design={"method": "srs", "independent": ["group"]}), tmp_path)
    assert "G1 112 (" in report.text("results") and "G3 suppressed" in report.text("results")
    assert "Standard deviation" not in report.text("results") and "G3 ‡" in report.text("sample")
    assert "G1 ‡" in report.text("sample"), "The total would give G3's count."


def test_a_state_whose_model_failed_is_named_and_keeps_its_row(tmp_path):
    simulated = Simulated(tmp_path, students=600, jurisdictions=3, strata=4, subscales=1)
    simulated.students.loc[simulated.students["state"] == 3, simulated.items["item"]] = np.nan
    keys = GIVEN | {"quality.enabled": False, "gates.every_model": False, "conditioning.components": "none"}
    study = simulated.study(keys, students=simulated.students)
    study.run()
    report = Written(study, tmp_path)
    assert report.findings.iloc[0].tolist()[:3] == ["act", "Conditioning", "1 model has no plausible values"]
    assert "state 3" in report.findings["detail"][0] and "state 3 no estimate" in report.text("results")


def test_a_refused_run_is_the_first_thing_said(tmp_path):
    supplied(tmp_path, [40, 60], name="s")
    with pytest.raises(GateError):
        supplied(tmp_path, [40, 40], name="s", gates={"min_students": 90})
    study = plain_study(
        tmp_path, "gone.csv", name="s", scores={"reading": "pv*"}, variables={"group": {"labels": {1: "G1", 2: "G2"}}}
    )
    assert Written(study, tmp_path).findings["finding"].tolist() == ["A newer run was refused"]


def test_a_large_pool_stays_small_and_what_was_not_checked_is_said(tmp_path):
    simulated = Simulated(tmp_path, students=400, strata=8, items=600, blocks=4, subscales=1, models=(("2PL", 1),))
    study = simulated.study(GIVEN | {"quality.enabled": False})
    study.calibrate()
    report = Written(study, tmp_path)
    assert report.page.count('class="card"') == MOST_CURVES and len(report.page) < 400_000
    assert report.findings["finding"].tolist() == ["The run stopped before drawing plausible values"]
    assert "Not checked: the keys; item fit; DIF" in report.text("attention")


def test_cycles_add_the_trend_and_the_items_that_drift(tmp_path):
    first = CyclePlan(1500)
    study = SimulatedTrend(tmp_path, [first, replace(first, mean=0.3, drift={8: 1.2})], 10).study()
    study.run()
    report, change = Written(study, tmp_path), study.trend("composite").iloc[0]
    assert f"2015 to 2018 {round(change.estimate_a) - round(change.estimate_b)} ({change.se:.1f})*" in report.text(
        "trend"
    )
    assert report.findings["detail"].str.startswith("item009 (2018)").sum() == 1
    assert re.search(r"last round's passes\. groupscore run counts them all: \d\d", report.text("convergence"))
    frame = study.trend("composite", a={"sex": 1}, b={"sex": 2})
    chart = chart_of(dict(frame.items()), frame.attrs["asked"])
    assert chart.title.endswith("Female \N{MINUS SIGN} Male") and chart.panels[0].series[0].low is None
    assert ", 2015</h1>" in Written(study.cycle(2015), tmp_path).page


def test_bad_requests_are_refused_and_leave_the_old_report(capsys, tmp_path):
    (tmp_path / "study.yaml").write_text("students: absent.csv\ndesign: {method: srs}")
    (old := tmp_path / "report.html").write_text("old")
    for out, reason in ((old, "no published run"), ("study.yaml", "End it in .html"), ("a/b.html", "Check the folder")):
        code, _, message = command(capsys, "report", tmp_path / "study.yaml", "--out", tmp_path / out)
        assert code == 2 and reason in message
    assert old.read_text() == "old"
    study = supplied(tmp_path, [40], name="one", lake="lake")
    cycles = {
        "name": "one",
        "lake": study.settings.lake,
        "design": {"method": "srs"},
        "cycles": {1: {"students": "a.csv"}},
    }
    with pytest.raises(InputError, match="other cycles"):
        type(study)(cycles, folder=tmp_path).report(old)


def test_the_table_of_dif_comparisons_names_a_variable_in_its_first_row():
    subject = SimpleNamespace(published=SimpleNamespace(known=lambda name: None), label=lambda name, code: code)
    pairs = [("race", "b"), ("race", "c"), ("race", "d"), ("sex", "f")]
    tested = [{"variable": name, "focal": focal, "reference": "a", "category": "A"} for name, focal in pairs]
    assert [row[:2] for row in dif._counts(subject, tested).rows] == [["race", "b"], ["", "c"], ["", "d"], ["sex", "f"]]
