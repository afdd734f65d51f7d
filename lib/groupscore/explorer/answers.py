"""What a tab has found, and the choices that it offers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groupscore.explorer.averages import TableWithAverage
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.levels import Level, merged
from groupscore.explorer.protected import Cell, ProtectedTable, Row
from groupscore.explorer.refusals import Unsuitable
from groupscore.explorer.view import View
from groupscore.survey.intervals import benjamini_hochberg
from groupscore.tabulation.rounding import significant


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    options: Sequence[Level]
    chosen: Level


@dataclass
class Answer:
    """`rows` are what is listed and downloaded, and `points` the estimates that a figure draws beside them.

    `view.by` is in the order of the cells. `axis` is the place in a cell of what is compared.
    """

    catalogue: Catalogue
    view: View
    rows: list[Row] = field(default_factory=list)
    points: list[Row] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    axis: int | None = None
    subject: str = ""
    variance: str = ""
    places: int = 0
    cycles: list[str] = field(default_factory=list)
    unmet: set[str] = field(default_factory=set)

    def query(self, view: View) -> str:
        """The address of what is shown, without the choices that could not be met."""
        return view.query(choices=tuple(each for each in view.choices if each[0] not in self.unmet))

    @property
    def names(self) -> list[str]:
        """The variable of each place in a cell."""
        return [self.catalogue.jurisdiction, *self.view.groups]

    @property
    def chosen_cycles(self) -> list[str]:
        return [cycle for cycle in self.catalogue.published if cycle in self.view.cycles]

    def choose(self, name: str, label: str, options: Sequence[Level], usual: Level | None = None) -> Level:
        """The option that the address names. The same is said of a rare value as of one that no student has."""
        if not options:
            raise Unsuitable("No group has enough students to be shown. Choose other variables.")
        given = dict(self.view.choices).get(name)
        chosen = next((each for each in options if each.in_address == given), usual or options[0])
        if given not in (None, chosen.in_address):
            self.unmet.add(name)
            self.notes.append(f"Your choice under '{label}' is not available here, so '{chosen.label}' is shown.")
        if len(options) > 1:
            self.choices.append(Choice(name, label, options, chosen))
        return chosen

    def choose_term(self, tables: Sequence[ProtectedTable]) -> Level:
        terms = [term_in_words(term, self.view) for term in merged(table.terms for table in tables)]
        # The median, or the middle one of the at-or-above percentages.
        usual = {"percentile": len(terms) // 2, "levels": len(terms) * 3 // 4}.get(self.view.statistic)
        return self.choose(f"term.{self.view.measured}", "Show", terms, terms[usual] if usual else None)

    def choose_shares(self, tables: Sequence[ProtectedTable]) -> list[Level]:
        """A chart has room for every group, so its choice is not that of the tabs which show one."""
        every = Level(None, "Every group")
        chosen = self.choose(f"only.{self.view.measured}", "Show", [every, *merged(table.terms for table in tables)])
        return [] if chosen == every else [chosen]

    def choose_against(self) -> Level:
        """What the jurisdictions are set against: their total, their average or one of them.

        A map has them all, so there a reader who has picked just one means that one.
        """
        options = [*self.catalogue.summaries, *self.catalogue.jurisdictions]
        picked = [place for place in self.view.places(self.catalogue) if not place.is_summary]
        usual = picked[0] if self.view.tab == "map" and len(picked) == 1 else None
        return self.choose("against", "Compare with", options, usual)

    def choose_across(self, label: str, names: Sequence[str]) -> str:
        """What to compare. A variable becomes the last that groups the students."""
        options = [Level(name, self.catalogue.title(name)) for name in names]
        name = self.choose("across", label, options, options[-1]).in_address
        groups, by = self.view.groups, self.view.by
        if name in groups:
            self.view = replace(self.view, by=(*(each for each in groups if each != name), name, *by[len(groups) :]))
        self.axis = self.names.index(name)
        return name

    def choose_groups(self, table: ProtectedTable, count: int) -> Cell:
        """A level of each of the first few variables."""
        pairs = zip(self.view.groups[:count], table.levels, strict=False)
        return tuple(self.choose(f"at.{name}", self.catalogue.title(name), levels) for name, levels in pairs)

    def choose_cycle(self) -> list[str]:
        options = [Level(cycle, cycle) for cycle in self.chosen_cycles]
        return [self.choose("at", "Cycle", options, options[-1]).in_address]

    def tabulate(self, cycles: list[str], places: list[Level], compares: bool = True) -> list[TableWithAverage]:
        """The latest tables are kept, since a reader often goes on to another state, group or term of the same."""
        view, latest = self.view, self.catalogue.latest_tables
        key = replace(view, choices=()), tuple(cycles), frozenset(places), compares
        if not (tables := latest.get(key)):
            latest.clear()
            latest[key] = tables = [TableWithAverage(self.catalogue, view, cycle, places, compares) for cycle in cycles]
        self.cycles, self.variance = cycles, " and ".join(dict.fromkeys(table.variance for table in tables))
        self.places = max(0, *(table.rounding.places for table in tables))
        return tables


def term_in_words(term: Level, view: View) -> Level:
    return replace(term, label=f"{term.in_address[1:]}th percentile") if view.statistic == "percentile" else term


def adjusted(rows: list[Row]) -> list[Row]:
    """With `p` adjusted among the tests shown for each cycle, or pair of cycles. A hidden test would show through."""
    families = defaultdict(list)
    for row in (row for row in rows if not row.withheld):
        row.values.setdefault("p_unadjusted", row.values["p"])
        families[row.cycle, row.values.get("against")].append(row.values)
    for family in families.values():
        found = benjamini_hochberg(np.array([values["p_unadjusted"] for values in family]))
        for values, p in zip(family, found.tolist(), strict=True):
            values["p"] = significant(p, 3)
    return rows
