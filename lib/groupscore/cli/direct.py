"""Commands for direct and joint estimation."""

from groupscore.cli.commands import Commands

commands = Commands()
