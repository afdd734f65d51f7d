"""Scale linking, vertical scales and links between assessments."""
