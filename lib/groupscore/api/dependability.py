"""Calls for generalizability, composites, decisions and raters."""

from groupscore.api.base import StudyBase


class Dependability(StudyBase):
    """Methods for generalizability, composites, decisions and raters."""
