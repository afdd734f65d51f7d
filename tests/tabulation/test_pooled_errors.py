"""Errors of levels and percentiles of the job's own plausible values, against the slow, plain way to get them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support.by_hand import percentile
from support.studies import Simulated

GIVEN = {"calibration": {"parameters": "given"}, "tables": [], "conditioning.plausible_values": 8}
CUT, GIRLS, BOYS = 275, {"sex": 1}, {"sex": 2}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    simulated = Simulated(tmp_path_factory.mktemp("pooled"), subscales=1)
    simulated.study(GIVEN).run()
    return simulated


@pytest.fixture(scope="module")
def exported(simulated):
    """The values, the full and replicate weights, and sex."""
    scores, weights = (simulated.study(GIVEN).export(name).sort_values("id") for name in ("scores", "weights"))
    return scores.filter(like="composite").to_numpy(), weights.iloc[:, 1:].to_numpy(), simulated.students.sex.to_numpy()


def pooled_by_hand(counted, values, weights):
    """Each value's share, and the deviations of the first four."""
    means = np.einsum("sr,smf->fmr", weights / weights.sum(axis=0), np.dstack([counted, values, values**2, values**3]))
    moves = means[..., 1:] - means[..., :1]
    noise = (moves - moves.mean(axis=1, keepdims=True))[:, :4].reshape(4, -1).T
    slopes, of_two = (np.linalg.lstsq(noise[:, 1:stop], noise[:, 0])[0] for stop in (4, 3))
    rest = (noise[:, 0] - noise[:, 1:] @ slopes).reshape(4, -1)
    centred = means[..., 0] - means[..., 0].mean(axis=1, keepdims=True)
    unexplained = centred[0] - slopes @ centred[1:]
    chance = (rest**2).sum() / 4 * (1 + np.sqrt(2 / (values.shape[1] - 1)))
    kept = np.sqrt(max(1 - chance / (unexplained**2).mean(), 0))
    deviations = moves[0].mean(axis=0) + (noise[:, 1:3] @ of_two).reshape(4, -1) + kept * rest
    return means[0, :, 0] - (1 - kept) * unexplained, deviations


def variances(values, deviations):
    return [(deviations**2).sum() / len(deviations), (1 + 1 / len(values)) * values.var(ddof=1)]


def parts(table, term):
    return table.set_index("term").loc[term, ["var_sampling", "var_imputation"]].tolist()


def test_a_level_and_its_gap_from_the_whole(simulated, exported):
    study, (values, weights, sex), term = simulated.study(GIVEN), exported, "At or above Proficient"
    whole, girls = (
        pooled_by_hand(100 * (values >= CUT), values / 50 - 5, weights * own[:, None]) for own in (sex > 0, sex == 1)
    )
    table = study.estimate("composite", "levels", details=True)
    assert parts(table, term) == pytest.approx(variances(*whole), rel=1e-4)
    assert "pooled over the values" in table.attrs["variance"]
    gap = study.gap("composite", "levels", a=GIRLS, b="all", details=True)
    assert parts(gap, term) == pytest.approx(variances(girls[0] - whole[0], girls[1] - whole[1]), rel=1e-4)


def test_a_gap_of_percentiles(simulated, exported):
    def of_group(values, weights):
        z = norm.ppf(0.9)
        reach = 3 * np.sqrt(0.9 * 0.1 / len(values)) / norm.pdf(z)
        low, cut, high = (
            np.mean([percentile(each, weights[:, 0], share) for each in values.T])
            for share in norm.cdf([z - reach, z, z + reach])
        )
        slope = (high - low) / (2 * reach * norm.pdf(z))
        return cut, *(slope * each for each in pooled_by_hand(values <= cut, values / 50 - 5, weights))

    values, weights, sex = exported
    girls, boys = (of_group(values[sex == code], weights[sex == code]) for code in (1, 2))
    gap = simulated.study(GIVEN).gap("composite", "percentile", at=90, a=GIRLS, b=BOYS, details=True)
    assert gap.estimate[0] == pytest.approx(girls[0] - boys[0], abs=1e-4)
    assert parts(gap, "p90") == pytest.approx(variances(girls[1] - boys[1], girls[2] - boys[2]), rel=1e-4)


def test_one_key_gives_the_programmes_formulas_and_moves_no_estimate(simulated, exported):
    (values, weights, _), study = exported, simulated.study(GIVEN | {"reporting.errors": "programme"})
    shares = 100 * (values >= CUT).T @ weights / weights.sum(axis=0)
    table = study.estimate("composite", "levels", details=True)
    assert parts(table, "At or above Proficient") == pytest.approx(
        variances(shares[:, 0], shares[:, 1:] - shares[:, :1])
    )
    assert "the programmes' formulas" in table.attrs["variance"]
    for statistic in ("levels", "percentile"):
        theirs, ours = (each.estimate("composite", statistic, by="group") for each in (study, simulated.study(GIVEN)))
        assert ours.estimate.tolist() == pytest.approx(theirs.estimate.tolist(), abs=1e-9)
        assert ours.se.mean() < 0.97 * theirs.se.mean()


@pytest.mark.parametrize("statistic", ["levels", "percentile"])
def test_a_group_has_one_error_in_every_table_and_nearly_that_under_taylor(simulated, statistic):
    study = simulated.study(GIVEN)
    alone = study.estimate("composite", statistic, where=GIRLS)
    compared = study.compare("composite", statistic, by="sex", against="nation").query("sex == 1")
    assert compared.se_a.tolist() == pytest.approx(alone.se.tolist())
    assert compared.se_b.tolist() == pytest.approx(study.estimate("composite", statistic).se.tolist())
    taylor = study.estimate("composite", statistic, where=GIRLS, variance="taylor")
    assert taylor.se.tolist() == pytest.approx(alone.se.tolist(), rel=0.05)


@pytest.mark.parametrize("statistic", ["levels", "percentile"])
def test_a_cell_in_one_school_keeps_its_estimate_and_has_no_error(simulated, statistic):
    theirs, ours = (
        simulated.study(GIVEN | keys).estimate("composite", statistic, by=["stratum", "unit"], where={"stratum": 1})
        for keys in ({"reporting.errors": "programme"}, {})
    )
    assert ours.estimate.tolist() == pytest.approx(theirs.estimate.tolist(), abs=1e-9)
    assert not (ours.se > 0).any()


def test_a_percentile_with_two_students_beyond_it_is_flagged(simulated):
    table = simulated.study(GIVEN).estimate("composite", "percentile", at=[50, 99], where={"stratum": [1, 2, 3, 4]})
    assert ["too few students lie beyond" in flag for flag in table.flag] == [False, True]


@pytest.mark.parametrize("draws", [1, 2])
def test_few_values_of_a_simple_sample(simulated, draws):
    keys = GIVEN | {"conditioning.plausible_values": draws, "design": {"method": "srs"}}
    study = simulated.study(keys, f"few{draws}")
    study.run()
    table = study.estimate("composite", "levels").query("term == 'At or above Proficient'").iloc[0]
    # The variance between two values has one degree of freedom, so it may come out at several times its size.
    assert 0.75 < table.se / np.sqrt(table.estimate * (100 - table.estimate) / table.n) < (1.25, 1.75)[draws - 1]
    assert (study.gap("composite", "percentile", a=GIRLS, b="all").se > 0).all()


def test_both_engines_agree(simulated, spark):
    local, on_spark = simulated.study(GIVEN), simulated.study(GIVEN, engine="spark")
    for statistic in ("levels", "percentile"):
        tables = (each.compare("composite", statistic, by="group", against="nation") for each in (local, on_spark))
        pd.testing.assert_frame_equal(*tables)
