"""How soon the screen is drawn after each kind of change: streamed text quickly, and the rest on a slower tick."""

from collections.abc import Callable

from textual import events

from duale_tui.sdk.events import Event, ToolUse, TraceEvent
from duale_tui.ui.frame_clock import FRAME_SECONDS, FrameClock
from duale_tui.workspace.workspace import Workspace

TICK_SECONDS = 0.25
IDLE_TICK_SECONDS = 2.0
CROWD = 16
"""With more Tasks running than this, their events need a share of the time, and frames come less often."""
CROWDED_FRAME_SECONDS = 0.09
CHARACTER_SECONDS, COMMAND_SECONDS = 0.01, 0.04
"""About how long each takes from arriving to being painted, when no frame gets in its way."""


class Pacing:
    def __init__(self, workspace: Workspace, draw: Callable[[], object], draw_text: Callable[[], object]) -> None:
        self._workspace = workspace
        self._frames, self._text_frames = FrameClock(draw), FrameClock(draw_text)
        self._tick = TICK_SECONDS

    def changed(self) -> None:
        self._frames.request()

    def text_arrived(self) -> None:
        self._text_frames.request()

    def hear(self, event: Event) -> None:
        if isinstance(event, TraceEvent | ToolUse):  # the trace keeps up on the tick
            self._frames.request_within(self._tick)
        else:
            self._frames.request()

    def go_on(self, *, behind_a_dialog: bool) -> None:
        """Ask for the next frames. Behind a dialog text moves only on the tick, which leaves the time to its keys."""
        running = len(self._workspace.jobs.running)
        self._tick = 2 * TICK_SECONDS if running > CROWD else TICK_SECONDS
        period = CROWDED_FRAME_SECONDS if running > CROWD else FRAME_SECONDS
        self._text_frames.period = self._tick if behind_a_dialog else period
        if self._workspace.known.unended:
            if behind_a_dialog:
                self._text_frames.stop()  # one that was asked for at the quicker pace
            self._text_frames.request()
        self._frames.request_within(self._tick if running else IDLE_TICK_SECONDS)

    def make_way_for(self, key: events.Key) -> None:
        for clock in (self._frames, self._text_frames):
            clock.postpone(CHARACTER_SECONDS if key.is_printable else COMMAND_SECONDS)

    def stop(self) -> None:
        self._frames.stop()
        self._text_frames.stop()
