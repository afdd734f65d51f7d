"""The calibration stage: item parameters, and each group's distribution on each subscale."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints, stable_order
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.data.cells import Cells
from groupscore.data.item_results import group_table, item_table
from groupscore.data.sample_weights import SENATE, SampleWeights
from groupscore.data.scored import Unpacker
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import values_of, whole
from groupscore.irt.calibration import ScaleFit
from groupscore.irt.expectation import WeightedResponses
from groupscore.irt.models import MODELS
from groupscore.irt.priors import ItemPriors
from groupscore.irt.scale import Scale
from groupscore.irt.setup import CalibrationSetup, fitted_items
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import StageRecord
from groupscore.lake.variables import Variables
from groupscore.pipeline.blended_items import Blended, refuse_blends
from groupscore.pipeline.ingest.item_counts import category_counts
from groupscore.pipeline.stage import Earlier, Stage
from groupscore.pipeline.unique_items import Unique, require_groups, wants_unique
from groupscore.study.item_table import ItemTable
from groupscore.study.sections.measurement import Calibration, Priors
from groupscore.study.settings import Settings

if TYPE_CHECKING:
    from groupscore.irt.standard_errors import ScaleErrors

log = logging.getLogger(__name__)

# Large batches hold many students of each form, which keeps the E-step's matrices dense.
STUDENTS_IN_A_BATCH = 36_000
_USUAL_OPTIONS = 4
# Given items also score a few candidates, who are too few to show their own mean and SD.
_LEAST_STUDENTS = 30


class Calibrate(Stage):
    """Estimates the parameters that are not held. With every item held it still gives the groups' means and SDs."""

    name, follows = "calibrate", ("ingest",)

    def __init__(self, settings: Settings, items: ItemTable) -> None:
        super().__init__(settings)
        self._settings, self._items = settings.calibration, items

    @classmethod
    def of(cls, settings: Settings, items: ItemTable | None, scores: Sequence[str]) -> Self | None:
        return cls(settings, items) if items else None

    def inputs(self) -> list[Any]:
        estimates = not self._items.held.all() or wants_unique(self.settings, self._items)
        shape = ["learns the shape"] if learns_shape(self.settings) and estimates else []
        records = [*self._items.records, *(row.record for row in self._items.unique)]
        return [*(record.cells for record in records), *shape]

    def check(self, variables: Variables, students: int) -> None:
        require_groups(self.settings, self._items)
        if wants_unique(self.settings, self._items):
            refuse_blends(self._items, "A calibration with unique parameters")
        for name in self._settings.groups:
            if missing := students - variables.find(name, "in calibration.groups").valid:
                raise InputError(
                    f"{missing} students have no {name}, which calibration.groups needs. Fill it in, or use "
                    "students.where."
                )
        if unknown := set(map(folded, self._settings.priors.models or [])) - set(map(folded, MODELS)):
            raise InputError(
                f"calibration.priors.models: there is no model '{min(unknown)}'. Choose from: {', '.join(MODELS)}."
            )

    def run(self, lake: Lake, earlier: Earlier) -> StageRecord:
        data = CalibrationData.read(Ingested(lake, earlier["ingest"]), self._items, self._settings)
        limits.require_within(
            len(data.groups),
            limits.CALIBRATION_GROUPS,
            "calibration groups",
            "Use fewer variables in calibration.groups.",
        )
        if wants_unique(self.settings, self._items):
            data = Unique.of(data, self.settings).applied()
        with_errors = self._settings.standard_errors and not data.table.held.all()
        examinees = data.examinees(data.rows(with_schools=with_errors))
        examinees = examinees.keep() if with_errors else examinees
        setup = replace(data.setup, learns_shape=learns_shape(self.settings))
        scales = Blended.of(data.table, data.scales)
        fits = scales.calibrate(setup, examinees, data.group_names, _LEAST_STUDENTS)
        errors = None
        if with_errors:
            log.info("calibrate: standard errors")
            errors = scales.errors(examinees, fits)
        # These groups, by subscale, were given the bank's distribution.
        assumed = [fit.scale.held.all() & (fit.group_sizes < _LEAST_STUDENTS) & fit.scale.present for fit in fits]
        return data.write(self.fingerprint(earlier), fits, errors, {"assumed": np.flatnonzero(assumed).tolist()})


@dataclass(frozen=True)
class CalibrationData:
    """One cycle's side of a calibration: its set-up, its students and the tables that it writes.

    `groups` are the `cells` that have students, and `counts` (item, category) the students with each score. With
    `unique` items, every version of an item is an item here, except in `outcomes`.
    """

    ingested: Ingested
    table: ItemTable
    outcomes: pa.Table
    counts: Ints
    setup: CalibrationSetup
    cells: Cells
    groups: Ints
    scales: list[Scale]
    weights: SampleWeights
    unique: Unique | None = None

    @classmethod
    def read(cls, ingested: Ingested, table: ItemTable, settings: Calibration) -> CalibrationData:
        outcomes = ingested.lake.small("outcomes", ingested.record)
        cells, groups = Cells.of(ingested, settings.groups, "in calibration.groups"), np.zeros(1, int)
        if cells.variables:
            rows = ingested.lake.students([("students", ingested.record, cells.columns)], ingested.groups())
            groups = np.array(sorted(rows.sum(partial(_cells_present, cells))))
        max_score, counts = category_counts(outcomes)
        chance = chance_of(outcomes, len(max_score))
        setup = calibration_setup(settings, table, chance)
        items = setup.starting_items(table.parameters(max_score), counts, chance)
        scales = setup.scales(items, table.subscales, table.subscale_of_item, len(groups))
        return cls(
            ingested,
            table,
            outcomes,
            counts,
            setup,
            cells,
            groups,
            scales,
            SampleWeights.of(ingested, _weights_rule(settings, ingested)),
        )

    @property
    def group_names(self) -> list[str]:
        return self.cells.names(self.groups) if self.cells.variables else ["the sample"]

    def rows(self, with_schools: bool = True, weights: Sequence[str] = ("weight",)) -> Dataset[pa.Table]:
        """Schools are the clusters of the standard errors. The fit itself does without them."""
        record = self.ingested.record
        wanted = [("responses", record, self._unpacker().columns), ("weights", record, list(weights))]
        if with_schools or self.cells.variables:
            wanted.append(("students", record, ["school", *self.cells.columns]))
        return self.ingested.lake.students(wanted, self.ingested.groups(STUDENTS_IN_A_BATCH))

    def examinees(self, rows: Dataset[pa.Table], categories: int | None = None) -> Dataset[WeightedResponses]:
        """`categories` pads the items to the longest of another cycle."""
        unpack = self._unpacker(categories)
        examinees = rows.map(partial(examinees_of, unpack, self.cells, self.groups, self.weights))
        return (
            examinees.map(partial(self.unique.model.versions.applied, unpack.categories)) if self.unique else examinees
        )

    def write(
        self,
        fingerprint: str,
        fits: list[ScaleFit],
        errors: list[ScaleErrors] | None,
        details: dict[str, Any],
        **more_tables: pa.Table,
    ) -> StageRecord:
        """The `items` and `groups` tables, from a fit for each of `scales`."""
        items, held = fitted_items(fits, self.table.subscale_of_item), self.table.held.copy()
        for index, fit in enumerate(fits):
            held[self.table.subscale_of_item == index] = fit.scale.held
        tables = {
            "items": item_table(replace(self.table, held=held), items, errors, self.counts.sum(axis=1)),
            "groups": group_table(fits, errors, self.cells, self.groups),
            **more_tables,
        }
        tables = self.unique.stored(tables) if self.unique else tables
        for name, table in tables.items():
            self.ingested.lake.write_small(name, table, fingerprint)
        for name in items.names[items.slope < 0]:
            log.warning("Item %s has a negative slope: abler students do worse on it. Check its key.", name)
        common = {
            "passes": max(fit.passes for fit in fits),
            "log_likelihood": sum(fit.log_likelihood for fit in fits),
            "groups": [variable.name for variable in self.cells.variables],
            "movements": {fit.scale.name: list(fit.movements) for fit in fits},
            "tolerance": self.setup.tolerance,
            "weights": self.weights.rule,
            "origins": self._origins(fits),
        }
        return StageRecord(fingerprint, {name: [fingerprint] for name in tables}, common | details)

    def _origins(self, fits: list[ScaleFit]) -> list[tuple[float, float]]:
        """Where jurisdictions that count equally are groups: each subscale's mean and SD over all the groups."""
        design = self.ingested.details["design"]
        names = [design["jurisdiction"]] if design["jurisdiction"] else design["independent"]
        is_pooled = any(folded(variable.name) in map(folded, names) for variable in self.cells.variables)
        if self.weights.rule != SENATE or not is_pooled:
            return []
        origins = []
        for fit in fits:
            scale, weights = fit.scale, fit.scale.split_counts(fit.counts)[1].sum(axis=1)
            mean = np.average(scale.means, weights=weights)
            sd = np.sqrt(np.average(scale.sds**2 + (scale.means - mean) ** 2, weights=weights))
            origins.append((0.0 if scale.has_origin else float(mean), 1.0 if scale.has_unit else float(sd)))
        return origins

    def _unpacker(self, categories: int | None = None) -> Unpacker:
        return Unpacker.for_calibration(self.outcomes, categories or self.counts.shape[1])


def _weights_rule(settings: Calibration, ingested: Ingested) -> str | None:
    """By population, a search among jurisdictions would blame the small ones for a large one's DIF."""
    is_grouped = folded(ingested.details["design"]["jurisdiction"] or "") in map(folded, settings.groups)
    return settings.weights or (SENATE if is_grouped and settings.unique and settings.unique.rmsd else None)


def learns_shape(settings: Settings) -> bool:
    """Items that were fitted under one shape would bend the scale under another, so conditioning's key rules both."""
    return settings.conditioning.chosen_shape != "normal"


def calibration_setup(settings: Calibration, table: ItemTable, chance: Floats) -> CalibrationSetup:
    priors = item_priors(settings.priors, replace(table, held=np.zeros_like(table.held)), chance)
    return CalibrationSetup(priors, table.held, settings.tolerance, settings.max_passes)


def chance_of(outcomes: pa.Table, items: int) -> Floats:
    """Each item's chance of a right guess."""
    options = np.zeros(items)
    options[values_of(outcomes["index"])] = values_of(outcomes["options"])
    return 1 / np.where(options > 0, options, _USUAL_OPTIONS)


def item_priors(priors: Priors, table: ItemTable, chance: Floats) -> ItemPriors:
    models = set(map(folded, priors.models or MODELS))
    guessing = priors.guessing
    return ItemPriors(
        applies=np.array([folded(model) in models for model in table.models]) & ~table.held,
        metric=table.metric,
        chance=chance * (guessing.share_of_chance if guessing else 1),
        log_slope=(priors.log_slope.mean, priors.log_slope.sd) if priors.log_slope else None,
        difficulty=(priors.difficulty.mean, priors.difficulty.sd) if priors.difficulty else None,
        guessing_weight=guessing.weight if guessing and guessing.family == "beta" else None,
        guessing_logit_sd=guessing.sd if guessing and guessing.family == "logit-normal" else None,
    )


def _cells_present(cells: Cells, table: pa.Table) -> Sums:
    return dict.fromkeys(np.unique(cells.numbers(table)).tolist(), 1)


def examinees_of(
    unpack: Unpacker, cells: Cells, groups: Ints, weights: SampleWeights, table: pa.Table
) -> WeightedResponses:
    forms: Any = whole(table["items"]).fill_null(b"").dictionary_encode()
    # Sorted by their item lists, forms that share their first blocks lie side by side.
    form = values_of(pc.rank(forms.dictionary))[values_of(forms.indices)]
    order = stable_order(form)
    table, form = table.take(order), form[order]
    cluster = values_of(table["school" if "school" in table.column_names else "key"])
    return WeightedResponses(
        unpack(table), weights.of_students(table), np.searchsorted(groups, cells.numbers(table)), form, cluster
    )
