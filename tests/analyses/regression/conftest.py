from functools import partial

import numpy as np
import pandas as pd
import pytest
from support.shared import shared
from support.studies import plain_study

ZONES = {"method": "jk2", "weight": "TOTWGT", "stratum": "JKZONE", "unit": "JKREP"}
DESIGNS = {
    "replicate": ZONES,
    "taylor": ZONES,
    "programme": ZONES,
    "many": ZONES | {"stratum": "band", "unit": "psu"},
    "nudged": {"method": "jk2", "weight": "TOTWGT", "replicates": "nudged*", "multiplier": 1e6},
    "srs": {"method": "srs", "weight": "TOTWGT"},
    "unweighted": {"method": "srs"},
}


def nudged(frame):
    """Replicates that go a thousandth of the jackknife's way, so that their variance is the linearised one."""
    change = 1e-3 * (2 * frame.JKREP - 1)
    return pd.DataFrame({f"nudged{k}": frame.TOTWGT * (1 + change * (k == frame.JKZONE)) for k in range(1, 76)})


@pytest.fixture(scope="session")
def austria(tmp_path_factory):
    """Opens TIMSS 2011 for Austria, as record.R has it, under a design."""
    frame = pd.read_csv(shared("data/international/timss2011_g4_aut.csv.gz"))
    complete = frame[["female", "books", "scsci", "likesc"]].notna().all(axis=1)
    frame = frame.assign(band=(frame.JKZONE - 1) // 4, psu=2 * frame.JKZONE + frame.JKREP, complete=complete * 1)
    frame = frame.assign(y1=frame.ASMMAT1, y2=frame.ASMMAT2, s1=frame.ASSSCI1, s2=frame.ASSSCI2)
    opened = {}

    def study(design="replicate"):
        if design not in opened:
            folder = tmp_path_factory.mktemp(design)
            rows = frame.join(nudged(frame)) if design == "nudged" else frame
            keys = {"scores": {"y": "y*", "s": "s*"}, "variables": dict.fromkeys(["ASMMAT1", "ASSSCI1"])}
            keys["reporting"] = {"errors": "programme" if design == "programme" else None}
            opened[design] = plain_study(folder, rows, design=DESIGNS[design], **keys)
            opened[design].run()
        return opened[design]

    return study


@pytest.fixture
def published(tmp_path):
    """Runs a study of a DataFrame."""

    def study(frame, lake="lake", **keys):
        keys["variables"] = ({"pv1": None} if "pv1" in frame else {}) | keys.get("variables", {})
        opened = plain_study(tmp_path, frame, lake=lake, **keys)
        opened.run()
        return opened

    return study


@pytest.fixture(scope="session")
def open_countries(tmp_path_factory):
    """Three independent samples of 20 pairs of schools, with two plausible values: the frame, and a study opener."""
    random = np.random.default_rng(5)
    count = 1800
    school = np.arange(count) // 15
    frame = pd.DataFrame({"id": np.arange(count), "country": np.array(list("ABC"))[school // 40], "school": school})
    frame = frame.assign(zone=school // 2 % 20, half=school % 2 + 1, w=random.uniform(1, 3, count) * (1 + school // 40))
    frame = frame.assign(
        x=random.normal(size=count), g=random.choice(list("pqr"), count), r=random.integers(1, 6, count)
    )
    truth = 50 + (3 + school // 40) * frame.x + 2 * (frame.g == "q") + 3 * random.normal(size=120)[school]
    truth += 6 * random.standard_t(5, count)
    frame = frame.assign(pv1=truth + random.normal(size=count), pv2=truth + random.normal(size=count))
    frame = frame.assign(one=frame.pv1, twice=2 * frame.x, name=[f"n{k // 3 * 2 + k % 2}" for k in range(count)])
    design = {"method": "jk2", "weight": "w", "stratum": "zone", "unit": "half", "school": "school"}
    return frame, partial(
        plain_study,
        tmp_path_factory.mktemp("countries"),
        {"path": frame, "id": "id"},
        design=design | {"independent": "country"},
        scores={"score": "pv*"},
        levels={"score": {"High": 55}},
    )


@pytest.fixture(scope="session")
def countries(open_countries):
    frame, opener = open_countries
    opener().run()
    return frame, opener()
