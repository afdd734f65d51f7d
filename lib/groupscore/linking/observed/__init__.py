"""Observed-score equating: from tables of score counts to a conversion and its error."""
