"""Settings files, source directories and the paths of the store."""
