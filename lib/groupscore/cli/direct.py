"""Commands for direct and joint estimation."""

from typing import Annotated, Any

import typer

from groupscore.cli.commands import BuiltBy, Commands
from groupscore.cli.options import split_lists

commands = Commands()


def _options(
    statistic: Annotated[
        str | None,
        typer.Option(help="Of the fitted distribution, in place of coefficients: mean, sd, percentile or levels."),
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option("--at", metavar="P1,P2", help="Percentiles. Default: 10,25,50,75,90.")
    ] = None,
) -> dict[str, Any]:
    return {name: value for name, value in {"statistic": statistic, "at": split_lists(at)}.items() if value}


DirectOptions = Annotated[dict[str, Any], BuiltBy(_options)]
"""What `regress` takes for these models: the options that were given, and no others."""
