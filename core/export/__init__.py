"""Export the history for other programs, as JSON lines, Parquet or evaluation fixtures."""
