"""The explorer's numbers against hand calculations and the peers' values."""

import io
import json
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from support.differencing import members
from support.explorer import HOSTILE, Client, assert_as_the_command, assert_served
from support.shared import shared


def mean(frame):
    return np.average(frame.pv1, weights=frame.weight)


def test_cells_and_totals_are_weighted_means_of_students_with_every_variable(small, students):
    table = small.table("view=table&by=sex&by=kind")
    assert len(table) == 5 * (1 + 2 * 5)
    for _, row in table.dropna(subset="estimate").iterrows():
        own = students[members(students, row, ["state", "sex", "kind"])]
        assert_served(row, mean(own), n=len(own))
        assert row.weighted_n == pytest.approx(own.weight.sum(), rel=len(own) ** -0.5 + 0.005)
        assert len(own) >= 30, "The study turns suppression off, and the explorer must not."


def test_percentages_are_shares_of_the_last_variable(small, students):
    table = small.table("view=table&statistic=percent&by=sex&by=kind&in=1").dropna(subset="estimate")
    assert len(table) >= 6
    for _, row in table.iterrows():
        own = students[members(students, row, ["state", "sex"]) & students.kind.notna()]
        assert_served(row, 100 * np.average(own.kind == row.kind, weights=own.weight))


@pytest.mark.parametrize("statistic", ["mean", "sd", "levels", "percentile"])
def test_every_statistic_agrees_with_the_command(on_primer, primer, statistic):
    table = on_primer.table(f"view=table&statistic={statistic}&by=DSEX")
    expected = pd.concat([primer().estimate("composite", statistic, by=by) for by in ([], ["DSEX"])])
    assert_as_the_command(table, expected)


def test_percentiles_of_states_and_their_total_are_each_the_commands(small, small_study):
    table = small.table("view=table&statistic=percentile&by=sex&in=_all&in=2")
    asked = [{"by": by, "where": where} for where in ({}, {"state": 2}) for by in ([], ["sex"])]
    expected = pd.concat([small_study().estimate("reading", "percentile", **each) for each in asked])
    assert_as_the_command(table, expected)


def test_the_primers_gap_is_the_peers(on_primer):
    peer = json.loads(shared("reference/naep-primer/04_gaps.json").read_text())["cases"][0]["values"]
    found = on_primer.table("view=gap&score=official&by=DSEX").iloc[0]
    assert_served(found, peer["difference"], peer["se"])
    assert [found.df, found.se_a] == [round(peer["df"]), round(peer["se_a"], 1)]
    assert found.p < 0.05 and abs(found.n_b - peer["n_b"]) < 100


def test_a_matrix_tests_every_pair_and_adjusts_among_those_shown(small, students):
    table = small.table("view=matrix&by=home&by=sex&across=state&at.home=farm&at.sex=2")
    shown = table.dropna(subset="estimate")
    assert len(table) == 10 and 1 < len(shown) < 10
    chosen = students[(students.home == "farm") & (students.sex == 2)]
    means = {state: mean(own) for state, own in chosen.groupby("state")}
    expected = [means.get(row.state, mean(chosen)) - means[row.against] for row in shown.itertuples()]
    assert_served(shown, expected)
    assert shown.p.tolist() == pytest.approx(false_discovery_control(shown.p_unadjusted), rel=0.005)


def test_the_map_allows_for_a_state_being_part_of_the_whole(small, small_study, students):
    table, expected = small.table("view=map"), small_study().compare("reading", by="state", against="nation")
    assert_served(table, [mean(own) - mean(students) for _, own in students.groupby("state")], expected.se)
    assert (table.p < 0.05).tolist() == (expected.p < 0.05).tolist()
    assert ">City</th>" not in small.get("/?view=map&by=kind").text, "The subtitle names the group."


@pytest.mark.parametrize("by", [["kind"], ["kind", "sex"], ["sex", "home", "kind"]])
def test_no_hidden_cell_follows_from_all_the_views_of_a_table_together(small, students, by):
    names, variables = ["state", *by], "".join(f"&by={name}" for name in by)
    backwards = "".join(f"&by={name}" for name in reversed(by))
    queries = [
        *(f"view=table&statistic={each}{order}" for each in ("mean", "percent") for order in (variables, backwards)),
        *(f"view=table&in={state}{variables}" for state in (3, 4)),
        *(f"view=gap&across=state{variables}", f"view=gap&a.kind=4&across=kind{variables}"),
        *(f"view=map&at.kind=4{variables}", f"view=matrix&across=kind&at.state=3{variables}"),
    ]
    known = {}
    for query in queries:
        table = small.table(query)
        hidden = table.flag.fillna("").str.startswith("suppressed")
        assert table[hidden].loc[:, "estimate":"flag"].drop(columns="flag").isna().all(axis=None)
        other = "kind" if "across=kind" in query else "state"
        for row in table[~hidden].to_dict("records"):
            for side in [row, *([row | {other: row["against"]}] if "against" in row else [])]:
                known[str([side[name] for name in names])] = side
    shown = np.array([members(students, row, names) for row in known.values()], float)
    cells = product(*([np.nan, *students[name].dropna().unique()] for name in names))
    groups = np.array([members(students, dict(zip(names, cell, strict=True)), names) for cell in cells], float)
    secrets = groups[(groups.sum(axis=1) > 0) & (groups.sum(axis=1) < 30)]
    assert len(secrets) and len(shown) > 10
    assert np.abs(secrets - secrets @ np.linalg.pinv(shown, 1e-9) @ shown).max(axis=1).min() > 1e-6


def test_labels_stay_text_in_downloads(small):
    assert small.table("by=sex&in=_all").sex_label.tolist()[1:] == [HOSTILE[0], f"'{HOSTILE[1]}"]
    sheet = openpyxl.load_workbook(io.BytesIO(small.get("/download.xlsx?by=sex&in=_all").content))["data"]
    assert [(cell.value, cell.data_type) for cell in sheet["D"][2:]] == [(label, "s") for label in HOSTILE]


def test_a_trend_counts_the_link_error_and_keeps_each_cycles_secrets(in_cycles):
    client, frames = in_cycles
    table = client.table("view=trend&in=_all&in=_each")
    hidden = table[table.estimate.isna()]
    # Utah is too small in 2018, and Maine is hidden with it.
    assert hidden[["state_label", "against"]].to_numpy().tolist() == [["Maine", 2018], ["Utah", 2018]]
    for _, row in table.dropna(subset="estimate").iterrows():
        later, earlier = (frames[year][members(frames[year], row, ["state"])] for year in (2021, row.against))
        assert_served(row, mean(later) - mean(earlier))
        assert row.se == pytest.approx(
            np.hypot.reduce([row.se_a, row.se_b, {2015: 2, 2018: 1.5}[row.against]]), abs=0.14
        )
    for _, family in table.dropna(subset="p").groupby("against"):
        assert family.p.tolist() == pytest.approx(false_discovery_control(family.p_unadjusted), rel=0.005)


def test_the_trend_of_a_gap_between_two_chosen_cycles(in_cycles):
    client, frames = in_cycles
    ((_, row),) = client.table("view=trend&of=gap&by=sex&in=1&cycle=2015&cycle=2018").iterrows()
    gaps = [
        mean(own.query("state == 1 and sex == 1")) - mean(own.query("state == 1 and sex == 2"))
        for own in frames.values()
    ]
    assert (row.cycle, row.against, row.link_error) == (2018, 2015, 0)
    assert row.estimate == pytest.approx(gaps[1] - gaps[0], abs=0.3 * (row.se_a + row.se_b) + 2)
    assert row.estimate == row.estimate_a - row.estimate_b


@pytest.mark.parametrize("statistic", ["mean", "sd", "percentile", "levels", "percent"])
def test_every_tab_draws_every_statistic(in_cycles, statistic):
    for tab in ("chart", "table", "gap", "map", "trend", "trend&of=gap", "matrix"):
        reply = in_cycles[0].get(f"/?view={tab}&statistic={statistic}&by=sex&by=kind&cycle=2018&cycle=2021")
        assert reply.status == 200 and "<table" in reply.text and "nan" not in reply.text


def test_a_download_says_what_it_holds(small, small_study):
    reply, run = small.get("/download.csv?view=gap&by=sex&statistic=sd"), small_study().estimate("reading").attrs["run"]
    table = pd.read_csv(io.BytesIO(reply.content))
    assert f"reading-sd-gap-run-{run}.csv" in reply.headers["Content-Disposition"]
    origin = table[["score", "statistic", "population", "run"]].drop_duplicates()
    assert origin.to_numpy().tolist() == [["reading", "sd", "All students", run]]
    assert table.method.str.fullmatch("simple random sampling.*moved at random and rounded.*").all()


def test_one_state_against_each_other_and_the_ranks_are_the_commands(small, small_study):
    table, study = small.table("view=map&against=2"), small_study()
    gaps = pd.concat(study.gap("reading", a={"state": state}, b={"state": 2}) for state in (1, 3, 4))
    assert table[["state", "against"]].to_numpy().tolist() == [[1, 2], [3, 2], [4, 2]]
    assert_served(table, gaps.estimate, gaps.se)
    assert table.p.tolist() == pytest.approx(false_discovery_control(table.p_unadjusted), rel=0.005)
    ranks, expected = (
        ["rank", "rank_best", "rank_worst"],
        study.compare("reading", by="state", against="average", ranks=True),
    )
    assert small.table("view=map")[ranks].to_numpy().tolist() == expected[ranks].to_numpy().tolist()


def test_spark_gives_the_same(small, small_study, spark):
    query = "view=table&by=sex&by=kind&in=_all"
    with small_study(engine="spark").explore(0) as server:
        pd.testing.assert_frame_equal(Client(server).table(query), small.table(query))
