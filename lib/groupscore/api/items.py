"""Calls for item analysis, scores, fit and DIF."""

from groupscore.api.base import StudyBase


class ItemAnalysis(StudyBase):
    """Methods for item analysis, scores, fit and DIF."""
