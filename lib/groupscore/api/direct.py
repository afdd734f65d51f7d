"""Calls for direct and joint estimation."""

from collections.abc import Mapping
from typing import Any

from groupscore.api.base import StudyBase
from groupscore.common.errors import InputError
from groupscore.common.result import Result


class Direct(StudyBase):
    """Methods for direct and joint estimation."""

    def _regress_direct(self, formula: str, method: str, options: Mapping[str, Any]) -> Result:
        raise InputError("This model is not available yet. Use method pv, with no random term.")
