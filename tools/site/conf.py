"""Sphinx's settings."""

from groupscore.common.version import VERSION

project, release = "groupscore", VERSION
extensions = ["myst_parser"]
myst_heading_anchors = 4
# They would turn the two hyphens of an option into a dash.
smartquotes = False

html_theme = "furo"
html_title = f"groupscore {VERSION}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_use_index = False
