"""Judge groupscore's results against the truth in sixteen populations, and print Markdown tables.

Each study's rows are kept in the folder, and are not made again. Use a new folder when the code has changed.
"""

import argparse
import logging
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.populations import tables
from benchmarks.populations.answers import KEY, MODELS, answers
from benchmarks.populations.populations import POPULATIONS
from benchmarks.populations.samples import draw_sample
from benchmarks.populations.truth import own_values, population_values

SIZES = {"replications": 2_500, "large": 40_000}


def study_rows(name: str, part: str, model: str, jurisdictions: range) -> pd.DataFrame:
    """One study's cells beside the right answers. Both models see the same samples."""
    population, pooled = POPULATIONS[name], part == "large"
    size = SIZES[part] // len(jurisdictions) if pooled else SIZES[part]
    samples = {}
    for number in jurisdictions:
        rng = np.random.default_rng([zlib.crc32(name.encode()), size, number])
        samples[number] = draw_sample(rng, population, size).assign(jurisdiction=number)
    students = pd.concat(samples.values(), ignore_index=True)
    right = pd.DataFrame(
        [
            (replication, *key, own, np.nan if pooled else population_values(population)[key])
            for replication, sample in ({0: students} if pooled else samples).items()
            for key, own in own_values(population, sample).items()
        ],
        columns=["replication", *KEY, "own", "truth"],
    )
    # An outer join keeps a cell that was not reported, as withheld.
    rows = right.merge(answers(population, students, model, pooled), how="outer", on=["replication", *KEY])
    if rows["own"].isna().any():
        raise ValueError(f"Reported cells have no right answer:\n{rows.loc[rows['own'].isna(), KEY]}")
    return rows.assign(population=name, model=model, flag=rows["flag"].fillna(""))


def studies(name: str, part: str, model: str, options: argparse.Namespace) -> list[range]:
    """The jurisdictions of each study."""
    population = POPULATIONS[name]
    if part == "large":
        return [range(population.countries)]
    count = options.replications or population.replications[list(MODELS).index(model)]
    together = options.together or population.together
    return [range(first, min(first + together, count)) for first in range(0, count, together)]


def gather(part: str, options: argparse.Namespace) -> pd.DataFrame:
    frames = []
    for name in options.populations:
        for model in options.models:
            for jurisdictions in studies(name, part, model, options):
                path = options.folder / f"{part}-{name}-{model}-{jurisdictions[0]}-{jurisdictions[-1]}.parquet"
                if not path.exists() and not options.tables_only:
                    start = time.process_time()
                    # Renamed when whole, so that an interrupted run leaves nothing half written.
                    study_rows(name, part, model, jurisdictions).to_parquet(path.with_suffix(".partial"))
                    path.with_suffix(".partial").rename(path)
                    print(f"{path.stem}: {time.process_time() - start:.1f} CPU seconds", file=sys.stderr)
                if path.exists():
                    frames.append(pd.read_parquet(path))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.populations", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the raw rows are kept")
    parser.add_argument("--populations", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--parts", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--replications", type=int, help="in place of each population's own number")
    parser.add_argument("--together", type=int, help="replications in one study; 1 makes them independent")
    parser.add_argument("--cells", action="store_true", help="also print a line for each cell")
    parser.add_argument("--tables-only", action="store_true", help="run nothing, and print what the folder has")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.INFO)

    for part in options.parts:
        rows = gather(part, options)
        if rows.empty:
            continue
        if part == "large":
            print(tables.LARGE_NOTE, tables.large_table(rows), sep="\n\n", end="\n\n")
            continue
        print(tables.REPLICATIONS_NOTE, end="\n\n")
        for by in [None, "family", "name"] if options.cells else [None, "family"]:
            print(tables.replications_table(rows, by), end="\n\n")


if __name__ == "__main__":
    main()
