"""National, state and district samples: telling them apart, and sharing out the population where they overlap."""

from __future__ import annotations

from functools import partial
from typing import get_args

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Sums
from groupscore.common.keyed_random import Keys, key_of, scoped
from groupscore.data.student_columns import StudentColumns, class_keys
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import values_of
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import ROLE, Variable
from groupscore.pipeline.weighting.coverage import kind_sums, kinds_of_school, refuse_uncovered
from groupscore.pipeline.weighting.rows import Adjustment, Weighted
from groupscore.study.sections.weighting import Combine, Role
from groupscore.survey.weighting import class_sums, overlap_shares, summed_classes

ROLES: list[str] = list(get_args(Role))
_NATIONAL, _DISTRICT = ROLES.index("national"), ROLES.index("district")


def with_roles(roles: list[str], district: str | None, columns: StudentColumns, table: pa.Table) -> pa.Table:
    """Adds `role`, and `subsample`: a key for each separately drawn sample. Ids are unique only within a role."""
    subsample = values_of(table["sample_key"]).view(np.uint64)
    role = np.zeros(len(table), int)
    if roles:
        role = np.array([ROLES.index(name) for name in roles])[values_of(table["file"])]
        scope = np.array([key_of(name) for name in ROLES])[role]
        subsample = np.where(role == _NATIONAL, scope, scoped(subsample, scope))
        if district:
            variables = columns.find([district], "combine.district")
            columns.require(table, variables, "a district sample", among=role == _DISTRICT)
            subsample = np.where(role == _DISTRICT, class_keys(table, variables, subsample), subsample)
        for name, within in ((KEY, scope), ("school", subsample), ("unit", subsample)):
            keys = scoped(values_of(table[name]).view(np.uint64), within)
            table = table.drop_columns(name).append_column(name, [keys.view(np.int64)])
        table = table.append_column(ROLE.column, pa.array(ROLES).take(role))
    return table.append_column("role", [role]).append_column("subsample", [subsample.view(np.int64)])


def combination(rows: Dataset[Weighted], combine: Combine, columns: StudentColumns) -> Adjustment:
    """The shares come from the full weights, and are the same in every replicate."""
    overlaps = _Overlaps(rows, combine, columns)
    keys, (totals, squares) = summed_classes(rows.sum(overlaps.sums))
    kinds = kinds_of_school(columns.variables, columns.find(combine.covered, "combine.covered"))
    refuse_uncovered(rows.sum(partial(overlaps.kinds, kinds, keys, totals > 0)), kinds, ROLES)
    stated = np.array([dict(combine.shares).get(role, 0) for role in get_args(Role)]) if combine.shares else None
    return Adjustment(partial(overlaps.shared, keys, overlap_shares(totals, squares, str(combine.method), stated)))


class _Overlaps:
    """An overlap is a jurisdiction, cut by `within` and by the districts that have a sample of their own."""

    def __init__(self, rows: Dataset[Weighted], combine: Combine, columns: StudentColumns) -> None:
        self.columns, self.within = columns, columns.find(combine.within, "combine.within")
        self.district = columns.find([combine.district] if combine.district else [], "combine.district")
        self.sampled = np.array(list(rows.sum(self.districts)) if self.district else [], np.uint64)

    def districts(self, batch: Weighted) -> Sums:
        drawn = (values_of(batch.table["role"]) == _DISTRICT) & (batch.weights[:, 0] > 0)
        return dict.fromkeys(np.unique(self._places(batch.table)[1][drawn]).tolist(), 1)

    def sums(self, batch: Weighted) -> Sums:
        self.columns.require(batch.table, self.within, "combine.within")
        by_role = batch.weights[:, :1] * (values_of(batch.table["role"])[:, None] == np.arange(len(ROLES)))
        return class_sums(self._keys(batch.table), by_role, by_role**2)

    def kinds(self, variables: list[Variable], keys: Ints, present: Bools, batch: Weighted) -> Sums:
        return kind_sums(variables, batch, present[np.searchsorted(keys, self._keys(batch.table))])

    def shared(self, keys: Ints, shares: Floats, batch: Weighted) -> tuple[Floats, Bools]:
        overlap = shares[np.searchsorted(keys, self._keys(batch.table))]
        share = overlap[np.arange(len(overlap)), values_of(batch.table["role"])]
        return batch.weights * share[:, None], share > 0

    def _places(self, table: pa.Table) -> tuple[Keys, Keys]:
        rest = class_keys(table, self.within, values_of(table["sample_key"]).view(np.uint64))
        return rest, class_keys(table, self.district, rest)

    def _keys(self, table: pa.Table) -> Keys:
        rest, district = self._places(table)
        return np.where(np.isin(district, self.sampled), district, rest)
