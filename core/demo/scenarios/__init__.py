"""The sessions of the demo, one module for each project or lineage."""
