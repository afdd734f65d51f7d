"""What a worker is sent in order to read its parts of a table."""

import pickle

import pyarrow as pa
from groupscore.engine.delta_files import splits_of
from groupscore.engine.local import LocalEngine
from groupscore.engine.protocol import FINGERPRINT, PART, Location, Selection


def test_a_split_is_no_larger_for_the_other_parts_of_its_table(tmp_path):
    sizes = []
    for parts in (2, 40):
        location = Location(str(tmp_path / f"{parts:02}"))
        rows = pa.table({"key": range(parts), FINGERPRINT: ["a"] * parts, PART: range(parts)})
        LocalEngine().write(location, rows, rows.schema, None)
        selection = Selection(location=location, fingerprints=["a"], columns=["key"])
        first, absent = splits_of([selection], [[1, 0], [99]], None)
        assert first()[0][0]["key"].to_pylist() == [1, 0] and absent() == [[None]]
        sizes.append(len(pickle.dumps(first)))
    assert sizes[1] < 1.1 * sizes[0]
