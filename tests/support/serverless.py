"""Makes this process's Spark Connect client refuse what Databricks documents that serverless compute refuses.

Connect itself has no RDD and no `sparkContext`. Run as a program, this is groupscore's command line on such a client.
"""

import re
import sys
from urllib.parse import urlsplit

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

_SETTINGS = {
    *("spark.sql.shuffle.partitions", "spark.sql.ansi.enabled", "spark.sql.session.timeZone"),
    *("spark.sql.files.maxPartitionBytes", "spark.sql.legacy.timeParserPolicy", "spark.databricks.execution.timeout"),
}
_STATEMENTS = re.compile(r"\s*((UN)?CACHE|(CLEAR|REFRESH|SET|RESET)\b|CREATE .*GLOBAL TEMP)", re.IGNORECASE)


def refuse(what):
    raise AnalysisException(f"[NOT_SUPPORTED_WITH_SERVERLESS] {what} is not supported on serverless compute.")


def serverless_session():
    spark = SparkSession.builder.getOrCreate()
    # Open-source Delta's VACUUM would otherwise list each table in 10,000 tasks.
    spark.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", 2)
    for name in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
        setattr(DataFrame, name, lambda *_, name=name, **__: refuse(name))
    for name in ("get", "set", "unset"):
        setattr(RuntimeConf, name, _with_few_settings(getattr(RuntimeConf, name)))
    type(spark).sql = _with_few_statements(type(spark).sql)
    managed = [f"{urlsplit(schema.locationUri).path}/".encode() for schema in spark.catalog.listDatabases()]
    for name in ("ExecutePlan", "AnalyzePlan"):
        setattr(spark.client._stub, name, _by_name_only(getattr(spark.client._stub, name), managed))
    return spark


def _with_few_settings(call):
    def checked(conf, key, *others):
        is_pysparks_own = sys._getframe(1).f_globals["__name__"].startswith("pyspark.")
        return call(conf, key, *others) if key in _SETTINGS or is_pysparks_own else refuse(key)

    return checked


def _with_few_statements(call):
    return lambda spark, query, *others, **options: (
        refuse(query) if _STATEMENTS.match(query) else call(spark, query, *others, **options)
    )


def _by_name_only(send, managed):
    """No request may hold a managed table's path, in its plan or in a function for the workers."""

    def checked(request, **options):
        # The client reads what a command answered, such as VACUUM's path, by sending it back as rows.
        is_rows = hasattr(request, "plan") and request.plan.root.HasField("local_relation")
        content = b"" if is_rows else request.SerializeToString()
        assert not any(path in content for path in managed), "A managed table cannot be opened by its path."
        return send(request, **options)

    return checked


if __name__ == "__main__":
    from groupscore.cli.main import main

    serverless_session()
    main([*sys.argv[1:], "--engine", "spark"])
