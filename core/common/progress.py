"""The callback through which a long operation reports its progress."""

from collections.abc import Callable

# Called with the amount of work completed and the total amount. A sync counts bytes.
type ProgressCallback = Callable[[int, int], None]
