"""The append-only, lossless copy of every log. The cache is rebuilt from it."""
