"""The report as a reader meets it: on a desktop, on a phone and on paper."""

from dataclasses import replace
from itertools import product

import pandas as pd
import pytest
from groupscore import Study
from groupscore.simulation.cycles import CyclePlan
from playwright.sync_api import expect
from support.cycles import SimulatedTrend
from support.reports import Written, crossed

LONG = "Student classified by the school as {}, in the records of the last year"
# What US Letter and A4 both leave within margins of 16 mm, in pixels.
PRINTED = {"width": 672, "height": 935}


@pytest.fixture(scope="module")
def fullest(tmp_path_factory):
    """Every part that a summary can have, with six variables and long labels."""
    folder, names = tmp_path_factory.mktemp("fullest"), [f"v{each}" for each in range(6)]
    cells = dict.fromkeys(product(["North Carolina", "South Dakota", "West Virginia"], *[[0, 1]] * 6), 4)

    def cycle(gain):
        return {"students": {"path": crossed(cells, ["state", *names], lambda s, *v: gain * len(s) + 20 * sum(v))}}

    labels = {0: "Not classified", 1: "Classified this year"}
    content = {
        "cycles": {"2018": cycle(10), "2021": cycle(11)},
        "design": {"method": "srs", "jurisdiction": "state"},
        "scores": {"reading": "pv*"},
        "variables": {name: {"label": LONG.format(name)[:60], "labels": labels} for name in names},
        "levels": {"reading": {"Basic": 170, "Proficient": 220, "Advanced": 260}},
        "tables": [{"score": "reading", "statistic": "percentile", "by": ["v0"]}],
    }
    (study := Study(content, folder=folder)).run()
    return Written(study, folder).path.as_uri()


def test_the_summary_is_the_first_printed_page_and_no_more(fullest, page):
    page.set_viewport_size(PRINTED)
    page.emulate_media(media="print")
    page.goto(fullest)
    summary = page.locator("#summary")
    assert summary.locator("h3").all_inner_texts() == ["The result", "The change since 2018", "The largest gaps"]
    assert summary.locator("[scope=rowgroup]").count() == 5
    box = summary.bounding_box()
    assert box["y"] + box["height"] < PRINTED["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == PRINTED["width"]


def test_a_phone_shows_the_result_at_once_and_every_panels_population_and_numbers(fullest, page):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(fullest)
    expect(page.locator("#summary .facts dd").first).to_be_in_viewport()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for figure in page.locator(":is(#summary, #results) figure").all():
        expect(figure.locator(".population")).to_contain_text("students")
    percentiles = page.locator("figure", has_text="Percentiles of reading")
    expect(percentiles.get_by_role("columnheader", name="p10")).to_be_visible()
    assert percentiles.locator(".listing td").count() == 10


@pytest.mark.slow
def test_a_wrong_key_leads_to_that_items_curve_in_its_own_cycle(page, tmp_path):
    first = CyclePlan(1500)
    simulated = SimulatedTrend(tmp_path, [first, replace(first, mean=0.2)], 10, models=(("2PL", 1),))
    (path,) = (each for each in tmp_path.rglob("*.parquet") if "2015" in str(each.relative_to(tmp_path)))
    students = pd.read_parquet(path)
    students.assign(item009=1 - students["item009"]).to_parquet(path)
    (study := simulated.study({"quality.enabled": True})).run()
    page.goto(Written(study, tmp_path).path.as_uri())
    page.get_by_role("link", name="These results may be wrong").click()
    page.locator("#attention").get_by_role("link", name="In 2015: 1 item likely to have a wrong key").click()
    curve = page.locator(".card:target")
    expect(curve).to_be_in_viewport()
    assert curve.locator("h4").inner_text() == "item009, in 2015" and "wrong key" in curve.inner_text()
    assert "wrong key" not in page.locator("#items .card", has_text="item009").text_content()
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


@pytest.mark.slow
def test_a_named_item_leads_to_its_curve_though_that_is_folded_away(primer, page, tmp_path):
    page.goto(Written(primer(), tmp_path).path.as_uri())
    link = page.locator("#attention li", has_text="DIF").locator("a.item").last
    link.click()
    expect(page.locator("details .card:target h4")).to_have_text(link.inner_text())
    expect(page.locator(".card:target")).to_be_in_viewport()
