"""Directories of the checkout."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests" / "fixtures"
