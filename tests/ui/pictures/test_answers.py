"""Pictures of a conversation, and of two answers compared."""

from tests.clocks import eventually
from tests.ui.test_conversations import SOURCE, spent

NOTICE = "Either party may end the contract with **ninety days'** written notice.\n\n- The fee is due in advance.\n"


async def test_conversation(app, picture):
    async with app(size=(120, 36)) as user:
        first = await user.send("How can the supplier contract be ended?")
        first.executor("main", "Main work")
        first.call("search", "library_search", query="termination notice")
        user.clock.jump(seconds=3)
        first.end("search", sources=(SOURCE,))
        first.executor_done("main")
        first.complete(NOTICE)
        await user.sees("Reply to 1")
        reply = await user.send("Say it in five words.")
        reply.executor("main", "Main work")
        reply.write("Ninety days' notice")
        await user.sees("1.2 Say it", "Ninety days' notice")
        await picture(user)


async def test_comparison(app, picture):
    async with app(size=(160, 30)) as user:
        (await user.send("How can the supplier contract be ended?")).complete(NOTICE)
        await user.sees("Completed")
        await user.press("ctrl+g", "R", "enter")
        await eventually(lambda: len(user.backend.requests) == 2)
        again = user.backend.feeds[user.backend.requests[1].task_id]
        again.emit(spent(user.clock))
        again.complete(NOTICE.replace("ninety", "thirty").replace("in advance", "each month"))
        await user.sees("each month", without=["Running"])
        await user.press("=")
        await user.sees("3 words only here")
        await picture(user)
