"""Item statistics, fit and DIF of the operational run."""

from benchmarks.operational import fresh_run, sample


def item_quality(bench):
    stages = fresh_run(sample(bench.folder, 150_000), "local", 1)["result"]
    seconds = stages["seconds"][stages["stage"].index("quality")]
    units = seconds / bench.seconds_per_unit
    bench.line("Item statistics, fit and DIF", f"{seconds:.1f} s = {units:.1f} C", "4 C", units <= 4)
