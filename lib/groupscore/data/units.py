"""The strata and sampling units of a published run, for Taylor variance."""

from __future__ import annotations

import logging
from functools import partial

import numpy as np
import pyarrow as pa

from groupscore.common.batches import Largest, Sums
from groupscore.common.errors import InputError
from groupscore.data.cells import READ_TOGETHER
from groupscore.data.published import Published
from groupscore.engine.tables import values_of
from groupscore.survey.taylor import Linearisation

log = logging.getLogger(__name__)

_HALVES = ({0, 1}, {1, 2}, {"0", "1"}, {"1", "2"})


def names_its_units(published: Published) -> bool:
    """Whether the design has sampling units, and the strata that they were drawn in."""
    design = published.stated_design
    # Replicates that were built here come from the stated columns. A file's own hold strata and units that need not.
    if not design["replicates"]:
        return bool(design["unit"] or design["school"])
    return bool(design["unit"] and (design["stratum"] or design["method"] == "jk1"))


def linearisation_of(published: Published) -> Linearisation:
    """One pass over all students. Its keys are those of the `unit` column of `students`."""
    ingested, design = published.ingested, published.stated_design
    if design["replicates"] and not names_its_units(published):
        raise InputError(
            "Taylor variance needs the strata and units from which the file's replicate weights were made, and is "
            "wrong without them. Name design.stratum and design.unit, or use --variance replicate."
        )
    codes = ingested.variables.find(design["unit"] or design["school"], "as the sampling unit")
    # Halves coded 1 and 2 (or 0) pair up across jurisdictions that share one sample's strata, as in replicates.
    halves = not design["independent"] and bool(design["unit"]) and set(codes.levels or []) in _HALVES
    code = codes.column if halves else "unit"
    wanted = [
        ("weights", ingested.record, ["sample"]),
        ("students", ingested.record, list(dict.fromkeys(["stratum", "unit", code]))),
    ]
    found = ingested.lake.students(wanted, ingested.groups(READ_TOGETHER)).sum(partial(_units, code))
    sample, stratum, unit = np.array([each.value for each in found.values()], np.int64).T
    if not design["independent"]:
        scope = np.zeros_like(sample) if halves else sample
        stratum = np.unique(np.column_stack([scope, stratum]), axis=0, return_inverse=True)[1].ravel()
        sample = np.zeros_like(sample)
    plan = Linearisation.of(np.array(list(found), np.int64), sample, stratum, unit)
    if plan.lone_units:
        log.warning("%d of the strata hold a single unit, which overstates their variance.", plan.lone_units)
    return plan


def _units(code: str, table: pa.Table) -> Sums:
    keys, first = np.unique(values_of(table["unit"]), return_index=True)
    columns = [values_of(table[name])[first].astype(np.int64).tolist() for name in ("sample", "stratum", code)]
    return {key: Largest(unit) for key, unit in zip(keys.tolist(), zip(*columns, strict=True), strict=True)}
