"""Calls for mixture and multidimensional models."""

from groupscore.api.base import StudyBase


class Mixtures(StudyBase):
    """Methods for mixture and multidimensional models."""
