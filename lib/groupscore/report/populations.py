"""Whom a result describes, in words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from groupscore.charts.sheet import text_of
from groupscore.common.errors import InputError, listing
from groupscore.data.selection import codes_of
from groupscore.report.subject import Subject
from groupscore.study.conditions import is_stated_condition
from groupscore.study.sections.results import Table
from groupscore.tabulation.asked import in_words, title_of

_MISSING, _MOST_VALUES = "missing ", 6


def population(subject: Subject, request: Table | None = None, left_out: Iterable[str] = ()) -> str:
    """As in 'All students in 2021'. `left_out` has a result's reasons, whose counts could be small and are not told."""
    request = request or Table()
    chosen = conditions(subject, request.where)
    words = f"Only students with {chosen}" if chosen else "All students"
    if subject.cycle:
        words += f"{',' if chosen else ''} in {subject.cycle}"
    if lacking := [reason.removeprefix(_MISSING) for reason in left_out if reason.startswith(_MISSING)]:
        words += f", except those with no value of {' or '.join(lacking)}"
    if pooled := in_words("estimate", {"pool": request.pool}).get("pool"):
        words += f"; {subject.plural} pooled {pooled}"
    return words


def conditions(subject: Subject, where: Mapping[str, Sequence[Any]]) -> str:
    """As in 'sector = Public and ESCS < 0'."""
    return " and ".join(_condition(subject, name, values) for name, values in where.items())


def _condition(subject: Subject, name: str, values: Sequence[Any]) -> str:
    if is_stated_condition(name, values):
        return f"({name})" if " or " in name else name
    try:
        (variable,) = subject.published.cells([name], "to select students").variables
        labels = [variable.labels.get(code) or text_of(code) for code in codes_of(variable, values)]
    except InputError:
        # Such as the id, whose values are no reader's business.
        return f"chosen values of {name}"
    title = variable.name if title_of(variable) in labels else title_of(variable)
    return f"{title} = {' or '.join(labels) if len(labels) < 4 else listing(labels, _MOST_VALUES)}"
