"""An answer as a file, with the columns that the commands give, and then those that say where it came from."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from groupscore.charts.wording import method_in_words
from groupscore.explorer.answers import Answer
from groupscore.explorer.levels import Level
from groupscore.explorer.protected import ESTIMATES
from groupscore.explorer.tiles import tiles
from groupscore.files.writers.choice import write_table
from groupscore.files.writers.labelled import Labelled
from groupscore.results.result import Result
from groupscore.tabulation.members import RANKS

MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_DIFFERENCES = (
    *("estimate", "se", "df", "p", "ci_low", "ci_high"),
    *("estimate_a", "se_a", "n_a", "estimate_b", "se_b", "n_b", "p_unadjusted"),
)


def as_result(answer: Answer) -> Result:
    """A total has an empty code."""
    rows, view, catalogue = answer.rows, answer.view, answer.catalogue
    columns: dict[str, Any] = {"score": [view.score] * len(rows), "statistic": [view.statistic] * len(rows)}
    columns["term"] = ["percent" if view.shares else row.term.key for row in rows]
    if view.tab not in ("chart", "table"):
        columns = _codes_and_labels("against", [row.against for row in rows]) | columns
    columns |= {name: [row.values.get(name) for row in rows] for name in _numbers(answer)}
    origin = {
        "population": view.students(catalogue).label,
        "method": f"{method_in_words(answer.variance)}; moved at random and rounded to protect students",
        "run": catalogue.run.run,
    }
    result = Result(columns | {name: [text] * len(rows) for name, text in origin.items()}, answer.variance)

    first = {"cycle": [row.cycle for row in rows]} if answer.catalogue.cycles else {}
    named = {name: [row.cell[axis] for row in rows] for axis, name in enumerate(answer.names) if name}
    if view.shares:
        named[view.by[-1]] = [row.term for row in rows]
    if view.tab == "trend" and answer.axis:
        del named[answer.names[answer.axis]]
        first["gap"] = [answer.subject] * len(rows)
    groups = {key: values for each in named.items() for key, values in _codes_and_labels(*each).items()}
    return result.with_keys(first).grouped(groups).with_keys(first)


def _numbers(answer: Answer) -> list[str]:
    tab = answer.view.tab
    names = list(ESTIMATES[:-1] if tab in ("chart", "table") else _DIFFERENCES)
    if any("members" in row.values for row in answer.rows):
        names.append("members")
    return [*names, *{"trend": ["link_error"], "map": RANKS}.get(tab, []), "flag"]


def file_name(answer: Answer, form: str) -> str:
    view, catalogue = answer.view, answer.catalogue
    is_ranking = view.tab == "map" and not tiles(catalogue.jurisdiction, catalogue.jurisdictions).grid
    tab = "ranking" if is_ranking else view.tab
    words = f"{catalogue.name} {view.score} {view.statistic} {tab} run {catalogue.run.run}"
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', words).strip('-')}.{form}"


def _codes_and_labels(name: str, levels: Sequence[Level | None]) -> dict[str, Any]:
    return {name: [each and each.code for each in levels], f"{name}_label": [each and each.label for each in levels]}


def as_file(answer: Answer, form: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{form}")
        write_table(Labelled.of_columns(as_result(answer).columns), path)
        return path.read_bytes()
