"""Commands for trend across cycles."""

from groupscore.cli.commands import Commands

commands = Commands()
