"""Temporary tables for data that SQL cannot reach, such as the search index, git and the archive.

A report reads an input table as it reads a view, and the report's filters apply to its columns
`thread_id` and `ts`. `registry.py` maps each table name to the function that creates it.
"""
