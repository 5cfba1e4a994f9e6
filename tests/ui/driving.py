"""The real app on a real workspace and journal, with a backend whose events the test supplies."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key

from duale_tui.config.settings import Settings
from duale_tui.journal.journal import open_journal
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.testing import FakeClock
from duale_tui.ui.app import DualeApp
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.workspace import open_workspace
from tests.clocks import START, eventually
from tests.scripted import ScriptedBackend

MOCK = Origin(backend="mock", identity="default")
LIVE = Origin(backend="live", identity="agent:reviewer", endpoint="https://127.0.0.1:1")


def problem(code="INTERNAL_ERROR", detail="It broke.", **fields):
    return Problem(title="Problem", status=500, error_code=code, detail=detail, **fields)


class User:
    """Presses keys and reads the screen."""

    def __init__(self, pilot, backend):
        self.pilot, self.app, self.backend = pilot, pilot.app, backend
        self.workspace, self.clock = self.app.workspace, self.app.workspace.clock

    @property
    def screen(self):
        visible_screen_stack.set(self.app._background_screens)
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def draft(self):
        return self.app.main.composer.text

    @property
    def focused_task(self):
        return self.app.focused.state.task_id

    async def press(self, *keys):
        """All at once, as a fast typist's keys arrive."""
        for key in keys:
            self.app.post_message(events.Key(_character_to_key(key), key) if len(key) == 1 else events.Key(key, None))
        await self._keys_handled()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self._keys_handled()

    async def _keys_handled(self):
        await eventually(lambda: not self.app.is_running or (self.app.message_queue_size == 0 and self.app.gate.idle))
        # The gate does not wait for plain characters, which may still be in the queue of the field that has focus.
        if self.app.is_running and (focused := self.app.focused):
            reached = asyncio.Event()
            if focused.call_later(reached.set):
                await eventually(lambda: reached.is_set() or not (focused.is_running and self.app.is_running))

    async def send(self, instruction):
        """Send from the composer, and return the Task's ID and its feed."""
        before = len(self.backend.requests)
        await self.paste(instruction)
        await self.press("enter")
        await eventually(lambda: len(self.backend.requests) > before)
        task_id = self.backend.requests[-1].task_id
        await eventually(lambda: self.app.main.stage.deck.pane_of(task_id))
        feed = self.backend.feeds[task_id]
        feed.task_id = task_id
        return feed

    async def start(self, instruction):
        await self.press("ctrl+n")
        return await self.send(instruction)

    async def command(self, name):
        await self.press("ctrl+p", *name, "enter")

    async def sees(self, *texts, without=()):
        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and not any(text in screen for text in without)

        try:
            await eventually(shown, seconds=15)
        except TimeoutError:
            raise AssertionError(f"Expected {texts} without {without} in:\n{self.screen}") from None

    async def settles(self):
        """Draw until nothing moves: labels are fitted to sizes that the frame before laid out."""
        seen = []
        while len(seen) < 4 or len(set(seen[-4:])) > 1:
            self.app.main.draw()
            await self.pilot.pause()
            seen.append(self.screen)

    async def click(self, text, *, last=False):
        x, y = await self._find(text, last=last)
        await self._mouse(y, (events.MouseDown, x), (events.MouseUp, x))

    async def select(self, text):
        x, y = await self._find(text, last=False)
        end = x + len(text) - 1
        await self._mouse(y, (events.MouseDown, x), (events.MouseMove, end), (events.MouseUp, end))

    async def drag(self, start, end):
        steps = [(events.MouseDown, start), *([(events.MouseMove, end)] if start != end else []), (events.MouseUp, end)]
        for kind, (x, y) in steps:
            await self._mouse(y, (kind, x))

    async def _find(self, text, *, last):
        await self.sees(text)
        y, row = next((y, row) for y, row in enumerate(self.screen.splitlines()) if text in row)
        return row.rindex(text) if last else row.index(text), y

    async def _mouse(self, y, *steps):
        for kind, x in steps:
            self.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        await self.pilot.pause()


@asynccontextmanager
async def open_app(data_dir, *, size=(160, 48), origin=MOCK, backend=None, **settings):
    backend = backend or ScriptedBackend(origin, FakeClock(START))
    settings = Settings(data_dir=data_dir, **settings)

    async def open_backend(_):
        return backend

    async with (
        open_journal(data_dir, backend.clock) as journal,
        open_workspace(
            journal,
            BackendAccess(open_backend, prices=settings.prices),
            home=origin,
            clock=backend.clock,
            max_running=settings.max_running,
            approvals=Approvals(journal),
        ) as workspace,
    ):
        app = DualeApp(workspace, settings, await journal.preferences.all())
        async with app.run_test(size=size, notifications=True) as pilot:
            await eventually(lambda: not app.workers and (app.main._backend or app.screen is not app.main))
            yield User(pilot, backend)
