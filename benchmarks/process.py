"""Runs one side of a comparison in a process of its own, on chosen cores."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

# An installed package has its bytecode compiled.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Finished:
    """`answer` is the JSON on the process's last line of output, if it printed any."""

    seconds: float
    peak_mb: float
    answer: Any


def run(arguments, cores=1, limit=None):
    """Run to the end, or give None if it is still going after `limit` seconds."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET + _THREADS}
    environment |= dict.fromkeys(_THREADS, "1") if cores == 1 else {}
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    wrapper = ["taskset", "-c", chosen, *(["timeout", str(limit)] if limit else [])]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([*wrapper, *map(str, arguments)], stdout=out, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0), errors.seek(0)
        if limit and process.returncode == 124:
            return None
        if process.returncode:
            raise RuntimeError(f"{arguments} failed:\n{errors.read()[-3000:]}")
        last = (out.read().strip().splitlines() or [""])[-1]
    return Finished(seconds, usage.ru_maxrss / 1024, json.loads(last) if last.startswith("{") else None)


def call(
    study, method, /, *arguments, cores=1, repeats=3, engine="local", overrides=None, plain_session=False, **options
):
    """A Python call with its imports done: the median `seconds`, the driver's `peak_mb` and the `result`.

    `cpu_seconds` and `all_mb` count Spark's processes too, and `jobs` are Spark's. A `plain_session` has Spark's
    default settings.
    """
    request = {"study": str(study), "method": method, "arguments": arguments, "options": options}
    request |= {"repeats": repeats, "engine": engine, "overrides": overrides or {}, "plain_session": plain_session}
    return run([sys.executable, "-m", "benchmarks.call", json.dumps(request, default=str)], cores).answer


def command(*arguments, cores=1, repeats=3):
    """The median seconds of a whole command, start-up included."""
    words = [sys.executable, "-m", "groupscore", *arguments]
    return statistics.median(run(words, cores).seconds for _ in range(repeats))
