"""`score --students`: a file of further students, scored under a run's items and population model."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.data.student_rows import Column, Columns, identified, in_file_order
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import values_of, with_columns
from groupscore.files.readers import open_sources
from groupscore.files.reading import read_through
from groupscore.files.source import Source
from groupscore.files.storage import stem_and_suffix
from groupscore.files.writers.labelled import Labelled
from groupscore.pipeline.ingest.sources import with_labels_as_missing
from groupscore.pipeline.late.intake import Intake
from groupscore.pipeline.late.scoring import FLAG, LateScoring


def late_scores(published: Published, students: Any) -> Labelled:
    """In the order of the files, which are read as the study's own are."""
    settings = published.settings
    is_delimited = isinstance(students, str | os.PathLike) and stem_and_suffix(os.fspath(students))[1] in ("csv", "tsv")
    layout = None if is_delimited else settings.students.layout
    sources = open_sources(students, "students", layout, settings.students.encoding)
    sources = [with_labels_as_missing(source, settings) for source in sources]
    scoring = LateScoring.of(published, sources[0].name, sources[0].declared)
    intakes = [scoring.intake, *(scoring.intake_of(published, each.name, each.declared) for each in sources[1:])]
    readers = [partial(_rows, number, intake) for number, intake in enumerate(intakes)]
    rows: Dataset[pa.Table] = read_through(published.engine, sources, readers).keep()
    # Every record is checked here, before any is written.
    if not (schools := rows.sum(lambda table: {"keys": [np.unique(values_of(table["school"]))]})):
        raise InputError(f"{sources[0].name} has no student of the study's population. Check students.where.")
    scoring = scoring.with_schools(published, reduce(np.union1d, schools["keys"]))
    return in_file_order(rows.map(partial(_scored, scoring)), _columns(published, scoring, sources))


def _rows(number: int, intake: Intake, records: pa.Table) -> list[pa.Table]:
    rows = intake(records)
    return [] if rows is None else [with_columns(rows, {"file": pa.repeat(number, len(rows))})]


def _scored(scoring: LateScoring, rows: pa.Table) -> pa.Table:
    scored = scoring.of_rows(rows)
    return with_columns(rows, {f"__{name}__": scored[name] for name in scored.column_names})


def _columns(published: Published, scoring: LateScoring, sources: list[Source]) -> Columns:
    """Named as `export posteriors` and `export scores` name them."""
    moments = [f"{name}_{kind}" for name in scoring.scores for kind in ("mean", "sd")]
    own = {name: Column(f"__{name}__", pa.float64()) for name in moments}
    for name in scoring.scores:
        values = Column(f"__{name}__", pa.float64(), width=scoring.draws)
        own |= {f"{name}_pv{place + 1}": replace(values, place=place) for place in range(scoring.draws)}
    columns = identified(published, own | {FLAG: Column(f"__{FLAG}__", pa.string())})
    id_column = folded(str(published.settings.students.id))
    is_whole = all(id_column in map(folded, source.whole_numbers) for source in sources)
    return columns | {"id": replace(columns["id"], kind=pa.int64() if is_whole else pa.string())}
