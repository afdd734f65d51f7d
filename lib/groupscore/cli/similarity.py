"""Commands for answer similarity."""

from groupscore.cli.commands import Commands

commands = Commands()
