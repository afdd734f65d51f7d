"""Models of the item responses beyond the main job's."""
