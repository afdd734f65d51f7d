"""Lays results out as one grid: groups down and statistics across, or a model's terms down and the models across."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from groupscore.charts.sheet import Sheet
from groupscore.charts.wording import plain, title_of
from groupscore.common import limits
from groupscore.common.errors import InputError
from groupscore.common.names import one_of
from groupscore.paper.cells import Style
from groupscore.paper.entries import Entry, Place, estimates, keys_of, listed
from groupscore.paper.notes import note_of
from groupscore.paper.table import Cell, Grid
from groupscore.results.result import Result

ROWS, COLUMNS = 5_000, 60
STARS = (0.05, 0.01, 0.001)
_MOST_ACROSS = 8
_OF_MODELS = {"regress": "Regression of", "margins": "Margins of", "oaxaca": "Decomposition of the gap in"}

Row = tuple[Place, ...]
Column = tuple[str, ...]


@dataclass(frozen=True)
class Wishes:
    """The options of `tabulate`."""

    names: Sequence[str] | None = None
    title: str | None = None
    across: Sequence[str] | None = None
    decimals: int | None = None
    stars: Sequence[float] = STARS


def grid_of(results: Sequence[Result], wishes: Wishes) -> Grid:
    if not results or not all(result.length for result in results):
        raise InputError("There is no row to make a table of. Check the filter.")
    count = sum(result.length for result in results)
    limits.require_within(count, ROWS, "rows for a paper's table", "Choose fewer, or save them as .csv.")
    sheets = [Sheet.of(result.columns, result.asked) for result in results]
    each = _entries(sheets, wishes.across)
    names = _names(sheets, each, wishes.names)
    each = [[replace(one, column=(name, *one.column)) for one in own] for name, own in zip(names, each, strict=True)]
    if len({tuple(place.heading for place in own[0].row) for own in each if own}) > 1:
        each = [
            [one if one.in_footer else replace(one, row=_in_two(one.row, sheet)) for one in own]
            for sheet, own in zip(sheets, each, strict=True)
        ]
    entries = [entry for own in each for entry in own]
    if not entries:
        raise InputError("The table has one column. A paper's table needs one of numbers beside it.")
    style = Style.of(entries, wishes.decimals, wishes.stars)
    columns = _nested(dict.fromkeys(entry.column for entry in entries))
    limits.require_within(len(columns), COLUMNS, "columns in the table", "Choose fewer, or other keys as `across`.")
    cells = {(entry.row, entry.column): style.cell(entry) for entry in entries}
    rows = _merged([entry.row for entry in own if not entry.in_footer] for own in each)
    footer = _merged([entry.row for entry in own if entry.in_footer] for own in each)
    stubs = len(rows[0]) or 1

    def lines(chosen: list[Row]) -> list[list[Cell]]:
        return [
            [*_stub(row, above, stubs), *(cells.get((row, column), Cell()) for column in columns)]
            for above, row in pairwise([(), *chosen])
        ]

    return Grid(
        plain(_title(sheets) if wishes.title is None else wishes.title),
        _headings([place.heading for place in rows[0]] or [""], columns),
        stubs,
        lines(rows),
        lines(footer),
        plain(note_of(results, sheets, names, style)),
        {letter: plain(flag) for flag, letter in style.letters.items()},
    )


def _entries(sheets: list[Sheet], across: Sequence[str] | None) -> list[list[Entry]]:
    keyed = [(sheet, *keys_of(sheet)) for sheet in sheets if sheet.is_numeric("estimate")]
    if across is not None:
        known = list(dict.fromkeys(key for sheet, *_ in keyed for key in sheet.keys("estimate")))
        across = [one_of(key, known, "key to put across named") for key in across]
    groups = max((len(set(sheet.names(own))) for sheet, own, _ in keyed), default=0)
    terms = max((len(set(sheet.names(own))) for sheet, _, own in keyed), default=0)
    are_models = all(sheet.has("term", "label") for sheet, *_ in keyed)
    has_no_groups = not any(own for _, own, _ in keyed)
    terms_run_down = has_no_groups or (groups <= _MOST_ACROSS if are_models else groups < terms > _MOST_ACROSS)

    def of(sheet: Sheet) -> list[Entry]:
        if not sheet.is_numeric("estimate"):
            return list(listed(sheet))
        of_groups, of_statistic = keys_of(sheet)
        keys = [*of_groups, *of_statistic]
        if across is not None:
            chosen = [key for key in across if key in keys]
        elif sheet.has("p_independence"):
            chosen, keys = of_groups[-1:], of_groups
        else:
            chosen = of_groups if terms_run_down else of_statistic
        down = [key for key in keys if key not in chosen]
        # A lone term such as mean is already in the title, or in the result's heading.
        is_said = "subject" in sheet.asked and set(sheet.texts("term")) == {sheet.asked.get("statistic")}
        is_said |= sheet.has("sd_a") and set(sheet.texts("term")) == {"d"}
        if is_said and not has_no_groups and (len(sheets) > 1 or sheet.has("estimate_a") or across):
            down, chosen = ([key for key in each if key != "term"] for each in (down, chosen))
        entries = list(estimates(sheet, down, chosen))
        if _collide([entries]):
            raise InputError(
                "Two rows of a result are of the same group and term. Keep the columns that tell them apart ahead of "
                "`estimate`, or give the results in a list."
            )
        return entries

    return list(map(of, sheets))


def _collide(each: Iterable[list[Entry]]) -> bool:
    places = [(entry.row, entry.column) for own in each for entry in own]
    return len(set(places)) < len(places)


def _names(sheets: list[Sheet], each: list[list[Entry]], given: Sequence[str] | None) -> list[str]:
    """The results' headings. Those that estimate the same thing for other groups share one, and so their columns."""
    if given is not None or len(sheets) == 1:
        return list(given or [""])
    left_out = ["by"] if len({sheet.asked.get("where") for sheet in sheets}) > 1 else ["by", "where"]
    names = [_subject(sheet, left_out) for sheet in sheets]
    alike = ([own for other, own in zip(names, each, strict=True) if other == name] for name in names)
    if any("formula" in sheet.asked for sheet in sheets) or any(map(_collide, alike)):
        return [f"({number}) {name}".strip() for number, name in enumerate(names, 1)]
    return names


def _subject(sheet: Sheet, left_out: list[str]) -> str:
    asked = {key: value for key, value in sheet.asked.items() if key not in left_out}
    if "formula" in asked:
        asked |= {"call": "regress", "formula": asked["formula"].partition("~")[0].strip()}
    return title_of(asked)


def _title(sheets: list[Sheet]) -> str:
    if len(sheets) > 1:
        return ""
    asked = sheets[0].asked
    if asked.get("call") in _OF_MODELS and "formula" in asked:
        return f"{_OF_MODELS[asked['call']]} {_subject(sheets[0], [])}"
    return title_of(asked)


def _in_two(row: Row, sheet: Sheet) -> Row:
    """For results of different groups, one below the other: the variables, and their values."""
    headings, names, codes = (", ".join(filter(None, own)) for own in zip(*row or [Place("", "")], strict=True))
    return Place("", headings), Place("", names or sheet.everyone, codes)


def _nested(columns: Iterable[Column]) -> list[Column]:
    """In the order in which they came, but with all that share a heading together."""
    rank: dict[Column, int] = defaultdict(lambda: len(rank))
    ranks = {column: [rank[column[:depth]] for depth in range(1, len(column) + 1)] for column in columns}
    return sorted(ranks, key=ranks.__getitem__)


def _merged(each: Iterable[list[Row]]) -> list[Row]:
    """All the results' rows. A new one goes just before the next of its result that is already there."""
    merged: list[Row] = []
    for rows in each:
        known, waiting = set(merged), []
        for row in dict.fromkeys(rows):
            if row not in known:
                waiting.append(row)
            elif waiting:
                place = merged.index(row)
                merged[place:place], waiting = waiting, []
        merged += waiting
    return merged


def _stub(row: Row, above: Row, width: int) -> list[Cell]:
    """What a row shares with the one above is said once, but for its last key."""
    names = ["" if at + 1 < len(row) and row[: at + 1] == above[: at + 1] else each.name for at, each in enumerate(row)]
    return [Cell(plain(name)) for name in (*names, *[""] * (width - len(names)))]


def _headings(stubs: list[str], columns: list[Column]) -> list[Column]:
    """Without the levels that are empty. A column with fewer levels than others has its own name at the bottom."""
    named = [[plain(name) for name in column if name] for column in columns]
    # An estimate needs a name of its own where something else stands under its heading.
    parents = {tuple(own[:depth]) for own in named for depth in range(len(own))} | {()}
    named = [[*own, "Estimate"] if tuple(own) in parents else own for own in named]
    depth = max(map(len, named))
    padded = [(*own[:-1], *[""] * (depth - len(own)), own[-1]) for own in named]
    return [(*[""] * (depth - 1), plain(stub)) for stub in stubs] + padded
