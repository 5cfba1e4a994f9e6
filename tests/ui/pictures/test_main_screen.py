"""Pictures of the main screen."""

import pytest

from tests.ui.driving import problem
from tests.ui.test_trace import with_every_outcome

SUMMARY = """\
## Supplier contract

It runs for **36 months** and renews *automatically*.

| Goods | Lead time |
|---|--:|
| Standard | 5 days |

> Either party may give notice.

1. Read `clause 9`.
"""


async def side_by_side(user):
    parent = await user.send("Summarize the supplier contract.")
    parent.write(SUMMARY)
    user.clock.jump(seconds=8)
    branch = await user.send("List only the termination clauses.")
    with_every_outcome(branch)
    branch.write("- **9.1** Ninety days' notice")
    await user.sees("clause 9", "Ninety")
    return branch


sizes = pytest.mark.parametrize("size", [(160, 48), (80, 24)], ids=["160x48", "80x24"])


@sizes
async def test_empty(app, picture, size):
    async with app(size=size) as user:
        await picture(user)


@sizes
async def test_parent_and_branch(app, picture, size):
    async with app(size=size) as user:
        await side_by_side(user)
        await picture(user)


@sizes
async def test_stop_dialog(app, picture, size):
    async with app(size=size) as user:
        await side_by_side(user)
        await user.press("ctrl+g", "1", "s")
        await picture(user)


async def test_failure_in_the_light_theme(app, picture):
    async with app(size=(120, 36), theme="duale-light") as user:
        (await side_by_side(user)).fail(problem("TASK_DEADLINE_EXCEEDED", "No answer was written in time."))
        await user.sees("TASK_DEADLINE_EXCEEDED")
        await user.press("ctrl+g", "t")
        await picture(user)


async def test_no_colour(app, picture, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with app(size=(120, 36)) as user:
        await side_by_side(user)
        await user.press("ctrl+g", "t")
        await picture(user)
