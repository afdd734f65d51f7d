"""The Sparks that groupscore works with, and the Delta and pandas that go with each."""

import importlib.metadata
import logging
import re

from groupscore.common.errors import InputError

log = logging.getLogger(__name__)

# Delta is built for each minor release of Spark, and not every release of Delta for every Spark.
_DELTA: dict[tuple[int, ...], str] = {
    (3, 5): "delta-spark_2.12:3.3.3",
    (4, 0): "delta-spark_4.0_2.13:4.4.1",
    (4, 1): "delta-spark_4.1_2.13:4.4.1",
    (4, 2): "delta-spark_4.2_2.13:4.4.1",
    (4, 3): "delta-spark_4.3_2.13:4.5.0",
}
_WITHOUT_DELTA = ((3, 5, 0), (3, 5, 1), (3, 5, 2), (4, 0, 0))
# It still warns of pandas 3, but the tests pass.
_FIRST_WITH_PANDAS_3 = (4, 3)
_SUPPORTED = "Spark {}.{} to {}.{}".format(*min(_DELTA), *max(_DELTA))


def delta_package(spark: str) -> str:
    """The Maven coordinates of Delta for that version of Spark."""
    if _numbers(spark)[:2] not in _DELTA or _numbers(spark) in _WITHOUT_DELTA:
        raise InputError(
            f"groupscore has no Delta Lake for pyspark {spark}. It starts {_SUPPORTED}, but not 3.5.0 to 3.5.2 or "
            "4.0.0. Install another with pip install '.[spark]' in a clone, or pass a session that has Delta."
        )
    return f"io.delta:{_DELTA[_numbers(spark)[:2]]}"


def require_supported(spark: str) -> None:
    """A newer Spark is let through, because a platform such as serverless compute upgrades itself."""
    if _numbers(spark)[:2] < min(_DELTA):
        raise InputError(f"This is Spark {spark}, and groupscore needs {_SUPPORTED}. Upgrade, or use --engine local.")
    if _numbers(spark)[:2] > max(_DELTA):
        log.warning("This is Spark %s. groupscore is tested with %s.", spark, _SUPPORTED)


def require_pandas_for(pyspark: str) -> None:
    pandas = importlib.metadata.version("pandas")
    if _numbers(pandas) >= (3,) and _numbers(pyspark) < _FIRST_WITH_PANDAS_3:
        raise InputError(
            f"pyspark {pyspark} does not work with pandas {pandas}. Run pip install 'pandas<3', or move to Spark 4.3."
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
