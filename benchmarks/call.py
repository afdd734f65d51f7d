"""The process in which a Python call is timed."""

import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import groupscore

request = json.loads(sys.argv[1])
# A small study loads every module, and starts Spark's session and workers, before the clock runs.
with tempfile.TemporaryDirectory() as folder:
    groupscore.demo(folder, engine=request["engine"])
times = []
for _ in range(request["repeats"]):
    study = groupscore.Study.load(request["study"], request["overrides"], engine=request["engine"])
    start = time.perf_counter()
    result = getattr(study, request["method"])(*request["arguments"], **request["options"])
    times.append(time.perf_counter() - start)
# getrusage would count the parent's memory at the fork.
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
print(json.dumps({"seconds": statistics.median(times), "peak_mb": peak, "result": result.to_dict("list")}, default=str))
