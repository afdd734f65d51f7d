"""Every example in the manual runs as printed. docs/README.md says where the examples start."""

import re
import shutil

import groupscore
import pytest
from groupscore.linking.observed.methods import METHODS
from support.pages import PAGES, Reader, blocks, code_in, name_of, read, rows, unpack_primer
from support.shared import ROOT
from support.sql import STORED, in_duckdb

pytestmark = pytest.mark.xdist_group("docs")


@pytest.fixture
def follow(clone, tmp_path, monkeypatch):
    shutil.copytree(clone, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda name: Reader().follow(ROOT / name)


# These have tests of their own below, which also judge what the examples give.
JUDGED = [
    f"docs/{name}.md" for name in ("tutorial", "from-r", "linking", "standards", "trend", "pisa", "timss", "waves")
]
RUNNABLE = [name_of(page) for page in PAGES if any(not block.not_run for block in blocks(page))]


@pytest.mark.parametrize("name", [name for name in RUNNABLE if name not in JUDGED])
def test_the_examples_run(follow, name):
    follow(name)


@pytest.mark.slow
def test_the_tutorial_runs_and_its_new_values_are_near_the_official_ones(follow):
    unpack_primer()
    names = follow("docs/tutorial.md").names
    assert names["ours"].estimate.tolist() == pytest.approx(names["official"].estimate.tolist(), abs=0.5)


@pytest.mark.slow
def test_our_side_of_the_table_for_r_users_runs(follow):
    names = follow("docs/from-r.md").names
    tables = [rows(ROOT / "docs/from-r.md", first, "groupscore") for first in ("R", "R or Stata", "Statistic type")]
    calls = [call for table in tables for row in table for call in code_in(row[1])]
    assert len(calls) > 60
    for call in calls:
        found = eval(call, names)
        assert isinstance(found, groupscore.Study) or len(found), call


@pytest.mark.slow
def test_the_linking_examples_recover_the_growth(follow):
    assert follow("docs/linking.md").names["growth"].estimate[1:] == pytest.approx([0.7, 0.6], abs=0.2)


@pytest.mark.slow
def test_the_standards_examples_recover_the_panels_cuts(follow):
    cuts = follow("docs/standards.md").names["cuts"]
    assert ((cuts.estimate - [215, 260, 305]).abs() < 3 * cuts.se).all()


@pytest.mark.slow
def test_the_trend_examples_recover_the_change(follow):
    follow("docs/trend.md")
    whole = groupscore.Study.load("conf/trend/three-cycles.yaml").trend("composite", against="2015").iloc[-1]
    assert whole["estimate"] == pytest.approx(15, abs=2.5 * whole["se"])


@pytest.mark.slow
def test_the_timss_example_recovers_every_country_on_every_scale(follow, tmp_path):
    errors = follow("docs/timss.md").names["errors"]
    assert len(errors) == 3 * 11
    # The truth is of the sampled students, so the sampling error that `se` holds is spare.
    assert (errors["error"].abs() < errors["se"]).all()
    assert (errors["error"] ** 2).mean() ** 0.5 < 2.5
    assert "The scales of cognitive were drawn together" in (tmp_path / "conf/timss/report.html").read_text()


@pytest.mark.slow
def test_the_pisa_example_has_every_country_within_two_points(follow, tmp_path):
    errors = follow("docs/pisa.md").names["errors"]
    assert len(errors) == 29
    assert errors["error"].abs().max(skipna=False) < 2
    assert "items that are common" in (tmp_path / "conf/pisa/report.html").read_text()


@pytest.mark.slow
def test_the_waves_example_reports_growth(follow, tmp_path):
    follow("docs/waves.md")
    assert "Mean gain" in (tmp_path / "waves/report.html").read_text()


def test_the_first_query_gives_the_table_that_follows_it(clone):
    shown = [float(cell) for row in rows(ROOT / "docs/sql.md", "sex", "sex_label") for cell in row[2:5]]
    found = in_duckdb(clone / "demo/lake")(STORED)[["estimate", "se", "n"]]
    assert found.to_numpy().ravel() == pytest.approx(shown, abs=0.01)


def test_every_equating_method_has_an_example():
    assert set(re.findall(r"^groupscore .*--method (\S+)", read(ROOT / "docs/equating.md"), re.M)) == set(METHODS)


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        ("```sh\ngroupscore estimate demo/study.yaml --score reading\n```", "exited with 2"),
        ("```sh\npip install .\n```", "Cannot run"),
        ("```sh\ngroupscore runs demo/study.yaml\n```\n\n```text\nrun\n```", "current"),
        ("1. A step\n\n   ```yaml\n   conditioning: {mian: [sex]}\n   ```", "no key 'mian'"),
        ("```python\nstudy.estimates()\n```", "no attribute"),
        ("```python\nround(2 / 3, 2)\n```\n\n```text\n0.69\n```", "0.67"),
        ("```python\nprint('one\\ntwo')\n```\n\n```text\ntwo\n...\n```", "one"),
    ],
)
def test_a_wrong_example_fails_unless_it_is_marked(clone, tmp_path, monkeypatch, example, reason):
    monkeypatch.chdir(clone)
    monkeypatch.setattr("support.pages.ROOT", tmp_path)
    page = tmp_path / "page.md"
    page.write_text(example)
    with pytest.raises(Exception, match=reason):
        Reader().follow(page)
    page.write_text(re.sub(r"( *```\w)", r"<!-- not run: a test -->\n\1", example, count=1))
    Reader().follow(page)


def test_a_picture_that_no_example_draws_fails(clone, tmp_path, monkeypatch):
    monkeypatch.chdir(clone)
    (tmp_path / "page.md").write_text("![Gaps](pictures/gaps.png)")
    with pytest.raises(AssertionError, match=r"No example writes gaps\.png"):
        Reader().follow(tmp_path / "page.md")
