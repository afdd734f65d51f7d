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
