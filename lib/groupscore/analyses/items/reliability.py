"""The `reliability` command: reliability, item statistics and distractor tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from groupscore.analyses.items.field_analysis import field_item_sums, field_sections
from groupscore.analyses.items.options import ItemAnalysis, Per
from groupscore.analyses.items.response_data import Kernel, ResponseData, by_section, each_of
from groupscore.common.batches import Sums
from groupscore.quality.items.consistency import alpha_influence, consistency
from groupscore.quality.items.influence import influence_sums, standard_errors
from groupscore.quality.items.item_statistics import covariance_sums, item_statistics, item_sums, option_statistics
from groupscore.quality.items.moments import Covariances
from groupscore.quality.items.sections import Sections
from groupscore.quality.items.sheets import Sheet
from groupscore.results.result import Result
from groupscore.results.roles import Role
from groupscore.study.item_status import FIELD, OPERATIONAL
from groupscore.study.options import By, Option
from groupscore.study.unused_options import refuse_unused
from groupscore.survey.variance import Replication


class ReliabilityRequest(ItemAnalysis):
    """Classical statistics of a test, its items and their options.

    Returns
    -------
    <by>, <by>_label, section
        The group, and the set of items that is taken for one test.
    statistic, estimate, se
        For the test: alpha with its design-based error, and its kin. For irt: the reliability of each subscale, by the
        items that each student met.
    item, subscale, mean, difficulty, sd, item_total, item_rest, biserial, biserial_rest, alpha, alpha_if_deleted
        For items: the mean score, the same over the top score, and correlations with the total and the rest score.
    percent_omitted, percent_not_reached
        For items.
    status
        Where a study has field-test items. Their total and rest score are both the operational total.
    code, kind, points, students, percent, mean_rest, point_biserial
        For options: each response code, how many gave it, and how they did on the other items.
    block, position, term, difference, difference_se, df, p, p_unadjusted
        For positions: a percentage, and its difference from the block's earliest position.
    n, weighted_n, flag
        The students, the sum of their weights, and any finding.

    Examples
    --------
    >>> study.reliability(per="form", by="sex")
    >>> study.reliability("options")

    References
    ----------
    docs/item-analysis.md defines each statistic.
    """

    in_order, manual = ("show",), "item-analysis.md#classical-statistics"

    show: Annotated[Literal["test", "items", "options", "positions", "irt"], Option("The table.")] = "test"
    by: By = []
    per: Per = None
    booklets: Annotated[Any, Option("For positions: each booklet's blocks and positions.", metavar="FILE")] = None

    def run(self, subject: Any) -> Result:
        if self.show == "irt":
            from groupscore.analyses.items.item_models import grid_of_selection
            from groupscore.analyses.items.routes import reliability_table

            refuse_unused({"per": self.per, "booklets": self.booklets}, "--show irt")
            with self.opened(subject, self.by) as data:
                return reliability_table(
                    data, grid_of_selection(data, bool(self.where), bool(self.by), by_version=True)
                )
        refuse_unused({"model": self.model}, "classical statistics")
        if self.show == "positions":
            from groupscore.analyses.items.positions import Booklets, position_table

            refuse_unused({"per": self.per}, "--show positions")
            booklets = Booklets.read(self.booklets)
            with self.opened(subject, self.by, [booklets.variable], with_errors=True) as data:
                return position_table(data, booklets)
        refuse_unused({"booklets": self.booklets}, f"--show {self.show}")
        with self.opened(subject, self.by, with_errors=self.show == "test", with_field=self.show != "test") as data:
            sections = data.covariance_sections(self.per)
            if self.show == "test":
                return _test_table(data, sections)
            table = item_table if self.show == "items" else _option_table
            return statistics_table(data, sections, data.sum(statistics_kernel(data, sections), sections), table)


def statistics_kernel(data: ResponseData, sections: Sections) -> Kernel:
    kernels = {OPERATIONAL: partial(by_section, sections, partial(item_sums, data.options))}
    if data.field:
        kernels[FIELD] = partial(field_item_sums, data.options.max_score, data.field_view.options)
    return partial(each_of, kernels)


def statistics_table(data: ResponseData, sections: Sections, sums: Sums, table: Callable[..., Result]) -> Result:
    """The `table` of items or of options, from the sums of `statistics_kernel`. Field-test items come last."""
    pieces = [table(data, sections, sorted(sums[OPERATIONAL].items()))]
    if sums.get(FIELD):
        view = data.field_view
        pieces.append(table(view, field_sections(len(view.names)), sorted(sums[FIELD].items())))
    return data.result(pieces)


def _test_table(data: ResponseData, sections: Sections) -> Result:
    sums = dict(data.sum_by_section(sections, covariance_sums))
    found = {key: Covariances.of(each["cross"]) for key, each in sums.items()}
    influence, pieces = data.sum(partial(_alpha_sums, data.design, sections, found), sections), []
    for (cell, section), moments in found.items():
        items, students = sections.items[section], sums[cell, section]["students"]
        dichotomous = bool(data.options.dichotomous[items].all())
        values = consistency(moments, students, data.subscale_of_item[items], dichotomous)
        values = {"n": students, "items": len(items)} | values
        se = standard_errors(data.design, influence[cell, section], 1)[0][0]
        columns = {
            "section": sections.names[section],
            "statistic": list(values),
            "estimate": np.array(list(values.values())),
            "se": np.where(np.isin(list(values), ("alpha", "kr20")), se, np.nan),
            "flag": _caution(moments, students),
        }
        rows = Result.of(columns, keys=["section", "statistic"])
        pieces.append(data.of_group(data.suppress_few(rows, students), cell))
    return data.result(pieces)


def item_table(data: ResponseData, sections: Sections, sums: Iterable[tuple[tuple[int, int], Sums]]) -> Result:
    """`sums` are the `item_sums` of each cell and section."""
    pieces = []
    for (cell, section), each in sums:
        items = sections.items[section]
        statistics = item_statistics(data.options.take(items), each)
        rows = Result.of({"section": sections.names[section]} | data.item_columns(items) | statistics, keys=["section"])
        pieces.append(data.of_group(data.suppress_few(rows, statistics["n"]), cell))
    return data.result(pieces)


def _option_table(data: ResponseData, sections: Sections, sums: Iterable[tuple[tuple[int, int], Sums]]) -> Result:
    """Every code that was given or that earns points."""
    pieces, width = [], data.options.codes.shape[1]
    for (cell, section), each in sums:
        options, statistics = data.options.take(sections.items[section]), option_statistics(each)
        by_code = {"code": options.codes, "kind": options.kinds, "points": options.points} | statistics
        columns = {"section": sections.names[section], "item": np.repeat(data.names[sections.items[section]], width)}
        columns |= {"students" if name == "n" else name: values.ravel() for name, values in by_code.items()}
        # How many gave a code, and even whether any did, tells of the answers, so `students` is no mere count.
        roles = dict.fromkeys(("section", "code", "kind", "points"), Role.KEY)
        rows, students = replace(Result.of(columns), roles=roles), np.repeat(statistics["n"].sum(axis=1), width)
        reportable = (students >= data.min_students) & ~data.verdict(cell).suppressed
        listed = (reportable & (statistics["n"].ravel() > 0)) | (options.points.ravel() > 0)
        pieces.append(data.of_group(data.suppress_few(rows, students).take(listed), cell))
    return data.result(pieces)


def _caution(found: Covariances, students: int) -> str:
    if len(found.n) < 2 or students < 2:
        return "needs two items and two students"
    if found.n.min() == 0:
        return "some items were never answered together"
    if np.diag(found.n).mean() < students / 2:
        return "students met few of these items: this is for a test of them all"
    return "some scores are missing, so covariances are pairwise" if found.n.min() < students else ""


def _alpha_sums(
    design: Replication | None, sections: Sections, found: dict[tuple[int, int], Covariances], sheet: Sheet
) -> Sums:
    sums = {}
    for key, part in sections.by_cell(sheet):
        influence = alpha_influence(found[key], *part.earned())
        sums[key] = influence_sums(design, part.students, np.zeros(1, int), influence[:, None])
    return sums
