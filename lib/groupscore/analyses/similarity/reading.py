"""Reads the chosen options, and the key, from a plain file or from a published run."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from groupscore.analyses.similarity.omits import codes_for_no_answer
from groupscore.analyses.similarity.sitting import AnswerSheets, Sitting
from groupscore.common import limits
from groupscore.common.arrays import Bools, Ints
from groupscore.common.errors import InputError, listing
from groupscore.common.keyed_random import Keys, mix, row_keys, scoped
from groupscore.common.names import folded
from groupscore.data.file_columns import SITE_COLUMNS, item_columns
from groupscore.data.plain_files import Levels, RawBatch, levels_of
from groupscore.data.published import Published
from groupscore.data.responses import ItemSet
from groupscore.data.selection import Selection
from groupscore.data.source import ResponseColumns
from groupscore.data.student_columns import category_keys
from groupscore.data.students import Students
from groupscore.engine.tables import packed_column, unpacked, values_of
from groupscore.files.values import NO_NUMBER, as_text, code_text
from groupscore.lake.variables import Variable
from groupscore.study.records import read_records
from groupscore.study.scoring import ANSWERED

if TYPE_CHECKING:
    from groupscore.analyses.similarity.request import SimilarityRequest
    from groupscore.data.file_source import FileSource

log = logging.getLogger(__name__)

FEWEST_ITEMS, MOST_OPTIONS, MOST_ITEM_OPTIONS = 5, 30, 10_000


@dataclass(frozen=True)
class _Options:
    """How to get the options chosen: `read` gives them with axes (examinee, item), and each examinee's form."""

    shape: tuple[int, int]
    right: Bools | None
    columns: ResponseColumns
    read: Callable[[pa.Table], tuple[Ints, Keys]]
    form: Variable | None = None


def read_sitting(source: Any, selection: Selection, request: SimilarityRequest) -> tuple[Sitting, bool]:
    """The examinees, and whether they have sites. In a study, sites and ids are each a jurisdiction's own."""
    is_study = isinstance(source, Published)
    school = source.stated_design["school"] if is_study else source.table.find(*SITE_COLUMNS)

    def variable(name: str) -> Variable:
        means_school = is_study and school and folded(name) == "school"
        return source.variable(school if means_school else name, "to compare examinees")

    within = list(map(variable, request.within))
    site = [variable(name) for name in (request.site, school, *request.within) if name][:1]
    if is_study:
        site = list({each.name: each for each in (*source.id_scope, *site)}.values())
    if request.show == "sites" and not site:
        raise InputError("A summary by site needs each examinee's site. Name its column with --site.")
    options = _of_study(source, request) if is_study else _of_file(source, request)
    size = options.shape[0] * options.shape[1]
    limits.require_within(size, MOST_ITEM_OPTIONS, "items times options", "Choose items with --columns.")
    variables = [*within, *site, *filter(None, [options.form])]
    students = source.students(
        selection, variables=variables, columns=["id"], responses=options.columns, replicates=False
    )
    sheets = students.map(partial(_sheets, options.read, within, site))
    return Sitting.of(source.name, sheets, options.shape, options.right, is_study or bool(options.form)), bool(site)


def _sheets(
    read: Callable[[pa.Table], tuple[Ints, Keys]], within: list[Variable], site: list[Variable], students: Students
) -> AnswerSheets:
    table, room = students.table, np.ones(len(students), np.uint64)
    if within:
        room += students.sample.astype(np.uint64)
    for variable in within:
        keys = category_keys(table[variable.column])
        room = scoped(keys, room) * ((keys != 0) & (room != 0))
    sites = _texts(table[site[0].column]) if site else np.full(len(table), "", object)
    for variable in site[1:]:
        sites = sites + "/" + _texts(table[variable.column])
    ids, (answers, form) = _texts(table["id" if "id" in table.column_names else "row"]), read(table)
    return AnswerSheets(students.key, ids, sites, room, form, answers, np.zeros(len(table)))


def _texts(column: pa.ChunkedArray) -> np.ndarray:
    return values_of(as_text(column).fill_null(""))


def _of_study(published: Published, request: SimilarityRequest) -> _Options:
    used = ItemSet.of(published, columns=request.columns).used
    number_of_item = np.where(used, np.cumsum(used) - 1, -1)
    option_of, rights = np.full((len(used), 256), -1, np.int8), [list[bool]() for _ in range(used.sum())]
    for each in published.lake.small("outcomes", published.ingested.record).to_pylist():
        if used[each["index"]] and each["kind"] == ANSWERED and each["students"]:
            own = rights[number_of_item[each["index"]]]
            limits.require_within(
                len(own) + 1, MOST_OPTIONS, f"options of {each['item']}", "Leave it out of --columns."
            )
            option_of[each["index"], each["place"]] = len(own)
            own.append(each["conditioning"] == each["max_score"])
    width = max([1, *map(len, rights)])
    right = np.array([[*own, *[False] * (width - len(own))] for own in rights])
    read = partial(_stored_options, number_of_item, option_of)
    return _Options((len(rights), width), right, ResponseColumns(["items", "codes"]), read)


def _stored_options(number_of_item: Ints, option_of: Ints, table: pa.Table) -> tuple[Ints, Keys]:
    """A form is the set of items that were presented."""
    (offsets, stored), codes = unpacked(table["items"], np.uint16), unpacked(table["codes"], np.uint8)[1]
    items = number_of_item[stored]
    # The last column takes the items that were not chosen.
    answers = np.full((len(table), number_of_item.max() + 2), -1, np.int8)
    answers[np.repeat(np.arange(len(table)), np.diff(offsets)), items] = option_of[stored, codes]
    return answers[:, :-1], row_keys(mix(items.astype(np.uint64)) * (items >= 0), offsets)


def _of_file(source: FileSource, request: SimilarityRequest) -> _Options:
    """Options are any codes, and need no key: a file's items are not scored."""
    table, key = source.table, _stated_key(request.key)
    if request.id:
        source.id = table.column(request.id, "for the id")
    form_column = request.form or table.find("form", "booklet")
    form = source.variable(form_column, "for the form") if form_column else None
    items = item_columns(
        table, request.columns or (list(key) if isinstance(key, dict) else []), {*source.taken, source.id}
    )
    if len(items) < FEWEST_ITEMS:
        raise InputError(
            f"{table.name} needs a row for each examinee and a column for each of {FEWEST_ITEMS} items or more. Check "
            "--columns. For a row for each response, give the file as `responses` in a study."
        )
    blank = {*source.missing, *map(code_text, NO_NUMBER)}
    options = [
        Levels(each.column, tuple(name for name in each.names if code_text(name) not in blank))
        for each in levels_of(source.batches, items, MOST_OPTIONS)
    ]
    if code_text("none") not in source.missing:
        options = _without_omits(options, key)
    if not any(options):
        raise InputError(f"{table.name} has no answers. Check that the file is complete, and --missing.")
    shape, columns = (len(items), max(map(len, options))), ResponseColumns(pack=partial(_packed_options, options))
    return _Options(shape, _right(key, options, shape), columns, partial(_unpacked_options, len(items), form), form)


def _without_omits(options: list[Levels], key: dict[str, Any] | list[Any] | None) -> list[Levels]:
    """Two who stopped early share a run of some code for no answer, which would be flagged as copying."""
    answers = key.values() if isinstance(key, dict) else key or []
    keyed = {code_text(code) for answer in answers for code in str(answer).split(";")}
    omits = codes_for_no_answer([set(map(code_text, each.names)) for each in options], keyed)
    if any(omits):
        log.warning(
            "These codes are taken for no answer: %s. With --missing none, only the codes that you list are.",
            listing(f"'{code}'" for code in sorted(set().union(*omits))),
        )
    return [
        Levels(each.column, tuple(name for name in each.names if code_text(name) not in own))
        for each, own in zip(options, omits, strict=True)
    ]


def _packed_options(options: list[Levels], batch: RawBatch) -> dict[str, pa.Array]:
    answers = np.column_stack([levels.places(batch) for levels in options]).astype(np.int8)
    return {"codes": packed_column(np.arange(len(batch) + 1) * len(options), answers.ravel())}


def _unpacked_options(items: int, form: Variable | None, table: pa.Table) -> tuple[Ints, Keys]:
    forms = category_keys(table[form.column]) if form else np.zeros(len(table), np.uint64)
    return unpacked(table["codes"], np.int8)[1].reshape(len(table), items), forms


def _stated_key(key: Any) -> dict[str, Any] | list[Any] | None:
    """By item, or in the items' order."""
    if key is None or isinstance(key, Mapping):
        return dict(key) if key else None
    if isinstance(key, list | tuple):
        return list(key)
    if isinstance(key, str) and not re.search(r"[./\\]", key):
        return re.split(r"[,\s]+", key.strip()) if re.search(r"[,\s]", key.strip()) else list(key.strip())
    records = read_records(key, "key", ("item", "key"))
    return {record.required("item"): record.required("key") for record in records}


def _right(key: dict[str, Any] | list[Any] | None, options: list[Levels], shape: tuple[int, int]) -> Bools | None:
    if not key and all({*map(code_text, each.names)} <= {"0", "1"} for each in options):
        log.info("The answers are 0 and 1, so they are read as scores. The options chosen would tell far more.")
        key = [1] * len(options)
    if not key:
        return None
    if isinstance(key, dict):
        by_item = {folded(str(item)): answer for item, answer in key.items()}
        if unkeyed := [each.column for each in options if folded(each.column) not in by_item]:
            raise InputError(f"The key has no answer for {listing(unkeyed)}. Add them, or leave them out of --columns.")
        key = [by_item[folded(each.column)] for each in options]
    if len(key) != len(options):
        raise InputError(f"The key has {len(key)} answers for {len(options)} items. Check it, or give --columns.")
    right = np.zeros(shape, bool)
    for item, (answer, levels) in enumerate(zip(key, options, strict=True)):
        right[item, : len(levels)] = [
            code_text(name) in map(code_text, str(answer).split(";")) for name in levels.names
        ]
    if (unchosen := ~right.any(axis=1)).mean() > 0.5:
        raise InputError(
            f"Nobody gave the key's answer to {unchosen.sum()} items. Write the key in the file's own codes."
        )
    return right
