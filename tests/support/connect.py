"""Spark Connect, served by the tests' one JVM.

Connecting switches pyspark's functions to Connect for the whole process, which would break the `spark` fixture, so
clients run in a process of their own, through `as_client`.
"""

import os
import re
import subprocess
import sys
import uuid

import pytest


@pytest.fixture(scope="session")
def connect_url(spark):
    """The server's sc:// URL. Its clients share a session, and so its Python workers and its generated code."""
    service = getattr(getattr(spark._jvm, "org.apache.spark.sql.connect.service.SparkConnectService$"), "MODULE$")
    service.start(spark._jsc.sc())
    return f"sc://127.0.0.1:{service.localPort()}/;session_id={uuid.uuid4()}"


def as_client(url, *arguments, cwd=None):
    """Run Python with these arguments and SPARK_REMOTE set, and give the finished process. It must succeed."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"SPARK_REMOTE": url}
    finished = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    without_java_frames = re.sub(r"\n\tat .*", "", finished.stderr)
    assert finished.returncode == 0, finished.stdout[-3000:] + without_java_frames[-6000:]
    return finished
