"""Streams share the event loop with the screen. These keep them from taking more of it than they need."""

import math
from collections.abc import AsyncGenerator, AsyncIterator

import anyio
import anyio.lowlevel

_GATHER_SECONDS = 0.01
_BUFFERED_SECONDS = 0.001
_BLOCKS_PER_TURN = 8


class Stagger:
    """Spaces out the opening of streams, since 150 replays at once would hold up the keyboard."""

    GAP_SECONDS = 0.025
    AT_ONCE = 8

    def __init__(self) -> None:
        self._last = -math.inf
        self._queue = anyio.Lock()

    async def wait_turn(self) -> None:
        # One at a time, so that on a busy loop the turns slow down and do not all fall due together.
        async with self._queue:
            self._last = max(self._last + self.GAP_SECONDS, anyio.current_time() - self.AT_ONCE * self.GAP_SECONDS)
            await anyio.sleep_until(self._last)


async def paced(blocks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Pass on a stream's blocks at a rhythm set by how long each was waited for."""
    asked, count, rested = anyio.current_time(), 0, False
    async for block in blocks:
        waited, count = anyio.current_time() - asked, count + 1
        yield block
        # The first block after a rest comes from the socket too, but with all that gathered right behind it.
        if rested := not rested and _BUFFERED_SECONDS < waited < _GATHER_SECONDS:
            # Waking for a socket costs more than reading a delta, and no screen shows them this fast: let some gather.
            await anyio.sleep(_GATHER_SECONDS)
        elif count % _BLOCKS_PER_TURN == 0:
            # A replay is read from buffers, so nothing else in it would let the event loop turn.
            await anyio.lowlevel.checkpoint()
        asked = anyio.current_time()
