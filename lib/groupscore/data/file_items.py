"""Which columns of a plain file are items, and how each is scored."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from groupscore.common import limits
from groupscore.common.batches import Distinct, Sums
from groupscore.common.errors import InputError, listing
from groupscore.common.names import chosen_columns, folded
from groupscore.data.file_columns import is_no_item, like_missing_codes, log_items_taken
from groupscore.data.file_source import FileSource
from groupscore.files.batch import RawBatch
from groupscore.files.source import Declared
from groupscore.files.values import code_text, is_no_number
from groupscore.study.item_status import OPERATIONAL, operational, refuse_misspelt, require_columns, status_of
from groupscore.study.records import Record, read_records
from groupscore.study.scoring import (
    ANSWERED,
    CODE_COLUMNS,
    NOT_PRESENTED,
    Outcome,
    Rule,
    score_step,
    scoring_rule,
    special_code,
)
from groupscore.study.sections.measurement import Scoring

log = logging.getLogger(__name__)

_RULE_COLUMNS = ("key", "score_map", "response_scores", *CODE_COLUMNS.values())


@dataclass(frozen=True)
class FileItem:
    """Where there is no item table, the `record` has only the item's name."""

    column: str
    record: Record
    rule: Rule
    max_score: float


def file_items(source: FileSource, table: Any, columns: Sequence[str], omitted: Sequence[Any]) -> list[FileItem]:
    """Those of the item `table`, or else the `columns`, or else every column of numbers that has no other use.

    The source's `missing` codes are not scored. The `omitted` ones, of which 'blank' is an empty cell, earn 0.
    """
    records = _records(source, table, columns)
    special = dict.fromkeys(sorted(source.missing), NOT_PRESENTED)
    special |= dict.fromkeys(map(special_code, omitted), "omitted")
    source.keep_codes({name: {*special, *_ruled_codes(record)} for name, record in records.items()})
    found = source.batches.sum(partial(_codes, list(records)))
    if not found:
        raise source.table.no_rows()
    guessed = table is None and not columns
    if guessed:
        records = {name: record for name, record in records.items() if _has_numbers(found[name].members)}
        if others := [name for name in source.table.columns if name not in records and name not in source.taken]:
            log.info("These columns are not taken for items: %s.", listing(others))
    if len(records) < 2:
        raise InputError(
            f"{source.name} has {len(records)} column(s) of scores, and at least two are needed. Give a row for "
            "each student and a column for each item, and score any letters by a `key` in --items."
        )
    limits.require_within(len(records), limits.ITEMS, "items", "Name them with --columns.")
    items = [_scored(source, name, record, found[name].members, special) for name, record in records.items()]
    if guessed:
        _refuse_non_items(source.name, items)
        log_items_taken(list(records))
    return items


def _ruled_codes(record: Record) -> set[str]:
    """The codes that an item's row says how to score."""
    entries = (entry for column in _RULE_COLUMNS for entry in (record.text(column) or "").split(";"))
    return {code_text(entry.partition("=")[0]) for entry in entries}


def _records(source: FileSource, table: Any, columns: Sequence[str]) -> dict[str, Record]:
    named = chosen_columns(columns, source.table.columns, source.name)
    if table is not None:
        whole = read_records(table, "items", ("item",))
        listed = operational(whole)
        if unscored := listing(each.required("item") for each in whole if status_of(each) != OPERATIONAL):
            log.info("These items are not operational, so they are left out: %s.", unscored)
        if columns:
            wanted = set(map(folded, named))
            listed = [record for record in listed if folded(record.required("item")) in wanted]
        else:
            listed = _in_file(source, listed, whole)
        return {source.table.column(each.required("item"), f"an item of {each.file}"): each for each in listed}
    if not columns:
        named = [name for name in named if not is_no_item(name)]
    return {name: Record(source.name, 0, {"item": name}) for name in named if name not in source.taken}


def _in_file(source: FileSource, listed: list[Record], whole: list[Record]) -> list[Record]:
    """Without the rest of a bank."""
    columns, known = set(map(folded, source.table.columns)), {folded(each.required("item")) for each in whole}
    absent = {name: each for each in listed if folded(name := each.required("item")) not in columns}
    others = [name for name in source.table.columns if folded(name) not in known and name not in source.taken]
    refuse_misspelt(source.name, list(absent), known & columns, others)
    banked = {name for name, each in absent.items() if each.text("b") or each.text("step1")}
    require_columns(source.name, listed, list(absent), banked)
    if absent:
        log.warning("%s has no column for %s. They are taken for the rest of a bank.", source.name, listing(absent))
    return [each for each in listed if each.required("item") not in absent]


def _codes(columns: list[str], batch: RawBatch) -> Sums:
    def of(column: str) -> Distinct:
        cells = pc.unique(batch.table[column]).drop_null()[: 4 * limits.RESPONSE_CODES].to_pylist()
        codes = {code_text(cell) for cell in cells}
        # Text needs no counting, and a column of names must not look like one of numbers.
        words = sorted(code for code in codes if math.isnan(_number(code)))
        return Distinct.of(codes if len(words) < len(codes) else words[:1], limits.RESPONSE_CODES)

    return {column: of(column) for column in columns}


def _number(code: str) -> float:
    return float(code) if re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", code) else math.nan


def _has_numbers(codes: Collection[str] | None) -> bool:
    return codes is None or any(not math.isnan(_number(code)) for code in codes)


def _scored(
    source: FileSource, column: str, record: Record, codes: Collection[str] | None, special: dict[str, str]
) -> FileItem:
    """`codes` are those found in the column, and `special` has the kinds of those that are no answers."""
    if codes is None:
        raise InputError(
            f"{source.name}, column '{column}' has too many values for an item. Name the items with --columns."
        )
    stated = record.number("max_score")
    special = dict.fromkeys(filter(is_no_number, codes), special.get("", NOT_PRESENTED)) | special
    given = sorted((code for code in codes if code not in special), key=_number)
    if _ends_in_a_half(record, given):
        stated = max(map(_number, given))
        record = replace(record, cells=record.cells | {"max_score": str(stated)})
    stated = stated and stated / score_step(record)
    if any(map(record.text, _RULE_COLUMNS)) or score_step(record) != 1:
        rule = scoring_rule(record, Declared(), Scoring(omitted="wrong"), int(stated) if stated else None, False)
    else:
        _refuse_non_scores(source, column, given, stated)
        rule = Rule([Outcome(code, ANSWERED, float(code), float(code)) for code in given], False, None)
    outcomes = [each for each in rule.outcomes if each.code not in special]
    earned = [
        each.conditioning for each in outcomes if each.conditioning > 0 and (each.code in codes or not rule.scored)
    ]
    top = stated or max(earned, default=1)
    outcomes = [each for each in outcomes if not each.conditioning > top]
    for code, kind in special.items():
        score = 0.0 if kind == "omitted" else math.nan
        outcomes.append(Outcome(code, kind, score, score))
    return FileItem(column, record, replace(rule, outcomes=outcomes), top)


def _ends_in_a_half(record: Record, codes: list[str]) -> bool:
    """Whether scores that the item's row says nothing of run in half points to a top such as 2.5."""
    if any(map(record.text, (*_RULE_COLUMNS, "max_score", "score_step", "b", "step1"))):
        return False
    scores = np.array([_number(code) for code in codes] or [0])
    in_range = scores.min() >= 0 and 1 < scores.max() < limits.ITEM_CATEGORIES / 2
    return bool(in_range and (scores % 0.5 == 0).all() and scores.max() % 1 == 0.5)


def _refuse_non_scores(source: FileSource, column: str, codes: list[str], top: float | None) -> None:
    scores, where = np.array([_number(code) for code in codes]), f"{source.name}, column '{column}'"
    if np.isnan(scores).any():
        if not np.isnan(scores).all():
            source.batches.sum(partial(_read_numbers, column))
        raise InputError(f"{where} holds no scores. To score it, give its `key` in an item table, with --items.")
    wrong = (scores < 0) | (scores > (top or math.inf))
    if top is None and code_text("none") not in source.missing:
        wrong |= like_missing_codes(scores)
    if wrong.any():
        # A longer number may be a student's id, which no message repeats.
        if not (strays := ",".join([code for code in np.array(codes)[wrong] if len(code) <= 4][:5])):
            raise InputError(f"{where} holds long numbers that are no scores. List any codes among them in --missing.")
        raise InputError(
            f"{where} holds {strays}, which looks like no score. Give --missing {strays} to leave it out or --omitted "
            f"{strays} to count it as wrong. Scores run from 0, up to the `max_score` that --items may give."
        )


def _read_numbers(column: str, batch: RawBatch) -> Sums:
    """Raises the error that names the row."""
    batch.numbers(column)
    return {}


def _refuse_non_items(file: str, items: list[FileItem]) -> None:
    """A group's code or an age among the scores would spoil every total."""
    usual = float(np.median([item.max_score for item in items]))
    for item in items:
        lowest = min((each.conditioning for each in item.rule.outcomes if each.kind == ANSWERED), default=0)
        if item.max_score > 10 * usual or (item.max_score > usual and lowest >= usual):
            raise InputError(
                f"{file}, column '{item.column}' has higher values than the others, so it may be no item. "
                "Name the items with --columns, as in --columns 'item*'."
            )
