"""Listing, reading, comparing, rolling back and pruning runs, and Delta's own upkeep."""

import json
import math
import stat

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from groupscore import InputError
from groupscore.common.errors import GateError
from support.deliveries import Scheduled, delivery, when_logged
from support.studies import Simulated, command, plain_study, snapshot

# Forty scores that alternate 10 above and below their mean.
SE = 10 / math.sqrt(39)


@pytest.fixture
def nightly(tmp_path):
    return Scheduled(tmp_path)


def stored_fingerprints(table):
    return {partition["fingerprint"] for partition in DeltaTable(table).partitions()}


def test_any_run_is_read_by_its_id_or_number(nightly, capsys):
    runs = nightly.publish(0, 5).study().runs()
    assert runs["status"].tolist() == ["published", "current"]
    assert runs["students"].tolist() == [80, 80]
    first = runs["run"][0]
    assert nightly.means() == [250, 255]
    assert nightly.means(run=first) == nightly.means(run=int(first.split("-")[0])) == [250, 250]
    _, out, _ = command(
        capsys, "estimate", nightly.file, "--score", "math", "--set", f"run={first}", "--format", "json"
    )
    assert json.loads(out)[0]["estimate"] == pytest.approx(250)
    with pytest.raises(InputError, match=f"no run 'last'. Its runs are: .*{first}"):
        nightly.means(run="last")
    with pytest.raises(InputError, match="chooses a run to read"):
        nightly.study(run=first).run()


def test_a_diff_gives_the_moves_in_standard_errors_and_the_inputs_behind_them(nightly, capsys):
    nightly.publish(0).deliver(delivery(5)).study({"seed": 7}).run()
    moved = json.loads(command(capsys, "diff", nightly.file, "--format", "json")[1])
    assert [row["cell"] for row in moved] == ["state=2", "state=1"]
    assert [row["change"] for row in moved] == pytest.approx([5, 0])
    assert moved[0]["change_in_se"] == pytest.approx(5 / SE, rel=0.01)
    assert moved[0]["se"] == nightly.study(run=1).estimate("math", by="state")["se"][1]
    assert nightly.study().diff(show="inputs")["input"].tolist() == ["file students.csv", "setting seed"]


def test_a_new_release_makes_a_new_run_and_leaves_the_old_ones_rows(nightly, monkeypatch):
    rows = snapshot(nightly.publish(0).lake / "students")
    for module in ("runs", "lake"):
        monkeypatch.setattr(f"groupscore.lake.{module}.VERSION", "99.0")
    assert set(nightly.study().run()["status"]) == {"ran"}
    assert nightly.study().diff(show="inputs")["input"].tolist() == ["groupscore version"]
    assert len(stored_fingerprints(nightly.lake / "students")) == 2
    assert rows.items() < snapshot(nightly.lake / "students").items()


def test_a_late_state_is_in_the_diff_with_no_earlier_value(nightly):
    nightly.deliver(delivery()[:40]).study().run()
    moved = nightly.publish(5).study().diff().set_index("cell")
    assert math.isnan(moved["before"]["state=2"]) and moved["after"]["state=2"] == pytest.approx(255)


def test_a_rollback_holds_until_the_inputs_change(nightly, capsys):
    nightly.publish(0, 1, 2)
    assert command(capsys, "rollback", nightly.file)[0] == 0
    assert nightly.means() == [250, 251]
    runs = nightly.study().rollback()
    assert runs["status"].tolist() == ["published", "withdrawn", "withdrawn", "withdrawn", "current"]
    before = snapshot(nightly.lake)
    with pytest.raises(GateError, match=f"run {runs['run'][2]}, which was rolled back"):
        nightly.study().run()
    with pytest.raises(InputError, match="no run before"):
        nightly.study().rollback()
    assert snapshot(nightly.lake) == before and nightly.means() == [250, 250]
    nightly.study().rollback(runs["run"][2])
    assert nightly.means() == [250, 252]
    assert nightly.publish(3).means() == [250, 253]


def test_an_upgrade_does_not_undo_a_rollback(nightly, monkeypatch):
    nightly.publish(0, 1).study().rollback()
    for module in ("lake.runs", "pipeline.operations.publishing"):
        monkeypatch.setattr(f"groupscore.{module}.VERSION", "99.0")
    monkeypatch.setattr("groupscore.lake.runs.delivery_of.__defaults__", ("99.0",))
    with pytest.raises(GateError, match="rolled back"):
        nightly.study().run()
    assert nightly.means() == [250, 250]
    assert nightly.publish(2).means() == [250, 252]


def test_an_erasure_does_not_undo_a_rollback(nightly):
    nightly.publish(0, 1).study().rollback()
    nightly.study().erase(["pupil-0000", "pupil-0001"])
    with pytest.raises(GateError, match="rolled back"):
        nightly.study().run()
    nightly.study().rollback(2)
    nightly.study().run()
    assert nightly.means() == [250, 251]


def test_a_pruned_run_is_gone_and_is_made_anew_when_its_inputs_return(nightly, capsys):
    nightly.publish(0, 1, 2)
    assert command(capsys, "prune", nightly.file, "--keep", 2)[0] == 0
    assert nightly.study().runs()["status"].tolist() == ["pruned", "published", "current"]
    assert len(stored_fingerprints(nightly.lake / "students")) == 2
    assert len(list(nightly.lake.glob("students/*/*/*.parquet"))) == 6, "a reader may still be using them"
    nightly.study().prune(2, now=True)
    assert len(list(nightly.lake.glob("students/*/*/*.parquet"))) == 4
    assert nightly.means(run=2) == [250, 251]
    with pytest.raises(InputError, match="was pruned"):
        nightly.means(run=1)
    assert set(nightly.deliver(delivery()).study().run()["status"]) == {"ran"}
    assert nightly.means() == [250, 250]


def test_pruning_spares_what_readers_and_a_rollback_need(nightly):
    nightly.publish(0, 1).study().rollback()
    nightly.study().prune(1, now=True)
    with pytest.raises(GateError, match="rolled back"):
        nightly.study().run()
    assert nightly.means() == [250, 250]
    nightly.deliver(delivery(3)).study().ingest()
    nightly.study().prune(1, now=True)
    assert nightly.study().export("estimates")["estimate"].tolist() == pytest.approx([250, 250])


def test_pruning_clears_up_after_a_first_run_that_died_and_keeps_its_finished_stage(nightly):
    def interrupt():
        raise KeyboardInterrupt

    for shift, moment in ((0, "ingest: finished"), (1, "ingest: writing weights")):
        with pytest.raises(KeyboardInterrupt), when_logged(moment, interrupt):
            nightly.publish(shift)
    assert len(list(nightly.lake.glob("students/*/*/*.parquet"))) == 4
    nightly.study().prune(1, now=True)
    assert len(list(nightly.lake.glob("students/*/*/*.parquet"))) == 2
    assert nightly.deliver(delivery()).study().run()["status"].tolist() == ["skipped", "ran"]


def test_pruning_and_deltas_upkeep_leave_the_rows_that_runs_share(tmp_path):
    simulated = Simulated(tmp_path, students=600, jurisdictions=2, strata=8, subscales=1)
    held = {"calibration": {"parameters": "given"}}
    simulated.study(held, students=simulated.students.query("state == 1")).run()
    study = simulated.study(held)
    study.run()
    before = {table: study.export(table) for table in ("scores", "estimates")}
    study.prune(1, now=True)
    assert len(stored_fingerprints(tmp_path / "lake/plausible_values")) == 2
    for log in tmp_path.glob("lake/*/_delta_log"):
        table = DeltaTable(log.parent)
        table.optimize.z_order(["key"]) if log.parent.name == "weights" else table.optimize.compact()
        table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        table.create_checkpoint()
        table.cleanup_metadata()
        assert not (log / f"{0:020}.json").exists()
    study = simulated.study(held)
    assert all(study.export(table).equals(rows) for table, rows in before.items())
    assert set(study.run()["status"]) == {"skipped"}


@pytest.mark.parametrize("made_before", [False, True])
def test_a_new_lake_is_its_owners_alone(nightly, made_before):
    if made_before:
        nightly.lake.mkdir(0o755)
    assert stat.S_IMODE(nightly.publish(0).lake.stat().st_mode) == 0o700


def test_a_lake_of_a_newer_format_is_refused_untouched(nightly, engine):
    rows = DeltaTable(nightly.publish(0).lake / "runs").to_pandas(engine="datafusion")[:1]
    newer = rows.assign(sequence=9, format_version=3, package_version="9.0", stages="?", novelty=1)
    write_deltalake(nightly.lake / "runs", newer, mode="append", schema_mode="merge")
    before, study = snapshot(nightly.lake), nightly.deliver(delivery(1)).study(engine=engine)
    for call in (study.run, lambda: study.estimate("math")):
        with pytest.raises(InputError, match=r"format 3, written by groupscore 9\.0.*Upgrade"):
            call()
    assert snapshot(nightly.lake) == before


def test_a_run_of_an_earlier_design_is_read_by_its_id(tmp_path):
    students = pd.DataFrame({"y": [1.0, 2, 6], "w": [1.0, 1, 2]})
    plain_study(tmp_path, students).run()
    weighted = {"design": {"method": "srs", "weight": "w"}}
    plain_study(tmp_path, students, **weighted).run()
    means = [plain_study(tmp_path, students, run=run, **weighted).estimate("y")["estimate"][0] for run in (1, 2)]
    assert means == [3, 3.75]
