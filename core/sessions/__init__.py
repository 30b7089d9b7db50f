"""The read path: the catalog of sessions, their projects, and their transcripts."""
