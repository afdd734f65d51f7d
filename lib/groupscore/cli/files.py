"""Commands that write files."""

from typing import Annotated

import typer

from groupscore.cli.commands import Commands
from groupscore.cli.options import (
    OpenStudy,
    Out,
    Respond,
    Where,
    parse_conditions,
    split_lists,
)

commands = Commands()


@commands.add
def init(
    file: Annotated[str, typer.Argument(help="A student or school file, or a glob in quotes.")],
    out: Out = None,
    preset: Annotated[str | None, typer.Option(help="The programme, if the columns do not show it.")] = None,
    method: Annotated[str | None, typer.Option(help="The variance method, as in design.method.")] = None,
    layout: Annotated[str | None, typer.Option(help="A fixed-width file's .fr2, or a SAS catalog.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the file's text, such as cp1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook with several tables.")] = None,
) -> None:
    """Draft a study file from a data file."""
    from groupscore.api import files

    text = files.init(file, out, preset=preset, method=method, layout=layout, encoding=encoding, sheet=sheet)
    if out is None:
        print(text, end="")


@commands.add
def export(
    study: OpenStudy,
    respond: Respond,
    table: Annotated[
        str,
        typer.Argument(help="students, scores, weights, items, groups, estimates, runs; a wrong name lists all."),
    ],
    columns: Annotated[
        list[str] | None, typer.Option("--columns", metavar="COL,GLOB", help="Keep these columns; may be repeated.")
    ] = None,
    where: Where = None,
    labels: Annotated[bool, typer.Option("--labels", help="Add <COL>_label beside each column of codes.")] = False,
) -> None:
    """Print a published table, or save it as .csv, .parquet, .xlsx, .sav, .dta, .xpt or .json."""
    from groupscore.api.base import result_of
    from groupscore.cli.output import format_for
    from groupscore.files.writers.choice import FORMATS

    request, out = (table, split_lists(columns), parse_conditions(where), labels), respond.out
    chosen = format_for(respond.form and respond.form.value, out)
    if out and chosen in FORMATS and out.suffix.lower() == f".{chosen}":
        result_of(type(study).export, study, *request, out=out)
    else:
        respond(study.export, *request)
