"""pyarrow imports pandas at its first conversion, only to recognise pandas objects: a quarter of a short command."""

import sys
from typing import Any


def put_off_pandas() -> None:
    """Let pyarrow look for pandas in vain. It looks again when it is asked for a DataFrame, but not before."""
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    modules: dict[str, Any] = sys.modules
    modules["pandas"] = None
    try:
        pa.array([0])
    finally:
        del modules["pandas"]
