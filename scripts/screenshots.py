"""Make the pictures in screenshots/ by pressing keys on the running app: python -m scripts.screenshots"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import anyio
from PIL import Image

from duale_tui.library.library import SAMPLE
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import ToolCall
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.model import Definition, Sources
from duale_tui.tables.request import TableRequest
from duale_tui.ui.app import DualeApp
from duale_tui.ui.demo.clock import MOCK_SPEED, TourClock
from duale_tui.ui.demo.keyboard import until
from duale_tui.ui.demo.tour import FOLLOW_UP, QUESTION, Tour
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.workspace.drafts import Draft
from scripts.camera import FOLDER, Camera, running, screen_of

CELL_WIDTH = 14
PAINT_SECONDS = 0.6
IDENTITIES = ("finance", "legal", "purchasing")
TYPED_COLUMNS = (
    Column(name="Payment", question="When are invoices payable?", type=ColumnType.NUMBER, unit="days"),
    Column(name="Notice", question="What notice ends it?", type=ColumnType.NUMBER, unit="days"),
)


class Sitting:
    """One run of the app. The mock stands still for each picture."""

    def __init__(self, app: DualeApp, clock: TourClock, camera: Camera) -> None:
        self.app, self.tour, self._camera = app, Tour(app, clock), camera

    async def press(self, *keys: str) -> None:
        for key in keys:
            await self.tour.keyboard.press(key)

    async def ask_and_wait(self, instruction: str) -> None:
        state = await self.tour.start_task(instruction)
        await self.tour.watch(lambda: state.ended)

    async def stream_two_answers(self, characters: int) -> None:
        parent = await self.tour.start_task(QUESTION)
        branch = await self.tour.start_task(FOLLOW_UP)

        def ready() -> bool:
            return _written(parent, characters) and _written(branch, characters)

        while not ready():
            await self.tour.watch(ready)
            await anyio.sleep(PAINT_SECONDS)  # a last word may be on its way

    async def play_scenario(self, name: str) -> None:
        await self.press("ctrl+p")
        await self.tour.keyboard.type(name)
        await anyio.sleep(PAINT_SECONDS)
        state = await self.tour.submit()
        await self.tour.watch(lambda: state.ended)

    async def start_thirty_tasks(self) -> None:
        """As a script would, with no pane: one for each question and document, and a few hard cases."""
        workspace = self.app.workspace
        await (await workspace.backends.open(workspace.home)).check()
        drafts = [Draft("").playing(name, workspace.home) for name in ("tool-outcomes", "parent-unavailable")]
        for number in range(28):
            origin = workspace.home.model_copy(update={"identity": IDENTITIES[number % len(IDENTITIES)]})
            instruction = f"Check invoice {4100 + 7 * number} against the payment terms of the supplier contract."
            drafts.append(Draft(instruction, origin=origin, deadline=timedelta(minutes=30 if number % 9 else 2)))
        states = []
        for draft in drafts:
            states.append(await workspace.start(draft))
            await workspace.clock.pause(0.3)
        await self.tour.watch(lambda: states[0].ended)

    async def fill_typed_table(self) -> None:
        request = TableRequest(TYPED_COLUMNS, Sources((str(SAMPLE),)), Definition(origin=self.app.workspace.home))
        table = (await self.app.tables.start(await self.app.tables.plan(request))).table
        await self.tour.watch(lambda: not table.is_running)
        await self.press("ctrl+l", "enter")
        await until(lambda: isinstance(self.app.screen, TableScreen))

    async def select_timed_out_call(self) -> None:
        """Move up the focused tree, from its last row."""
        tree = self.app.main.stage.executors.tree_view
        await until(lambda: tree.row_count and not tree.is_watching)
        await self.press("end")
        while not (isinstance(tree.selected, ToolCall) and tree.selected.timed_out):
            await self.press("up")

    async def take(self, name: str, *, showing: str) -> None:
        await anyio.sleep(PAINT_SECONDS)
        while not any(showing in strip.text for strip in screen_of(self.app)):
            await anyio.sleep(PAINT_SECONDS)
        self.app.clear_notifications()
        await anyio.sleep(PAINT_SECONDS)
        picture = self._camera.picture(screen_of(self.app), self.app.theme_variables["background"])
        await anyio.to_thread.run_sync(_save, picture, name)
        print(f"{FOLDER.name}/{name}.png", file=self.app._original_stdout)


def _save(picture: Image.Image, name: str) -> None:
    """A screen has few colours, so a palette makes the file much smaller."""
    picture.quantize(256, Image.Quantize.MEDIANCUT).save(FOLDER / f"{name}.png", optimize=True)


def _written(state: TaskState, characters: int) -> bool:
    """Whether there is that much of a preview, and it does not break off inside a bold phrase."""
    assert not state.ended, "The Task ended before its picture was taken."
    return len(text := state.preview.text) >= characters and text.count("**") % 2 == 0


@asynccontextmanager
async def sitting(camera: Camera, columns: int, rows: int) -> AsyncIterator[Sitting]:
    clock = TourClock(pace=MOCK_SPEED)  # so that durations in the trace are the usual ones
    async with running(DualeApp, (columns, rows), clock) as app:
        yield Sitting(app, clock, camera)


async def main() -> None:
    camera = Camera(CELL_WIDTH)
    FOLDER.mkdir(exist_ok=True)

    async with sitting(camera, 150, 40) as it:
        await it.stream_two_answers(560)
        await it.take("side-by-side", showing="2 running")

    async with sitting(camera, 120, 32) as it:
        await it.stream_two_answers(300)
        await it.press("ctrl+g", "1", "s")
        await it.take("stop-dialog", showing="Stop Task 1?")

    async with sitting(camera, 120, 32) as it:
        await it.ask_and_wait("When do we have to pay invoices?")
        await it.press("ctrl+s")
        await it.take("source", showing="4.3 Late payment")
        await it.press("escape")
        await it.tour.make_table()
        await it.press("j", "l")
        await it.take("table", showing="✓ Completed · 8 of 8")

    async with sitting(camera, 140, 30) as it:
        await it.fill_typed_table()
        await it.press("r", "G", "h", "l")
        await it.take("review", showing="8 of 8")

    async with sitting(camera, 120, 42) as it:
        await it.ask_and_wait("What does clause 4.2 say?")
        await it.ask_and_wait("What does clause 4.3 say?")
        await it.press("ctrl+g")
        await it.take("conversation", showing="Completed")

    async with sitting(camera, 130, 36) as it:
        await it.start_thirty_tasks()
        await it.press("ctrl+l", "w", "S", "S", "S")
        await it.take("many-tasks", showing="Attention↑")

    async with sitting(camera, 140, 36) as it:
        await it.play_scenario("tool-outcomes")
        await it.press("ctrl+g", "t")
        await it.select_timed_out_call()
        await it.take("trace", showing="Timed out")


if __name__ == "__main__":
    anyio.run(main)
