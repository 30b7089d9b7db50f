"""Detection and masking of keys and passwords in text that leaves the terminal."""
