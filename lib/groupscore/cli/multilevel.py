"""Commands for multilevel models."""

from typing import Annotated, Any

import typer

from groupscore.cli.commands import BuiltBy, Commands

commands = Commands()


def _options(
    errors: Annotated[str | None, typer.Option(help="Multilevel: model or sandwich standard errors.")] = None,
    effects: Annotated[bool, typer.Option("--effects", help="Multilevel: give each cluster's effects.")] = False,
    draws: Annotated[int | None, typer.Option(help="Multilevel: give each student this many plausible values.")] = None,
    joint_items: Annotated[bool, typer.Option("--joint-items", help="Multilevel: give a joint fit's items.")] = False,
) -> dict[str, Any]:
    given = {"errors": errors, "effects": effects or None, "draws": draws, "joint_items": joint_items or None}
    return {name: value for name, value in given.items() if value is not None}


MultilevelOptions = Annotated[dict[str, Any], BuiltBy(_options)]
"""What `regress` takes for these models: the options that were given, and no others."""
