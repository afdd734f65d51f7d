"""The results: the usual tables, the study's own, and gaps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from groupscore.charts.choice import chart_of
from groupscore.charts.sheet import Sheet
from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.common.names import folded
from groupscore.report.figures import figure_of
from groupscore.report.parts import MOST_ROWS, About, Block, Facts, Folded, Note, Section, Urgency, counted, figure
from groupscore.report.populations import population
from groupscore.report.sections.gaps import Gaps, gap_panels
from groupscore.report.subject import Subject
from groupscore.report.tables import MOST_TABLES, Tables, distinct, key_of
from groupscore.report.withholding import Shown
from groupscore.study.sections.results import Table
from groupscore.tabulation.cell_check import BIASED
from groupscore.tabulation.rounding import DIFFERENCES

ROUNDED = f"Results are rounded. {DIFFERENCES}"
_OPEN_TABLES, _MOST_IN_ONE_CHART, _MOST_POINTS = 8, 8, 700
_UNCONDITIONED = "not in the conditioning model: "


def results(tables: Tables, gaps: list[Gaps]) -> Section:
    section, subject = Section("results", "Results"), tables.subject
    _explain_absent(tables, section)
    if not subject.score and not tables.stated:
        section.add("The run has no scores and no tables. Add `items` or `scores` to the study, and run it.")
        return section
    if tables.overall and len(tables[tables.overall[0]].sheet):
        section.add(_key_figures(tables))
    figures = list(_figures(tables))
    section.add(*figures[:_OPEN_TABLES])
    if figures[_OPEN_TABLES:]:
        section.add(Folded(counted(len(figures) - _OPEN_TABLES, "more table"), figures[_OPEN_TABLES:]))
    section.add(*gap_panels(subject, gaps))
    if len(means := [tables[each] for each in tables.each_score if len(tables[each].sheet)]) > 1 and not subject.apart:
        section.add(_every_score(subject, means))
    if len(subject.settings.tables) > MOST_TABLES:
        section.add(
            f"These are the first {MOST_TABLES} of the study's tables. `groupscore export STUDY estimates` has all."
        )
    section.add(Note(ROUNDED))
    _judge(tables, section)
    return section


def _explain_absent(tables: Tables, section: Section) -> None:
    # A run that stopped early is said to have once, and not for every table.
    stopped = tables.subject.items and "condition" not in tables.subject.run.stages
    for place, reason in tables.failed.items():
        section.find(Urgency.NOTE if stopped else Urgency.REVIEW, f"Table {place} cannot be made from this run", reason)
    for place, name in tables.varying.items():
        detail = (
            f"{name} differs between plausible values or replicates, so the table's small groups cannot be protected. "
            "`groupscore export STUDY estimates` has it."
        )
        section.find(Urgency.NOTE, f"Table {place} is left out", detail)
    for table in (table for table in tables.stated if not len(tables[table].sheet)):
        detail = "It has too many cells to protect its small groups, or only rare values with no label."
        section.find(Urgency.NOTE, f"The table by {listing(table.by)} is left out", detail)


def _key_figures(tables: Tables) -> About:
    mean, sd = (tables[table] for table in tables.overall)
    entries = [
        figure(name, sheet.numbers("estimate")[0], sheet.numbers("se")[0], sheet.asked["places"])
        for name, sheet in ((f"Mean of {tables.subject.score}", mean.sheet), ("Standard deviation", sd.sheet))
    ]
    students, represented = mean.sheet.numbers("n")[0], mean.sheet.numbers("weighted_n")[0]
    under = f"weighted, about {number(represented, 0)}" if np.isfinite(represented) else ""
    return About(mean.population, Facts([*entries, ("Students", number(students, 0), under)]))


def _figures(tables: Tables) -> Iterator[Block]:
    """Where the study gives jurisdictions' means for some students only, those of all students follow them, folded."""
    subject, stated = tables.subject, set(map(key_of, tables.stated))
    narrowed = [tables.by_place] if tables.by_place and tables.by_place.where else []
    of_all = subject.table(by=subject.places)
    usual = [each for table in tables.usual for each in ([*narrowed, table] if table == of_all else [table])]
    for table in distinct([*usual, *tables.stated]):
        if key_of(table) in map(key_of, tables.overall) or not len(tables[table].sheet):
            continue
        found = _figure(tables[table], subject.places, is_stated=key_of(table) in stated)
        if not (narrowed and table == of_all):
            yield found
        elif np.isfinite(tables[table].sheet.numbers("estimate")).any():
            yield Folded(f"Mean of {subject.score} in each jurisdiction, for all students", [found])
        else:
            yield Note("The jurisdictions' means for all students are withheld: they would reveal a small group.")


def _figure(found: Shown, places: list[str], is_stated: bool) -> About:
    sheet = found.sheet
    groups = len(set(sheet.names(sheet.variables)))
    most = min(MOST_ROWS, _MOST_POINTS * groups // len(sheet))
    sheet, is_by_place = sheet.first(most), list(map(folded, sheet.variables)) == list(map(folded, places))
    if is_by_place and len(sheet) == groups > _MOST_IN_ONE_CHART:
        sheet = sheet.take(np.argsort(-sheet.numbers("estimate"), kind="stable").tolist())
    command = "export STUDY estimates" if is_stated else "estimate"
    cut = f"These are the first {most} of {groups:,} groups. `groupscore {command}` has all."
    return figure_of(sheet, found.population, cut if most < groups else "")


def _every_score(subject: Subject, means: list[Shown]) -> About:
    sheets = [each.sheet for each in means]
    columns = {name: [sheet.columns[name][0] for sheet in sheets] for name in sheets[0].columns if name != "term"}
    asked = {"confidence": sheets[0].confidence, "places": max(sheet.asked["places"] for sheet in sheets)}
    chart = chart_of({"score": [sheet.asked["score"] for sheet in sheets]} | columns, asked)
    chart = replace(chart, title="Mean of each score", rows=[[replace(chart.panels[0], label="Mean")]])
    everyone = population(subject)
    is_whole = all(each.population == everyone for each in means)
    return About(everyone if is_whole else f"{everyone} who have the score", chart)


def _flags(sheet: Sheet) -> list[str]:
    return [part for flag in sheet.texts("flag") for part in flag.split("; ")]


def _judge(tables: Tables, section: Section) -> None:
    flags = [flag for table in tables.stated for flag in _flags(tables[table].sheet)]
    if tables.stated:
        section.checked.append("the flags of the study's tables")
    lacking = (flag.removeprefix(_UNCONDITIONED) for flag in flags if flag.startswith(_UNCONDITIONED))
    if absent := listing(sorted({name for names in lacking for name in names.split(", ")})):
        detail = f"Differences by {absent} will be too small. Add to `conditioning.main`, and run again."
        section.find(Urgency.REVIEW, "A table is by a variable that the conditioning model lacks", detail)
    if biased := sum(flag.startswith(BIASED) for flag in flags):
        own = [each for each in tables.stated if any(flag.startswith(BIASED) for flag in _flags(tables[each].sheet))]
        summary = f"The conditioning model biases {counted(biased, 'estimate')}"
        section.find(Urgency.REVIEW, summary, _remedy_for_bias(tables.subject, own))
    if errorless := [flag for flag in flags if flag.startswith("no standard error")]:
        reasons = listing(dict.fromkeys(flag.partition(": ")[2] for flag in errorless), most=3)
        section.find(
            Urgency.REVIEW, f"No standard error for {counted(len(errorless), 'estimate')}", f"Because {reasons}."
        )
    if hidden := sum(flag.startswith("suppressed") for flag in flags):
        section.find(Urgency.NOTE, f"{counted(hidden, 'estimate is', 'estimates are')} suppressed")


def _remedy_for_bias(subject: Subject, biased: list[Table]) -> str:
    """Names only the terms that the model lacks."""

    def factors(term: str) -> frozenset[str]:
        return frozenset(folded(each.strip().removeprefix("C(").removesuffix(")")) for each in term.split(":"))

    has, by = set(map(factors, subject.settings.conditioning.main)), subject.run.stages["condition"].details["by"]
    terms = []
    for table in biased:
        named = (name for text in [*table.by, *table.where] for name in subject.published.parsed(text).names)
        names = [name for name in dict.fromkeys(named) if folded(name) != folded(by or "")]
        terms += [term for term in (*names, ":".join(names)) if term and factors(term) not in has]
    if terms:
        return f"Add {listing(dict.fromkeys(terms))} to `conditioning.main`, and run again."
    return (
        "The model has these tables' variables already, but not in the form that they take there. Make the groups a "
        "variable of categories in `conditioning.main`, or estimate them with `groupscore estimate --method direct`."
    )
