"""Whole runs on a standalone Spark cluster on loopback, judged by Spark's event log.

    python benchmarks/cluster.py [--students 80000 640000] [--conf KEY=VALUE]...

A master and two workers are started, each worker with an executor of one core. Each size is run once, and the
smallest again with an executor killed during calibration. The script fails unless both executors share the work,
the sums that reach the driver stay level, and every run gives the local engine's results.
"""

import argparse
import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from groupscore import Study
from groupscore.engine.spark_versions import delta_package
from groupscore.simulation.assessment import AssessmentPlan, simulate_assessment
from groupscore.study.simulated import SCALE, write_study

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = Path(sys.executable).parent
LOOPBACK = "127.0.0.1"
TWO_CORES = {
    "spark.cores.max": 2,
    "spark.executor.cores": 1,
    "spark.executor.memory": "2g",
}
MID_FIT = re.compile(r"calibrate.* pass 3\b")
SMALLEST_SHARE, LARGEST_GROWTH, LARGEST_DIFFERENCE = 0.3, 1.25, 1e-6 * SCALE
# More students make more tasks, and each reports its metrics. One float32 sent for each student would be past this.
BYTES_PER_ADDED_STUDENT = 4
START_SECONDS = 120


@dataclass(frozen=True)
class Cluster:
    url: str
    environment: dict[str, str]
    workers: list[subprocess.Popen]

    def kill_an_executor(self) -> None:
        """An executor is its worker's only child."""
        (executor,) = subprocess.check_output(["pgrep", "-P", str(self.workers[0].pid)]).split()
        os.kill(int(executor), signal.SIGKILL)


@contextlib.contextmanager
def standalone_cluster(folder: Path) -> Iterator[Cluster]:
    # Without a secret, any user of this machine could have the workers run a program.
    (folder / "spark-defaults.conf").write_text(
        f"spark.authenticate true\nspark.authenticate.secret {secrets.token_hex()}\n"
        "spark.master.rest.enabled false\nspark.ui.killEnabled false\n"
    )
    environment = os.environ | {
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    with contextlib.ExitStack() as stack:

        def start(name: str, program: str, ready: str, *arguments: Any) -> tuple[subprocess.Popen, str]:
            log = folder / f"{name}.log"
            command = [SCRIPTS / "spark-class", f"org.apache.spark.deploy.{program}", "--host", LOOPBACK]
            command += ["--port", "0", "--webui-port", "0", *arguments]
            output = stack.enter_context(log.open("w"))
            daemon = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            deadline = time.monotonic() + START_SECONDS
            while not (found := re.search(rf"{ready} (spark://\S+)", log.read_text())):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The {name} did not start:\n{log.read_text()[-3000:]}")
                time.sleep(0.2)
            return daemon, found[1]

        _, url = start("master", "master.Master", "Starting Spark master at")
        size = ["--cores", "1", "--memory", "4g", url]
        workers = [
            start(name, "worker.Worker", "registered with master", "--work-dir", folder / name, *size)[0]
            for name in ("worker1", "worker2")
        ]
        yield Cluster(url, environment, workers)


def submit(cluster: Cluster, study: Path, lake: Path, settings: list[str], kill: bool) -> list[dict[str, Any]]:
    """Run the study into the lake, and give Spark's events."""
    events = Path(tempfile.mkdtemp(dir=study.parent))
    logged = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
    fixed = TWO_CORES | {"spark.ui.enabled": "false", "spark.driver.host": LOOPBACK}
    fixed |= {f"spark.eventLog.{key}": value for key, value in logged.items()}
    jars = os.environ.get("GROUPSCORE_SPARK_JARS")
    command = [SCRIPTS / "spark-submit", "--master", cluster.url, "--load-spark-defaults"]
    command += ["--properties-file", ROOT / "conf/spark/cluster.conf"]
    command += ["--jars", jars] if jars else ["--packages", delta_package(version("pyspark"))]
    for setting in [*(f"{key}={value}" for key, value in fixed.items()), *settings]:
        command += ["--conf", setting]
    command += [ROOT / "jobs/run.py", study, "--set", f"lake={lake}"]
    lines = []
    with subprocess.Popen(
        command, env=cluster.environment, cwd=study.parent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as driver:
        for line in driver.stdout:
            lines.append(line)
            if kill and MID_FIT.search(line):
                cluster.kill_an_executor()
                kill = False
    if driver.returncode:
        sys.exit(f"The run failed:\n{''.join(lines[-60:])}")
    (log,) = events.glob("app-*")
    return [json.loads(line) for line in log.read_text().splitlines()]


def figures(events: list[dict[str, Any]]) -> dict[str, Any]:
    """What the event log says of a run. A task's result is all that it sends the driver, its own metrics included."""
    ended = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
    tasks = [event for event in ended if event["Task End Reason"]["Reason"] == "Success"]
    busy: Counter[str] = Counter()
    for task in tasks:
        busy[task["Task Info"]["Executor ID"]] += task["Task Metrics"]["Executor Run Time"] / 1000
    jobs = [event for event in events if event["Event"] == "SparkListenerJobStart"]
    # The engine bounds these itself, and a larger study has fewer of them.
    fetches = [job for job in jobs if "batches to the driver" in job["Properties"].get("spark.job.description", "")]
    of_batches = {stage for job in fetches for stage in job["Stage IDs"]}
    results = [task["Task Metrics"]["Result Size"] for task in tasks if task["Stage ID"] not in of_batches]
    shuffled = sum(task["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)
    return {
        "jobs": len(jobs),
        "tasks": len(tasks),
        "tasks lost or repeated": len(ended) - len(tasks),
        "executors lost": sum(event["Event"] == "SparkListenerExecutorRemoved" for event in events),
        "task seconds by executor": " + ".join(f"{busy[executor]:.0f}" for executor in sorted(busy)),
        "second executor's share": [*sorted(busy.values(), reverse=True), 0][1] / busy.total(),
        "MB shuffled": shuffled / 1e6,
        "MB to the driver": sum(results) / 1e6,
        "largest result, kB": max(results) / 1e3,
    }


def largest_difference(study: Study, expected: Study) -> float:
    """Over every plausible value, item parameter and estimate."""
    differences = []
    for table in ("scores", "items", "estimates"):
        ours, theirs = (each.export(table).select_dtypes("float") for each in (study, expected))
        assert ours.isna().equals(theirs.isna()), f"The {table} differ in shape or in what is missing."
        differences.append((ours - theirs).drop(columns="weighted_n", errors="ignore").abs().max(axis=None))
    return max(differences)


def measure(cluster: Cluster, study: Path, settings: list[str], kill: bool = False) -> dict[str, Any]:
    local = Study.load(study)
    passes = local.run()["passes"].sum()
    lake, start = study.parent / ("killed" if kill else "whole"), time.perf_counter()
    events = submit(cluster, study, lake, settings, kill)
    seconds = time.perf_counter() - start
    difference = largest_difference(Study.load(study, {"lake": lake}), local)
    return {"seconds": seconds, "passes": passes, **figures(events), "difference from local": difference}


def failures(sizes: list[int], whole: list[dict[str, Any]], killed: dict[str, Any]) -> Iterator[str]:
    if min(run["second executor's share"] for run in whole) < SMALLEST_SHARE:
        yield "One executor did most of the work."
    small, large = whole[0], whole[-1]
    added_bytes = 1e6 * (large["MB to the driver"] - small["MB to the driver"])
    if added_bytes > BYTES_PER_ADDED_STUDENT * (sizes[-1] - sizes[0]):
        yield "What reaches the driver grows with the students."
    if large["largest result, kB"] > LARGEST_GROWTH * small["largest result, kB"]:
        yield "The largest result of a task grows with the students."
    if not killed["executors lost"]:
        yield "No executor was killed."
    if max(run["difference from local"] for run in [*whole, killed]) > LARGEST_DIFFERENCE:
        yield "The results are not the local engine's."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--students", type=int, nargs="+", default=[80_000, 640_000], help="the sizes to run")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark setting to try")
    options = parser.parse_args()
    sizes = sorted(set(options.students))
    with tempfile.TemporaryDirectory() as folder, standalone_cluster(Path(folder)) as cluster:
        studies = [
            write_study(Path(folder, str(size)), simulate_assessment(AssessmentPlan(students=size), 1), 1)
            for size in sizes
        ]
        killed = measure(cluster, studies[0], options.conf, kill=True)
        whole = [measure(cluster, study, options.conf) for study in studies]
    names = [*(f"{size:,} students" for size in sizes), f"{sizes[0]:,}, one killed"]
    table = pd.DataFrame([*whole, killed], index=names).T
    print(table.map(lambda value: f"{value:.4g}" if isinstance(value, float) else value).to_string())
    sys.exit("\n".join(failures(sizes, whole, killed)) or None)


if __name__ == "__main__":
    main()
