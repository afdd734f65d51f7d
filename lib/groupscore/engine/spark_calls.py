"""The few calls that differ between Spark 3.5 and 4, or between a classic session and Spark Connect."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from groupscore.engine.activity import job_name
from groupscore.engine.spark_setup import refuse_faulty_setup

_DESCRIPTION = "spark.job.description"
_LOG_TASKS = "spark.databricks.delta.snapshotPartitions"
_LOST_FILE = re.compile(
    "FILE_NOT_EXIST|FileNotFoundException|DELTA_FILE_NOT_FOUND|CANNOT_READ_FILE_FOOTER|is not a Parquet file"
    "|ParquetDecodingException|ChecksumException|EOFException.*parquet|can not read class org.apache.parquet"
)


def is_connect(session: Any) -> bool:
    return ".connect." in type(session).__module__


def has_plain_paths(session: Any) -> bool:
    """Whether a path means to Spark what it means here. On Hadoop or Databricks it does not, nor need it remotely."""
    return not is_connect(session) and session.sql("SET fs.defaultFS").collect()[0][1].startswith("file:")


def is_lost_file(error: Exception) -> bool:
    """Whether a job failed on a file that is missing or damaged, and not on a permission or a connection."""
    return bool(_LOST_FILE.search(f"{error} {error.__cause__ or ''}"))


def to_arrow(frame: Any) -> pa.Table:
    """A frame's rows on the driver. `collect` would end early, with no error, if the JVM ran out of memory."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    # Spark 3.5 has only the private calls from which Spark 4 made `toArrow`.
    if is_connect(frame.sparkSession):
        return frame._to_table()[0]
    batches = frame._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def from_arrow(session: Any, table: pa.Table) -> Any:
    """A small table as a frame."""
    # Spark would take an empty batch for the end of the table.
    table = table.combine_chunks()
    takes_arrow = not session.version.startswith("3.")
    rows = table if takes_arrow else list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return session.createDataFrame(rows, from_arrow_schema(table.schema))


@contextlib.contextmanager
def named_jobs(session: Any, step: str | None = None) -> Iterator[None]:
    """Name this thread's jobs in Spark's UI, and cancel them if the run is interrupted, so that none commits later.

    Spark Connect has no job descriptions, and shows the name among a job's tags.
    """
    name, tag = job_name(step), f"groupscore-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as restore:
        _read_logs_in_one_task(session, restore)
        if is_connect(session):
            for each in (name.replace(",", " "), tag):
                session.addTag(each)
                restore.callback(session.removeTag, each)
            cancel = session.interruptTag
        else:
            context = session.sparkContext
            restore.callback(context.setLocalProperty, _DESCRIPTION, context.getLocalProperty(_DESCRIPTION))
            context.setJobDescription(name)
            context.addJobTag(tag)
            restore.callback(context.removeJobTag, tag)
            cancel = context.cancelJobsWithTag
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            cancel(tag)
            raise
        except Exception as error:
            refuse_faulty_setup(error)
            raise


def _read_logs_in_one_task(session: Any, restore: contextlib.ExitStack) -> None:
    """Delta would read even a short log in 50 tasks, after every commit. Serverless compute refuses the setting."""
    with contextlib.suppress(PySparkException):
        if session.conf.get(_LOG_TASKS, None) is None:
            session.conf.set(_LOG_TASKS, "1")
            restore.callback(session.conf.unset, _LOG_TASKS)
