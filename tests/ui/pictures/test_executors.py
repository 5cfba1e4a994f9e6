"""Pictures of the Executors of a parent and its branch."""

import pytest

from tests.ui.test_executors import LONG_ANSWER, finish, parent_and_branch

sizes = pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)], ids=["80x24", "120x36", "200x50"])


@sizes
async def test_running(app, picture, size):
    async with app(size=size) as user:
        await parent_and_branch(user)
        await picture(user)


@sizes
async def test_ended_with_long_answers(app, picture, size):
    async with app(size=size) as user:
        finish(*await parent_and_branch(user), LONG_ANSWER)
        await user.sees("line 100", without=["Running", "unread"])
        await picture(user)


async def test_unfolded_and_scrolled(app, picture):
    async with app(size=(120, 36)) as user:
        await parent_and_branch(user)
        await user.press("ctrl+g", "t", "g", "down", "down", "space")
        await user.settles()  # a page is the panel's height, which unfolding changes
        await user.press("pagedown", "down", "down", "down")
        await user.sees("▼ ✓ Document research", "Model turn 10")
        await picture(user)
