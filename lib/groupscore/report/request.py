"""The `report` command."""

import logging
from pathlib import Path
from typing import Annotated

from groupscore.common.errors import InputError
from groupscore.data.study import OpenedStudy
from groupscore.files.writers.safety import whole_or_nothing
from groupscore.report.document import Document
from groupscore.results.result import Result
from groupscore.study.options import Option, Request

log = logging.getLogger(__name__)


class ReportRequest(Request):
    """Write the published run's report: one HTML file, which opens with no network.

    Returns
    -------
    urgency
        There is a row for each thing that needs attention. act means that published numbers may be wrong or missing,
        and review that someone should look before release.
    section, finding, detail
        Where the report says it, what was found, and what to do.

    Examples
    --------
    >>> study.report("report.html")

    References
    ----------
    docs/report.md says what is checked, and how small groups are protected.
    """

    in_order, manual = ("out",), "report.md"

    out: Annotated[Path, Option("Where to write it. Default: report.html.", metavar="FILE.html")] = Path("report.html")

    def require_page(self) -> None:
        if self.out.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page, and {self.out} is no name for one. End it in .html.")

    def run(self, study: OpenedStudy) -> Result:
        self.require_page()
        with whole_or_nothing(self.out) as target:
            document = Document.of(study)
            target.write_text(document.html(), encoding="utf-8")
        log.info("Wrote the report of run %s to %s", document.run.run, self.out.resolve())
        rows = [(each.urgency.name.lower(), at.title, each.summary, each.text) for at, each in document.attention]
        names = ("urgency", "section", "finding", "detail")
        return Result({name: [row[place] for row in rows] for place, name in enumerate(names)})
