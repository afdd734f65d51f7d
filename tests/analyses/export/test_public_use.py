"""A public-use file is judged from the file itself, as a reader who knew every student's background would see it."""

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore.survey.disclosure import replicates
from groupscore.survey.disclosure.risk import Protection, classes_of
from groupscore.survey.disclosure.swapping import pooled_weights, with_safe_classes
from groupscore.survey.disclosure.values import redrawn
from hypothesis import given
from hypothesis import strategies as st
from support.studies import command, plain_study, through_csv

COUNT, SCHOOLS, DRAWS = 2400, 120, 5
COLUMNS = ["sex", "language", "income"]
DESIGN = {"method": "jk2", "weight": "w", "stratum": "zone", "school": "school", "independent": "country"}
MATH = [f"math_pv{number + 1}" for number in range(DRAWS)]


@pytest.fixture(scope="module")
def students():
    """Schools differ much in ability, and each has a weight of its own."""
    random, place = np.random.default_rng(8), np.arange(COUNT)
    school = place // (COUNT // SCHOOLS)
    frame = pd.DataFrame({"id": 70_000 + place, "school": school, "zone": school // 2 % 30, "sex": 1 + place % 2})
    frame = frame.assign(country=np.where(school < SCHOOLS / 2, "A", "B"), w=random.uniform(20, 60, SCHOOLS)[school])
    frame["language"] = random.choice(["Alpha", "Beta", "Gamma"], COUNT, p=[0.6, 0.34, 0.06])
    frame.loc[[5, 900], "language"], frame.loc[school == 7, "language"] = "Rarest", "One school's"
    frame["income"] = np.where(place == 11, 1e9, random.lognormal(10, 0.5, COUNT))
    frame["school_name"] = [f"School {each}" for each in school]
    ability = 500 + random.normal(0, 50, SCHOOLS)[school] + random.normal(0, 70, COUNT) + 10 * frame.sex
    return frame.assign(**{name: ability + random.normal(0, 30, COUNT) for name in MATH})


def study_of(students, folder, **keys):
    given = {"design": DESIGN, "scores": {"math": "math_pv*"}, "variables": {"sex": {"labels": {1: "Girl", 2: "Boy"}}}}
    study = plain_study(folder, {"path": students, "id": "id"}, **given | keys)
    study.run()
    return study


@pytest.fixture(scope="module")
def study(students, tmp_path_factory):
    return study_of(students, tmp_path_factory.mktemp("public"), levels={"math": {"High": 550}})


@pytest.fixture(scope="module")
def public(study):
    return study.export("public", COLUMNS)


@pytest.fixture(scope="module")
def tagged(students, tmp_path_factory):
    """The file beside each row's true student, who is found by a score that numbers them."""
    # Two scores, as one with a value for each student would be rounded too coarsely.
    tags = {
        f"{name}{n}": part * 1.0 for name, part in zip("uv", np.divmod(students.index, 50), strict=True) for n in (1, 2)
    }
    scores = {"math": "math_pv*", "u": ["u1", "u2"], "v": ["v1", "v2"]}
    shuffled = np.random.default_rng(1).permutation(COUNT)
    frame = students.assign(**{name: np.asarray(values)[shuffled] for name, values in tags.items()})
    file = study_of(frame, tmp_path_factory.mktemp("tagged"), scores=scores).export("public", COLUMNS)
    rows = np.argsort(shuffled)[(50 * file.u_pv1.round() + file.v_pv1.round()).astype(int)]
    assert sorted(rows) == list(range(COUNT))
    return file, students.iloc[rows].reset_index(names="row")


def test_nothing_but_the_chosen_columns_is_there_and_no_rare_value(public, students):
    own = ["public_id", "public_sample", "country", *COLUMNS, "public_weight", *MATH]
    assert list(public.columns) == own + [f"public_replicate{number}" for number in range(1, 129)]
    assert public.public_id.tolist() == list(range(1, COUNT + 1))
    assert not public.language.str.contains("Rarest|school").any()
    assert public.income.nunique() <= 10
    assert public.income.max() < students.income.quantile(0.99)
    assert not np.isin(public.public_weight, students.w).any()


def test_all_that_a_reader_can_know_leaves_ten_students_of_three_schools(tagged):
    file, truth = tagged
    classes = truth.school.groupby([file[name] for name in ("country", *COLUMNS, "public_weight")], dropna=False)
    assert classes.size().min() >= 10
    assert classes.nunique().min() >= 3
    assert classes.agg(lambda schools: schools.value_counts(normalize=True).max()).max() <= 0.5


def test_neither_order_nor_replicates_nor_draws_lead_back(tagged):
    file, truth = tagged
    school = truth.school.to_numpy()
    assert abs(np.corrcoef(truth.row, file.public_id)[0, 1]) < 0.07
    assert (school[1:] == school[:-1]).mean() < 0.02
    factors = file.filter(like="public_replicate").to_numpy() / file[["public_weight"]].to_numpy() - 1
    assert factors.min() >= -1
    likeness = np.corrcoef(factors) - 2 * np.eye(COUNT)
    # By chance it is 1 in 120. With the true replicates, or any mixture of them, it is always.
    assert (school[likeness.argmax(axis=1)] == school).mean() < 0.025
    new, old = (each[MATH].sub(each[MATH].mean(axis=1), axis=0).to_numpy().ravel() for each in (file, truth))
    assert abs(np.corrcoef(new, old)[0, 1]) < 0.1


def test_a_students_random_numbers_show_neither_their_row_nor_their_class():
    random, codes = np.random.default_rng(3), np.column_stack(np.divmod(np.arange(600) % 60, 10))
    numbers = random.normal(size=(600, 20, 5))
    # The conditioning model's error moves each group as a whole. It is half of the variance of the group's mean.
    values = random.normal(0, 2, (600, 1, 5)) + numbers + random.normal(0, 0.1, (6, 20, 5))[codes[:, 0]]
    fresh = redrawn(values, codes, np.ones(600), random)

    def found(published, units):
        """The share of students whose numbers are likest their own unit's scatter. Student i is in unit i % units."""
        scatter = (published - published.mean(axis=1, keepdims=True)).reshape(-1, units, 100).mean(axis=0)
        likeness = numbers.reshape(600, 100) @ (scatter / np.linalg.norm(scatter, axis=1, keepdims=True)).T
        return np.mean(likeness.argmax(axis=1) == np.arange(600) % units)

    assert found(values, 600) == 1 and found(values, 60) > 0.5
    assert found(fresh, 600) < 0.01 and found(fresh, 60) < 0.04
    new, old = (np.array([each[codes[:, 0] == group].mean(axis=0) for group in range(6)]) for each in (fresh, values))
    np.testing.assert_allclose(new.mean(axis=1), old.mean(axis=1), atol=1e-9)
    np.testing.assert_allclose(new.var(axis=1).sum(axis=0), old.var(axis=1).sum(axis=0))


def test_which_scores_a_student_lacks_is_among_what_a_reader_knows(students, tmp_path):
    """A tenth lack reading. Of those who lack mathematics there are only three."""
    reading = {f"reading_pv{n}": students[f"math_pv{n}"].mask(students.index % 10 == 3) for n in (1, 2)}
    frame = students.assign(**reading)
    frame.loc[[0, 100, 200], MATH] = np.nan
    study = study_of(frame, tmp_path, scores={"math": "math_pv*", "reading": "reading_pv*"})
    file = study.export("public", COLUMNS)
    assert len(file) == COUNT - 3 and file.math_pv1.notna().all() and file.reading_pv1.isna().sum() == COUNT / 10
    known = ["country", *COLUMNS, "public_weight", file.reading_pv1.isna()]
    assert file.groupby(known, dropna=False).size().min() >= 10


def test_whole_numbers_become_ranges_since_they_may_be_codes(students, tmp_path):
    file = study_of(students.assign(district=101 + students.index % 20), tmp_path).export("public", ["district"])
    ranges = ["under 103", *(f"{low} to {low + 1}" for low in range(103, 119, 2)), "119 or more"]
    assert file.district.value_counts().to_dict() == dict.fromkeys(ranges, COUNT / 10)


def test_the_risk_table_is_that_of_the_file(study, public, tmp_path):
    risk = through_csv(study, "public_risk", tmp_path, COLUMNS).set_index("term")
    sizes = public.groupby(["country", *COLUMNS, "public_weight"], dropna=False).size()
    assert risk.loc["highest risk of a student"].tolist() == pytest.approx([1, 1 / sizes.min()])
    assert risk.loc["students over the threshold"].tolist() == [COUNT, 0]
    assert risk.after["values of income"] == public.income.nunique()


@pytest.mark.parametrize("form", ["csv", "parquet", "sav", "dta"])
def test_open_reads_it_and_gets_the_studys_estimates_and_errors(study, tmp_path, form):
    study.export("public", COLUMNS, out=tmp_path / f"public.{form}")
    assert b"Rarest" not in (tmp_path / f"public.{form}").read_bytes()
    true, found = (
        each.estimate("math", by=["country", "sex"]) for each in (study, groupscore.open(tmp_path / f"public.{form}"))
    )
    assert ((found.estimate - true.estimate).abs() < 0.3 * true.se).all()
    np.testing.assert_allclose(found.se, true.se, rtol=0.06)


def test_the_shifts_are_those_between_the_study_and_the_opened_file(study, public, tmp_path):
    shifts = through_csv(study, "public_shifts", tmp_path, COLUMNS)
    for prefix, source in (("", study), ("public_", groupscore.open(public))):
        for statistic in ("mean", "sd"):
            expected = source.estimate("math", statistic, by=["country", "sex"])
            rows = shifts[shifts.group.str.contains("sex=") & (shifts.term == statistic)]
            np.testing.assert_allclose(rows[f"{prefix}estimate"], expected.estimate, rtol=1e-3)
            np.testing.assert_allclose(rows[f"{prefix}se"], expected.se, rtol=0.03)
    assert "at or above High" in set(shifts.term)


def test_a_second_export_is_the_same_whatever_the_seed_or_the_order_of_the_rows(students, public, tmp_path):
    again = study_of(students[::-1], tmp_path, seed=99).export("public", COLUMNS)
    pd.testing.assert_frame_equal(again, public)


def test_the_shuffle_cannot_be_repeated_without_the_confidential_values(students, public, tmp_path):
    nearly = students.assign(math_pv1=students.math_pv1 + 1e-6 * (students.index == 0))
    assert (study_of(nearly, tmp_path).export("public", COLUMNS).country == public.country).mean() < 0.6


def test_no_cell_that_the_study_suppresses_can_be_made(students, tmp_path):
    study = study_of(
        students,
        tmp_path,
        reporting={"suppress": True, "min_students": 62},
        tables=[{"score": "math", "by": ["country", "sex"]}],
    )
    assert list(study.export("public").columns[2:5]) == ["country", "sex", "public_weight"]
    file = study.export("public", COLUMNS)
    assert file.groupby(["country", *COLUMNS, "public_weight"], dropna=False).size().min() >= 62


@pytest.mark.parametrize("method", ["srs", "census"])
def test_a_design_with_no_replicates_keeps_its_method(students, tmp_path, method):
    study = study_of(students, tmp_path, design={"method": method, "school": "school"})
    true, found = (each.estimate("math") for each in (study, groupscore.open(study.export("public"))))
    assert found.se[0] == pytest.approx(true.se[0], rel=0.02)
    assert study.export("public_shifts").se[0] == pytest.approx(true.se[0], rel=0.01)


def test_students_with_no_scores_and_a_study_with_none(students, tmp_path):
    lacking = students.assign(**{name: students[name].mask(students.index % 4 == 0) for name in MATH})
    study = study_of(lacking, tmp_path / "some")
    true, found = (each.estimate("math", by="country") for each in (study, groupscore.open(study.export("public"))))
    assert found.n.tolist() == true.n.tolist()
    np.testing.assert_allclose(found.se, true.se, rtol=0.06)
    study = study_of(students.drop(columns=MATH), tmp_path / "none", scores={})
    assert len(groupscore.open(study.export("public", "sex")).estimate(statistic="percent", by=["country", "sex"])) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "school"}, "school is a design column"),
        ({"columns": "*"}, "is a design column"),
        ({"columns": "id"}, "is the student id"),
        ({"columns": "school_name"}, "No value of school_name is shared"),
        ({"where": "school == 3"}, "Too few students or schools to hide among.*country=A"),
        ({"columns": COLUMNS, "risk": 0.004}, "Even with two values each"),
        ({"risk": 1}, "risk"),
    ],
)
def test_what_cannot_be_made_safe_is_refused_and_nothing_is_written(study, tmp_path, options, cause):
    with pytest.raises(groupscore.InputError, match=cause):
        study.export("public", out=tmp_path / "public.csv", **options)
    assert not list(tmp_path.iterdir())


def test_a_clustered_sample_with_no_schools_is_refused(public):
    with pytest.raises(groupscore.InputError, match="needs the schools"):
        groupscore.open(public).export("public", "sex")


def test_the_command_line_reads_the_file(study, tmp_path, capsys):
    study.export("public", "sex", out=tmp_path / "public.csv")
    code, printed, _ = command(capsys, "estimate", tmp_path / "public.csv", "--score", "math", "--by", "country")
    assert (code, len(printed.splitlines())) == (0, 3)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(2, 6))
def test_any_safe_sample_ends_in_safe_classes_with_their_total_weights(seed, variables, values):
    random, rows = np.random.default_rng(seed), np.arange(150)
    protection, weight = Protection(0.2, 0.5, rows % 8), random.uniform(1, 9, 150)
    codes = random.geometric(0.6, (150, variables)).clip(max=values) - 2
    classes = classes_of(with_safe_classes(codes, random.normal(size=(150, 2)), rows, protection, random))
    pooled = pooled_weights(weight, classes, rows, protection, random)
    schools = pd.Series(rows % 8).groupby([classes, pooled])
    assert schools.size().min() >= 5
    assert schools.nunique().min() >= 3
    np.testing.assert_allclose(np.bincount(classes, pooled), np.bincount(classes, weight))


@pytest.mark.parametrize(("count", "tolerance"), [(62, 1e-9), (250, 0.03)])
def test_a_rotation_keeps_variances(count, tolerance):
    random = np.random.default_rng(1)
    deviations = random.normal(size=(200, count))
    turned = deviations @ replicates.rotation(count, random)
    assert replicates.MULTIPLIER * (turned**2).sum() == pytest.approx((deviations**2).sum(), rel=tolerance)
    np.testing.assert_allclose(turned.sum(axis=1), 0, atol=1e-9)


def test_spark_writes_the_same_public_file(students, tmp_path, spark):
    keys = {"students": {"path": students, "id": "id"}, "design": DESIGN, "scores": {"math": "math_pv*"}}
    local, on_spark = (groupscore.Study(keys, folder=tmp_path, spark=each) for each in (None, spark))
    local.run()
    assert on_spark.engine == "spark"
    pd.testing.assert_frame_equal(on_spark.export("public", COLUMNS), local.export("public", COLUMNS))
