import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.analyses.similarity import links
from groupscore.analyses.similarity.links import METHODS
from groupscore.analyses.similarity.omits import codes_for_no_answer
from support.studies import command, plain_study

from benchmarks.simulators.copying import copying_in_one_site, honest_sitting


def sheets(sitting):
    letters = pd.DataFrame(np.array([*"ABCD", None])[sitting.answers]).add_prefix("q")
    return letters.assign(id=letters.index, site=sitting.site)


def ends(found):
    return found["id"].astype(int).to_numpy(), found["other_id"].astype(int).to_numpy()


@pytest.mark.parametrize("within", ["site", None])
def test_fifty_who_copied_the_hardest_items_are_found(within):
    """In the second sitting no pair is a discovery among all pairs, so the ring must be found from a lead."""
    caught, honest, flagged = [], 0, 0
    for seed in (0, 116):
        sitting, copiers = copying_in_one_site(seed)
        first, second = ends(groupscore.similarity(sheets(sitting), within=within))
        true = sitting.involved[first] & sitting.involved[second]
        caught.append(np.isin(copiers, [first[true], second[true]]).sum())
        honest, flagged = honest + (~true).sum(), flagged + len(true)
    assert np.mean(caught) >= 48
    assert honest <= 0.01 * flagged


@pytest.mark.parametrize("method", METHODS)
def test_each_index_finds_a_copied_sheet_and_nobody_else(method):
    sitting = honest_sitting(300, 60, 3, 5)
    sitting.copy(np.array([299]), source := int(np.argsort(sitting.theta)[40]), 60)
    found = groupscore.similarity(sheets(sitting), method, key="A" * 60)
    assert [set(each) for each in zip(*ends(found), strict=True)] == [{299, source}]
    assert found["matching_wrong"][0] == (sitting.answers[source] > 0).sum()
    assert found["flag"][0] == "a reason to look, not proof"


@pytest.mark.parametrize("show", ["pairs", "examinees", "groups"])
def test_an_honest_sitting_gives_an_empty_table(show):
    found = groupscore.similarity(sheets(honest_sitting(400, 40, 4, 1)), key="A" * 40, show=show)
    assert (len(found), found.columns[-1]) == (0, "flag")


def test_copying_in_a_room_is_told_from_preknowledge_across_sites():
    sitting = honest_sitting(600, 50, 6, 4)
    weak = np.argsort(sitting.theta)
    room = weak[sitting.site[weak] == 2]
    sitting.copy(room[:5], room[20], 45)
    sitting.copy(spread := weak[sitting.site[weak] != 2][:12], weak[sitting.site[weak] != 2][200], 35)
    groups = groupscore.similarity(sheets(sitting), show="groups")
    assert list(groups["examinees"]) == [13, 6]
    assert list(groups["site_pattern"].str.split(":").str[0]) == ["across sites", "one site"]
    sites = groupscore.similarity(sheets(sitting), show="sites").set_index("site")
    assert list(sites.loc["2", ["examinees", "flagged", "links_within", "links_across"]]) == [100, 6, 15, 0]
    assert set(spread) <= set(groupscore.similarity(sheets(sitting), show="examinees")["id"].astype(int))


@pytest.mark.parametrize("method", ["omega", "k2"])
def test_blocks_and_row_order_change_nothing(monkeypatch, caplog, method):
    frame, options = sheets(copying_in_one_site(1)[0]), {"key": "A" * 50, "fdr": 0.1}
    whole = groupscore.similarity(frame, method, **options)
    monkeypatch.setattr(links, "EXAMINEES_IN_A_BLOCK", 300)
    with caplog.at_level("INFO", "groupscore"):
        cut = groupscore.similarity(frame[::-1], method, **options)
    assert "of 499,500 pairs" in caplog.text
    assert list(cut.query("method == @method")["p"]) == pytest.approx(
        list(whole.query("method == @method")["p"]), rel=0.02
    )


@pytest.mark.parametrize("method", ["omega", "s2"])
def test_a_matrix_sampled_study_within_schools(tmp_path, method):
    sitting = honest_sitting(600, 90, 6, 6)
    source = next(each for each in np.argsort(sitting.theta)[60:] if each < 500)
    sitting.copy(np.array([source + 18]), source, 90)
    booklet = np.arange(600) // 6 % 3
    sitting.answers[booklet[:, None] == np.arange(90) // 30] = -1
    frame = sheets(sitting).assign(booklet=booklet)
    items = pd.DataFrame({"item": frame.columns[:90], "subscale": "all", "model": "2PL", "key": "A", "n_options": 4})
    study = plain_study(tmp_path, {"path": frame, "id": "id"}, items=items, design={"method": "srs", "school": "site"})
    study.ingest()
    found = study.similarity(method, within="school")
    assert [set(each) for each in zip(*ends(found), strict=True)] == [{source, source + 18}]
    assert (found["items"][0], found["site"][0]) == (60, str(source % 6))
    assert found["p"][0] == pytest.approx(
        groupscore.similarity(frame, method, key=items, within="site")["p"][0], rel=0.01
    )
    if method == "s2":
        with pytest.raises(InputError, match="as if there were several forms"):
            groupscore.similarity(frame.drop(columns="booklet"), method, key=items)


def test_an_untidy_file_on_the_command_line(tmp_path, capsys):
    sitting = honest_sitting(200, 40, 2, 7)
    sitting.copy(np.array([1]), int(np.argmin(sitting.theta)), 40)
    sitting.answers[100:110, 10:] = -1
    frame = sheets(sitting)
    untidy = frame.fillna("9").rename(columns={"id": "Student ID", "site": "School"})
    untidy.loc[::2, "q3"] = untidy["q3"].str.lower() + " "
    untidy.to_csv(tmp_path / "answers.csv", sep=";", index=False)
    code, _, notes = command(
        capsys, "similarity", tmp_path / "answers.csv", "--missing", "9", "--out", tmp_path / "out.csv"
    )
    assert (code, "A flag is a reason to look, not proof" in notes) == (0, True)
    assert list(pd.read_csv(tmp_path / "out.csv")["p"]) == pytest.approx(list(groupscore.similarity(frame)["p"]))


@pytest.mark.parametrize(
    ("options", "omit"), [("ABCD", "*"), ("ABCD", "O"), ("ABCD", "0"), ("ABCD", "Not reached"), ("1234", "9")]
)
def test_those_who_stopped_early_are_not_taken_for_copiers(caplog, options, omit):
    sitting = honest_sitting(300, 40, 2, 7)
    sitting.answers[:20, 25:] = -1
    frame = pd.DataFrame(np.array([*options, omit])[sitting.answers]).add_prefix("q")
    assert groupscore.similarity(frame).empty
    assert f"'{omit.upper()}'" in caplog.text
    assert len(groupscore.similarity(frame, missing="none", show="examinees")) >= 15


@pytest.mark.parametrize(
    ("codes", "keyed", "omits"),
    [
        ("A B C D F G H J", "", ""),
        ("A B C D T F", "", ""),
        ("A B C D Y N", "A N", ""),
        ("A B C 1 2 3", "", ""),
        ("0 1", "", ""),
        ("0 1 2 3", "", ""),
        ("1 2 3 4 5 6 7 8 9", "", ""),
        ("0 1 2 3", "0 1 2 3", ""),
        ("0 1 2 3 4", "1 2 3 4", "0"),
        ("1 2 3 4 8 9 -", "", "8 9 -"),
        ("-9 0 1", "", "-9"),
    ],
)
def test_options_are_told_from_codes_for_no_answer(codes, keyed, omits):
    assert codes_for_no_answer([set(codes.split())], set(keyed.split())) == [set(omits.split())]


@pytest.mark.parametrize(("answers", "keyed"), [("0 1", ""), ("0 1", "1"), ("O X", ""), ("+ -", ""), ("7 9 12", "12")])
def test_beside_items_of_letters_another_kind_keeps_its_answers(answers, keyed):
    items = [{*"ABCD", "O", "*"}, {*answers.split(), "*"}]
    assert codes_for_no_answer(items, set(keyed.split())) == [{"O", "*"}, {"*"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "k"}, "needs the key"),
        ({"method": "omga"}, "Did you mean 'omega'"),
        ({"key": "AB"}, "2 answers for 20 items"),
        ({"key": "1" * 20}, "the file's own codes"),
        ({"columns": ["q1", "q2"]}, "5 items or more"),
        ({"missing": list("ABCD")}, "has no answers"),
        ({"fdr": 5}, "at most 0.25"),
        ({"within": "id"}, "there is no pair"),
        ({"where": {"id": [1, 2]}}, "it takes 30"),
        ({"pair": [1, 999]}, "0 examinees with answers have the second id"),
        ({"columns": ["q*", "id"]}, "more than 30 values"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        groupscore.similarity(sheets(honest_sitting(60, 20, 2, 0)), **options)
