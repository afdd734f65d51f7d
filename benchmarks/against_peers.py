"""The workloads that a peer can also do."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import groupscore
import numpy as np
import pyarrow as pa
import pyarrow.csv
from groupscore import Study

from benchmarks.process import call, command
from benchmarks.samples import STANDARD, all_students, write_sample
from benchmarks.simulators.growth import three_years

ROOT = Path(__file__).parents[1]
_ESTIMATED = {"calibration": {"parameters": "estimate", "origin": "sample"}}
_DEXTER_UNITS, _DIRE_UNITS = 2.1, 40
_PERCENTS = [10, 25, 50, 75, 90]
_PERCENTILES = ["--statistic", "percentile", "--at", ",".join(map(str, _PERCENTS))]


def _timed_stage(bench, work, study, stage, peer, theirs, targets, overrides=None):
    ours = call(study, stage, force=True, overrides=overrides)
    bench.ratio(f"{work}, call", peer, theirs, ours["seconds"], targets[0])
    bench.ratio(f"{work}, command", peer, theirs, command(stage, study, "--force", *_sets(overrides or {})), targets[1])
    bench.passes(work, ours["result"]["passes"][-1], 15)
    return ours["seconds"]


def _sets(overrides):
    return [word for key, value in overrides.items() for word in ("--set", f"{key}={value}")]


def _timed_calibration(bench, work, study, peer, theirs, targets):
    """The targets are for the call and the command without the items' errors, and the command with them."""
    fit = _timed_stage(bench, work, study, "calibrate", peer, theirs, targets, {"calibration.standard_errors": False})
    overrides = {"calibration.standard_errors": True}
    errors = call(study, "calibrate", force=True, overrides=overrides)["seconds"] - fit
    bench.at_most(f"{work}, the items' errors", errors / fit, 1, "times the fit", f"{errors:.2f} s")
    whole = command("calibrate", study, "--force", *_sets(overrides))
    bench.ratio(f"{work} with errors, command", peer, theirs, whole, targets[2])


def calibrate(bench):
    study = write_sample(
        bench.folder / "calibrate", replace(STANDARD, subscales=1, questions=0), _ESTIMATED, one_file=True
    )
    # The peer takes no weights, so the likelihoods are compared on an unweighted fit without priors.
    plain = Study.load(
        study,
        {
            "design": {"method": "srs"},
            "calibration.priors": "none",
            "calibration.standard_errors": False,
            "conditioning.shape": "normal",
            "lake": study.parent / "plain",
        },
    )
    plain.calibrate()
    items, students = plain.export("items"), all_students(study)
    scores = np.column_stack([students[name].fill_null(-1).to_numpy() for name in items["item"]])
    np.savez(study.parent / "peer.npz", scores=scores, models=items["model"].to_numpy(str))
    Study.load(study).ingest()
    if peer := bench.peer("calibrate_mirt.py", study.parent / "peer.npz"):
        bench.unit = peer["seconds"] / 20
        bench.line("C", f"{bench.unit:.2f} s")
        gain = plain.export("groups")["log_likelihood"][0] - peer["log_likelihood"]
        bench.line("Calibrate, log-likelihood above the peer's", f"{gain:.1f}", "0 or more", gain >= 0)
    name = f"mirt {peer['version']}" if peer else "mirt, as 20 C"
    _timed_calibration(bench, "Calibrate 3PL", study, name, 20 * bench.seconds_per_unit, (80, 35, 30))


def calibrate_2pl(bench):
    plan = replace(STANDARD, subscales=1, questions=0, models=(("2PL", 0.85), ("GPCM", 0.15)))
    study = write_sample(bench.folder / "calibrate_2pl", plan, _ESTIMATED, one_file=True)
    Study.load(study).ingest()
    theirs = _DEXTER_UNITS * bench.seconds_per_unit
    _timed_calibration(bench, "Calibrate 2PL", study, "dexterMML, as 2.1 C", theirs, (9, 4, 3))


def condition(bench):
    questions = [f"question{number}" for number in range(1, 8)]
    model = {"main": ["sex", "group", *questions], "components": "none", "school_effects": False}
    settings = {
        "calibration": {"parameters": "given"},
        "conditioning": model,
        "scales": None,
        "levels": {},
        "tables": [],
    }
    study = write_sample(bench.folder / "condition", replace(STANDARD, questions=7), settings, sizes=[15_000])
    Study.load(study).condition()
    pyarrow.csv.write_csv(all_students(study), study.parent / "peer.csv")
    formula, most = " + ".join(f"factor({name})" for name in model["main"]), _DIRE_UNITS * bench.seconds_per_unit
    peer = bench.peer(
        "condition_dire.R", study.parent / "peer.csv", study.parent / "items.csv", formula, limit=int(most) + 10
    )
    if peer:
        gap = abs(Study.load(study).export("coefficients").set_index("term").loc["sex=2"].iloc[1:].mean() - peer["sex"])
        bench.line("Condition, sex coefficient from the peer's", f"{gap:.4f}", "0.01", gap < 0.01)
    name, theirs = (
        (f"Dire {peer['version']}", peer["seconds"]) if peer and peer["seconds"] < most else ("Dire, as 40 C", most)
    )
    _timed_stage(bench, "Condition", study, "condition", name, theirs, (80, 50))


def _agree(bench, work, ours, theirs):
    gap = max(np.abs(np.sort(ours[name]) - np.sort(theirs[name])).max() for name in ("estimate", "se"))
    bench.line(f"{work}, largest difference", f"{gap:.1e}", "1e-6", gap < 1e-6)


def means(bench):
    def with_values(table, assessment):
        random = np.random.default_rng(table["state"][0].as_py())
        values = {
            f"value{draw}": 250 + 50 * (assessment.theta[:, 0] + random.normal(0, 0.3, len(table)))
            for draw in range(1, 21)
        }
        kept = {name: table[name] for name in assessment.students}
        return pa.table(kept | values | {"band": random.integers(1, 6, len(table))})

    settings = {"items": None, "scales": None, "scores": {"value": "value*"}, "levels": {}, "tables": []}
    study = write_sample(bench.folder / "means", replace(STANDARD, questions=0), settings, change=with_values)
    Study.load(study).run()
    peer = bench.peer("tables_svy.py", study.parent / "students/*.parquet")
    tables = {
        "means": ({}, [], (10, 1.5)),
        "percentiles": ({"statistic": "percentile", "at": _PERCENTS}, _PERCENTILES, (6, 3)),
    }
    for name, (options, words, targets) in tables.items():
        ours = call(study, "estimate", "value", by=["state", "band"], repeats=5, **options)
        whole = command("estimate", study, "--score", "value", "--by", "state", "--by", "band", *words)
        work = f"{name.capitalize()} in 250 cells"
        if peer:
            theirs, version = peer[name], f"svy {peer['version']}"
            _agree(bench, work, ours["result"], theirs)
            bench.ratio(f"{work}, call", version, theirs["seconds"], ours["seconds"], targets[0])
            bench.ratio(f"{work}, command", version, theirs["seconds"], whole, targets[1])
        else:
            bench.line(work, f"call {ours['seconds']:.3f} s, command {whole:.3f} s")


def primer(bench):
    data, study = ROOT.parent / "shared/data/naep-primer/M36NT2PM.dat.gz", ROOT / "conf/naep-primer/study.yaml"
    if not data.exists():
        return bench.line("The Primer", "skipped: ../shared is absent")
    shutil.rmtree(bench.folder / "primer", ignore_errors=True)
    overrides = {"students.path": data, "lake": bench.folder / "primer", "reporting.suppress": False}
    sets = _sets(overrides)
    estimated = {"calibration.parameters": "estimate", "calibration.origin": "sample"}
    bench.passes(
        "Primer, the longer fit",
        np.nanmax(call(study, "run", force=True, repeats=1, overrides=overrides | estimated)["result"]["passes"]),
        25,
    )
    whole = command("run", study, "--force", *sets, repeats=1)
    bench.line("Primer, raw file to tables, command", f"{whole:.1f} s", "20 s", whole < 20)
    formula = "official ~ DSEX + B017451"
    analyses = {
        "table": (
            ("estimate", "official"),
            {"by": ["DSEX", "SDRACEM"]},
            ["--score", "official", "--by", "DSEX", "--by", "SDRACEM"],
        ),
        "percentiles": (
            ("estimate", "official", "percentile"),
            {"at": _PERCENTS},
            ["--score", "official", *_PERCENTILES],
        ),
        "regression": (("regress", formula), {}, [formula]),
    }
    peer = bench.peer("primer_edsurvey.R")
    for name, (arguments, options, words) in analyses.items():
        ours, whole = (
            call(study, *arguments, overrides=overrides, repeats=5, **options),
            command(arguments[0], study, *words, *sets),
        )
        if peer:
            theirs, version = peer[name], f"EdSurvey {peer['version']}"
            _agree(
                bench,
                f"Primer {name}",
                {key: ours["result"][key][: len(theirs["se"])] for key in ("estimate", "se")},
                theirs,
            )
            bench.ratio(f"Primer {name}, call", version, theirs["seconds"], ours["seconds"], 20)
            bench.ratio(f"Primer {name}, command", version, theirs["seconds"] + peer["load"], whole, 5)
        else:
            bench.line(f"Primer {name}", f"call {ours['seconds']:.3f} s, command {whole:.3f} s")
    return None


def growth_percentiles(bench):
    """Both sides are timed in CPU seconds, so further cores gain nothing. Ours includes reading and ranking."""
    bench.folder.mkdir(parents=True, exist_ok=True)
    path = bench.folder / "growth.csv"
    three_years(np.random.default_rng(21), schools=3_500)[["id", "y1", "y2", "y3"]][:100_000].to_csv(path, index=False)
    times = []
    for _ in range(3):
        start = time.process_time()
        ours = groupscore.growth(path, "y3", ["y2", "y1"])
        times.append(time.process_time() - start)
    if peer := bench.peer("growth_quantreg.R", path):
        differing = int((ours["percentile"] != peer["percentile"]).sum())
        bench.line("Growth percentiles, students who differ", str(differing), "100 at most", differing <= 100)
        bench.ratio("Growth percentiles, call", f"quantreg {peer['version']}", peer["seconds"], np.median(times), 2)
    else:
        bench.line("Growth percentiles", f"call {np.median(times):.3f} s")
