"""A Spark, pandas or Java that will not work gets a message that says what would."""

import pytest
from groupscore import InputError
from groupscore.engine.spark_versions import delta_package, require_pandas_for, require_supported
from support.deliveries import Scheduled


@pytest.mark.parametrize("spark", ["3.4.4", "3.5.2", "4.0.0", "4.4.0", "5.0.0.dev1"])
def test_no_spark_is_started_that_has_no_delta(spark):
    with pytest.raises(InputError, match=rf"no Delta Lake for pyspark {spark}\. It starts Spark 3\.5 to 4\.3"):
        delta_package(spark)


def test_a_platforms_own_spark_is_refused_only_if_it_is_older(caplog):
    with pytest.raises(InputError, match=r"This is Spark 3\.4\.1-amzn-2, and groupscore needs Spark 3\.5"):
        require_supported("3.4.1-amzn-2")
    for spark in ("3.5.0", "4.0.0", "4.3.0", "4.4.0"):
        require_supported(spark)
    assert caplog.messages == ["This is Spark 4.4.0. groupscore is tested with Spark 3.5 to 4.3."]


def test_pandas_3_needs_spark_4_3(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "3.0.0")
    require_pandas_for("4.3.0")
    with pytest.raises(InputError, match="pip install 'pandas<3'"):
        require_pandas_for("4.2.1")


def test_a_spark_with_no_driver_for_the_lake_says_so(tmp_path, spark):
    with pytest.raises(InputError, match="no driver for the lake's address"):
        Scheduled(tmp_path, lake="nowhere://bucket/lake").study(spark=spark).run()
