"""Calls for direct and joint estimation."""

from collections.abc import Mapping
from typing import Any

from groupscore.api.base import StudyBase
from groupscore.common.result import Result
from groupscore.study.loading import validated


class Direct(StudyBase):
    """Methods for direct and joint estimation."""

    def _regress_direct(self, formula: str, options: Mapping[str, Any]) -> Result:
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.models.direct import DirectRequest, regress_directly

        request = validated(DirectRequest, {"formula": formula, **options}, "regress")
        return regress_directly(Published.latest(self.lake, self.settings, "calibrate"), request)
