"""Commands for simulation studies."""

from groupscore.cli.commands import Commands

commands = Commands()
