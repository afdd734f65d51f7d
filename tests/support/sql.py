"""The manual's SQL, and a DuckDB to run it in."""

import re

import duckdb
import pandas as pd
import pytest
from deltalake import DeltaTable

from support.pages import blocks
from support.shared import ROOT

STORED, LABELLED, BY_ITEM, WORKED_OUT, FOLDER_VIEWS = (
    block.text for block in blocks(ROOT / "docs/sql.md") if block.language == "sql"
)


def in_duckdb(lake):
    """Runs queries on a folder. DuckDB would download `delta_scan`, so it is given the files that each log lists."""

    def scan(found):
        files = DeltaTable(lake / found[1]).file_uris()
        return f"read_parquet({files}, hive_partitioning = true, hive_types_autocast = false, union_by_name = true)"

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    statements = FOLDER_VIEWS.split(";")
    wanted = (each for each in statements if all((lake / name).exists() for name in re.findall(r"lake/(\w+)", each)))
    database.execute(re.sub(r"delta_scan\('demo/lake/(\w+)'\)", scan, ";".join(wanted)))
    return lambda query: database.execute(query).df()


def assert_the_manuals_queries_hold(ask, study, students, items):
    """`students` is the file, with each of the `items` scored in it."""
    ours = study.estimate("composite", by="sex")
    for query in (STORED, WORKED_OUT):
        found = ask(query)
        for column in ("sex", "estimate", "se"):
            assert found[column].tolist() == pytest.approx(ours[column].tolist(), rel=1e-6)
    assert ask(STORED)["sex_label"].tolist() == ["Female", "Male"]
    counted = students.groupby(students["sex"].map({1: "Female", 2: "Male"}))["weight"].agg(["size", "sum"])
    assert ask(LABELLED).set_index("label").to_numpy() == pytest.approx(counted.to_numpy())
    expected = students[sorted(items)].astype(float).agg(["count", "mean"]).T
    found = ask(BY_ITEM).set_index("item").set_axis(expected.columns, axis=1).rename_axis(None)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
