"""A run's population models of one set of scales, restored from the lake."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.arrays import Bools, Ints
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError
from groupscore.data.item_results import bends_from, items_from
from groupscore.data.model_choices import of_set
from groupscore.data.published import Published
from groupscore.data.scored import Unpacker
from groupscore.engine.tables import split_by, values_of
from groupscore.irt.bend import Bend
from groupscore.lake.ingested import level_codes
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import Variable
from groupscore.pipeline.condition.bending import bent
from groupscore.pipeline.condition.predictors import kernel_values
from groupscore.pipeline.condition.skipped import Skipped, skipped_in
from groupscore.pipeline.condition.stored_models import stored_model
from groupscore.population.blocks import ConditioningBatch
from groupscore.population.late_students import LateModel, Schools
from groupscore.population.model import Measurement
from groupscore.population.plausible_values import Draws
from groupscore.study.blends import mixing_of
from groupscore.study.scale_table import ScaleTable

NEW_SCHOOL, NO_RESPONSES, NO_MODEL = "new school", "no responses", "the run has no model for these students"
Flags = dict[str, Bools]


@dataclass(frozen=True)
class RunModel:
    """One jurisdiction's model, with the `variables` that it reads and the subscales that it `skipped`."""

    late: LateModel
    variables: dict[str, Variable]
    skipped: Skipped | None


@dataclass(frozen=True)
class SetModels:
    """`models` has one for each of the levels of `by`, or None where the run could fit none."""

    scales: ScaleTable
    unpack: Unpacker
    by: Variable | None
    models: list[RunModel | None]
    bends: dict[str, Bend]
    parents: list[str]

    @classmethod
    def of(cls, published: Published, column: str = "") -> SetModels:
        """Of the subscales, or of a `column` of reporting_scales. They lack their schools until `with_schools`."""
        lake, calibration, condition = published.lake, published.stages["calibrate"], published.stages["condition"]
        details = condition.details["reporting_scales"][column] if column else condition.details
        items, parents, scale_of_item = items_from(lake.small("items", calibration))
        if column:
            scale_of = {name: scale for scale, names in enumerate(details["items"]) for name in names}
            named = lake.small("items", calibration)["item"].to_pylist()
            parents, scale_of_item = details["parents"], np.array([scale_of.get(name, -1) for name in named])
        scales, chosen = ScaleTable.stored(details["scales"]), scale_of_item >= 0
        items = items.take(chosen)
        measurement = Measurement.of(items, scale_of_item[chosen], mixing=mixing_of(scales.subscales))
        rows = {row["model"]: row for row in of_set(lake.small("population_models", condition).to_pylist(), column)}
        by = condition.details["by"] and published.variable(condition.details["by"], "in conditioning.by")
        names = list(map(str, by.levels or [])) if by else ["all"]
        models = [_restored(published, rows[name], measurement, scales.subscales) for name in names]
        ranges = _ranges(published, [each for model in models if model for each in model.variables.values()])
        models = [each and replace(each, late=replace(each.late, ranges=ranges)) for each in models]
        bends = {} if condition.details.get("refitted") else bends_from(lake.small("groups", calibration))
        return cls(scales, Unpacker(items.categories, chosen=chosen), by, models, bends, parents)

    @property
    def variables(self) -> list[Variable]:
        used = {name: each for model in self.models if model for name, each in model.variables.items()}
        return [*used.values(), *([replace(self.by, is_category=True, labels={})] if self.by else [])]

    def with_schools(self, published: Published, wanted: Ints | None) -> SetModels:
        """One pass over the run's responses gives its schools' effects: those of all, or of the `wanted` keys."""
        if not any(each and each.late.model.school_effects == "schoolmates" for each in self.models):
            return self
        columns = ["school", *([self.by.column] if self.by else [])]
        rows = published.stored([], columns, responses=self.unpack.columns, replicates=False)
        found = rows.sum(partial(self._schools, wanted))
        models = [
            replace(each, late=replace(each.late, schools=Schools.joined(found[place])))
            if each and place in found
            else each
            for place, each in enumerate(self.models)
        ]
        return replace(self, models=models)

    def draws(self, rows: pa.Table) -> Iterator[tuple[Ints, Draws | None, Flags]]:
        """For some students at a time: their places among the rows, their draws, and whom each flag concerns."""
        for _, model, own in self._by_model(rows.append_column("place", [np.arange(len(rows))])):
            if model is None:
                yield values_of(own["place"]), None, {NO_MODEL: np.ones(len(own), bool)}
                continue
            for is_new, table in split_by(own, model.late.in_new_school(values_of(own["school"])).astype(int)):
                batch, places = self._batch(model, table), values_of(table["place"])
                unseen = model.late.unseen_values(batch)
                flags = {NEW_SCHOOL: np.full(len(table), bool(is_new)), NO_RESPONSES: batch.responses.lengths == 0}
                yield places, None, flags | {f"new value of {name}": each for name, each in unseen.items()}
                for draws in model.late.draws(batch, bool(is_new)):
                    draws = model.skipped.draws(draws) if model.skipped else draws
                    yield places[: len(draws.keys)], bent(self.bends, self.parents, model.late.specification, draws), {}
                    places = places[len(draws.keys) :]

    def _by_model(self, rows: pa.Table) -> Iterator[tuple[int, RunModel | None, pa.Table]]:
        places = level_codes(rows[self.by.column], self.by.levels or []) if self.by else np.zeros(len(rows), int)
        for place, own in split_by(rows, places):
            yield place, self.models[place] if place >= 0 else None, own

    def _batch(self, model: RunModel, rows: pa.Table) -> ConditioningBatch:
        responses = model.skipped.responses(self.unpack(rows)) if model.skipped else self.unpack(rows)
        keys, weight, school = (values_of(rows[name]) for name in (KEY, "weight", "school"))
        return ConditioningBatch(keys.view(np.uint64), weight, school, responses, kernel_values(model.variables, rows))

    def _schools(self, wanted: Ints | None, rows: pa.Table) -> Sums:
        rows = rows if wanted is None else rows.filter(np.isin(values_of(rows["school"]), wanted))
        return {
            place: [Schools.of(model.late.measurement.splines, self._batch(replace(model, variables={}), own))]
            for place, model, own in self._by_model(rows)
            if model and model.late.model.school_effects == "schoolmates"
        }


def _ranges(published: Published, variables: list[Variable]) -> dict[str, tuple[float, float]]:
    if not (columns := {each.name: each.column for each in variables if not each.is_category}):
        return {}
    found = published.stored([], list(columns.values()), replicates=False).sum(partial(_extremes, columns))
    return {name: (min(extremes), max(extremes)) for name, extremes in found.items()}


def _extremes(columns: dict[str, str], rows: pa.Table) -> Sums:
    found = {name: pc.min_max(rows[column]).as_py() for name, column in columns.items()}
    return {name: list(pair.values()) for name, pair in found.items() if pair["min"] is not None}


def _restored(published: Published, row: dict[str, Any], whole: Measurement, subscales: list[str]) -> RunModel | None:
    if row["flag"]:
        return None
    again = "Draw its values again, with `groupscore condition --force` and `groupscore run`."
    if not row.get("terms"):
        raise InputError(f"The run is of release 0.1.0, which kept too little of its models to score others. {again}")
    model, specification = stored_model(row)
    skipped = Skipped.named(whole, subscales, skipped_in([row]).get(row["model"], []))
    measurement = skipped.measurement(whole) if skipped else whole
    if not np.allclose([measurement.origin, measurement.unit], [model.origin, model.unit]):
        raise InputError(f"The run's models are on another metric than its items now give. {again}")
    known = published.ingested.variables
    variables = {
        name: replace(known.find(name, "in the model"), is_category=coding.centre is None)
        for name, coding in model.contrasts.codings.items()
        if name in known
    }
    return RunModel(LateModel(model, measurement, specification), variables, skipped)
