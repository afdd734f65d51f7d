"""Multilevel models of several subscales. benchmarks/recovery/subscales.py has the long study."""

import numpy as np
import pytest
from groupscore import InputError
from groupscore.analyses.regression.fitting.subscales import StandardSubscales
from groupscore.analyses.regression.multilevel import estimation
from support.studies import by_term

from benchmarks.simulators import districts

MODEL = " ~ poverty + private + minority + (1 | district) + (1 | school)"


@pytest.fixture(scope="module")
def found(sampled_districts):
    return sampled_districts[2]().regress("composite" + MODEL, method="direct")


def test_the_truth_is_recovered(found):
    truth = [districts.truth(*row) for row in zip(found.score, found.other, found.term, strict=True)]
    errors = ((found.estimate - truth) / found.se).dropna()
    assert len(found) == 3 * 7 + 6
    assert len(errors) >= 25
    assert abs(errors).max() < 3.3


def test_the_composite_is_the_weighted_sum_of_its_subscales(found):
    values, shares = found.set_index(["term", "score", "other"]).estimate, np.array(districts.SHARES)
    composite, algebra, geometry = values["poverty"]
    assert composite == pytest.approx(shares @ [algebra, geometry])
    (composite, algebra, geometry), (both,) = values["school_variance"], values["school_covariance"]
    assert composite == pytest.approx(shares @ [[algebra, both], [both, geometry]] @ shares)


def test_subscales_may_be_named_in_any_order(sampled_districts, found):
    named = sampled_districts[2]().regress("geometry + algebra" + MODEL, method="direct")
    assert named.estimate.tolist() == pytest.approx(found.estimate[found.score != "composite"].tolist())


def test_on_one_subscale_the_approximation_agrees_with_quadrature(sampled_districts, monkeypatch):
    study, fitted = sampled_districts[2](), estimation.fitted
    exact = by_term(study.regress("algebra" + MODEL, method="direct"))

    def approximately(request, groups, levels, weights, _, may_share):
        subscales = StandardSubscales.of(groups.published, groups.spec.latent)
        return fitted(request, groups, levels, weights, subscales, may_share=may_share)

    monkeypatch.setattr(estimation, "fitted", approximately)
    found = by_term(study.regress("algebra" + MODEL, method="direct"))
    assert (abs(found.estimate - exact.estimate) < 0.03 * exact.se).all()
    assert found.se.tolist() == pytest.approx(exact.se.tolist(), rel=0.02)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("composite" + MODEL, {"method": "joint"}, "no method joint"),
        ("composite" + MODEL, {"show": "effects"}, "no table of effects"),
        ("composite" + MODEL, {"plausible_values": 2}, "no `plausible_values`"),
        ("composite ~ minority + (minority | school)", {}, "no random slopes"),
        ("algebra + seen" + MODEL, {}, "not 'seen'"),
        ("algebra + geometry" + MODEL, {"method": "pv"}, "one outcome"),
    ],
)
def test_what_the_model_lacks_is_named(sampled_districts, formula, options, message):
    with pytest.raises(InputError, match=message):
        sampled_districts[2]().regress(formula, **{"method": "direct"} | options)
