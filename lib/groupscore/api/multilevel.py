"""Calls for multilevel models."""

from collections.abc import Mapping
from typing import Any

from groupscore.api.base import StudyBase
from groupscore.common.result import Result
from groupscore.study.loading import validated


class Multilevel(StudyBase):
    """`regress` on a formula with levels, such as "algebra ~ DSEX + (1 | school)".

    Its further options are `errors` (model or sandwich), and one of `effects`, `draws` and `joint_items`, which give
    the clusters' effects, that many plausible values or the items in place of the coefficients.
    """

    def _regress_multilevel(self, formula: str, options: Mapping[str, Any]) -> Result:
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.models.multilevel import predictions
        from groupscore.stages.models.multilevel.coefficients import coefficients
        from groupscore.stages.models.multilevel.request import MultilevelRequest
        from groupscore.stages.models.multilevel.solution import solution
        from groupscore.stages.regression.formula import parse_formula

        request = validated(MultilevelRequest, {"formula": formula, **options}, "regress")
        names = [each.name for each in parse_formula(formula, multilevel=True).outcomes]
        published = Published.latest(
            self.lake, self.settings, "ingest" if request.method == "pv" else "calibrate", names
        )
        with solution(published, request) as found:
            if request.effects:
                return predictions.cluster_effects(found)
            if request.draws:
                return predictions.plausible_values(found)
            return predictions.joint_items(found) if request.joint_items else coefficients(found)
