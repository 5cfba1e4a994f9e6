"""Pictures of thirty Tasks from a script."""

import pytest

from tests.ui.driving import problem
from tests.ui.test_task_list import spend, tickets


async def busy_desk(user):
    tasks = await tickets(user, 30)
    for number, task in enumerate(tasks):
        spend(task, 700 * number + 350)
    tasks[3].fail(problem())
    tasks[7].call("c", "send_reply")
    tasks[7].end("c", "unknown")
    for task in tasks[:3]:
        task.complete("Done.")
    user.clock.jump(seconds=95)
    await user.sees("4 Tasks ended")
    user.app.clear_notifications()


@pytest.mark.parametrize("size", [(80, 24), (120, 36)], ids=["80x24", "120x36"])
async def test_wide_list(app, picture, size):
    async with app(size=size, max_running=30) as user:
        await busy_desk(user)
        await user.press("ctrl+l", "w")
        await user.sees("Calls not")
        await user.press("space", "space")
        await user.sees("2 marked", "? 1", without=["Tasks ended"])
        await picture(user)


async def test_stopping_those_marked(app, picture):
    async with app(size=(120, 36), max_running=30) as user:
        await busy_desk(user)
        await user.press("ctrl+l", *"mmm", "home", "s")
        await user.sees("Stop 3 marked Tasks?")
        await picture(user)
