import numpy as np
import pytest
from groupscore.population.design_matrix import DesignMatrix


@pytest.mark.parametrize("seed", range(6))
def test_its_products_are_those_of_the_plain_matrix(seed):
    random = np.random.default_rng(seed)
    is_indicator = random.random(random.integers(1, 90)) < [0, 0.7, 1][seed % 3]
    columns = [random.random(20) < 0.3 if each else random.normal(size=20) for each in is_indicator]
    pairs = tuple(map(tuple, random.integers(len(columns), size=(40 * (seed % 2), 2))))
    held = DesignMatrix.of(columns, slice(0, 20))
    matrix = DesignMatrix(held.is_indicator, held.indicators, held.numbers, pairs)
    plain = np.array([*columns, *(columns[first] * columns[second] for first, second in pairs)], float)
    coefficients, values = random.normal(size=(len(plain), 2, 3)), random.normal(size=(20, 4))

    assert np.array_equal(matrix.take(np.array([3, 1])).dense(), plain[:, [3, 1]])
    assert np.allclose(matrix.combined(coefficients), np.einsum("pij,ps->ijs", coefficients, plain))
    assert np.allclose(matrix.sums(values), plain @ values)
