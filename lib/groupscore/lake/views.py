"""A catalog's views of a study's published run.

Each view finds the run in `runs` when it is read, so the commit that publishes a run moves them all at once. Only their
lists of columns are written anew afterwards.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator

import pyarrow as pa

from groupscore.engine.protocol import FINGERPRINT
from groupscore.engine.sql_text import as_literal, as_name, table_name
from groupscore.lake import names
from groupscore.lake.comments import TABLES
from groupscore.lake.lake import Lake
from groupscore.lake.replicate_changes import CHANGES, REPLICATES
from groupscore.lake.runs import UNPUBLISHED, Run, standing
from groupscore.lake.schemas import DRAWS, KEY, NUMBERS, POSITION, STUDENT_TABLES, column_for

log = logging.getLogger(__name__)

_VIEWED = ("students", "excluded", "responses", "weights", "plausible_values", "posteriors", "items", "estimates")
_RUN = "The published run: a row for each fingerprint of its rows, with the cycle and its number of replicates."
_MULTIPLIERS = "The multiplier of each replicate's squared deviation. sample is null unless samples differ in them."
_LABELS = "The label of each code of each variable. `column` is the variable's column in the view of students."
_ALL_REPLICATES = (
    f"CASE WHEN t.{CHANGES} IS NULL THEN t.{REPLICATES} ELSE transform(sequence(1, run.replicates), "
    f"r -> coalesce(try_element_at(t.{CHANGES}, r), t.weight)) END AS {REPLICATES}"
)


def define_views(lake: Lake) -> None:
    """Give the study's published run its views, if the lake is in a catalog."""
    if not lake.location("runs").in_catalog or not (published := standing(lake.own_runs())):
        return
    views = _Views(lake, published[0])
    for name, query, comment in views.all():
        lake.engine.define_view(lake.location(views.name_of(name)), query, comment)
    log.info("SQL reads the published run as %s.%s and so on.", lake.address, views.name_of("students"))


class _Views:
    def __init__(self, lake: Lake, run: Run) -> None:
        self._lake, self._run = lake, run
        first = next(each for each in lake.runs() if each.status != UNPUBLISHED)
        self._suffix = "" if first in lake.own_runs() else column_for("", lake.study)

    def name_of(self, table: str) -> str:
        """The lake's first study has the plain names. Those of any other end in the study's name."""
        return f"published_{table}{self._suffix}"

    def all(self) -> Iterator[tuple[str, str, str]]:
        """Each view's short name, query and comment."""
        studies = ", ".join(
            map(as_literal, sorted({self._lake.study, *(each.study for each in self._lake.own_runs())}))
        )
        newest = (
            f"(SELECT * FROM {self._table('runs')} WHERE status = 'published' AND study IN ({studies}) "
            "ORDER BY sequence DESC LIMIT 1)"
        )
        count = "size(filter(multipliers, m -> m.cycle = c.cycle)[0].multiplier)"
        yield (
            "run",
            f"SELECT run, time, c.cycle, c.fingerprint, {count} AS replicates "
            f"FROM {newest} LATERAL VIEW explode(contents) AS c",
            _RUN,
        )
        yield (
            "multipliers",
            f"SELECT run, m.cycle, m.sample, place + 1 AS replicate, factor AS multiplier FROM {newest} "
            "LATERAL VIEW explode(multipliers) AS m LATERAL VIEW posexplode(m.multiplier) AS place, factor",
            _MULTIPLIERS,
        )
        yield (
            "labels",
            "SELECT run, cycle, name AS variable, `column`, l.code, l.number, l.label FROM "
            f"({self._select('variables', ['t.name', 't.`column`', 't.value_labels'])}) "
            "LATERAL VIEW explode(value_labels) AS l",
            _LABELS,
        )
        made = {name for record in self._run.stages.values() for name in record.tables}
        for table in (name for name in _VIEWED if name in made):
            if schema := self._lake.engine.schema(self._lake.location(table)):
                yield (
                    table,
                    self._query(table, schema),
                    f"{TABLES[table].split('. ')[0].rstrip('.')}, in the published run.",
                )

    def _query(self, table: str, schema: pa.Schema) -> str:
        if table == "plausible_values":
            return self._plausible_values(schema)
        hidden = (FINGERPRINT, CHANGES if table in STUDENT_TABLES else POSITION)
        shown = [name for name in schema.names if name not in hidden]
        if table in ("students", "excluded"):
            # The table also has the variables of other runs and studies.
            ours = {*names.OF_STUDENTS, "sample", "weight", REPLICATES} if table == "excluded" else {*names.OF_STUDENTS}
            listed = "population_variables" if table == "excluded" else "variables"
            for record in (each for each in self._run.stages.values() if listed in each.tables):
                ours.update(self._lake.small(listed, record)["column"].to_pylist())
            shown = [name for name in shown if name in ours]
        has_changes = CHANGES in schema.names and table != "students"
        return self._select(
            table, [_ALL_REPLICATES if name == REPLICATES and has_changes else f"t.{as_name(name)}" for name in shown]
        )

    def _plausible_values(self, schema: pa.Schema) -> str:
        """Scores that came with the files and scores that were drawn have a row each, which the view puts together."""
        by_stage = {
            stage: [
                pa.field(column_for("score", name), kind)
                for record in self._run.in_each_cycle(stage).values()
                for name in record.details["scores"]
            ]
            for stage, kind in (("ingest", NUMBERS), ("condition", DRAWS))
        }
        placed = names.placed("plausible_values", [*by_stage["ingest"], *by_stage["condition"]], schema)
        scores = [as_name(name) for name in dict.fromkeys(each.name for each in placed) if name in schema.names]
        if not all(by_stage.values()):
            return self._select("plausible_values", [f"t.{name}" for name in ("part", KEY, *scores)])
        merged = [f"first(t.{name}, true) AS {name}" for name in scores]
        return f"{self._select('plausible_values', ['t.part', 't.key', *merged])} GROUP BY 1, 2, 3, 4"

    def _select(self, table: str, columns: list[str]) -> str:
        """`run` and `cycle` make way for variables of those names."""
        own = [f"run.{name} AS {name}{'__' * (f't.{as_name(name)}' in columns)}" for name in ("run", "cycle")]
        return (
            f"SELECT {', '.join([*own, *columns])} FROM {self._table(table)} t "
            f"JOIN {self._table(self.name_of('run'))} run ON t.{FINGERPRINT} = run.{FINGERPRINT}"
        )

    def _table(self, name: str) -> str:
        return table_name(self._lake.location(name))
