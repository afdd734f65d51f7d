"""Calls for trend across cycles."""

from groupscore.api.base import StudyBase


class Trend(StudyBase):
    """Methods for trend across cycles."""
