"""Queries on the facts that the extractors stored, and their enrichment by git and gh."""
