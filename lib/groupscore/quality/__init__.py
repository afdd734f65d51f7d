"""Reliability, generalizability, fit, DIF and answer similarity."""
