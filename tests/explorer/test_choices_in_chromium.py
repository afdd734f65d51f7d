"""A reader's choice stays until the reader changes it."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def choose(page, label, option):
    page.get_by_label(label, exact=True).select_option(label=option)
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")


def expect_chosen(page, label, option):
    expect(page.get_by_label(label, exact=True).locator("option:checked")).to_have_text(option)


def held_requests(page, pattern):
    """Each waits until the test lets it go."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_a_gaps_sides_and_the_maps_group_outlast_other_tabs_and_a_reload(small, page):
    small.open(page, "view=gap&by=kind")
    choose(page, "Minus", "Village")
    tab(page, "Map")
    choose(page, "Kind of school", "Town")
    choose(page, "Compare with", "Ohio")
    tab(page, "Table")
    page.reload()
    tab(page, "Gaps")
    expect(page.get_by_role("heading", level=2)).to_contain_text("City minus Village")
    tab(page, "Map")
    expect_chosen(page, "Kind of school", "Town")
    expect_chosen(page, "Compare with", "Ohio")


def test_choosing_one_side_of_a_gap_keeps_the_other_or_swaps_them(small, page):
    small.open(page, "view=gap&by=kind")
    choose(page, "First group", "Village")
    expect(page.get_by_role("heading", level=2)).to_contain_text("Village minus Town")
    choose(page, "First group", "Town")
    expect(page.get_by_role("heading", level=2)).to_contain_text("Town minus Village")


def test_the_percentile_outlasts_a_change_of_score_of_statistic_and_of_variables(on_primer, page):
    on_primer.open(page, "statistic=percentile")
    choose(page, "Show", "90th percentile")
    choose(page, "Score", "Official")
    expect(page.get_by_role("heading", level=2)).to_have_text("90th percentile, official")
    choose(page, "Score", "Composite")
    choose(page, "Statistic", "Achievement levels")
    choose(page, "Show", "Below Basic")
    page.get_by_role("combobox", name="Variables").fill("gender")
    page.keyboard.press("Enter")
    choose(page, "Statistic", "Percentiles")
    expect_chosen(page, "Show", "90th percentile")
    choose(page, "Statistic", "Achievement levels")
    expect_chosen(page, "Show", "Below Basic")
    expect(page.locator(".message")).to_have_count(0)


def test_what_is_compared_stays_until_its_variable_is_removed(small, page):
    small.open(page, "view=gap&by=kind&by=home")
    choose(page, "Gap by", "Kind of school")
    for name in ("Chart", "Gaps"):
        tab(page, name)
    expect_chosen(page, "Gap by", "Kind of school")
    page.get_by_role("button", name="Remove Kind of school").click()
    expect_chosen(page, "Gap by", "Home")
    expect(page.locator(".message")).to_have_count(0)


def test_choices_made_while_replies_are_slow_all_hold_in_whatever_order_those_come(small, page):
    small.open(page, "view=gap&by=kind")
    held = held_requests(page, lambda url: "/?" in url)
    page.get_by_label("Minus").select_option(label="Village")
    page.get_by_role("link", name="Significance").click()
    with page.expect_request(lambda request: "statistic=sd" in request.url):
        page.get_by_label("Statistic").select_option("sd")
    page.wait_for_timeout(100)
    for route in reversed(held):
        route.continue_()
    page.unroute_all()
    expect(page.get_by_role("heading", level=2)).to_have_text("Standard deviation, reading")
    expect(page.locator("nav [aria-current]")).to_have_text("Significance")
    tab(page, "Gaps")
    expect(page.get_by_role("heading", level=2)).to_contain_text("City minus Village: standard deviation")


def test_a_choice_whose_reply_has_not_come_goes_with_a_link_to_start_from(small, page):
    small.open(page)
    page.route(lambda url: "/?" in url, lambda route: None, times=1)
    with page.expect_request(lambda request: "statistic=sd" in request.url):
        page.get_by_label("Statistic").select_option("sd")
    page.get_by_role("link", name="The gap by").click()
    expect(page.get_by_role("heading", level=2)).to_contain_text(": standard deviation")


def test_a_choice_outlasts_a_reply_that_fails(small, page):
    small.open(page, "view=gap&by=kind")
    page.route(lambda url: "/?" in url, lambda route: route.abort(), times=1)
    page.get_by_label("Minus").select_option(label="Village")
    expect(page.locator(".refused")).to_contain_text("Your choices are kept")
    page.reload()
    expect(page.get_by_role("heading", level=2)).to_contain_text("City minus Village")


def test_choices_made_before_the_script_has_come_are_taken_up(small, page):
    held = held_requests(page, "**/explorer.js")
    page.goto(f"{small.server.url}&view=gap&by=kind", wait_until="commit")
    page.get_by_label("Statistic").select_option("sd")
    page.get_by_label("Minus").select_option(label="Village")
    held[0].continue_()
    expect(page.get_by_role("heading", level=2)).to_contain_text("City minus Village: standard deviation")


def test_going_back_gives_the_earlier_choices_in_the_form_too(small, page):
    small.open(page, "by=kind")
    choose(page, "Statistic", "Standard deviation")
    page.go_back()
    expect(page.get_by_role("heading", level=2)).to_have_text("Mean score, reading")
    page.wait_for_load_state()
    expect_chosen(page, "Statistic", "Mean score")
    tab(page, "Table")
    expect(page.get_by_role("heading", level=2)).to_have_text("Mean score, reading")
