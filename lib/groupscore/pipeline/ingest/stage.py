"""The ingest stage. Everything is read and checked before anything is written."""

from __future__ import annotations

import copy
import logging
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Sums, total_of
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.data.field_items import FIELD_OUTCOMES, with_field_apart
from groupscore.data.selection import Filter
from groupscore.data.student_columns import StudentColumns, passing
from groupscore.engine.protocol import Dataset
from groupscore.lake import schemas
from groupscore.lake.ingested import Sample
from groupscore.lake.lake import Lake, stamped
from groupscore.lake.row_counts import EXCLUDED, count_details
from groupscore.lake.runs import StageRecord
from groupscore.lake.variables import ROLE, Variable, Variables
from groupscore.pipeline.ingest.cleaning import sample_columns
from groupscore.pipeline.ingest.columns import VariableRule
from groupscore.pipeline.ingest.delivery import Delivery, FileRows
from groupscore.pipeline.ingest.derived import check_labels
from groupscore.pipeline.ingest.item_counts import outcome_table, refuse_inestimable
from groupscore.pipeline.ingest.parts import Partitioning, parts_of, refuse_repeated_ids, remedy_for_repeats
from groupscore.pipeline.ingest.profile import described, profile
from groupscore.pipeline.ingest.replicate_weights import with_replicates
from groupscore.pipeline.ingest.stored_files import PROFILES
from groupscore.pipeline.ingest.wave_delivery import WaveDelivery
from groupscore.pipeline.weighting.samples import with_roles
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

_NOBODY: dict[str, Any] = {"students": 0, "weight": 0.0}


@dataclass(frozen=True)
class Checked:
    """A delivery that has passed every check and is ready to write. `small` holds small tables by name."""

    rows: Dataset[pa.Table]
    excluded: Dataset[pa.Table] | None
    variables: Variables
    small: dict[str, pa.Table]
    details: dict[str, Any]
    students: int
    files: FileRows | None


class Ingest:
    """Checks, weights and writes a delivery."""

    def __init__(self, settings: Settings, items: ItemTable | None, lake: Lake, by_commit: bool = False) -> None:
        self._settings, self._items = settings, items
        self.delivery = (WaveDelivery if settings.waves else Delivery)(settings, items, lake, by_commit)
        self.fingerprint, self._with_weights = self.delivery.fingerprint, True

    def piece(
        self, fingerprint: str, variables: Collection[str], scores: Collection[str], with_weights: bool
    ) -> Ingest:
        """The ingest of some columns only. See pieces.py."""
        piece, chosen = copy.copy(self), {name: self._settings.scores[name] for name in scores}
        piece.fingerprint, piece._with_weights = fingerprint, with_weights
        piece.delivery = self.delivery.piece(variables, scores, with_weights)
        piece._settings = self._settings.model_copy(update={"scores": chosen})
        return piece

    def check(self, common: Collection[str] = ()) -> Checked:
        """Read and weight everything, and raise on the first thing that is wrong. Other cycles share `common` items."""
        settings, delivery, small = self._settings, self.delivery, {}
        rows, found, files = delivery.read()
        variables, read = self._variables(found), _students(found)
        log.info("ingest: read %s students", f"{read:,}")
        check_labels(settings, variables)
        columns = StudentColumns([source.name for source in delivery.sources], variables)
        rows = rows.map(partial(with_roles, delivery.roles, settings.combine.district, columns))
        if settings.students.id or len(delivery.sources) > 1:
            column = delivery.files[0].id or "record number"
            refuse_repeated_ids(rows, read, columns.files, column, remedy_for_repeats(settings.design))
        samples = self._samples(found, variables)
        rows = Partitioning([key for key, *_ in samples], [each.parts for each in samples.values()]).apply(rows).keep()
        multipliers = np.zeros((1, 0))
        if self._with_weights:
            rows, multipliers = with_replicates(rows, settings, len(delivery.files[0].replicates), columns)

        is_excluded = Filter.of(settings.design.excluded, variables) if settings.design.excluded else None
        if delivery.weighting:
            names = [sample.name for sample in samples.values()]
            rows, small["weighting"] = delivery.weighting.apply(rows, is_excluded, columns, names)
        excluded, of_excluded = None, {}
        if is_excluded:
            rows, excluded = (rows.expand(partial(_side, is_excluded, side)).keep() for side in (False, True))
            of_excluded = excluded.sum(delivery.profiler(None))
        if delivery.weighting or is_excluded:
            found = rows.sum(delivery.profiler(delivery.scorer))
            if not found:
                raise InputError("Every student is excluded. Check design.excluded.")
            variables = self._recounted(variables, found)
        population = list(self._recounted(variables, total_of([found, of_excluded]))) if of_excluded else []
        if delivery.indices:
            from groupscore.pipeline.indices.fitting import Indices

            counted = [replace(each, **found["samples"].get(cell, _NOBODY)) for cell, each in samples.items()]
            indices = Indices.fit(list(delivery.indices.values()), rows, variables, counted, settings.design)
            rows, excluded = rows.map(indices).keep(), excluded and excluded.map(indices).keep()
            variables = Variables([*variables, *self._index_variables(rows)], settings.students.id)
            population += self._index_variables(rows, excluded) if excluded and of_excluded else []
            small |= indices.tables
        if population:
            small["population_variables"] = Variables(population).as_table()

        if self._items and (scorer := delivery.scorer):
            file = (delivery.long_sources or delivery.sources)[0].name
            if (counts := found.get("codes")) is None:
                raise InputError(f"{file} has no response of any student in the study. Check that it is complete.")
            scored, rules, uncounted = len(self._items.names), scorer.rules, found["uncounted"]
            small["outcomes"] = outcome_table(self._items, rules[:scored], counts[:scored], uncounted[:scored])
            if field := self._items.field_test:
                small[FIELD_OUTCOMES] = outcome_table(field, rules[scored:], counts[scored:], uncounted[scored:])
            if delivery.ratings:
                small["raters"] = delivery.ratings.table
            scorer.refuse_copies(found, file)
            refuse_inestimable(self._items, small["outcomes"], file, common)
            if unmet := listing(np.array(self._items.names)[counts[:scored].sum(axis=1) == 0].tolist()):
                log.warning("Nobody answered %s. Their parameters are given, so the run goes on.", unmet)
        delivery.refuse_changed_files()
        removed = read - _students(found) - _students(of_excluded)
        left_out = {"no final weight": removed, EXCLUDED: _students(of_excluded)}
        if any(left_out.values()):
            log.info("ingest: weighting removed %d students, and %d are excluded", *left_out.values())
        details = {
            "samples": [asdict(each) | found["samples"].get(cell, _NOBODY) for cell, each in samples.items()],
            "design": settings.design.model_dump(exclude={"variance_values"}) | {"id": settings.students.id},
            "multipliers": multipliers.tolist(),
            # A programme's file has empty columns for the options that its countries did not take.
            "scores": {
                name: len(columns)
                for name, columns in delivery.files[0].scores.items()
                if found.get("with_values", {}).get(schemas.column_for("score", name), True)
            },
            "cycle": settings.cycle,
            "whole_ids": delivery.has_whole_ids(),
            "left_out": {reason: count for reason, count in left_out.items() if count},
        }
        return Checked(rows, excluded if of_excluded else None, variables, small, details, _students(found), files)

    def write(self, lake: Lake, checked: Checked) -> StageRecord:
        fields = [(each.column, each.kind) for each in checked.variables]
        tables = {"students": schemas.student_table(*schemas.STUDENT_FIELDS, *fields)}
        if self._with_weights:
            tables["weights"] = schemas.WEIGHTS
        small = {"variables": checked.variables.as_table()} | checked.small
        if self._items:
            tables["responses"] = schemas.FIELD_RESPONSES if self._items.field_test else schemas.RESPONSES
        if self._settings.ratings:
            tables["responses"] = tables["responses"].append(pa.field(schemas.FAIR_SCORES, pa.binary()))
        if self._settings.scores:
            tables["plausible_values"] = schemas.score_table(self._settings.scores)
        if checked.excluded:
            tables["excluded"] = schemas.student_table(*schemas.STUDENT_FIELDS, *schemas.WEIGHT_FIELDS, *fields)
        if files := checked.files:
            small[PROFILES] = files.profiles
        for name, schema in tables.items():
            log.info("ingest: writing %s", name)
            rows = checked.excluded if checked.excluded and name == "excluded" else checked.rows
            if name == "responses" and self._items and self._items.field_test:
                rows = rows.map(partial(with_field_apart, len(self._items.names)))
            if files:
                rows, due = rows.map(partial(_stamped_by_file, files.fingerprints)), files.due
            else:
                rows, due = rows.map(partial(stamped, self.fingerprint)), [self.fingerprint]
            lake.write_stamped(name, rows, schema, due, small)
        self.delivery.refuse_changed_tables()
        for name, table in small.items():
            lake.write_small(name, table, self.fingerprint)
        of_rows = list(files.fingerprints.values()) if files else [self.fingerprint]
        made = dict.fromkeys(tables, of_rows) | {name: [self.fingerprint] for name in small}
        is_linked = any(join.weight for join in self._settings.joins)
        return StageRecord(self.fingerprint, made, checked.details | count_details(lake, is_linked=is_linked))

    def _variables(self, found: Sums) -> Variables:
        variables = [described(rule, found["variables"][name]) for name, rule in self.delivery.rules.items()]
        if self.delivery.roles:
            variables.append(replace(ROLE, levels=sorted(set(self.delivery.roles)), valid=_students(found)))
        return Variables(variables, self._settings.students.id)

    def _index_variables(self, *rows: Dataset[pa.Table]) -> list[Variable]:
        plans = self.delivery.indices
        found = total_of(each.sum(partial(profile, list(plans), [], None)) for each in rows)["variables"]
        return [described(VariableRule(plan.variable, "number"), found[name]) for name, plan in plans.items()]

    def _recounted(self, variables: Variables, found: Sums) -> Variables:
        """The variables with their types as they are, and the levels and counts of these students."""

        def recounted(variable: Variable) -> Variable:
            seen = found["variables"][folded(variable.name)]
            now = described(VariableRule(replace(variable, reference=None), "category"), seen)
            return replace(
                variable, levels=now.levels, valid=now.valid, declared_missing=now.declared_missing, mean=now.mean
            )

        return Variables(map(recounted, variables), self._settings.students.id)

    def _samples(self, found: Sums, variables: Variables) -> dict[tuple[Any, ...], Sample]:
        """The samples in the order of their values, under the profile's keys: a hash, and then those values."""
        names = [variables.find(name, "in the design").name for name in sample_columns(self._settings.design)]
        return {
            cell: Sample(dict(zip(names, cell[1:], strict=True)), **size, parts=parts_of(cell[0], size["students"]))
            for cell, size in sorted(found["samples"].items(), key=lambda sample: sample[0][1:])
        }


def _stamped_by_file(fingerprints: dict[int, str], part: pa.Table) -> pa.Table:
    return stamped(fingerprints[part["file"][0].as_py()], part)


def _students(found: Sums) -> int:
    return sum(size["students"] for size in found.get("samples", {}).values())


def _side(is_excluded: Filter, side: bool, table: pa.Table) -> list[pa.Table]:
    chosen = passing(table, is_excluded) == side
    return [table.filter(chosen)] if chosen.any() else []
