"""What a Spark that lacks something says, deep in a Java stack, and what to do about it."""

import re

from groupscore.common.errors import InputError

_REMEDIES = {
    r"Failed to find (the )?data source: delta|DELTA_CONFIGURE_SPARK_SESSION": (
        "This Spark session has no Delta Lake. Start it with Delta's package, extension and catalog "
        "(docs/deployment.md), or pass no session and groupscore starts one."
    ),
    r"No FileSystem for scheme|Class org\.apache\.hadoop\.fs\.\S+ not found|Class com\.google\.cloud\.\S+ not found": (
        "This Spark has no driver for the lake's address. Add hadoop-aws for s3a://, hadoop-azure for abfss:// or "
        "Google's connector for gs://, or use --engine local."
    ),
    "No module named 'groupscore'": (
        "Spark's workers cannot import groupscore. Install it where they run, or ship it with --py-files."
    ),
    r"sun\.misc\.Unsafe or java\.nio\.DirectByteBuffer|getSubject is (not )?supported": (
        "This Java is too new for this Spark. Java 17 suits every Spark: name it in JAVA_HOME."
    ),
    "JAVA_GATEWAY_EXITED": (
        "Spark did not start, and Java's own message is above. It needs Java 17, and must download Delta Lake from "
        "Maven Central, unless GROUPSCORE_SPARK_JARS names Delta's jars."
    ),
}


def refuse_faulty_setup(error: Exception) -> None:
    """Raise the remedy, if the error is one of these."""
    message = str(error)
    for sign, remedy in _REMEDIES.items():
        if re.search(sign, message):
            raise InputError(remedy) from error
