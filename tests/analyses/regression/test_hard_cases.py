"""What a regression refuses, drops, withholds and flags."""

import json

import numpy as np
import pandas as pd
import pytest
from groupscore.analyses.regression.formula.parser import parse_formula
from groupscore.common.errors import ConvergenceError, InputError
from hypothesis import given
from hypothesis import strategies as st
from support.studies import Simulated, command

A = {"where": {"country": "A"}}
FAMILIES = [{}, {"quantile": 0.5}, {"family": "huber"}, {"family": "biweight"}, {"family": "logistic"}]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("score ~ C(id)", A, "student id"),
        ("score ~ name", A, "like an id"),
        ("score ~ C(x)", A, "like an id"),
        ("score ~ x", {}, "spans independent samples"),
        ("scor ~ x", A, "Did you mean 'score'"),
        ("score ~ __import__('os').getcwd()", A, "Cannot read the formula"),
        ("score ~ x +", A, "expected a name"),
        ("score x", A, "expected '~'"),
        ("score ~ x^2", A, r"I\(x\^2\)"),
        ("score ~ 0", A, "no terms"),
        ("score + x ~ g", A, "one outcome"),
        ("g ~ x", A, "exactly two values"),
        ("score ~ x", A | {"family": "logistic"}, "yes-or-no"),
        ("score >= Top ~ x", A, "neither a number"),
        ("score ~ C(g, ref=z)", A, "no student's value"),
        ("score ~ x", A | {"family": "ridge"}, "penalty"),
        ("score ~ x", A | {"family": "huber", "quantile": 0.5}, "belongs to the quantile"),
        ("score ~ x", A | {"quantile": 50}, "quantile"),
        ("score ~ x", A | {"wher": {}}, "Did you mean 'where'"),
        ("score ~ C(school):C(zone)", A, "columns in the model"),
        ("score ~ " + "*".join("abcdefghijklmnop"), A, "terms in the formula"),
    ],
)
def test_refusals(countries, formula, options, message):
    with pytest.raises(InputError, match=message):
        countries[1].regress(formula, **options)


@given(st.lists(st.sampled_from([*"ab~+-*:()01^,`'", "C", "I", ">=", " "]), max_size=12))
def test_any_text_is_a_formula_or_a_clear_error(tokens):
    try:
        formula = parse_formula("y~" + "".join(tokens))
    except InputError as error:
        assert "formula" in str(error)
    else:
        assert len(set(map(frozenset, formula.terms))) == len(formula.terms)


def test_terms_expand_as_in_r():
    formula = parse_formula("y ~ (a + b) * `c d` - b:`C D` + A - 1")
    assert [[each.name for each in term] for term in formula.terms] == [["a"], ["b"], ["c d"], ["a", "c d"]]
    assert not formula.intercept


def test_an_aliased_term_is_dropped_and_named(countries):
    table = countries[1].regress("score ~ x + twice + g", **A).set_index("term")
    assert table["flag"].to_dict() == dict.fromkeys(table.index, "") | {"twice": "dropped: aliased with earlier terms"}
    expected = countries[1].regress("score ~ x + g", **A)[["estimate", "se"]].to_numpy()
    assert table[["estimate", "se"]].dropna().to_numpy() == pytest.approx(expected)


def test_the_reference_is_the_declared_one_or_else_the_lowest_present(countries, published):
    frame, study = countries
    means = (
        frame[frame.country == "A"].groupby("g")[["pv1", "w"]].apply(lambda each: np.average(each.pv1, weights=each.w))
    )
    declared = published(
        frame[frame.country == "A"], design={"method": "srs", "weight": "w"}, variables={"g": {"reference": "q"}}
    )
    for table in (study.regress("one ~ C(g, ref=q)", **A), declared.regress("pv1 ~ g")):
        assert table["term"].tolist() == ["intercept", "g=p", "g=r"]
        assert table["estimate"].tolist() == pytest.approx([means.q, means.p - means.q, means.r - means.q])
    table = study.regress("one ~ g", where={"country": "A", "g": ["q", "r"]})
    assert table["estimate"].tolist() == pytest.approx([means.q, np.nan, means.r - means.q], nan_ok=True)
    assert table["flag"][1].startswith("the reference")


def test_an_average_of_fits_with_different_references_is_withheld(countries, published):
    frame = countries[0].query("country != 'A' or g != 'p'")
    study = published(frame, design={"method": "srs", "independent": "country"})
    table = study.regress("pv1 ~ x + g", pool="average").set_index("term")
    assert table["estimate"].notna().to_dict() == {"intercept": False, "x": True, "g=q": False, "g=r": False}


@pytest.mark.parametrize("options", FAMILIES)
def test_a_category_that_a_replicate_loses_has_no_error_and_spoils_no_other(countries, published, options):
    frame = countries[0].query("country == 'A'").assign(alone=lambda each: (each.school == 1) * 1)
    replicates = {
        f"r{zone + 1}": frame.w * np.where(frame.zone == zone, 2 * (frame.half == 1), 1) for zone in range(20)
    }
    frame = frame.assign(**replicates, high=(frame.pv1 > 50) * 1)
    study = published(frame, design={"method": "jk2", "weight": "w", "replicates": "r*"})
    table = study.regress(f"{'high' if options.get('family') == 'logistic' else 'pv1'} ~ x + alone", **options)
    assert table["estimate"].notna().all()
    assert table["se"].notna().tolist() == [True, True, False]
    assert table["flag"][2] == "no standard error: a replicate has no estimate"


def test_school_effects_have_no_errors_even_by_taylor(countries):
    table = countries[1].regress("score ~ x + C(school)", variance="taylor", **A)
    assert table["term"][table["se"].notna()].tolist() == ["x"]
    assert all("in one school" in flag for flag in table["flag"].drop(1))


def test_small_groups_categories_and_references_are_suppressed(countries, published):
    frame = countries[0].assign(
        kind=lambda each: np.where(each.id % 100 == 0, "few", each.g), part=lambda each: each.id < 20
    )
    study = published(frame.assign(part=frame.part * 1), reporting={"suppress": True})
    table = study.regress("pv1 ~ x + C(kind, p)").set_index("term")
    assert table.index[table["estimate"].isna()].tolist() == ["kind=few"]
    table = study.regress("pv1 ~ x + kind").set_index("term")
    assert table.index[table["estimate"].notna()].tolist() == ["x"]
    assert table["flag"]["intercept"] == "suppressed: fewer than 30 students (kind=few)"
    for table in (study.regress("pv1 ~ x", by="part"), study.signed_permutation("pv1 ~ x", by="part")):
        assert table[table.part == 1].drop(columns=["part", "n"]).select_dtypes("number").isna().all(axis=None)
        assert table["flag"].tolist() == ["", "", *["suppressed: fewer than 30 students"] * 2]
    assert study.regress("pv1 ~ x", where={"part": 1})["estimate"].isna().all()
    assert study.wald("pv1 ~ x + kind")["p"].notna().tolist() == [True, False, False]


def test_separation_is_reported_with_its_terms(countries, published):
    frame = countries[0].assign(top=lambda each: (each.pv1 > 65) * 1)
    study = published(frame)
    with pytest.raises(ConvergenceError, match=r"for country=A .*separation.*affected: top\."):
        study.regress("pv1 > 55 ~ x + top", by="country")
    for formula in ("x > 0 ~ twice", "pv1 > 1000 ~ x"):
        with pytest.raises(ConvergenceError, match="separation"):
            study.regress(formula)


@pytest.mark.parametrize("options", FAMILIES[:4])
def test_huge_offsets_and_tiny_units_change_only_the_units(countries, published, options):
    frame = countries[0].assign(far=lambda each: 1e5 + each.x, y=lambda each: 1 + each.pv1 * 1e-6)
    study = published(frame)
    plain, moved = (study.regress(formula, **options) for formula in ("pv1 ~ x * g", "y ~ far * g"))
    for column in ("estimate", "se"):
        assert moved[column][[1, 4, 5]].tolist() == pytest.approx(1e-6 * plain[column][[1, 4, 5]], rel=1e-5, abs=0)


def test_robust_fits_ignore_wild_values(published):
    random = np.random.default_rng(1)
    x = random.normal(size=2000)
    y = np.where(np.arange(2000) % 20, 1 + 2 * x + random.normal(size=2000), 1e7)
    study = published(pd.DataFrame({"x": x, "y": y, "flat": (np.arange(2000) % 50 == 0) * 1}))
    assert study.regress("y ~ x", family="biweight")["estimate"].tolist() == pytest.approx([1, 2], abs=0.07)
    assert study.regress("y ~ x", family="huber")["estimate"].tolist() == pytest.approx([1, 2], abs=0.17)
    with pytest.raises(ConvergenceError, match="residuals may be zero"):
        study.regress("flat ~ x", family="huber")


def test_the_commands(tmp_path, capsys):
    made = Simulated(tmp_path)
    made.study({"conditioning.components": "none", "conditioning.main": []}).run()
    question, other = [name for name in made.students if name.lower().startswith("q")][:2]
    formula = f"composite ~ {question} + {other}"
    code, out, err = command(capsys, "regress", made.file, formula, "--method", "pv", "--format", "json")
    rows = json.loads(out)
    assert (code, rows[0]["term"], rows[0]["flag"]) == (
        0,
        "intercept",
        f"not in the conditioning model: {question}, {other}",
    )
    assert "Variance: paired jackknife" in err
    crossed = made.study().regress(f"composite ~ {question} * {other}")
    assert crossed["flag"][0].endswith(f", {question}:{other}")
    assert command(capsys, "regress", made.file, f"composite > 1e6 ~ {question}")[0] == 3
    assert command(capsys, "regress", made.file, formula, "--method", "jiont")[0] == 2
    for name, own, *options, column in [
        ("wald", formula, "--test", f"{question}+{other}", "chi_square"),
        ("commonality", formula, "--group", f"home={question}", "percent"),
        ("criterion-scaling", formula, "estimate"),
        ("signed-permutation", formula, "permutation_sd"),
        ("perturbation", f"composite ~ I({question})", "--rounding", f"{question}=1", "perturbed_sd"),
        ("average-response", f"{question} + {other} ~ 1", "--plausible-values", "2", "average_pv2"),
    ]:
        code, out, err = command(capsys, name, made.file, own, *options, "--format", "json")
        assert code == 0, err
        assert json.loads(out)[0][column] > 0
