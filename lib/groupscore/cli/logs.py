"""What goes to standard error: plain lines for people, or a JSON object to a line for schedulers."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import TextIO

from groupscore.common.addresses import without_credentials
from groupscore.common.progress import terminal

LOG_VARIABLE = "GROUPSCORE_LOG"
log = logging.getLogger("groupscore")
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class _Lines(logging.Formatter):
    as_json = False

    def format(self, record: logging.LogRecord) -> str:
        message = without_credentials(super().format(record))
        if not self.as_json:
            return f"Error: {message}" if record.levelno >= logging.ERROR else message
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        line = {"time": time, "level": record.levelname.lower(), "event": "note", "message": message}
        return json.dumps(line | fields, default=str)


_lines = _Lines()


def choose_format(form: str | None) -> None:
    if form:
        _lines.as_json = form.lower() == LogFormat.json


def watched_terminal() -> TextIO | None:
    """Where a progress bar may go. Lines of JSON are for a program, even on a terminal."""
    return None if _lines.as_json else terminal()


@contextlib.contextmanager
def logging_to_standard_error() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_lines)
    choose_format(os.environ.get(LOG_VARIABLE) or LogFormat.text)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
