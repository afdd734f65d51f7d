"""State, district and national samples combined."""

import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from groupscore.common.errors import InputError
from support.studies import Simulated

DESIGN = {
    "method": "jk2",
    "weight": "w",
    "stratum": "zone",
    "unit": "school",
    "school": "school",
    "jurisdiction": "state",
}


def drawn(places, weight, seed):
    """Two students in a school for each (state, district, sector). Ids, schools and zones restart in each sample."""
    rows = pd.DataFrame(np.repeat(places, 2, axis=0), columns=["state", "district", "sector"])
    school = rows.index // 2
    y = np.random.default_rng(seed).normal(size=len(rows))
    return rows.assign(id=rows.index, school=school, zone=school // 2, w=weight, y=y)


# State 3 has no sample of its own, district 7 has one and district 8 has none, and sector 2 is only national.
FRAMES = {
    "national": drawn([(1, 7, 1), (2, 9, 1), (1, 8, 1), (3, 5, 1), (1, 7, 2), (3, 5, 1)], 12.0, 1),
    "state": drawn([(1, 7, 1), (1, 8, 1), (1, 7, 1), (1, 0, 1), *[(2, 9, 1)] * 4], 4.0, 2),
    "district": drawn([(1, 7, 1)] * 4, 2.0, 3),
}


def combined(folder, frames=FRAMES, engine=None, keys=None, **combine):
    content = {
        "students": {"id": "id"},
        "samples": [{"path": frame, "role": role} for role, frame in frames.items()],
        "combine": {"district": "district", "within": "sector"} | combine,
        "design": DESIGN,
    }
    study = Study(content | (keys or {}), folder=folder, engine=engine)
    study.ingest()
    return study


# The share of each school above. A composite goes by the sampling rates, 1/12 : 1/4 : 1/2.
REPLACED = [0, 0, 0, 1, 1, 1] + [0, 1, 0, 1, 1, 1, 1, 1] + [1] * 4
COMPOSITE = [0.1, 0.25, 0.25, 1, 1, 1] + [0.3, 0.75, 0.3, *[0.75] * 5] + [0.6] * 4
STATED = [0.25, 0.5, 0.5, 1, 1, 1] + [0.25, 0.5, 0.25, *[0.5] * 5] + [0.5] * 4


def check_weights(study, shares):
    everyone, share = pd.concat(FRAMES.values()), np.repeat(shares, 2)
    weights, expected = study.export("weights"), everyone.w * share
    np.testing.assert_allclose(weights.weight, expected[share > 0])
    # Every zone of every sample is still a pair, the national ones across the states' borders.
    changes = weights.filter(like="replicate").to_numpy() / weights[["weight"]].to_numpy() - 1
    zone = np.repeat(np.arange(9), 4)[share > 0]
    side = np.resize([1, 1, -1, -1], 36)[share > 0]
    products = changes @ changes.T
    same = zone[:, None] == zone
    np.testing.assert_allclose(products[same], np.outer(side, side)[same], atol=1e-12)
    states = study.estimate("y", by="state")
    by_hand = (everyone.y * expected).groupby(everyone.state.to_numpy()).sum() / np.bincount(everyone.state, expected)[
        1:
    ]
    np.testing.assert_allclose(states.estimate, by_hand)
    assert states.n.sum() == (share > 0).sum()


@pytest.mark.parametrize(
    ("combine", "shares"),
    [
        ({"method": "replace"}, REPLACED),
        ({"method": "composite"}, COMPOSITE),
        ({"method": "composite", "shares": {"national": 1, "state": 1, "district": 2}}, STATED),
    ],
)
def test_combined_weights_by_hand(tmp_path, combine, shares):
    check_weights(combined(tmp_path, **combine), shares)


def test_totals_are_met_after_the_samples_are_combined(tmp_path):
    steps = [{"poststratify": {"by": "state", "totals": {1: 90, 2: 30, 3: 50}}}]
    study = combined(tmp_path, keys={"weighting": steps}, method="composite")
    assert study.weighting().kind.tolist() == ["input", "combine: composite", "poststratify"]
    np.testing.assert_allclose(study.weighting(show="jurisdictions").query("step == 2").weighted_n, [90, 30, 50])
    assert study.estimate("y", by="sample_role").n.tolist() == [8, 12, 16]


def test_a_changed_method_is_weighted_again(tmp_path):
    combined(tmp_path, method="replace")
    check_weights(combined(tmp_path, method="composite"), COMPOSITE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": None}, "would be counted twice"),
        ({"district": None}, "a district sample needs combine.district"),
        ({"shares": {"state": 1}}, "a share for the role of every sample"),
        ({"keys": {"students": "other.csv"}}, "leave out students.path"),
        ({"keys": {"design": DESIGN | {"jurisdiction": None}}}, "needs design.jurisdiction"),
        ({"frames": FRAMES | {"state": FRAMES["state"].drop(columns="district")}}, "has no column 'district'"),
        ({"frames": FRAMES | {"district": FRAMES["district"].assign(district=None)}}, "row 1: the value is missing"),
        ({"frames": FRAMES | {"state": FRAMES["state"].assign(id=1)}}, "a duplicate of the id"),
    ],
)
def test_bad_samples_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        combined(tmp_path, **{"method": "composite"} | options)


# A fifth of the national weight is in private schools, which score 50 higher.
PUBLIC = drawn([(1, 0, 1), (2, 0, 1)] * 100, 1.0, 4).assign(y=0.0)
BOTH = drawn([(1, 0, 1), (2, 0, 1)] * 20 + [(1, 0, 2), (2, 0, 2)] * 5, 5.0, 5).eval("y = 50.0 * (sector - 1)")


@pytest.mark.parametrize("method", ["replace", "composite"])
def test_a_state_sample_does_not_stand_for_schools_that_it_lacks(tmp_path, method):
    frames = {"national": BOTH, "state": PUBLIC}
    with pytest.raises(InputError, match=r"10 schools of the national sample have sector = 2, and 20%.*combine.within"):
        combined(tmp_path, frames, method=method, within=[])
    assert combined(tmp_path, frames, method=method).estimate("y").estimate[0] == pytest.approx(10)


def test_differences_that_show_no_gap_in_coverage_pass(tmp_path):
    national = BOTH.drop(columns="y").assign(
        source="nation", booklet=[1, 2] * 50, rare=BOTH.school < 2, asked_here=BOTH.school % 3
    )
    state = PUBLIC.drop(columns="y").assign(source="state", booklet=1, rare=False, asked_here=np.nan)
    study = combined(tmp_path, {"national": national, "state": state}, method="replace", within=[], covered="sector")
    assert study.export("weights").weight.sum() == 400


def test_jurisdictions_with_no_usable_data_are_flagged_and_the_others_finish(tmp_path, caplog):
    simulated = Simulated(tmp_path, students=1200, subscales=1, jurisdictions=4)
    students = simulated.students.assign(answered=lambda rows: 1 * (rows.state != 2))
    students.loc[students.state == 3, list(simulated.items.item)] = np.nan
    steps = [{"nonresponse": {"respondents": {"answered": 1}}}]
    study = simulated.study({"weighting": steps, "tables": [{"score": "composite", "by": "state"}]}, students=students)
    study.run()
    assert study.weighting().flag[1] == "no students left in state=2"
    assert "Only 0 students" in caplog.text
    result = study.estimate("composite", by="state").dropna(subset="estimate")
    assert result.state.tolist() == [1, 4] and (result.se > 0).all()
    assert result.attrs["left_out"]["missing composite"] == 300
    rows = study.estimate("composite", by="state")
    assert rows.state.tolist() == [1, 3, 4] and rows.n.tolist() == [300, 0, 300]
    assert rows.flag.str.startswith("no estimate").tolist() == [False, True, False]
    assert study.export("estimates").n.tolist() == [300, 0, 300]
    wholes = [
        study.estimate("composite"),
        study.regress("composite ~ 1"),
        study.compare("composite", by="state", against="nation"),
        study.gap("composite", a={"state": 1}, b="all"),
    ]
    assert all((each.flag == "leaves out state 3, with no plausible values").all() for each in wholes)
    parts = [
        study.estimate("composite", where={"state": [1, 4]}),
        study.compare("composite", by="state"),
        study.gap("composite", a={"state": 1}, b={"state": 4}),
    ]
    assert all((each.flag == "").all() for each in parts)


@pytest.mark.parametrize("table", ["weights", "scores", "students"])
def test_exports_tell_apart_the_ids_that_repeat_across_roles(tmp_path, table):
    rows = combined(tmp_path, method="composite").export(table)
    assert list(rows.columns[:3]) == ["id", "state", "sample_role"]
    assert rows.sample_role.tolist() == [role for role, frame in FRAMES.items() for _ in frame.index]
    assert rows.duplicated(["id", "state"]).any()
    assert not rows.duplicated(["id", "state", "sample_role"]).any()
