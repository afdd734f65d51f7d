"""Gathers the sections of a run's report, and renders them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from markupsafe import Markup

from groupscore.charts.markup import templates
from groupscore.charts.wording import plain
from groupscore.data.field_items import FIELD_STAGE
from groupscore.data.study import OpenedStudy
from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run
from groupscore.report.parts import Finding, Item, Section, Urgency
from groupscore.report.sections.common_items import common_items
from groupscore.report.sections.conditioning import conditioning
from groupscore.report.sections.convergence import convergence
from groupscore.report.sections.curves import add_named_curves, cards_in
from groupscore.report.sections.dif import dif
from groupscore.report.sections.field_test import field_test
from groupscore.report.sections.gaps import gaps_of
from groupscore.report.sections.growth import growth
from groupscore.report.sections.indices import indices
from groupscore.report.sections.information import information
from groupscore.report.sections.items import items
from groupscore.report.sections.methods import methods
from groupscore.report.sections.record import record
from groupscore.report.sections.results import results
from groupscore.report.sections.sample import sample
from groupscore.report.sections.summary import NO_EARLIER_CYCLE, Change, summary
from groupscore.report.subject import Subject
from groupscore.report.tables import Tables
from groupscore.study.cycles import Cycles
from groupscore.tabulation.release import Release, other_cycles
from groupscore.tabulation.withholding import suppressing


@dataclass(frozen=True)
class Document:
    """`cycle` is the one that the sections are about, if the run has several."""

    run: Run
    cycle: str
    summary: Section
    sections: list[Section]

    @classmethod
    def of(cls, study: OpenedStudy) -> Document:
        """The report of the current run, or of the one that the study chooses."""
        lake, cycle = study.whole_lake, study.settings.cycle if study.cycles else ""
        run = lake.published()[0]
        if cycle not in run.cycles:
            raise other_cycles(run)
        releases = Release.of_cycles(study, lake, run)
        subjects = {name: Subject(run.cycle(name) if name else run, each, name) for name, each in releases.items()}
        subject = subjects[cycle]
        tables, over_time, change = Tables.of(subject), [], NO_EARLIER_CYCLE
        gaps = gaps_of(tables)
        if study.settings.waves:
            section, change = growth(subject)
            over_time.append(section)
        if study.cycles:
            section, change = _trend(lake, run, study.cycles, subjects, tables)
            over_time.append(section)
        sections = [results(tables, gaps), *over_time, sample(subject), *_measurement(subject)]
        add_named_curves(sections, subjects)
        sections += [methods(tables, run, study.cycles), record(lake, run, subject)]
        return cls(run, cycle, summary(tables, gaps, change), sections)

    @cached_property
    def curves(self) -> dict[Item, str]:
        """The anchor of each item's curve. It holds none of the user's text."""
        drawn = (card.item for section in self.sections for card in cards_in(section.blocks))
        return {item: f"curve-{number}" for number, item in enumerate(drawn, 1)}

    @property
    def to_act_on(self) -> int:
        return sum(finding.urgency == Urgency.ACT for _, finding in self.attention)

    @property
    def attention(self) -> list[tuple[Section, Finding]]:
        """The most urgent first."""
        found = [(section, finding) for section in self.sections for finding in section.findings]
        return sorted((each for each in found if each[1].urgency < Urgency.NOTE), key=lambda each: each[1].urgency)

    def html(self) -> str:
        return templates("groupscore.report").get_template("report.html").render(document=self, prose=_with_code)


def _measurement(subject: Subject) -> Iterator[Section]:
    """The sections that a study of supplied plausible values does not have."""
    if subject.items:
        yield items(subject, subject.items)
        if subject.published.unique_items:
            yield common_items(subject)
        yield from (information(subject, subject.items), convergence(subject))
    if "indices" in subject.run.stages["ingest"].tables:
        yield indices(subject)
    if FIELD_STAGE in subject.run.stages:
        yield field_test(subject)
    if "condition" in subject.run.stages:
        yield conditioning(subject)
    if (quality := subject.run.stages.get("quality")) and quality.tables:
        yield dif(subject)


def _trend(
    lake: Lake, run: Run, cycles: Cycles, subjects: dict[str, Subject], tables: Tables
) -> tuple[Section, Change]:
    """What calls for action in another cycle is in the trend too, so it is said there."""
    from groupscore.report.sections.trend import trend

    cycles = replace(cycles, settings={name: suppressing(each) for name, each in cycles.settings.items()})
    section, change = trend(lake, run, cycles, subjects, tables)
    section.findings += [
        replace(finding, summary=f"In {name}: {finding.summary}")
        for name, other in subjects.items()
        if other is not tables.subject
        for own in _measurement(other)
        for finding in own.findings
        if finding.urgency == Urgency.ACT
    ]
    return section, change


def _with_code(text: str) -> Markup:
    """Words between backticks are set as code. All of it is escaped."""
    parts = re.split(r"`([^`]*)`", plain(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in enumerate(parts)
    )
