"""Commands for generalizability, composites, decisions and raters."""

from groupscore.cli.commands import Commands

commands = Commands()
