"""Calls for score equating."""
