"""Repeating or continuing a program's Task, whose Tools the app lacks."""

from contextlib import asynccontextmanager

import pytest

from duale_tui.journal.journal import open_journal
from duale_tui.journal.tasks import SendOptions
from tests.clocks import eventually
from tests.journal.records import completed, note, task


@pytest.fixture
def on_a_programs_task(app, tmp_path):
    @asynccontextmanager
    async def opened():
        state = task("Refund order 7", task_id="of-a-program")
        async with open_journal(tmp_path / "data") as journal:
            await journal.tasks.add(state, SendOptions(tools=("look_up", "refund")))
            note(journal, state, completed("Refunded."))
        async with app(size=(100, 30)) as user:
            await user.app.main.stage.open(state.task_id, focus=True)
            await user.sees("Refunded.")
            yield user

    return opened


async def test_running_it_again_names_them_and_asks_first(on_a_programs_task, picture):
    async with on_a_programs_task() as user:
        await user.press("R")
        await user.sees("Go on without its Tools?", "look_up")
        await picture(user)
        await user.press("enter")
        await user.sees(without=["Go on without"])
        assert user.backend.requests == []
        await user.press("R", "right", "enter")
        await user.sees("Run it again?")
        await user.press("enter")
        await eventually(lambda: user.backend.requests)


async def test_a_reply_names_them_and_is_sent_only_at_the_second_enter(on_a_programs_task):
    async with on_a_programs_task() as user:
        user.app.main.drafting.aim("of-a-program")
        await user.press(*"And order 8", "enter")
        await user.sees("look_up, refund", "Enter again")
        assert (user.backend.requests, user.draft) == ([], "And order 8")
        await user.press("enter")
        (request,) = await eventually(lambda: user.backend.requests)
    assert request.replies_to == "Refunded."
