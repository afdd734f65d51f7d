"""Omega for every pair among 20,000 examinees on 60 items."""

import sys

import numpy as np
import pandas as pd

from benchmarks import process
from benchmarks.simulators.copying import honest_sitting

EXAMINEES, ITEMS, COPIERS = 20_000, 60, 50


def every_pair(bench):
    """The whole command, with the model's fit and the search for those who share a group's answers."""
    sitting = honest_sitting(EXAMINEES, ITEMS, 200, seed=1)
    ranked = np.argsort(sitting.theta)
    sitting.copy(ranked[: EXAMINEES // 2 : EXAMINEES // 2 // COPIERS], ranked[EXAMINEES * 4 // 5], ITEMS // 2)
    bench.folder.mkdir(parents=True, exist_ok=True)
    answers, out = bench.folder / "answers.csv", bench.folder / "flagged.csv"
    frame = pd.DataFrame(np.array([*"ABCD"])[sitting.answers]).add_prefix("q").assign(site=sitting.site)
    frame.rename_axis("id").to_csv(answers)
    timed = process.run(
        [sys.executable, "-m", "groupscore", "similarity", answers, "--show", "examinees", "--out", out]
    )
    involved = sitting.involved[pd.read_csv(out)["id"]]
    bench.units("Omega, every pair of 20,000", timed.seconds, 5, f"{timed.peak_mb:.0f} MB")
    bench.line("Omega, examinees flagged", f"{involved.sum()} of {COPIERS + 1} involved, {(~involved).sum()} others")
