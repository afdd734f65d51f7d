"""The `score` command: each student's score on each subscale, with its error and the fit of the pattern."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from groupscore.analyses.items.item_models import item_model
from groupscore.analyses.items.options import ItemAnalysis, NormalPrior, Scale
from groupscore.analyses.items.reported_scores import ReportingOptions, ScoreRules, conversion
from groupscore.analyses.items.response_data import ResponseData
from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError
from groupscore.data.published import Published
from groupscore.data.published_items import PublishedItems
from groupscore.data.student_rows import Column, delivered, identified, in_file_order
from groupscore.data.study import OpenedStudy
from groupscore.files.writers.choice import format_of
from groupscore.files.writers.labelled import Labelled
from groupscore.irt.raw_scores import RawScore
from groupscore.irt.responses import Responses
from groupscore.irt.scoring import eap, posterior_mode, wle
from groupscore.quality.items.person_fit import likelihood_cumulants, person_fit
from groupscore.quality.items.posteriors import ItemModel
from groupscore.quality.items.sheets import ResponseBatch, Sheet, distinct_rows
from groupscore.results.result import Result
from groupscore.study.options import Option
from groupscore.study.scale_table import ScaleTable
from groupscore.study.unused_options import refuse_unused

_UNUSUAL = 0.01
_TABLE_OF = {"sum": "eap", "sum-wle": "wle", "tcc": "tcc"}
"""The methods that go by the raw score, and how each converts it."""
_SHRUNKEN = ("eap", "map", "sum")


class ScoreRequest(ItemAnalysis, ReportingOptions):
    """A score for each student. Group results need plausible values instead.

    Returns
    -------
    id
        The student, with any variables within which the id is unique. A file with no ids gives its `row`.
    <subscale>, <subscale>_se
        The score on the reporting scale, and its error. wle, sum-wle and tcc also give the composite.
    <subscale>_raw, <subscale>_level
        For sum-wle and tcc, the raw score. Where there are levels, the student's.
    items
        The responses that were scored.
    lz, lz_p, flag
        With `person_fit`: Snijders's statistic and its lower tail.
    <score>_mean, <score>_sd, <score>_pv1 and so on, flag
        With `students`, in place of the scores: each one's posterior and plausible values, and any reason for care.
    table, file
        With `out`, only these.

    Examples
    --------
    >>> study.score("wle", person_fit=True, where={"state": "Texas"})
    >>> study.score(students="demo/students.parquet")

    References
    ----------
    Warm's weighted likelihood. Snijders (2001) and Sinharay (2016) for person fit.
    """

    in_order, manual = ("method",), "item-analysis.md#individual-scores"

    method: Annotated[
        Literal["eap", "map", "wle", "sum", "sum-wle", "tcc"] | None,
        Option(
            "From the pattern: eap, map or wle. From the raw score: sum (its EAP), sum-wle or tcc. Default: a study's; "
            "else wle with limits, rounding or levels, and eap without."
        ),
    ] = None
    person_fit: Annotated[bool, Option("Add lz and its p.")] = False
    prior: NormalPrior = []
    scale: Scale = []
    students: Annotated[
        Any, Option("Further students, to score under the run's items and population model.", metavar="FILE")
    ] = None
    out: Annotated[Path | None, Option("Write the students to this file, a batch at a time.")] = None

    def run(self, subject: Any) -> Result:
        if self.out:
            format_of(self.out)  # refuses a wrong name before the work
        if self.students is not None:
            return self._of_late_students(subject)
        with self.opened(subject, individual=True) as data:
            method = self.method or self._usual_method(data.items.calibrated)
            if method not in _SHRUNKEN:
                refuse_unused({"prior": self.prior or None}, f"--method {method}")
            model, scales = item_model(data, by_version=True), data.scales
            if self.prior:
                means, sds = (np.full(model.means.shape, each) for each in self.prior)
                model = replace(model, means=means, sds=sds, tilts=())
            if self.scale:
                location, scale = (np.full(len(scales.subscales), each) for each in self.scale)
                scales = replace(scales, location=location, scale=scale)
            # Scores that were shrunk apart do not add up to a composite.
            names = scales.subscales if method in _SHRUNKEN else scales.scores
            run = None if self.scale else data.items.calibrated
            rules = {name: self.rules(name, run, method in _SHRUNKEN) for name in names}
            for place, name in enumerate(scales.subscales):
                own = model.items.take(model.subscale_of_item == place)
                rules[name].require_on_scale(name, own, scales.location[place], scales.scale[place])
            return delivered(
                _scores(
                    data, _Scorer(model, scales, data.score_step[model.item_of_version], rules, method, self.person_fit)
                ),
                "scores",
                self.out,
            )

    def _of_late_students(self, subject: Any) -> Result:
        from groupscore.analyses.items.late_scores import late_scores  # the pipeline is slow to import

        if not isinstance(subject, OpenedStudy):
            raise InputError("--students needs a study, whose run has the population model.")
        others = {"method": self.method, "person-fit": self.person_fit, "prior": self.prior, "scale": self.scale}
        given = {name: value for name, value in {**others, "where": self.where}.items() if value}
        refuse_unused(given | self.reporting_options, "--students")
        published = Published.of(subject, "condition")
        try:
            return delivered(late_scores(published, self.students), "scores", self.out)
        finally:
            published.engine.release()

    def _usual_method(self, run: PublishedItems | None) -> str:
        """A score that is reported, with a level, must not depend on the student's group."""
        stated = dict(run.published.settings.individual_scores) if run else {}
        is_reported = any(each is not None for each in (*stated.values(), *self.reporting_options.values()))
        return stated.get("method") or ("wle" if is_reported else "eap")


def _scores(data: ResponseData, scorer: _Scorer) -> Labelled:
    """In the order of the files."""
    own = {name: Column(f"__{place}__", kind) for place, (name, kind) in enumerate(scorer.kinds.items())}
    return in_file_order(data.batches.map(scorer), identified(data.source, own))


@dataclass(frozen=True)
class _Scorer:
    """`rules` are by the name of each score that is given."""

    model: ItemModel
    scales: ScaleTable
    score_step: Floats
    rules: dict[str, ScoreRules]
    method: str
    with_fit: bool

    @property
    def kinds(self) -> dict[str, pa.DataType]:
        kinds = {}
        for name, rules in self.rules.items():
            if self.method in ("sum-wle", "tcc") and name in self.scales.subscales:
                kinds[f"{name}_raw"] = pa.float64()
            kinds |= {name: pa.float64(), f"{name}_se": pa.float64()}
            if rules.levels:
                kinds[f"{name}_level"] = pa.string()
        kinds["items"] = pa.int64()
        return kinds | ({"lz": pa.float64(), "lz_p": pa.float64(), "flag": pa.string()} if self.with_fit else {})

    def __call__(self, batch: ResponseBatch) -> pa.Table:
        if not len(batch.form):
            return batch.table
        batch = self.model.numbered_batch(batch)
        sheets = batch.sheets() if self.with_fit or self.method in _TABLE_OF else []
        columns: dict[str, Any] = {}
        if self.method in _TABLE_OF:
            theta, se, raw = self._of_raw_scores(batch, sheets)
            columns |= {f"{name}_raw": values for name, values in zip(self.scales.subscales, raw, strict=True)}
        else:
            theta, se = self._of_patterns(batch, self.method)
        for (name, rules), offset, slope in zip(self.rules.items(), *self.scales.linear_map(), strict=False):
            used = slope != 0
            columns[name] = rules.reported(offset + slope[used] @ theta[used])
            columns[f"{name}_se"] = np.sqrt(slope[used] ** 2 @ se[used] ** 2)
            if rules.levels:
                columns[f"{name}_level"] = rules.level(columns[name])
        columns["items"] = np.diff(np.r_[0, np.cumsum(~np.isnan(batch.score))][batch.offsets])
        if self.with_fit:
            lz, p = self._fit(sheets, theta if self.method == "wle" else self._of_patterns(batch, "wle")[0])
            columns |= {"lz": lz, "lz_p": p, "flag": np.where(p < _UNUSUAL, "unusual pattern", "")}
        table = batch.table
        for place, (name, kind) in enumerate(self.kinds.items()):
            table = table.append_column(f"__{place}__", pa.array(columns[name], kind, from_pandas=True))
        return table

    def _of_patterns(self, batch: ResponseBatch, method: str) -> Floats:
        """Axes (estimate or error, subscale, student)."""
        model, population, found = self.model, self.model.population(batch.students), []
        responses = Responses.from_scores(batch.offsets, batch.item, batch.score, model.items.categories)
        for subscale, (means, sds) in enumerate(zip(model.means, model.sds, strict=True)):
            own = model.subscale_of_item == subscale
            items, given = model.items.take(own), responses.on_items(own, model.items.categories)
            first, pattern = given.patterns(population)
            prior = () if method == "wle" else (means[population[first]], sds[population[first]])
            score = {"eap": eap, "map": posterior_mode, "wle": wle}[method]
            found.append(np.array(score(items, given.take(first), *prior))[:, pattern])
        return np.stack(found, axis=1)

    def _of_raw_scores(self, batch: ResponseBatch, sheets: list[Sheet]) -> Floats:
        """From the table for just those items on which the student has a score.

        Axes are (estimate, error or raw score; subscale; student).
        """
        model, tables, is_eap = self.model, {}, self.method == "sum"
        found = np.full((3, len(model.means), len(batch.form)), np.nan)
        for sheet in (part for whole in sheets for _, part in whole.by_cell(model.grouping)):
            population, subscales = int(model.population(sheet.students)[0]), model.subscale_of_item[sheet.items]
            # The raw score of a printed table has no credit for omitting.
            points = sheet.scores * self.score_step[sheet.items] if is_eap else sheet.points
            for subscale in np.unique(subscales).tolist():
                scores = points[:, subscales == subscale]
                for answered, rows in distinct_rows(~np.isnan(scores)):
                    if not len(items := sheet.items[subscales == subscale][answered]):
                        continue
                    if (key := (population if is_eap else 0, items.tobytes())) not in tables:
                        tables[key] = self._table(items, subscale, population)
                    total, (raw, *columns) = np.nansum(scores[rows], axis=1), tables[key]
                    values = [np.interp(total, raw, column) for column in columns]
                    found[:, subscale, sheet.students.place[rows]] = *values, total
        return found

    def _table(self, items: Ints, subscale: int, population: int) -> tuple[Floats, Floats, Floats]:
        """The raw scores, their thetas and their errors."""
        model, scales = self.model, self.scales
        raw = RawScore(model.items, self.score_step).take(items)
        table = conversion(
            raw, _TABLE_OF[self.method], model.means[subscale, population], model.sds[subscale, population]
        )
        rules = self.rules[scales.subscales[subscale]]
        return table.raw, rules.thetas(table, scales.location[subscale], scales.scale[subscale]), table.se

    def _fit(self, sheets: list[Sheet], theta: Floats) -> tuple[Floats, Floats]:
        cumulants = np.zeros((3, theta.shape[1]))
        for sheet in sheets:
            subscales, place = self.model.subscale_of_item[sheet.items], sheet.students.place
            for subscale in np.unique(subscales):
                own = subscales == subscale
                items, scores = self.model.items.take(sheet.items[own]), sheet.scores[:, own]
                cumulants[:, place] += likelihood_cumulants(items, scores, theta[subscale, place])
        return person_fit(cumulants)
