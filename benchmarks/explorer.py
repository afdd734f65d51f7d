"""New tables from the explorer's command, through HTTP, on the operational run."""

import os
import statistics
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

from benchmarks.operational import sample
from benchmarks.process import call

_SCORES = ("composite", "number", "algebra")


def explorer(bench):
    study = sample(bench.folder, 150_000)
    call(study, "run", repeats=1)
    means, larger, percentiles = table_seconds(study)
    bench.units("Explorer, a new table of 255 cells", means, 0.14, f"561 cells {larger:.2f} s")
    bench.units("Explorer, percentiles by state and sex", percentiles, 0.4)


def table_seconds(study, *options):
    """The medians for states by a question, by sex too, and for percentiles. No table is asked for twice."""
    core = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", core, sys.executable, "-m", "groupscore", "explore", study, "--port", "0", *options]
    opener = build_opener(ProxyHandler({}))

    def seconds(query, cells):
        start = time.perf_counter()
        page = opener.open(f"{address}?view=table&{query}").read()
        assert page.count(b"<tr") > cells
        return time.perf_counter() - start

    with subprocess.Popen([*command, "--no-token"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            return (
                statistics.median(seconds(f"by=question{number}", 255) for number in range(1, 6)),
                statistics.median(seconds(f"by=sex&by=question{number}", 561) for number in range(1, 4)),
                statistics.median(seconds(f"by=sex&statistic=percentile&score={score}", 153) for score in _SCORES),
            )
        finally:
            server.terminate()
