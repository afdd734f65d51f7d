"""Item fit: RMSD, S-X2, infit, outfit and displacement, and the curves behind them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from groupscore.analyses.items.field_analysis import FieldCurves
from groupscore.analyses.items.response_data import Kernel, ResponseData, each_of
from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums, total_of
from groupscore.quality.items.displacement import Displacement
from groupscore.quality.items.irt_dif import Shifts
from groupscore.quality.items.item_curves import Curves, curve_sums
from groupscore.quality.items.posteriors import Grid
from groupscore.quality.items.sections import Sections
from groupscore.quality.items.sheets import Sheet
from groupscore.quality.items.summed_score_fit import summed_score_fit, summed_score_sums
from groupscore.results.inference import with_adjusted_p
from groupscore.results.result import Result
from groupscore.survey.variance import Replication

_SIGNIFICANCE, _NOTABLE_MISFIT = 0.05, 0.1
_LARGE_RMSD, _LARGE_INFIT, _STUDENTS_FOR_RMSD = 0.12, 0.3, 250
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class FitSums:
    """The pass behind every table of fit. There are `shifts` if some item's parameters were held."""

    grid: Grid
    sections: Sections
    design: Replication | None
    shifts: Shifts | None
    field: FieldCurves | None

    @classmethod
    def of(cls, data: ResponseData, grid: Grid, sections: Sections) -> FitSums:
        shifts = Displacement.shifts(grid, data.clustered) if (grid.model.fitted == 0).any() else None
        return cls(grid, sections, data.clustered, shifts, FieldCurves.of(data, grid))

    def __call__(self, sheet: Sheet) -> Sums:
        return {
            "curves": curve_sums(self.grid, sheet),
            "shifts": self.shifts.by_cell(sheet) if self.shifts else {},
            "field": self.field.sums(sheet) if self.field else {},
        }

    def totals(self, sheet: Sheet) -> Sums:
        """For the test of summed scores, section by section."""
        return summed_score_sums(self.grid.model, self.sections, self.design, sheet)

    def tables(
        self, data: ResponseData, sums: Sums, cells: list[int], test: dict[str, Floats], is_everyone: bool
    ) -> Iterator[tuple[ResponseData, Grid, Curves, Result]]:
        """For these cells together: the rows of the operational items, and then those of any field test.

        In only a part of the students, a displacement is DIF rather than drift, and is not flagged.
        """
        curves = Curves.of(self.grid, total_of(sums["curves"][cell] for cell in cells))
        rows = fit_rows(data, curves, test)
        if self.shifts:
            moved = Displacement.of(self.shifts, sums["shifts"], cells, self.design)
            shown = curves.n >= data.min_students
            rows = rows.with_columns({"displacement": np.where(shown, moved.estimate, np.nan)})
            rows = rows.flagged(moved.is_notable & shown & is_everyone, "displaced")
        yield data, self.grid, curves, rows
        if self.field and (of_field := total_of(sums["field"].get(cell, {}) for cell in cells)):
            curves = Curves.of(self.field.grid, of_field)
            untested = {name: np.full(len(curves.n), np.nan) for name in test}
            yield data.field_view, self.field.grid, curves, fit_rows(data.field_view, curves, untested)


def fit_table(data: ResponseData, grid: Grid, per: str | None) -> Result:
    groups = _groups(data, grid)
    fit = FitSums.of(data, grid, data.matching_sections(per, len(groups)))
    sums, pieces = data.sum_each({"fit": (fit, None), "totals": (fit.totals, fit.sections)}), []
    tests = summed_score_fit(grid, fit.sections, sums["totals"], list(groups.values()), data.clustered)
    for index, (cell, members) in enumerate(groups.items()):
        test = {name: values[index] for name, values in tests.items()}
        for *_, curves, rows in fit.tables(data, sums["fit"], members, test, len(groups) == 1):
            pieces.append(data.of_group(rows.take(curves.n > 0), cell))
    return data.result(pieces)


def fit_rows(data: ResponseData, curves: Curves, test: dict[str, Floats]) -> Result:
    """A row for each item. Items are the family within which p is adjusted."""
    columns = {name: getattr(curves, name) for name in ("n", "rmsd", "md", "infit", "outfit")}
    rows = Result.of(data.item_columns() | columns | {"displacement": np.full(len(curves.n), np.nan)} | test)
    rows = with_adjusted_p(data.suppress_few(rows, curves.n))
    by_s_x2 = (rows.columns["p"] < _SIGNIFICANCE) & (rows.columns["misfit"] >= _NOTABLE_MISFIT)
    by_rmsd = (rows.columns["rmsd"] > _LARGE_RMSD) & (curves.n >= _STUDENTS_FOR_RMSD)
    by_infit = (np.abs(rows.columns["infit"] - 1) > _LARGE_INFIT) & (curves.n >= _STUDENTS_FOR_RMSD)
    reasons = ["misfit: S-X2 and RMSD", "misfit: S-X2", "misfit: RMSD"]
    reason = np.select([by_s_x2 & by_rmsd, by_s_x2, by_rmsd], reasons, "misfit: infit")
    return rows.flagged(by_s_x2 | by_rmsd | by_infit, reason)


def curve_table(data: ResponseData, grid: Grid) -> Result:
    parts: list[tuple[ResponseData, Grid, Kernel]] = [(data, grid, partial(curve_sums, grid))]
    if field := FieldCurves.of(data, grid):
        parts.append((data.field_view, field.grid, field.sums))
    sums, pieces = data.sum(partial(each_of, {place: kernel for place, (*_, kernel) in enumerate(parts)})), []
    for cell, members in _groups(data, grid).items():
        for place, (view, own, _) in enumerate(parts):
            found = total_of(sums[place].get(each, {}) for each in members)
            if found and not data.verdict(cell).suppressed[0]:
                item, points = curve_points(view, own, Curves.of(own, found))
                pieces.append(data.of_group(Result.of(view.item_columns(item) | points), cell))
    return data.result(pieces)


def curve_points(data: ResponseData, grid: Grid, curves: Curves) -> tuple[np.ndarray, dict[str, Any]]:
    """Each point's item, and its columns. Nodes that hardly anyone is near are left out, as are withheld items."""
    drawn = (curves.share >= _LEAST_SHARE) & (curves.n >= max(data.min_students, 1))[:, None]
    item, node = np.nonzero(drawn)
    columns = {name: getattr(curves, name)[drawn] for name in ("observed", "expected", "share")}
    return item, {"theta": grid.nodes[node]} | columns


def _groups(data: ResponseData, grid: Grid) -> dict[int, list[int]]:
    """The cells of the model's grouping that each cell of the result is made of."""
    grouping = grid.model.grouping
    return {cell: [cell] for cell in data.cells()} if grouping == 0 else {0: data.cells(grouping)}
