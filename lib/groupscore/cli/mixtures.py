"""Commands for mixture and multidimensional models."""

from groupscore.cli.commands import Commands

commands = Commands()
