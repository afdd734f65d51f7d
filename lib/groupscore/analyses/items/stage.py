"""The quality stage: item statistics, fit and DIF, stored with the run."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from groupscore.analyses.items.dif import FEWEST_STUDENTS, matched_columns, matched_table
from groupscore.analyses.items.item_fit import FitSums, curve_points
from groupscore.analyses.items.item_models import grid_for, item_model
from groupscore.analyses.items.matching import Comparison, Matching, match_early, matched_tables
from groupscore.analyses.items.reliability import item_table, statistics_kernel, statistics_table
from groupscore.analyses.items.response_data import ResponseData
from groupscore.common import limits
from groupscore.common.batches import total_of
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded
from groupscore.data.field_items import FIELD_STAGE, FieldItems
from groupscore.data.item_results import CURVE, with_stored_names
from groupscore.data.published import Published
from groupscore.data.responses import ItemSet
from groupscore.lake.lake import Lake
from groupscore.lake.runs import StageRecord
from groupscore.lake.schemas import NUMBERS
from groupscore.lake.variables import BACKGROUND, Variables
from groupscore.pipeline.stage import Earlier, Stage
from groupscore.quality.items.item_curves import Curves, information_as_taken
from groupscore.quality.items.posteriors import Grid
from groupscore.quality.items.summed_score_fit import summed_score_fit
from groupscore.results.result import Result
from groupscore.study.item_status import FIELD
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

_MOST_DEFAULT_VARIABLES, _MOST_DEFAULT_LEVELS = 5, 8
# Time grows with the square of a section's length, and every run would pay for it.
_MOST_ITEMS = 300
_SEX = re.compile(r"(d|it)?sex|gender|st004d01t?")
_TEXT = {"section", "group", "item", "subscale", "status", "term", "category", "flag"}
_TEXT |= {"variable", "focal", "focal_label", "reference", "reference_label"}
_COUNTS = ("n", "n_focal", "n_reference")


class Quality(Stage):
    """It needs the calibration alone, so new plausible values or tables do not repeat it.

    No group of a few students is stored: its name and numbers would be theirs.
    """

    name, follows = "quality", ("calibrate", FIELD_STAGE)

    @classmethod
    def of(cls, settings: Settings, items: ItemTable | None, scores: Sequence[str]) -> Self | None:
        return cls(settings) if items and settings.quality.enabled else None

    def check(self, variables: Variables, students: int) -> None:
        for name in self.settings.quality.dif or []:
            variables.find(name, "in quality.dif")

    def run(self, lake: Lake, earlier: Earlier) -> StageRecord:
        """Data that cannot bear the analyses leave the tables out, with the reason, and the run goes on."""
        fingerprint, details = self.fingerprint(earlier), dict[str, Any]()
        try:
            tables = self._tables(Published(lake, dict(earlier), self.settings), details)
        except InputError as error:
            log.warning("This run has no item statistics, fit or DIF. %s", error)
            tables, details = {}, {"reason": str(error)}
        for name, table in tables.items():
            lake.write_small(name, table, fingerprint)
        _report(tables)
        return StageRecord(fingerprint, {name: [fingerprint] for name in tables}, details)

    def _tables(self, published: Published, details: dict[str, Any]) -> dict[str, pa.Table]:
        names = self._dif_variables(published.ingested.variables)
        compared = [published.cells([name], "for DIF") for name in names]
        items = ItemSet.of(published)
        field = FieldItems.of_run(published, items.subscales)
        data = ResponseData(items, published.select({}), compared, field=field, with_errors=True)
        match_early(data, range(1, len(names) + 1))
        blocks, forms = data.covariance_sections(None), data.matching_sections(None)
        longest = max(map(len, [*blocks.items, *forms.items]))
        limits.require_within(longest, _MOST_ITEMS, "items in one section", "Use `reliability`, `fit` and `dif`.")
        grid = grid_for(data, item_model(data, by_version=True), None)
        comparisons = [
            each for index in range(len(names)) if (each := Comparison.of(data, index + 1, least=FEWEST_STUDENTS)).focal
        ]
        matching = Matching.of(data, comparisons, None)
        contrasts, influence = matching.contrasts(data, matched_tables(data, matching), "mh")
        fit = FitSums.of(data, grid, forms)
        sums = data.sum_each(
            {
                "items": (statistics_kernel(data, blocks), blocks),
                "fit": (data.weighed_as_calibrated(fit), None),
                "totals": (data.weighed_as_calibrated(fit.totals), forms),
                "dif": (influence, matching.sections),
            }
        )

        cells = data.cells(grid.model.grouping)
        test = summed_score_fit(grid, forms, sums["totals"], [cells], data.clustered)
        fits = [
            _fit("all", *each)
            for each in fit.tables(data, sums["fit"], cells, {k: v[0] for k, v in test.items()}, True)
        ]
        if len(cells) > 1:
            untested = {name: np.full(len(data.names), np.nan) for name in test}
            large = data.cells(grid.model.grouping, FEWEST_STUDENTS)
            large = [cell for cell in large if not data.verdict(cell, grid.model.grouping).suppressed[0]]
            for name, cell in zip(data.groupings[-1].names(np.array(large, int)), large, strict=True):
                fits += [_fit(name, *each) for each in fit.tables(data, sums["fit"], [cell], untested, False)]
        results = {"item_statistics": statistics_table(data, blocks, sums["items"], item_table)}
        results["item_fit"] = data.result(fits)
        if comparisons:
            columns = matched_columns(data, contrasts, sums["dif"], matching.max_score)
            results["item_dif"] = matched_table(data, matching, columns, "mh")
        met = information_as_taken(grid, total_of(sums["fit"]["curves"][cell] for cell in cells))
        details["nodes"] = grid.nodes.round(4).tolist()
        details["information"] = {items.subscales[subscale]: each.round(6).tolist() for subscale, each in met.items()}
        details |= {"dif": names, "variance": data.variance}
        return {name: _stored(each) for name, each in results.items()}

    def _dif_variables(self, variables: Variables) -> list[str]:
        """By default the reporting groups: sex, and the main conditioning variables with a few levels."""
        if (stated := self.settings.quality.dif) is not None:
            return list({folded(name): name for name in stated}.values())
        main = [variables.find(name, "for DIF") for name in self.settings.conditioning.main if name in variables]
        usual = [each for each in variables if each.role == BACKGROUND and _SEX.fullmatch(folded(each.name))]
        found = (each for each in [*usual, *main] if each.is_category or len(each.levels or []) == 2)
        names = [each.name for each in found if 2 <= len(each.levels or []) <= _MOST_DEFAULT_LEVELS]
        return list(dict.fromkeys(names))[:_MOST_DEFAULT_VARIABLES]


def _fit(group: str, data: ResponseData, grid: Grid, curves: Curves, rows: Result) -> Result:
    """Each item's row, with its curve as lists."""
    item, points = curve_points(data, grid, curves)
    starts = np.searchsorted(item, np.arange(1, len(curves.n)))
    lists = {name: [each.tolist() for each in np.split(points[name], starts)] for name in CURVE}
    rows = rows.with_columns(lists)
    return rows.with_keys({"group": [group] * rows.length}).take(curves.n > 0)


def _stored(result: Result) -> pa.Table:
    """Types go by the columns' names, never their values, so that every run has the same schema."""
    kinds = dict.fromkeys(_TEXT, pa.string()) | dict.fromkeys(_COUNTS, pa.int64()) | dict.fromkeys(CURVE, NUMBERS)
    columns = {
        name: pa.array(values, kinds.get(name, pa.float64()), from_pandas=True)
        for name, values in result.columns.items()
    }
    return with_stored_names(pa.table(columns))


def _report(tables: dict[str, pa.Table]) -> None:
    findings = {"item_statistics": "likely wrong key", "item_fit": "misfit", "item_dif": "large DIF"}
    for name, table in tables.items():
        rows = table.select([each for each in ("item", "status", "flag") if each in table.column_names]).to_pylist()
        found = (
            row["item"] + (" (field test)" if row.get("status") == FIELD else "")
            for row in rows
            if findings[name] in row["flag"]
        )
        if items := dict.fromkeys(found):
            level = logging.WARNING if name == "item_statistics" else logging.INFO
            log.log(level, "quality: %s in %s. See `export %s`.", findings[name], listing(items), name)
