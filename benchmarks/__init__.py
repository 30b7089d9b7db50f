"""Benchmarks that time an installed copy of unspool. docs/speed.md has the method and results."""
