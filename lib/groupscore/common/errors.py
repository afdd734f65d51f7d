"""The failures that users see as a message and an exit code, never as a traceback."""

import difflib
import re
from collections.abc import Iterable

from groupscore.common.addresses import without_credentials

_MOST_CATEGORIES = 100
_ID_OR_DATE = r"\d{5,}|\d+([./-])\d+\1\d+.*"
_HARMLESS = r"#[A-Z/0_#]+[!?]?|-?inf|\.[A-Za-z]|[(+-]?\d{1,4}([\s.,']\d{3})?([.,]\d{1,4})? ?[%)]?"


class GroupscoreError(Exception):
    """Base of every expected failure. Messages end up in logs, so the credentials of any URL in one are masked."""

    exit_code = 1

    def __init__(self, message: str = "") -> None:
        super().__init__(without_credentials(message))


class InputError(GroupscoreError):
    """A file, setting or request is wrong. The message names the cause and the remedy."""

    exit_code = 2


class RowError(InputError):
    """One record is wrong, and the others may be sound. `fault` is the message without the file and the row."""

    fault = ""

    @classmethod
    def at(cls, file: str, columns: Iterable[str], row: int, problem: str) -> "RowError":
        named = [f"column '{column}'" for column in columns]
        error = cls(f"{', '.join([file, *named])}, row {row}: {problem}")
        error.fault = f"{', '.join(named)}: {problem}" if named else problem
        return error


class ConvergenceError(GroupscoreError):
    """A fit did not converge, so nothing was published."""

    exit_code = 3


class LakeBusyError(GroupscoreError):
    """Another run holds the lease on the lake."""

    exit_code = 4


class GateError(GroupscoreError):
    """A run failed a gate, so the run before it stays published; or the lake failed `verify`."""

    exit_code = 5


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or the first few if none is near."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in known}
    if any(re.fullmatch(_ID_OR_DATE, candidate) for candidate in by_folded):
        return "Check its spelling, and that the table has a header."
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {listing(by_folded.values())}." if by_folded else "There are none."


def fit_for_a_log(cell: object, otherwise: str = "this value") -> str:
    """A short or garbled number or a spreadsheet's error, quoted. Anything else may be a name, an id or a date."""
    return f"'{cell}'" if re.fullmatch(_HARMLESS, str(cell)) else otherwise


def are_categories(levels: int, cells: int) -> bool:
    """Whether a message may list a column's values. Many values, or those that few share, may be names or ids."""
    return 0 < levels <= min(_MOST_CATEGORIES, cells / 2)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined by commas, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
