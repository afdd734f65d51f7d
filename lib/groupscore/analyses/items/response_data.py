"""The selected students' responses as sheets, with the sections that their items fall into."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from groupscore.analyses.items.batches import BatchReader, Rescoring, options_of
from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints
from groupscore.common.batches import Largest, Sums, total_of
from groupscore.common.errors import InputError
from groupscore.data.cells import Cells
from groupscore.data.field_items import FIELD_PACKED, FieldItems
from groupscore.data.responses import ItemSet, distinct_names
from groupscore.data.sample_weights import SampleWeights
from groupscore.data.scorer import PACKED
from groupscore.data.selection import Selection
from groupscore.data.source import MOST_GROUPS
from groupscore.data.student_rows import naming_columns
from groupscore.data.support import Verdicts
from groupscore.engine.protocol import Dataset
from groupscore.quality.items.item_statistics import Options
from groupscore.quality.items.sections import (
    Sections,
    form_sums,
    inferred_blocks,
    is_routed,
    meeting_sums,
    routing_sums,
)
from groupscore.quality.items.sheets import ResponseBatch, Sheet
from groupscore.results.result import Result
from groupscore.results.roles import Role
from groupscore.study.item_status import FIELD, OPERATIONAL
from groupscore.study.records import Record
from groupscore.study.scale_table import ScaleTable
from groupscore.study.scoring import score_step

Kernel = Callable[[Sheet], Sums]

_MOST_ITEMS_TO_SORT, _MOST_ITEMS_IN_A_SECTION, _MOST_FORMS, _MOST_COVARIANCES = 2_000, 1_000, 500, 10_000_000
_STUDENTS_TO_MATCH_ON_A_FORM, _SPARSE = 150, 0.7
# Large batches hold many students of each form, so sheets are few.
_STUDENTS_IN_A_BATCH = 50_000


class ResponseData:
    """Grouping 0 is the selection's cells, the `contrasts` follow, and a study's calibration groups come last.

    A file has no `parameters` if they are to be estimated, with the `model` or with its item table's. `design` is None
    where students vary one by one. `with_theta` reads any plausible values, and `with_errors` any replicate weights.
    `clustered` is the design by which tests of fit are then corrected, unless it is a simple random sample.
    `as_calibrated` weighs a study's samples as its calibration did. The responses to any `field` items are beside
    each sheet's own, and the kernels that do not look for them never see them.
    """

    status = OPERATIONAL
    with_census: Kernel | None = None
    """Further sums for the first pass to take."""

    def __init__(
        self,
        items: ItemSet,
        selection: Selection,
        contrasts: Sequence[Cells] = (),
        *,
        model: str | None = None,
        metric: float | None = None,
        with_errors: bool = False,
        with_theta: bool = False,
        as_calibrated: bool = False,
        field: FieldItems | None = None,
    ) -> None:
        source, run, individual = items.source, items.calibrated, selection.keeps_weightless
        self.items, self.source, self.selection, self.model_name = items, source, selection, model
        self.names, self.subscale_of_item = np.array(items.names), items.subscale_of_item
        # A run's parameters may differ by group, so they come from `item_model` alone.
        self.parameters = None if model or run else items.parameters(metric)
        self.score_step = score_steps(items.records)
        max_score = self.parameters.max_score if self.parameters else items.max_score
        self.options = options_of(items.outcomes, max_score, self.score_step)
        self.groupings = [selection.cells, *contrasts, *(run.calibration_groups()[:1] if run else ())]
        self.design = source.design if source.design.count else None
        self.clustered = self.design if with_errors and not source.design.is_simple else None
        self.seed = run.published.settings.seed if run else 1
        self._as_calibrated, self.field = as_calibrated, field
        reporting = source.support.reporting
        self.min_students = reporting.min_students if reporting.suppress else 0

        scores = []
        if run and with_theta and "condition" in run.published.stages:
            scores = [run.published.scores[name] for name in run.subscales]
        students = items.students(
            selection,
            (*PACKED, *(FIELD_PACKED if field else ()), *(items.of_individuals if individual else ())),
            scores=scores,
            variables=[variable for cells in self.groupings[1:] for variable in cells.variables],
            columns=naming_columns(source) if individual else (),
            replicates=with_errors,
            batch_size=_STUDENTS_IN_A_BATCH,
        )
        of_field = None
        if field:
            of_field = Rescoring.of(field.outcomes, _field_options(field), score_steps(field.records), individual)
        reader = BatchReader(
            Rescoring.of(items.outcomes, self.options, self.score_step, individual),
            self.groupings,
            source.support,
            self.design if with_errors else None,
            scores,
            self.scales if scores else None,
            individual,
            self.subscale_of_item,
            of_field,
        )
        self.batches = students.map(reader)

    @property
    def scales(self) -> ScaleTable:
        """A file's scores are on theta."""
        if run := self.items.calibrated:
            return run.scales
        ones = np.ones(len(self.items.subscales))
        return ScaleTable(self.items.subscales, 0 * ones, ones, None)

    @cached_property
    def sheets(self) -> Dataset[tuple[list[Sheet], Sums]]:
        return self.batches.map(partial(_sheets, self._calibration_factors if self._as_calibrated else None)).keep()

    @property
    def _calibration_factors(self) -> Floats | None:
        run = self.items.calibrated
        return SampleWeights.stored(run.published.ingested, run.published.stages["calibrate"]).factors if run else None

    def weighed_as_calibrated(self, kernel: Kernel) -> Kernel:
        """For a kernel that shares its pass with others, which keep the students' own weights."""
        return partial(_reweighted, self._calibration_factors, kernel)

    def sum(self, kernel: Kernel, sections: Sections | None = None) -> Sums:
        """Name the `sections` if the kernel takes each of them on its own."""
        return self.sum_each({0: (kernel, sections)}).get(0, {})

    def sum_each(self, kernels: Mapping[Any, tuple[Kernel, Sections | None]]) -> Sums:
        """Several sums in one pass, each with its sections as in `sum`.

        Among very many forms a sheet has a few students of each block, so kernels of blocks get sheets of their own.
        """
        whole, of_blocks = dict[Any, Kernel](), dict[Any, Kernel]()
        for name, (kernel, sections) in kernels.items():
            gathers = sections is not None and sections is self.blocks and self.forms is None and not self.field
            (of_blocks if gathers else whole)[name] = kernel
        return self.sheets.sum(partial(_over_sheets_and_blocks, whole, of_blocks, self.blocks if of_blocks else None))

    def sum_by_section(self, sections: Sections, kernel: Kernel) -> list[tuple[tuple[int, int], Sums]]:
        """The total of each (cell, section), in their order."""
        return sorted(self.sum(partial(by_section, sections, kernel), sections).items())

    @cached_property
    def census(self) -> Sums:
        """The first pass: `students`, each grouping's `cells`, those `left_out`, and who met which items."""
        used = np.flatnonzero(self.items.used)
        if not (blocks := self.given_blocks):
            limits.require_within(len(used), _MOST_ITEMS_TO_SORT, "items without a block", "Give each a `block`.")
        meetings = partial(_form_sums, blocks) if blocks else partial(meeting_sums, used)
        found = self.sheets.sum(partial(_census, meetings, self.with_census, self.subscale_of_item))
        if not found.get("students"):
            raise InputError("No student with a positive weight has a response. Check the items, and `where`.")
        for cells in found["cells"].values():
            limits.require_within(len(cells), MOST_GROUPS, "groups", "Use fewer variables.")
        return found

    def cells(self, grouping: int = 0, least: int = 1) -> list[int]:
        """Those with at least so many students."""
        return sorted(cell for cell, size in self.census["cells"][grouping].items() if cell >= 0 and size >= least)

    @cached_property
    def given_blocks(self) -> Sections | None:
        stated = [record.text("block") for record in self.items.records]
        return self._sections_of(*distinct_names([name or "other" for name in stated])) if any(stated) else None

    @cached_property
    def blocks(self) -> Sections:
        if self.given_blocks:
            return self.given_blocks
        found, part_of_item = inferred_blocks(self.census["meetings"]), np.full(len(self.names), -1)
        part_of_item[self.items.used] = found.part_of_item
        return replace(found, part_of_item=part_of_item)

    @cached_property
    def forms(self) -> Sections | None:
        """The sets of blocks that students met, unless they are too many."""
        blocks = self.blocks
        if len(blocks) == 1:
            return blocks
        found = self._of_forms["forms"]
        return found.members and Sections(blocks.part_of_item, blocks.parts, sorted(found.members), exclusive=True)

    @cached_property
    def _of_forms(self) -> Sums:
        return self.census if self.given_blocks else self.sum(partial(_form_sums, self.blocks))

    @cached_property
    def is_routed(self) -> bool:
        """A form's students were then chosen by their score on a part of it, so its items are not independent."""
        return len(self.blocks) > 1 and is_routed(self.blocks, self._of_forms["routing"])

    def sections(self, per: str | None) -> Sections:
        """By default the blocks, or the whole test if everyone met it."""
        match per or ("pool" if self.forms and len(self.forms) == 1 else "block"):
            case "block":
                found: Sections | None = self.blocks
            case "form":
                found = self.forms
            case "subscale":
                found = self._sections_of(self.subscale_of_item, self.items.subscales)
            case _:
                found = self._sections_of(np.zeros(len(self.names), int), ["all"])
        if found is None:
            raise InputError(f"The students met more than {_MOST_FORMS} sets of blocks. Use --per block.")
        longest = max(map(len, found.items))
        limits.require_within(longest, _MOST_ITEMS_IN_A_SECTION, "items in one section", "Give the items a `block`.")
        return found

    def covariance_sections(self, per: str | None) -> Sections:
        """The sections, if the covariances of their items in every cell can be held."""
        sections = self.sections(per)
        count = len(self.cells()) * sum(len(items) ** 2 for items in sections.items)
        limits.require_within(count, _MOST_COVARIANCES, "covariances of items", "Use fewer groups, or --per block.")
        return sections

    def matching_sections(self, per: str | None, groups: int = 1) -> Sections:
        """The sections on whose totals students are matched: by default the forms, if each has enough students."""
        enough = self.forms and self.census["students"] >= _STUDENTS_TO_MATCH_ON_A_FORM * len(self.forms) * groups
        return self.sections(per or ("form" if enough and not self.is_routed else None))

    def whole_tests(self) -> Sections:
        """One section for everyone: the pool, or in a multistage test the blocks that all students met."""
        pool = self.sections("pool")
        if not (self.forms and self.is_routed):
            return pool
        of_all = list(set.intersection(*map(set, self.forms.members)))
        return pool.without(np.flatnonzero(~np.isin(self.blocks.part_of_item, of_all))) if of_all else self.forms

    def is_sparse(self, sections: Sections) -> bool:
        """Whether students met only a part of even the shortest section, as in an adaptive test."""
        return self.census["responses"] < _SPARSE * self.census["students"] * min(map(len, sections.items))

    def _sections_of(self, part_of_item: Ints, names: Sequence[str]) -> Sections:
        """An item that nobody met lies in none."""
        return Sections.of(part_of_item, names).without(np.flatnonzero(~self.items.used))

    def item_columns(self, items: Ints | slice = slice(None)) -> dict[str, Any]:
        columns = {"item": self.names[items], "subscale": np.array(self.items.subscales)[self.subscale_of_item[items]]}
        return columns | ({"status": np.full(len(columns["item"]), self.status)} if self.field else {})

    @cached_property
    def field_view(self) -> ResponseData:
        """The same students with the field-test items' names and options, to make those items' rows of a table."""
        assert self.field is not None and self.census  # the copy shares the first pass
        view = copy.copy(self)
        view.names, view.subscale_of_item = np.array(self.field.names), self.field.subscale_of_item
        view.options, view.status = _field_options(self.field), FIELD
        return view

    def verdict(self, cell: int, grouping: int = 0) -> Verdicts:
        """What the reporting rules make of one group."""
        sums, students = self.census["support"][grouping], self.census["cells"][grouping][cell]
        return self.source.support.judge(sums, np.zeros(1, int), np.array([cell]), np.array([students]))

    def suppress_few(self, rows: Result, students: Any) -> Result:
        """A row may rest on too few students even in a large group, since each meets only some of the items."""
        reason = f"suppressed: fewer than {self.min_students} students"
        rows = replace(rows, roles=rows.roles | {"status": Role.KEY})
        return rows.suppress(np.less(students, self.min_students), reason)

    def judged(self, rows: Result, cell: int, grouping: int = 0) -> Result:
        """The rows without what the reporting rules deny to a group. Its clusters matter only to a standard error."""
        verdict = self.verdict(cell, grouping)
        if verdict.suppressed[0] or (verdict.without_error[0] and "se" in rows.columns):
            return verdict.applied(rows, np.zeros(rows.length, int))
        return rows

    def of_group(self, rows: Result, cell: int) -> Result:
        """The rows as their group may be reported, after the code and label of each `by` variable."""
        columns = self.selection.cells.codes_and_labels(np.array([cell]))
        return self.judged(rows, cell).grouped({name: value * rows.length for name, value in columns.items()})

    @property
    def variance(self) -> str:
        return self.design.describe(1) if self.design else "simple random sampling"

    def result(self, pieces: Iterable[Result]) -> Result:
        found = Result.stacked(pieces)
        if not found.columns:
            raise InputError("There is nothing to analyse: no group has students with enough items in common.")
        # The tests of fit have no `se`, but their `deff` and `gap_sd` come from the design.
        variance = self.variance if {"se", "deff", "gap_sd"} & found.columns.keys() else "none is estimated"
        return replace(found, variance=variance, left_out=self.source.left_out(self.census["left_out"]))


def score_steps(records: Sequence[Record]) -> Floats:
    return np.array([score_step(record) for record in records])


def _form_sums(blocks: Sections, sheet: Sheet) -> Sums:
    return form_sums(blocks, _MOST_FORMS, sheet) | routing_sums(blocks, sheet)


def _field_options(field: FieldItems) -> Options:
    return options_of(field.outcomes, field.max_score, score_steps(field.records))


def by_section(sections: Sections, kernel: Kernel, sheet: Sheet) -> Sums:
    return {key: kernel(part) for key, part in sections.by_cell(sheet)}


def each_of(kernels: Mapping[Any, Kernel], sheet: Sheet) -> Sums:
    """Several sums in one pass."""
    return {name: kernel(sheet) for name, kernel in kernels.items()}


def _sheets(factors: Floats | None, batch: ResponseBatch) -> tuple[list[Sheet], Sums]:
    return [sheet if factors is None else sheet.reweighted(factors) for sheet in batch.sheets()], batch.sums


def _reweighted(factors: Floats | None, kernel: Kernel, sheet: Sheet) -> Sums:
    return kernel(sheet if factors is None else sheet.reweighted(factors))


def _over_sheets(kernel: Kernel, batch: tuple[list[Sheet], Any]) -> Sums:
    return total_of(map(kernel, batch[0]))


def _over_sheets_and_blocks(
    whole: Mapping[Any, Kernel],
    of_blocks: Mapping[Any, Kernel],
    blocks: Sections | None,
    batch: tuple[list[Sheet], Any],
) -> Sums:
    gathered = () if blocks is None else blocks.gathered(batch[0])
    return _over_sheets(partial(each_of, whole), batch) | total_of(each_of(of_blocks, sheet) for sheet in gathered)


def _census(meetings: Kernel, more: Kernel | None, subscale: Ints, batch: tuple[list[Sheet], Sums]) -> Sums:
    def of_sheet(sheet: Sheet) -> Sums:
        cells = [np.unique(column, return_counts=True) for column in sheet.students.cells.T]
        of_subscale = subscale[sheet.items, None] == np.unique(subscale[sheet.items])
        return {
            **meetings(sheet),
            **(more(sheet) if more else {}),
            "students": len(sheet),
            "subscales": dict.fromkeys(subscale[sheet.items[~np.isnan(sheet.scores).all(axis=0)]].tolist(), 1),
            "responses": int(sheet.presented.sum()),
            "cells": {index: dict(np.transpose(found).tolist()) for index, found in enumerate(cells)},
            "longest": Largest(int((sheet.presented.astype(np.float32) @ of_subscale.astype(np.float32)).max())),
        }

    return _over_sheets(of_sheet, batch) | batch[1]
