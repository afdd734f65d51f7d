"""Regressions against EdSurvey on the Primer, and against survey and mitools on TIMSS and PISA."""

import pytest
from groupscore import Study
from support.shared import cases, official, shared, variance_values


def regressions(path):
    return [case for case in cases(path) if case.values[0] is None or "regression" in str(case.values[0]).lower()]


@pytest.mark.parametrize("case", regressions("naep-primer/05_regression.json"))
def test_primer(primer, case):
    family, tolerance = case["statistic"].removesuffix("_regression"), case["tolerance"]
    formula = f"{official(case['outcome'])}{' >= 299' * (family == 'logistic')} ~ {' + '.join(case['predictors'])}"
    variance = "taylor" if "taylor" in case["id"] else "replicate"
    # EdSurvey refits a quantile regression in every replicate, where our default linearises.
    refits = {"reporting.errors": "programme"} if family == "quantile" else {}
    table = primer(variance_values(case) | refits).regress(formula, family=family, variance=variance, details=True)
    assert table["term"].tolist() == [row["term"] for row in case["rows"]]
    for label, row in zip(table["label"], case["rows"], strict=True):
        assert all(part in label for part in row["label"].split(":"))
    for found, row in zip(table.to_dict("records"), case["rows"], strict=True):
        assert found["estimate"] == pytest.approx(row["estimate"], abs=tolerance["estimate_abs"])
        assert found["se"] == pytest.approx(row["se"], rel=tolerance["se_rel"])
        assert found["df"] == pytest.approx(row["df"], rel=tolerance["df_rel"])
        for part in ("var_sampling", "var_imputation"):
            assert found[part] == pytest.approx(row[part], rel=tolerance["variance_rel"])
        assert found["n"] == case["n"]
    if "r_squared" in case:
        assert table["r_squared"][0] == pytest.approx(case["r_squared"], abs=1e-10)
    assert sum(table.attrs["left_out"].values()) == 16915 - case["n"]
    assert table.attrs["variance"].startswith("Taylor" if variance == "taylor" else "jk2 with 62")


ZONES = {"weight": "TOTWGT", "stratum": "JKZONE", "unit": "JKREP"}
FAY = {"method": "fay", "fay": 0.5, "weight": "W_FSTUWT"}
FULL = ZONES | {"method": "jk2-full"}
INTERNATIONAL = {
    "timss2019-g8-tur-math": (FULL, "BSMMAT*", "ITSEX", "BSBGHER"),
    "timss2019-g8-tur-science": (FULL, "BSSSCI*", "ITSEX", "BSBGHER"),
    "timss2023-g8-nzl-math": (FULL, "BSMMAT*", "ITSEX", "BSBGHER"),
    "timss2011-g4-aut-math": (ZONES | {"method": "jk2"}, "ASMMAT*", "female", "books"),
    "pisa2003-nld-math": (FAY | {"replicates": "W_FSTR*"}, "PV*MATH", "ST03Q01", "ESCS"),
    "pisa2018-tur-reading": (FAY | {"replicates": "W_FSTURWT*"}, "PV*READ", "ST004D01T", "ESCS"),
    "pisa2018-tur-math": (FAY | {"replicates": "W_FSTURWT*"}, "PV*MATH", "ST004D01T", "ESCS"),
}


@pytest.mark.parametrize("case", regressions("international/survey_estimates.json"))
def test_international(tmp_path, case):
    design, values, sex, other = INTERNATIONAL[case["id"]]
    path = shared(case["data"][0].removeprefix("shared/"))
    content = {"students": {"path": path}, "design": design, "scores": {"score": values}}
    Study(content, folder=tmp_path).run()
    expected = case["values"]["statistics"]
    rows = [expected[f"regression_{name}"] for name in ("intercept", "girl", other, "r_squared")]
    close = {name: case["tolerance"][name] for name in ("abs", "rel")}
    for used, se in (("all", "se"), ("first", "se_first_pv")):
        study = Study(content, {"design.variance_values": used}, folder=tmp_path)
        table = study.regress(f"score ~ ({sex} == 1) + {other}")
        assert [*table["estimate"], table["r_squared"][0]] == pytest.approx([row["estimate"] for row in rows], **close)
        assert [*table["se"], table["r_squared_se"][0]] == pytest.approx([row[se] for row in rows], **close)
        assert table["n"][0] == case["values"]["n_regression"]
