"""Erase forgotten sessions from the stores, and exclude them from every later sync.

`retention.forget` decides what to forget and records its ids. This package acts on those records.
"""
