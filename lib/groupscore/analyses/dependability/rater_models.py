"""`raters --method facets` and `hierarchical`: a model of each group's ratings, and its persons' measures."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from groupscore.analyses.dependability.groups import Row
from groupscore.analyses.dependability.rater_layout import Layout, RatedBatch, layout_sums
from groupscore.analyses.dependability.ratings import RatingReader, read_ratings, without_few
from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints, group_sums, run_starts
from groupscore.common.batches import Batches, Sums
from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.data.cells import Cells
from groupscore.data.published import Published
from groupscore.data.source import Source
from groupscore.data.student_rows import identified, naming_columns
from groupscore.data.students import Students
from groupscore.engine.tables import joined, values_of
from groupscore.models import fitting
from groupscore.models.fitting import Estimates, Fit
from groupscore.models.raters import RatedPersons, RaterLikelihood, RaterModel, nodes_for
from groupscore.models.sandwich import Weights
from groupscore.results.inference import with_adjusted_p
from groupscore.results.result import Result
from groupscore.survey.intervals import two_sided_p
from groupscore.survey.variance import Replicated, Replication, summarise

if TYPE_CHECKING:
    from groupscore.analyses.dependability.raters import RatersRequest

log = logging.getLogger(__name__)

MOST_LISTED = 2_000_000
_RATINGS_IN_A_BLOCK = 4_000
_USUAL_SD = 2.0
_FITTING = (0.5, 1.5)
_SD_OF_LOGISTIC = np.pi / np.sqrt(3)
_REMEDY = (
    "Check that no rater gives only the lowest or the highest score, and that the tasks share raters. Leave such "
    "raters or tasks out with `where`."
)

Key = tuple[str, int]
"""A term, and the place of its item or judge, or -1."""


def modelled(source: Source, request: RatersRequest) -> Result:
    lists_persons = request.show == "students"
    naming = naming_columns(source) if lists_persons and isinstance(source, Published) else []
    # First, so that tasks which are numbered are read as categories.
    tasks = Cells.checked(source.categories(request.task, "in --task"), request.task, "in --task")
    panel, students, groups, reader = read_ratings(source, request, naming)
    who = _who(source, reader) if lists_persons else {}
    batches = students.expand(partial(_blocks, reader, tasks, list(who.values()))).keep()
    found, census = batches.sum(partial(layout_sums, panel.size)), groups.census
    if lists_persons:
        persons = sum(each["persons"] for each in found.values())
        limits.require_within(persons, MOST_LISTED, "persons to list", "Choose some with `where`.")
    rows, measures = list[tuple[int, Row]](), list[pa.Table]()
    for cell, group in zip(census.cells.tolist(), census.groups.names(census.cells), strict=True):
        name = f"{source.name} ({group})" if request.by else source.name
        layout = Layout.of(found[cell], panel, tasks, name, request.steps == "rating-scale")
        own = batches.expand(partial(_of_cell, cell))
        numbered = own.map(layout.numbered).keep()
        model, fit = _fitted(layout, numbered, request, name)
        if lists_persons:
            measures += own.map(partial(_measures, layout, model.at(fit.point))).stream()
        else:
            rows += [(cell, row) for row in _rows(layout, model, fit, numbered, source.design)]
    if lists_persons:
        table = joined(measures).sort_by([(name, "ascending") for name in ("cell", "file", "row")])
        columns: dict[str, Any] = {
            name: list(map(plain_number, table[stored].to_pylist())) for name, stored in who.items()
        }
        columns |= {name: values_of(table[name]) for name in ("measure", "se", "ratings")}
        return census.reported(Result.of(columns, keys=who, counts=["ratings"]), values_of(table["cell"]))
    result = without_few(groups.table(rows, source.design.describe_linearised(), keys=["rater"]), source)
    return with_adjusted_p(result, *(f"{name}_label" for name in census.groups.spelt), "term")


def _who(source: Source, reader: RatingReader) -> dict[str, str]:
    """The columns that name a person, with where each is stored."""
    if reader.person.variable:
        return {reader.person.name: reader.person.column}
    return {name: each.stored for name, each in identified(source, {}).items()}


def _blocks(reader: RatingReader, tasks: Cells, who: list[str], students: Students) -> Iterator[RatedBatch]:
    """Small enough for arrays of ratings by categories by nodes."""
    for cell, piece in reader.pieces(students):
        ratings, row = reader.ratings(piece)
        order, item = np.lexsort([ratings.response, ratings.person]), tasks.numbers(piece.table)[row]
        starts = run_starts(ratings.person[order])
        for own in np.split(order, starts[run_starts(starts // _RATINGS_IN_A_BLOCK)][1:]):
            person, answer = (_renumbered(each[own]) for each in (ratings.person, ratings.response))
            first = own[run_starts(person)]
            weights = _weights(ratings.weights[ratings.person[first]], reader.design, int(piece.sample[0]))
            top_row = np.minimum.reduceat(row[own], run_starts(person))
            named = piece.table.select(list(dict.fromkeys([*who, "file", "row"]))).take(top_row) if who else None
            yield RatedBatch(cell, person, answer, item[own], ratings.rater[own], ratings.score[own], weights, named)


def _renumbered(runs: Ints) -> Ints:
    return np.cumsum(np.diff(runs, prepend=runs[0]) != 0)


def _weights(weights: Floats, design: Replication, sample: int) -> Weights:
    if not design.count:
        return Weights(weights[:, 0])
    shifts = (weights[:, 1:] - weights[:, :1]) * design.deviation_scale(np.array([sample]))
    return Weights(weights[:, 0], shifts=shifts)


def _of_cell(cell: int, batch: RatedBatch) -> list[RatedBatch]:
    return [batch] if batch.cell == cell else []


def _fitted(
    layout: Layout, batches: Batches[RatedPersons], request: RatersRequest, name: str
) -> tuple[RaterModel, Fit]:
    hierarchical = request.method == "hierarchical"
    if hierarchical and not layout.is_rescored:
        raise InputError(
            f"No answer in {name} has two ratings, so a rater's errors cannot be told from a student's. Use --method "
            "facets."
        )
    if layout.is_rescored and not hierarchical:
        log.warning(
            "Facets take two ratings of one answer for two pieces of evidence, which overstates the reliability and "
            "the precision of students' measures in %s. --method hierarchical does not.",
            name,
        )
    # One ideal score for each person says nothing of how far persons differ.
    free_sd = not hierarchical or layout.most_answers > 1
    if request.show == "students" and not free_sd:
        raise InputError(
            f"Each person in {name} has one answer, which gives the hierarchical model no scale of ability. Name the "
            "tasks or criteria with --task, or use --method facets."
        )
    nodes = partial(
        nodes_for, most_ratings=layout.most_answers if hierarchical else layout.most_ratings, top=layout.top.max()
    )
    shared_steps = request.steps == "rating-scale"
    model = RaterModel(
        layout.item_names,
        layout.top,
        layout.judge_names,
        hierarchical,
        shared_steps,
        free_sd,
        nodes(_USUAL_SD),
        layout.persons,
    )
    optimum = fitting.search(model, batches)
    if (sd := model.values(optimum.point).sd) > _USUAL_SD:
        model = replace(model, nodes=nodes(sd))
        optimum = fitting.search(model, batches, optimum.point)
    what = f"the {request.method} model of {name}"
    fitting.require_converged(optimum, model.parameters, what, _REMEDY)
    fit = fitting.with_errors(model, batches, optimum).require_identified(what, _REMEDY)
    return model, replace(fit, log_likelihood=fit.log_likelihood - model.at(fit.point).log_prior)


def _measures(layout: Layout, likelihood: RaterLikelihood, batch: RatedBatch) -> pa.Table:
    measure, se = likelihood.measures(layout.numbered(batch))
    added = {"measure": measure, "se": se, "ratings": np.bincount(batch.person), "cell": np.full(len(se), batch.cell)}
    return pa.table(batch.who.to_pydict() | added)


@dataclass(frozen=True)
class _Terms:
    """Everything that is reported, as a function of the point."""

    layout: Layout
    model: RaterModel

    def __call__(self, point: Floats) -> dict[Key, float]:
        model, values, found = self.model, self.model.values(point), dict[Key, float]()
        unit = self.layout.unit if model.hierarchical else 1.0
        for judge, severity in enumerate(values.severity):
            found["severity", judge] = unit * severity
            if self.layout.follows[judge]:
                # Drift is a change in scores, so it is minus the change in severity.
                found["drift", judge] = unit * (values.severity[judge - 1] - severity)
            if model.hierarchical:
                found["variability", judge] = unit * _SD_OF_LOGISTIC * np.exp(values.log_noise[judge])
        own_steps = [steps[:top] for steps, top in zip(values.steps, model.top, strict=True)]
        for item, steps in enumerate(own_steps):
            found["difficulty", item] = steps.mean()
            if len(steps) > 1 and (not model.shared_steps or item == len(own_steps) - 1):
                owner = -1 if model.shared_steps else item
                found |= {(f"step{step}", owner): value for step, value in enumerate(steps - steps.mean(), 1)}
        if model.free_sd:
            found["sd", -1] = values.sd
        return found


def _rows(
    layout: Layout, model: RaterModel, fit: Fit, batches: Batches[RatedPersons], design: Replication
) -> Iterator[Row]:
    terms, sums = _Terms(layout, model), batches.sum(partial(_fit_sums, model.at(fit.point)))
    estimates = fit.estimates.derive(lambda point: np.array(list(terms(point).values())))
    se = np.where(estimates.se > 0, estimates.se, np.nan)
    df = np.where(np.isnan(se), np.nan, _df(estimates, fit, design))
    p, everyone = two_sided_p(estimates.values, se, df), {"rater": None, "cycle": None, "item": None}
    rows = []
    for place, (term, owner) in enumerate(terms(fit.point)):
        row: Row = everyone | {"term": term, "estimate": estimates.values[place], "se": se[place], "df": df[place]}
        row |= {"p": p[place] if term in ("severity", "drift") else np.nan}
        row |= {} if model.hierarchical else {"infit": np.nan, "outfit": np.nan}
        row |= {"n": fit.students, "flag": ""}
        if term in ("severity", "drift", "variability"):
            row |= {"rater": layout.raters[owner], "cycle": layout.cycles[owner]}
            row["n"] = int(layout.judge_persons[owner - (term == "drift") : owner + 1].min())
        elif owner >= 0:
            row |= {"item": layout.item_names[owner], "n": int(layout.item_persons[owner])}
        if term in sums:
            weight, squares, variance, ratio = sums[term][owner]
            row |= {"infit": squares / variance, "outfit": ratio / weight}
            row["flag"] = _misfit(row["infit"], row["outfit"])
        rows.append(row)
    whole = {"log_likelihood": fit.log_likelihood, "aic": fit.criteria["aic"] - 2 * (not model.free_sd)}
    if model.free_sd:
        whole = {"reliability": sums["between"] / (sums["between"] + sums["within"])} | whole
    blank = dict.fromkeys(rows[0], np.nan) | everyone | {"n": fit.students, "flag": ""}
    rows += [blank | {"term": term, "estimate": value} for term, value in whole.items()]
    for row in rows:
        yield {name: value for name, value in row.items() if name != "cycle" or any(layout.cycles)}


def _misfit(*mean_squares: float) -> str:
    if max(mean_squares) > _FITTING[1]:
        return f"erratic: a mean square is above {_FITTING[1]}"
    return f"too predictable: a mean square is below {_FITTING[0]}" if min(mean_squares) < _FITTING[0] else ""


def _df(estimates: Estimates, fit: Fit, design: Replication) -> Any:
    if not design.count:
        return max(fit.students - len(fit.point), 1.0)
    first = np.zeros(1, int)
    replicated = Replicated(estimates.values[None, :, None], first, first, estimates.deviations[None, :, None])
    return summarise(replicated, design, np.array([fit.students])).df[0]


def _fit_sums(likelihood: RaterLikelihood, batch: RatedPersons) -> Sums:
    """The two parts of theta's variance; and for facets, the sums behind the mean squares of judges and items."""
    model, weight, (mean, sd) = likelihood.model, batch.weights.weight, likelihood.measures(batch)
    sums: Sums = {"between": weight @ mean**2, "within": weight @ sd**2}
    if not model.hierarchical:
        parts = np.c_[np.ones(len(batch.item)), likelihood.residuals(batch)]
        sums["severity"] = group_sums(batch.judge, len(model.judges), parts, weight[batch.person])
        sums["difficulty"] = group_sums(batch.item, len(model.items), parts, weight[batch.person])
    return sums
