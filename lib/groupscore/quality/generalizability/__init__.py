"""Generalizability theory: variance components, and the precision of scores under other designs."""
