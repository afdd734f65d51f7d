"""No difference of two tables gives a small group's mean away, whether in the explorer, the report or a command."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from groupscore.explorer.downloads import as_result
from groupscore.explorer.page import explorer_page
from groupscore.explorer.source import Source
from groupscore.explorer.view import View
from groupscore.study.sections.results import Table
from support.differencing import in_the_report, known_from, one_and_two_of, primer_students, small_groups_found
from support.explorer import Client
from support.studies import plain_study

NAMES = ["SDRACEM", "PARED", "IEP", "LEP", "ELL3", "B003501"]
"""PARED is made from B003501, and LEP from ELL3."""
COVERING = "suppressed: it would reveal a small group"


@pytest.fixture(scope="module")
def on_file(primer):
    return primer_students(primer(), NAMES)


def assert_no_better_than_the_sd(found):
    """One guess can be lucky, so each is judged by the SD of its error. The errors that came out bear those SDs out."""
    assert len(found) > 20 and found.sd.min() > 0.9, found.sort_values("sd").head()
    assert found.error.abs().median() > 1


def test_a_search_of_the_primers_tables_in_the_explorer(on_primer, on_file):
    known = []
    for by in one_and_two_of(NAMES):
        table = on_primer.table("view=table&score=official" + "".join(f"&by={name}" for name in by))
        assert len(by) == 2 or table.estimate.notna().all()
        known += known_from(on_file, table, by)
    assert_no_better_than_the_sd(small_groups_found(on_file, known, 62))


def test_a_search_of_the_primers_tables_in_the_report(primer, on_file):
    every = one_and_two_of(NAMES)
    tables = in_the_report(primer(), [Table(score="official", by=by) for by in every])
    known = [each for table, by in zip(tables, every, strict=True) for each in known_from(on_file, table, by, False)]
    assert_no_better_than_the_sd(small_groups_found(on_file, known, 62))
    exact = primer().estimate("official", by="SDRACEM")
    assert tables[1][["estimate", "se"]].equals(exact[["estimate", "se"]].round({"estimate": 0, "se": 1}))


def test_the_same_students_give_the_same_numbers_in_every_tab_and_after_a_restart(small, small_study):
    numbers = ["estimate", "se", "n"]
    table = small.table("view=table&by=sex&in=_each").query("state == 2").set_index("sex")[numbers]
    gap = small.table("view=gap&by=sex&in=2").iloc[0]
    assert [[gap[f"{name}_{side}"] for name in numbers] for side in "ab"] == table.loc[[1, 2]].to_numpy().tolist()
    assert small.table("view=map&by=sex&at.sex=2").estimate_a[1] == table.estimate[2]
    assert small.table("view=table&statistic=percent&by=sex&in=2").n.tolist() == table.n[[1, 2]].tolist()
    with small_study().explore(0) as server:
        assert Client(server).table("view=table&in=2")[numbers].iloc[0].tolist() == table.iloc[0].tolist()


@pytest.mark.parametrize("tab", ["chart", "table", "gap", "map", "matrix", "trend", "trend&of=gap"])
def test_no_column_of_a_download_is_finer_than_the_page(in_cycles, tab):
    table = in_cycles[0].table(f"view={tab}&by=sex").loc[:, "estimate":"flag"].drop(columns="flag").dropna(how="all")
    for name, values in table.items():
        if name in ("p", "p_unadjusted", "weighted_n"):
            assert values.tolist() == pytest.approx([float(f"{each:.3g}") for each in values], nan_ok=True)
        else:
            places = {"se": 1, "link_error": 1, "n": -1}.get(re.sub("_[ab]$", "", name), 0)
            assert values.equals(values.round(places)), name


@pytest.mark.parametrize("method", ["srs", "census"])
def test_moves_fill_a_fifth_of_the_error_and_cannot_be_told_from_the_ids(tmp_path, method):
    """Cells of 12 have errors far above the rounding. A second study has the same ids, and other scores."""
    moves = []
    for seed in (1, 2):
        frame = pd.DataFrame({"id": range(1728), "pv1": np.random.default_rng(seed).normal(500, 150, 1728)})
        frame = frame.assign(a=frame.id % 12, b=frame.id // 12 % 12)
        keys = {"scores": {"reading": "pv*"}, "design": {"method": method}, "reporting": {"min_students": 10}}
        (tmp_path / str(seed)).mkdir()
        (study := plain_study(tmp_path / str(seed), {"path": frame, "id": "id"}, **keys)).run()
        source = Source(study)
        view = View.of([("view", "table"), ("by", "a"), ("by", "b")], catalogue := source.catalogue())
        answer, cells = source.answer(catalogue, view), frame.groupby(["a", "b"]).pv1
        served = as_result(answer).to_pandas().dropna(subset="b").estimate.to_numpy()
        error = cells.sem().to_numpy() if method == "srs" else frame.pv1.std() / np.sqrt(12)
        assert (np.abs(served - cells.mean()) <= error / 5 + 0.5).all()
        moves.append((served - cells.mean()) / error)
        assert moves[-1].std() == pytest.approx(0.2 / np.sqrt(3), rel=0.15) and abs(moves[-1].mean()) < 0.035
    assert abs(np.corrcoef(*moves)[0, 1]) < 0.3
    assert "less than a fifth of its standard error" in explorer_page(catalogue, view, answer)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """In state 1, group 1 has 3 students. Ten students of group 4 lack `asked`, and `like` moves five of group 3."""
    sizes = {(1, 1): 3, (1, 2): 40, (1, 3): 90, (1, 4): 99, (2, 1): 50, (2, 2): 60, (2, 3): 90, (2, 4): 99}
    frame = pd.DataFrame([cell for cell, size in sizes.items() for _ in range(size)], columns=["state", "group"])
    frame["pv1"] = np.random.default_rng(0).normal(250, 35, len(frame))
    frame["asked"] = (frame.index % 2).where(frame.index < len(frame) - 10)
    frame["like"] = frame.group.mask(frame.index.isin(range(43, 48)), 2)
    keys = {"reporting": {"suppress": True}, "tables": [{"score": "reading", "by": ["state", "group"]}]}
    (study := plain_study(tmp_path_factory.mktemp("uneven"), frame, scores={"reading": "pv*"}, **keys)).run()
    return SimpleNamespace(study=study, students=frame.assign(weight=1.0, score=frame.pv1))


def test_commands_and_stored_tables_withhold_what_would_reveal_a_suppressed_cell(uneven):
    study, rectangle = uneven.study, [True, True, False, False] * 2
    for table in (study.estimate("reading", by=["state", "group"]), study.export("estimates")):
        assert table.estimate.isna().tolist() == table.se.isna().tolist() == rectangle
        assert table.flag[:2].tolist() == ["suppressed: fewer than 30 students", COVERING]
    compared = study.compare("reading", by=["state", "group"], against="nation")
    assert compared.estimate_a.isna().tolist() == rectangle and compared.estimate_b.notna().all()
    gaps = study.gap("reading", a={"state": 1}, b={"state": 2}, by="group")
    assert gaps.estimate_a.isna().tolist() == rectangle[:4]


def test_the_report_guards_against_a_missing_variable_a_similar_one_and_a_selection(uneven):
    every = [[], ["group"], ["group", "asked"], ["like"], ["state", "group"]]
    chosen = Table(score="reading", where={"state": [2], "group": [2]})
    *tables, selection = in_the_report(uneven.study, [*(Table(score="reading", by=by) for by in every), chosen])
    known = [each for table, by in zip(tables, every, strict=True) for each in known_from(uneven.students, table, by)]
    assert small_groups_found(uneven.students, known, 30).empty
    assert tables[1].estimate.notna().all() and tables[3].estimate.isna().tolist() == [False, True, True, False]
    assert selection.flag.tolist() == [COVERING], "It is a cell that covers for the small one."


def test_the_explorer_withholds_a_total_that_lacks_more_students_than_its_moves_hide(uneven):
    with uneven.study.explore(0) as server:
        tables = [Client(server).table(f"view=table&by=group{more}") for more in ("", "&by=asked")]
    known = [*known_from(uneven.students, tables[0], ["group"])]
    known += known_from(uneven.students, tables[1], ["group", "asked"])
    assert small_groups_found(uneven.students, known, 30).empty and tables[1].estimate.notna().any()


def test_a_gap_whose_sides_differ_by_a_few_students_is_suppressed(uneven, tmp_path):
    gaps = uneven.study.gap("reading", a={"group": [2, 3, 4]}, b="all", by="state")
    assert gaps.estimate_a.isna()[0] and gaps.estimate_b.isna()[0] and COVERING in gaps.flag[0]
    assert uneven.study.gap("reading", a={"group": [2, 3, 4]}, b="all").estimate.notna().all()
    unsuppressed = plain_study(tmp_path, uneven.students, scores={"reading": "pv*"})
    unsuppressed.run()
    assert unsuppressed.gap("reading", a={"group": [2, 3, 4]}, b="all", by="state").estimate_a.notna().all()


def test_no_sum_of_the_sides_of_a_gap_or_a_comparison_leaves_a_few_students(uneven):
    """In state 1, all less groups 2, 3 and 4 leaves three students. In state 2, ten have no level of `asked`."""
    study, sides = uneven.study, ["estimate", *(f"estimate_{side}" for side in "abcd")]
    four = study.gap("reading", a="all", b={"group": 2}, c={"group": [3, 4]}, d={"asked": 0}, by="state")
    assert four[sides].isna().to_numpy().tolist() == [[True, True, True, True, False], [False] * 5]
    whole = study.compare("reading", by=["state", "asked"], against="nation")
    assert whole.estimate_a.isna().groupby(whole.state).sum().tolist() == [0, 1]
    assert whole.estimate.isna().equals(whole.estimate_a.isna())


def test_of_two_similar_variables_the_later_loses_only_the_cells_that_differ_and_in_each_state(tmp_path):
    """`like` moves 12 students of group 1 in state 1 and 40 in state 2, and one heavy student of group 3."""
    frame = pd.DataFrame({"state": np.repeat([1, 2], 600), "group": np.tile(np.repeat([1, 2, 3, 4, 5], 120), 2)})
    frame["like"] = frame.group.mask(frame.index.isin([*range(12), *range(600, 640)]), 2).mask(frame.index == 240, 4)
    frame["pv1"] = np.random.default_rng(0).normal(250, 35, len(frame))

    def withheld(weight, *queries):
        design = {"method": "srs", "weight": "weight", "jurisdiction": "state"}
        students = frame.assign(weight=np.where(frame.index == 240, weight, 1))
        (folder := tmp_path / str(weight)).mkdir()
        (study := plain_study(folder, students, scores={"reading": "pv*"}, design=design)).run()
        with study.explore(0) as server:
            tables = [Client(server).table(f"view=table&{query}") for query in queries]
        return [np.flatnonzero(table.estimate.isna()).tolist() for table in tables]

    # A table's total is its row 0, so a group's row is its code.
    assert withheld(1, "by=group&in=_each", "by=like&in=_all", "by=like&in=1") == [[], [], [1, 2]]
    assert withheld(20, "by=like&in=_all") == [[3, 4]]
