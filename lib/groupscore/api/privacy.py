"""Keeps the credentials in a URL out of what a call logs or raises, whichever library wrote the text."""

import contextlib
import logging
import traceback
from collections.abc import Iterator

from groupscore.common.addresses import without_credentials
from groupscore.common.errors import GroupscoreError
from groupscore.common.progress import make_room

_log = logging.getLogger("groupscore")


class _Mask(logging.Handler):
    """A logger's filters do not see its children's records. Its first handler does, before any other."""

    def emit(self, record: logging.LogRecord) -> None:
        make_room()
        record.msg, record.args = without_credentials(record.getMessage()), None
        # Python prints warnings by itself only where it finds no handler at all.
        if _log.handlers == [self] and not logging.root.handlers and logging.lastResort:
            logging.lastResort.handle(record) if record.levelno >= logging.lastResort.level else None


_log.handlers.insert(0, _Mask())


@contextlib.contextmanager
def credentials_masked() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report = "".join(traceback.format_exception(error))
        if without_credentials(report) == report:
            raise
        if isinstance(error, GroupscoreError):
            raise error from None
        raise GroupscoreError(f"{type(error).__name__}: {error}") from None
