"""How Spark's work is cut up: its jobs, their names, and where small passes and small tables go."""

import re
import threading
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.engine.choice import open_engine
from support.connect import as_client
from support.studies import Simulated


def jobs_of(spark, work):
    """The description of each job that the work starts, and its number of stages."""
    store = spark.sparkContext._jsc.sc()
    before = store.dagScheduler().numTotalJobs()
    work()
    store.listenerBus().waitUntilEmpty()
    jobs = map(store.statusStore().job, range(before, store.dagScheduler().numTotalJobs()))
    return [(job.description().get() if job.description().isDefined() else "", job.stageIds().size()) for job in jobs]


def test_a_run_takes_few_jobs_and_names_each_and_a_table_takes_one_with_no_shuffle(tmp_path, spark):
    study = Simulated(tmp_path, students=1200, jurisdictions=2, strata=12).study(spark=spark)
    names = [name for name, _ in jobs_of(spark, study.run)]
    assert len(names) <= 50
    assert [name for name in names if not re.fullmatch(r"groupscore [a-z]+: [a-z].+", name)] == []
    assert {"groupscore ingest: write students", "groupscore calibrate: pass 2"} <= set(names)
    assert jobs_of(spark, lambda: study.estimate("composite", by="sex")) == [("groupscore estimate: pass 1", 1)]


def test_kept_batches_leave_the_heap_free(spark):
    kept = open_engine("spark").read([lambda: [1], lambda: [2]]).keep()
    assert kept.sum(lambda batch: {"total": batch}) == {"total": 3}
    stored = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    assert stored and not any(each.memSize() for each in stored if "MapInArrow" in each.name())


def test_a_table_with_deletion_vectors_is_left_to_sparks_own_delta(tmp_path, spark):
    simulated = Simulated(tmp_path, students=400, strata=8, subscales=1)
    keys = {"calibration": {"parameters": "given"}, "tables": []}
    simulated.study(keys).run()
    table = f"delta.`{tmp_path}/lake/weights`"
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    spark.sql(f"DELETE FROM {table} WHERE key = {spark.sql(f'SELECT min(key) FROM {table}').first()[0]}")
    # Read as plain files, the table would seem whole.
    with pytest.raises(InputError, match="weights lacks the rows of 1 students"):
        simulated.study(keys, spark=spark).estimate("composite")
    spark.sql(f"RESTORE {table} TO VERSION AS OF {spark.sql(f'DESCRIBE HISTORY {table}').first()[0] - 1}")
    assert simulated.study(keys, spark=spark).estimate("composite")["n"].tolist() == [400]


def test_short_passes_over_a_few_batches_need_no_job_and_add_up_to_the_same_bits(spark):
    running = open_engine("spark")
    kept = running.read([lambda seed=seed: [np.random.default_rng(seed).random(99)] for seed in range(5)]).keep()
    sums = []
    jobs = jobs_of(spark, lambda: sums.extend(kept.map(np.sqrt).sum(lambda x: {"x": x.sum()})["x"] for _ in range(9)))
    assert len(jobs) == 3 and len(set(sums)) == 1
    assert sums[0] == pytest.approx(sum(np.sqrt(np.random.default_rng(seed).random(99)).sum() for seed in range(5)))
    running.release()


def test_sums_that_together_exceed_the_drivers_limit_are_added_on_the_executors(spark):
    def numbers(seed):
        return np.random.default_rng(seed).random(80_000)

    settings, limit, found = spark.sparkContext._jsc.sc().conf(), "spark.driver.maxResultSize", {}
    seeds = open_engine("spark").read([lambda: [0], lambda: [1]])
    seeds, before = seeds.union(seeds), settings.get(limit, "1g")
    settings.set(limit, "1m")
    try:
        jobs = jobs_of(spark, lambda: found.update(seeds.sum(lambda seed: {"x": numbers(seed)})))
    finally:
        settings.set(limit, before)
    assert len(jobs) > 1
    assert found["x"] == pytest.approx(2 * (numbers(0) + numbers(1)))


def test_large_jurisdictions_are_fitted_side_by_side_with_the_local_results(tmp_path, spark, monkeypatch):
    simulated = Simulated(tmp_path, students=1500, jurisdictions=3, strata=10, subscales=1)
    keys = {"calibration": {"parameters": "given"}, "tables": [], "quality.enabled": False}
    monkeypatch.setattr("groupscore.pipeline.condition.models._LARGEST_IN_ONE_TASK", 10)
    studies = simulated.study(keys), simulated.study(keys, lake="on_spark", spark=spark)
    for study in studies:
        study.run()
    pd.testing.assert_frame_equal(*(study.export("scores") for study in studies), atol=1e-4, rtol=0)


def cluster_of(cores, shuffle_partitions="200"):
    cluster = pytest.importorskip("groupscore.engine.spark_cluster")
    context = SimpleNamespace(defaultParallelism=cores)
    return cluster.Cluster(
        SimpleNamespace(conf={"spark.sql.shuffle.partitions": shuffle_partitions}, sparkContext=context)
    )


@pytest.mark.parametrize(
    ("cores", "stated", "groups", "tasks"),
    [(4, "200", 50, 4), (4, "200", 3, 3), (4, "200", 800, 52), (4, "16", 50, 16), (4, "auto", 50, 50)],
)
def test_tasks_follow_the_cores_and_the_data(cores, stated, groups, tasks):
    assert cluster_of(cores, stated).tasks_for(groups) == tasks


def test_a_fit_that_fails_stops_those_beside_it():
    cluster, begun, stopped = cluster_of(8), threading.Event(), threading.Event()

    def failing():
        begun.wait(10)
        raise ValueError

    def endless():
        begun.set()
        try:
            while not stopped.wait(0.01):
                cluster.require_wanted()
        except CancelledError:
            stopped.set()

    with pytest.raises(ValueError):
        cluster.side_by_side([failing, endless])
    was_stopped = stopped.wait(10)
    stopped.set()
    assert was_stopped


def test_a_connect_client_counts_the_cores(spark, connect_url):
    script = """
from groupscore.engine.choice import open_engine
running = open_engine("spark")
settings, name = running.session.conf, "spark.sql.shuffle.partitions"
before = settings.get(name)
settings.set(name, "200")
try:
    print(running.cluster.width, running.read([lambda: [1], lambda: [2]]).keep().sum(lambda n: {"n": n})["n"])
finally:
    settings.set(name, before)
    running.release()
"""
    assert as_client(connect_url, "-c", script).stdout.split() == [str(spark.sparkContext.defaultParallelism), "3"]
