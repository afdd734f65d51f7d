"""Groups that the responses themselves decide: the routes of a multistage test, or the sides of a raw-score cut.

Plausible values are right for such a group as they stand. A model of the responses with a level for it counts twice
the answers that put a student there, so its mean is wrong, and so is a check against that mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Ints
from groupscore.common.batches import Keyed, Sums
from groupscore.common.errors import InputError
from groupscore.data import forms
from groupscore.data.cells import Cells
from groupscore.data.forms import Pairs, Sat, counts_by
from groupscore.data.published import Published
from groupscore.data.published_items import PublishedItems
from groupscore.data.selection import Filter
from groupscore.data.students import Outcome
from groupscore.engine.protocol import Dataset
from groupscore.engine.tables import unpacked
from groupscore.lake.variables import Variable

# Knowing the raw score leaves at most this part of the pairs in different groups. A cut on true ability leaves more,
# unless the test's reliability is 0.99.
_DECIDED = 0.1
# The same for groups that are sets of forms, and the items that they share. A router may use IRT scores, or chance.
_ROUTED = 0.5
_FEWEST_PAIRS, _FEWEST_STUDENTS, _MOST_ROUTES = 30, 30, 200


@dataclass(frozen=True)
class Grouping:
    """The levels of a variable, or whether it has one of some `codes`."""

    variable: Variable
    codes: Sequence[object] | None = None

    @classmethod
    def late(
        cls, published: Published, score: Outcome, variables: Sequence[Variable], filters: Sequence[Filter]
    ) -> list[Grouping]:
        """Those of a table's groupings that the score's conditioning model did not contain."""
        found = [*map(cls, variables), *(cls(*condition) for each in filters for condition in each.conditions)]
        return [each for each in found if published.unconditioned(score, [each.variable.name])]

    def groups(self, table: pa.Table) -> Ints:
        if self.codes is None:
            return Cells([self.variable]).numbers(table)
        return Filter([(self.variable, list(self.codes))])(table).astype(np.int64)


def set_by_responses(published: Published, groupings: Sequence[Grouping]) -> list[str]:
    """The names of those that the responses decide. Those that are new to this reading of the run take a pass."""
    known, keys = published.decided_by_responses, [(each.variable.name, repr(each.codes)) for each in groupings]
    if new := {key: each for key, each in zip(keys, groupings, strict=True) if key not in known}:
        known.update(zip(new, _are_decided(published, list(new.values())), strict=True))
    return [name for name, codes in keys if known[name, codes]]


def _are_decided(published: Published, groupings: Sequence[Grouping]) -> list[bool]:
    """A grouping by forms takes two more passes."""
    run = PublishedItems(published)
    every = np.ones(len(run.subscale_of_item), bool)
    tests = np.unique([every, *map(run.items_of, run.scales.scores)], axis=0)[::-1]
    columns = [each.variable.column for each in groupings]
    rows = published.scan([], columns, responses=forms.COLUMNS, replicates=False)
    sums = rows.sum(partial(_sums, groupings, tests))
    return [
        any(_tells(own, _DECIDED) for own in sums[place].values())
        or (_is_by_form(sums[place][0]) and _is_routed(rows, each, len(every)))
        for place, each in enumerate(groupings)
    ]


def require_not_set_by_responses(published: Published, groupings: Sequence[Grouping]) -> None:
    """For an estimate from a model of the responses."""
    if names := set_by_responses(published, groupings):
        raise InputError(
            f"The students' responses decide {names[0]}, as with a route or a raw-score cut. A model of the responses "
            "would count them twice, and put its groups too far apart. Use plausible values (--method pv)."
        )


def _sums(groupings: Sequence[Grouping], tests: Bools, table: pa.Table) -> Sums:
    sittings = [Sat.of(table, chosen) for chosen in tests]
    return {
        place: {
            test: {
                "form": counts_by(sat.form, group, sat.answered),
                "result": counts_by(sat.result, group, sat.answered),
            }
            for test, sat in enumerate(sittings)
        }
        for place, group in enumerate(each.groups(table) for each in groupings)
    }


def _tells(sums: Sums, most: float) -> bool:
    """Whether, among students of one form, the raw score tells the group."""
    form, result = Pairs.of(sums["form"]), Pairs.of(sums["result"])
    is_open = form.different > _DECIDED * form.by_chance and result.count * form.different >= _FEWEST_PAIRS
    return is_open and result.different < most * form.different


def _is_by_form(sums: Sums) -> bool:
    form = Pairs.of(sums["form"])
    return form.different < _DECIDED * form.by_chance


def _is_routed(rows: Dataset[pa.Table], grouping: Grouping, items: int) -> bool:
    if grouping.codes is None and len(grouping.variable.levels or []) > _MOST_ROUTES:
        return False
    met = rows.sum(partial(_met, grouping, items))["met"].values
    shared = (met[met.max(axis=1) >= _FEWEST_STUDENTS] > 0).all(axis=0)
    return _tells(rows.sum(partial(_sums, [grouping], shared[None]))[0][0], _ROUTED)


def _met(grouping: Grouping, count: int, table: pa.Table) -> Sums:
    """How many students of each group met each item."""
    offsets, items = unpacked(table["items"], np.uint16)
    groups, place = np.unique(grouping.groups(table), return_inverse=True)
    met = np.bincount(np.repeat(place, np.diff(offsets)) * count + items, minlength=len(groups) * count)
    return {"met": Keyed(groups[groups >= 0], met.reshape(-1, count)[groups >= 0].astype(float))}
