"""Calls for simulation studies."""
