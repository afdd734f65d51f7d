import io
import json
from functools import partial
from pathlib import Path

import groupscore
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from groupscore import InputError
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.by_hand import alpha
from support.item_studies import drawn, unidimensional
from support.shared import cases, shared
from support.studies import command

PEER = json.loads((Path(__file__).parent / "item_analysis.json").read_text())
ITEMS, THETA, RANDOM = unidimensional(400, 10, 1)
SCORES = drawn(ITEMS, THETA, RANDOM)


def statistics(data, **options):
    return groupscore.reliability(data, **options).set_index("statistic")["estimate"]


@pytest.mark.parametrize("case", cases("reliability/classical.json"))
def test_the_peers_values_are_met(case, capsys):
    file, peer = shared(case["data"][0].removeprefix("shared/")), dict(case["values"])
    columns = ["M*"] * (case["id"] == "timss-mixed")
    code, printed, _ = command(capsys, "reliability", file, *(f"--columns={each}" for each in columns), "--format=csv")
    assert code == 0
    items = groupscore.reliability(file, "items", columns=columns)
    names = {"item_mean": "mean", "item_total_correlation": "item_total", "item_rest_correlation": "item_rest"}
    for theirs, ours in (names | {"alpha_if_deleted": "alpha_if_deleted"}).items():
        assert_allclose(items[ours], peer.pop(theirs), atol=1e-10)
    found = pd.read_csv(io.StringIO(printed)).set_index("statistic")["estimate"]
    assert found[list(peer)].to_dict() == pytest.approx(peer, abs=1e-10)
    assert ("kr20" in found) == ("kr20" in peer)


def test_biserials():
    science = groupscore.reliability(shared("data/classic-irt/science.csv"), "items")
    assert_allclose(science["biserial"], PEER["polyserial"], atol=1e-6)
    half = groupscore.reliability(pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 1, 1]}), "items")
    assert half["biserial"][0] == pytest.approx(half["item_total"][0] * 0.5 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("seed", range(5))
def test_a_whole_weight_is_so_many_copies(seed):
    random = np.random.default_rng(seed)
    scores, weight = SCORES[:60].mask(random.random((60, 10)) < 0.05), random.integers(0, 4, 60)
    table = pd.DataFrame({"item": ITEMS.names, "max_score": ITEMS.max_score})
    weighted = groupscore.reliability(scores.assign(Weight=weight), "items", items=table)
    copied = groupscore.reliability(scores.loc[scores.index.repeat(weight)], "items", items=table)
    pd.testing.assert_frame_equal(weighted.drop(columns=["n", "flag"]), copied.drop(columns=["n", "flag"]), atol=1e-9)


def test_stratified_alpha_and_subgroups():
    table = pd.DataFrame({"item": SCORES.columns, "subscale": ["x"] * 4 + ["y"] * 6})
    parts = SCORES.iloc[:, :4], SCORES.iloc[:, 4:]
    errors = sum(part.sum(axis=1).var() * (1 - alpha(part)) for part in parts)
    assert statistics(SCORES, items=table)["stratified_alpha"] == pytest.approx(1 - errors / SCORES.sum(axis=1).var())
    grouped = groupscore.reliability(SCORES.assign(side=["a", "B", "b ", None] * 100), by="SIDE")
    wanted = [alpha(SCORES[::4]), alpha(SCORES[np.isin(SCORES.index % 4, (1, 2))])]
    assert grouped.query("statistic == 'alpha'")["estimate"].tolist() == pytest.approx(wanted)
    assert grouped.attrs["left_out"] == {"missing side": 100}


def test_the_error_of_alpha_is_the_jackknifes():
    others = np.array([alpha(SCORES[:150].drop(row)) for row in range(150)])
    found = groupscore.reliability(SCORES[:150]).set_index("statistic")["se"]["alpha"]
    assert found == pytest.approx(np.sqrt(149 * others.var()), rel=0.03)


def test_blocks_are_found_from_who_met_which_items():
    items, theta, random = unidimensional(600, 12, 2)
    scores = drawn(items, theta, random).mask(np.arange(12) // 4 == np.arange(600)[:, None] % 3)
    found = groupscore.reliability(scores).query("statistic == 'alpha'")
    assert found["estimate"].tolist() == pytest.approx(
        [alpha(scores.iloc[:, at : at + 4].dropna()) for at in (0, 4, 8)]
    )
    forms = groupscore.reliability(scores, per="form").query("statistic == 'alpha'").set_index("section")
    assert forms["estimate"]["1+3"] == pytest.approx(alpha(scores[1::3].dropna(axis=1)))


def test_a_pool_that_nobody_took_whole_is_marked(caplog):
    items, theta, random = unidimensional(600, 30, 2)
    scores = drawn(items, theta, random).mask(random.random((600, 30)) < 0.6).assign(sex=[1, 2] * 300)
    assert set(groupscore.reliability(scores)["flag"]) == {
        "students met few of these items: this is for a test of them all"
    }
    groupscore.dif(scores, "sex")
    assert "only `dif --method irt` is valid" in caplog.text


def test_a_hard_item_with_a_tempting_distractor_has_no_wrong_key():
    """Like two items of TIMSS 2023 in New Zealand: the distractor correlates about 0.2 and 0.15, the key a bit less."""
    items, theta, random = unidimensional(6000, 12, 12)
    right, theta = drawn(items, theta, random) > 0, theta[:, 0]
    answers = pd.DataFrame(np.where(right, "B", random.choice(list("ACD"), right.shape)), columns=right.columns)
    for name, key, tempting in (("item001", 0.7 * theta - 1, 0.7 * theta - 0.7), ("item002", 0, 0.45 * theta - 0.5)):
        appeal = np.column_stack(np.broadcast_arrays(0, key, tempting, 0)) + random.gumbel(size=(6000, 4))
        answers[name] = np.array(list("ABCD"))[appeal.argmax(axis=1)]
    keys = pd.DataFrame({"item": right.columns, "key": list("BBBBBBBBBBAD")})
    options = groupscore.reliability(answers, "options", items=keys).set_index(["item", "code"])["point_biserial"]
    assert all(options[name, "C"] > max(options[name, "B"], 0.1) for name in ("item001", "item002"))
    flags = groupscore.reliability(answers, "items", items=keys)["flag"]
    assert flags.tolist() == ["", "low discrimination", *[""] * 8, *["likely wrong key: able students choose B"] * 2]


@pytest.mark.parametrize("declared", [[8, 9], [{"lo": 6, "hi": 9}]])
def test_a_code_that_the_user_names_counts_though_the_file_declares_it_missing(tmp_path, declared):
    random, file = np.random.default_rng(13), tmp_path / "scored.sav"
    scores = pd.DataFrame(1.0 * (random.logistic(size=(400, 5)) < random.normal(size=(400, 1)))).add_prefix("q")
    scores = scores.mask(random.random((400, 5)) < 0.3, random.choice([8, 9], (400, 5)))
    scores["side"] = random.choice([1, 2, 9], 400)
    pyreadstat.write_sav(scores, file, missing_ranges=dict.fromkeys(scores, declared))
    wanted = scores.iloc[:, :5].replace({8: np.nan, 9: 0}).assign(side=scores["side"].replace(9, np.nan))
    table = pd.DataFrame({"item": scores.columns[:5]})
    for stated in (
        {"omitted": 9},
        {"omitted": "blank", "missing": 8},
        {"items": table.assign(omitted_code=9)},
        {"items": table.assign(score_map="0=0;1=1;9=0")},
    ):
        found = groupscore.reliability(file, "items", by="side", **stated)
        assert_allclose(found["mean"], wanted.groupby("side").mean().to_numpy().ravel())
    for call, column in ((partial(groupscore.dif, by="side"), "estimate"), (partial(groupscore.fit, by="side"), "md")):
        assert_allclose(call(file, omitted=9)[column], call(wanted)[column], atol=1e-6)


def test_a_value_that_was_cut_at_its_comma_selects_its_students():
    items, theta, random = unidimensional(300, 6, 14)
    scores = drawn(items, theta, random).assign(country=["Korea, Republic of", "Korea", "Chile"] * 100)
    where = {"country": ["Korea", " Republic of"]}
    for call in (groupscore.reliability, partial(groupscore.decisions, cuts=[3])):
        found, wanted = call(scores, columns="item*", where=where), call(scores[::3], columns="item*")
        assert_allclose(found["estimate"], wanted["estimate"])


def test_options_and_a_wrong_key():
    items, theta, random = unidimensional(800, 10, 3)
    right = drawn(items, theta, random) > 0
    answers = pd.DataFrame(np.where(right, "B", random.choice(list("ACD"), right.shape)), columns=right.columns)
    answers.iloc[:100, 0], answers.iloc[:40, 9] = None, "N"
    keys = pd.DataFrame({"item": right.columns, "key": list("BBBCBBBBBB"), "not_reached_code": "N"})
    found = groupscore.reliability(answers, "items", items=keys, omitted="blank")
    assert found["flag"].tolist() == ["often omitted", "", "", "likely wrong key: able students choose B", *[""] * 6]
    assert (found["percent_omitted"][0], found["percent_not_reached"][9], found["n"][9]) == (12.5, 5, 760)
    options = (
        groupscore.reliability(answers[100:], "options", items=keys).set_index(["item", "code"]).loc["item002", "A"]
    )
    chose = answers["item002"][100:] == "A"
    rest = (answers[100:] == keys["key"].tolist()).drop(columns="item002").sum(axis=1)
    wanted = [100 * chose.mean(), 100 * rest[chose].mean() / 9, np.corrcoef(chose, rest)[0, 1]]
    assert options[["percent", "mean_rest", "point_biserial"]].tolist() == pytest.approx(wanted)


def test_a_file_as_people_save_it(tmp_path):
    untidy = SCORES.astype(str).assign(**{"Student ID": range(400), "name": "A. Name", "Total": SCORES.sum(axis=1)})
    (tmp_path / "scores.csv").write_text("Spring test\n\n" + untidy.to_csv(index=False, sep=";") + ";" * 12 + "\n")
    assert statistics(tmp_path / "scores.csv")["alpha"] == pytest.approx(alpha(SCORES))


def test_totals_and_groups_are_no_items_and_an_item_table_may_be_a_path(tmp_path):
    others = {"Raw Score": SCORES.sum(axis=1) // 2, "group": [0, 1] * 200, "Site": 1}
    assert statistics(SCORES.assign(**others))["alpha"] == pytest.approx(alpha(SCORES))
    pd.DataFrame({"item": SCORES.columns[:4]}).to_csv(tmp_path / "items.csv", index=False)
    assert statistics(SCORES, items=tmp_path / "items.csv")["alpha"] == pytest.approx(alpha(SCORES.iloc[:, :4]))


def test_missing_codes():
    coded = SCORES.mask(np.arange(4000).reshape(400, 10) % 23 == 0, 9)
    assert statistics(coded, omitted=9)["alpha"] == pytest.approx(alpha(coded.replace(9, 0)))
    assert statistics(coded, missing="9").equals(statistics(coded.replace(9, np.nan)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SCORES.assign(item004=[9, *SCORES["item004"][1:]]), {}, "'item004' holds 9, .* --missing 9"),
        (SCORES.assign(item004=[-1, *SCORES["item004"][1:]]), {}, "'item004' holds -1"),
        (SCORES.assign(item004=["1", "l"] * 200), {}, "'item004', row 2: the text in this cell is not a number"),
        (SCORES.assign(year=[7, 8] * 200), {}, "'year' has higher values"),
        (SCORES.add(1).assign(years=[12, 13] * 200), {}, "'years' has higher values"),
        (
            SCORES.assign(pupil=[0, 70017] * 200),
            {"items": pd.DataFrame({"item": ["pupil", *SCORES], "max_score": 1})},
            "'pupil' holds long",
        ),
        (SCORES.assign(height=np.arange(400)), {}, "'height' has too many values"),
        (SCORES.replace({0: "A", 1: "B", 2: "C", 3: "D"}), {}, "score any letters by a `key`"),
        (SCORES[:0], {}, "no rows"),
        (SCORES, {"per": "page"}, "per: .*'block', 'form'"),
        (SCORES, {"show": "item"}, "show: .*'items'"),
        (SCORES, {"show": "positions"}, "need --booklets"),
        (SCORES, {"by": "sex"}, "sex"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(InputError, match=message):
        groupscore.reliability(data, **options)


@settings(max_examples=12)
@given(st.integers(1, 6), st.integers(2, 4), st.integers(0, 1000))
def test_tiny_files_give_numbers_or_gaps(students, items, seed):
    random = np.random.default_rng(seed)
    scores = pd.DataFrame(random.choice([0, 1, 1, np.nan], (students, items))).add_prefix("item").assign(item0=1)
    for show in ("test", "items", "options"):
        found = groupscore.reliability(scores, show, columns="item*").select_dtypes("number")
        assert not np.isinf(found.to_numpy(float)).any()


@pytest.mark.parametrize("call", [groupscore.reliability, groupscore.fit, groupscore.score])
def test_a_copied_column_is_refused(call):
    scores = pd.DataFrame(np.random.default_rng(5).integers(0, 2, (200, 4)), columns=[*"abcd"])
    with pytest.raises(InputError, match="b and e have identical responses from all 200 students"):
        call(scores.assign(e=scores.b))
