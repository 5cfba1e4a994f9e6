"""A Task's events, resumed from the last cursor after every cut until its outcome.

One loop opens the stream, reads it to its end, waits, and opens it again. The service may replay what was already read,
so a block whose cursor has been seen is dropped. The loop ends at the outcome, or at a refusal that is final.

Beside it, a watcher ends the loop when the time to wait is up. It must never cut a stream that is still replaying,
since the outcome may be a few blocks away. So the loop keeps `_busy_until` ahead of the present while it opens a
stream or receives events, and the watcher acts only once that has passed.

The injected clock decides when to retry and when waiting ends. The short allowances here are time-outs of the
connection, like httpx's own, and run on the event loop's clock.
"""

import math
from datetime import datetime

import anyio

from duale_tui.live.attempts import AttemptError, Backoff, connection_lost
from duale_tui.live.blocks import Block, read_block
from duale_tui.live.network import stream_place
from duale_tui.live.session import Session
from duale_tui.sdk.backend import Deliver
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError
from duale_tui.sdk.events import ConnectionChanged, Envelope, Event, Notice
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import OUTCOME_STATUS
from duale_tui.text.cleaning import one_line

GRACE_SECONDS = 3.0
"""How long a stream may have no event before it counts as waiting, and no longer as replaying."""
OPENING_SECONDS = 15.0
STEADY_SECONDS = 30.0
"""A stream that lasted this long was healthy, even if the Task had nothing to say."""
OVERSLEPT_SECONDS = 10.0
"""Giving up this much later than planned suggests that the machine was suspended."""


class Stagger:
    """Spaces out the opening of streams, since 150 replays at once would hold up the keyboard."""

    GAP_SECONDS = 0.025
    AT_ONCE = 8

    def __init__(self) -> None:
        self._last = -math.inf
        self._queue = anyio.Lock()

    async def wait_turn(self) -> None:
        # Turns are given one at a time. If all were booked ahead, a busy event loop would find many due together.
        async with self._queue:
            # After a quiet spell, this lies far enough in the past for `AT_ONCE` streams to open without waiting.
            earliest = anyio.current_time() - self.AT_ONCE * self.GAP_SECONDS
            self._last = max(self._last + self.GAP_SECONDS, earliest)
            await anyio.sleep_until(self._last)


class StreamFollower:
    def __init__(
        self, session: Session, stagger: Stagger, task_id: TaskId, deliver: Deliver, after: str | None, until: datetime
    ) -> None:
        self._session, self._stagger, self._clock = session, stagger, session.clock
        self._task_id, self._deliver, self._until = task_id, deliver, until
        self._cursor = after
        self._seen = {after}
        self._backoff = Backoff(max_seconds=15)
        self._busy_until = math.inf
        self._cause: str | None = ""
        """Why the stream is down, as last delivered. It is None while the stream is up, and "" before the first try."""
        self._outcome_seen = self._outcome_unreadable = False

    async def run(self) -> None:
        began_in_time = self._seconds_left() > 0
        await self._follow_while_worthwhile()
        overslept = began_in_time and self._seconds_left() < -OVERSLEPT_SECONDS
        if overslept and not self._outcome_seen:
            # The machine was suspended. Its connection is dead, and the outcome is probably there to be read.
            await self._follow_while_worthwhile()
        if not self._outcome_seen:
            why = self._cause or "The stream was open, and brought none."
            raise OutcomeNotSeenError(f"No outcome was seen in the time allowed. {why}")

    async def _follow_while_worthwhile(self) -> None:
        self._busy_until = math.inf
        self._backoff.reset()
        async with background_tasks() as group:
            group.start_soon(self._end_waiting, group.cancel_scope)
            while failure := await self._read_stream():
                if self._outcome_unreadable:
                    raise OutcomeNotSeenError("The Task has ended, but its outcome cannot be read. See the Dashboard.")
                if not failure.retryable:
                    raise RefusedError(failure.problem)
                await self._report(one_line(failure.problem.detail, 120))
                wait = self._backoff.after(failure)
                if wait:
                    await self._clock.sleep(max(min(wait, self._seconds_left()), 0))
                    if self._seconds_left() <= 0:
                        return

    async def _end_waiting(self, scope: anyio.CancelScope) -> None:
        await self._clock.sleep_until(self._until)
        while anyio.current_time() < self._busy_until:
            await anyio.sleep(0.05)
        scope.cancel()

    async def _read_stream(self) -> AttemptError | None:
        """Read one connection to its end, and return why it ended before the outcome."""
        self._busy_until = math.inf
        await self._stagger.wait_turn()
        self._busy_until = anyio.current_time() + OPENING_SECONDS
        opened = math.inf
        try:
            with stream_place():
                async with self._session.event_stream(self._task_id, self._cursor) as blocks:
                    opened = anyio.current_time()
                    self._busy_until = opened + GRACE_SECONDS
                    await self._report(None)
                    async for block in blocks:
                        await self._take(read_block(block))
                        if self._outcome_seen:
                            return None
            return connection_lost("The stream ended before the outcome.")
        except AttemptError as failure:
            return failure
        finally:
            if anyio.current_time() - opened > STEADY_SECONDS:
                self._backoff.reset()

    async def _take(self, block: Block) -> None:
        if block.cursor is not None:
            if block.cursor in self._seen:
                return
            self._seen.add(block.cursor)
            self._cursor = block.cursor
            self._backoff.reset()
        if block.event is not None:
            await self._hand_over(block.event, block.cursor)
            self._outcome_seen = block.event.type in OUTCOME_STATUS
            # A block that cannot be read arrives as a notice, but keeps its name.
            self._outcome_unreadable = isinstance(block.event, Notice) and block.name in OUTCOME_STATUS

    async def _report(self, cause: str | None) -> None:
        if cause != self._cause:
            self._cause = cause
            change = ConnectionChanged(state="reconnecting" if cause else "connected", detail=cause or "")
            await self._hand_over(change)

    async def _hand_over(self, event: Event, cursor: str | None = None) -> None:
        self._busy_until = math.inf
        await self._deliver(Envelope(self._task_id, cursor, self._clock.now(), event))
        self._busy_until = anyio.current_time() + GRACE_SECONDS

    def _seconds_left(self) -> float:
        return (self._until - self._clock.now()).total_seconds()
