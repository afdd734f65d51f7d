"""Commands for scale linking and vertical scales."""

from groupscore.cli.commands import Commands

commands = Commands()
