"""Why a request gets no table. Only these words reach a reader; any other error goes to the log."""

from groupscore.common.errors import InputError


class Refused(InputError):
    """The request asks for what is not offered, or for too much."""


class Unsuitable(Refused):
    """Nothing is wrong with the request, but this tab needs another choice."""
