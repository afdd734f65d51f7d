"""Calls that give Spark objects. Import it where pyspark is installed."""

from __future__ import annotations

from typing import Any, Literal

import pandas as pd
from pyspark.sql.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_schema

from groupscore.api.privacy import credentials_masked
from groupscore.common.errors import InputError, RowError
from groupscore.data.published import Published
from groupscore.data.study import OpenedStudy
from groupscore.engine.activity import working_on
from groupscore.files.columnar import read_frame
from groupscore.pipeline.late.scoring import LateScoring

__all__ = ["posterior_udf"]

_RECORDS = "The input of posterior_udf"
_FIND_THEM = "With errors='flag', posterior_udf marks such rows and scores the others."


def posterior_udf(study: OpenedStudy, errors: Literal["raise", "flag"] = "raise") -> Any:
    """A pandas UDF that scores students under the items and the population model of the published run.

    It takes one struct, with a field for the id, the school, the jurisdiction, each predictor and each item, as the
    study's student file has them. Other fields are passed over. It holds the run as it was when it was made, and reads
    and writes nothing, so it works in Structured Streaming too.

    Parameters
    ----------
    study : Study
        A study with `items` and `students.id` whose plausible values have been drawn, on either engine.
    errors : str
        What a wrong row does, such as one with an unknown code. `raise` fails the query. `flag` gives the row null
        scores and a flag that starts with `not scored`, so that a stream carries on. A missing column always fails.

    Returns
    -------
    <score>_mean, <score>_sd
        The fields of a struct: the posterior mean and SD of each score, on the reporting scale.
    <score>
        Its plausible values, as an array.
    flag
        Empty, or a reason for care, such as `new school`.

    Examples
    --------
    >>> posterior = groupscore.spark.posterior_udf(study)
    >>> late.withColumn("posterior", posterior(struct("*"))).select("id", "posterior.*")
    >>> spark.udf.register("posterior", posterior)
    >>> spark.sql("SELECT id, posterior(struct(*)).composite_mean FROM late")
    """
    if not isinstance(study, OpenedStudy):
        raise InputError("posterior_udf takes a study. Open it with groupscore.Study.load.")
    if errors not in ("raise", "flag"):
        raise InputError(f"errors must be 'raise' or 'flag', not {errors!r}.")
    with credentials_masked(), working_on("posterior_udf"):
        published = Published.of(study, "condition")
        try:
            scoring = LateScoring.of(published, _RECORDS).with_schools(published)
        finally:
            published.engine.release()

    def posterior(students: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(students, pd.DataFrame):
            raise InputError('posterior_udf takes all of the columns in one struct, as in posterior(struct("*")).')
        source = read_frame(students, _RECORDS)
        records = source.whole() if len(students) else scoring.schema.empty_table()
        try:
            return (scoring.passing_over_faults if errors == "flag" else scoring)(records).to_pandas()
        except RowError as error:
            # A row's number within one of Spark's batches would lead nobody to it.
            raise InputError(f"{_RECORDS}, {error.fault} {_FIND_THEM}") from None

    return pandas_udf(posterior, from_arrow_schema(scoring.schema))
