"""The one JVM that the Spark tests share. It plans and runs queries with the product's own settings."""

import os
import shlex
import shutil
from importlib.util import find_spec

import pytest

# The tests' JVMs live too briefly to repay the optimising compiler, or a check of every class that they load.
BRIEF_JVM = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
_SETTINGS = {
    "spark.sql.codegen.cache.maxEntries": 2000,
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": 0,
}


@pytest.fixture(scope="session")
def java():
    if not (find_spec("pyspark") and shutil.which("java")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark tests need Java 17 and the spark extra.")


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    from groupscore.engine.spark_session import spark_session

    settings = _SETTINGS | {"spark.sql.warehouse.dir": tmp_path_factory.mktemp("warehouse")}
    arguments = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_SUBMIT_ARGS", shlex.join([*arguments, "pyspark-shell"]))
        patch.setenv("JAVA_TOOL_OPTIONS", BRIEF_JVM)
        patch.setenv("GROUPSCORE_SPARK_MEMORY", "2g")
        return spark_session()


@pytest.fixture(params=["local", "spark"])
def engine(request, monkeypatch):
    """The name of each engine in turn. Spark keeps to its own Delta, as it does for a catalog or a URL."""
    if request.param == "spark":
        request.getfixturevalue("spark")
        monkeypatch.setattr("groupscore.engine.spark.has_plain_paths", lambda session: False)
    return request.param
