"""Standards: where items lie on a scale, panels' cuts, and what anchors a point."""
