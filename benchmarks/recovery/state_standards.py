"""Do the intervals of 50 mapped state standards cover the population's? Each replication runs the whole study."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from groupscore import Study
from groupscore.simulation.assessment import AssessmentPlan, simulate_items
from groupscore.simulation.state_tests import StateTests
from groupscore.study.simulated import LOCATION, SCALE, student_table, write_tables

STUDY = Path(__file__).parents[2] / "conf/standards/study.yaml"
STATES, SCHOOLS, PER_SCHOOL, ITEMS = 50, 80, 20, 30


def main(replications: int = 20) -> None:
    logging.disable(logging.WARNING)
    states, random, found = StateTests.simulate(STATES, seed=50), np.random.default_rng(50), []
    items = simulate_items(AssessmentPlan(items=ITEMS), random)
    for replication in range(replications):
        sample = states.sample(SCHOOLS, PER_SCHOOL, items, random)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder, sample)
            files = {"items": folder / "items.csv", "scales": folder / "scales.csv", "lake": folder / "lake"}
            study = Study.load(STUDY, {"seed": replication}, students=student_table(sample).to_pandas(), **files)
            study.run()
            mapped = study.map_standards("composite", pd.DataFrame(states.results))
        found.append(mapped.assign(truth=LOCATION + SCALE * states.cuts))
    table = pd.concat(found).eval("error = estimate - truth").eval("covers = ci_low <= truth <= ci_high")
    bands = pd.cut(table.percent, [0, 40, 65, 100])
    for name, rows in [("all", table), *table.groupby(bands, observed=True)]:
        print(
            f"meeting {name!s:10} intervals {len(rows):5}  coverage {rows.covers.mean():.3f}  bias "
            f"{rows.error.mean():6.2f}  rmse {np.sqrt((rows.error**2).mean()):.2f}  se "
            f"{np.sqrt((rows.se**2).mean()):.2f}  measurement share {(rows.var_imputation / rows.se**2).mean():.2f}"
            f"  relative error {rows.relative_error.mean():.2f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
