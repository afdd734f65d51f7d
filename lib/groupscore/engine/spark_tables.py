"""Delta tables for the Spark engine, by path or by name in a catalog."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from groupscore.common.addresses import without_credentials
from groupscore.common.errors import InputError
from groupscore.engine.conflicts import SHUT_OUT, commit_numbers, retried
from groupscore.engine.protocol import (
    COMMENT,
    FINGERPRINT,
    TABLE_PROPERTIES,
    Location,
    Survey,
    Upkeep,
    comment_of,
    partition_columns,
)
from groupscore.engine.spark_calls import from_arrow, is_lost_file, named_jobs, to_arrow
from groupscore.engine.sql_text import as_literal, table_name

_ABSENT = re.compile(
    "PATH_NOT_FOUND|PATH_DOES_NOT_EXIST|TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND"
    "|DELTA_(TABLE_NOT_FOUND|MISSING_DELTA_TABLE)"
)
_CONFLICT = re.compile("DELTA_(CONCURRENT_|METADATA_CHANGED|PROTOCOL_CHANGED)|TABLE_OR_VIEW_ALREADY_EXISTS")
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"
_VECTORS = re.compile("deletionVectors", re.IGNORECASE)
_RETENTION = "delta.deletedFileRetentionDuration"


class SparkTable(Upkeep):
    """One Delta table."""

    def __init__(self, session: Any, location: Location) -> None:
        if without_credentials(location.address) != location.address:
            raise InputError(
                f"Spark would copy the credentials or query of {location.address} into its logs. Take them out of the "
                "lake's address, and set them in Spark's configuration."
            )
        self._session, self._address, self._in_catalog = session, location.address, location.in_catalog
        self._writer = location.writer
        self._name = table_name(location)

    def load(self) -> Any:
        reader = self._session.read
        return reader.table(self._name) if self._in_catalog else reader.format("delta").load(self._address)

    def load_if_present(self) -> Any:
        try:
            with self.named_jobs("open"):
                rows = self.load()
                # Spark Connect looks for the table only when asked about it.
                return rows if rows.columns else None
        except AnalysisException as error:
            if _ABSENT.search(str(error)):
                return None
            raise

    def as_input(self) -> Any:
        """A user's table at its present version, so that a delivery that arrives meanwhile waits for the next run."""
        if (rows := self.load_if_present()) is None:
            raise InputError(f"Spark's catalog has no table {self._address}. Check its name, and your access to it.")
        try:
            with self.named_jobs("open"):
                [newest] = self._session.sql(f"DESCRIBE HISTORY {self._name} LIMIT 1").collect()
                pinned = self._session.read.option("versionAsOf", newest["version"]).table(self._name)
                return pinned if pinned.columns else rows
        except AnalysisException:
            # A view, or a table of another format, has no versions.
            return rows

    def frame_of(self, rows: pa.Table) -> Any:
        return from_arrow(self._session, rows).coalesce(1)

    def named_jobs(self, verb: str) -> contextlib.AbstractContextManager[None]:
        return named_jobs(self._session, f"{verb} {re.split('[./]', self._address)[-1]}")

    def write(self, frame: Any, schema: pa.Schema, replace: Sequence[str] | None) -> None:
        self._save(frame, schema, None if replace is None else _among(replace))

    def rewrite(self, frame: Any, schema: pa.Schema) -> None:
        """In place of all the table's rows and columns."""
        frame, keys = _commented(frame, schema), partition_columns(schema)
        writer = frame.write.format("delta").mode("overwrite").partitionBy(*keys)
        with self.named_jobs("write"):
            # Replacing a table in a catalog drops the properties that are not given again.
            properties = self._properties() if self._in_catalog and self.load_if_present() is not None else {}
            properties = {name: each for name, each in properties.items() if name.startswith("delta.")}
            writer = writer.options(overwriteSchema="true", **(properties | TABLE_PROPERTIES), **self._numbered())
            writer.saveAsTable(self._name) if self._in_catalog else writer.save(self._address)
            self._session.sql(f"COMMENT ON TABLE {self._name} IS {as_literal(comment_of(schema))}")

    def define_view(self, query: str, comment: str) -> None:
        """Unity Catalog drops the grants on a view that is replaced, and keeps those on one that is altered."""
        with self.named_jobs("define"):
            if self._session.catalog.tableExists(self._name):
                self._session.sql(f"ALTER VIEW {self._name} AS {query}")
            else:
                self._session.sql(f"CREATE VIEW {self._name} COMMENT {as_literal(comment)} AS {query}")

    def schema(self) -> pa.Schema | None:
        if (rows := self.load_if_present()) is None:
            return None
        return pa.schema(
            pa.field(each.name, to_arrow_type(each.dataType), metadata={COMMENT: each.metadata.get("comment", "")})
            for each in rows.schema
        )

    def survey(self, fingerprints: Sequence[str], thorough: bool) -> Survey:
        """Sparks differ in how they name a file that failed, so the list is halved until its fingerprint is found."""
        rows = self.load().where(_among(fingerprints))
        values = [f"`{name}`" for name in rows.columns] if thorough else [FINGERPRINT]
        try:
            with self.named_jobs("check"):
                read = sql.expr(f"max(length(to_json(struct({', '.join(values)}))))")
                found = rows.groupBy(FINGERPRINT).agg(sql.count("*"), *[read] * thorough).collect()
            return Survey({row[0]: row[1] for row in found})
        except Exception as error:
            if not is_lost_file(error):
                raise
        if not (half := len(fingerprints) // 2):
            return Survey(faults={fingerprints[0]: f"a file of {fingerprints[0]} is lost or damaged"})
        first, second = (self.survey(each, thorough) for each in (fingerprints[:half], fingerprints[half:]))
        return Survey(first.rows | second.rows, first.faults | second.faults)

    def drop_damaged(self) -> None:
        ignoring = {f"spark.sql.files.ignore{kind}Files": "true" for kind in ("Missing", "Corrupt")}
        with self.named_jobs("mend"):
            # Only Databricks parses this, and its serverless compute has no other way.
            with contextlib.suppress(AnalysisException):
                self._session.sql(f"FSCK REPAIR TABLE {self._name}").collect()
            with self._with_settings(ignoring):
                rows = to_arrow(self.load())
            self.overwrite(rows)

    def overwrite(self, rows: pa.Table) -> None:
        self._save(self.frame_of(rows), rows.schema, "true")

    def retain(self, fingerprints: Sequence[str]) -> None:
        others = f"NOT {_among(fingerprints)}" if fingerprints else "true"
        with self.named_jobs("prune"):
            if not self._writer:
                self._session.sql(f"DELETE FROM {self._name} WHERE {others}")
            elif not self.load().where(others).isEmpty():
                # DELETE cannot be made in a writer's name.
                self._commit_no_rows(others, self._numbered())

    def shut_out(self, writer: str) -> None:
        with self.named_jobs("shut a stalled run out of"):
            self._commit_no_rows(None, {"txnAppId": writer, "txnVersion": str(SHUT_OUT)})

    def remove(self, column: str, values: Sequence[int], spared: Sequence[str] = ()) -> None:
        # DELETE would copy the values into the log with its predicate; MERGE records only the join.
        view = f"groupscore_{uuid.uuid4().hex}"
        self.frame_of(pa.table({"unwanted": pa.array(values, pa.int64())})).createOrReplaceTempView(view)
        matches = f"`{column}` = {view}.unwanted" + (f" AND NOT {_among(spared)}" if spared else "")
        merge = f"MERGE INTO {self._name} USING {view} ON {matches} WHEN MATCHED THEN DELETE"
        try:
            with self.named_jobs("erase from"):
                self._disable_optimization()
                retried(lambda: self._session.sql(merge), _is_conflict)
                # With deletion vectors, which someone may have turned on, a deleted row stays in its file.
                if any(_VECTORS.search(name) and each != "false" for name, each in self._properties().items()):
                    self._session.sql(f"REORG TABLE {self._name} APPLY (PURGE)")
        finally:
            self._session.catalog.dropTempView(view)

    def vacuum(self, now: bool) -> None:
        retention = self._without_retention() if now else contextlib.nullcontext()
        # By default VACUUM lists even a small table in 10,000 tasks.
        few_tasks = {_LISTING_TASKS: self._session.conf.get("spark.sql.shuffle.partitions")}
        with self.named_jobs("vacuum"), self._with_settings(few_tasks), retention:
            self._session.sql(f"VACUUM {self._name}").collect()

    def _disable_optimization(self) -> None:
        """A compaction that an erasure overtakes would leave a copy of the student. Only Databricks parses this."""
        if self._in_catalog:
            with contextlib.suppress(AnalysisException):
                self._session.sql(f"ALTER TABLE {self._name} DISABLE PREDICTIVE OPTIMIZATION")

    def _properties(self) -> dict[str, str]:
        return dict(self._session.sql(f"SHOW TBLPROPERTIES {self._name}").collect())

    @contextlib.contextmanager
    def _with_settings(self, values: dict[str, str]) -> Iterator[None]:
        """Serverless compute refuses them."""
        settings = self._session.conf
        with contextlib.ExitStack() as restore:
            with contextlib.suppress(PySparkException):
                for name, value in values.items():
                    before = settings.get(name)
                    settings.set(name, value)
                    restore.callback(settings.set, name, before)
            yield

    @contextlib.contextmanager
    def _without_retention(self) -> Iterator[None]:
        """RETAIN 0 HOURS needs a session setting that serverless compute refuses; the table's own property does not."""
        before = self._properties().get(_RETENTION)
        none = "interval 0 hours"
        self._session.sql(f"ALTER TABLE {self._name} SET TBLPROPERTIES ('{_RETENTION}' = '{none}')")
        try:
            yield
        finally:
            # A retention of none was left by a run that was killed here.
            change = f"SET TBLPROPERTIES ('{_RETENTION}' = '{before}')"
            change = f"UNSET TBLPROPERTIES ('{_RETENTION}')" if before in (None, none) else change
            self._session.sql(f"ALTER TABLE {self._name} {change}")

    def _save(self, frame: Any, schema: pa.Schema, replaced: str | None) -> None:
        """Write in place of the rows that meet a condition, or append."""

        frame, options = _commented(frame, schema), {"mergeSchema": "true", **self._numbered()}

        def commit() -> None:
            if self._in_catalog and self.load_if_present() is None:
                self._create(schema)
            self._commit(frame, replaced, options, partition_columns(schema))

        with self.named_jobs("write"):
            retried(commit, _is_conflict)

    def _commit_no_rows(self, replaced: str | None, options: dict[str, str]) -> None:
        retried(lambda: self._commit(self.load().limit(0), replaced, options, []), _is_conflict)

    def _commit(self, frame: Any, replaced: str | None, options: dict[str, str], partitions: list[str]) -> None:
        if self._in_catalog:
            # saveAsTable would replace the table itself, with its properties, even for one partition.
            writer = frame.writeTo(self._name).options(**options)
            if replaced:
                writer.overwrite(sql.expr(replaced))
            else:
                writer.append()
            return
        writer = frame.write.format("delta").options(**options, **TABLE_PROPERTIES)
        if partitions:
            writer = writer.partitionBy(*partitions)
        if replaced:
            writer = writer.option("replaceWhere", replaced)
        writer.mode("overwrite" if replaced else "append").save(self._address)

    def _numbered(self) -> dict[str, str]:
        """Spark passes over the commit of a writer that was shut out, with no error. The lease finds that out."""
        return {"txnAppId": self._writer, "txnVersion": str(next(commit_numbers))} if self._writer else {}

    def _create(self, schema: pa.Schema) -> None:
        """Empty at first: files left by a killed first write would stop a catalog from ever creating the table."""
        namespace = self._name.rpartition(".")[0]
        if not self._session.catalog.databaseExists(namespace):
            self._session.sql(f"CREATE SCHEMA IF NOT EXISTS {namespace}")
        columns = ", ".join(
            f"`{name}` {kind} COMMENT {as_literal(comment)}" for name, kind, comment in _columns(schema)
        )
        keys = ", ".join(partition_columns(schema))
        properties = ", ".join(f"'{name}' = '{value}'" for name, value in TABLE_PROPERTIES.items())
        self._session.sql(
            f"CREATE TABLE IF NOT EXISTS {self._name} ({columns}) USING delta COMMENT {as_literal(comment_of(schema))} "
            f"{f'PARTITIONED BY ({keys})' if keys else ''} TBLPROPERTIES ({properties})"
        )
        self._disable_optimization()


def _columns(schema: pa.Schema) -> Iterator[tuple[str, str, str]]:
    """Each one's name, type in SQL and comment."""
    for field, ours in zip(from_arrow_schema(schema), schema, strict=True):
        yield field.name, field.dataType.simpleString(), comment_of(ours)


def _commented(frame: Any, schema: pa.Schema) -> Any:
    """The cast is for Spark Connect, which gives text a collation. `deltalake` cannot open a table that names one."""

    def column(name: str, kind: str, comment: str) -> Any:
        values = sql.expr(f"CAST(`{name}` AS {kind})")
        return values.alias(name, metadata={"comment": comment} if comment else {})

    return frame.select(*(column(*each) for each in _columns(schema)))


def _is_conflict(error: Exception) -> bool:
    return bool(_CONFLICT.search(str(error)))


def _among(fingerprints: Sequence[str]) -> str:
    return f"{FINGERPRINT} IN ({', '.join(map(repr, fingerprints))})"
