"""Commands for multilevel models."""

from groupscore.cli.commands import Commands

commands = Commands()
