"""Calls for designing an assessment."""
