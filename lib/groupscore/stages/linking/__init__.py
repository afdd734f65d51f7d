"""Links and standards."""
