"""The analysis behind each tab. Each first says what it needs, so that it can be refused before any pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from groupscore.explorer.answers import Answer, adjusted, term_in_words
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.changes import changes, require_links
from groupscore.explorer.levels import Level, within_sentence
from groupscore.explorer.protected import Cell, ProtectedTable
from groupscore.explorer.refusals import Unsuitable
from groupscore.explorer.size import require_at_most, require_possible
from groupscore.explorer.view import View
from groupscore.tabulation.members import RANKS

MATRIX_GROUPS = 100
Work = Callable[[], None]
"""Reads the students, and fills the answer in."""


def prepare(catalogue: Catalogue, view: View) -> tuple[Answer, Work]:
    view.check(catalogue)
    answer = Answer(catalogue, view)
    if catalogue.jurisdiction and not view.has_jurisdictions(catalogue):
        answer.notes.append(_where_jurisdictions_are(catalogue))
    tabs = {"chart": _estimates, "table": _estimates, "gap": _gaps, "map": _map, "trend": _trend, "matrix": _matrix}
    return answer, tabs[view.tab](answer)


def _estimates(answer: Answer) -> Work:
    cycles, places = answer.chosen_cycles, answer.view.places(answer.catalogue)
    require_possible(answer.catalogue, answer.view, cycles, places)

    def work() -> None:
        tables = answer.tabulate(cycles, places, compares=False)
        chosen = []
        if answer.view.tab == "chart":
            chosen = answer.choose_shares(tables) if answer.view.shares else [answer.choose_term(tables)]
        for table in tables:
            terms = chosen or [term_in_words(term, answer.view) for term in table.terms]
            answer.rows += table.estimates(table.cells(places), terms)

    return work


def _gaps(answer: Answer) -> Work:
    """Between two groups of a variable, or between each jurisdiction and their total, their average or one of them."""
    catalogue, cycles, places = answer.catalogue, answer.chosen_cycles, answer.view.places(answer.catalogue)
    if answer.choose_across("Gap by", _comparable(answer)) == catalogue.jurisdiction:
        against = answer.choose_against()
        others = [place for place in places if place != against and not place.is_summary]
        places = [against, *(others or (place for place in catalogue.jurisdictions if place != against))]
    require_possible(answer.catalogue, answer.view, cycles, places)

    def work() -> None:
        tables = answer.tabulate(cycles, places)
        groups = _choose_two(answer, tables) if answer.axis else None
        term = answer.choose_term(tables)
        if not groups:
            answer.subject = f"each {catalogue.noun} minus {_in_sentence(places[0])}"
        for table in tables:
            if groups:
                pairs = _pairs_within(table.cells(places), *groups)
            else:
                pairs = [(cell, (places[0], *cell[1:])) for cell in table.cells(places[1:])]
            answer.rows += adjusted(table.differences(pairs, answer.axis or 0, term))

    return work


def _map(answer: Answer) -> Work:
    """Every jurisdiction against their total, their average or one of them. That is the first of the `points`."""
    catalogue, cycles = answer.catalogue, answer.choose_cycle()
    if not catalogue.jurisdiction:
        raise Unsuitable("This study has no jurisdictions to map.")
    if not answer.view.has_jurisdictions(catalogue):
        raise Unsuitable(_where_jurisdictions_are(catalogue))
    places = list(dict.fromkeys([answer.choose_against(), *catalogue.jurisdictions]))
    require_possible(answer.catalogue, answer.view, cycles, places)

    def work() -> None:
        (table,) = answer.tabulate(cycles, places)
        group, term = answer.choose_groups(table, len(table.levels)), answer.choose_term([table])
        against, *cells = [(place, *group) for place in places]
        points = table.estimates([against, *cells], [term])
        summaries = points[:1] if places[0].is_summary else []
        answer.axis, answer.points = 0, [*summaries, *table.ranked(points[len(summaries) :])]
        rows = adjusted(table.differences([(cell, against) for cell in cells], 0, term))
        for row, point in zip(rows, answer.points[1:], strict=True):
            ranks = {} if row.withheld else {name: point.values.get(name) for name in RANKS}
            answer.rows.append(replace(row, values=row.values | ranks))

    return work


def _matrix(answer: Answer) -> Work:
    """Every pair of a variable's groups, or of the jurisdictions."""
    catalogue, places = answer.catalogue, _without_average(answer)
    if answer.choose_across("Compare", _comparable(answer)) != catalogue.jurisdiction:
        if answer.view.has_jurisdictions(catalogue):
            places = [answer.choose(f"at.{catalogue.jurisdiction}", catalogue.noun.capitalize(), places)]
    elif len(places) < 2:
        places = [*([] if catalogue.independent else [catalogue.all_jurisdictions]), *catalogue.jurisdictions]
    cycles = answer.choose_cycle()
    require_at_most(len(places), MATRIX_GROUPS, "columns", f"Choose fewer {catalogue.plural}.")
    require_possible(answer.catalogue, answer.view, cycles, places)

    def work() -> None:
        (table,) = answer.tabulate(cycles, places)
        group = answer.choose_groups(table, len(table.levels) - 1 if answer.axis else len(table.levels))
        term, lasts = answer.choose_term([table]), [(each,) for each in table.levels[-1]] if answer.axis else [()]
        cells = [(place, *group, *last) for place in places for last in lasts]
        if len(cells) < 2:
            raise Unsuitable("Fewer than two groups have enough students to be shown. Choose another variable.")
        answer.points = table.estimates(cells, [term])
        answer.rows = adjusted(table.differences(list(combinations(cells, 2)), answer.axis or 0, term))

    return work


def _trend(answer: Answer) -> Work:
    """The latest cycle against each earlier one, for every group or for the gap between two."""
    catalogue, places = answer.catalogue, _without_average(answer)
    cycles = answer.chosen_cycles if len(answer.chosen_cycles) > 1 else list(catalogue.published)
    if len(cycles) < 2:
        raise Unsuitable("A trend needs two cycles, and this study has one.")
    kinds = [Level("groups", "Each group"), Level("gap", "A gap")]
    of_gap = bool(answer.view.groups) and answer.choose("of", "Trend of", kinds) == kinds[1]
    if of_gap:
        answer.choose_across("Gap by", answer.view.groups)
    require_possible(answer.catalogue, answer.view, cycles, places)
    require_links(catalogue, answer.view, cycles)

    def work() -> None:
        tables = answer.tabulate(cycles, places, compares=of_gap)
        groups = _choose_two(answer, tables) if of_gap else None
        term = answer.choose_term(tables)
        cells = list(dict.fromkeys(cell for table in reversed(tables) for cell in table.cells(places)))
        sides = _pairs_within(cells, *groups) if groups else []
        for table in tables:
            answer.points += table.differences(sides, -1, term) if groups else table.estimates(cells, [term])
        answer.rows, answer.variance = changes(catalogue, answer.view, answer.points, groups)
        adjusted(answer.rows)
        taking_part = [catalogue.variable(cycle, catalogue.jurisdiction) for cycle in cycles]
        if places[0].key is None and len({tuple(each.levels or []) for each in taking_part if each}) > 1:
            answer.notes.append(
                f"The cycles do not have the same {catalogue.plural}, so their totals are not comparable."
            )

    return work


def _where_jurisdictions_are(catalogue: Catalogue) -> str:
    return (
        f"Each {catalogue.noun}'s results are published only for the population '{catalogue.populations.usual.label}'. "
        "Choose that under Population to see them."
    )


def _in_sentence(place: Level) -> str:
    return within_sentence(place.label) if place.is_summary else place.label


def _without_average(answer: Answer) -> list[Level]:
    """Its members differ from one group or cycle to the next, so it has no place among several."""
    places = answer.view.places(answer.catalogue)
    return [place for place in places if place != answer.catalogue.average] or answer.catalogue.jurisdictions


def _comparable(answer: Answer) -> list[str]:
    names = answer.names if answer.view.has_jurisdictions(answer.catalogue) else answer.names[1:]
    if not names:
        before = " before the one whose percentages are shown" if answer.view.shares else ""
        raise Unsuitable(f"Add a variable{before} to compare its groups.")
    return names


def _choose_two(answer: Answer, tables: Sequence[ProtectedTable]) -> tuple[Level, Level]:
    name = answer.view.groups[-1]
    levels = [level for level in tables[-1].levels[-1] if all(level in table.levels[-1] for table in tables)]
    if len(levels) < 2:
        raise Unsuitable("Fewer than two groups have enough students to be shown. Choose another variable.")
    given = dict(answer.view.choices).get(f"b.{name}")
    a = answer.choose(f"a.{name}", "First group", levels, next(each for each in levels if each.key != given))
    b = answer.choose(f"b.{name}", "Minus", [level for level in levels if level != a])
    answer.subject = f"{a.label} minus {b.label}"
    return a, b


def _pairs_within(cells: list[Cell], a: Level, b: Level) -> list[tuple[Cell, Cell]]:
    return [(cell, (*cell[:-1], b)) for cell in cells if cell[-1] == a]
