"""Time in tests."""

import anyio

from duale_tui import testing

START = testing.FakeClock().now()


class FakeClock(testing.FakeClock):
    advance = testing.FakeClock.jump


async def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return its value. The limit only keeps a broken test from hanging."""
    with anyio.fail_after(seconds):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value
