"""Change across cycles."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from groupscore.analyses.trend.changes import trend as changes
from groupscore.charts.estimates import in_each_cycle
from groupscore.charts.sheet import Sheet
from groupscore.charts.wording import method_in_words, number
from groupscore.common.errors import InputError, listing
from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run
from groupscore.pipeline.cycles.links import TREND
from groupscore.report.figures import figure_of
from groupscore.report.parts import MOST_ROWS, About, Block, Facts, Item, Listing, Note, Section, Urgency, figure
from groupscore.report.populations import population
from groupscore.report.sections.drift import add_drift
from groupscore.report.sections.summary import NO_EARLIER_CYCLE, Change
from groupscore.report.subject import Subject
from groupscore.report.tables import Tables
from groupscore.report.withholding import Shown, blanked, cells_of, rounded, shown_tables
from groupscore.study.cycles import Cycles
from groupscore.study.sections.results import Table
from groupscore.tabulation.asked import in_words
from groupscore.tabulation.tabulation import Tabulation

_MOST_CYCLES_IN_ALL_PAIRS = 4


def trend(
    lake: Lake, run: Run, cycles: Cycles, subjects: Mapping[str, Subject], tables: Tables
) -> tuple[Section, Change]:
    section, subject, found = Section("trend", "Trend"), tables.subject, []
    if TREND in run.stages and len(subjects) > 1:
        for request, means in _in_every_cycle(subjects, tables, section):
            try:
                found.append(
                    (request, _changes(lake, cycles, subject, request, means), _population(subject, request, means))
                )
            except InputError as error:
                _find_none(section, subject, request, error)
    for request, sheet, whom in found:
        section.add(*_figures(subject, cycles, request, sheet, whom))
        if request.by == subject.apart:
            _judge_links(section, sheet)
    rows = [
        [name, f"{each.published.ingested.students:,}", f"{len(each.items.common):,}" if each.items else "none"]
        for name, each in subjects.items()
    ]
    note = "The other sections are about one cycle. `--set cycle=NAME` gives another's report."
    section.add(Listing("Cycles", ["Cycle", "Students", "Items"], rows, note))
    drift = [row | {"cycle": name} for name, each in subjects.items() for row in each.rows("calibrate", "drift")]
    miskeyed = [
        Item(name, row["item"])
        for name, each in subjects.items()
        for row in each.rows("quality", "item_statistics")
        if "likely wrong key" in row["flag"] and row["n"] >= each.least
    ]
    add_drift(section, drift, "cycle", dict.fromkeys(miskeyed))
    return section, _since_last(subject, cycles, found)


def _find_none(section: Section, subject: Subject, request: Table, error: InputError) -> None:
    """An earlier cycle need not have a reporting group."""
    urgency = Urgency.REVIEW if request.by == subject.apart else Urgency.NOTE
    section.find(urgency, f"No trend can be given{' by ' if request.by else ''}{listing(request.by)}", str(error))


def _in_every_cycle(
    subjects: Mapping[str, Subject], tables: Tables, section: Section
) -> Iterator[tuple[Table, dict[str, Shown]]]:
    """Each table that all cycles can make, as each of them may show it."""
    requests = []
    for request in tables.behind_trends:
        try:
            for each in subjects.values():
                Tabulation.plan(each.published, request)
            requests.append(request)
        except InputError as error:
            _find_none(section, tables.subject, request, error)
            if request.by == tables.subject.apart:
                return
    shown = {
        name: [tables[each] for each in requests] if other is tables.subject else list(shown_tables(other, requests))
        for name, other in subjects.items()
        if requests
    }
    for place, request in enumerate(requests):
        yield request, {name: own[place] for name, own in shown.items()}


def _changes(lake: Lake, cycles: Cycles, subject: Subject, request: Table, means: Mapping[str, Shown]) -> Sheet:
    """Between every two cycles. A change would give away a mean that is kept secret, so it is withheld with it."""
    result = changes(lake, cycles, request, {}, "all", False)
    cells, secret = cells_of(result, request.by), np.array(["suppressed" in flag for flag in result.columns["flag"]])
    named = np.zeros(len(cells), bool)
    for column, side in (("cycle", "a"), ("against", "b")):
        for row, (cell, cycle) in enumerate(zip(cells, result.columns[column], strict=True)):
            own, has_mean = means[cycle], np.isfinite(result.columns[f"estimate_{side}"][row])
            named[row] |= cell in own.named
            secret[row] |= has_mean and (cell in own.secret or cell not in own.named)
    if not named.any():
        raise InputError("The table has too many cells to protect its small groups, or only rare values.")
    asked = in_words("trend", dict(request), subject.settings, subject.published) | {"variance": result.variance}
    return rounded(Sheet.of(blanked(result, secret.tolist()).take(named).columns, asked), subject, request)


def _population(subject: Subject, request: Table, means: Mapping[str, Shown]) -> str:
    left_out = dict.fromkeys(reason for each in means.values() for reason in each.left_out)
    return population(replace(subject, cycle="each cycle"), request, left_out)


def _figures(subject: Subject, cycles: Cycles, request: Table, sheet: Sheet, whom: str) -> Iterator[Block]:
    places = sheet.asked["places"]
    if len(cycles.names) > _MOST_CYCLES_IN_ALL_PAIRS:
        wanted = {*pairwise(cycles.names), (_previous(cycles, subject.cycle), subject.cycle)}
        sheet = sheet.only([pair in wanted for pair in zip(sheet.texts("against"), sheet.texts("cycle"), strict=True)])
    groups, notes = len(set(sheet.names(sheet.variables))), []
    errors = sorted({number(each, places + 1) for each in sheet.numbers("link_error") if each > 0}, key=float)
    if errors:
        notes.append(
            f"A change's error includes a link error of {' to '.join(dict.fromkeys([errors[0], errors[-1]]))}."
        )
    if groups > MOST_ROWS:
        notes.append(f"These are the first {MOST_ROWS} of {groups:,} groups. `groupscore trend` has all.")
    found = figure_of(sheet.first(MOST_ROWS), whom, " ".join(notes))
    if request.by:
        yield found
    else:
        means = in_each_cycle(sheet)
        yield About(whom, Facts([figure(name, means[name][0], means[name][1], places) for name in cycles.names]))
        yield replace(found, numbers=())


def _judge_links(section: Section, sheet: Sheet) -> None:
    section.checked.append("the links between cycles")
    section.add(Note(f"Variance: {method_in_words(sheet.asked['variance'])}."))
    parts = (part for flag in sheet.texts("flag") for part in flag.split("; "))
    if weak := dict.fromkeys(part for part in parts if "link" in part or "bridge" in part):
        section.find(Urgency.REVIEW, "A link between cycles needs a look", f"{listing(weak, most=4)}.")


def _previous(cycles: Cycles, cycle: str) -> str:
    """The other half of a bridge is an equivalent sample, and no earlier cycle."""
    halves = [era.bridged_to for era in cycles.eras() if era.cycles[0] == cycle]
    earlier = [name for name in cycles.names[: cycles.names.index(cycle)] if name not in halves]
    return earlier[-1] if earlier else ""


def _since_last(subject: Subject, cycles: Cycles, found: list[tuple[Table, Sheet, str]]) -> Change:
    if len(cycles.names) == 1:
        return NO_EARLIER_CYCLE
    if not (since := _previous(cycles, subject.cycle)):
        return Change(absent=f"{subject.cycle} is the study's first cycle. The section on trend has the later ones.")
    parts = {}
    for request, sheet, whom in found:
        pairs = zip(sheet.texts("against"), sheet.texts("cycle"), strict=True)
        if len(own := sheet.only([pair == (since, subject.cycle) for pair in pairs])):
            parts[tuple(request.by)] = own, whom
    overall, in_places = parts.get(()), parts.get(tuple(subject.places)) if subject.places else None
    absent = "" if overall or in_places else "No change can be given. “Needs attention” says why."
    return Change(since, overall, in_places, absent)
