"""Inputs that are Delta tables, by their path or by their name in Spark's catalog."""

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from groupscore import InputError
from support.deliveries import Scheduled, delivery

TABLE = {"table": "spark_catalog.intake.students", "id": "student"}


def ran(study):
    return "ran" in set(study.run()["status"])


def test_only_a_change_of_a_delta_tables_data_starts_a_run(tmp_path):
    nightly, table = Scheduled(tmp_path, students={"path": "table", "id": "student"}), tmp_path / "table"
    for half in (delivery()[:40], delivery()[40:]):
        write_deltalake(table, half.reset_index(drop=True), mode="append")
    assert ran(nightly.study())
    DeltaTable(table).optimize.z_order(["score1"])
    DeltaTable(table).alter.set_table_description("Deliveries")
    assert not ran(nightly.study())
    write_deltalake(table, delivery()[::-1].reset_index(drop=True), mode="overwrite")
    assert not ran(nightly.study())
    DeltaTable(table).update({"score1": "score1 + 5"}, predicate="state = 2")
    assert ran(nightly.study()) and nightly.means() == [250, 255]


def test_a_table_needs_spark_unless_a_file_is_given_in_its_place(tmp_path):
    nightly = Scheduled(tmp_path, students=TABLE)
    with pytest.raises(InputError, match=r"only Spark can reach\. Use --engine spark"):
        nightly.study().run()
    assert ran(nightly.study({"students": nightly.data}))


@pytest.mark.parametrize(
    "students, message",
    [(TABLE | {"path": "a.csv"}, "either a `path` or a `table`"), ({"table": "x; drop table y"}, "catalog.schema")],
)
def test_a_table_that_is_wrongly_given_is_refused(tmp_path, students, message):
    with pytest.raises(InputError, match=message):
        Scheduled(tmp_path, students=students).study()


def test_students_responses_and_schools_from_the_catalog(tmp_path, spark):
    students = delivery().assign(school=lambda rows: 2**60 + rows.index // 10)
    schools = students[["school"]].drop_duplicates().assign(rural=[1, 0] * 4)
    responses = pd.DataFrame({"student": students["student"], "item": "m1", "response": [1, 0, 0, 0] * 20})
    spark.sql(f"CREATE SCHEMA intake LOCATION '{tmp_path}/intake'")
    for name, rows in {"students": students, "schools": schools, "responses": responses}.items():
        write_deltalake(tmp_path / name, rows.reset_index(drop=True))
    spark.sql(f"CREATE TABLE intake.students USING delta LOCATION '{tmp_path}/students'")
    spark.sql(f"CREATE TABLE intake.schools USING delta LOCATION '{tmp_path}/schools'")
    spark.sql(f"CREATE VIEW intake.responses AS SELECT * FROM delta.`{tmp_path}/responses`")
    (tmp_path / "items.csv").write_text("item,subscale,model,a,b\nm1,algebra,2PL,1,0\n")
    keys = {"responses": {"table": "intake.responses"}, "joins": {"table": "intake.schools", "on": "school"}}
    nightly = Scheduled(tmp_path, students=TABLE, items="items.csv", tables=[], **keys)
    study = nightly.study(spark=spark)
    study.ingest()

    # The local engine reads the run without the catalog.
    exported = nightly.study().export("students").set_index("id").loc[students["student"]]
    assert exported["rural"].tolist() == ([1] * 10 + [0] * 10) * 4 and exported["in_schools"].all()
    assert nightly.study().export("outcomes")["students"].tolist() == [60, 20]

    write_deltalake(tmp_path / "students", students[::-1].reset_index(drop=True), mode="overwrite")
    assert study.ingest()["status"].tolist() == ["skipped"]
    held = study.lake.engine.table(TABLE["table"])
    DeltaTable(tmp_path / "students").delete("state = 2")
    assert held.count() == 80 and held.rdd.getNumPartitions() == study.lake.engine.cluster.width
    with pytest.raises(InputError, match=r"the table intake\.responses.*not in the student file"):
        study.ingest()
    with pytest.raises(InputError, match=r"no table intake\.nobody"):
        nightly.study({"students.table": "intake.nobody"}, spark=spark).run()
