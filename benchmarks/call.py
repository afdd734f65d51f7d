"""The process in which a Python call is timed."""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import groupscore


def family(process):
    """A process and its descendants, which on Spark are the JVM and its Python workers."""
    children = [child for file in process.glob("task/*/children") for child in file.read_text().split()]
    return [process, *(each for child in children for each in family(Path("/proc", child)))]


def cpu_seconds(processes):
    """With that of the children who have ended."""
    ticks = [(process / "stat").read_text().rpartition(")")[2].split()[11:15] for process in processes]
    return sum(int(tick) for own in ticks for tick in own) / os.sysconf("SC_CLK_TCK")


def peak_mb(processes):
    """getrusage would count the parent's memory at the fork."""
    peaks = [re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text()) for process in processes]
    return sum(int(peak) for own in peaks for peak in own) / 1024


def spark_jobs(engine):
    if engine != "spark":
        return 0
    from pyspark.sql import SparkSession

    return SparkSession.active().sparkContext._jsc.sc().dagScheduler().numTotalJobs()


def start_a_plain_session():
    """As a user would: with Delta and memory, and none of the settings of groupscore's own session."""
    import pyspark
    from groupscore.engine.spark_versions import delta_package

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    jars = os.environ.get("GROUPSCORE_SPARK_JARS")
    settings = {
        **({"spark.jars": jars} if jars else {"spark.jars.packages": delta_package(pyspark.__version__)}),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.driver.memory": "4g",
    }
    pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()


request, driver = json.loads(sys.argv[1]), Path("/proc/self")
engine, repeats = request["engine"], request["repeats"]
if request["plain_session"]:
    start_a_plain_session()
# A small study loads every module, and starts Spark's session and workers, before the clock runs.
with tempfile.TemporaryDirectory() as folder:
    groupscore.demo(folder, engine=engine)
times, cpu_before, jobs_before = [], cpu_seconds(family(driver)), spark_jobs(engine)
for _ in range(repeats):
    study = groupscore.Study.load(request["study"], request["overrides"], engine=engine)
    start = time.perf_counter()
    result = getattr(study, request["method"])(*request["arguments"], **request["options"])
    times.append(time.perf_counter() - start)
answer = {
    "seconds": statistics.median(times),
    "cpu_seconds": (cpu_seconds(family(driver)) - cpu_before) / repeats,
    "jobs": (spark_jobs(engine) - jobs_before) // repeats,
    "peak_mb": peak_mb([driver]),
    "all_mb": peak_mb(family(driver)),
    "result": result.to_dict("list"),
}
print(json.dumps(answer, default=str))
