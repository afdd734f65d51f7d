import numpy as np
import pyarrow as pa
import pytest
from groupscore.engine.spill import Budget, Shelf

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(-3, 10, 5000).astype(float)


@pytest.mark.parametrize(
    "values",
    [
        CODES,
        np.r_[CODES, np.nan, -0.0, np.inf],
        np.r_[CODES, 0.1],
        np.r_[CODES, 33.0],
        RANDOM.normal(size=5000),
        np.zeros(9000, np.int32),
        np.zeros(9001, np.uint8),
        np.asfortranarray(CODES.reshape(50, 100)),
    ],
)
def test_a_spilled_batch_comes_back_bit_for_bit(values):
    array, table = Shelf(Budget(0)).put((values, pa.table({"x": values.ravel()})))()
    assert (array.shape, array.dtype, array.tobytes()) == (values.shape, values.dtype, values.tobytes())
    assert table["x"].to_numpy().tobytes() == values.tobytes()


def test_codes_take_a_quarter_of_their_room_on_disk():
    shelf = Shelf(Budget(0))
    shelf.put(CODES)
    assert shelf._file.tell() < 0.26 * CODES.nbytes
