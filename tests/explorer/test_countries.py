"""A plain PISA or TIMSS file: its countries, their average and their ranks, against the commands'."""

import groupscore
import numpy as np
import pandas as pd
import pytest
from support.explorer import Client, assert_as_the_command, assert_served
from support.shared import shared

RANKS = ["rank", "rank_best", "rank_worst"]
SEX = "ST004D01T"


def assert_as_the_average(table, expected, countries):
    """An average is moved by the mean of its members' moves, which are at most a fifth of their errors."""
    assert np.all(np.abs(table.estimate.to_numpy() - expected.estimate.to_numpy()) <= countries.se.max() / 5 + 0.5)
    assert table.se.tolist() == pytest.approx(expected.se.tolist(), abs=0.051)
    assert table.df.tolist() == pytest.approx(expected.df.tolist(), abs=0.51)
    assert (table.ci_high - table.estimate).tolist() == pytest.approx(
        (expected.ci_high - expected.estimate).tolist(), abs=0.52
    )


@pytest.mark.parametrize(
    "statistic", ["mean", *(pytest.param(each, marks=pytest.mark.slow) for each in ("percentile", "levels", "percent"))]
)
def test_the_first_page_has_the_countries_and_their_average(on_pisa, pisa, statistic):
    by = [SEX] if statistic == "percent" else []
    table = on_pisa.table(f"view=table&statistic={statistic}" + "".join(f"&by={name}" for name in by))
    expected = pisa.estimate("math", statistic, by=["CNT", *by], average=True)
    averages, countries = (expected[(expected.CNT == "average") == each] for each in (True, False))
    assert_as_the_average(table[table.CNT == "average"], averages, countries)
    assert_served(table[table.CNT != "average"], countries.estimate, countries.se)
    assert set(table.members.dropna()) == {3}


def test_the_total_is_by_population_and_leaves_the_average_as_it_is(on_pisa, pisa):
    table = on_pisa.table("in=_all&in=_average")
    assert_as_the_command(table[1:], pisa.estimate("math", pool="total"))
    assert table.loc[0, "estimate":"members"].equals(on_pisa.table("in=_average").loc[0, "estimate":"members"])


def test_each_against_the_average_with_its_range_of_ranks(on_pisa, pisa):
    table, expected = on_pisa.table("view=map"), pisa.compare("math", by="CNT", against="average", ranks=True)
    assert_served(table, expected.estimate, expected.se)
    assert table.df.tolist() == pytest.approx(expected.df.tolist(), abs=0.51)
    assert table[[*RANKS, "against"]].to_numpy().tolist() == expected[[*RANKS, "against"]].to_numpy().tolist()
    assert table.se_b.tolist() == pytest.approx(expected.se_b.tolist(), abs=0.051)
    assert on_pisa.table("view=gap").estimate.equals(table.estimate)


def test_the_average_gap(on_pisa, pisa):
    expected = pisa.gap("math", a={SEX: 1}, b={SEX: 2}, by="CNT", average=True).iloc[[3, 0, 1, 2]]
    assert_served(on_pisa.table(f"view=gap&by={SEX}"), expected.estimate, expected.se)


@pytest.mark.slow
def test_an_average_of_members_leaves_out_a_withheld_one_and_tells_nothing_of_it(students):
    """State 4 has too few students in towns, whose scores may be anything. State 3 covers for it."""
    students = students.query("state != 4 or kind != 2 or student < 200")
    students = pd.concat([students.assign(member=1), students.query("state == 1").assign(state=5, member=0)])
    design = {"method": "srs", "weight": "weight", "independent": "state"}

    def towns(frame):
        opened = groupscore.open(
            frame[["state", "kind", "member", "weight", "pv1"]], design=design, scores={"reading": "pv*"}
        )
        with opened.explore(0, members="member == 1", variables="kind") as server:
            return Client(server).table("by=kind&in=_average").query("kind == 2").iloc[0], opened

    (average, opened), secret = towns(students), (students.state == 4) & (students.kind == 2)
    expected = opened.estimate("reading", by=["state", "kind"], where={"kind": 2}, members=[1, 2])
    assert average.members == 2 and "leaves out State 3, State 4" in average.flag
    assert_as_the_average(pd.DataFrame([average]), expected[-1:], expected)
    assert towns(students.assign(pv1=students.pv1 + 100 * secret))[0].estimate == average.estimate


@pytest.mark.slow
def test_timss_files_of_several_countries(tmp_path):
    for name, country in (("timss2019_g8_tur", 792), ("timss2023_g8_nzl", 554)):
        frame = pd.read_csv(shared(f"data/international/{name}.csv.gz")).assign(IDCNTRY=country)
        frame.filter(regex="IDCNTRY|IDSTUD|TOTWGT|JK|ITSEX|BSMMAT").to_csv(tmp_path / f"{country}.csv", index=False)
    timss = groupscore.open(str(tmp_path / "*.csv"), preset="timss")
    expected = timss.compare("math", by="IDCNTRY", against="average", ranks=True)
    with timss.explore(0) as server:
        table, page = Client(server).table("view=map"), Client(server).get("/").text
    assert_served(table, expected.estimate, expected.se)
    assert table[RANKS].to_numpy().tolist() == expected[RANKS].to_numpy().tolist()
    assert "Average of 2 countries" in page and "New Zealand" in page
