"""Polynomials under a posterior, against the variance that they must add up to."""

import numpy as np
import pytest
from groupscore.irt.polynomials import DEGREE, polynomials_by_degree


@pytest.mark.parametrize("sd", [0.04, 0.07, 0.1, 0.14, 0.5])
def test_in_single_precision_they_give_the_variance_of_a_posterior_narrower_than_the_grid(sd):
    nodes = np.linspace(-5, 5, 41)
    masses = np.exp(np.maximum(-0.5 * ((nodes[:, None] - np.linspace(-3, 3, 97)) / sd) ** 2, -60))
    masses /= masses.sum(axis=0)
    functions = polynomials_by_degree(masses.astype(np.float32), nodes, DEGREE)
    variance = ((nodes[:, None] - nodes @ masses) ** 2 * masses).sum(axis=0)
    assert functions.dtype == np.float32
    assert ((nodes @ functions[1:]) ** 2).sum(axis=0) == pytest.approx(variance, abs=1e-5)
