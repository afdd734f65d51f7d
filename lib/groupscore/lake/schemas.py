"""The lake's tables, with their columns as stages see them. layout.py says how they are stored.

Any change that an older release could misread raises FORMAT_VERSION.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache

import pyarrow as pa

from groupscore.engine.protocol import FINGERPRINT, PART

FORMAT_VERSION = 2

KEY = "key"
"""A 64-bit hash of the student's cycle, jurisdiction and id. It joins the tables and keys the draws."""

EVIDENCE, EVIDENCE_WIDTH = "evidence", 5
POSITION = "position"
ESTIMATE_COLUMNS = (
    *("table", "score", "statistic", "selection", "cell", "term"),
    *("estimate", "se", "df", "ci_low", "ci_high", "n", "weighted_n", "flag"),
)

STUDENT_TABLES = ("responses", "weights", "plausible_values", "posteriors", "students", "excluded")

_TEXT, _NUMBER, _WHOLE = pa.string(), pa.float64(), pa.int64()
NUMBERS = pa.list_(pa.field("element", _NUMBER))
DRAWS = pa.list_(pa.field("element", pa.float32()))
"""Seven digits are more than a random draw needs. Values that came with the files are kept as they are."""


def student_table(*fields: tuple[str, pa.DataType]) -> pa.Schema:
    """A table with a row for each student. A part holds whole schools of one jurisdiction."""
    return pa.schema([(FINGERPRINT, _TEXT), (PART, _WHOLE), (KEY, _WHOLE), *fields])


STUDENT_FIELDS = (
    ("id", _TEXT),
    ("file", _WHOLE),
    ("row", _WHOLE),
    ("school", _WHOLE),
    ("stratum", _WHOLE),
    ("unit", _WHOLE),
)
RESPONSES = student_table(("items", pa.binary()), ("codes", pa.binary()), ("scores", pa.binary()))
FIELD_RESPONSES = pa.schema([*RESPONSES, *((f"field_{name}", pa.binary()) for name in ("items", "codes", "scores"))])
"""`responses` in a study that has field-test items."""
FAIR_SCORES = "fair_scores"
"""More of `responses` in a study with `ratings`: as `scores`, but before a rated answer's score is made whole."""
WEIGHT_FIELDS = (("sample", _WHOLE), ("weight", _NUMBER), ("replicates", NUMBERS))
WEIGHTS = student_table(*WEIGHT_FIELDS)
WEIGHTING = pa.schema(
    [
        ("step", _WHOLE),
        *((name, _TEXT) for name in ("kind", "jurisdiction")),
        *((name, _WHOLE) for name in ("students", "removed", "changed")),
        *((name, _NUMBER) for name in ("weighted_n", "weight_min", "weight_max", "factor_min", "factor_max")),
        ("design_effect", _NUMBER),
        ("flag", _TEXT),
    ]
)

RUNS = pa.schema(
    [
        ("sequence", _WHOLE),
        ("run", _TEXT),
        ("time", pa.timestamp("us", "UTC")),
        ("status", _TEXT),
        ("study", _TEXT),
        ("seed", _WHOLE),
        ("engine", _TEXT),
        ("package_version", _TEXT),
        ("format_version", _WHOLE),
        ("stages", _TEXT),
    ]
)


def score_table(scores: Iterable[str], kind: pa.DataType = NUMBERS) -> pa.Schema:
    """`plausible_values`: a list of values for each score."""
    return student_table(*((column_for("score", name), kind) for name in scores))


def evidence_fields(subscales: Iterable[str]) -> list[pa.Field]:
    """More of `plausible_values`: each subscale's prior mean, residual, slope, bend and excess."""
    return [pa.field(column_for(EVIDENCE, name), DRAWS) for name in subscales]


def posterior_table(scores: Iterable[str]) -> pa.Schema:
    """`posteriors`: a mean and an SD for each score."""
    return student_table(*((column_for(kind, name), pa.float32()) for name in scores for kind in ("mean", "sd")))


@cache
def column_for(kind: str, name: str) -> str:
    """A safe column for a user's name. The kind is part of it, so a column never changes its type."""
    folded = name.casefold()
    safe = re.sub("[^a-z0-9_]", "_", folded)[:80]
    return f"{kind}_{safe}" if safe == folded else f"{kind}_{safe}_{hashlib.sha256(folded.encode()).hexdigest()[:8]}"
