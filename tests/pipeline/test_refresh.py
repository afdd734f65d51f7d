"""A refresh recomputes what depends on a new delivery, and nothing else."""

import pandas as pd
import pytest
from support.studies import Simulated, snapshot

HELD = {
    "calibration": {"parameters": "given"},
    "quality.enabled": False,
    "tables": [{"score": "composite", "by": ["state"]}],
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return Simulated(tmp_path_factory.mktemp("refresh"), students=2000, jurisdictions=4, strata=10)


def run(simulated, lake, students, **options):
    study = simulated.study(HELD | {"lake": lake}, students=students, **options)
    study.run()
    return study


def models_fitted(study):
    return study.lake.published()[0].stages["condition"].details["models_fitted"]


def in_state_two(column, change):
    return lambda rows: rows.assign(**{column: rows[column].mask(rows["state"] == 2, change(rows[column]))})


EARLIER_DELIVERIES = {
    "a late state": lambda rows: rows[rows["state"] != 2],
    "a rescored item": in_state_two("item001", lambda scores: scores * 0),
    "new weights": in_state_two("weight", lambda weights: weights + 1),
    "a corrected answer": in_state_two("question1", lambda answers: 5 - answers),
    "a withdrawn student": lambda rows: pd.concat([rows, rows[rows["state"] == 2][:1].assign(student=9999)]),
}


@pytest.mark.parametrize("earlier", EARLIER_DELIVERIES.values(), ids=EARLIER_DELIVERIES)
def test_only_the_changed_state_is_redrawn_and_the_lake_equals_a_new_one(simulated, tmp_path, earlier):
    before = run(simulated, tmp_path / "lake", earlier(simulated.students)).export("scores")
    refreshed, new = (
        run(simulated, lake, simulated.students) for lake in (tmp_path / "lake", simulated.folder / "new")
    )
    assert models_fitted(refreshed) == 1
    others = [scores.query("state != 2").reset_index(drop=True) for scores in (before, refreshed.export("scores"))]
    pd.testing.assert_frame_equal(*others, check_exact=True)
    for table in ("scores", "posteriors", "estimates", "models"):
        pd.testing.assert_frame_equal(refreshed.export(table), new.export(table), check_exact=True)


def test_spark_refreshes_from_an_upstream_delta_table(simulated, tmp_path, spark):
    from deltalake import write_deltalake

    late = simulated.students["state"] == 2
    write_deltalake(tmp_path / "upstream", simulated.students[~late].reset_index(drop=True))
    run(simulated, tmp_path / "lake", tmp_path / "upstream")
    write_deltalake(tmp_path / "upstream", simulated.students[late].reset_index(drop=True), mode="append")
    assert models_fitted(run(simulated, tmp_path / "lake", tmp_path / "upstream", spark=spark)) == 1
    refreshed, new = (
        simulated.study(HELD | {"lake": tmp_path / "lake"}, students=tmp_path / "upstream"),
        run(simulated, simulated.folder / "new", simulated.students),
    )
    pd.testing.assert_frame_equal(
        refreshed.export("scores").sort_values("id", ignore_index=True), new.export("scores"), atol=1e-8
    )


def test_a_refresh_with_nothing_new_commits_nothing(simulated, tmp_path):
    study = simulated.study(HELD | {"lake": tmp_path / "lake"})
    study.run()
    before = snapshot(tmp_path)
    assert set(study.run()["status"]) == {"skipped"}
    assert snapshot(tmp_path) == before


def test_new_item_parameters_redraw_every_state(simulated, tmp_path):
    run(simulated, tmp_path / "lake", simulated.students)
    items = simulated.items.assign(b=simulated.items["b"] + 0.1)
    assert models_fitted(run(simulated, tmp_path / "lake", simulated.students, items=items)) == 4


def by_state(folder, students):
    """A file for each state, with replicate weights of its own."""
    folder.mkdir(exist_ok=True)
    factors = {
        f"w{n}": (students["stratum"] != n) + 2 * (students["stratum"] == n) * (students["unit"] == 1)
        for n in range(1, 11)
    }
    students = students.assign(**{name: students["weight"] * factor for name, factor in factors.items()})
    for file, rows in students.groupby(students.get("delivery", students["state"])):
        rows.drop(columns="delivery", errors="ignore").to_csv(folder / f"state{file}.csv", index=False)
    return {"students.path": folder / "*.csv", "design.replicates": "w*"}


def as_words(rows):
    return rows.assign(question1=rows["question1"].astype(object).mask(rows["state"] == 2, "none"))


DELIVERIES_BY_FILE = {
    "a corrected state": (EARLIER_DELIVERIES["new weights"], lambda rows: rows, 3),
    "a late last state": (lambda rows: rows[rows["state"] != 4], lambda rows: rows, 3),
    "a late first state": (lambda rows: rows[rows["state"] != 1], lambda rows: rows, 0),
    "a state renumbered": (
        lambda rows: rows.assign(delivery=rows["state"], state=rows["state"].replace(4, 0)),
        lambda rows: rows,
        0,
    ),
    "numbers that became text": (lambda rows: rows, as_words, 0),
    "a state now in two files": (
        lambda rows: rows,
        lambda rows: rows.assign(delivery=rows["state"].mask(rows.index == 0, 9)),
        0,
    ),
}


@pytest.mark.parametrize(("earlier", "later", "unread"), DELIVERIES_BY_FILE.values(), ids=DELIVERIES_BY_FILE)
def test_unchanged_files_keep_their_rows_and_the_lake_equals_a_new_one(simulated, tmp_path, earlier, later, unread):
    def ingested(lake, students):
        study = simulated.study(HELD | {"lake": tmp_path / lake} | by_state(tmp_path / "files", students))
        study.ingest()
        return study, set(study.lake.runs()[-1].stages["ingest"].tables["weights"])

    _, before = ingested("lake", earlier(simulated.students))
    (refreshed, after), (new, _) = (ingested(lake, later(simulated.students)) for lake in ("lake", "new"))
    assert len(before & after) == unread
    refreshed.prune(1, now=True)
    for table in ("students", "weights", "variables"):
        # A column of the lake keeps its type, so a variable that became text has another than in a new lake.
        ours, expected = (each.export(table).drop(columns="column", errors="ignore") for each in (refreshed, new))
        pd.testing.assert_frame_equal(ours, expected, check_exact=True)


def test_an_erased_student_leaves_nothing_in_the_files_profiles(simulated, tmp_path):
    students = simulated.students.assign(nickname=["Zebedee", *["none"] * (len(simulated.students) - 1)])
    study = simulated.study(HELD | {"lake": tmp_path / "lake"} | by_state(tmp_path / "files", students))
    study.ingest()
    study.erase([str(students["student"][0])])
    study.ingest()
    stored = [pd.read_parquet(file).to_csv() for file in (tmp_path / "lake").glob("*/fingerprint=*/**/*.parquet")]
    assert len(study.export("students")) == len(students) - 1
    assert stored and not any("Zebedee" in text for text in stored)
