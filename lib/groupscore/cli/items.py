"""Commands for item analysis, scores, fit and DIF."""

from groupscore.cli.commands import Commands

commands = Commands()
