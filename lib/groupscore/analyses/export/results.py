"""Exports of the small tables."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.data.field_items import FIELD_ITEMS, FIELD_STAGE
from groupscore.data.item_results import CURVE, with_result_names
from groupscore.data.model_choices import aliased_in, choices, effects_of
from groupscore.data.published import Published
from groupscore.data.unique_items import UNIQUE_ITEMS
from groupscore.lake.lake import Lake
from groupscore.study.conditions import is_stated_condition
from groupscore.study.item_status import FIELD, OPERATIONAL
from groupscore.study.records import Record
from groupscore.study.scale_table import ScaleTable
from groupscore.study.scoring import score_step

Rows = list[dict[str, Any]]

_SUPERSEDED = re.compile(r"[abcd]|max_score|(d|step|intercept)\d+|.*_se|slope|n|estimated|flag")
# The lake's table also holds each model's numbers, for the program's own use.
_OF_A_MODEL = (
    *("flag", "students", "no_responses", "contrasts", "components", "passes", "variance_retained", "log_likelihood"),
    *("school_effects", "unmeasured", "skipped", "singular", "aliased", "skewness", "kurtosis", "shape_passes"),
    *("low_class", "high_class", "wide_class", "added", "rivals", "promoted"),
)


def items(published: Published) -> Rows:
    """The columns of an item file, so that the export can be given back as one; then errors and other forms."""
    stored = published.lake.small("items", published.stages["calibrate"]).to_pylist()
    if FIELD_STAGE in published.stages:
        stored += map(_of_field_test, published.lake.small(FIELD_ITEMS, published.stages[FIELD_STAGE]).to_pylist())
    pairs = unique_items(published) if published.unique_items else []
    groups_of = defaultdict(list)
    for pair in pairs:
        groups_of[pair["item"], pair["version"]].append(pair["group"])
    longest = max(row["max_score"] for row in stored)

    def by_step(row: dict[str, Any], name: str, suffix: str = "") -> dict[str, Any]:
        values = [] if name == "d" and row["max_score"] == 1 else row[name + suffix]
        count = 0 if name == "d" and longest == 1 else longest
        return {f"{name}{step + 1}{suffix}": values[step] if step < len(values) else np.nan for step in range(count)}

    def exported(row: dict[str, Any]) -> dict[str, Any]:
        first = {"item": row["item"]}
        if pairs:
            first["group"] = "; ".join(groups_of[row["item"], row.get("version", 0)]) or None
        first |= {name: row[name] for name in ("subscale", "model", "a", "b", "c")} | by_step(row, "d")
        first |= {"D": row["metric"], "max_score": _top_score(row)}
        given = {
            name: cell
            for name, cell in json.loads(row["given"]).items()
            if name not in first and not _SUPERSEDED.fullmatch(name)
        }
        errors = {name: row[name] for name in ("estimated", "n", "a_se", "b_se", "c_se")} | by_step(row, "d", "_se")
        others = {name: row[name] for name in ("slope", "slope_se")}
        for name in ("intercept", "step"):
            others |= by_step(row, name) | by_step(row, name, "_se")
        if FIELD_STAGE in published.stages:
            given["status"], others["flag"] = row.get("status", OPERATIONAL), row.get("flag", "")
        return first | given | errors | others

    rows = list(map(exported, stored))
    if dropped := [row for row in rows if not row.get("group") and groups_of.get((row["item"], None))]:
        rows = [row | {"status": row.get("status")} for row in rows]
        for common in dropped:
            blank = {name: np.nan if isinstance(cell, float) else None for name, cell in common.items()}
            kept = {name: common[name] for name in ("item", "subscale", "model", "max_score")}
            groups = {"group": "; ".join(groups_of[common["item"], None]), "status": "dropped"}
            rows.append(blank | kept | {"estimated": False, "n": 0} | groups)
    place = {name: index for index, name in enumerate(dict.fromkeys(row["item"] for row in stored))}
    return sorted(rows, key=lambda row: place[row["item"]])


def unique_items(published: Published) -> Rows:
    """Each item and group that does not use the common parameters. Groups with one `version` of an item share it."""
    record = published.stages["calibrate"]
    if UNIQUE_ITEMS not in record.tables:
        raise InputError("Every group of the published run has the common parameters. See calibration.unique.")

    def name_of(cell: str) -> str:
        return ", ".join(
            f"{name}={code}" for name, code in zip(record.details["groups"], json.loads(cell), strict=True)
        )

    return [
        {"item": row["item"], "group": name_of(row.pop("cell"))}
        | {"status": "dropped" if row["version"] is None else "unique"}
        | row
        for row in published.lake.small(UNIQUE_ITEMS, record).to_pylist()
    ]


def _top_score(row: dict[str, Any]) -> float:
    """In points, as the item table has it."""
    return plain_number(row["max_score"] * score_step(Record("the item table", 0, json.loads(row["given"]))))


def _of_field_test(row: dict[str, Any]) -> dict[str, Any]:
    """An item that was set aside is stored with the values at which its fit stopped, which mean nothing."""
    if not row["estimated"]:
        row |= {name: np.nan for name, value in row.items() if isinstance(value, float) and name != "metric"}
        row |= {name: [] for name, value in row.items() if isinstance(value, list)}
    return row | {"status": FIELD}


def groups(published: Published) -> Rows:
    record = published.stages["calibrate"]
    assumed = record.details.get("assumed")
    return [
        {
            "subscale": row.pop("subscale"),
            **dict(zip(record.details["groups"], json.loads(row.pop("cell")), strict=True)),
            **{name: value for name, value in row.items() if name not in ("tilt", "bend")},
            **({"flag": "assumed: too few students to estimate" if place in assumed else ""} if assumed else {}),
        }
        for place, row in enumerate(published.lake.small("groups", record).to_pylist())
    ]


def models(published: Published) -> Rows:
    """Each conditioning model's size and diagnostics, the variables used, the predictors dropped, and its choices."""
    variables = "; ".join(filter(None, published.stages["condition"].details["variables"]))
    return [
        _named(published, row)
        | {name: row[name] for name in _OF_A_MODEL if name in row}
        | {"aliased": "; ".join(aliased_in(row)), "variables": variables}
        | {name: "; ".join(f"{each:.2f}" for each in row.get(name) or []) for name in ("skewness", "kurtosis")}
        | {"added": "; ".join(f"{name} ({gain:.1f})" for name, gain in json.loads(row.get("added") or "{}").items())}
        | {"promoted": "; ".join(map(_promotion, json.loads(row.get("promoted") or "[]")))}
        | {"skipped": "; ".join(json.loads(row.get("skipped") or "[]"))}
        | {"choices": " ".join(choices(row))}
        for row in _models(published)
    ]


def effects(published: Published) -> Rows:
    """The coefficients of each model's shape, with their errors."""
    rows = [_named(published, row) | each._asdict() for row in _models(published) for each in effects_of(row)]
    if not rows:
        raise InputError("The published run has no effects, since its models learnt none. See conditioning.shape.")
    return rows


def _promotion(why: dict[str, Any]) -> str:
    return f"{':'.join(why['term'])} ({why['test']}, z {why['z']:.1f} {why['evidence']})"


def coefficients(published: Published) -> Rows:
    """Each model's coefficients and residual covariances, on the theta scale."""
    sets, rows = _scale_sets(published), []
    blank = {name: np.nan for each in sets.values() for name in each.subscales}
    for model in (row for row in _models(published) if not row["flag"]):
        subscales = sets[model.get("reporting_scales") or ""].subscales
        terms = [*model["predictors"], *(f"covariance({name})" for name in subscales)]
        values = np.reshape(model["coefficients"] + model["covariance"], (len(terms), -1))
        values[[term in model["aliased"] for term in terms]] = np.nan
        rows += [
            _named(published, model) | {"term": term} | blank | dict(zip(subscales, row, strict=True))
            for term, row in zip(terms, values.tolist(), strict=True)
        ]
    return rows


def scales(published: Published) -> Rows:
    """The columns of a scale table. Reporting scales have the constants of their subscales, and no rows."""
    found = _scale_sets(published)[""].as_stored()
    columns = {"subscale": found["subscales"], "location": found["location"], "scale": found["scale"]}
    columns["composite_weight"] = found["composite_weight"] or [None] * len(found["subscales"])
    if found["composite_of"]:
        columns["composite"] = found["composite_of"]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _scale_sets(published: Published) -> dict[str, ScaleTable]:
    details = published.stages["condition"].details
    sets = {"": details} | details.get("reporting_scales", {})
    return {column: ScaleTable.stored(found["scales"]) for column, found in sets.items()}


def _named(published: Published, model: dict[str, Any]) -> dict[str, Any]:
    """A model's name, and in a run with `reporting_scales` the column of the item table whose scales it has."""
    if not published.stages["condition"].details.get("reporting_scales"):
        return {"model": model["model"]}
    return {"model": model["model"], "scales": model["reporting_scales"] or "subscale"}


def estimates(published: Published) -> Rows:
    stored = published.lake.small("estimates", published.stages["estimate"]).to_pylist()
    names = list(dict.fromkeys(name for row in stored for name in json.loads(row["cell"])))
    rows = []
    for row in stored:
        cell, head = json.loads(row.pop("cell")), {name: row.pop(name) for name in ("table", "score", "statistic")}
        head["where"] = " ".join(
            name if is_stated_condition(name, values) else f"{name}={','.join(map(str, values))}"
            for name, values in json.loads(row.pop("selection")).items()
        )
        for name in names:
            codes = f"{name}_code" if name in head or name in row else name
            head[codes], head[f"{name}_label"] = cell.get(name, (None, None))
        rows.append(head | row)
    return rows


def variables(published: Published) -> Rows:
    students = published.ingested.students
    columns = published.lake.small("variables", published.ingested.record)["column"].to_pylist()
    return [
        {
            "variable": each.name,
            "label": each.label,
            "type": "category" if each.is_category else "number",
            "role": each.role,
            "valid": each.valid,
            "declared_missing": each.declared_missing,
            "empty": students - each.valid - each.declared_missing,
            "missing_codes": "; ".join(
                [*map(str, each.missing), *(f"{low:g} to {high:g}" for low, high in each.missing_ranges)]
            ),
            "labels": "; ".join(f"{code}={label}" for code, label in each.labels.items()),
            "column": column,
        }
        for each, column in zip(published.ingested.variables, columns, strict=True)
    ]


def outcomes(published: Published) -> Rows:
    """Each response code of each item, with its kind, its scores and its count."""
    if "outcomes" not in published.stages["ingest"].tables:
        raise InputError("The published run has no outcomes, because it scored no `items`.")
    stored = published.lake.small("outcomes", published.stages["ingest"])
    return stored.select(["item", "code", "kind", "calibration", "conditioning", "students"]).to_pylist()


def item_quality(table: str, published: Published) -> Rows:
    """A table of the quality stage, without its curves."""
    return [
        {name: cell for name, cell in row.items() if not isinstance(cell, list)} for row in _quality(table, published)
    ]


def item_curves(published: Published) -> Rows:
    """Each item's observed and expected mean score along theta, and the share of its students at each point."""
    return [
        {name: row[name] for name in ("group", "item", "subscale")} | dict(zip(CURVE, point, strict=True))
        for row in _quality("item_fit", published)
        for point in zip(*(row[name] for name in CURVE), strict=True)
    ]


def _quality(table: str, published: Published) -> Rows:
    record = published.stages["quality"]
    if table not in record.tables:
        reason = record.details.get("reason") or "It had no groups to compare: name their variables in quality.dif."
        raise InputError(f"The published run has no {table}. {reason}")
    return with_result_names(published.lake.small(table, record)).to_pylist()


def of_indices(table: str, published: Published) -> Rows:
    record = published.stages["ingest"]
    if table not in record.tables:
        raise InputError("The published run has no indices. Describe them under `indices` in the study, and run it.")
    rows = published.lake.small(table, record).to_pylist()
    # The lake's table also has the columns that only other runs' models need.
    return [{name: row[name] for name in row if any(each[name] is not None for each in rows)} for row in rows]


def runs(lake: Lake) -> Rows:
    """The published runs, oldest first, with the fingerprint of each stage."""
    fields = ("run", "time", "study", "seed", "engine", "package_version", "format_version")
    return [{name: getattr(run, name) for name in fields} | run.fingerprints for run in reversed(lake.published())]


def _models(published: Published) -> Rows:
    return published.lake.small("population_models", published.stages["condition"]).to_pylist()


SMALL_TABLES: dict[str, tuple[str, Callable[[Published], Rows]]] = {
    "items": ("calibrate", items),
    "groups": ("calibrate", groups),
    "unique_items": ("calibrate", unique_items),
    "models": ("condition", models),
    "coefficients": ("condition", coefficients),
    "effects": ("condition", effects),
    "scales": ("condition", scales),
    "estimates": ("estimate", estimates),
    "variables": ("ingest", variables),
    "outcomes": ("ingest", outcomes),
    **{name: ("ingest", partial(of_indices, name)) for name in ("indices", "index_items", "index_fit")},
    **{name: ("quality", partial(item_quality, name)) for name in ("item_statistics", "item_fit", "item_dif")},
    "item_curves": ("quality", item_curves),
}
"""Each table's name, the stage that a run must have reached to have it, and the function that gives its rows."""
