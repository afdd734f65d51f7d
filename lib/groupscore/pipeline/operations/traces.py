"""Takes the values that only an erased student had out of the small tables, which list levels and name cells."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from groupscore.common.names import folded
from groupscore.lake.lake import Lake
from groupscore.lake.runs import StageRecord

Traces = dict[str, set[Any]]
"""Those values, by the folded name of their variable."""
Row = dict[str, Any]


def remove_traces(lake: Lake, ingest: StageRecord, traces: Traces) -> None:
    """From the ingest, and from every stage that was built on it."""
    traces = {name: values for name, values in traces.items() if values}
    cycles = (run.cycle(name) for run in lake.runs() for name in run.cycles)
    runs = [run for run in cycles if run.fingerprints["ingest"] == ingest.fingerprint]
    for record in {record.fingerprint: record for run in runs for record in run.stages.values()}.values():
        for name in record.tables.keys() & _CLEANERS.keys() if traces else []:
            table = lake.small(name, record)
            rows = [kept for row in table.to_pylist() if (kept := _CLEANERS[name](row, traces, record))]
            if rows != table.to_pylist():
                lake.write_small(name, pa.Table.from_pylist(rows, table.schema), record.fingerprint)


def _variable(row: Row, traces: Traces, record: StageRecord) -> Row:
    gone = traces.get(folded(row["name"]), set())
    levels, labels, reference = (json.loads(row[name]) for name in ("levels", "labels", "reference"))
    return row | {
        "levels": json.dumps(levels and [level for level in levels if level not in gone]),
        "labels": json.dumps([pair for pair in labels if pair[0] not in gone]),
        "reference": json.dumps(None if reference in gone else reference),
    }


def _group(row: Row, traces: Traces, record: StageRecord) -> Row | None:
    cell = zip(record.details["groups"], json.loads(row["cell"]), strict=True)
    return None if any(code in traces.get(folded(name), ()) for name, code in cell) else row


def _model(row: Row, traces: Traces, record: StageRecord) -> Row:
    """A predictor is named variable=level, and an interaction joins such names with colons."""

    def masked(term: str) -> str:
        for name, values in traces.items():
            levels = "|".join(re.escape(str(value)) for value in values)
            for found in reversed(list(re.finditer(rf"=(?:{levels})(?:\.0)?(?=:|$)", term))):
                if f":{folded(term[: found.start()])}".endswith(f":{name}"):
                    term = f"{term[: found.start()]}=(erased){term[found.end() :]}"
        return term

    if row.get("effects"):
        effects = [[effect, masked(term), *numbers] for effect, term, *numbers in json.loads(row["effects"])]
        row = row | {"effects": json.dumps(effects)}
    if row.get("terms"):
        terms = json.loads(row["terms"])
        for coding in terms["codings"]:
            gone = traces.get(folded(coding["name"]), set())
            coding["levels"] = ["(erased)" if level in gone else level for level in coding["levels"]]
            coding["reference"] = "(erased)" if coding["reference"] in gone else coding["reference"]
        row = row | {"terms": json.dumps(terms)}
    # The screening of terms names categories too. It only spares a refresh some reading, so it goes whole.
    row = row | {"screening": None}
    return row | {name: row[name] and list(map(masked, row[name])) for name in ("predictors", "aliased")}


def _estimate(row: Row, traces: Traces, record: StageRecord) -> Row | None:
    named = [(name, code) for name, (code, _) in json.loads(row["cell"]).items()]
    named += [(name, code) for name, codes in json.loads(row["selection"]).items() for code in codes]
    return None if any(code in traces.get(folded(name), ()) for name, code in named) else row


def _item_dif(row: Row, traces: Traces, record: StageRecord) -> Row | None:
    gone = set(map(str, traces.get(folded(row["variable"]), ())))
    return None if gone & {row["focal"], row["reference"]} else row


def _item_fit(row: Row, traces: Traces, record: StageRecord) -> Row | None:
    """A group is named as in 'state=3, sex=1'."""
    group = f", {folded(row['group'] or '')}, "
    named = (f", {name}={folded(str(value))}, " for name, values in traces.items() for value in values)
    return None if row["group"] != "all" and any(each in group for each in named) else row


_CLEANERS: dict[str, Callable[[Row, Traces, StageRecord], Row | None]] = {
    "variables": _variable,
    "population_variables": _variable,
    "groups": _group,
    "unique_items": _group,
    "population_models": _model,
    "estimates": _estimate,
    "item_dif": _item_dif,
    "item_fit": _item_fit,
    # These only spare a refresh some reading, so they go whole.
    "file_profiles": lambda *_: None,
}
