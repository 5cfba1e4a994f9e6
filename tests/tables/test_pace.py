"""How many cells run at once on a server of the user's own."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from duale_tui.tables.columns import Column
from duale_tui.tables.feeder import Pace
from duale_tui.tables.model import Definition, Sources
from duale_tui.tables.request import TableRequest
from duale_tui.tables.tables import Tables
from duale_tui.testing import FakeClock
from tests.clocks import START
from tests.harness.chat.server import saying
from tests.harness.chat.test_reading import desk
from tests.tables.documents import LAW, numbered


async def test_a_table_completes_on_a_slow_server_that_takes_one_request_at_a_time():
    clock = FakeClock(START)

    def slowly(_):
        clock.jump(minutes=20)
        return saying("NONE")

    numbered(4)
    async with desk(slowly, clock=clock) as at:
        tables, definition = Tables(at.workspace), Definition(origin=at.workspace.home)
        plan = await tables.plan(TableRequest((Column.asking(LAW),), Sources(("docs",)), definition))
        table = (await tables.start(plan)).table
        await tables.wait(table)
    assert table.tally.counts == {"not said": 4}


@pytest.mark.parametrize(
    ("seconds", "is_silent", "rounds"),
    [(10, False, [1, 18, 171]), (240, False, [1, 1, 2, 4, 7]), (240, True, [1, 1, 1, 1, 1])],
)
def test_more_cells_run_at_once_as_the_server_is_seen_to_keep_up(seconds, is_silent, rounds):
    clock = FakeClock(START)
    pace, running = Pace(clock, timedelta(minutes=30)), [SimpleNamespace(silences=is_silent)]
    for places in rounds:
        assert pace.places(running) == places
        started = clock.now()
        clock.jump(seconds=seconds)
        for _ in range(places):
            pace.note_completed(started)
