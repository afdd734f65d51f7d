import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import Study
from support.explorer import HOSTILE, Client
from support.shared import shared
from support.studies import plain_study

STATES = {1: "Texas", 2: "Ohio", 3: "Maine", 4: "Utah"}


@pytest.fixture(scope="session")
def students():
    """Four states with uneven groups. One student in forty has no `kind`, and one has words of his own in `home`."""
    random, count = np.random.default_rng(5), 1200
    frame = pd.DataFrame(
        {
            "student": np.arange(count),
            "state": random.choice(list(STATES), count, p=[0.4, 0.3, 0.2, 0.1]),
            "sex": random.integers(1, 3, count),
            "kind": random.choice([1, 2, 3, 4, np.nan], count, p=[0.45, 0.3, 0.15, 0.075, 0.025]),
            "home": ["Ann's own words", *random.choice(["farm", "flat", "house"], count - 1)],
            "name": [f"pupil {number // 2}" for number in range(count)],
            "income": random.normal(size=count),
            "weight": random.integers(1, 5, count),
        }
    )
    return frame.assign(pv1=random.normal(250 + 6 * frame.state + 8 * frame.sex, 30))


@pytest.fixture(scope="session")
def small_study(tmp_path_factory, students):
    def opened(folder=tmp_path_factory.mktemp("explored"), students=students, **keys):  # noqa: B008
        variables = {
            "state": {"labels": STATES},
            "sex": {"label": HOSTILE[0], "labels": dict(enumerate(HOSTILE, 1))},
            "kind": {"label": "Kind of school", "labels": {1: "City", 2: "Town", 3: "Village", 4: "Island"}},
        }
        usual = {
            "design": {"method": "srs", "weight": "weight", "jurisdiction": "state"},
            "scores": {"reading": "pv*"},
            "levels": {"reading": {"Basic": 250, "Proficient": 290}},
            "variables": variables,
            "reporting": {"suppress": False},
        }
        return plain_study(folder, {"path": students, "id": "student"}, **usual | keys)

    opened().run()
    return opened


@pytest.fixture(scope="session")
def small(small_study):
    with small_study().explore(0) as server:
        yield Client(server)


@pytest.fixture(scope="session")
def on_primer(primer):
    with primer().explore(0) as server:
        yield Client(server)


@pytest.fixture(scope="session")
def in_cycles(tmp_path_factory, students):
    """Three cycles with their own scores. In 2018 Utah has too few students."""
    cycles = {}
    for step, year in enumerate((2015, 2018, 2021)):
        own = students.sample(frac=0.9, random_state=year)
        own = own[(own.state != 4) | (own.student < 100) | (year != 2018)]
        cycles[year] = {"students": {"path": own.assign(pv1=own.pv1 + 3 * step), "id": "student"}}
    keys = {
        "design": {"method": "srs", "weight": "weight", "jurisdiction": "state"},
        "scores": {"reading": "pv*"},
        "levels": {"reading": {"Basic": 250}},
        "variables": {"state": {"labels": STATES}},
        "trend": {"link_error": {"2015-2018": 1, "2015-2021": 2, "2018-2021": 1.5}},
    }
    study = Study({"cycles": cycles, **keys}, folder=tmp_path_factory.mktemp("cycles"))
    study.run()
    with study.explore(0) as server:
        yield Client(server), {year: each["students"]["path"] for year, each in cycles.items()}


@pytest.fixture(scope="session")
def pisa():
    return groupscore.open(shared("data/international/pisa2018_three_countries_perturbed.csv.gz"))


@pytest.fixture(scope="session")
def on_pisa(pisa):
    with pisa.explore(0) as server:
        yield Client(server)


@pytest.fixture(scope="session")
def sectors(students):
    """Sector 2 has 12 students in Texas, 5 in Ohio, 70 in Maine and none in Utah. Only 6 of them are in villages."""
    private = [
        *students.query("state == 1 and kind == 1").index[:6],
        *students.query("state == 1 and kind == 3").index[:6],
    ]
    private += [
        *students.query("state == 2 and kind == 2").index[:5],
        *students.query("state == 3 and kind == 1").index[:70],
    ]
    return students.assign(sector=1 + students.index.isin(private))[
        ["student", "state", "sex", "kind", "sector", "weight", "pv1"]
    ]


@pytest.fixture(scope="session")
def with_sectors(small_study, sectors, tmp_path_factory):
    """Runs a study that publishes these tables."""
    variables = {"state": {"labels": STATES}, "sector": {"labels": {1: "Public", 2: "Private"}}}

    def published(*tables):
        tables = [{"score": "reading", **each} for each in tables]
        (study := small_study(tmp_path_factory.mktemp("sectors"), sectors, variables=variables, tables=tables)).run()
        return study

    return published


@pytest.fixture(scope="session")
def of_public_schools(with_sectors):
    """Its states are published for public schools alone."""
    study = with_sectors({}, {"by": ["state"], "where": {"sector": "Public"}})
    with study.explore(0) as server:
        yield Client(server), study
