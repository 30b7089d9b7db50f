"""Fixed times for tests."""

from datetime import UTC, datetime

# The start of the first session that a test builds.
START = datetime(2026, 3, 2, 9, tzinfo=UTC)

# The current time while the clock is frozen.
NOW = datetime(2026, 11, 12, 15, 30, tzinfo=UTC)
