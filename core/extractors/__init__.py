"""Rule-based extraction of facts, such as commits and test runs, from transcript items.

Extractors run on every item of a sync, so each begins with a cheap test that rejects most items.
"""
