from collections import Counter
from contextlib import asynccontextmanager

import pytest
from textual import events

from duale_tui.cli.session import open_session
from duale_tui.config.settings import Settings
from duale_tui.sdk.state import Status
from duale_tui.ui.demo.app import DemoApp
from duale_tui.ui.demo.bar import TourBar
from duale_tui.ui.demo.clock import TICK_SECONDS, TourClock
from duale_tui.ui.demo.tour import COLUMNS, FOLLOW_UP, QUESTION
from tests.clocks import eventually

SHOWN = {
    "DetailsDialog": ["library_read", "Arguments"],
    "StopDialog": ["Its running branch will go on."],
    "SourcesScreen": ["supplier-contract.md"],
    "LibraryScreen": ["price-schedule.md"],
    "TableScreen": ["8 of 8 cells completed", COLUMNS[0]],
}
"""Each screen that the tour rests on, in order, with what it must show."""


@asynccontextmanager
async def playing(folder, *, pace, size=(120, 36)):
    settings = Settings(data_dir=folder)
    async with open_session(settings, attended=True, clock=TourClock(pace)) as workspace:
        app = DemoApp(workspace, settings, {})
        async with app.run_test(size=size) as pilot:
            yield app, pilot
        await workspace.lifetime.wind_down([])


def rows(app):
    return [strip.text for strip in app.screen._compositor.render_strips()]


@pytest.mark.parametrize("size", [(80, 24), (150, 40)], ids=["80x24", "150x40"])
async def test_the_tour_does_what_its_captions_say(tmp_path, size):
    async with playing(tmp_path, pace=0, size=size) as (app, pilot):
        visited, spent = [], Counter()
        pause = app.workspace.clock.pause

        async def look_at_screens(seconds=TICK_SECONDS):
            if app.screen is not app.main and seconds > 1:
                visited.append(name := type(app.screen).__name__)
                wanted = [app.tour.caption.text, *SHOWN[name]]
                await eventually(lambda: all(text in "\n".join(rows(app)) for text in wanted))
            assert len(app.tour.caption.text) <= 77
            if seconds > TICK_SECONDS:  # how many single ticks it waits for the mock depends on the machine
                spent[app.tour.caption.title] += seconds
            await pause(seconds)

        app.workspace.clock.pause = look_at_screens
        await eventually(lambda: not app.touring or app.crashed, seconds=100)

        workspace = app.workspace
        parent, branch = sorted(workspace.tasks.entries.values(), key=lambda entry: entry.number)[:2]
        assert (parent.title, workspace.tasks.status(parent)) == (QUESTION, Status.STOPPED)
        assert (branch.title, workspace.tasks.status(branch)) == (FOLLOW_UP, Status.COMPLETED)
        assert branch.parent_task_id == parent.task_id
        assert "90 days" in (await workspace.tasks.load(branch.task_id)).answer
        assert list(dict.fromkeys(visited)) == list(SHOWN)
        assert spent["Open a source"] + spent["Make a table"] < spent.total() / 3

        await pilot.press("ctrl+n", *"mine")
        await eventually(lambda: app.main.composer.text == "mine" and not app.main.query(TourBar))


async def test_a_key_takes_over_and_does_nothing_else(tmp_path):
    async with playing(tmp_path, pace=0) as (app, pilot):
        await eventually(lambda: app.workspace.tasks.entries)
        app.post_message(events.Key("!", "!"))
        await eventually(lambda: not app.touring and app.gate.idle and not app.screen.query(TourBar))
        assert "!" not in app.main.composer.text
        started = set(app.workspace.tasks.entries)

        # The mock no longer waits for the tour, and the tour starts nothing more.
        state = await app.workspace.tasks.load(next(iter(started)))
        turns = len(state.trace.spans)
        await eventually(lambda: len(state.trace.spans) > turns + 1)
        await pilot.press("!")
        await eventually(lambda: app.main.composer.text.endswith("!"))
        assert set(app.workspace.tasks.entries) == started
