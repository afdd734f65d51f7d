"""Commands for designing an assessment."""

from groupscore.cli.commands import Commands

commands = Commands()
