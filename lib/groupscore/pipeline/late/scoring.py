"""Late students' posteriors and plausible values on the reporting scale, from their raw records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Ints
from groupscore.common.errors import InputError, RowError
from groupscore.data.published import Published
from groupscore.data.unique_items import UniqueItems
from groupscore.engine.protocol import ROW
from groupscore.engine.tables import matrix_column, values_of
from groupscore.files.source import Declared
from groupscore.lake.schemas import NUMBERS
from groupscore.lake.variables import Variable
from groupscore.pipeline.condition.student_tables import reported_moments, reported_values
from groupscore.pipeline.late.intake import Intake
from groupscore.pipeline.late.models import SetModels

FLAG, OUTSIDE, NOT_SCORED = "flag", "outside the study's population", "not scored"


@dataclass(frozen=True)
class LateScoring:
    """Everything that a worker needs to score records. A student's result owes nothing to the others in the batch."""

    intake: Intake
    sets: list[SetModels]
    unique: UniqueItems | None
    draws: int

    @classmethod
    def of(cls, published: Published, file: str, declared: Mapping[str, Declared] | None = None) -> LateScoring:
        """`file` is what messages call the records. The run's schools are unknown until `with_schools`."""
        if published.settings.waves:
            raise InputError("A study of `waves` draws all of a student's years together. Add the students, and run.")
        if published.settings.students.id is None:
            raise InputError("Further students are told from the run's by their ids. Name students.id, and run again.")
        details, unique = published.stages["condition"].details, published.unique_items
        sets = [SetModels.of(published, column) for column in ("", *details.get("reporting_scales", {}))]
        intake = Intake(published, _variables(sets, unique), file, declared or {})
        return cls(intake, sets, unique, max(details["scores"].values()))

    def intake_of(self, published: Published, file: str, declared: Mapping[str, Declared]) -> Intake:
        """For the records of another file."""
        return Intake(published, _variables(self.sets, self.unique), file, declared)

    def with_schools(self, published: Published, wanted: Ints | None = None) -> LateScoring:
        return replace(self, sets=[each.with_schools(published, wanted) for each in self.sets])

    @property
    def scores(self) -> list[str]:
        return [name for each in self.sets for name in each.scales.scores]

    @property
    def schema(self) -> pa.Schema:
        """The names are those of the lake's `posteriors` and `plausible_values`."""
        kinds = {"_mean": pa.float64(), "_sd": pa.float64(), "": NUMBERS}
        fields = [(name + ending, kind) for name in self.scores for ending, kind in kinds.items()]
        return pa.schema([*fields, (FLAG, pa.string())])

    def __call__(self, records: pa.Table) -> pa.Table:
        """A row of the `schema` for each of the records, which have a rising `ROW`."""
        rows = self.intake(records) if len(records) else None
        scored = self.schema.empty_table() if rows is None else self.of_rows(rows)
        places = np.full(len(records), -1)
        if rows is not None:
            places[np.searchsorted(values_of(records[ROW]), values_of(rows["row"]))] = np.arange(len(rows))
        scored = scored.take(pa.array(places, mask=places < 0))
        return scored.drop_columns(FLAG).append_column(FLAG, scored[FLAG].fill_null(OUTSIDE))

    def passing_over_faults(self, records: pa.Table) -> pa.Table:
        """As a call, but a wrong record gets nulls, and its fault as its flag. It is found by halving the records."""
        try:
            return self(records)
        except RowError as error:
            if half := len(records) // 2:
                return pa.concat_tables(map(self.passing_over_faults, (records[:half], records[half:])))
            return pa.Table.from_pylist([{FLAG: f"{NOT_SCORED}: {error.fault}"}], self.schema)

    def of_rows(self, rows: pa.Table) -> pa.Table:
        """The same for rows that have been through the `intake`."""
        rows = self.unique(rows) if self.unique else rows
        columns, flags = [], defaultdict(list)
        for number, models in enumerate(self.sets):
            mean, sd = np.full((2, len(rows), len(models.scales.scores)), np.nan)
            values = np.full((*mean.shape, self.draws), np.nan)
            for places, draws, flagged in models.draws(rows):
                if draws:
                    mean[places], sd[places] = reported_moments(models.scales, draws)
                    values[places] = reported_values(models.scales, draws.values)
                # The flags are the subscales', of which the other sets are parts.
                for flag, students in flagged.items() if number == 0 else ():
                    for place in places[students].tolist():
                        flags[place].append(flag)
            for own_mean, own_sd, own_values in zip(mean.T, sd.T, values.swapaxes(0, 1), strict=True):
                drawn = pa.array(np.arange(len(rows)), mask=np.isnan(own_mean))
                columns += [
                    each.take(drawn) for each in (pa.array(own_mean), pa.array(own_sd), matrix_column(own_values))
                ]
        flag = pa.array(["; ".join(flags.get(place, ())) for place in range(len(rows))])
        return pa.Table.from_arrays([*columns, flag], schema=self.schema)


def _variables(sets: list[SetModels], unique: UniqueItems | None) -> list[Variable]:
    groups = [replace(each, is_category=True, labels={}) for each in unique.cells.variables] if unique else []
    return [*(variable for each in sets for variable in each.variables), *groups]
