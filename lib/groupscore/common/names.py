"""How users' names for columns and choices are matched."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from groupscore.common.errors import InputError, suggestion


@lru_cache(maxsize=2**16)
def folded(name: str) -> str:
    """Names match whatever their letter case, their surrounding spaces and how their accents are stored."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def bare(level: str) -> str:
    """Categories are one whatever their case, spaces or closing full stop."""
    return " ".join(folded(level).split()).removesuffix(".")


def plain_number(value: Any) -> Any:
    """A whole float as an int, for showing codes as users write them."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def spelt(choice: Any) -> str:
    """'Stocking_Lord' and 'mean/sigma' as the choices spell them."""
    return "-".join(re.split(r"[\s_/]+", folded(str(choice))))


def one_of(name: Any, known: Collection[str], what: str) -> str:
    """The known choice that the user means."""
    for choice in known:
        if spelt(choice) == spelt(name):
            return choice
    raise InputError(f"There is no {what} '{name}'. {suggestion(str(name), known)}")


def matches(pattern: str, names: Collection[str]) -> list[str]:
    """The name itself, or else the names that fit it as a glob."""
    return (
        [name for name in names if name == pattern]
        or [name for name in names if folded(name) == folded(pattern)]
        or [name for name in names if fnmatchcase(folded(name), folded(pattern))]
    )


def all_matches(patterns: Iterable[str], names: Collection[str], lacks: str) -> list[str]:
    """Each name once, in the order of the patterns. `lacks` opens the error for a pattern that fits none."""
    picked: list[str] = []
    for pattern in patterns:
        if not (found := matches(pattern, names)):
            raise InputError(f"{lacks} '{pattern}'. {suggestion(pattern, names)}")
        picked += found
    return list(dict.fromkeys(picked))


def numbered_like(pattern: str, columns: Iterable[str]) -> list[tuple[int, str]]:
    """The columns that have digits in place of the pattern's *, with their numbers, in numeric order."""
    before, star, after = folded(pattern).partition("*")
    expression = re.compile(f"{re.escape(before)}([0-9]+){re.escape(after)}")
    found = ((expression.fullmatch(folded(column)), column) for column in columns if star)
    return sorted((int(match[1]), column) for match, column in found if match)


def chosen_columns(names: Sequence[str], columns: list[str], table: str) -> list[str]:
    """The columns that names and globs match, in the order asked; all of them if none is asked for."""
    return all_matches(names, columns, f"The table '{table}' has no column") or list(dict.fromkeys(columns))


def named_in(texts: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that stand in a text as a whole word, as in a formula."""
    words = "\n".join(map(folded, texts))
    inside = [name for name in names if folded(name) in words]
    return [name for name in inside if re.search(rf"(?<!\w){re.escape(folded(name))}(?!\w)", words)]
