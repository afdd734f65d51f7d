"""Calls for direct and joint estimation."""

from groupscore.api.base import StudyBase


class Direct(StudyBase):
    """Methods for direct and joint estimation."""
