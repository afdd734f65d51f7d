"""`python -m benchmarks [WORKLOAD...]`: with no names, those that check a target in minutes."""

import argparse
import sys
from pathlib import Path

from benchmarks import (
    against_peers,
    every_call,
    explorer,
    laboratory,
    multilevel,
    opening,
    operational,
    pisa,
    shapes,
    similarity,
)
from benchmarks.bench import Bench

USUAL = [
    *(against_peers.calibrate, against_peers.calibrate_2pl, against_peers.condition, against_peers.means),
    *(against_peers.primer, multilevel.multilevel_rasch, against_peers.growth_percentiles),
    *(operational.operational, explorer.explorer, operational.from_csv, operational.spark, operational.spark_from_csv),
    *(operational.refresh, shapes.item_bank, pisa.pisa_tenth, multilevel.multilevel_large, similarity.every_pair),
]
LONG = [
    every_call.every_call,
    shapes.shapes,
    laboratory.simulation,
    opening.large_sav,
    pisa.pisa,
    operational.growth,
    operational.spark_growth,
    operational.ten_million,
    shapes.spark_shapes,
]
WORKLOADS = {workload.__name__: workload for workload in USUAL + LONG}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("workloads", nargs="*", help=f"all, or any of {', '.join(WORKLOADS)}")
parser.add_argument("--folder", type=Path, default=Path("benchmarks/data"), help="where the simulated data is kept")
parser.add_argument("--unit", type=float, help="C in seconds, where `calibrate` is not run to measure it")
arguments = parser.parse_args()
names = list(WORKLOADS) if arguments.workloads == ["all"] else arguments.workloads or [each.__name__ for each in USUAL]
if unknown := set(names) - WORKLOADS.keys():
    parser.error(f"there is no workload {min(unknown)}")
bench = Bench(arguments.folder.resolve(), arguments.unit)
for name in names:
    WORKLOADS[name](bench)
sys.exit(bool(bench.missed))
