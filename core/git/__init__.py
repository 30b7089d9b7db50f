"""A read-only git client, and the lookup of the repository that contains a directory."""
