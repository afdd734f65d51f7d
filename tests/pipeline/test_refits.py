"""`conditioning.refit_replicates`, against running the whole job on each replicate's weights."""

import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from support.studies import Simulated

STRATA = 5
PLAIN = {"conditioning": {"main": ["sex"], "components": "none", "school_effects": False}, "tables": [], "levels": {}}
PLAIN |= {"calibration": {"parameters": "estimate", "origin": "sample", "standard_errors": False}}
PLAIN |= {"quality.enabled": False}
REFIT = PLAIN | {"conditioning.refit_replicates": True}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return Simulated(tmp_path_factory.mktemp("refits"), students=750, subscales=1, items=12, strata=STRATA)


def statistics(study):
    return pd.concat([study.estimate("number", by="sex", details=True), study.estimate("number", "sd", details=True)])


@pytest.mark.slow
def test_errors_are_those_of_the_whole_job_in_each_replicate(simulated, monkeypatch):
    # A refit keeps the full sample's model, so a replicate's own job must not fall under the size for a group's shape.
    monkeypatch.setattr("groupscore.population.shape_priors._LEAST_WITH_A_SHAPE", 100)
    items, students = simulated.items.assign(fixed=np.arange(12) < 3), simulated.students
    signs = np.where(students["unit"] == 1, 1, -1)
    replicates = {
        f"r{each}": students["weight"] * (1 + signs * (students["stratum"] == each)) for each in range(1, STRATA + 1)
    }
    students, supplied = students.assign(**replicates), {"design.replicates": list(replicates)}
    study = simulated.study(REFIT | supplied, items=items, students=students)
    study.run()
    found, again = statistics(study), []
    for name in replicates:
        other = simulated.study(
            PLAIN | {"design": {"method": "srs", "weight": name}}, name, items=items, students=students
        )
        other.run()
        again.append(statistics(other)["estimate"])
    jackknife = np.linalg.norm(np.array(again) - found["estimate"].to_numpy(), axis=0)
    assert np.sqrt(found["var_sampling"]).tolist() == pytest.approx(jackknife, rel=0.08)
    assert "repeated in each replicate" in study.estimate("number").attrs["variance"]


def test_a_new_scale_keeps_the_error_of_its_mean_and_no_estimate_moves(simulated):
    keys = PLAIN | {"conditioning.method": "cgroup", "conditioning.refit_replicates": True}
    plain = simulated.study(keys | {"conditioning.refit_replicates": False}, "plain")
    refitted = simulated.study(keys, "refitted")
    for study in (plain, refitted):
        study.run()
    for statistic in ("mean", "percentile"):
        before, after = (study.estimate("number", statistic) for study in (plain, refitted))
        assert after["estimate"].tolist() == pytest.approx(before["estimate"].tolist(), abs=1e-9)
    joint = plain.regress("number ~ sex", method="joint", statistic="mean")
    assert refitted.estimate("number")["se"][0] == pytest.approx(joint["se"][0], rel=0.05)


@pytest.mark.parametrize(
    ("design", "message"),
    [({"design": {"method": "srs"}}, "needs replicate"), ({"design.independent": "sex"}, "one sample")],
)
def test_designs_that_cannot_be_refitted_are_refused(simulated, design, message):
    with pytest.raises(InputError, match=message):
        simulated.study(REFIT | design, "refused").run()
