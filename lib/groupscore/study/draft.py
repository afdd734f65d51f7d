"""Drafts a study file from the columns of a data file. Whatever it assumes, it says."""

from __future__ import annotations

import logging
import os
import re
import textwrap
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa
import yaml

from groupscore.common.addresses import is_url
from groupscore.common.errors import listing
from groupscore.common.names import one_of, spelt
from groupscore.files.readers import open_sources
from groupscore.files.source import Source
from groupscore.files.values import as_numbers, is_text
from groupscore.study.families import members_of, numbered_series
from groupscore.study.item_draft import ItemDraft, draft_items, labelled_items
from groupscore.study.loading import find_preset, names_preset_file
from groupscore.study.preset_choice import choice_for
from groupscore.study.preset_columns import Header, column_defaults
from groupscore.study.sections.data import DataFile
from groupscore.study.sections.design import Method

log = logging.getLogger(__name__)

_WEIGHT = r"wgt|weight|wght|(^|_)(w|wt|pw|rw)(_|\d|$)|wt\d*$"
_ADJUSTMENT = r"adj|fac"
_DESIGN = {
    "stratum": r"stratum|strata|(jk_?)?zones?",
    "unit": r"unit|psu|cluster|jk_?reps?|jk_?unit",
    "school": r"school(_?id)?|id_?school|sch_?id",
    "jurisdiction": r"country|cnt|idcntry|jurisdiction",
}
_REPLICATED_FROM = ("replicates", "unit", "school")
_ID = r"id|student(_?id)?|id_?stud(ent)?|stu_?id"
_MAIN_SCORES = 3
_SERIES = [r".*?(\d+)\D*"]
_DECLARE = (
    "Columns of numbers enter the conditioning model only if they are declared. Declare those that are background "
    "variables, and never an item, a score, an id or a weight."
)


def draft(
    data: DataFile, folder: Path | None, preset: str | None, method: str | None, item_file: str | None = None
) -> tuple[str, list[dict[str, str]]]:
    """The text of a study file to be kept in `folder`; with no folder, its paths are absolute.

    If the data's labels score any items, the study names `item_file`, whose rows come second.
    """
    method = method and one_of(method, get_args(Method), "method")
    first, *others = open_sources(data.path, "students", data.layout, data.encoding, data.sheet)
    header, notes = Header.of(first, bool(others)), dict[str, str]()
    paths = {key: _seen_from(folder, getattr(data, key)) for key in ("path", "layout")}
    students = {key: value for key, value in (dict(data) | paths).items() if value}
    content: dict[str, Any] = {}
    if "path" in students:
        name = Path(first.name).name.partition(".")[0]
        content |= {"name": name, "lake": f"{name}-lake"}
    else:
        notes["students"] = "A study file cannot hold a DataFrame: open it with Study.load(FILE, students=frame)."
    if not preset and (choice := choice_for(header)):
        preset, notes["preset"] = choice.name, choice.note
    if preset:
        content["preset"] = _seen_from(folder, preset) if names_preset_file(preset) else preset
        content |= _of_preset(preset, students, header, method)
    else:
        content |= of_plain_table(students, first, method, notes) | {"scores": header.scores}
    by = {"by": content["design"]["jurisdiction"]} if content["design"].get("jurisdiction") else {}
    # A programme's other scores may be options that this country did not take.
    main = [each for each in content["scores"] if not preset or each in find_preset(preset, "--preset").scores]
    tables = [{"score": score, "statistic": "mean"} | by for score in main]
    items: list[dict[str, str]] = []
    if item_file and labelled_items(first) and (drafted := draft_items([first, *others])).rows:
        items, scaling = _of_items(drafted, content["scores"], notes)
        content |= {"items": item_file} | scaling
    own = [{"score": name, "statistic": "mean"} | by for name in dict.fromkeys(row["subscale"] for row in items)]
    content["tables"] = tables[:_MAIN_SCORES] + own
    for note in notes.values():
        log.warning("%s", note)
    sections = [_section(key, value, notes.get(key)) for key, value in content.items() if value or key in notes]
    if not item_file and labelled_items(first):
        sections.append("# The file's labels score its items. With --out, init drafts their table too.\n")
    elif not (content.get("scores") or items):
        sections.append("# No plausible values were found. Name them in `scores`, or scale the responses with:\n")
        sections.append("# items: items.csv\n")
    if not preset and not content["scores"] and (numbers := _other_numbers(first, content)):
        sections.append(_comment(f"{_DECLARE} They are: {listing(numbers, most=100)}."))
        sections.append("# variables: {NAME: {type: number}, OTHER: {type: category}}\n")
    return "".join(sections), items


def _other_numbers(source: Source, content: dict[str, Any]) -> list[str]:
    """The columns of unlabelled numbers that the draft does not use, by the first rows. A series is its pattern."""
    rows = _first_rows(source)
    labelled = [column for column, declared in source.declared.items() if declared.labels]
    used = [content["students"]["id"], *content["design"].values(), *labelled]
    numbers = [each for each in source.columns if rows and each not in used and _holds_numbers(rows[each])]
    pattern_of = {column: pattern for pattern, own in numbered_series(numbers, _SERIES).items() for column in own}
    return [name for name in dict.fromkeys(pattern_of.get(each, each) for each in numbers) if name not in used]


def _holds_numbers(cells: pa.ChunkedArray) -> bool:
    may = is_text(cells) or pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return may and as_numbers(cells)[1] is None


def _first_rows(source: Source) -> pa.Table | None:
    return next((table.slice(0, 1000) for split in source.splits for table in split()), None)


def _of_items(
    drafted: ItemDraft, scores: dict[str, Any], notes: dict[str, str]
) -> tuple[list[dict[str, str]], dict[str, Any]]:
    """The items, and the keys that scale them. The file's own scores keep their names, and lend their metric."""
    subjects = list(dict.fromkeys(row["subscale"] for row in drafted.rows))
    names = {subject: f"own_{subject}" if subject in scores else subject for subject in subjects}
    notes["items"] = f"CHECK the item table. {drafted.note}"
    scaling = {}
    if all(subject in scores for subject in subjects):
        scaling["calibration"] = {"origin": {"match": {name: subject for subject, name in names.items()}}}
        notes["calibration"] = (
            f"{listing(names.values())}: scaled here, and given the mean and SD of the file's {listing(subjects)}."
        )
    return [row | {"subscale": names[row["subscale"]]} for row in drafted.rows], scaling


def _of_preset(name: str, students: dict[str, Any], header: Header, method: str | None) -> dict[str, Any]:
    """The preset's columns are written out, so that they can be checked, and read without the file."""
    preset, design = find_preset(name, "--preset"), {"method": method} if method else {}
    found = column_defaults(preset, {"students": students or {"path": None}, "design": design}, header)
    # A null keeps out a column that the preset names and the file lacks.
    lacking = ["school", *(["jurisdiction", "independent"] if preset.country else [])]
    columns = found["design"] | {key: None for key in lacking if key not in found["design"]}
    return {"students": students | found["students"], "design": design | columns, "scores": found["scores"]}


def of_plain_table(
    students: dict[str, Any], source: Source, method: str | None, notes: dict[str, str]
) -> dict[str, Any]:
    columns = source.columns
    series = numbered_series(columns, _SERIES)
    in_series = members_of(series)

    def named(pattern: str) -> str | None:
        return next((each for each in columns if re.fullmatch(pattern, spelt(each).replace("-", "_"))), None)

    weights = [column for column in columns if re.search(_WEIGHT, column, re.IGNORECASE) and column not in in_series]
    candidates = [each for each in series if re.search(f"{_WEIGHT}|^rep", each.replace("*", "1"), re.IGNORECASE)]
    # A weight has a few adjustment factors, such as WGTADJ1 to 3. A longer series is one of adjusted replicates.
    candidates = [each for each in candidates if len(series[each]) > 6 or not re.search(_ADJUSTMENT, each, re.I)]
    replicates = max(candidates, key=lambda each: len(series[each]), default=None)
    if replicates and len(weights) > 1:
        weights = _nearest_first(weights, series[replicates], source)
    design = {"weight": next(iter(weights), None), "replicates": replicates}
    design |= {key: named(f"variance_{key}") or named(each) for key, each in _DESIGN.items()}
    design = {key: value for key, value in design.items() if value}
    if method is None and design.keys() & {"weight", "replicates", "stratum", "unit"}:
        notes["design"] = (
            "CHOOSE design.method, which the columns cannot show, from the survey's documentation: "
            f"{', '.join(get_args(Method))}. The study does not run without it."
        )
    elif method is None:
        method = "srs"
        notes["design"] = (
            "CHECK: no weight was found, so the rows are taken for a simple random sample. If they were sampled by "
            "school, the standard errors will be too small: give the weight, the units and the method."
        )
    elif method not in ("srs", "census") and not ("weight" in design and design.keys() & _REPLICATED_FROM):
        notes["design"] = (
            f"CHOOSE the design's columns: {method} needs a weight, and replicates or a stratum and a unit. The study "
            "does not run without them."
        )
    if len(weights) > 1:
        notes["design"] = f"{notes.get('design', '')} CHECK the weight: it could be {' or '.join(weights[:5])}.".strip()
    if (state := named("state|province")) and "jurisdiction" not in design:
        hint = f"If each {state} has its own ids and is to have its own model, add `jurisdiction: {state}`."
        notes["design"] = f"{notes.get('design', '')} {hint}".strip()
    design = {"method": method} | ({"fay": None} if method == "fay" else {}) | design
    design |= {"independent": design["jurisdiction"]} if "jurisdiction" in design else {}
    return {"students": students | {"id": named(_ID)}, "design": design}


def _nearest_first(weights: list[str], replicates: list[str], source: Source) -> list[str]:
    """Replicates average to their own weight, as the first rows show."""
    import pandas as pd

    rows = _first_rows(source)
    if rows is None:
        return weights
    numbers = rows.select(weights + replicates).to_pandas().apply(pd.to_numeric, errors="coerce")
    distances = numbers[weights].sub(numbers[replicates].mean(axis=1), axis=0).abs().mean()
    return list(distances.sort_values(kind="stable").index)


def _seen_from(folder: Path | None, path: Any) -> Any:
    """None for a DataFrame, which has no path."""
    if isinstance(path, list):
        paths = [_seen_from(folder, each) for each in path]
        return paths if all(paths) else None
    if not isinstance(path, str):
        return None
    if is_url(path):
        return path
    resolved = Path(path).resolve()
    return Path(os.path.relpath(resolved, folder) if folder else resolved).as_posix()


def _section(key: str, value: Any, note: str | None) -> str:
    return _comment(note or "") + yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True)


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 110))
