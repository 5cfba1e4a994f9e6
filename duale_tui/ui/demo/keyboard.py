"""Presses keys on the app, by posting the same events as the terminal does."""

from collections.abc import Callable

import anyio
from textual import events

from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.clock import TourClock

_POLL_SECONDS = 0.005


class Keyboard:
    def __init__(self, app: DualeApp, clock: TourClock) -> None:
        self._app, self._clock = app, clock
        self._latest: events.Key | None = None

    def pressed(self, event: events.Event) -> bool:
        return event is self._latest

    async def press(self, key: str) -> None:
        """Return once the key has taken effect."""
        self._latest = event = events.Key("space", key) if key == " " else events.Key(key, None)
        self._app.post_message(event.set_sender(self._app))
        admitted = anyio.Event()
        self._app.call_later(admitted.set)
        await admitted.wait()
        await until(lambda: self._app.gate.idle)

    async def type(self, text: str) -> None:
        for character in text:
            await self.press(character)
            await self._clock.pause()


async def until(condition: Callable[[], object]) -> None:
    """Wait for the screen. The mock stands still meanwhile."""
    while not condition():
        await anyio.sleep(_POLL_SECONDS)
