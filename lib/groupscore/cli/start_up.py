"""pyarrow imports pandas at its first conversion, only to recognise pandas objects: a quarter of a short command."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is put off.", name=name)


def put_off_pandas() -> None:
    """Let pyarrow look for pandas in vain. It looks again when it is asked for a DataFrame, but not before."""
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.array([0])
    finally:
        del sys.meta_path[0]
