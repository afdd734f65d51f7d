"""The Spark session to use when the caller brings none."""

import os
import shutil
import socket
import sys
from typing import Any

from groupscore.common.errors import InputError
from groupscore.engine.local import available_cores
from groupscore.engine.spark_setup import refuse_faulty_setup
from groupscore.engine.spark_versions import delta_package, require_pandas_for

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# Batches are rows of many megabytes, for which the default collector spends longer on its own upkeep.
_THROUGHPUT = "-XX:+UseParallelGC -XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages"


def spark_session() -> Any:
    """The active session, the one that spark-submit or SPARK_REMOTE sets up, or a new one on this machine."""
    try:
        import pyspark
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError("The Spark engine needs pyspark: pip install '.[spark]' in a clone.") from None
    require_pandas_for(pyspark.__version__)
    if active := SparkSession.getActiveSession():
        return active
    if "SPARK_REMOTE" in os.environ or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return SparkSession.builder.getOrCreate()
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    settings: dict[str, Any] = _DELTA if submitted else _DELTA | _one_machine(pyspark.__version__)
    try:
        return SparkSession.builder.appName("groupscore").config(map=settings).getOrCreate()
    except Exception as error:
        refuse_faulty_setup(error)
        raise


def _one_machine(spark: str) -> dict[str, str]:
    if not (shutil.which("java") or "JAVA_HOME" in os.environ):
        raise InputError("The Spark engine needs Java 17. Install it, or use --engine local.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Spark's ports have no authentication, and this machine holds student data.
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    jars, memory = os.environ.get("GROUPSCORE_SPARK_JARS"), os.environ.get("GROUPSCORE_SPARK_MEMORY", "4g")
    return {
        "spark.master": f"local[{available_cores()}]",
        **({"spark.jars": jars} if jars else {"spark.jars.packages": delta_package(spark)}),
        # This session has Spark's own catalog, so it need not download a client of Unity Catalog.
        "spark.jars.excludes": "io.unitycatalog:unitycatalog-client,io.unitycatalog:unitycatalog-hadoop",
        "spark.driver.memory": memory,
        "spark.driver.extraJavaOptions": f"{_THROUGHPUT} -Xms{memory}",
        # A shuffle's sorting must leave room for the copies that a task makes of the batch that it reads.
        "spark.memory.fraction": "0.35",
        # Over TCP, Linux can stall for good when the JVM and a Python worker both fill their buffers.
        "spark.python.unix.domain.socket.enabled": str(hasattr(socket, "AF_UNIX")),
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": str(available_cores()),
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.python.daemon.module": "groupscore.engine.spark_daemon",
        # Tasks are sized beforehand, and planning again costs a job for each kept dataset.
        "spark.sql.adaptive.enabled": "false",
        # Batches are compressed already.
        "spark.shuffle.compress": "false",
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
