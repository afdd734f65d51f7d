"""Runs the conditioning kernel: pooled over batches, or whole inside one task for each jurisdiction."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Batches, Held, Sums
from groupscore.common.errors import ConvergenceError, InputError
from groupscore.data.scored import Unpacker
from groupscore.data.unique_items import UniqueItems
from groupscore.engine.protocol import PART, Dataset
from groupscore.engine.tables import matrix_of, split_by, values_of
from groupscore.lake.ingested import Ingested, level_codes
from groupscore.lake.schemas import KEY
from groupscore.pipeline.condition.digests import rows_digest
from groupscore.pipeline.condition.predictors import Predictors
from groupscore.pipeline.condition.skipped import Skipped, responders
from groupscore.pipeline.condition.stored_models import stored_cells
from groupscore.pipeline.condition.summary import model_row
from groupscore.pipeline.ingest.parts import in_lake_order
from groupscore.population.blocks import ConditioningBatch
from groupscore.population.conditioning import condition_screened
from groupscore.population.contrasts import Term
from groupscore.population.design import NoUsableDataError, design_of
from groupscore.population.model import Measurement, Specification
from groupscore.population.plausible_values import Draws
from groupscore.population.selection import Screened
from groupscore.population.shared_terms import Evidence

log = logging.getLogger(__name__)

# A larger jurisdiction would hold up the others and strain one worker's memory, so all workers share it.
_LARGEST_IN_ONE_TASK = 32_000
# Single precision moves a plausible value by under a ten-thousandth of an SD.
_MOST_IN_DOUBLE_PRECISION = 4_000

ModelRow = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """The students with one `value` of conditioning.by, or all of them, and the fingerprint of their draws.

    The `shared` terms are promoted on the evidence of all the jurisdictions.
    """

    value: Any
    students: int
    fingerprint: str
    shared: tuple[Term, ...] = ()
    shared_for_spread: tuple[Term, ...] = ()
    skipped: Skipped | None = None

    @property
    def name(self) -> str:
        return "all" if self.value is None else str(self.value)


@dataclass(frozen=True)
class Waiting:
    """Screened models that wait for the shared terms, and their `evidence`, all by name.

    The `small` ones stay with the workers. The `large` ones are here, but their students are not.
    """

    evidence: dict[str, list[Evidence]] = field(default_factory=dict)
    small: Dataset[tuple[str, Screened]] | None = None
    large: dict[str, Screened] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelFitter:
    """Everything that a worker needs to fit a model. Draws are tagged with their part and fingerprint.

    `replicated` are the items of the full sample and of each replicate, if the model is to be refitted in them.
    """

    predictors: Predictors
    unpack: Unpacker
    measurement: Measurement
    specification: Specification
    replicated: Sequence[Measurement] = ()
    unique: UniqueItems | None = None

    def digests(self, ingested: Ingested, values: list[Any]) -> Sums:
        """For each value's place, its `students`, each subscale's `responders` and a `digest` of all that it reads."""

        def digest(piece: tuple[int, pa.Table]) -> Sums:
            place, table = piece
            answered = responders(self.measurement, self.unpack(table), values_of(table["weight"]))
            return {place: {"students": len(table), "responders": answered, "digest": rows_digest(table)}}

        return self._pieces(ingested, values).sum(digest)

    def screen(self, ingested: Ingested, models: list[Model]) -> Waiting:
        """Choose each model's own terms. One that cannot be screened is left out, and its fit says why."""
        small = {model.name: model for model in _in_one_task(models)}
        kept = None
        if small:
            whole = self._whole(ingested, list(small.values()))
            kept = whole.expand(lambda named: self._screened(small[named[0]], named[1])).keep()

        def of_small() -> Sums:
            return kept.sum(lambda named: {named[0]: named[1].evidence}) if kept else {}

        def of_large(model: Model) -> dict[str, Screened]:
            return dict(self._screened(model, self._batches(ingested, model)))

        others: list[Callable[[], Sums]] = [partial(of_large, model) for model in models if model.name not in small]
        evidence, *found = ingested.lake.engine.side_by_side([of_small, *others])
        large = {name: screened for each in found for name, screened in each.items()}
        return Waiting(evidence | {name: each.evidence for name, each in large.items()}, kept, large)

    def fit_all(
        self, ingested: Ingested, models: list[Model], waiting: Waiting
    ) -> tuple[dict[str, ModelRow], Dataset[Draws] | None]:
        """A row for each model by name, and the draws of the students whose model could be fitted."""
        small = {model.name: model for model in _in_one_task(models)}
        unscreened = [model for name, model in small.items() if name not in waiting.evidence]
        if small:
            log.info("condition: fitting %d models side by side", len(small))

        def of_small(source: Dataset[Any]) -> tuple[list[ModelRow], Any]:
            # A task gives its model's row and then its draws. The rows come here; the draws stay with the workers.
            fitted = source.expand(partial(self._fit_whole, small)).keep()
            rows = fitted.sum(lambda result: {"rows": [result] if isinstance(result, dict) else []}).get("rows", [])
            return rows, fitted.expand(lambda result: [] if isinstance(result, dict) else [result])

        def of_large(model: Model) -> tuple[list[ModelRow], Any]:
            row, draws = self._fit(model, waiting.large.get(model.name) or self._batches(ingested, model))
            return [row], draws and draws.keep()

        sources: list[Any] = [waiting.small if small else None, unscreened and self._whole(ingested, unscreened)]
        fits = [partial(of_small, source) for source in sources if source]
        fits += [partial(of_large, model) for model in models if model.name not in small]
        found = ingested.lake.engine.side_by_side(fits)
        datasets = [draws for _, draws in found if draws]
        everyone = reduce(lambda left, right: left.union(right), datasets) if datasets else None
        return {row["model"]: row for rows, _ in found for row in rows}, everyone

    def _batches(self, ingested: Ingested, model: Model) -> Dataset[ConditioningBatch]:
        return self._pieces(ingested, [model.value]).map(partial(self._batch, model))

    def _whole(self, ingested: Ingested, models: list[Model]) -> Dataset[tuple[str, Held[ConditioningBatch]]]:
        """Each model's name with all of its students, in one task."""

        def to_its_model(piece: tuple[int, pa.Table]) -> list[tuple[int, tuple[str, ConditioningBatch]]]:
            model = models[piece[0]]
            return [(piece[0], (model.name, self._batch(model, piece)))]

        def together(named: list[tuple[str, ConditioningBatch]]) -> tuple[str, Held[ConditioningBatch]]:
            return named[0][0], Held(sorted((batch for _, batch in named), key=lambda batch: batch.tag))

        pieces = self._pieces(ingested, [model.value for model in models])
        return pieces.regroup(to_its_model, len(models)).map(together)

    def _pieces(self, ingested: Ingested, values: list[Any]) -> Dataset[tuple[int, pa.Table]]:
        """Each part's students with each of these values, numbered by the value's place."""
        by, record = self.predictors.by, ingested.record
        groups = self.unique.cells.columns if self.unique else []
        wanted = [
            ("students", record, list(dict.fromkeys(["school", *self.predictors.columns, *groups]))),
            ("weights", record, ["weight", "replicates"] if self.replicated else ["weight"]),
            ("responses", record, self.unpack.columns),
        ]

        def split(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
            places = level_codes(table[by.column], values) if by else np.zeros(len(table), int)
            return (piece for piece in split_by(table, places) if piece[0] >= 0)

        samples = ingested.samples_where({by.name: values} if by else {})
        rows = ingested.lake.students(wanted, ingested.groups(samples=samples))
        return (rows.map(self.unique) if self.unique else rows).expand(split)

    def _batch(self, model: Model, piece: tuple[int, pa.Table]) -> ConditioningBatch:
        table = in_lake_order(piece[1])
        keys, weight, school = (values_of(table[name]) for name in (KEY, "weight", "school"))
        part = table[PART][0].as_py()
        replicates = matrix_of(table["replicates"], len(self.replicated) - 1) if self.replicated else None
        variables = self.predictors.values(table)
        responses = model.skipped.responses(self.unpack(table)) if model.skipped else self.unpack(table)
        return ConditioningBatch(keys.view(np.uint64), weight, school, responses, variables, part, replicates)

    def _of_model(self, model: Model) -> ModelFitter:
        """With just the subscales that the model's students took, and in the precision that their number allows."""
        own = self
        if skipped := model.skipped:
            taken = [name for name in self.specification.subscales if name not in skipped.names]
            own = replace(
                self,
                measurement=skipped.measurement(self.measurement),
                specification=replace(self.specification, subscales=taken),
                replicated=list(map(skipped.measurement, self.replicated)),
            )
        if model.students <= _MOST_IN_DOUBLE_PRECISION:
            return own
        return replace(own, measurement=replace(own.measurement, splines=own.measurement.splines.in_single_precision()))

    def _screened(self, model: Model, batches: Batches[ConditioningBatch]) -> list[tuple[str, Screened]]:
        own = self._of_model(model)
        try:
            design = design_of(batches, own.measurement, own.specification)
        except InputError:
            return []
        return [(model.name, Screened.of(design, own.specification, with_evidence=True))]

    def _fit_whole(
        self, models: dict[str, Model], named: tuple[str, Screened | Held[ConditioningBatch]]
    ) -> Iterator[ModelRow | Draws]:
        name, students = named
        if name not in models:
            return
        row, draws = self._fit(models[name], students, quiet=True)
        yield row
        if isinstance(draws, Held):
            yield from draws.batches

    def _fit(
        self, model: Model, students: Screened | Batches[ConditioningBatch], quiet: bool = False
    ) -> tuple[ModelRow, Batches[Draws] | None]:
        own, scope = self._of_model(model), f"{self.specification.scope}/{model.name}"
        specification = replace(
            own.specification, scope=scope, quiet=quiet, shared=model.shared, shared_for_spread=model.shared_for_spread
        )
        try:
            if not isinstance(students, Screened):
                students = Screened.of(design_of(students, own.measurement, specification), specification)
            fitted, draws = condition_screened(students, own.measurement, specification, own.replicated)
        except (InputError, ConvergenceError) as error:
            if self.predictors.by is None:
                raise
            if isinstance(error, NoUsableDataError):
                return {"model": model.name, "flag": str(error)}, None
            raise type(error)(f"For {self.predictors.by.name}={model.name}: {error}") from None
        if quiet:
            log.info("condition: %s took %d passes", model.name, fitted.fit.passes)
        stamped = draws.map(lambda each: replace(each, tag=(each.tag, model.fingerprint)))
        assert fitted.scoring
        row = model_row(model.name, fitted, specification.subscales) | stored_cells(fitted.scoring, specification)
        return (model.skipped.row(row), stamped.map(model.skipped.draws)) if model.skipped else (row, stamped)


def _in_one_task(models: list[Model]) -> list[Model]:
    return [model for model in models if model.value is not None and model.students <= _LARGEST_IN_ONE_TASK]
