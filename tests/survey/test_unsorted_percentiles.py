"""Percentiles under many weightings, against NumPy's weighted quantiles."""

import numpy as np
import pytest
from groupscore.survey.unsorted_percentiles import percentiles_of


@pytest.mark.parametrize("seed", range(12))
def test_every_weighting_gets_the_first_value_that_reaches_the_share(seed):
    random = np.random.default_rng(seed)
    students, shares = (40, 400, 1000)[seed % 3], np.array([[0.125, 0.5, 1], [1 / 1024, 0.25, 0.75]])
    values = random.normal(size=(2, 3, students)).round(seed % 4)
    # Whole weights land exactly on a share. One weighting lacks the lower half, and one has nobody.
    weights = random.integers(0, 3, (2, students, 6)) * (1.0 if seed % 2 else random.lognormal(0, 2, (2, students, 1)))
    weights[..., 4], weights[..., 5] = weights[..., 4] * (values[:, 0] > 0), 0
    found = percentiles_of(values, weights, shares, "simple")
    assert np.isinf(found[..., 5]).all()
    for target, draw, weighting in np.ndindex(2, 3, 5):
        own = values[target, draw], shares[target]
        expected = np.quantile(*own, weights=weights[target, :, weighting], method="inverted_cdf")
        assert found[target, draw, :, weighting].tolist() == expected.tolist()


@pytest.mark.parametrize("weight", [0.1, 1 / 3])
@pytest.mark.parametrize(
    ("students", "weightings", "shares"), [(1_000_000, 1, [0.5, 0.9, 1]), (300_000, 3, [0.5, 0.9]), (300_000, 3, [1])]
)
def test_the_rounding_of_many_equal_weights_moves_no_percentile(weight, students, weightings, shares):
    values, weights = np.arange(1.0, students + 1), np.full((1, students, weightings), weight)
    found = percentiles_of(np.array([[values, values + students]]), weights, np.array([shares]), "simple")
    assert found[0, 0].tolist() == [[round(share * students)] * weightings for share in shares]
