"""Scores students who come after a run, under its items and population models. Nothing is written to the lake.

`intake` cleans their records as ingest does, `models` restores the run's models, and `scoring` joins the two.
"""
