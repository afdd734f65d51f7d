"""One pass over the cleaned rows: sizes, the variables' types and levels, and response counts."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.batches import Distinct, Largest, Sums
from groupscore.common.errors import InputError, are_categories, fit_for_a_log, listing
from groupscore.common.names import plain_number
from groupscore.data.scorer import Scorer
from groupscore.engine.tables import values_of
from groupscore.files.values import as_numbers, code_text, like_country_codes, spellings_of
from groupscore.lake.schemas import column_for
from groupscore.lake.variables import STORED_LEVELS, Variable
from groupscore.pipeline.ingest.cleaning import declared_missing_column, only_na_column
from groupscore.pipeline.ingest.columns import VariableRule
from groupscore.pipeline.ingest.matches import joined_row_column, matches_in, reported
from groupscore.pipeline.ingest.spellings import Spellings, keeps_letter_case, usual_spellings
from groupscore.study.country_names import country_names

log = logging.getLogger(__name__)

_OFTEN_NUMBERS, _MANY_LEVELS = 0.3, 20


def profile(names: list[str], sample_names: list[str], scorer: Scorer | None, table: pa.Table) -> Sums:
    """What a cleaned batch contributes."""
    present = set(table.column_names)
    variables: Sums = {}
    for name in names:
        found = variables.setdefault(name, {})
        for kind, describe in (("number", _describe_numbers), ("text", _describe_text)):
            column = column_for(kind, name)
            if column in present and table[column].null_count < len(table):
                found[kind] = describe(table[column])
        if declared_missing_column(name) in present:
            found["declared_missing"] = pc.sum(table[declared_missing_column(name)]).as_py() or 0
        if only_na_column(name) in present:
            found["only_na"] = 1
        if joined_row_column(name) in present:
            found["matches"] = matches_in(table, name)
    keys, first, sample = np.unique(values_of(table["sample_key"]), return_index=True, return_inverse=True)
    values = [column_values(table.take(first), name) for name in sample_names]
    samples = {
        (key, *(column[place] for column in values)): {"students": int(count), "weight": float(weight)}
        for place, (key, count, weight) in enumerate(
            zip(keys.tolist(), np.bincount(sample), np.bincount(sample, values_of(table["weight"])), strict=True)
        )
    }
    return {
        "variables": variables,
        "samples": samples,
        "with_values": {
            column: int(np.isfinite(values_of(pc.list_flatten(table[column]))).any())
            for column in present
            if column.startswith("score_")
        },
        **(scorer.counts(table) if scorer and "items" in present else {}),
    }


def column_values(table: pa.Table, name: str) -> list[object]:
    """A variable's values in a cleaned table, whether it came as text or as numbers. Its file may lack it."""
    columns = [table[column] for kind in ("text", "number") if (column := column_for(kind, name)) in table.column_names]
    if not columns:
        return [None] * len(table)
    return [plain_number(value) for value in min(columns, key=lambda column: column.null_count).to_pylist()]


def _describe_numbers(column: pa.ChunkedArray) -> Sums:
    # For amounts, sorting is several times quicker than hashing. It puts the nulls, as NaN, last.
    ordered = np.sort(values_of(column))
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    seen = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    is_few = len(seen) <= STORED_LEVELS
    return {
        "valid": len(column) - column.null_count,
        "levels": Distinct.of(seen.tolist(), STORED_LEVELS) if is_few else Distinct(None, STORED_LEVELS),
        "sum": pc.sum(column).as_py(),
        "fractions": bool(((np.floor(seen) < seen) | (np.abs(seen) >= 2.0**63)).any()),
    }


def _describe_text(column: pa.ChunkedArray) -> Sums:
    levels, counts = pc.value_counts(column.drop_null()).flatten()
    numbers, stray = as_numbers(levels)
    first = dict(zip(levels[: STORED_LEVELS + 1].to_pylist(), counts[: STORED_LEVELS + 1].to_pylist(), strict=True))
    return {
        "valid": len(column) - column.null_count,
        "levels": Distinct.of(first, STORED_LEVELS),
        "counts": first if len(first) <= STORED_LEVELS else {},
        "numbers": int(values_of(counts)[np.isfinite(numbers)].sum()),
        **({} if stray is None else {"stray": Largest(levels[stray].as_py())}),
    }


def mixed_variables(variables: Sums) -> Spellings:
    """The variables to clean again: those that were numbers in one batch and text in another, or vary in case."""
    texts = {name: found["text"] for name, found in variables.items() if "text" in found}
    varying = {name: usual_spellings(seen["counts"]) for name, seen in texts.items() if seen["levels"].members}
    return {name: varying.get(name, {}) for name in texts if "number" in variables[name] or varying.get(name)}


def review_categories(rules: dict[str, VariableRule], variables: Sums) -> None:
    """Report the spellings that are merged, and refuse an NA that could be either a code or a missing value."""
    for name, found in variables.items():
        if name not in rules or not (levels := found.get("text") and found["text"]["levels"].members):
            continue
        variable, seen = rules[name].variable, found["text"]
        if "NA" in levels:
            in_doubt = not ("NA" in variable.labels or (rules[name].keeps_na and like_country_codes(levels)))
        else:
            in_doubt = "only_na" in found and "NA" not in variable.missing and like_country_codes(levels)
        if in_doubt:
            raise InputError(
                f"{variable.name} holds NA, which may be a code or a missing value. Under variables.{variable.name}, "
                "write either `labels: {NA: Namibia}` or `missing: NA`."
            )
        if (spellings := usual_spellings(seen["counts"])) and not keeps_letter_case(variable, spellings):
            pairs = listing(f"'{rare}' as '{usual}'" for rare, usual in spellings.items())
            shown = pairs if are_categories(len(levels), seen["valid"]) else f"{len(spellings)} of them"
            log.warning("%s has categories typed in several ways, which are read as one: %s.", variable.name, shown)


def described(rule: VariableRule, found: Sums) -> Variable:
    """The variable, now that its values have been seen."""
    variable, text = rule.variable, "text" in found
    seen = found.get("text") or found.get("number") or {"valid": 0, "levels": Distinct.of([], 0)}
    levels = None if seen["levels"].members is None else sorted(map(plain_number, seen["levels"].members))
    # An ordered category keeps its order.
    place = {_as_level(code, text): place for place, code in enumerate(variable.levels or [])}
    levels = levels and sorted(levels, key=lambda level: place.get(level, len(place)))
    labels = {_as_level(code, text): label for code, label in variable.labels.items()}
    if rule.countries is not None:
        labels = country_names((code for code in levels or [] if code not in labels), rule.countries) | labels
    variable = replace(variable, missing=[_as_level(code, text) for code in variable.missing])
    labelled = any(map(variable.is_valid, labels))
    many = levels is None or len(levels) > _MANY_LEVELS
    if text and many and rule.type is None and "stray" in seen and seen["numbers"] > _OFTEN_NUMBERS * seen["valid"]:
        log.warning(
            "%s has many numbers but also %s, so it is read as categories. Correct it, or declare its "
            "type or its missing codes.",
            variable.name,
            fit_for_a_log(seen["stray"].value, "some text"),
        )
    variable = replace(
        variable,
        is_text=text,
        is_category=text or rule.type == "category" or (rule.type is None and labelled),
        is_whole=not text and not seen.get("fractions"),
        labels=labels,
        levels=levels,
        valid=seen["valid"],
        declared_missing=found.get("declared_missing", 0),
        mean=seen.get("sum", 0.0) / max(seen["valid"], 1),
    )
    if rule.selected and levels is not None:
        present = (spellings_of(code_text(code)) for code in ["", *levels, *variable.missing])
        if absent := listing(sorted(set(rule.selected).difference(*present))):
            log.warning("students.where asks for %s = %s, which no student has. Check it.", variable.name, absent)
    if rule.match:
        return reported(rule.match, variable, found)
    return variable if variable.reference is None else replace(variable, reference=variable.code(variable.reference))


def _as_level(code: object, text: bool) -> object:
    if text or not isinstance(code, str):
        return str(code).strip() if text else code
    number = as_numbers(pa.array([code]))[0][0]
    return code if np.isnan(number) else plain_number(float(number))
