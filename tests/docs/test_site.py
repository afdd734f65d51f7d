"""The manual builds with no warning, and works in a browser with no other host."""

import functools
import re
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support.pages import read
from support.shared import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    assert "python -m tools.site site\n" in read(ROOT / "Makefile")
    folder = tmp_path_factory.mktemp("site")
    built = subprocess.run([sys.executable, "-m", "tools.site", folder], cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_search_finds_a_page(page, site):
    page.goto(site)
    page.get_by_placeholder("Search").fill("bedian")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name=re.compile("^Weights")).first.click()
    expect(page.get_by_role("heading", name="Excluded students")).to_be_visible()


def test_a_command_has_its_docstring_options_columns_and_example(page, site):
    page.goto(f"{site}/reference.html")
    page.locator("article").get_by_role("link", name="gap", exact=True).click()
    for words in ("(a - b) - (c - d)", "--standardise", "<by>_label", '>>> study.gap("composite"'):
        expect(page.locator("article")).to_contain_text(words)


def test_links_lead_out_of_the_manuals_folder_and_back(page, site):
    page.goto(site)
    page.locator("article").get_by_role("link", name="Changelog").click()
    page.locator("article a[href$='sql.html']").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("SQL")


def test_a_page_of_wide_tables_fits_a_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site}/estimates.html")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
