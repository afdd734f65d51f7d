"""Calls for multilevel models."""

from collections.abc import Mapping
from typing import Any

from groupscore.api.base import StudyBase
from groupscore.common.errors import InputError
from groupscore.common.result import Result


class Multilevel(StudyBase):
    """Methods for multilevel models."""

    def _regress_multilevel(self, formula: str, method: str, options: Mapping[str, Any]) -> Result:
        raise InputError("This model is not available yet. Use method pv, with no random term.")
