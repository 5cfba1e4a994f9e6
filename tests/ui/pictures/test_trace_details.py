"""A picture of one Tool Call's details."""

from tests.ui.test_trace import with_every_outcome


async def test_call_of_unknown_outcome(app, picture):
    async with app(size=(120, 36)) as user:
        with_every_outcome(await user.send("Find the notice period."))
        await user.sees("slow_tool")
        await user.press("ctrl+g", "t", "+", "f", "G", "enter")
        await user.sees("Timed out after 2.0s", "order: 7")
        await picture(user)
