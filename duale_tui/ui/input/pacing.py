"""How soon the screen is drawn after each kind of change: streamed text quickly, and the rest on a slower tick."""

import asyncio
from collections.abc import Callable

from textual import events

from duale_tui.sdk.events import Event, ToolUse, TraceEvent
from duale_tui.workspace.workspace import Workspace

FRAME_SECONDS = 1 / 15
TICK_SECONDS = 0.25
IDLE_TICK_SECONDS = 2.0
CHARACTER_SECONDS, COMMAND_SECONDS = 0.01, 0.04
"""About how long each takes from arriving to being painted, when no frame gets in its way."""


class FrameClock:
    """Calls `draw` at most once a period, and only when asked to."""

    def __init__(self, draw: Callable[[], object]) -> None:
        self.period = FRAME_SECONDS
        self._draw = draw
        self._loop = asyncio.get_running_loop()
        self._last = 0.0
        self._armed: asyncio.TimerHandle | None = None
        self._due = 0.0
        self._postponed = False

    def request(self) -> None:
        """Draw as soon as the frame rate allows."""
        self._arm(self._last + self.period)

    def request_within(self, seconds: float) -> None:
        self._arm(self._loop.time() + seconds)

    def postpone(self, seconds: float) -> None:
        """Put off a frame that is about to be drawn, but only once, so that a held key cannot keep it off for ever."""
        later = self._loop.time() + seconds
        if self._armed and not self._postponed and self._due < later:
            self._armed.cancel()
            self._armed, self._postponed = self._loop.call_at(later, self._fire), True

    def skip(self) -> None:
        """Count a frame that something else has just drawn."""
        self.stop()
        self._last, self._postponed = self._loop.time(), False

    def stop(self) -> None:
        if self._armed:
            self._armed.cancel()
        self._armed = None

    def _arm(self, due: float) -> None:
        if self._armed is None or due < self._due:
            self.stop()
            self._due, self._armed = due, self._loop.call_at(due, self._fire)

    def _fire(self) -> None:
        self._armed, self._last, self._postponed = None, self._loop.time(), False
        self._draw()


class Pacing:
    def __init__(self, workspace: Workspace, draw: Callable[[], object], draw_text: Callable[[], object]) -> None:
        self._workspace = workspace
        self._frames, self._text_frames = FrameClock(draw), FrameClock(draw_text)

    def changed(self) -> None:
        self._frames.request()

    def text_drawn(self) -> None:
        self._text_frames.skip()

    def text_arrived(self) -> None:
        self._text_frames.request()

    def hear(self, event: Event) -> None:
        if isinstance(event, TraceEvent | ToolUse):  # the trace keeps up on the tick
            self._frames.request_within(TICK_SECONDS)
        else:
            self._frames.request()

    def go_on(self) -> None:
        """Ask for the next frames."""
        if self._workspace.tasks.unended:
            self._text_frames.request()
        self._frames.request_within(TICK_SECONDS if self._workspace.followed_count else IDLE_TICK_SECONDS)

    def make_way_for(self, key: events.Key) -> None:
        for clock in (self._frames, self._text_frames):
            clock.postpone(CHARACTER_SECONDS if key.is_printable else COMMAND_SECONDS)

    def stop(self) -> None:
        self._frames.stop()
        self._text_frames.stop()
