"""Charts as self-contained files: estimates with intervals by group, and lines with bands."""
