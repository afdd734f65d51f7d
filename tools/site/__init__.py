"""Builds the manual as a site with search. Any warning fails the build.

python -m tools.site FOLDER
"""
