"""The `impute` command."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from groupscore.common import limits
from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, listing
from groupscore.common.keyed_random import key_of
from groupscore.common.names import folded
from groupscore.common.progress import counted
from groupscore.data.published import Published
from groupscore.data.student_rows import Column, delivered, identified, in_file_order, naming_columns
from groupscore.data.students import Outcome, require_drawn_together
from groupscore.data.study import OpenedStudy
from groupscore.engine.tables import joined, split_by, values_of, with_columns
from groupscore.files.source import Declared
from groupscore.files.writers.choice import format_of
from groupscore.lake.ingested import level_codes
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import Variable
from groupscore.models.imputation.chain import Covariate, Imputer
from groupscore.pipeline.ingest.joins import JOINED_CELLS
from groupscore.pipeline.ingest.parts import in_lake_order
from groupscore.results.result import Result
from groupscore.study.options import Names, Option, Request

log = logging.getLogger(__name__)

SAMPLE_STUDENTS, COLUMNS, CATEGORIES = 300_000, 100, 20
_NUMBER, _WITHOUT_SCORES = "imputation", 10


class ImputeRequest(Request):
    """Fill in missing covariates, once for each plausible value, with regard to schools and weights.

    Each variable is predicted from the others and from the scores' plausible value of the same number. Give the result
    to the study as `imputed`, and tables and regressions then use all the imputations.

    Returns
    -------
    <id>, <jurisdiction>, imputation
        The student, and the number of the imputation.
    <variable>, <score>
        Each variable completed, and the plausible value that it was imputed with.
    table, file
        With `out`, only these.

    Examples
    --------
    >>> study.impute(["resources", "sex"], scores="composite", out="imputed.parquet")

    References
    ----------
    Chained equations (van Buuren, 2018), with a random intercept for each school.
    """

    in_order, manual = ("variables", "scores"), "imputation.md"

    variables: Annotated[Names, Option("All variables of the later analyses, complete or not.", argument=True)]
    scores: Annotated[Names, Option("All scores of the later analyses.")] = []
    imputations: Annotated[int | None, Option("How many, in a study with no scores. Default: 10.")] = Field(
        None, ge=2, le=limits.PLAUSIBLE_VALUES
    )
    out: Annotated[Path | None, Option("Write the imputations to this file.")] = None

    def run(self, study: OpenedStudy) -> Result:
        if self.out:
            format_of(self.out)  # refuses a wrong name before the work
        with Published.of(study, scores=self.scores) as published:
            scores, variables = self._scores(published), self._variables(published)
            count = self._count(scores)
            _require_room(published, variables, len(scores), count)
            job = _Job(variables, scores, count, key_of(published.settings.seed, "impute"))
            read = ["school", *naming_columns(published), *(each.column for each in variables)]
            rows = published.scan(scores, read, replicates=False).regroup(_by_sample, len(published.ingested.samples))
            done = rows.expand(job.imputed).keep()
            _warn_of_unimputed(published, done.sum(lambda piece: piece[1]))
            own = {_NUMBER: Column(_NUMBER, pa.int64(), Declared("Number of the imputation"))}
            own |= {each.name: Column(each.column, pa.float64(), Declared("Plausible value")) for each in scores}
            columns = identified(published, {}, variables)
            columns = {published.stated_design["id"]: columns.pop("id")} | columns | own
            return delivered(in_file_order(done.map(lambda piece: piece[0]), columns), "imputations", self.out)

    def _scores(self, published: Published) -> list[Outcome]:
        drawn = [name for name, each in published.scores.items() if each.draws > 1]
        if drawn and not self.scores:
            raise InputError(
                f"Name the `scores` that will be analysed, of {listing(drawn)}. Imputing without them would weaken "
                "their relation to the variables."
            )
        scores = list(dict.fromkeys(map(published.numbers, self.scores)))
        if others := [each.name for each in scores if not each.stage or each.is_imputed]:
            raise InputError(f"{others[0]} is a variable, not a score. List it among the `variables`.")
        require_drawn_together(scores)
        return scores

    def _variables(self, published: Published) -> list[Variable]:
        if scores := [name for name in self.variables if folded(name) in map(folded, published.scores)]:
            raise InputError(f"{scores[0]} is a score. List it among the `scores`.")
        found = (published.ingested.variables.find(name, "to impute") for name in self.variables)
        variables = list({each.name: each for each in found}.values())
        if not variables or _NUMBER in (folded(each.name) for each in variables):
            raise InputError(f"Name one or more `variables` to impute, and none that is called {_NUMBER}.")
        for each in variables:
            if each.is_category and (each.levels is None or len(each.levels) > CATEGORIES):
                raise InputError(
                    f"{each.name} has more than {CATEGORIES} categories, too many to impute or to predict with. Merge "
                    "some, or declare it a number. Schools and jurisdictions are allowed for without being named."
                )
        return variables

    def _count(self, scores: list[Outcome]) -> int:
        draws = max((each.draws for each in scores), default=1)
        if draws > 1 and self.imputations not in (None, draws):
            raise InputError(
                f"There is one imputation for each of the {draws} plausible values. Leave `imputations` out."
            )
        return draws if draws > 1 else self.imputations or _WITHOUT_SCORES


def _require_room(published: Published, variables: list[Variable], scores: int, count: int) -> None:
    if not published.stated_design["id"] or any(join.weight for join in published.settings.joins):
        raise InputError(
            "Imputations are matched to the students by id, so the study needs students.id, and no join with a link "
            "weight."
        )
    largest = max(sample.students for sample in published.ingested.samples)
    limits.require_within(largest, SAMPLE_STUDENTS, "students in one sample", "Name a design.jurisdiction.")
    columns = scores + sum(len(each.levels or []) - 1 if each.is_category else 1 for each in variables)
    limits.require_within(columns, COLUMNS, "predictors of an imputation", "Use fewer variables, or merge categories.")
    cells = published.ingested.students * count * (len(variables) + scores + len(published.id_scope) + 2)
    limits.require_within(cells, JOINED_CELLS, "cells in the imputations", "Use fewer variables, or students.where.")


def _warn_of_unimputed(published: Published, unimputed: dict[str, list[int]]) -> None:
    for name, samples in sorted(unimputed.items()):
        where = listing(published.ingested.samples[each].name or "the sample" for each in sorted(samples))
        log.warning("%s has too few values in %s, where it stays missing.", name, where)


def _by_sample(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    table = table.filter(values_of(table["weight"]) > 0)
    return split_by(table, values_of(table["sample"])) if len(table) else iter(())


@dataclass(frozen=True)
class _Job:
    variables: Sequence[Variable]
    scores: Sequence[Outcome]
    count: int
    seed: np.uint64

    def imputed(self, pieces: list[pa.Table]) -> Iterator[tuple[pa.Table, dict[str, list[int]]]]:
        """One sample's rows, imputation after imputation, and the sample under each variable that stays missing."""
        table = in_lake_order(joined(pieces))
        covariates = [Covariate(each.name, _numbers(table, each)[:, None], each.is_category) for each in self.variables]
        covariates += [Covariate(each.name, each.values(table)) for each in self.scores]
        keys, schools = (values_of(table[name]).view(np.uint64) for name in (KEY, "school"))
        imputer, tables = Imputer(covariates, keys, schools, values_of(table["weight"])), []
        for number in counted(range(self.count), "imputations"):
            filled = imputer.imputation(number, self.seed)
            columns = {each.column: _stored(filled[each.name], each) for each in self.variables}
            for each in self.scores:
                columns[each.column] = pa.array(each.values(table)[:, number % each.draws], from_pandas=True)
            tables.append(with_columns(table, columns | {_NUMBER: np.full(len(table), number + 1)}))
        yield joined(tables), {name: [table["sample"][0].as_py()] for name in imputer.unimputed}


def _numbers(table: pa.Table, variable: Variable) -> Floats:
    """Text is its place among the levels."""
    if not variable.is_text:
        return values_of(table[variable.column])
    places = level_codes(table[variable.column], variable.levels or [])
    return np.where(places < 0, np.nan, places)


def _stored(numbers: Floats, variable: Variable) -> pa.Array:
    column = pa.array(numbers, from_pandas=True)
    return pa.array(variable.levels, pa.string()).take(column.cast(pa.int64())) if variable.is_text else column
