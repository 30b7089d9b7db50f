"""The library: reading, keeping and querying agent history. It holds no user interface."""
