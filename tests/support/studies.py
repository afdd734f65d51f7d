"""Small studies for tests."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from groupscore import Study
from groupscore.cli.main import main
from groupscore.simulation.assessment import AssessmentPlan, simulate_assessment
from groupscore.study import simulated

SMALL = {"students": 1500, "items": 24, "blocks": 3, "subscales": 2, "strata": 30, "questions": 2}


class Simulated:
    """A simulated study's files and frames, and its truth in `assessment`."""

    def __init__(self, folder, seed=1, bank=None, **plan):
        self.folder = Path(folder)
        self.assessment = simulate_assessment(AssessmentPlan(**SMALL | plan), seed, bank)
        self.file = simulated.write_study(self.folder, self.assessment, seed)
        self.students = simulated.student_table(self.assessment).to_pandas()
        self.items = simulated.item_table(self.assessment).to_pandas()

    def study(self, overrides=None, lake="lake", **options):
        return Study.load(self.file, {"lake": self.folder / lake} | (overrides or {}), **options)


def plain_study(folder, students, engine=None, **keys):
    """A study of a DataFrame or file; a simple random sample unless `design` says otherwise."""
    content = {"students": students if isinstance(students, dict) else {"path": students}, "design": {"method": "srs"}}
    return Study(content | keys, folder=folder, engine=engine)


def through_csv(study, table, folder, *columns):
    """An export, whose cells must be plain, as it comes back from a CSV file."""
    frame = study.export(table, *columns)
    assert not any(isinstance(cell, bytes | list | dict | np.ndarray) for cell in frame.to_numpy().ravel())
    study.export(table, *columns, out=folder / f"{table}.csv")
    back = pd.read_csv(folder / f"{table}.csv")
    assert list(back) == list(frame) and len(back) == len(frame)
    return back


def by_term(table):
    return table.set_index("term")


def command(capsys, *arguments):
    """Run the command line in this process: its exit code, standard output and standard error."""
    try:
        main([str(argument) for argument in arguments])
        code = 0
    except SystemExit as stop:
        code = stop.code
    return code, *capsys.readouterr()


def snapshot(folder):
    """A hash of every file under a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != "_lease")
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
