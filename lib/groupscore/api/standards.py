"""Calls for standards and their mapping."""

from groupscore.api.base import StudyBase


class Standards(StudyBase):
    """Methods for standards and their mapping."""
