"""How many cells run at once on a server of the user's own."""

import json
from datetime import timedelta
from itertools import count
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
from tests.tables.documents import LAW, numbered, write


async def counts_of_a_table(at):
    tables, definition = Tables(at.workspace), Definition(origin=at.workspace.home)
    plan = await tables.plan(TableRequest((Column.asking(LAW),), Sources(("docs",)), definition))
    table = (await tables.start(plan)).table
    await tables.wait(table)
    return table.tally.counts


async def test_a_table_completes_on_a_slow_server_that_takes_one_request_at_a_time():
    clock = FakeClock(START)

    def slowly(_):
        clock.jump(minutes=20)
        return saying("NONE")

    numbered(4)
    async with desk(slowly, clock=clock) as at:
        assert await counts_of_a_table(at) == {"not said": 4}


async def test_quick_short_documents_do_not_let_long_ones_crowd_a_server_with_one_slot():
    clock = FakeClock(START)

    def by_length(request):
        clock.jump(seconds=len(json.dumps(request)) / 250)
        return saying("NONE")

    write(a="The law of France.", **{f"long{n}": f"Lease {n}. " + "The rent is due. " * 7000 for n in range(8)})
    async with desk(by_length, clock=clock, context=100_000) as at:
        assert await counts_of_a_table(at) == {"not said": 9}


@pytest.mark.parametrize(
    ("seconds", "is_silent", "rounds"),
    [(10, False, [1, 18, 171]), (240, False, [1, 1, 2, 4, 7]), (240, True, [1, 1, 1, 1, 1])],
)
def test_more_cells_run_at_once_as_the_server_is_seen_to_keep_up(seconds, is_silent, rounds):
    clock = FakeClock(START)
    pace, running = Pace(clock, timedelta(minutes=30)), [SimpleNamespace(silences=is_silent)]
    for places in rounds:
        assert next(cells for cells in count(1) if not pace.has_room(running, cells * 1000)) == places
        started = clock.now()
        clock.jump(seconds=seconds)
        for _ in range(places):
            pace.note_ended(started, 1000)
