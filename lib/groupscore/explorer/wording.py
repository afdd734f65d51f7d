"""An answer's numbers, title and footnotes in words."""

from __future__ import annotations

import math

from groupscore.charts.wording import method_in_words, number, p_value
from groupscore.explorer.answers import Answer
from groupscore.explorer.flags import in_words
from groupscore.explorer.levels import within_sentence
from groupscore.explorer.protected import Row
from groupscore.explorer.view import STATISTICS
from groupscore.tabulation.measures import Percentages
from groupscore.tabulation.withholding import minimums

VERDICTS = {
    "higher": "Higher",
    "lower": "Lower",
    "same": "Not different",
    "untested": "Not tested",
    "withheld": "Withheld",
}
SIGNS = {"higher": "▲", "lower": "▼", "same": "•", "untested": "?", "withheld": "‡"}


class Wording:
    def __init__(self, answer: Answer) -> None:
        self._answer, rows = answer, [*answer.rows, *answer.points]
        rules = [answer.catalogue.published[cycle].settings.reporting for cycle in answer.cycles]
        self.confidence, self._rules = rules[-1].confidence, rules[-1]
        self.level = f"{100 * self.confidence:g}%"
        self.is_percentage = issubclass(answer.view.measure, Percentages)
        self.decimals, self.method = answer.places, method_in_words(answer.variance)
        flags = dict.fromkeys(row.values["flag"] for row in rows if not row.withheld)
        self._notes = {flag: in_words(flag, answer.catalogue.variables) for flag in flags}
        notes = dict.fromkeys(self._notes.values())
        self.has_average = any("members" in row.values for row in rows)
        self.any_withheld = any(row.withheld for row in rows)
        # A flag that every row has needs no marks.
        self.remark = next(iter(notes)) if len(notes) == 1 else ""
        self.footnotes = [note for note in notes if note not in ("", self.remark)]

    @property
    def title(self) -> str:
        subject, measure = self._answer.subject, self._measure
        opening = {"gap": "Gap", "trend": "Trend in the gap" if subject else "Trend"}.get(self._answer.view.tab)
        if subject and self._answer.axis:
            opening = f"{opening} by {within_sentence(self._answer.catalogue.title(self._answer.names[-1]))}"
        return f"{', '.join(filter(None, [opening, subject]))}: {within_sentence(measure)}" if opening else measure

    @property
    def _measure(self) -> str:
        view, rows = self._answer.view, self._answer.rows
        term = rows[0].term.label if len({row.term for row in rows}) == 1 and view.tab != "table" else ""
        if view.shares:
            variable = within_sentence(self._answer.catalogue.title(view.by[-1]))
            return f"Percentage of students, {variable}: {term}" if term else f"Percentage of students by {variable}"
        measure = STATISTICS[view.statistic]
        if term and view.statistic == "levels":
            measure = (
                f"Percent {within_sentence(term)}" if term.startswith(("Below ", "At or ")) else f"Percent at {term}"
            )
        elif term and view.statistic == "percentile":
            measure = term
        return f"{measure}, {view.score.replace('_', ' ')}"

    @property
    def subtitle(self) -> str:
        answer, varying, fixed = self._answer, [], []
        cells = [row.cell for row in answer.points or answer.rows]
        for axis, name in enumerate(answer.names):
            levels = list(dict.fromkeys(cell[axis] for cell in cells))
            if name and (len(levels) > 1 or (axis and axis == answer.axis)):
                varying.append(within_sentence(answer.catalogue.title(name)))
            elif name and levels:
                fixed.append(f"{answer.catalogue.title(name)}: {levels[0].label}" if axis else levels[0].label)
        by = f"By {' and '.join(filter(None, [', '.join(varying[:-1]), *varying[-1:]]))}" if varying else ""
        population = answer.view.students(answer.catalogue).label if answer.view.population else ""
        return " · ".join(filter(None, [population, by, *fixed, ", ".join(answer.cycles)]))

    @property
    def minimums(self) -> str:
        return " or ".join(minimums(self._rules))

    def number(self, value: float | None, places: int | None = None, sign: bool = False) -> str:
        if value is None or not math.isfinite(value):
            return "\N{EN DASH}"
        text = number(value, self.decimals if places is None else places)
        return f"+{text}" if sign and value > 0 and text.strip("0.") else text

    def of(self, row: Row, name: str, places: int | None = None) -> str:
        return self.number(row.number(name), self.decimals + 1 if name.startswith("se") else places)

    def with_error(self, row: Row, sign: bool = False) -> str:
        """As in +12 (1.4), and then the number of its footnote."""
        return f"{self.number(row.number('estimate'), sign=sign)} ({self.of(row, 'se')}){self.mark(row)}"

    def interval(self, row: Row) -> str:
        return f"{self.of(row, 'ci_low')} to {self.of(row, 'ci_high')}"

    def ranks(self, row: Row) -> str:
        best, worst = (row.number(name) for name in ("rank_best", "rank_worst"))
        return self.number(best, 0) if best == worst else f"{best} to {worst}"

    def p(self, row: Row) -> str:
        return p_value(row.number("p")) or "\N{EN DASH}"

    def verdict(self, row: Row, sign: int = 1) -> str:
        p, estimate = row.number("p"), row.number("estimate")
        if p is None or estimate is None:
            return "withheld" if row.withheld else "untested"
        if p >= 1 - self.confidence:
            return "same"
        return "higher" if sign * row.values["sign"] > 0 else "lower"

    def verdicts(self, rows: list[Row]) -> set[str]:
        return set(map(self.verdict, rows))

    def mark(self, row: Row) -> str:
        note = self._notes.get(row.values["flag"], "")
        return str(self.footnotes.index(note) + 1) if note in self.footnotes else ""
