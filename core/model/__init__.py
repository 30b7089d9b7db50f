"""The data types that all other packages share, independent of any agent's format."""
