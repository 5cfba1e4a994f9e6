"""Time in tests."""

import anyio

from duale_tui.testing import FakeClock

START = FakeClock().now()


async def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return its value. The limit only keeps a broken test from hanging."""
    with anyio.fail_after(seconds):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value
