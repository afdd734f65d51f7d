"""Commands for the weights and the full population."""

from typing import Annotated

import typer

from groupscore.cli.commands import Commands
from groupscore.cli.options import (
    OpenStudy,
    Respond,
    Selection,
    parse_conditions,
)

commands = Commands()


@commands.add
def weighting(
    study: OpenStudy,
    respond: Respond,
    by_jurisdiction: Annotated[bool, typer.Option("--by-jurisdiction", help="A row for each of them.")] = False,
) -> None:
    """What each weighting step did."""
    respond(study.weighting, by_jurisdiction)


@commands.add
def full_population(
    study: OpenStudy,
    respond: Respond,
    selection: Selection,
    score: Annotated[str, typer.Option(help="A subscale, the composite, an entry of `scores` or a numeric variable.")],
    method: Annotated[str, typer.Option(help="regression or bedian.")] = "regression",
    predictor: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Impute from this; may be repeated.")
    ] = None,
    donors: Annotated[
        list[str] | None, typer.Option(metavar="COL=V1,V2", help="Fit the regression among these assessed students.")
    ] = None,
    statistic: Annotated[str | None, typer.Option(help="As in estimate; the mean by default.")] = None,
    at: Annotated[str | None, typer.Option(metavar="10,50", help="The percentiles.")] = None,
    details: Annotated[bool, typer.Option("--details", help="Add the parts of the variance.")] = False,
) -> None:
    """Estimates that count the excluded students in."""
    model = {"predictors": predictor or [], "donors": parse_conditions(donors, "--donors"), "details": details}
    table = {"statistic": statistic, "at": at and at.split(",")} | selection
    given = {key: value for key, value in table.items() if value}
    respond(study.full_population, score, method, **model, **given)
