"""Checks of the measurement."""
