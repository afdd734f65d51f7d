import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from groupscore.common.errors import InputError
from scipy import stats
from support.by_hand import DESIGN, clustered_sample, jackknifed, mean, percentile, published
from support.studies import command, plain_study

STATISTICS = {
    "mean": mean,
    "sd": lambda y, w: mean((y - mean(y, w)) ** 2, w) ** 0.5,
    "levels": lambda y, w: 100 * mean(y >= 560, w),
    "percentile": lambda y, w: percentile(y, w, 0.9),
}


def assert_last_row(table, expected):
    assert tuple(table.iloc[-1][["estimate", "se"]]) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_gap_of_overlapping_gaps(one_country, statistic):
    students, study = one_country
    groups = {"a": {"sex": 1, "group": [1, 2]}, "b": {"group": 2}, "c": {"sex": 2}, "d": "all"}
    masks = [(students.sex == 1) & (students.group < 3), students.group == 2, students.sex == 2, students.w > 0]
    expected = jackknifed(
        students, lambda y, w: np.dot([1, -1, -1, 1], [STATISTICS[statistic](y, w * mask.values) for mask in masks])
    )
    assert_last_row(study.gap("score", statistic, **groups), expected)


def test_a_gap_in_shares_counts_those_left_out(one_country):
    students, study = one_country
    table = study.gap(statistic="percent", by="group", a={"sex": 1}, b={"sex": 2})
    known = students.dropna()
    first, third = known.sex.values == 1, known.group.values == 3
    assert_last_row(table, jackknifed(known, lambda _, w: 100 * (mean(third, w * first) - mean(third, w * ~first))))
    assert table.attrs["left_out"] == {"missing group": 12}
    assert study.gap("score", a={"group": 1}, b={"group": 2}).attrs["left_out"] == {"missing group": 12}


def test_the_whole_includes_students_in_no_part(one_country):
    students, study = one_country
    table = study.compare("score", by="group", against="nation")
    assert_last_row(table, jackknifed(students, lambda y, w: mean(y, w * (students.group.values == 3)) - mean(y, w)))
    assert list(table.n_b) == [600] * 3


def test_each_cell_and_term_is_a_family(one_country):
    table = one_country[1].compare("score", "levels", by=["sex", "group"])
    assert list(zip(table.group, table.against, strict=True))[:15:5] == [(1, 2), (1, 3), (2, 3)]
    assert list(table.p_unadjusted) == pytest.approx(2 * stats.t.sf(abs(table.estimate / table.se), table.df))
    for _, family in table.groupby(["sex", "term"]):
        assert list(family.p) == pytest.approx(stats.false_discovery_control(family.p_unadjusted))


def test_a_suppressed_or_absent_side_withholds_the_gap(tmp_path):
    students = clustered_sample()
    students.loc[::60, "group"] = 4
    students.loc[students.school == 3, "group"] = 5
    students.loc[students.group == 4, "sex"] = 1
    study = published(tmp_path, students, reporting={"suppress": True, "min_students": 20})
    table = study.compare("score", by="group", against="nation").set_index("group")
    assert table.loc[4, ["estimate", "se", "p", "estimate_a", "se_a"]].isna().all()
    assert table.flag[4] == "suppressed: fewer than 20 students (a)"
    assert table.flag[5] == "suppressed: it would reveal a small group (a)" and np.isnan(table.estimate[5])
    lone = study.gap("score", a={"group": 5}, b={"group": 1}).iloc[0]
    assert lone.flag == "no standard error: all students are in one school (a)"
    assert np.isfinite(lone.estimate) and np.isnan(lone.p)
    assert list(table.p[:3]) == pytest.approx(stats.false_discovery_control(table.p_unadjusted[:3]))
    absent = study.gap("score", a={"group": 1}, b={"group": 4}, by="sex").iloc[1]
    assert (absent.flag, absent.n_b) == ("no students (b)", 0)
    assert np.isnan(absent.estimate)


def test_a_simple_random_sample_gives_welchs_test(tmp_path):
    students = clustered_sample().assign(few=lambda frame: frame.index < 7)
    found = published(tmp_path, students, {"method": "srs"}).gap("x", a={"few": 1}, b={"few": 0}).iloc[0]
    welch = stats.ttest_ind(students.x[:7], students.x[7:], equal_var=False)
    assert (found.p, found.df) == pytest.approx((welch.pvalue, welch.df))


def test_a_country_against_the_pooled_total(two_countries):
    students, study = two_countries
    with pytest.raises(InputError, match="spans independent samples"):
        study.gap("score", a={"country": "B"}, b="all")
    expected = jackknifed(students, lambda y, w: mean(y, w * (students.country.values == "B")) - mean(y, w))
    assert_last_row(study.compare("score", by="country", against="nation", pool="total"), expected)


def test_a_group_against_itself_has_no_test(one_country):
    found = one_country[1].gap("score", a={"sex": [1, 2]}, b="all").iloc[0]
    assert found.estimate == 0
    assert np.isnan(found.p)
    assert "does not vary" in found.flag


def test_the_commands(tmp_path, capsys):
    students = clustered_sample()
    students.to_csv(tmp_path / "students.csv", index=False)
    file = tmp_path / "study.yaml"
    file.write_text(yaml.safe_dump({"students": "students.csv", "design": DESIGN, "scores": {"score": "PV*"}}))
    command(capsys, "run", file)

    def table(name, options):
        code, out, notes = command(capsys, name, file, "--score", "score", "--format", "csv", *options.split())
        assert code == 0
        assert "paired jackknife with 12 replicates" in notes
        return pd.read_csv(io.StringIO(out))

    first = students.sex.values == 2
    expected = jackknifed(students, lambda y, w: percentile(y, w * first, 0.5) - percentile(y, w, 0.5))
    assert_last_row(table("gap", "--a sex=2 --b all --statistic percentile --at 10,50"), expected)
    assert_last_row(table("compare", "--by sex --against nation --statistic percentile --at 50"), expected)
    assert table("partition", "--a sex=2 --b all --over group").term[1] == "performance"
    for options, message in {
        "gap --a sex=1 --b sex=2 --c all": "both c and d",
        "gap --a sex=1 --b sex=2 --where sex=1": "left in group b",
        "gap --a sex=3 --b all": "no student's value",
        "compare": "needs `by`",
        "compare --by sex --against world": "'all', 'nation' or 'average'",
        "compare --by country": "nothing to compare",
    }.items():
        name, *rest = options.split()
        code, _, error = command(capsys, name, file, "--score", "score", *rest)
        assert (code, message in error) == (2, True), error


def test_spark_agrees(two_countries, spark, monkeypatch):
    students, study = two_countries
    monkeypatch.setattr("groupscore.data.percentile_search.NUMBERS_IN_A_TASK", 3000)
    design = DESIGN | {"independent": "country"}
    on_spark = plain_study(study.lake.address + "/..", students, "spark", design=design, scores={"score": "PV*"})
    options = {"a": {"group": 1}, "b": "all", "by": "country", "at": 50, "definition": "symmetric"}
    pd.testing.assert_frame_equal(*(each.gap("score", "percentile", **options) for each in (study, on_spark)))


def test_a_command_does_not_load_pandas(one_country, tmp_path):
    content = {"students": "absent.csv", "lake": one_country[1].lake.address, "design": DESIGN}
    content |= {"name": one_country[1].lake.study, "scores": {"score": "PV*"}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(content))
    arguments = [
        "compare",
        str(tmp_path / "study.yaml"),
        "--score",
        "score",
        "--by",
        "sex",
        "--statistic",
        "percentile",
    ]
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "groupscore", *arguments], capture_output=True, text=True
    )
    assert "p90" in done.stdout
    assert "pandas.core" not in done.stderr
