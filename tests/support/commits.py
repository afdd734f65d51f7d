"""Two commits to one table that meet."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from groupscore import LakeBusyError
from groupscore.engine.choice import open_engine
from groupscore.engine.protocol import Location


def assert_an_overtaken_commit_fails(address, monkeypatch):
    """Another writer shuts this one out just as it is about to commit."""
    engine, stalled = open_engine("local"), Location(address, writer="stalled")
    rows, commit = pa.table({"fingerprint": ["a"], "value": [1]}), DeltaTable.create_write_transaction
    engine.write(stalled, rows, rows.schema, None)

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        engine.upkeep(Location(stalled.address)).shut_out("stalled")
        commit(*arguments, **options)

    monkeypatch.setattr(DeltaTable, "create_write_transaction", overtaken)
    with pytest.raises(LakeBusyError, match="another took over"):
        engine.write(stalled, rows, rows.schema, None)
    assert len(engine.fetch(stalled)) == 1
