"""Matches two groups on their totals, for DIF by Mantel and Haenszel's method or the SMD."""

from __future__ import annotations

import logging
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from groupscore.analyses.items.response_data import ResponseData, each_of
from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats, Ints
from groupscore.common.batches import Sums, add, total_of
from groupscore.common.errors import InputError, listing
from groupscore.files.values import code_text
from groupscore.quality.items.influence import influence_sums
from groupscore.quality.items.matched_dif import Contrast, Matched, Strata
from groupscore.quality.items.sections import Sections, form_sums
from groupscore.quality.items.sheets import Sheet
from groupscore.survey.variance import Replication

log = logging.getLogger(__name__)

MOST_MATCHED_CELLS = _MOST_EARLY_CELLS = 10_000_000

Contrasts = dict[tuple[int, int], Contrast]
"""By grouping and focal group."""
Influences = dict[tuple[int, int, int], Floats]
"""`Strata.influence` by grouping, focal group and section."""
_STUDENTS_TO_A_FORM = 32


@dataclass(frozen=True)
class Comparison:
    """The places among a grouping's levels of the reference and of each focal group."""

    grouping: int
    reference: int
    focal: list[int]

    @classmethod
    def of(cls, data: ResponseData, grouping: int, stated: Any = None, least: int = 1) -> Comparison:
        """The reference is the one stated, else the variable's own, else the lowest code that any student has."""
        variable, present = data.groupings[grouping].variables[0], data.cells(grouping, least)
        codes = {code_text((variable.levels or [])[place]): place for place in present}
        labels = {code_text(label): code_text(code) for code, label in variable.labels.items()}
        wanted = code_text(variable.reference if stated is None else stated)
        reference = codes.get(wanted, codes.get(labels.get(wanted, "")))
        if reference is None and stated is not None:
            raise InputError(f"No student has {variable.name} = {stated}. Choose the reference from: {listing(codes)}.")
        reference = min(present, default=0) if reference is None else reference
        return cls(grouping, reference, [place for place in present if place != reference])

    @property
    def cells(self) -> list[int]:
        return [self.reference, *self.focal]

    def sides(self, sheet: Sheet) -> Ints:
        """Each student's place among the `cells`, or -1."""
        cell = sheet.students.cells[:, self.grouping]
        place = np.full(max(cell.max(), *self.cells) + 2, -1)
        place[self.cells] = np.arange(len(self.cells))
        return place[cell]


@dataclass(frozen=True)
class Matching:
    """Students are matched on their total in a section's items of one subscale, the studied item included.

    Of the other items only the `anchor` counts, which by default is all. Field-test items are `sections.extra`.
    """

    sections: Sections
    max_score: Floats
    subscale_of_item: Ints
    comparisons: list[Comparison]
    anchor: Bools | None = None
    first_field_item: int | None = None

    @classmethod
    def of(cls, data: ResponseData, comparisons: list[Comparison], per: str | None) -> Matching:
        found = cls(data.matching_sections(per), data.options.max_score, data.subscale_of_item, comparisons)
        if per is None and found.size > MOST_MATCHED_CELLS:
            found = replace(found, sections=data.sections("block"))
        limits.require_within(found.size, MOST_MATCHED_CELLS, "cells to match in", "Compare fewer groups.")
        if comparisons and data.is_sparse(found.sections):
            log.warning(
                "Students met different parts of the items that they are matched on. If the items were chosen by "
                "ability, as in an adaptive test, only `dif --method irt` is valid."
            )
        return found

    def of_field_test(self, data: ResponseData) -> Matching:
        """With the field-test items after the others. They are in no block, so students are matched on whole tests."""
        view, first = data.field_view, len(self.max_score)
        sections, extra = (
            self.sections if self.sections.exclusive else data.whole_tests(),
            first + np.arange(len(view.names)),
        )
        found = Matching(
            replace(sections, part_of_item=np.r_[sections.part_of_item, 0 * extra - 1], extra=tuple(extra.tolist())),
            np.r_[self.max_score, view.options.max_score],
            np.r_[self.subscale_of_item, view.subscale_of_item],
            self.comparisons,
            np.r_[self._anchor, np.zeros(len(extra), bool)],
            first,
        )
        limits.require_within(found.size, MOST_MATCHED_CELLS, "cells to match in", "Compare fewer groups.")
        return found

    @property
    def _anchor(self) -> Bools:
        return np.ones(len(self.max_score), bool) if self.anchor is None else self.anchor

    @property
    def size(self) -> int:
        """The cells of item, total and level."""
        cells = sum(
            len(items) * (np.bincount(self.subscale_of_item[items], (self.max_score * self._anchor)[items]).max() + 1)
            for items in self.sections.items
        )
        return int(cells * sum(len(each.cells) for each in self.comparisons))

    def sums(self, sheet: Sheet) -> Sums:
        """A table for each grouping and section, whose levels are the comparison's `cells`."""
        return {
            (each.grouping, section): matched.table(part.students.weight, each.sides(part), len(each.cells))
            for section, part, matched in self._matched(sheet)
            for each in self.comparisons
        }

    def contrasts(self, data: ResponseData, tables: Sums, method: str) -> tuple[Contrasts, Callable[[Sheet], Sums]]:
        """The estimates, and what one more pass must sum for their design-based errors.

        Where one group of a pair lacks items, one more pass matches the pair on those that both have.
        """
        apart = self._apart(tables)
        own = data.sum(partial(each_of, {pair: each.sums for pair, each in apart.items()})) if apart else {}
        contrasts, influences = self._contrasts(tables, method, apart)
        kernels = [partial(self._influence_sums, data.design, influences)]
        for pair, matching in apart.items():
            found, influences = matching._contrasts(own[pair], method)
            contrasts |= found
            kernels.append(partial(matching._influence_sums, data.design, influences))
        return contrasts, partial(_all_of, kernels)

    def _apart(self, tables: Sums) -> dict[tuple[int, int], Matching]:
        """By grouping and focal group, a matching of its own for each pair whose groups have different items."""
        apart = {}
        for each in self.comparisons:
            has = np.zeros((len(each.cells), len(self.max_score)), bool)
            for section, table in _of_grouping(tables, each.grouping).items():
                has[:, self.sections.items[section]] |= table[0].any(axis=0)
            for focal, own in zip(each.focal, has[1:], strict=True):
                if (own != has[0]).any() and (own & has[0]).any():
                    sections, pair = self.sections.without(np.flatnonzero(own != has[0])), replace(each, focal=[focal])
                    apart[each.grouping, focal] = replace(self, sections=sections, comparisons=[pair])
        return apart

    def _contrasts(self, tables: Sums, method: str, skipped: Container[Any] = ()) -> tuple[Contrasts, Influences]:
        contrasts, influences = {}, {}
        for each in self.comparisons:
            own = _of_grouping(tables, each.grouping)
            for side, focal in enumerate(each.focal, 1):
                if (each.grouping, focal) in skipped:
                    continue
                strata = {
                    section: Strata.of(table, 0, side, *self._totals(self.sections.items[section]))
                    for section, table in own.items()
                }
                sums = total_of(self._by_item(section, found.sums()) for section, found in strata.items())
                contrasts[each.grouping, focal] = contrast = Contrast(sums, (self.max_score == 1) & (method == "mh"))
                for section, found in strata.items():
                    influences[each.grouping, focal, section] = found.influence(contrast, self.sections.items[section])
        return contrasts, influences

    def _matched(self, sheet: Sheet) -> Iterator[tuple[int, Sheet, Matched]]:
        if self.first_field_item is not None:
            sheet = sheet.with_field_items(self.first_field_item)
        compared = np.any([each.sides(sheet) >= 0 for each in self.comparisons], axis=0)
        for section, part in self.sections.split(sheet.of_students(compared)) if compared.any() else ():
            items = part.items
            yield section, part, Matched.of(*part.earned(), self.max_score[items], *self._totals(items))

    def _totals(self, items: Ints) -> tuple[Ints, Bools]:
        return self.subscale_of_item[items], self._anchor[items]

    def _by_item(self, section: int, sums: dict[str, Floats]) -> Sums:
        items = self.sections.items[section]
        return {name: np.bincount(items, values, len(self.max_score)) for name, values in sums.items()}

    def _influence_sums(self, design: Replication | None, influences: Influences, sheet: Sheet) -> Sums:
        sums: Sums = {}
        for section, part, matched in self._matched(sheet):
            for each in self.comparisons:
                sides = each.sides(part)
                for side, focal in enumerate(each.focal, 1):
                    if (lines := influences.get((each.grouping, focal, section))) is not None:
                        rows = np.flatnonzero((sides == 0) | (sides == side))
                        influence = matched.influence(lines, rows, sides[rows] == side)
                        found = influence_sums(design, part.students.take(rows), part.items, influence)
                        add(sums, {(each.grouping, focal): found})
        return sums


def _of_grouping(tables: Sums, grouping: int) -> dict[int, Floats]:
    return {section: table for (own, section), table in sorted(tables.items()) if own == grouping}


def _all_of(parts: Sequence[Callable[[Sheet], Sums]], sheet: Sheet) -> Sums:
    return total_of(part(sheet) for part in parts)


@dataclass(frozen=True)
class _Tables:
    """By grouping and the form's blocks; None once given up."""

    found: Sums | None

    def __add__(self, other: _Tables) -> _Tables:
        if self.found is None or other.found is None:
            return _Tables(None)
        both = total_of([self.found, other.found])
        return _Tables(both if sum(table[0].size for table in both.values()) <= _MOST_EARLY_CELLS else None)


def match_early(data: ResponseData, groupings: range) -> None:
    """Have the first pass take the tables by form, before it is known whether students will be matched on forms.

    They usually are, and the stage then saves a pass. Where the forms are many or small, the attempt is given up.
    """
    if data.given_blocks and groupings:
        every_level = [Comparison(each, 0, list(range(1, data.groupings[each].shape[0]))) for each in groupings]
        by_block = Matching(data.given_blocks, data.options.max_score, data.subscale_of_item, every_level)
        data.with_census = partial(_tables, by_block)


def matched_tables(data: ResponseData, matching: Matching) -> Sums:
    """The totals of `matching.sums`: from the first pass if it has them, and else from one of their own."""
    found, sections = data.census.get("matched", _Tables(None)).found, matching.sections
    if found is None or sections is not data.forms:
        return data.sum(matching.sums, sections) if matching.comparisons else {}
    cells = {each.grouping: each.cells for each in matching.comparisons}
    return {
        (grouping, sections.members.index(form)): table[:, :, cells[grouping]]
        for (grouping, form), table in found.items()
        if grouping in cells
    }


def _tables(by_block: Matching, sheet: Sheet) -> Sums:
    blocks = by_block.sections
    forms = sorted(form_sums(blocks, 1 + len(sheet) // _STUDENTS_TO_A_FORM, sheet)["forms"].members or ())
    matching = replace(by_block, sections=replace(blocks, members=forms, exclusive=True))
    if not forms or matching.size > _MOST_EARLY_CELLS:
        return {"matched": _Tables(None)}
    return {"matched": _Tables({(each, forms[form]): table for (each, form), table in matching.sums(sheet).items()})}
