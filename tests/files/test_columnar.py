"""Parquet folders, Delta tables and DataFrames: which rows and columns they give, and in what order."""

import json
import pickle
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from groupscore import InputError, save
from groupscore.engine.protocol import ROW
from groupscore.files import parquet
from groupscore.files.columnar import read_frame
from groupscore.files.readers import open_sources
from support.studies import plain_study


def rows_of(path):
    [source] = open_sources(str(path), "students")
    return source.whole().to_pydict()


def students_of(folder, students, **keys):
    study = plain_study(folder, students, **keys)
    study.run()
    return study.export("students")


def run_of(study, force=False):
    study.run(force)
    return study.lake.published()[0].run


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def actions(table, kind):
    lines = (line for file in sorted(table.glob("_delta_log/*.json")) for line in file.read_text().splitlines())
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(table, features, *others):
    """Another writer's commit, for features that `deltalake` does not write."""
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    file = table / "_delta_log" / f"{DeltaTable(table).version() + 1:020d}.json"
    file.write_text("\n".join(map(json.dumps, [{"protocol": protocol}, *others])))


def deleting(table, rows):
    """The actions that delete rows of a table's one file by a deletion vector, as Delta's protocol lays it out."""
    bitmap = struct.pack(f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    z85 = "".join(digits[word // 85**p % 85] for [word] in struct.iter_unpack(">I", bitmap) for p in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": z85, "sizeInBytes": len(bitmap), "cardinality": len(rows)}
    [added] = actions(table, "add")
    return {"remove": {"path": added["path"], "dataChange": True}}, {"add": added | {"deletionVector": vector}}


def test_a_delta_table_is_read_as_written_whether_or_not_its_log_has_a_checkpoint(tmp_path):
    for start in range(0, 24, 3):
        write_deltalake(tmp_path, pa.table({"x": range(start, start + 3)}), mode="append")
    expected = {"x": list(range(24)), ROW: list(range(1, 25))}
    assert rows_of(tmp_path) == expected
    DeltaTable(tmp_path).create_checkpoint()
    assert rows_of(tmp_path) == expected


def test_an_older_run_keeps_its_students_after_the_delta_input_is_reordered_and_run_again(tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"x": range(9), "reversed": range(9, 0, -1)}))
    study = plain_study(tmp_path, "t")
    first = run_of(study)
    # Compaction would join the files in any order, which is sometimes the old one.
    DeltaTable(tmp_path / "t").optimize.z_order(["reversed"])
    assert run_of(study, force=True) != first
    assert plain_study(tmp_path, "t", run=first).export("students")["x"].tolist() == list(range(9))


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_a_delta_table_has_its_partitions_and_mapped_columns(tmp_path, mapping):
    table = pa.table({"x": [1, 2, 3], "town": ["a b%/:", None, "007"], "year": [7, 8, 9]})
    write_deltalake(tmp_path, table, partition_by=["town", "year"], configuration={"delta.columnMapping.mode": mapping})
    for address in (tmp_path, tmp_path.as_uri()):
        assert pa.table(rows_of(address)).drop_columns(ROW).sort_by("x").to_pydict() == table.to_pydict()


def test_a_deletion_vector_removes_its_rows_from_every_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 2)
    write_deltalake(tmp_path / "a b", pa.table({"x": range(7), "town": ["c d"] * 7}), partition_by="town")
    commit(tmp_path / "a b", ["deletionVectors"], *deleting(tmp_path / "a b", [1, 4]))
    assert rows_of(tmp_path / "a b") == {"x": [0, 2, 3, 5, 6], "town": ["c d"] * 5, ROW: [1, 2, 3, 4, 5]}


def test_a_widened_column_has_its_old_and_new_values(tmp_path):
    write_deltalake(tmp_path, pa.table({"x": pa.array([1, 2, 3], pa.int32())}))
    vector = deleting(tmp_path, [0, 1])
    write(tmp_path / "new.parquet", x=[2.5], added=["a"])
    changes = {"delta.typeChanges": [{"fromType": "integer", "toType": "double"}]}
    fields = [("x", "double", changes), ("added", "string", {})]
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": more} for name, kind, more in fields]
    metadata = actions(tmp_path, "metaData")[0] | {"schemaString": json.dumps({"type": "struct", "fields": fields})}
    new = {"path": "new.parquet", "partitionValues": {}, "size": 1, "modificationTime": 2**50, "dataChange": True}
    commit(tmp_path, ["typeWidening"], {"metaData": metadata}, {"add": new})
    assert rows_of(tmp_path) == {"x": [1, 2, 3, 2.5], "added": [None, None, None, "a"], ROW: [1, 2, 3, 4]}
    commit(tmp_path, ["typeWidening", "deletionVectors"], *vector)
    with pytest.raises(InputError, match=r"TypeWidening.*Spark DataFrame"):
        rows_of(tmp_path)


def test_a_delta_feature_that_is_not_known_is_refused(tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1]}))
    commit(tmp_path, ["hiddenRows"])
    with pytest.raises(InputError, match="hiddenRows"):
        rows_of(tmp_path)


@pytest.mark.parametrize("part", ["t/town=a", "t/town=a/", "t/town=*", "t/*", "t/**/*.parquet", "t/*/*/*.parquet", ""])
def test_a_part_of_a_delta_table_or_a_folder_of_tables_is_refused(tmp_path, part):
    for x in (1, 2):
        rows = pa.table({"x": [x], "town": ["a"], "year": [7]})
        write_deltalake(tmp_path / "t", rows, partition_by=["town", "year"], mode="overwrite")
    with pytest.raises(InputError, match=r"Delta table.*deleted rows"):
        rows_of(f"{tmp_path}/{part}")


def test_renaming_a_partition_makes_a_new_run(tmp_path):
    write(tmp_path / "t/status=final/0.parquet", x=[1])
    write(tmp_path / "t/status=hold/1.parquet", x=[2])
    students = {"path": "t", "where": {"status": ["final", "late"]}}
    assert students_of(tmp_path, students)["x"].tolist() == [1]
    (tmp_path / "t/status=hold").rename(tmp_path / "t/status=late")
    assert students_of(tmp_path, students)["x"].tolist() == [1, 2]


def test_a_folder_has_the_columns_of_all_its_files(tmp_path):
    write(tmp_path / "t/grade=4/_wave=__HIVE_DEFAULT_PARTITION__/a.parquet", score=[1], age=["9"], sex=pa.nulls(1))
    write(tmp_path / "t/GRADE=8/_wave=a%20b/b.parquet", SCORE=[2.5], age=[13], sex=["f"], books=[3])
    write(tmp_path / "t/_temporary/c.parquet", score=[99])
    (tmp_path / "t/_SUCCESS").touch()
    found = students_of(tmp_path, "t").rename(columns=str.lower).fillna(0)
    assert found[["score", "age", "sex", "books", "grade"]].to_numpy().tolist() == [
        [2.5, 13, "f", 3, 8],
        [1, 9, 0, 0, 4],
    ]
    assert rows_of(tmp_path / "t")["_wave"] == ["a b", None]


def test_a_change_to_a_file_with_no_suffix_makes_a_new_run(tmp_path):
    write(tmp_path / "t/0.parquet", x=[1])
    for x in (2, 3):
        write(tmp_path / "t/1", x=[x])
        assert students_of(tmp_path, "t")["x"].tolist() == [1, x]


@pytest.mark.parametrize("form", ["frame", "parquet", "delta", "joined"])
def test_unused_binary_and_nested_columns_do_no_harm(tmp_path, form):
    kinds = {"a": pa.binary(), "b": pa.large_binary(), "c": pa.binary(1)}
    table = pa.table({"x": [1, 2], "d": [[1], []]} | {n: pa.array([b"\xff", None], kind) for n, kind in kinds.items()})
    pq.write_table(table, tmp_path / "t.parquet")
    write_deltalake(tmp_path / "delta", table.drop_columns("c"))
    students = {"frame": table.to_pandas(types_mapper=pd.ArrowDtype), "parquet": "t.parquet", "delta": "delta"}
    joins = [{"path": "t.parquet", "on": "x"}] * (form == "joined")
    assert students_of(tmp_path, students.get(form, pd.DataFrame({"x": [1, 2]})), joins=joins)["x"].tolist() == [1, 2]


def test_another_order_of_a_students_links_makes_a_new_run(tmp_path):
    students = pd.DataFrame({"pupil": [1, 2], "w": 1.0, "r1": [2.0, 0.0], "r2": [0.0, 2.0]})
    links = pd.DataFrame({"pupil": [1, 1, 2], "teacher": [7, 8, 7], "share": 1})
    design, runs = {"method": "jk1", "weight": "w", "replicates": "r*"}, set()
    for each in (links, links[::-1]):
        joins = [{"path": each, "on": "pupil", "weight": "share"}]
        runs.add(run_of(plain_study(tmp_path, students, design=design, joins=joins)))
    assert len(runs) == 2


def test_a_spark_frame_with_no_id_is_numbered_by_its_cells_however_it_is_partitioned(tmp_path, spark):
    rows = [(x, {"k": x}, bytearray(b"\xff")) for x in (3, 1, 4, 1, 5, 9, 2, 6)]
    frame = spark.createDataFrame(rows, "`x.y` long, extra map<string,long>, photo binary")
    first = run_of(plain_study(tmp_path, frame.repartition(3)))
    study = plain_study(tmp_path, frame.orderBy(frame["`x.y`"].desc()))
    assert run_of(study, force=True) == first
    assert study.export("students")["x.y"].tolist() == [1, 1, 2, 3, 4, 5, 6, 9]


def test_a_stata_file_has_the_format_that_every_edition_opens(tmp_path):
    save(pd.DataFrame({"town": ["Türkiye"]}), tmp_path / "t.dta")
    assert b"<release>118</release>" in (tmp_path / "t.dta").read_bytes()
    assert pd.read_stata(tmp_path / "t.dta")["town"].tolist() == ["Türkiye"]


def test_no_split_of_a_wide_frame_passes_the_size_of_a_row_on_serverless_compute():
    source = read_frame(pd.DataFrame(np.zeros((30_000, 600))), "wide")
    assert max(len(pickle.dumps(split)) for split in source.splits) < 128e6
    assert [row for split in source.splits for rows in split() for row in rows[ROW].to_pylist()] == [*range(1, 30_001)]
