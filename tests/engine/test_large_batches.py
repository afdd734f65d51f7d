"""Kept batches and sums larger than one of Spark's rows."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from groupscore.engine.choice import open_engine
from groupscore.engine.tables import matrix_column, taken


def test_a_large_batch_comes_back_whole(engine):
    sizes, running = [1, 32_768, 100_000], open_engine(engine)
    kept = running.read([lambda size=size: [np.arange(size), np.arange(3)] for size in sizes]).keep()
    found = sorted(kept.union(kept.map(np.negative)).stream(), key=np.sum)
    assert [int(each.sum()) for each in found[-2:]] == [32_767 * 16_384, 99_999 * 50_000]
    assert (found[0] == -np.arange(100_000)).all()
    assert kept.sum(lambda batch: {"n": len(batch)}) == {"n": sum(sizes) + 9}
    running.release()


def test_large_sums_of_many_tasks_all_arrive(spark):
    running = open_engine("spark")
    one = running.read([lambda: [1.0], lambda: [2.0]]).keep()
    nine = reduce(lambda left, right: left.union(right), [one] * 9)
    assert (nine.sum(lambda value: {"total": np.full(100_000, value)})["total"] == 27).all()
    running.release()


def test_taken_gives_what_arrow_gives():
    matrix = np.arange(18.0).reshape(6, 3)
    ragged, gaps = [[1.0] * size for size in range(6)], [[1.0], None, [2.0], [None], [3.0], [4.0]]
    table = pa.table(
        {"n": range(6), "even": matrix_column(matrix), "ragged": ragged, "gaps": gaps, "more": matrix.tolist()}
    )
    for rows in (table, table[2:], pa.concat_tables([table[3:], table[:3]]), table.select(["even"])):
        assert taken(rows, np.array([3, 0, 0, 2])).equals(rows.take([3, 0, 0, 2]))


def test_splits_that_hold_data_and_a_task_whose_input_waits_in_a_file(spark):
    running, numbers = open_engine("spark"), np.random.default_rng(0).random((2, 400_000))
    splits = [lambda own=own: (own + copy for copy in range(12)) for own in numbers]
    # One task takes 77 MB, and gives as much.
    together = running.read(splits).regroup(lambda batch: [(0, batch)], 1).expand(iter).keep()
    assert together.sum(lambda batch: {"total": batch.sum()})["total"] == pytest.approx(
        12 * numbers.sum() + 66 * 800_000
    )
    running.release()
