"""The same students' growth over the waves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from groupscore.analyses.growth.gains import gains, transitions
from groupscore.analyses.growth.panel import Panel, Scores
from groupscore.charts.panels import Bands, Chart, Intervals, Stacks
from groupscore.charts.sheet import Sheet
from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.report.figures import numbers_of
from groupscore.report.parts import MOST_ROWS, About, Facts, Section, Urgency, figure
from groupscore.report.populations import conditions
from groupscore.report.sections.drift import add_drift
from groupscore.report.sections.summary import Change
from groupscore.report.subject import Subject
from groupscore.report.withholding import Cell, cells_of, rounded, shown_tables
from groupscore.results.result import Result
from groupscore.study.sections.waves import in_wave
from groupscore.survey.intervals import two_sided_p
from groupscore.tabulation.asked import title_of
from groupscore.tabulation.differencing import gives_away

_GROUPINGS = 2
Where = dict[str, list[Any]]


def growth(subject: Subject) -> tuple[Section, Change]:
    section, waves = Section("growth", "Growth"), list(subject.settings.waves)
    latest: dict[tuple[str, ...], tuple[Sheet, str]] = {}
    if scores := _in_every_wave(subject, waves):
        if not subject.apart:
            section.add(*_means(subject, scores, waves))
        groupings = [[*subject.apart, each.name] for each in subject.reporting_groups[:_GROUPINGS]]
        for by in dict.fromkeys(map(tuple, [subject.apart, subject.places, *groupings])):
            is_by_place = list(by) == subject.places
            where = subject.published.where_of_jurisdictions if by and is_by_place else {}
            try:
                if not is_by_place and subject.places and not subject.apart and tuple(subject.places) in latest:
                    _require_unlike_places(subject, scores, by[-1])
                sheet = _gains(subject, scores, list(by), where)
            except InputError as error:
                section.find(Urgency.NOTE, f"No gains can be given{' by ' if by else ''}{listing(by)}", str(error))
                continue
            whom = _of_the_panel(subject, where)
            section.add(About(whom, _gain_chart(subject, sheet, scores, waves, by)))
            by_term = sheet.split(["term"])
            latest[by] = by_term.get(f"gain to {scores[-1]}", by_term["gain"]), whom
        if subject.published.cuts_of(scores[-1]) and not subject.apart:
            try:
                section.add(_transitions(subject, scores[-2:], waves[-2:]))
            except InputError as error:
                section.find(Urgency.NOTE, "No transitions between levels can be given", str(error))
    drift = [row | {"cycle": row["cycles"].partition(",")[0]} for row in subject.rows("calibrate", "drift")]
    add_drift(section, drift, "wave")
    if not section.blocks:
        section.add("The run has no score that every wave has. `groupscore growth` takes variables too.")
    overall, in_places = latest.get(()), latest.get(tuple(subject.places)) if subject.places else None
    absent = "" if overall or in_places else "No gain can be given. The section on growth says why."
    return section, Change(waves[-2] if len(waves) > 1 else "", overall, in_places, absent)


def _of_the_panel(subject: Subject, where: Where | None = None) -> str:
    chosen = f"{conditions(subject, where)} and " if where else ""
    words = f"The same students throughout: those with {chosen}a score in every wave"
    return words if subject.settings.attrition is None else f"{words}, weighted to stand for the whole first cohort"


def _in_every_wave(subject: Subject, waves: list[str]) -> list[str]:
    """The headline score under each wave's name."""
    name = (subject.score or "").removesuffix(in_wave("", waves[-1]))
    scores = [in_wave(name, wave) for wave in waves]
    return scores if set(map(folded, scores)) <= set(map(folded, subject.published.scores)) else []


def _means(subject: Subject, scores: list[str], waves: list[str]) -> tuple[About, About]:
    sheets = [each.sheet for each in shown_tables(subject, [subject.table(score=score) for score in scores])]
    sheet = replace(sheets[0], columns={name: [each.columns[name][0] for each in sheets] for name in sheets[0].columns})
    means = zip(waves, sheet.numbers("estimate"), sheet.numbers("se"), strict=True)
    facts = Facts([figure(f"Mean in {wave}", mean, se, sheet.asked["places"]) for wave, mean, se in means])
    panel = Bands("", "Mean", [sheet.series("", list(range(len(waves))))], stops=waves)
    whom = "All students with a score in that wave" if subject.settings.attrition is None else _of_the_panel(subject)
    return About(whom, facts), About(whom, Chart("Mean in each wave", [[panel]]))


def _gains(subject: Subject, scores: list[str], by: list[str], where: Where) -> Sheet:
    found = gains(_panel(subject, scores, by, where), [])
    if by != list(subject.apart):
        _require_no_rest(subject, gains(_panel(subject, scores, list(subject.apart)), []), found)
    p = two_sided_p(*(np.asarray(found.columns[name], float) for name in ("estimate", "se", "df")))
    sheet = _shown(subject, found, "mean")
    return replace(sheet, columns=sheet.columns | {"p": p.tolist()})


def _gain_chart(subject: Subject, sheet: Sheet, scores: list[str], waves: list[str], by: Sequence[str]) -> Chart:
    count, most = len(set(sheet.names(sheet.variables))), MOST_ROWS // len(waves)
    sheet = replace(sheet, columns={name: each for name, each in sheet.columns.items() if name != "p"}).first(most)
    terms = {f"gain to {score}": f"{a} to {b}" for score, (a, b) in zip(scores[1:], pairwise(waves), strict=True)}
    terms["gain"] = f"{waves[0]} to {waves[-1]}"
    by_term = sheet.split(["term"])
    groups = [name or "All students" for name in by_term["gain"].names(sheet.variables)]
    series = [by_term[term].series(name, groups) for term, name in terms.items() if term in by_term]
    titles = [title_of(subject.published.variable(name, "to show")) for name in by]
    note = "Standard errors are in parentheses."
    if count > most:
        note += f" These are the first {most} of {count:,} groups. `groupscore growth` has all."
    return Chart(f"Mean gain{', by ' if by else ''}{listing(titles)}", [[Intervals("", "Gain", series, 0)]], note)


def _require_no_rest(subject: Subject, totals: Result, groups: Result) -> None:
    """A total less its groups is the gain of those who are in none."""
    whole, grouped = Counter[Cell](), Counter[Cell]()
    for table, sizes in ((totals, whole), (groups, grouped)):
        own = table.take(np.equal(table.columns["term"], "gain"))
        for cell, students in zip(cells_of(own, subject.apart), own.columns["n"], strict=True):
            sizes[cell] += students
    blur, least = subject.published.rounding(subject.score or "").blur, subject.published.support.reporting.min_students
    for cell, few in (whole - grouped).items():
        if few < least and gives_away(np.array(few), np.array(0), np.array(blur * whole[cell])):
            raise InputError("A few students are in no group, and the total less the groups would give them away.")


def _require_unlike_places(subject: Subject, scores: list[str], grouping: str) -> None:
    """A region's gain, less its jurisdictions' for their public schools, is that of its private ones."""
    everyone = _counts(_panel(subject, scores, [grouping]))
    shown = _counts(_panel(subject, scores, [*subject.places, grouping], subject.published.where_of_jurisdictions))
    sizes = _counts(_panel(subject, scores, subject.places, subject.published.where_of_jurisdictions))
    inside = 2 * shown > sizes[:, None]
    lost, gained = everyone - (inside * shown).sum(axis=0), (inside * (sizes[:, None] - shown)).sum(axis=0)
    noise = subject.published.rounding(subject.score or "").blur * everyone
    if (inside.any(axis=0) & (np.maximum(lost, gained) < subject.least) & gives_away(lost, gained, noise)).any():
        raise InputError(f"A group is some {subject.plural} but for a few students, whom subtraction would give away.")


def _counts(panel: Panel) -> Floats:
    """The students who have every score, with an axis for each variable."""
    census, _ = panel.summed(panel.students(panel.scores.outcomes), lambda _: {})
    counts = np.zeros(census.groups.shape)
    counts.flat[census.cells] = census.counts
    return counts


def _transitions(subject: Subject, scores: list[str], waves: list[str]) -> About:
    sheet = _shown(subject, transitions(_panel(subject, scores, []), [], []), "levels")
    series = [own.series(level, own.texts("from")) for level, own in sheet.split(["to"]).items()]
    note = (
        f"A bar is the students of one level in {waves[0]}, divided by their level in {waves[1]}, in percent. Standard "
        "errors are in parentheses."
    )
    panel = Stacks("", "Percent of students", series)
    chart = Chart(f"Levels in {waves[1]}, by level in {waves[0]}", [[panel]], note)
    return About(f"Students with a score in both {waves[0]} and {waves[1]}", chart, [(panel, numbers_of(panel))])


def _panel(subject: Subject, scores: list[str], by: list[str], where: Where | None = None) -> Panel:
    return Panel(subject.published, subject.published.select(where or {}, by), Scores.of(subject.published, scores))


def _shown(subject: Subject, result: Result, statistic: str) -> Sheet:
    """Rounded as that statistic of the headline score is."""
    if any("suppressed" in flag for flag in result.columns["flag"]):
        raise InputError("A group is too small to report, and the others would give it away.")
    sheet = Sheet.of(result.columns, {"confidence": subject.settings.reporting.confidence})
    return rounded(sheet, subject, subject.table(statistic=statistic))
