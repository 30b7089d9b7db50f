"""Shared databases that several machines publish to: a DuckDB file, or MotherDuck.

`publish` sends this machine's logs, `pull` copies other machines' logs into an archive, and
`stores` queries a target directly. `schema` describes the tables.
"""
