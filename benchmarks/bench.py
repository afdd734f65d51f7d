"""What the workloads share: the folder, the peers, the unit of time and the printed lines."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import process

PEERS = Path(__file__).parent / "peers"
_NOMINAL_UNIT = 1.55


@dataclass
class Bench:
    """`unit` is C: a twentieth of Python mirt's time for the first workload."""

    folder: Path
    unit: float | None = None
    missed: list[str] = field(default_factory=list)

    @property
    def seconds_per_unit(self):
        if self.unit is None:
            print(f"C was not measured in this run, so {_NOMINAL_UNIT} s stands in for it.")
            self.unit = _NOMINAL_UNIT
        return self.unit

    def peer(self, script, *arguments, limit=None):
        """A peer's answer, or None if it is not installed or ran past `limit`."""
        variable = "BENCH_RSCRIPT" if script.endswith(".R") else "BENCH_MIRT_PYTHON"
        if not (program := os.environ.get(variable)):
            print(f"{script} is skipped: set {variable}.")
            return None
        finished = process.run([program, PEERS / script, *arguments], limit=limit)
        return finished and finished.answer

    def line(self, work, figure, target="", met=None):
        verdict = {None: "", True: "met", False: "MISSED"}[None if met is None else bool(met)]
        self.missed += [work] * (verdict == "MISSED")
        print(f"{work:<46}{figure:<65} {target:<14}{verdict}", flush=True)

    def ratio(self, work, peer, theirs, ours, target):
        self.line(
            work,
            f"{ours:.3f} s against {theirs:.2f} s ({peer}): {theirs / ours:.1f}x",
            f"{target}x",
            theirs / ours >= target,
        )

    def at_most(self, work, found, most, unit, detail=""):
        figure = f"{found:.{0 if most >= 15 else 2}f} {unit}" + (f" ({detail})" if detail else "")
        self.line(work, figure, f"{most:g} at most", found <= most)

    def units(self, work, seconds, most, detail=""):
        """Against a target in C."""
        self.at_most(work, seconds / self.seconds_per_unit, most, "C", f"{seconds:.2f} s{detail and ': '}{detail}")

    def passes(self, work, passes, most):
        self.at_most(work, passes, most, "passes")
