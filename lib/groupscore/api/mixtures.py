"""Calls for mixture and multidimensional models."""

from collections.abc import Mapping
from typing import Any

from groupscore.api.base import StudyBase, returns_frame
from groupscore.common.result import Result
from groupscore.study.loading import validated


@returns_frame
def factors(
    data: Any,
    *,
    engine: str | None = None,
    spark: Any = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Result:
    """A factor or testlet model of a table with a row for each student and a column of scores for each item.

    The `options` are those of `Study.factors`, with the columns `weight` and `cluster` in place of a design.
    """
    from groupscore.stages.models.mixtures.factors import factors_of_file
    from groupscore.stages.models.mixtures.request import FileFactorRequest
    from groupscore.stages.plain_files import open_table

    request = validated(FileFactorRequest, options, "factors")
    return factors_of_file(
        open_table(data, "scores", engine=engine, spark=spark, sheet=sheet, encoding=encoding), request
    )


class Mixtures(StudyBase):
    """Methods for mixture and multidimensional models."""

    @returns_frame
    def factors(self, **options: Any) -> Result:
        """A full-information factor model of the items; by default, one factor for each subscale.

        `factors` and `testlets` are sets of items, as in {"reading": "A*,B*"}, or a column of the item table.
        `bifactor=True` gives items slopes of their own on their testlets, and `dimensions` asks for so many
        exploratory factors. The other `options` are items, model (Rasch, 2PL or GRM), where and variance.
        """
        from groupscore.stages.models.mixtures.factors import factors_of_study
        from groupscore.stages.models.mixtures.request import StudyFactorRequest
        from groupscore.stages.published_items import PublishedItems

        request = validated(StudyFactorRequest, options, "factors")
        return factors_of_study(PublishedItems.latest(self.lake, self.settings), request)

    @returns_frame
    def guessing(self, formula: str, *, items: bool = False, **options: Any) -> Result:
        """The 2PL, 3PL, 4PL, polynomial and engagement models compared; with `items`, which c the data identify.

        `formula` is a subscale, or its regression. The `options` are membership and school_effects, as for
        `regress` with the distribution engagement, and by, where, pool and variance.
        """
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.models.mixtures.guessing import study_guessing
        from groupscore.stages.models.mixtures.request import GuessingRequest

        whole = formula if "~" in formula else f"`{formula.strip(' `')}` ~ 1"
        request = validated(GuessingRequest, {"formula": whole, **options}, "guessing")
        published = Published.latest(self.lake, self.settings, "calibrate")
        return study_guessing(published, request, "items" if items else "models")

    def _regress_mixture(self, formula: str, options: Mapping[str, Any]) -> Result:
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.models.mixtures.distributions import regress_with_distribution
        from groupscore.stages.models.mixtures.guessing import study_guessing
        from groupscore.stages.models.mixtures.request import MixtureRequest

        request = validated(MixtureRequest, {"formula": formula, **options}, "regress")
        published = Published.latest(self.lake, self.settings, "calibrate")
        if request.distribution == "engagement":
            return study_guessing(published, request, "coefficients")
        return regress_with_distribution(published, request)
