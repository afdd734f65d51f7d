"""The trend stage's changes, for those cells that both cycles show."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from groupscore.analyses.trend.changes import trend
from groupscore.analyses.trend.link_variance import added_by_links
from groupscore.common.errors import InputError
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.levels import Level, name_in_words
from groupscore.explorer.perturbation import served_difference
from groupscore.explorer.protected import WITHHELD, Row
from groupscore.explorer.refusals import Unsuitable
from groupscore.explorer.view import View
from groupscore.files.values import code_text
from groupscore.pipeline.cycles.links import TREND
from groupscore.study.cycles import Cycles
from groupscore.study.sections.results import Reporting

_KEPT = ("against", "estimate", "se", "df", "link_error", "p_unadjusted", "flag")


@dataclass(frozen=True)
class _Some(Cycles):
    def check_link_errors(self, scores: list[str]) -> None:
        """They name cycles that are left out here, and `require_links` has checked them."""


def require_links(catalogue: Catalogue, view: View, names: list[str]) -> None:
    """Refuse, before any pass, a trend whose link error is missing or mistyped."""
    if not catalogue.cycles or TREND not in catalogue.run.stages:
        raise Unsuitable("These cycles are not on one scale, so no trend can be shown.")
    for cycle, name in product(names, [catalogue.jurisdiction, *view.by]):
        levels = (variable.levels if (variable := catalogue.variable(cycle, name)) else None) or []
        if len(set(map(code_text, levels))) < len(levels):
            raise Unsuitable(
                f"Cycle {cycle} spells a value of '{catalogue.title(name)}' in two ways, so it has no trend."
            )
    cuts = [catalogue.published[name].cuts_of(view.score) for name in names]
    if view.statistic == "levels" and any(each != cuts[0] for each in cuts):
        raise Unsuitable("These cycles have different achievement levels. Choose another statistic, or other cycles.")
    # A statistic with no formula for it is taken to move with the scores.
    by_shift, _ = view.measure.link_sensitivity(np.zeros(1), [""]) or (1, None)
    shift = {view.score: np.array([[by_shift, 0]], float)}
    try:
        catalogue.cycles.check_link_errors(catalogue.scores)
        for earlier in names[:-1]:
            added_by_links(catalogue.cycles, catalogue.run.stages[TREND].details, names[-1], shift, earlier, shift)
    except InputError as error:
        raise Unsuitable(
            f"Changes in {name_in_words(view.score)} cannot be tested, because the error of linking these cycles is "
            "not known. Choose other cycles, or read each cycle's results under Table."
        ) from error


def changes(
    catalogue: Catalogue, view: View, points: list[Row], gap: tuple[Level, Level] | None
) -> tuple[list[Row], str]:
    """The latest cycle's points less each earlier cycle's, and the method in words."""
    assert catalogue.cycles
    *earlier, latest = names = list(dict.fromkeys(point.cycle for point in points))
    # The points have settled what is withheld.
    settings = {name: catalogue.cycles.settings[name].model_copy(update={"reporting": Reporting()}) for name in names}
    cycles = _Some(settings, catalogue.cycles.trend, None)
    compared = view.groups[-1] if gap else None
    groups = {side: {view.groups[-1]: [level.code]} for side, level in zip("ab", gap or (), strict=False)}
    by, shown = [name for name in view.by if name != compared], [point for point in points if not point.withheld]

    found: dict[tuple[str, ...], dict[str, Any]] = {}
    variance = ""
    for by_place in {point.cell[0].key is not None for point in shown}:
        columns = [catalogue.jurisdiction, *by] if by_place else by
        request = view.request(catalogue, columns, catalogue.independent and not by_place)
        result = trend(catalogue.lake, cycles, request, groups, latest, False)
        keys = ["against", *map(result.code_column, columns), *([] if view.shares else ["term"])]
        for row in range(result.length):
            key = tuple(code_text(result.columns[name][row]) for name in keys)
            found[key] = {name: result.columns[name][row] for name in _KEPT}
        variance = result.variance

    rows, visible = [], {(point.cycle, point.cell): point for point in shown}
    rounding = catalogue.published[latest].rounding(view.score, view.statistic)
    confidence = catalogue.published[latest].settings.reporting.confidence
    for point in (point for point in points if point.cycle == latest):
        own = [level.key for level in (*point.cell[: -1 if gap else None], point.term) if level.key is not None]
        for name in earlier:
            values: dict[str, Any] = {"flag": WITHHELD}
            if not point.withheld and (before := visible.get((name, point.cell))):
                exact = found[tuple(map(code_text, [name, *own]))]
                exact["p"] = exact.pop("p_unadjusted")
                sides = _side(point, "a") | _side(before, "b")
                values = served_difference(exact, point.move - before.move, sides, rounding, confidence)
            rows.append(Row(latest, point.cell, point.term, values, Level(name, name, name)))
    return rows, variance


def _side(point: Row, letter: str) -> dict[str, Any]:
    """A cycle's numbers are those that were served for it. A gap's students are those of its two groups."""
    students = sum(point.values.get(name, 0) for name in ("n", "n_a", "n_b"))
    return {f"{name}_{letter}": point.values[name] for name in ("estimate", "se")} | {f"n_{letter}": students}
