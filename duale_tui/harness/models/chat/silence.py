"""Watching a request on which nothing arrives.

Before a reply has begun, silence is normal: a slow machine may need ten minutes to read a prompt. It is only reported.
A reply that has begun and then stays silent has probably been lost, and is given up so that it can be asked for again.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from duale_tui.harness.models.chat.faults import LostReplyError
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks

REPORTED_AFTER = timedelta(seconds=15)
FIRST_PATIENCE = timedelta(seconds=90)
_BEFORE_ANY_TEXT = 4
"""How many times as long a stream may be silent if it has no text yet. Some models open it, and then think unseen."""
_CHECKED_EVERY = timedelta(seconds=5)


class SilenceWatch:
    """It serves every attempt of one model turn."""

    def __init__(self, clock: Clock, report: Callable[[datetime | None], None]) -> None:
        self._clock, self._report = clock, report
        self._patience = FIRST_PATIENCE
        self._heard_at = clock.now()
        self._limit: timedelta | None = None
        self._is_reported = False

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raise `LostReplyError` out of the block if its stream stalls."""
        self._heard_at, self._limit = self._clock.now(), None
        try:
            async with background_tasks() as group:
                group.start_soon(self._watch)
                yield
        finally:
            self._end_silence()

    def heard(self, *, has_text: bool) -> None:
        self._heard_at = self._clock.now()
        self._limit = self._patience if has_text else self._patience * _BEFORE_ANY_TEXT
        self._end_silence()

    async def _watch(self) -> None:
        while True:
            now = self._clock.now()
            silent_for = now - self._heard_at
            if self._limit and silent_for >= self._limit:
                raise self._stalled(silent_for)
            if silent_for >= REPORTED_AFTER and not self._is_reported:
                self._is_reported = True
                self._report(self._heard_at)
            await self._clock.sleep_until(now + _CHECKED_EVERY)

    def _stalled(self, silent_for: timedelta) -> LostReplyError:
        self._patience *= 2  # Ollama holds back a Tool Call until it is whole, so the silence may have been honest
        return LostReplyError(
            f"The model's reply had begun, and then nothing came for {silent_for.total_seconds():.0f} s."
        )

    def _end_silence(self) -> None:
        if self._is_reported:
            self._is_reported = False
            self._report(None)
