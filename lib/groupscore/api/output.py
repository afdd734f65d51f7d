"""Prints a result, or saves it. `--out` and `groupscore.save` both come through here."""

import sys
from pathlib import Path

from groupscore.charts.output import FORMATS as CHARTS
from groupscore.common.errors import InputError
from groupscore.files.writers.choice import FORMATS, format_of, write_table
from groupscore.files.writers.safety import whole_or_nothing
from groupscore.files.writers.text import WRITERS, write_text
from groupscore.results.result import Result

# A paper's table may also be .html or .xlsx, but without `paper` those are a chart and the plain data.
_ONLY_FOR_A_PAPER = ("docx", "tex", "md")


def format_for(form: str | None, out: Path | None) -> str:
    """The format asked for, or else the one that the file's name says."""
    if out is None:
        return form or "table"
    if form == "paper":
        format_of(out, (*_ONLY_FOR_A_PAPER, "html", "xlsx"))
        return form
    if form and out.suffix.lower().removeprefix(".") in {*FORMATS, *CHARTS, "docx"} - WRITERS.keys():
        raise InputError(f"--format {form} does not suit the name {out}. Leave --format out, or rename the file.")
    form = form or format_of(out, (*FORMATS, "json", "txt", *CHARTS, *_ONLY_FOR_A_PAPER))
    return "paper" if form in _ONLY_FOR_A_PAPER else form.replace("txt", "table")


def emit(result: Result, form: str | None, out: Path | None) -> None:
    """Every format but `table` and `paper` carries full precision. A file appears whole or not at all."""
    form = format_for(form, out)
    if form == "paper":
        from groupscore.paper.layout import Wishes, grid_of
        from groupscore.paper.output import PaperTable

        table = PaperTable(grid_of([result], Wishes()))
        if out is None:
            print(table, end="")
        else:
            table.save(out)
    elif out is None:
        WRITERS[form](result, sys.stdout)
    elif form in WRITERS:
        write_text(result, out, form)
    elif form in CHARTS:
        from groupscore.charts.choice import chart_of
        from groupscore.charts.output import content_of

        content = content_of(chart_of(result.columns, result.asked, result.variance), form)
        with whole_or_nothing(out) as target:
            target.write_bytes(content)
    else:
        from groupscore.files.writers.labelled import Labelled

        write_table(Labelled.of_columns(result.columns), out, form)
