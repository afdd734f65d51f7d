"""Words and numbers that a reader could take wrongly."""

import html
import re

from groupscore.explorer.perturbation import Move, served_difference
from groupscore.tabulation.rounding import Rounding
from support.explorer import Client
from support.reports import Written, crossed, scored


def text_of(client, query):
    return " ".join(html.unescape(re.sub("<.*?>", " ", client.get(f"/?{query}").text)).split())


def test_the_report_and_the_explorer_give_one_gap_and_a_gap_lost_in_rounding_keeps_its_direction(tmp_path):
    """A is 22.4 above C, which is 0.4 above B. The errors are too small for a move to change a rounding."""
    means = {"A": 273.7, "B": 250.9, "C": 251.3, "D": 200}
    students = crossed({(name,): 100 for name in means}, ["group"], means.get)
    students["pv1"] = students["group"].map(means) + (students["pv1"] - students["group"].map(means)) / 250
    study = scored(tmp_path, students, variables={"group": {}})
    assert "A \N{MINUS SIGN} C 23 (" in Written(study, tmp_path).text("results")
    with study.explore(0) as server:
        client = Client(server)
        gap = client.table("view=gap&by=group&a.group=A&b.group=C").iloc[0]
        assert (gap.estimate, gap.estimate_a, gap.estimate_b) == (23, 274, 251)
        assert re.search(r" 0 \(.* C: higher 251 ", text_of(client, "view=gap&by=group&a.group=C&b.group=B"))
        assert re.search(r" 0 \(.* B: lower 251 ", text_of(client, "view=gap&by=group&a.group=B&b.group=C"))


def test_an_interval_is_around_the_gap_that_is_shown():
    exact, sides = {"estimate": 22.2, "se": 1.0, "df": 1e6, "p": 0.0}, {"estimate_a": 274, "estimate_b": 251}
    served = served_difference(exact, Move(), sides, Rounding(35, 0), 0.95)
    assert [served[name] for name in ("ci_low", "estimate", "ci_high")] == [21, 23, 25]


def test_the_map_opens_on_the_one_state_that_is_chosen(small):
    assert set(small.table("view=map&in=_all&in=2").against_label) == {"Ohio"}
    for query in ("view=map&in=2&against=_all", "view=map&in=1&in=2", "view=gap&in=2"):
        assert set(small.table(query).against_label) == {"All jurisdictions together"}


def test_a_withheld_state_is_marked_and_nothing_is_counted_against_it(small):
    query = "view=map&by=kind&at.kind=4&against=4"
    text = text_of(small, query)
    assert "UT ‡" in text and "Choose another under 'Compare with'" in text
    assert "Higher (0)" not in text and "is compared with that" not in text


def test_a_trend_says_why_it_has_cycles_that_are_not_ticked(in_cycles):
    assert "every cycle is shown until" in text_of(in_cycles[0], "view=trend&in=_all")


def test_a_populations_total_is_not_called_all_students(of_public_schools):
    table = of_public_schools[0].table("view=table&by=sex&in=_all")
    assert table.sex_label[0] == "All in this population"


def test_a_rankings_file_is_not_called_a_map(on_pisa):
    assert "-ranking-run-" in on_pisa.get("/download.csv?view=map").headers["Content-Disposition"]
