"""Imports are most of a short command. These spare it the ones that it does not need."""

import gc
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is put off.", name=name)


def put_off_pandas() -> None:
    """pyarrow imports pandas at its first conversion, only to recognise pandas objects. Let it look in vain.

    It looks again when it is asked for a DataFrame, but not before.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.array([0])
    finally:
        del sys.meta_path[0]


def put_off_numpy_tools() -> None:
    """SciPy touches every name in NumPy, which would import its Fortran and test tools. They now load on first use."""
    import numpy as np

    for name in ("f2py", "testing"):
        if name not in vars(np) and (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            vars(np)[name] = sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made within lives as long as the process, so the garbage collector need never look at it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
