"""Latent regression without plausible values, with the items held (direct) or estimated as well (joint)."""
