"""Commands for score equating."""

from groupscore.cli.commands import Commands

commands = Commands()
