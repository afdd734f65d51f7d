"""The `export` command."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import Field

from groupscore.analyses.export import results
from groupscore.analyses.export.students import STUDENT_TABLES, student_rows
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import chosen_columns, one_of
from groupscore.data.published import Published
from groupscore.data.student_rows import delivered, in_any_order, in_file_order
from groupscore.data.study import OpenedStudy
from groupscore.files.commas import each_found
from groupscore.files.source import find_column
from groupscore.files.values import code_text
from groupscore.files.writers.choice import FORMATS, format_of
from groupscore.files.writers.labelled import Labelled
from groupscore.files.writers.text import write_text
from groupscore.results.result import Result
from groupscore.study.options import Names, Option, Request, Where
from groupscore.study.unused_options import refuse_unused

PUBLIC_TABLES = ("public", "public_risk", "public_shifts")
TABLES = (*STUDENT_TABLES, *PUBLIC_TABLES, *results.SMALL_TABLES, "runs")
_RISK, _SCHOOL_RISK = 0.1, 0.5
_AS_TEXT = {"json": "json", "txt": "table"}


class ExportRequest(Request):
    """Print a published table, or save it as .csv, .parquet, .xlsx, .sav, .dta or .xpt.

    It comes from the newest published run that has it. Students are in the order of their files.

    `public` is a file in which no student or school can be recognised, with the variables of `columns`. `public_risk`
    and `public_shifts` say how safe that file is, and how far its estimates moved (docs/public-use.md).

    Returns
    -------
    <column>
        The table's own columns.
    table, file
        With `out`, only these.

    Examples
    --------
    >>> study.export("items", ["item", "a", "b"])
    >>> study.export("scores", where={"state": "Texas"}, out="texas.parquet")
    >>> study.export("public_risk", ["sex", "resources"], where={"state": "Texas"})

    References
    ----------
    docs/files.md says what each table and each format holds.
    """

    in_order, manual = ("table", "columns", "where", "labels", "out"), "files.md"

    table: Annotated[str, Option(f"One of {', '.join(TABLES)}.", argument=True)]
    columns: Annotated[Names, Option("Keep these columns.", metavar="COL,GLOB")] = []
    where: Annotated[Where, Option("Keep the students, or the rows of another table, with these values.")] = {}
    labels: Annotated[bool, Option("Add `<COL>_label` beside each column of students' codes.")] = False
    out: Annotated[Path | None, Option("Write the table to this file, with its labels.")] = None
    lazy: Annotated[
        bool, Option("On Spark, give students' rows as a lazy Spark DataFrame, in no set order.", python_only=True)
    ] = False
    risk: Annotated[
        float | None, Option(f"Public: the highest chance of picking a student's row. Default: {_RISK}.")
    ] = Field(None, gt=0, le=1 / 3)
    school_risk: Annotated[
        float | None, Option(f"Public: the highest chance of guessing a row's school. Default: {_SCHOOL_RISK}.")
    ] = Field(None, gt=0, lt=1)

    def run(self, study: OpenedStudy) -> Result:
        table = one_of(self.table, TABLES, "table")
        # A wrong name is refused before the work.
        if self.out and (form := format_of(self.out, (*FORMATS, *_AS_TEXT))) in _AS_TEXT:
            result = self.model_copy(update={"out": None, "lazy": False}).run(study)
            write_text(result, self.out, _AS_TEXT[form])
            return Result({"table": [table], "file": [str(self.out)]})
        if self.lazy and (self.out or table not in STUDENT_TABLES or study.engine != "spark"):
            raise InputError(f"lazy=True needs the Spark engine, no `out`, and one of {listing(STUDENT_TABLES)}.")
        if table in PUBLIC_TABLES:
            return self._public(study, table)
        refuse_unused({"risk": self.risk, "school-risk": self.school_risk}, f"the table {table}")
        if table in STUDENT_TABLES:
            drawn = table == "posteriors" or (table == "scores" and study.settings.items is not None)
            published = Published.of(study, "condition" if drawn else "ingest")
            chosen = student_rows(published, table, self.columns, self.where)
            if self.lazy:
                return cast(Result, published.engine.lazy_frame(*in_any_order(*chosen, self.labels)))
            rows = in_file_order(*chosen)
            return delivered(rows.with_label_columns() if self.labels else rows, table, self.out)
        if table == "runs":
            found = results.runs(study.lake)
        else:
            stage, rows_of = results.SMALL_TABLES[table]
            found = rows_of(Published.of(study, stage))
        columns = _narrowed(Result.of_rows(found).columns, table, self.columns, self.where)
        return delivered(Labelled.of_columns(columns), table, self.out) if self.out else Result(columns)

    def _public(self, study: OpenedStudy, table: str) -> Result:
        # The other tables should not wait for these numerics.
        from groupscore.analyses.export.public.confidential import Confidential
        from groupscore.analyses.export.public.file import public_rows
        from groupscore.analyses.export.public.protected import Protected
        from groupscore.analyses.export.public.reports import risk_table, shift_table

        thresholds = self.risk or _RISK, self.school_risk or _SCHOOL_RISK
        with Published.of(study, "ingest" if study.settings.items is None else "condition") as published:
            protected = Protected.of(Confidential.of(published, self.columns, self.where, *thresholds))
        if table == "public":
            rows = public_rows(protected)
            return delivered(rows.with_label_columns() if self.labels else rows, table, self.out)
        report = risk_table(protected) if table == "public_risk" else shift_table(protected)
        return delivered(Labelled.of_columns(report.columns), table, self.out) if self.out else report


def _narrowed(
    columns: dict[str, Any], table: str, names: Sequence[str], where: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """A small table's chosen columns, in the rows that have one of the listed values in each column of `where`."""
    for name, values in where.items():
        cells = columns[name if name in columns else find_column(name, columns, f"The table '{table}'", "in where")]
        texts = [code_text("" if cell is None else cell) for cell in cells]
        wanted = set(each_found(values, partial(_held, texts, f"No row of '{table}' has {name}")))
        rows = [row for row, text in enumerate(texts) if text in wanted]
        columns = {column: [each[row] for row in rows] for column, each in columns.items()}
    return {name: columns[name] for name in chosen_columns(names, list(columns), table)}


def _held(texts: list[str], refusal: str, value: Any) -> str:
    if (text := code_text(value)) not in texts:
        raise InputError(f"{refusal} = {text}. {suggestion(text, texts)}")
    return text
