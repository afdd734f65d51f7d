"""Calls for answer similarity."""

from groupscore.api.base import StudyBase


class Similarity(StudyBase):
    """Methods for answer similarity."""
