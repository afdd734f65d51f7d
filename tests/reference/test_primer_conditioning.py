"""New plausible values for the Primer against the official ones, and the latent regression against exact values."""

import gzip

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.engine.protocol import ROW
from groupscore.files.readers import read_small
from support.shared import SUBSCALES, cases, primer_study, shared

from benchmarks.recovery.primer_spread import Primer, values_of

ESTIMATED = {"calibration.parameters": "estimate"}


def single(study, score, statistic="mean"):
    return study.estimate(score, statistic)["estimate"][0]


def correlation_with_official(study):
    official = study.export("scores").filter(regex=r"^official_pv").mean(axis=1)
    return np.corrcoef(study.export("posteriors")["composite_mean"], official)[0, 1]


def test_means_and_sds_match_the_official_values(primer):
    study = primer()
    assert single(study, "composite") == pytest.approx(275.9, abs=0.6)
    for name in SUBSCALES:
        assert single(study, name) == pytest.approx(single(study, f"official_{name}"), abs=1.0)
        # The official SDs are too small (see the next test), and the furthest of ours is 3.5% larger.
        assert single(study, name, "sd") == pytest.approx(single(study, f"official_{name}", "sd"), rel=0.04)
    assert correlation_with_official(study) > 0.945
    assert study.export("models")["passes"][0] <= 25


@pytest.mark.slow
def test_our_values_give_back_the_spread_of_the_responses_and_the_official_ones_do_not(primer):
    responses = Primer(shared("data/naep-primer/M36NT2PM.dat.gz"))
    ours, official = responses.check(values_of(primer())), responses.check(responses.official)
    assert ours["z"].abs().max() < 3
    assert official["z"].max() < -3 and official["z"]["SD of number right"] < -8
    ours, official = responses.group_gaps(values_of(primer())), responses.group_gaps(responses.official)
    assert (ours["gap"].abs() < 2 * ours["se"]).all() and (official["gap"] < -3 * official["se"]).all()


def match_in_large_groups(study, variable):
    ours, theirs = (study.estimate(score, by=variable).query("n >= 500") for score in ("composite", "official"))
    assert len(ours) >= 2
    assert ours["estimate"].tolist() == pytest.approx(theirs["estimate"].tolist(), abs=2)


@pytest.mark.parametrize("variable", ["DSEX", "SDRACEM"])
def test_large_groups_match_the_official_values(primer, variable):
    match_in_large_groups(primer(), variable)


@pytest.mark.slow
def test_under_the_programmes_model_so_do_the_groups_whose_responses_the_official_values_overpredict(tmp_path):
    (study := primer_study(tmp_path / "lake", {"conditioning.shape": "normal"})).condition()
    for variable in ("IEP", "PARED"):
        match_in_large_groups(study, variable)


@pytest.mark.slow
def test_estimated_parameters_need_an_origin_and_then_track_the_official_values(tmp_path):
    with pytest.raises(InputError, match=r"calibration\.origin"):
        primer_study(tmp_path / "lake", ESTIMATED).run()
    study = primer_study(tmp_path / "lake", ESTIMATED | {"calibration.origin": {"match": "official"}})
    assert study.run()["passes"].max() <= 25
    assert correlation_with_official(study) > 0.945
    assert single(study, "composite") == pytest.approx(275.889183, abs=1e-5)
    assert single(study, "composite", "sd") == pytest.approx(single(study, "official", "sd"), abs=1e-6)


@pytest.mark.slow
def test_official_scores_play_no_part_and_the_layout_holds_the_scoring(primer, tmp_path):
    """The MRPS columns are blanked and left out of the layout, and the items carry no scoring rule."""
    records = gzip.decompress(shared("data/naep-primer/M36NT2PM.dat.gz").read_bytes()).splitlines()
    (tmp_path / "bare.dat").write_bytes(b"".join(line[:611] + b" " * 125 + line[736:] + b"\n" for line in records))
    layout = shared("data/naep-primer/M36NT2PM.fr2").read_bytes().splitlines(keepends=True)
    (tmp_path / "bare.FR2").write_bytes(b"".join(line for line in layout if not line.startswith(b"MRPS")))
    items = pd.read_csv(shared("data/naep-primer/items.csv")).loc[:, :"D"]
    bare = primer_study(
        tmp_path / "lake",
        {"students.path": tmp_path / "bare.dat", "scores": {}, "levels": {}, "tables": []},
        items=items,
    )
    bare.run()
    ours = bare.export("scores")
    pd.testing.assert_frame_equal(ours, primer().export("scores")[ours.columns], atol=1e-8, rtol=0)


@pytest.mark.parametrize("leak", ["MRPCM1", "MRPS51"])
def test_an_old_plausible_value_is_refused_as_a_predictor(tmp_path, leak):
    model = {"main": ["DSEX", leak], "components": "none"}
    study = primer_study(tmp_path / "lake", {"scores": {}, "variables": {leak: None}, "conditioning": model})
    with pytest.raises(InputError, match=f"mostly through '{leak}'"):
        study.condition()


@pytest.mark.parametrize("case", cases("naep-primer/09_two_dimensional.json"))
@pytest.mark.slow
def test_two_dimensional_regression(tmp_path, case):
    students = read_small(str(shared("data/naep-primer/M36NT2PM.dat.gz")), "students")[1].drop_columns(ROW).to_pandas()
    students["race"] = students["SDRACEM"].clip(upper=5)
    items = pd.read_csv(shared("data/naep-primer/items.csv")).query("subscale in ('algebra', 'data')")
    model = {"main": ["C(DSEX)", "C(race)"], "components": "none", "school_effects": False}
    study = primer_study(tmp_path / "lake", {"conditioning": model}, students=students, items=items)
    study.condition()
    found, values, tolerance = study.export("coefficients").set_index("term"), case["values"], case["tolerance"]
    assert study.export("models")["log_likelihood"][0] == pytest.approx(
        case["log_likelihood"], abs=tolerance["log_likelihood_abs"]
    )
    for name, expected in values["coefficients"].items():
        assert found[name][:6].tolist() == pytest.approx(list(expected.values()), abs=tolerance["coefficient_abs"])
    covariance = found.loc[["covariance(algebra)", "covariance(data)"], ["algebra", "data"]].to_numpy()
    sd = np.sqrt(np.diag(covariance))
    assert sd == pytest.approx(list(values["residual_sd"].values()), abs=tolerance["sd_abs"])
    assert covariance[0, 1] / sd.prod() == pytest.approx(
        values["residual_correlation"], abs=tolerance["correlation_abs"]
    )
