"""Calls for multilevel models."""

from groupscore.api.base import StudyBase


class Multilevel(StudyBase):
    """Methods for multilevel models."""
