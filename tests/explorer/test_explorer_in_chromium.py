"""The page as a reader uses it."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from groupscore import Study
from playwright.sync_api import expect
from support.explorer import HOSTILE, Client, assert_served
from support.shared import ROOT

NARROW = {"width": 360, "height": 720}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_by_keyboard_alone_from_a_label_to_a_gap_and_its_link(on_primer, page):
    on_primer.open(page, "score=official")
    for _ in range(6):
        page.keyboard.press("Tab")
    expect(page.get_by_role("combobox", name="Variables")).to_be_focused()
    page.keyboard.type("gend")
    expect(page.locator("#list-by li:visible")).to_have_text(["Gender DSEX"])
    page.keyboard.press("Enter")
    expect(page.locator(".subtitle")).to_have_text("By gender")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    # EdSurvey's gap and error on the official plausible values, 1.68 and 0.65, moved and rounded.
    expect(page.locator(".intervals tbody")).to_contain_text("+2 (0.7)")
    expect(page.get_by_role("link", name="Gaps")).to_be_focused()
    expect(page.get_by_role("status")).to_contain_text("Male minus Female")

    shared = page.url
    assert "token" not in shared
    page.context.clear_cookies()
    page.goto(shared)
    page.get_by_label("Token").fill(on_primer.server.token)
    page.keyboard.press("Enter")
    expect(page.locator(".intervals tbody")).to_contain_text("+2 (0.7)")
    assert page.url == shared

    # The results come with the page, before the script that hears a choice.
    page.wait_for_load_state()
    page.get_by_label("First group").select_option("Female")
    expect(page.locator(".intervals tbody")).to_contain_text("\N{MINUS SIGN}2 (0.7)")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert pd.read_csv(download.value.path()).DSEX_label.tolist() == ["Female"]
    page.go_back()
    expect(page.get_by_role("heading", level=2)).to_contain_text("Male minus Female")


def test_labels_stay_text_and_every_tab_fits_a_phone(small, page):
    page.set_viewport_size(NARROW)
    small.open(page, "by=kind&by=sex&view=matrix")
    for tab in ("Chart", "Table", "Gaps", "Map", "Significance"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator("nav [aria-current]")).to_have_text(tab)
        expect(page.locator("section")).to_contain_text(HOSTILE[1])
        assert page.locator("img").count() == 0 and fits(page)
    page.get_by_text("Choose what to show").click()
    page.get_by_role("button", name=f"Remove {HOSTILE[0]}").click()
    expect(page.locator(".subtitle")).to_contain_text("By kind of school")


@pytest.fixture(scope="module")
def fifty_states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fifty") / "example"
    shutil.copytree(ROOT / "conf/fifty-states", folder, ignore=shutil.ignore_patterns("lake"))
    subprocess.run([sys.executable, folder / "simulate.py"], check=True)
    study = Study.load(folder / "study.yaml", {"conditioning.plausible_values": 3})
    study.condition()
    with study.explore(0) as server:
        yield Client(server), study


def test_the_fifty_states_from_the_first_page_to_one_states_gap(fifty_states, page):
    client, study = fifty_states
    client.open(page)
    page.get_by_role("link", name="The gap by poor in each jurisdiction").click()
    expect(page.locator(".intervals tbody tr")).to_have_count(51)
    page.get_by_role("combobox", name="Jurisdictions").fill("texas")
    page.get_by_role("option", name="Texas").click()
    expect(page.locator(".intervals tbody th")).to_have_text(["All jurisdictions together", "Texas"])
    gap = study.gap("composite", a={"poor": 0}, b={"poor": 1}, where={"state": "Texas", "sector": "Public"}).iloc[0]
    served = client.table("view=gap&by=poor&in=43").iloc[0]
    assert abs(served.estimate - gap.estimate) < (gap.se_a + gap.se_b) / 5 + 1
    expect(page.locator(".intervals tbody tr").last).to_contain_text(f"{served.estimate:+.0f} ({served.se:.1f})")
    page.get_by_role("link", name="Map").click()
    expect(page.locator(".map .tile:not(.absent)")).to_have_count(50)
    washington, florida = (page.locator(".tile", has_text=name).bounding_box() for name in ("WA", "FL"))
    assert washington["x"] < florida["x"] and washington["y"] < florida["y"]


def test_cycles_give_a_trend_that_leaves_out_hidden_points(in_cycles, page):
    page.set_viewport_size(NARROW)
    in_cycles[0].open(page, "view=trend")
    expect(page.locator("figure circle")).to_have_count(5 * 3 - 2)
    assert fits(page)
    page.get_by_text("Choose what to show").click()
    page.get_by_label("2015").check()
    expect(page.locator("figure circle")).to_have_count(5 * 2)


@pytest.mark.slow
def test_one_state_is_picked_on_the_map_and_the_others_are_listed_by_their_findings(fifty_states, page):
    client, study = fifty_states
    client.open(page, "view=map")
    page.locator(".tile", has_text="OH").click()
    expect(page.locator(".tile.chosen")).to_contain_text("OH")
    served = client.table("view=map&against=35").set_index("state_label")
    findings = {"higher": "p < 0.05 and estimate > 0", "same": "p >= 0.05", "lower": "p < 0.05 and estimate < 0"}
    for verdict, condition in findings.items():
        listed = page.locator(f"#list-{verdict} a").all_text_contents()
        assert listed and set(listed) == set(served.query(condition).index)
        expect(page.locator(f".tile.{verdict}")).to_have_count(len(listed))
    pairs = study.compare("composite", by="state", where={"sector": "Public"})
    before, after = pairs.query("against == 35"), pairs.query("state == 35")
    assert_served(served, [*before.estimate, *-after.estimate], [*before.se, *after.se])
    page.get_by_role("link", name="Utah").press("Enter")
    expect(page.locator(".against")).to_contain_text("Utah")
    page.locator(".tile.chosen").click()
    expect(page.locator(".against")).to_contain_text("All jurisdictions")


@pytest.mark.slow
def test_no_state_is_withheld_for_public_schools_and_all_students_have_their_total(fifty_states, page):
    fifty_states[0].open(page, "view=table")
    expect(page.locator(".subtitle")).to_contain_text("Sector: Public")
    expect(page.locator("tbody tr")).to_have_count(51)
    expect(page.locator("table")).not_to_contain_text("‡")
    page.get_by_label("Population").select_option(label="All students")
    expect(page.locator("tbody th")).to_have_text(["All jurisdictions together"])
    expect(page.locator(".message")).to_contain_text("published only for the population 'Sector: Public'")


@pytest.mark.slow
@pytest.mark.parametrize("size", [{"width": 1280, "height": 600}, NARROW])
@pytest.mark.parametrize("query", ["view=matrix", "view=table&by=poor", "view=gap&by=poor", "view=map"])
def test_headings_stay_in_sight(fifty_states, page, size, query):
    page.set_viewport_size(size)
    fifty_states[0].open(page, query)
    page.locator(".scroll").evaluate("box => { box.scrollIntoView(); box.scrollTo(1e5, 1e5) }")
    for heading in (page.locator(".scroll thead th").last, page.locator(".scroll tbody tr").last.locator("th").last):
        expect(heading).to_be_in_viewport(ratio=0.9)
    assert fits(page)


@pytest.mark.slow
def test_search_forgives_wording_even_if_its_reply_is_late(on_primer, page):
    on_primer.open(page)
    box = page.get_by_role("combobox", name="Variables")
    box.fill("parents education")
    expect(page.locator("#list-by li:visible").first).to_contain_text("PARED")
    box.fill("zzzz")
    expect(page.locator(".picker .hint")).to_have_text("Nothing matches.")
    page.route("**/variables?*", lambda route: (page.wait_for_timeout(200), route.continue_()))
    box.fill("parents education")
    box.press("Enter")
    expect(page.locator(".subtitle")).to_contain_text("parental education")


@pytest.mark.slow
def test_search_puts_a_groups_name_before_a_match_within_a_word(small_study, page, tmp_path):
    variables = {"sex": {"label": "Ethnicity"}, "kind": {"label": "Place", "labels": {1: "City"}}}
    (study := small_study(tmp_path, variables=variables)).run()
    with study.explore(0) as server:
        Client(server).open(page)
        page.get_by_role("combobox", name="Variables").fill("city")
        expect(page.locator("#list-by li:visible span")).to_have_text(["Place", "Ethnicity"])


@pytest.mark.slow
def test_the_chart_of_percentages_has_every_group(on_primer, primer, page):
    on_primer.open(page, "statistic=percent&by=SDRACEM")
    expected = primer().estimate(statistic="percent", by="SDRACEM")
    expect(page.locator(".intervals [scope=row]")).to_have_text(expected.SDRACEM_label.tolist())
    shown = [float(text) for text in page.locator(".intervals td b").all_text_contents()]
    assert shown == pytest.approx(expected.estimate.tolist(), abs=0.8)
    page.get_by_label("Show", exact=True).select_option(label="Hispanic")
    expect(page.locator(".intervals [scope=row]")).to_have_count(1)


@pytest.mark.slow
def test_a_download_is_of_the_pages_run_or_the_reader_is_told(small_study, students, page, tmp_path):
    def publish(shift):
        students.assign(pv1=students.pv1 + shift).to_parquet(tmp_path / "students.parquet")
        (study := small_study(tmp_path, "students.parquet")).run()
        return study

    with publish(0).explore(0) as server:
        Client(server).open(page, "view=gap&by=kind&b.kind=3")
        run = publish(10).estimate("reading").attrs["run"]
        page.get_by_role("link", name="Download CSV").click()
        expect(page.locator(".message")).to_contain_text("have been replaced")
        expect(page.get_by_role("heading", level=2)).to_contain_text("City minus Village")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert pd.read_csv(download.value.path()).loc[0, ["score", "run"]].tolist() == ["reading", run]


@pytest.mark.slow
def test_a_score_without_levels_is_explained_to_the_reader(on_primer, page):
    on_primer.open(page, "statistic=levels")
    page.get_by_label("Score").select_option("algebra")
    expect(page.locator("#heading")).to_contain_text("Algebra has no achievement levels. Choose another statistic")


@pytest.mark.slow
def test_a_pisa_file_opens_on_its_countries_with_their_average_and_ranks(on_pisa, pisa, page):
    page.set_viewport_size(NARROW)
    on_pisa.open(page)
    expect(page.locator(".intervals [scope=row]")).to_have_text(["Average of 3 countries", "France", "Italy", "Mexico"])
    page.get_by_role("link", name="Rank the countries").click()
    expected = pisa.compare("math", by="CNT", against="average", ranks=True).sort_values("rank")
    ranges = [
        f"{row.rank_best} to {row.rank_worst}" if row.rank_best < row.rank_worst else str(row.rank)
        for row in expected.itertuples()
    ]
    expect(page.locator(".numbers tbody td:nth-of-type(3)")).to_have_text(ranges)
    expect(page.locator("#list-lower a")).to_have_text(["Mexico"])
    assert fits(page)
