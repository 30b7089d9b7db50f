"""Polling with a deadline, for tests that wait on another thread or process."""

import time

_POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout_seconds=60, describe_state=lambda: ""):
    """Return the first truthy result of `condition()`, or fail after `timeout_seconds`.

    The failure message includes `describe_state()`. A coroutine calls this through
    `asyncio.to_thread`, so that its event loop keeps running.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, (
            f"condition still false after {timeout_seconds} s\n{describe_state()}"
        )
        time.sleep(_POLL_INTERVAL_SECONDS)
