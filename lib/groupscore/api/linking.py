"""Calls for scale linking and vertical scales."""

from groupscore.api.base import StudyBase


class Linking(StudyBase):
    """Methods for scale linking and vertical scales."""
