"""Data that is derived from the archive and can be rebuilt: the manifest and DuckDB snapshots."""
