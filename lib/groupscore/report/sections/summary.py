"""The first page: the result, the change since last time, and the largest gaps. Its numbers are the later sections'."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np

from groupscore.charts.sheet import Sheet
from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.report.parts import About, Block, Facts, Heading, Note, Section, counted, figure, points
from groupscore.report.populations import conditions
from groupscore.report.sections.gaps import Gaps
from groupscore.report.sections.largest_gaps import largest_gaps
from groupscore.report.sections.results import ROUNDED
from groupscore.report.tables import Tables
from groupscore.report.withholding import Shown
from groupscore.study.scale_table import ScaleTable

_AT_OR_ABOVE, _MOST_LEVELS, _MOST_SCORES, _MOST_PLACES = "At or above ", 3, 4, 5


@dataclass(frozen=True)
class Change:
    """Since the cycle or wave before: the row of all students, and the jurisdictions' rows, with their populations.

    Where there is neither, `absent` says why.
    """

    since: str = ""
    overall: tuple[Sheet, str] | None = None
    in_places: tuple[Sheet, str] | None = None
    absent: str = ""


NO_EARLIER_CYCLE = Change(absent="The study has one cycle, so there is no change to give.")


def summary(tables: Tables, gaps: list[Gaps], change: Change) -> Section:
    section, subject = Section("summary", "Summary"), tables.subject
    if not subject.score:
        section.add("The run has no score, so there is no result, change or gap to sum up.")
        return section
    section.add(Heading("The result"), *_result(tables))
    section.add(
        Heading(f"The change since {change.since}" if change.since else "The change"),
        *_change(change, subject.score, subject.published.nouns),
    )
    section.add(Heading("The largest gaps"), *largest_gaps(tables, gaps), Note(ROUNDED))
    return section


def _result(tables: Tables) -> Iterator[Block]:
    subject = tables.subject
    if tables.overall and len((mean := tables[tables.overall[0]]).sheet):
        yield from _overall(tables, mean)
    ranged = [*filter(None, [tables.by_place]), *(tables.each_score[1:] if subject.apart else [])]
    ranges = [each for table in ranged if (each := _Range.of(tables[table]))]
    if ranges and subject.apart:
        first, *ranges = ranges
        yield About(first.means.population, first.facts(subject.plural))
    for whom, own in groupby(ranges, lambda each: each.means.population):
        yield About(whom, " ".join(each.sentence(subject.plural) for each in own))
    if chosen := conditions(subject, subject.settings.students.where):
        yield Note(f"“All students” are those of the study, which keeps the students with {chosen}.")


def _overall(tables: Tables, mean: Shown) -> Iterator[Block]:
    entries, sentences = [_figure(f"Mean of {tables.subject.score}", mean.sheet, 0)], []
    if tables.levels:
        levels = tables[tables.levels].sheet
        levels = levels.only([term.startswith(_AT_OR_ABOVE) for term in levels.texts("term")])
        shares = [_figure(term, levels, row, "%") for row, term in enumerate(levels.texts("term"))]
        if len(shares) <= _MOST_LEVELS:
            entries += shares
        else:
            each = (f"{name.removeprefix(_AT_OR_ABOVE)}, {share}" for name, share, _ in shares)
            sentences.append(f"The shares at or above each level are: {'; '.join(each)}.")
    yield About(mean.population, Facts([*entries, ("Students assessed", _students(mean.sheet), "")]))
    if others := _other_means(tables):
        sentences.append(f"The other scores' means, with their standard errors, are {others}.")
    if sentences:
        yield " ".join(sentences)


def _figure(name: str, sheet: Sheet, row: int, unit: str = "") -> tuple[str, str, str]:
    return figure(name, sheet.numbers("estimate")[row], sheet.numbers("se")[row], sheet.asked["places"], unit)


def _students(sheet: Sheet) -> str:
    return number(sheet.numbers("n")[0], 0) or "withheld"


def _other_means(tables: Tables) -> str:
    """A composite speaks for its subscales, and the last wave for the others. One subject does not for the rest."""
    subject, drawn = tables.subject, tables.subject.run.stages.get("condition")
    if subject.settings.waves or (drawn and subject.score in ScaleTable.stored(drawn.details["scales"]).composites):
        return ""
    sheets = [tables[table].sheet for table in tables.each_score if table.score != subject.score]
    texts = {sheet.asked["score"]: sheet.series("", [""]).texts[0] for sheet in sheets if len(sheet)}
    return listing((f"{score} {text}" for score, text in texts.items() if text), _MOST_SCORES)


@dataclass(frozen=True)
class _Range:
    """The jurisdictions' means, and the rows of those that are `known`."""

    means: Shown
    known: Sheet

    @classmethod
    def of(cls, means: Shown) -> _Range | None:
        known = means.sheet.only(np.isfinite(means.sheet.numbers("estimate")).tolist())
        return cls(means, known) if len(known) else None

    @property
    def count(self) -> str:
        every = len(self.means.sheet)
        return f"{every:,}" if len(self.known) == every else f"{len(self.known):,} of {every:,}"

    def ends(self) -> list[tuple[int, str]]:
        """The row of the lowest and of the highest, with the names of all that tie there."""
        values, names = self.known.numbers("estimate"), self.known.names(self.known.variables)
        return [
            (int(row), listing(compress(names, values == values[row]), 2)) for row in (values.argmin(), values.argmax())
        ]

    def facts(self, plural: str) -> Facts:
        (lowest, low), (highest, high), score = *self.ends(), self.known.asked["score"]
        return Facts(
            [
                _figure(f"Highest mean of {score}: {high}", self.known, highest),
                _figure(f"Lowest mean of {score}: {low}", self.known, lowest),
                (plural.capitalize(), self.count, "with no overall result"),
            ]
        )

    def sentence(self, plural: str) -> str:
        values, asked = self.known.numbers("estimate"), self.known.asked
        low, high = (f"{number(values[row], asked['places'])} ({names})" for row, names in self.ends())
        return f"In {self.count} {plural}, the mean of {asked['score']} runs from {low} to {high}."


def _change(change: Change, score: str, nouns: tuple[str, str]) -> Iterator[Block]:
    if change.overall:
        sheet, population = change.overall
        yield About(population, _overall_change(sheet, score))
    if change.in_places:
        sheet, population = change.in_places
        yield About(population, _changes_in_places(sheet, score, nouns))
    if change.absent:
        yield change.absent


def _overall_change(sheet: Sheet, score: str) -> str:
    size, se, before, after = (sheet.numbers(name)[0] for name in ("estimate", "se", "estimate_b", "estimate_a"))
    places, flags = sheet.asked["places"], sheet.texts("flag")[0]
    if np.isnan(size):
        return f"The change cannot be given: {flags}."
    ends = f", from {number(before, places)} to {number(after, places)}" if np.isfinite(before) else ""
    error = f" (standard error {number(se, places + 1)})" if se > 0 else ""
    if size and (sheet.significant()[0] or se == 0):
        words = f"The mean of {score} {'rose' if size > 0 else 'fell'} by {points(abs(size), places)}{error}{ends}."
        words += " That is statistically significant." if sheet.tests() else ""
    else:
        words = f"The mean of {score} moved by {points(size, places)}{error}{ends}."
        if sheet.tests():
            verdict = (
                "significant, though lost in rounding" if sheet.significant()[0] else "not statistically significant"
            )
            words += f" That is {verdict}."
    return f"{words} Flags: {flags}." if flags else words


def _changes_in_places(sheet: Sheet, score: str, nouns: tuple[str, str]) -> str:
    names, size = np.array(sheet.names(sheet.variables)), sheet.numbers("estimate")
    is_exact = sheet.numbers("se") == 0
    is_known = np.isfinite(sheet.numbers("p")) | is_exact
    is_clear = (sheet.significant() | is_exact) & (size != 0)
    parts = []
    for verb, marked in (("rose", is_clear & (size > 0)), ("fell", is_clear & (size < 0))):
        largest_first = names[marked][np.argsort(-np.abs(size[marked]), kind="stable")]
        parts.append(
            f"{verb} in {marked.sum()} ({listing(largest_first, _MOST_PLACES)})" if marked.any() else f"{verb} in none"
        )
    words = (
        f"Of {counted(int(is_known.sum()), *nouns)}, the mean of {score} {parts[0]}, {parts[1]}, "
        f"and did not clearly change in {(is_known & ~is_clear).sum() or 'none'}."
    )
    return words if is_known.all() else f"{words} No change can be given for {(~is_known).sum()} more."
