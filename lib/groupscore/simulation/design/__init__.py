"""Designs of an assessment: booklets, samples, forms and adaptive tests."""
