"""Equating, scale linking, vertical scales and standards."""
