"""The filter offers what the study publishes, and no difference of two populations gives a small group away."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from support.differencing import members
from support.explorer import Client, assert_as_the_command, assert_served
from support.studies import plain_study

PUBLIC = {"sector": 1}


def offered(client):
    select = re.search(r'<select id="population".*?</select>', client.get("/").text)
    return re.findall(r'value="(.*?)"', select[0]) if select else []


def shown_groups(client, students, population, inside, by):
    """The students of each number shown, in the tables of these variables and of each fewer."""
    for names in (
        [name for name, kept in zip(by, keep, strict=True) if kept] for keep in product((0, 1), repeat=len(by))
    ):
        for order, places in product({tuple(names), tuple(names[::-1])}, ("in=_all&in=_each", "in=_all")):
            query = f"view=table&population={population}&{places}" + "".join(f"&by={name}" for name in order)
            for row in client.table(query).dropna(subset="estimate").to_dict("records"):
                yield members(students, row, ["state", *names]) & inside


def small_groups_that_follow(students, shown, names):
    """Each cell or total below the minimum that is a linear combination of the groups shown."""
    cells = list(product(*([np.nan, *students[name].dropna().unique()] for name in names)))
    groups = np.array([members(students, dict(zip(names, cell, strict=True)), names) for cell in cells], float)
    shown, small = np.unique(np.array(shown, float), axis=0), (groups.sum(axis=1) > 0) & (groups.sum(axis=1) < 30)
    assert small.any() and len(shown) > 10
    left = np.abs(groups - groups @ np.linalg.pinv(shown, 1e-9) @ shown).max(axis=1)
    return [cell for cell, follows in zip(cells, small & (left < 1e-6), strict=True) if follows]


def test_every_state_is_shown_for_the_population_that_the_study_publishes(of_public_schools):
    client, study = of_public_schools
    table = client.table("view=table")
    assert offered(client) == ["_all", "sector:1"] and set(table.population) == {"Sector: Public"}
    assert_as_the_command(table, pd.concat([study.estimate("reading", by=by, where=PUBLIC) for by in ([], ["state"])]))
    gaps = study.gap("reading", a={"sex": 1}, b={"sex": 2}, by="state", where=PUBLIC)
    assert_served(client.table("view=gap&by=sex&in=_each"), gaps.estimate, gaps.se)
    assert client.table("by=sector&population=_all").estimate[1] == table.estimate[0], "They are the same students."


def test_then_all_students_have_only_their_total(of_public_schools):
    client, study = of_public_schools
    for query in ("view=table&by=sex", "view=table&by=sex&in=1", "view=gap&by=sex", "view=matrix&by=sex"):
        assert client.table(f"{query}&population=_all").state.isna().all()
    for query in ("view=map", "view=gap&across=state&by=sex", "view=matrix&by=sex&across=state"):
        assert client.get(f"/download.csv?{query}&population=_all").status == 400
    assert_as_the_command(client.table("population=_all"), study.estimate("reading"))
    assert "choose All students under Population" in client.get("/?by=sector").text


@pytest.mark.parametrize("by", [["kind"], pytest.param(["kind", "sex"], marks=pytest.mark.slow)])
def test_all_students_less_the_public_schools_leaves_no_small_group(of_public_schools, sectors, by):
    client = of_public_schools[0]
    shown = [*shown_groups(client, sectors, "sector:1", sectors.sector == 1, by)]
    shown += shown_groups(client, sectors, "_all", True, [*by, "sector"])
    assert not small_groups_that_follow(sectors, shown, ["state", "sector", *by])
    villages = client.table("view=table&by=kind").query("kind == 3")
    assert villages.estimate.isna().sum() > 1 and np.isnan(villages.estimate.iloc[0]), "Six private students are there."


@pytest.mark.slow
def test_beside_states_of_all_students_a_population_shows_only_what_its_variables_do(with_sectors, sectors, caplog):
    wheres = [{"sector": "Public"}, {"kind": [1, 3]}, {"sex": 1, "sector": 1, "state": 1}, {"state": 2}, "weight > 2"]
    with with_sectors({"by": ["state"]}, *({"where": each} for each in wheres)).explore(0) as server:
        client = Client(server)
        insides = {
            "sector:1": sectors.sector == 1,
            "kind:1,3": sectors.kind.isin([1, 3]),
            "sector:1;sex:1": (sectors.sector == 1) & (sectors.sex == 1),
        }
        assert offered(client) == ["_all", *insides] and "weight > 2" in caplog.text
        known = np.array([*shown_groups(client, sectors, "_all", True, ["kind", "sector", "sex"])], float)
        for (population, inside), by in zip(insides.items(), (["kind"], ["kind"], []), strict=True):
            shown = np.array([*shown_groups(client, sectors, population, inside.to_numpy(), by)], float)
            assert len(shown) and np.abs(shown - shown @ np.linalg.pinv(known, 1e-9) @ known).max() < 1e-6
        assert client.table("population=sector:1").estimate.isna().tolist() == [False, True, True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["mean", "percentile", "levels", "percent"])
def test_every_tab_is_of_the_population(sectors, tmp_path, statistic):
    """The private students' scores are far off, so a number of all students would not pass."""
    students = sectors.assign(
        pv1=sectors.pv1 + 300 * (sectors.sector == 2), sex=sectors.sex.where(sectors.sector == 1, 1)
    )
    students = pd.concat(
        [students, students.query("sector == 2").assign(sex=2, student=lambda own: own.student + 5000)]
    )
    cycles = {
        year: {"students": {"path": students.assign(pv1=students.pv1 + year % 10), "id": "student"}}
        for year in (2015, 2018)
    }
    keys = {
        "design": {"method": "srs", "weight": "weight", "jurisdiction": "state"},
        "scores": {"reading": "pv*"},
        "levels": {"reading": {"Basic": 250}},
        "tables": [{"score": "reading", "by": ["state"], "where": PUBLIC}],
        "trend": {"link_error": 1},
    }
    (study := Study({"cycles": cycles, **keys}, folder=tmp_path)).run()
    asked = {"score": "reading", "statistic": statistic, "by": ["state", "sex"], "where": PUBLIC}
    with study.explore(0) as server:
        client, query = Client(server), f"statistic={statistic}&by=sex&in=_each"
        assert_served(client.table(f"view=table&{query}").dropna(subset="sex"), study.estimate(**asked).estimate)
        changes = client.table(f"view=trend&{query}")
        expected = changes[["state", "sex", "term"]].merge(study.trend(**asked))
        assert_served(changes, expected.estimate, expected.se)
        assert client.table(f"view=map&{query}").estimate.notna().all()


@pytest.mark.slow
def test_a_states_cell_is_withheld_if_a_group_of_all_students_is_it_and_a_few_private_ones(tmp_path):
    """The `island` is group 1 of state 1, with its eight private students."""
    frame = pd.DataFrame({"state": np.repeat([1, 2, 3], 480), "group": np.tile(np.repeat([1, 2, 3, 4], 120), 3)})
    frame["sector"] = 1 + (frame.index % 120 < np.where(frame.state == 1, 8, 40))
    frame["island"] = 1 * (frame.index < 120)
    frame["pv1"] = np.random.default_rng(0).normal(250, 35, len(frame))
    keys = {"design": {"method": "srs", "jurisdiction": "state"}, "scores": {"reading": "pv*"}}
    (
        study := plain_study(tmp_path, frame, tables=[{"score": "reading", "by": ["state"], "where": PUBLIC}], **keys)
    ).run()

    def is_withheld(*variables):
        with study.explore(0, variables=list(variables)) as server:
            return np.isnan(Client(server).table("view=table&by=group&in=1").estimate[1])

    assert is_withheld("group", "island") and not is_withheld("group")


@pytest.mark.parametrize("by", [[], *(pytest.param([name], marks=pytest.mark.slow) for name in ("sector", "sex"))])
def test_a_region_less_its_states_public_schools_leaves_no_small_group(tmp_path, by):
    """Of four regions of two states, the first has 20 private students and the second none."""
    frame = pd.DataFrame({"state": np.repeat(np.arange(1, 9), 240), "sex": np.resize([1, 2], 1920)})
    frame["region"] = (frame.state + 1) // 2
    frame["sector"] = 1 + (frame.index % 240 < frame.region.map({1: 10, 2: 0, 3: 40, 4: 80}))
    frame["pv1"] = np.random.default_rng(0).normal(250, 35, len(frame))
    keys = {"design": {"method": "srs", "jurisdiction": "state"}, "scores": {"reading": "pv*"}}
    study = plain_study(tmp_path, frame, tables=[{"score": "reading", "by": ["state"], "where": PUBLIC}], **keys)
    study.run()
    with study.explore(0) as server:
        client = Client(server)
        of_states = [*shown_groups(client, frame, "sector:1", frame.sector == 1, [*{*by} - {"sector"}])]
        shown = [*of_states, *shown_groups(client, frame, "_all", True, ["region", *by])]
        assert not small_groups_that_follow(frame, shown, list(dict.fromkeys(["region", "sector", *by])))
        assert client.table("view=table").estimate.notna().all(), "The states are the study's own choice."
        assert client.table("view=table&population=_all&by=region").estimate.notna().sum() == 3
