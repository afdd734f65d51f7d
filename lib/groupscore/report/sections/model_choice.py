"""What the population models chose, and how far that moves the results from those of the plain normal model."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial

from groupscore.charts.sheet import text_of
from groupscore.charts.wording import number
from groupscore.data.model_choices import choices, clear_spreads
from groupscore.population.against_normal import Distribution
from groupscore.report.parts import Listing, Section, Urgency, bounded, counted
from groupscore.report.subject import Row, Subject
from groupscore.report.withholding import shown_tables
from groupscore.study.scale_table import ScaleTable

_MOST_VARIABLES, _MOST_LEVELS = 3, 6
_LARGE_MOVE = 0.1
_FIGURES = ("Mean", "SD", "P10", "P90")


def add_model_choice(subject: Subject, section: Section, fitted: list[Row], by: str | None) -> None:
    scores = ScaleTable.stored(subject.run.stages["condition"].details["scales"]).scores
    score = subject.score if subject.score and subject.score in scores else scores[-1]
    groups = _reportable(subject, score, fitted, by)
    shown = [row for row in fitted if (row["model"], "") in groups]
    names = [subject.label(by, row["model"]) if by else "All students" for row in shown]
    words = [choices(row, partial(_named, subject, groups, row["model"])) for row in shown]
    note = "Spreads are those of students who are otherwise alike. `groupscore export STUDY effects` has them all."
    if len(shown) < len(fitted):
        note += f" The reporting rules withhold {counted(len(fitted) - len(shown), 'model')}."
    if by:
        rows = [[name, " ".join(own)] for name, own in zip(names, words, strict=True)]
        section.add(bounded(Listing("What each model chose", [by, "Its choices"], rows, note, words=(0, 1))))
    elif shown:
        section.add(Listing("What the model chose", ["Its choices"], [[each] for each in words[0]], note))
    compared = {
        name: Distribution.pair(row["against_normal"], scores.index(score))
        for name, row in zip(names, shown, strict=True)
        if row.get("against_normal")
        and not math.isnan(Distribution.pair(row["against_normal"], scores.index(score))[0].mean)
    }
    if compared:
        _add_moves(subject, section, score, compared, by)


def _reportable(subject: Subject, score: str, fitted: list[Row], by: str | None) -> set[tuple[str, str]]:
    """Each model with "" if its mean may be shown, and with each predictor 'variable=code' whose mean may be."""
    known = subject.published.ingested.variables
    spreads = [each.variable.partition("=") for row in fitted for each in clear_spreads(row)]
    mentioned = Counter(name for name, is_group, _ in spreads if is_group and name in known and name != by)
    own = [None, *(name for name, _ in mentioned.most_common(_MOST_VARIABLES))]
    requests = [subject.table(score=score, by=[each for each in (by, name) if each]) for name in own]
    codes = {(each.name, text_of(code)): str(code) for each in known for code in each.levels or []}
    found = set()
    for name, request, table in zip(own, requests, shown_tables(subject, requests), strict=True):
        for cell in table.named - table.secret:
            code = {each: codes.get((each, text), text) for each, text in zip(request.by, cell, strict=True)}
            found.add((code[by] if by else "all", f"{name}={code[name]}" if name else ""))
    return found


def _named(subject: Subject, groups: set[tuple[str, str]], model: str, predictor: str) -> str | None:
    """A group is named only if its own results may be shown."""
    name, is_group, code = predictor.partition("=")
    if not is_group:
        return predictor
    label = subject.label(name, code).removeprefix(f"{name} ")
    return f"{name}={label}" if (model, predictor) in groups else None


def _add_moves(
    subject: Subject, section: Section, score: str, compared: dict[str, list[Distribution]], by: str | None
) -> None:
    levels = subject.settings.cuts_of(score)
    cuts = dict(list(levels.items())[:_MOST_LEVELS])
    places = max(subject.published.rounding(score, "mean").places, 0) + 1
    rows, largest = [], (-math.inf, "", "")
    for name, (learnt, normal) in compared.items():
        moves = [learnt.mean - normal.mean, learnt.sd - normal.sd]
        moves += [learnt.percentile(percent) - normal.percentile(percent) for percent in (10, 90)]
        shares = [learnt.percent_above(cut) - normal.percent_above(cut) for cut in cuts.values()]
        rows.append([name, *(number(each, places) for each in moves), *(number(each, 1) for each in shares)])
        largest = max(
            largest, *((abs(move) / normal.sd, what, name) for move, what in zip(moves, _FIGURES, strict=True))
        )
    size, what, name = largest
    furthest = f"The largest move is {size:.2f} SD ({what}{f', {name}' if by else ''})."
    note = (
        f"Results of {score} less those under a normal residual with one SD and the same predictors, in score points"
        f"{', and for levels in percentage points' if cuts else ''}. {furthest}"
    )
    heads = [by or "", *_FIGURES, *(f"At or above {level}" for level in cuts)]
    section.add(bounded(Listing("How far the learnt shape moves the results", heads, rows, note)))
    if size >= _LARGE_MOVE:
        advice = (
            "To compare with results that were made elsewhere with the normal model, set `conditioning.shape: normal`."
        )
        section.find(Urgency.NOTE, "The learnt shape moves a headline result", f"{furthest} {advice}")
