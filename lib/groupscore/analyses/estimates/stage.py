"""The last stage: the study's `tables`, stored with the run as `estimates`."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from groupscore.common.errors import InputError, suggestion
from groupscore.common.expressions import is_expression, parse
from groupscore.common.expressions.tree import listed_values
from groupscore.common.names import folded, plain_number
from groupscore.data.published import Published
from groupscore.data.selection import Filter
from groupscore.lake.lake import Lake
from groupscore.lake.runs import StageRecord
from groupscore.lake.variables import Variables
from groupscore.pipeline.stage import Earlier, Stage
from groupscore.results.result import Result
from groupscore.study.item_table import ItemTable
from groupscore.study.sections.results import Table
from groupscore.study.settings import Settings
from groupscore.tabulation.estimates import estimate
from groupscore.tabulation.measures import checked_class

_NUMBERS = ("estimate", "se", "df", "ci_low", "ci_high", "n", "weighted_n")


class Tables(Stage):
    """`scores` are the scores that the earlier stages will have made."""

    name, follows = "estimate", ("ingest", "calibrate", "condition")

    def __init__(self, settings: Settings, scores: Sequence[str]) -> None:
        super().__init__(settings)
        self._scores = scores

    @classmethod
    def of(cls, settings: Settings, items: ItemTable | None, scores: Sequence[str]) -> Self | None:
        return cls(settings, scores) if settings.tables else None

    def check(self, variables: Variables, students: int) -> None:
        """Catch a mistyped table before the fits and not after them."""
        for number, table in enumerate(self.settings.tables, 1):
            try:
                kind = checked_class(table, self.settings)
            except InputError as error:
                raise InputError(f"Table {number}: {error}") from None
            for score in self._names(table.scores if kind.reads_scores else (), variables):
                if folded(score) not in map(folded, self._scores) and score not in variables:
                    raise InputError(
                        f"Table {number}: the study has no score '{score}'. {suggestion(score, self._scores)}"
                    )
            for name in self._names([*table.by, *table.where], variables):
                if folded(name) not in map(folded, self._scores) or name in (*table.by, *table.where):
                    variables.find(name, f"in table {number}")
            where = {name: values for name, values in table.where.items() if name in variables}
            Filter.of(where, variables)
            for text in (text for text in table.where if text not in where):
                for name, values in filter(None, map(listed_values, parse(text).walk())):
                    if name in variables:
                        Filter.of({name: list(map(plain_number, values))}, variables)

    def _names(self, texts: Sequence[str], variables: Variables) -> list[str]:
        """With an expression's names in its place."""
        names = []
        for text in (re.sub(r"^I\((.+)\)$", r"\1", each) for each in texts):
            is_name = text in variables or folded(text) in map(folded, self._scores) or not is_expression(text)
            names += [text] if is_name else parse(text).names
        return names

    def run(self, lake: Lake, earlier: Earlier) -> StageRecord:
        requests = self.settings.tables
        results = estimate(Published(lake, dict(earlier), self.settings), requests)
        fingerprint = self.fingerprint(earlier)
        tables = [
            _stored(number, request, result)
            for number, (request, result) in enumerate(zip(requests, results, strict=True), 1)
        ]
        lake.write_small("estimates", pa.concat_tables(tables), fingerprint)
        details = {"tables": [{"variance": result.variance, "left_out": result.left_out} for result in results]}
        return StageRecord(fingerprint, {"estimates": [fingerprint]}, details)


def _stored(number: int, request: Table, result: Result) -> pa.Table:
    """Tables differ in their variables, so a cell is stored as JSON: {variable: [code, label]}."""
    columns, count = result.columns, result.length
    groups = {name: (columns[result.code_column(name)], columns[f"{name}_label"]) for name in request.by}
    cells = [{name: [codes[row], labels[row]] for name, (codes, labels) in groups.items()} for row in range(count)]
    return pa.table(
        {
            "table": np.full(count, number),
            "score": pa.array([request.score] * count, pa.string()),
            "statistic": [request.statistic] * count,
            "selection": [json.dumps(request.where)] * count,
            "cell": [json.dumps(cell) for cell in cells],
            "term": list(columns["term"]),
            **{name: pa.array(columns[name], from_pandas=True) for name in _NUMBERS},
            "flag": list(columns["flag"]),
        }
    )
