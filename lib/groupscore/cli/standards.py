"""Commands for standards and their mapping."""

from groupscore.cli.commands import Commands

commands = Commands()
