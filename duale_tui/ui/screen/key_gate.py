"""Makes each key take full effect before the next is read.

Textual sends a key to whichever widget has focus when it arrives, and looks up its binding only after it has bubbled.
When keys come in a burst, the rest of a sentence would reach the pane that a first `s` has already left, and its Enter
would press the Stop button of the dialog that opened meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.input.typing_guard import KeyFate, KeyTarget, TypingGuard
from duale_tui.ui.screen.main import MainScreen

PATIENCE_SECONDS = 2.0
"""A widget that is removed while we wait for it never answers."""
_IGNORED = "Keys here are commands, so that text was ignored. Any words are kept: ↑ in the composer has them."


class KeyGate:
    def __init__(self, app: App[Any], dispatch: Callable[[events.Event], Awaitable[None]], main: MainScreen) -> None:
        """Keys that come before the main screen is ready are kept for it."""
        self._app, self._dispatch, self._main = app, dispatch, main
        self._held: deque[events.Event] = deque()
        self._typed = False
        """Whether characters may still be in the queue of the field that has focus."""
        self._guard = TypingGuard()
        self._settling: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return self._settling is None

    async def admit(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_printable and (event.character or "") >= "\xa0":
            # Textual's fields drop a joiner or a no-break space that is typed, and keep one that is pasted.
            event = events.Paste(event.character or "")
        self._held.append(event)
        if self.idle and self._main.ready.is_set():
            await self._release()
        elif self.idle:
            self._settling = asyncio.create_task(self._await_screen())

    async def _release(self) -> None:
        self._settling = None
        # Characters for a text field move no focus, so only a key of another kind has to wait for them.
        while self._held and self._is_text(self._held[0]):
            self._typed = True
            await self._deliver(self._held.popleft())
        if self._held and self._typed:
            self._typed, self._settling = False, asyncio.create_task(self._settle_text())
        elif self._held:
            await self._deliver(self._held.popleft())
            self._settling = asyncio.create_task(self._settle())

    async def _deliver(self, event: events.Event) -> None:
        verdict = self._judge(event) if isinstance(event, events.Key) else KeyFate.PASS
        text = self._guard.take_text()
        if text:
            self._main.drafting.rescue(text)
        match verdict:
            case KeyFate.PASS:
                await self._dispatch(event)
            case KeyFate.IGNORE_AND_SAY:
                self._app.notify(_IGNORED)
            case KeyFate.CLOSE_SCREEN:
                self._app.screen.dismiss(None)
                self._app.notify(_IGNORED)
            case KeyFate.CANCEL_DIALOG if isinstance(self._app.screen, Dialog):
                self._app.screen.action_cancel()
                self._app.notify("That looked like typing, so nothing was confirmed. Keys in a pane are commands.")
            case KeyFate.HOLD_DRAFT:
                self._app.notify("Not sent: its first letter was also a command. Check it, then press Enter again.")

    def _judge(self, key: events.Key) -> KeyFate:
        screens, focused = self._app.screen_stack, self._app.focused
        if screens and isinstance(screens[-1], Dialog):
            place = KeyTarget.DIALOG
        elif focused is None or focused.check_consume_key("a", "a"):
            place = KeyTarget.COMPOSER if isinstance(focused, Composer) else KeyTarget.ELSEWHERE
        else:
            place = KeyTarget.COMMANDS if len(screens) == 1 else KeyTarget.OTHER_SCREEN
        bound = not key.is_printable or focused is None or self._is_text(key) or key.key in screens[-1].active_bindings
        return self._guard.judge(key, place, bound=bound)

    def _is_text(self, event: events.Event) -> bool:
        focused = self._app.focused
        return isinstance(event, events.Key) and bool(focused and focused.check_consume_key(event.key, event.character))

    async def _await_screen(self) -> None:
        await self._main.ready.wait()
        self._app.call_later(self._release)

    async def _settle_text(self) -> None:
        for node in self._path()[:1]:
            await _drained(node)
        self._app.call_later(self._release)

    async def _settle(self) -> None:
        # Once for the key to bubble, once for the intent that it posts, and again for as long as focus moves.
        path, quiet_passes = self._path(), 0
        while quiet_passes < 2 and self._app.is_running:
            for node in path:
                await _drained(node)
            path, before = self._path(), path
            quiet_passes = quiet_passes + 1 if path == before else 0
        self._app.call_later(self._release)

    def _path(self) -> list[MessagePump]:
        if not self._app.screen_stack:
            return []
        return [*(self._app.screen.focused or self._app.screen).ancestors_with_self]


async def _drained(node: MessagePump) -> None:
    reached = asyncio.Event()
    if node.is_running and node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await reached.wait()
