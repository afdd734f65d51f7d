"""The groups of a variable, as an address names them and as a reader sees them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from groupscore.charts.wording import sentence
from groupscore.lake.variables import Variable

TOGETHER, EACH, AVERAGE = "_all", "_each", "_average"


@dataclass(frozen=True)
class Level:
    """A category, known in every cycle by the text of its code. A total has no `key`."""

    key: str | None
    label: str = field(compare=False)
    code: Any = field(default=None, compare=False)

    @property
    def in_address(self) -> str:
        return TOGETHER if self.key is None else self.key

    @property
    def is_summary(self) -> bool:
        """Whether it is a total or an average of other levels."""
        return self.key in (None, AVERAGE)


TOTAL = Level(None, "All students")


def levels_of(variable: Variable) -> list[Level]:
    prefix = "" if variable.is_text else f"{name_in_words(variable.name)} "
    return [Level(str(code), variable.labels.get(code) or f"{prefix}{code}", code) for code in variable.levels or []]


def merged(lists: Iterable[list[Level]]) -> list[Level]:
    """The levels of several cycles, as the latest that has each labels it."""
    return list(dict.fromkeys(level for levels in reversed(list(lists)) for level in levels))


def name_in_words(name: str) -> str:
    return sentence(name[:1] + name[1:].replace("_", " "))


def title_of(variable: Variable) -> str:
    return variable.label or name_in_words(variable.name)


def within_sentence(title: str) -> str:
    """A title that starts with an acronym or a code keeps its capitals."""
    return title[:1].lower() + title[1:] if re.match(r"\w[a-z]", title) else title
