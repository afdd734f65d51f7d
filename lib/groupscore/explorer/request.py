"""The `explore` command."""

from typing import Annotated

from groupscore.data.study import OpenedStudy
from groupscore.explorer.server import Server
from groupscore.explorer.source import Source
from groupscore.study.options import MemberCodes, Names, Option, Request


class ExploreRequest(Request):
    """Serve a web page for exploring the published run: tables, charts, gaps, a map, ranks and trends.

    Returns
    -------
    Server
        At once. Its `url` opens the page, `stop()` ends it and `wait()` serves until Ctrl+C.

    Examples
    --------
    >>> server = study.explore(port=0, variables=["sex", "group"])
    >>> server.stop()

    References
    ----------
    The numbers are perturbed by the cell-key method (Fraser and Wooton, 2005).
    """

    in_order, manual = ("port",), "explorer.md"

    port: Annotated[int | None, Option("Default: 8750 if it is free. 0 takes any free port.")] = None
    host: Annotated[str, Option("The address to listen on.")] = "127.0.0.1"
    token: Annotated[bool, Option("Without the token, every user of this machine is let in.")] = True
    allow_hosts: Annotated[Names, Option("Other names that it is reached by.", "--allow-host", "NAME")] = []
    variables: Annotated[Names, Option("Offer only these.", metavar="COL,COL")] = []
    members: MemberCodes = []

    def run(self, study: OpenedStudy) -> Server:
        return Server(Source(study, self.variables, self.members), self.host, self.port, self.token, self.allow_hosts)
