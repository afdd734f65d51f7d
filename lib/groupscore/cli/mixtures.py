"""Commands for mixture and multidimensional models."""

from typing import Annotated, Any

from groupscore.cli.commands import BuiltBy, Commands

commands = Commands()


def _options() -> dict[str, Any]:
    return {}


MixtureOptions = Annotated[dict[str, Any], BuiltBy(_options)]
"""What `regress` takes for these models: the options that were given, and no others."""
