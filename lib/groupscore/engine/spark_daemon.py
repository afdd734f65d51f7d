"""Spark's Python daemon, for a session that groupscore starts on one machine. Its tasks start sooner."""

import gc
import runpy
import sys
from importlib.machinery import PathFinder

_collect = gc.collect


def _prefer_installed_pyspark() -> None:
    """Spark's own zips have no bytecode, and every task would read their index, and a jar's, again."""
    installed = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    if PathFinder.find_spec("pyspark", installed) and PathFinder.find_spec("py4j", installed):
        sys.path[:] = installed
        sys.path_importer_cache.clear()


def _collect_and_freeze(generation: int = 2) -> int:
    """A worker collects its garbage after every task. What outlives that is modules, which need no second search."""
    found = _collect(generation)
    gc.freeze()
    return found


if __name__ == "__main__":
    _prefer_installed_pyspark()
    gc.collect = _collect_and_freeze
    runpy.run_module("pyspark.daemon", run_name="__main__")
