"""Instants of the injected clock that something waits for. One sleeper serves all, since it wakes every second."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import anyio

from duale_tui.sdk.clock import Clock


@dataclass(frozen=True, slots=True, eq=False)
class _Alarm:
    instant: datetime
    ring: Callable[[], None]


class Alarms:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: set[_Alarm] = set()
        self._next: _Alarm | None = None
        self._sleep = anyio.CancelScope()

    @contextmanager
    def at(self, instant: datetime, ring: Callable[[], None]) -> Iterator[None]:
        """Call `ring` at `instant`, if the block has not ended by then."""
        alarm = _Alarm(instant, ring)
        if self._clock.now() >= instant:
            ring()
        else:
            self._pending.add(alarm)
            if self._next is None or instant < self._next.instant:
                self._sleep.cancel()
        try:
            yield
        finally:
            self._pending.discard(alarm)
            if alarm is self._next:
                self._sleep.cancel()

    @contextmanager
    def move_on_at(self, instant: datetime) -> Iterator[None]:
        """Leave the block at `instant`, and go on after it."""
        with anyio.CancelScope() as scope, self.at(instant, scope.cancel):
            yield

    async def run(self) -> None:
        while True:
            self._ring_those_due()
            self._next = min(self._pending, key=lambda alarm: alarm.instant, default=None)
            with anyio.CancelScope() as self._sleep:
                await (self._clock.sleep_until(self._next.instant) if self._next else anyio.sleep_forever())

    def _ring_those_due(self) -> None:
        now = self._clock.now()
        for alarm in [alarm for alarm in self._pending if alarm.instant <= now]:
            self._pending.remove(alarm)
            alarm.ring()
