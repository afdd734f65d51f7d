"""svy's means and percentiles of 20 plausible values by state and band. Runs in svy's own environment."""

import json
import sys
import time

import numpy as np
import polars as pl
import svy

students = pl.read_parquet(sys.argv[1])
values = [name for name in students.columns if name.startswith("value")]
replicates = svy.JackknifeWgts(prefix="replicate", n_reps=62, scale=1)
estimation = svy.Sample(students, svy.Design(wgt="weight", rep_wgts=replicates)).estimation
options = {"by": ["state", "band"], "method": "replication", "variance_center": "estimate"}


def timed(statistic, **more):
    """The statistic of each value is timed. Rubin's rules, which svy lacks, are not."""
    start = time.perf_counter()
    found = statistic(values, **options, **more)
    seconds = time.perf_counter() - start
    cells = [[(row.est, row.se) for row in sorted(each.estimates, key=lambda row: row.by_level)] for each in found]
    estimates, errors = np.reshape(cells, (len(values), -1, 2)).T
    variance = (errors**2).mean(axis=1) + (1 + 1 / len(values)) * estimates.var(axis=1, ddof=1)
    return {"seconds": seconds, "estimate": estimates.mean(axis=1).tolist(), "se": np.sqrt(variance).tolist()}


answer = {"means": timed(estimation.mean), "percentiles": timed(estimation.quantile, p=[0.1, 0.25, 0.5, 0.75, 0.9])}
print(json.dumps(answer | {"version": svy.__version__}))
