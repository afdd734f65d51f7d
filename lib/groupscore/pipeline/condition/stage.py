"""The conditioning stage."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, Self

from groupscore.common.errors import InputError, listing
from groupscore.data.model_choices import of_set
from groupscore.data.sample_weights import SampleWeights
from groupscore.engine.protocol import Dataset
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.row_counts import count_details
from groupscore.lake.runs import StageRecord, fingerprint_of
from groupscore.lake.variables import Variables
from groupscore.pipeline.condition.against_normal import against_normal
from groupscore.pipeline.condition.fitting import Calibrated, SetFit
from groupscore.pipeline.condition.models import ModelRow
from groupscore.pipeline.condition.origin import matched, matches_of, on_all_jurisdictions
from groupscore.pipeline.condition.predictors import Predictors
from groupscore.pipeline.condition.recalibration import require_replicates
from groupscore.pipeline.condition.skipped import skipped_in
from groupscore.pipeline.condition.student_tables import write_draws
from groupscore.pipeline.condition.summary import model_table, promoted_everywhere, report, report_set, unmeasured_in
from groupscore.pipeline.condition.unmeasured_groups import unmeasured_groups
from groupscore.pipeline.stage import Earlier, Stage
from groupscore.population.methods import method_named
from groupscore.population.model import Specification
from groupscore.population.plausible_values import Draws
from groupscore.study.blends import blends_among
from groupscore.study.item_table import ItemTable
from groupscore.study.scale_sets import scale_sets
from groupscore.study.scale_table import ScaleTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


class Condition(Stage):
    """Fits the population models of each set of scales, and writes posteriors and plausible values."""

    name, follows = "condition", ("calibrate",)

    def __init__(self, settings: Settings, items: ItemTable) -> None:
        super().__init__(settings)
        self.scales = ScaleTable.read(settings, items)
        self._items, self._matches = items, matches_of(settings, self.scales)
        self._sets = scale_sets(settings, items, self.scales.scores)
        method_named(settings.conditioning.method, max(len(each.names) for each in self._sets))
        blends = [name for each in self._sets for name in blends_among(each.names)]
        if blends and (settings.conditioning.refit_replicates or settings.conditioning.method != "propagation"):
            raise InputError(
                f"Items on two scales ({listing(blends)}) need the default conditioning.method, without "
                "refit_replicates. Leave those keys out, or put each item on one scale."
            )
        if settings.conditioning.refit_replicates:
            require_replicates(settings)

    @classmethod
    def of(cls, settings: Settings, items: ItemTable | None, scores: Sequence[str]) -> Self | None:
        return cls(settings, items) if items else None

    @property
    def scores(self) -> list[str]:
        return [name for each in self._sets for name in each.constants(self.scales).scores]

    def inputs(self) -> list[Any]:
        return [vars(self.scales), self._matches]

    def check(self, variables: Variables, students: int) -> None:
        Predictors.of(self.settings, variables, students)

    def run(self, lake: Lake, earlier: Earlier) -> StageRecord:
        ingested, calibration = Ingested(lake, earlier["ingest"]), earlier["calibrate"]
        settings, scales, fingerprint = self.settings.conditioning, self.scales, self.fingerprint(earlier)
        if self.settings.calibration.origin == "sample":
            scales = on_all_jurisdictions(scales, calibration)
        predictors = Predictors.of(self.settings, ingested.variables, ingested.students, self._items.names)
        predictors.warn()
        if settings.method in ("normal", "gls"):
            log.warning(
                "conditioning.method %s is for comparison: it biases SDs, the more on short tests.", settings.method
            )
        calibrated = Calibrated.read(self.settings, self._items, ingested, calibration)
        records = _earlier_records(lake, fingerprint) if predictors.by and len(predictors.by.levels or []) > 1 else []
        # A scale that is matched to existing scores depends on every student.
        scaled_by = [vars(scales), self._matches and fingerprint, *self._moved_by(calibration)]
        common = ingested, fingerprint, scaled_by, records
        fits = [
            SetFit(each, calibrated, predictors, self._specification(each.names, predictors), *common)
            for each in self._sets
        ]
        due, main = _fit_changed(lake, fits, records), fits[0]
        if main.draws is not None:
            log.info("condition: drawing %d plausible values", settings.plausible_values)
            if self._matches:
                weights = SampleWeights.stored(ingested, calibration)
                scales = matched(scales, self._matches, main.draws, ingested, weights)
            if settings.chosen_shape != "normal":
                compared = against_normal(main.draws, scales, main.measurement)
                for model, row in zip(main.models, main.rows, strict=True):
                    row.setdefault("against_normal", compared.get(model.fingerprint))
            sets = [(fit.scales.constants(scales), self._draws_of(fit, calibration)) for fit in fits]
            write_draws(ingested, sets, calibrated.multipliers, due)
        rows = [row for fit in fits for row in fit.rows]
        lake.write_small("population_models", model_table(rows), fingerprint)
        details = self._details(ingested, main, scales, predictors) | {
            "scores": dict.fromkeys(self.scores, settings.plausible_values),
            "reporting_scales": {
                fit.scales.column: self._details(ingested, fit, scales, predictors)
                | {"parents": fit.parents, "items": fit.item_names}
                for fit in fits[1:]
            },
            "by": predictors.by and predictors.by.name,
            "skewed": settings.chosen_shape != "normal",
            "shape": settings.chosen_shape,
            "selection": settings.chosen_selection,
            "refitted": settings.refit_replicates,
            "models_fitted": len(due) * len(fits),
            "passes": max(row.get("passes") or 0 for row in rows),
        }
        drawn = [model.fingerprint for model, row in zip(main.models, main.rows, strict=True) if not row["flag"]]
        tables = {"plausible_values": drawn, "posteriors": drawn, "population_models": [fingerprint]}
        students = sum(row["students"] for row in main.rows if not row["flag"])
        return StageRecord(fingerprint, tables, details | count_details(lake, students))

    def _draws_of(self, fit: SetFit, calibration: StageRecord) -> Dataset[Draws] | None:
        """A set's draws as they are to be written."""
        return fit.draws

    def _moved_by(self, calibration: StageRecord) -> list[Any]:
        """What `_draws_of` takes from the calibration. When it changes, no model's values can be kept."""
        return []

    def _details(self, ingested: Ingested, fit: SetFit, scales: ScaleTable, predictors: Predictors) -> dict[str, Any]:
        """What readers need to know of one set."""
        rows = fit.rows
        variables: list[str | None] = list(predictors.variables)
        if predictors.by:
            variables.append(predictors.by.name)
        if all(row.get("school_effects") != "none" for row in rows):
            variables.append(self.settings.design.school)
        terms = [*predictors.main, *predictors.components, *promoted_everywhere(rows)]
        return {
            "scales": fit.scales.constants(scales).as_stored(),
            "variables": variables,
            "interactions": [term for term in terms if len(term) > 1],
            "without_values": [row["model"] for row in rows if row["flag"]],
            "skipped": skipped_in(rows),
            "unmeasured": unmeasured_in(rows),
            "unmeasured_groups": unmeasured_groups(ingested, fit.scales, predictors, rows),
            "evidence": {row["model"]: row["reach"] for row in rows if not row["flag"]},
            "screened": fit.sharing.sources,
        }

    def _specification(self, subscales: list[str], predictors: Predictors) -> Specification:
        settings = self.settings.conditioning
        return Specification(
            subscales=subscales,
            main=predictors.main,
            components=predictors.components,
            references={name: variable.reference for name, variable in predictors.variables.items()},
            school_effects=settings.school_effects and self.settings.design.school is not None,
            variance_retained=settings.variance_retained,
            allow_small_residual=settings.allow_small_residual,
            draws=settings.plausible_values,
            seed=self.settings.seed,
            scope=self.settings.cycle,
            tolerance=settings.tolerance,
            max_passes=settings.max_passes,
            method=settings.method,
            shape=settings.chosen_shape,
            selection=settings.chosen_selection,
        )


def _fit_changed(lake: Lake, fits: list[SetFit], records: list[StageRecord]) -> list[str]:
    """Fit the models that no earlier run left in the lake, and give their fingerprints.

    A student has one row for all the sets, so a jurisdiction's models share a fingerprint.
    """
    fingerprints = {
        own[0].name: fingerprint_of([model.fingerprint for model in own]) if len(own) > 1 else own[0].fingerprint
        for own in zip(*(fit.models for fit in fits), strict=True)
    }
    stored = _earlier_rows(lake, fingerprints, records)
    for fit in fits:
        column = fit.scales.column
        if column:
            log.info("condition: the scales of %s", column)
        fit.fit(fingerprints, {row["model"]: row for row in of_set(stored, column)})
        if all(row["flag"] for row in fit.rows):
            raise InputError(f"No model has usable data. For {fit.rows[0]['model']}: {fit.rows[0]['flag']}")
        if column:
            report_set(fit.rows, column)
        else:
            report(fit.rows, fit.variables)
    unchanged = {row["model"] for row in stored}
    return [fingerprint for name, fingerprint in fingerprints.items() if name not in unchanged]


def _earlier_records(lake: Lake, fingerprint: str) -> list[StageRecord]:
    """The runs of this stage whose work may be used again, latest first."""
    records = [run.stages["condition"] for run in reversed(lake.runs()) if "condition" in run.stages]
    # The stage is only run again under its own fingerprint by --force, which repeats every model.
    return [] if any(record.fingerprint == fingerprint for record in records) else records


def _earlier_rows(lake: Lake, fingerprints: dict[str, str], records: list[StageRecord]) -> list[ModelRow]:
    """Every set's rows of those models whose draws an earlier run left in the lake."""
    rows: list[ModelRow] = []
    found: set[str] = set()
    for record in records:
        there = {name for name, each in fingerprints.items() if each in record.tables["plausible_values"]} - found
        if there and lake.is_whole(record):
            stored = lake.small("population_models", record).to_pylist()
            there &= {row["model"] for row in of_set(stored) if row.get("terms")}
            rows += [row for row in stored if row["model"] in there]
            found |= there
    if found:
        log.info(
            "condition: %d of %d models have not changed, and keep their plausible values",
            len(found),
            len(fingerprints),
        )
    return rows
