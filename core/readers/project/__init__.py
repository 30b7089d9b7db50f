"""The `.issues` and `.loops` directories that the little-loops toolkit writes in a project."""
