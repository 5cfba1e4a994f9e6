"""Time in tests."""

from datetime import UTC, datetime

import anyio

START = datetime(2030, 1, 7, 9, 0, tzinfo=UTC)


async def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return its value. The limit only keeps a broken test from hanging."""
    with anyio.fail_after(seconds):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value
