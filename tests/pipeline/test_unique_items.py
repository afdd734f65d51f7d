"""Items with parameters of their own in some groups: stated, found, given back, and used by every reader."""

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError, Study
from scipy.special import expit
from support.shared import shared
from support.studies import plain_study, through_csv

NAMES = [f"q{index}" for index in range(20)]
ITEMS = pd.DataFrame({"item": NAMES, "subscale": "t", "model": "2PL"})
B, SLOPE = np.tile(np.linspace(-1, 1, 4), 5), 1.5
MEANS = {"A": 0.0, "B": 0.5, "C": -0.4, "D": 0.2, "E": -0.2}
SHIFTS = {("B", 1): 1.3, ("C", 1): 1.3, ("D", 1): -1.3, ("B", 2): 1.2, ("B", 6): 1.2, ("E", 9): -1.2}
QUICK = {"conditioning": {"plausible_values": 4, "components": [], "shape": "normal"}, "tables": []}


def countries(each=900, means=MEANS, shifts=SHIFTS, seed=1):
    random, tables = np.random.default_rng(seed), []
    for country, mean in means.items():
        theta = random.normal(mean, 1, each[country] if isinstance(each, dict) else each)
        b = B + [shifts.get((country, item), 0) for item in range(20)]
        right = random.random((len(theta), 20)) < expit(SLOPE * (theta[:, None] - b))
        tables.append(pd.DataFrame(right * 1, columns=NAMES).assign(country=country, theta=theta))
    return pd.concat(tables, ignore_index=True)


def study_of(folder, students, items=ITEMS, **calibration):
    design = {"method": "srs", "jurisdiction": "country", "independent": "country"}
    calibration = {"groups": "country", "standard_errors": False} | calibration
    folder.mkdir(exist_ok=True)
    return plain_study(folder, students, design=design, items=items, calibration=calibration, **QUICK)


def table_of(*rows):
    return pd.DataFrame([(*row, None)[:3] for row in rows], columns=["item", "group", "status"])


def pairs_of(study):
    return {(row.group[-1], int(row.item[1:])) for row in study.export("unique_items").itertuples()}


def test_unique_parameters_agree_with_mirt(tmp_path):
    """mirt 1.46.1: multipleGroup(x, 1, IDCNTRY, itemtype="gpcm", invariance=c(common, "free_means", "free_var"),
    TOL=1e-6, quadpts=81, technical=list(theta_lim=c(-8, 10)), SE=TRUE), where `common` are the other eight items.
    """
    students = pd.read_csv(shared("data/international/timss2011_aus_twn_items.csv"))
    names = students.columns[:11]
    items = pd.DataFrame(
        {"item": names, "subscale": "math", "model": np.where(students[names].max() > 1, "GPCM", "2PL")}
    )
    unique = table_of(("M032166", 158), ("M032757", 158), ("M032626", "IDCNTRY = 158"))
    calibration = {"groups": "IDCNTRY", "unique": unique, "tolerance": 1e-5}
    study = plain_study(tmp_path, students, items=items, calibration=calibration, **QUICK)
    study.calibrate()
    found = study.export("items").fillna({"group": "", "intercept2": 0}).set_index(["item", "group"])
    expected = {
        ("M032166", ""): [1.2395, 0.9127, 0],
        ("M032166", "IDCNTRY=158"): [1.1861, -0.4351, 0],
        ("M032757", ""): [1.1766, -1.2597, 0.8189],
        ("M032757", "IDCNTRY=158"): [0.8309, -2.3507, 0.4064],
        ("M032626", ""): [1.2104, -0.4197, 0],
        ("M032626", "IDCNTRY=158"): [1.6413, 0.6389, 0],
        ("M032761", ""): [2.3605, -2.4005, -5.3483],
    }
    values = found.loc[list(expected), ["slope", "intercept1", "intercept2"]].to_numpy()
    assert values == pytest.approx(np.array(list(expected.values())), abs=1e-3)
    errors = found.loc[("M032626", "IDCNTRY=158"), ["slope_se", "intercept1_se"]].tolist()
    assert errors == pytest.approx([0.2016, 0.1860], abs=2e-3)
    taipei = study.export("groups").iloc[1]
    assert [taipei["mean"], taipei["sd"] ** 2, taipei["mean_se"]] == pytest.approx([1.5339, 1.4287, 0.0773], abs=1e-3)
    assert taipei["log_likelihood"] == pytest.approx(-10031.704, abs=0.01)
    assert taipei["percent_common"] == pytest.approx(100 * 8 / 11)


@pytest.fixture(scope="module")
def students():
    return countries()


@pytest.fixture(scope="module")
def searched(tmp_path_factory, students):
    unique = {"rmsd": 0.12, "path": table_of(("q19", "A; E", "dropped"))}
    study = study_of(tmp_path_factory.mktemp("searched"), students, unique=unique)
    study.run()
    return study


def parameters_in(study, country):
    """Slopes and intercepts by item, NaN where it is dropped."""
    rows = study.export("items")
    rows = rows[rows["group"].isna() | rows["group"].str.contains(f"={country}", na=False)]
    return rows.drop_duplicates("item", keep="last").set_index("item").loc[NAMES, ["slope", "intercept1"]].to_numpy().T


def test_the_search_frees_the_planted_pairs_and_groups_that_deviate_alike_share(searched):
    assert pairs_of(searched) == {*SHIFTS, ("A", 19), ("E", 19)}
    rows = searched.export("items", where={"item": "q1"})
    assert rows["group"].fillna("").tolist() == ["", "country=B; country=C", "country=D"]
    assert rows["b"].tolist() == pytest.approx(B[1] + np.array([0, 1.3, -1.3]), abs=0.2)
    assert rows["n"].tolist() == [1800, 1800, 900]
    groups = searched.export("groups")
    assert groups["percent_common"].tolist() == pytest.approx([95, 85, 95, 95, 90])
    assert groups["dropped_items"].tolist() == [1, 0, 0, 0, 1]


def test_plausible_values_and_direct_regression_recover_the_means(searched, students):
    truth = students.groupby("country")["theta"].mean()
    truth = (truth - truth["A"]) / students.query("country == 'A'")["theta"].std()
    assert searched.estimate("t", by="country")["estimate"].tolist() == pytest.approx(truth.tolist(), abs=0.06)
    direct = searched.regress("t ~ 1", method="direct", by="country").query("term == 'intercept'")
    assert direct["estimate"].tolist() == pytest.approx(searched.export("groups")["mean"].tolist(), abs=0.003)


@pytest.mark.parametrize("country", ["B", "E"])
def test_a_student_is_scored_with_the_groups_parameters(searched, students, country):
    (slope, intercept), theta = parameters_in(searched, country), np.linspace(-6, 6, 241)
    own, kept = (students["country"] == country).to_numpy(), ~np.isnan(slope)
    chance, right = (
        expit(slope[kept, None] * theta + intercept[kept, None]),
        students.loc[own, NAMES].to_numpy()[:, kept],
    )
    density = np.exp(right @ np.log(chance) + (1 - right) @ np.log(1 - chance) - theta**2 / 2)
    scores = searched.score("eap", prior=[0, 1], person_fit=True)[own]
    assert scores["t"].tolist() == pytest.approx((density @ theta / density.sum(axis=1)).tolist(), abs=1e-3)
    assert set(scores["items"]) == {kept.sum()}
    assert (scores["lz_p"] < 0.05).mean() < 0.07


def test_fit_is_of_each_groups_own_parameters(searched):
    by_country, stored = searched.fit(by="country"), searched.export("item_fit")
    assert len(by_country) == 98
    assert max(by_country["rmsd"].max(), stored["rmsd"].max()) < 0.06
    assert (by_country["infit"] - 1).abs().max() < 0.15
    alone = searched.fit(where={"country": "B"})
    assert alone["rmsd"].tolist() == pytest.approx(by_country.query("country == 'B'")["rmsd"].tolist(), abs=1e-3)
    assert (alone["p"][[1, 2, 6]] > 0.05).all()


def test_an_analysis_that_needs_one_set_of_parameters_refuses_several(searched):
    with pytest.raises(InputError, match=r"different parameters.*--where country=A"):
        searched.fit("q3")
    assert searched.fit("q3", where={"country": "B"})["adjusted"].abs().max() < 0.15


def test_the_report_shows_the_shares(searched, tmp_path):
    searched.report(out=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "items that are common" in page and '>E</th><td class="words">q9</td>' in page


def test_an_export_can_be_given_back(searched, students, tmp_path):
    searched.export("items", out=tmp_path / "items.csv")
    given = study_of(tmp_path, students[students["country"] != "D"], tmp_path / "items.csv")
    given.run()
    assert not given.export("items")["estimated"].any()
    for country in "ABE":
        assert parameters_in(given, country) == pytest.approx(parameters_in(searched, country), nan_ok=True)
    expected = searched.export("groups").query("country != 'D'")["mean"]
    assert given.export("groups")["mean"].tolist() == pytest.approx(expected.tolist(), abs=2e-3)


def test_a_held_item_can_be_freed_in_every_group(tmp_path):
    students = countries(600, {"A": 0, "B": 0.5}, {("A", 1): 1.3, ("B", 1): 1.3})
    study = study_of(tmp_path, students, ITEMS.assign(a=SLOPE, b=B, D=1), unique={"rmsd": 0.12})
    study.calibrate()
    rows = study.export("items", where={"item": "q1"})
    assert rows["b"].tolist() == pytest.approx([B[1], B[1] + 1.3], abs=0.15)
    assert rows["n"].tolist() == [0, 1200]
    assert study.fit()["displacement"].abs().max() < 0.15


def test_noise_frees_nothing_even_in_small_groups_under_a_low_threshold(tmp_path):
    sizes = dict(zip("ABCDEFGH", [600, 600, 40, 60, 110, 110, 150, 150], strict=True))
    study = study_of(tmp_path, countries(sizes, dict.fromkeys(sizes, 0), {}), unique={"rmsd": 0.03})
    study.calibrate()
    assert study.fit(by="country")["rmsd"].max() > 0.08
    assert set(study.export("groups")["percent_common"]) == {100}


def test_half_of_a_groups_items_stay_common(tmp_path, caplog):
    shifts = {("C", item): 1.2 * (-1) ** item for item in range(16)}
    study = study_of(tmp_path, countries(700, dict.fromkeys("ABC", 0), shifts), unique={"rmsd": 0.08})
    study.calibrate()
    assert study.export("groups")["percent_common"].tolist() == [100, 100, 50]
    assert "the link needs them" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("q01", "B")], "row 2: no operational item is named 'q01'"),
        ([("q1", "Z")], "no group 'Z'"),
        ([("q1", "language=fr")], "'language' is not in calibration.groups"),
        ([("q1", "B"), ("Q1", "a; b")], "also in row 2"),
        ([("q1", "B", "droped")], "Did you mean 'dropped'"),
        ([("q1", "A"), ("q1", "B")], "no group is left with the common parameters of q1"),
        ([(name, "B") for name in NAMES], "No chain of common items"),
        ([("q0", "B")], "nobody in country=B scored 0 on q0"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, rows, message):
    students = countries(80, {"A": 0, "B": 0}, {("B", 0): -20 * ("nobody" in message)})
    with pytest.raises(InputError, match=message.replace("row 2", r"row \d")):
        study_of(tmp_path, students, unique=table_of(*rows)).calibrate()


def test_a_tiny_country_is_not_left_to_set_the_common_parameters(tmp_path):
    students = countries({"A": 500, "B": 500, "C": 500, "D": 30}, dict.fromkeys("ABCD", 0), {})
    students.loc[students["country"] == "D", "q1"] = 1 * (students["theta"] < 0)
    study = study_of(tmp_path, students, unique={"rmsd": 0.05})
    study.calibrate()
    assert study.export("items", where={"item": "q1"})["n"].tolist() == [1530]


def test_an_item_that_a_whole_country_failed_is_named_and_frees_no_other(tmp_path, caplog):
    study = study_of(tmp_path, countries(400, dict.fromkeys("ABC", 0), {("C", 0): 30}), unique={"rmsd": 0.12})
    study.calibrate()
    assert "q0 (country=C)" in caplog.text
    assert study.export("items", where={"item": "q0"})["n"].tolist() == [1200]


def test_a_search_counts_jurisdictions_equally_though_they_are_one_sample(tmp_path):
    students = countries(400, dict.fromkeys("ABCD", 0), {("A", 1): 1.5})
    students["w"] = np.where(students["country"] == "A", 50, 1)
    keys = {"design": {"method": "srs", "jurisdiction": "country", "weight": "w"}, "items": ITEMS} | QUICK
    study = plain_study(tmp_path, students, calibration={"groups": "country", "unique": {"rmsd": 0.12}}, **keys)
    study.calibrate()
    assert pairs_of(study) == {("A", 1)}


def test_the_wright_map_has_the_common_parameters(searched):
    steps = searched.fit("wright").query("kind == 'item'")
    common = searched.export("items").drop_duplicates("item")
    assert steps["theta"].tolist() == pytest.approx(common["b"].tolist(), abs=1e-6)


def test_unique_items_need_groups(tmp_path):
    with pytest.raises(InputError, match="groups: country"):
        study_of(tmp_path, countries(30), unique={"rmsd": 0.12}, groups=[]).calibrate()


@pytest.mark.slow
def test_a_pair_that_one_cycle_frees_is_freed_in_all_and_the_trend_is_true(tmp_path):
    means = {"A": 0.0, "B": 0.3, "C": -0.3}
    first = countries(1000, means, {("B", 1): 1.3, ("B", 2): 0.4}, seed=2)
    second = countries(1000, means | {"B": 0.6}, {("B", 1): 1.3, ("B", 2): 1.3, ("B", 5): 1.3}, seed=3)
    keys = {"design": {"method": "srs", "jurisdiction": "country", "independent": "country"}, "items": ITEMS}
    keys |= {"calibration": {"groups": "country", "unique": {"rmsd": 0.12}}} | QUICK
    cycles = {2018: {"students": {"path": first}}, 2022: {"students": {"path": second}}}
    study = Study({"cycles": cycles} | keys, folder=tmp_path)
    study.run()
    earlier = Study({"cycles": cycles, "cycle": "2018"} | keys, folder=tmp_path).export("unique_items")
    assert dict(zip(earlier["item"], earlier["source"], strict=True)) == {
        "q1": "rmsd",
        "q2": "another cycle",
        "q5": "another cycle",
    }
    assert not study.drift()["split"].any()
    truth = second.groupby("country")["theta"].mean() - first.groupby("country")["theta"].mean()
    trend = study.trend("t", by="country")
    assert trend["estimate"].tolist() == pytest.approx(truth.tolist(), abs=0.06)


def test_a_cycle_with_no_search_and_another_name_for_its_countries_frees_them_too(tmp_path):
    first, second = (countries(400, dict.fromkeys("ABC", 0), {("B", 1): 1.5}, seed) for seed in (2, 3))
    searching = {"groups": "country", "unique": {"rmsd": 0.12}}
    cycles = {
        2018: {"students": {"path": first}, "calibration": searching},
        2022: {"students": {"path": second.rename(columns={"country": "CNT"})}, "calibration": {"groups": "CNT"}},
    }
    keys = {"cycles": cycles, "design": {"method": "srs"}, "items": ITEMS, "calibration": {"standard_errors": False}}
    study = Study(keys | QUICK, folder=tmp_path)
    study.calibrate()
    assert pairs_of(study) == {("B", 1)}


@pytest.mark.slow
def test_cycles_with_unique_items_a_reporting_scale_and_a_field_test(tmp_path):
    shifts, means = {("B", item): 1.5 for item in range(4)}, {"A": 0, "B": 0.4}
    first, second = countries(800, means, shifts, 2), countries(800, {"A": 0.5, "B": 0.4}, shifts, 3)
    items = ITEMS.assign(content=["first"] * 5 + ["second"] * 15, status=["operational"] * 19 + ["field"])
    keys = {"cycles": {2018: {"students": {"path": first}}, 2022: {"students": {"path": second}}}, "items": items}
    keys |= {"calibration": {"groups": "country", "unique": table_of(*((name, "B") for name in NAMES[:4]))}}
    study = Study(keys | {"design": {"method": "srs"}, "reporting_scales": ["content"]} | QUICK, folder=tmp_path)
    study.run()
    whole, part = (study.trend(name)["link_error"].item() for name in ("t", "first"))
    assert part / whole == pytest.approx(np.sqrt(19 / 5), rel=0.03)
    assert study.export("items", where={"item": "q19"})["b"].item() == pytest.approx(B[19], abs=0.15)


def test_groups_of_two_variables_with_reporting_scales_and_a_field_test(tmp_path):
    students = countries(700, {"A": 0, "B": 0.5}, {("B", item): 1.5 for item in range(5)})
    students["language"] = np.where(students["country"] == "B", students.index % 2 + 1, 1)
    items = ITEMS.assign(content=["first"] * 10 + ["second"] * 10, status=["operational"] * 19 + ["field"])
    rows = [(name, "Bee") for name in NAMES[:4]] + [("q4", "country=B,language=1"), ("q4", "language=2", "dropped")]
    calibration = {"groups": ["country", "language"], "unique": table_of(*rows)}
    keys = {"variables": {"country": {"labels": {"B": "Bee"}}}, "reporting_scales": ["content"]} | QUICK
    study = plain_study(tmp_path, students, items=items, calibration=calibration, **keys)
    study.run()
    assert through_csv(study, "unique_items", tmp_path)["status"].tolist() == ["unique"] * 9 + ["dropped"]
    gap = students.groupby("country")["theta"].mean().diff()["B"]
    assert study.estimate("first", by="country")["estimate"].diff()[1] == pytest.approx(gap, abs=0.12)
    assert study.export("items", where={"item": "q19"})["b"].item() == pytest.approx(B[19], abs=0.15)
