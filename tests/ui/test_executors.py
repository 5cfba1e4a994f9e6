"""The Executors panel: which Tasks it holds, and how it shares the height with the panes."""

import pytest

from duale_tui.sdk.events import ModelSilent
from tests.clocks import eventually
from tests.ui.driving import LIVE

LONG_ANSWER = "".join(f"- line {number}\n" for number in range(1, 101))
EXECUTORS = "Document research", "Review", "Clause search"


async def parent_and_branch(user):
    """The parent has two pieces of delegated work, of which one still runs, and the branch has one."""
    parent = await user.send("Summarize the supplier contract.")
    parent.executor("main", "Main work")
    parent.turn("main", 1)
    parent.executor("research", "Document research", "main", "Read the contract")
    for number in range(12):
        parent.call(f"read-{number}", "library_read", "research", document="contract.md")
        parent.turn("research", number + 1, seconds=0.25)
        parent.end(f"read-{number}")
    parent.executor_done("research")
    branch = await user.send("List only the termination clauses.")
    branch.executor("main", "Main work")
    parent.executor("review", "Review", "main", "Check the quotations")
    parent.call("check", "library_read", "review", document="annex.md")
    branch.turn("main", 1)
    branch.executor("search", "Clause search", "main", "Find every clause on termination")
    user.clock.jump(seconds=2)
    await user.sees("Executors", "Clause search")
    return parent, branch


def finish(parent, branch, answer):
    parent.end("check")
    for task, last in ((parent, "review"), (branch, "search")):
        task.executor_done(last)
        task.executor_done("main")
        task.complete(answer)


def panel_text(user):
    panel = user.app.main.stage.executors.region
    return "\n".join(user.screen.splitlines()[panel.y : panel.bottom])


async def panel_shows(user, *texts, without=()):
    await user.settles()
    assert [text for text in texts if text not in panel_text(user)] == [], user.screen
    assert [text for text in without if text in panel_text(user)] == [], user.screen


@pytest.mark.parametrize("answer", ["Short.", LONG_ANSWER], ids=["short", "long"])
@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)], ids=str)
async def test_every_executor_of_a_parent_and_its_branch_is_in_view_with_no_key_pressed(app, size, answer):
    async with app(size=size) as user:
        parent, branch = await parent_and_branch(user)
        for task in (parent, branch):
            task.write(answer)
        await user.sees("preview")
        await panel_shows(user, "1 Summarize", "2 ↳1 List", *EXECUTORS, "● library_read", "12 turns  ✓ 12")
        assert panel_text(user).count("Main work") == 2

        finish(parent, branch, answer)
        await user.sees("Completed", without=["Running"])
        if size == (80, 24):
            await panel_shows(user, "▶ 1 Summarize", "▶ 2 ↳1 List", without=EXECUTORS)
            await user.press("ctrl+g", "t")
        await panel_shows(user, *EXECUTORS, without=["library_read"])


async def test_it_takes_the_rows_that_the_panes_do_not_use_and_gives_them_back_to_a_long_answer(app):
    async with app(size=(120, 36)) as user:
        task, panel = await user.send("Work"), user.app.main.stage.executors
        await panel_shows(user, "1 Work", "● Running  30:00 left")
        assert panel.region.height == 3
        task.executor("main", "Main work")
        for number in range(6):
            task.executor(str(number), f"Part {number}", "main")
        await eventually(lambda: panel.region.height == 16)
        task.write(LONG_ANSWER)
        await eventually(lambda: panel.region.height == 10)
        await panel_shows(user, "Part 5  ◇ waiting for the model")


async def test_it_keeps_the_height_that_it_is_given_until_told_to_fit_again(app):
    async with app(size=(120, 36)) as user:
        await parent_and_branch(user)
        await user.settles()
        panel = user.app.main.stage.executors
        fitted = panel.region.height
        await user.press("ctrl+g", "}")
        await eventually(lambda: panel.region.height == fitted + 2)
        await user.drag((60, panel.region.y), (60, panel.region.y - 4))
        await eventually(lambda: panel.region.height == fitted + 6 and not user.app.workers)
        assert (await user.workspace.preferences.all())["executors_height"] == str(fitted + 6)
        await user.press("|")
        await eventually(lambda: panel.region.height == fitted)


async def test_keys_act_on_the_task_under_the_cursor(app):
    async with app(size=(120, 36)) as user:
        parent, _ = await parent_and_branch(user)
        await user.press("ctrl+g", "t", "g", "j", "s")
        await user.sees("Stop Task 1?", parent.task_id)
        await user.press("escape", "escape")
        assert user.focused_task == parent.task_id


async def test_the_ancestors_of_the_top_row_stay_in_sight_and_can_be_clicked(app):
    async with app(size=(120, 36)) as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        task.executor("research", "Document research", "main")
        for number in range(100):
            task.call(str(number), f"tool_{number:02}", "research")
        await user.sees("tool_99")
        await user.press("ctrl+g", "t", "z")
        await panel_shows(user, "1 Work", "Main work", "Document research", "tool_98", without=["tool_50"])
        await user.press(*"k" * 30)
        await panel_shows(user, "1 Work", "Main work", "Document research", "▌        ● tool_69")
        await user.click("▼ ● Document research")
        await panel_shows(user, "▶ ● Document research", without=["tool_69"])


async def test_the_other_tasks_of_a_conversation_have_a_row_each_while_there_is_room(app):
    async with app(size=(120, 36)) as user:
        first = await user.send("First question")
        first.executor("main", "Earlier work")
        first.complete("First answer.")
        await user.sees("Reply to 1")
        second = await user.send("Shorter")
        second.executor("main", "Later work")
        await user.sees("▶ 1.1 First question", "▼ 1.2 Shorter", "Later work", without=["Earlier work"])
        second.write(LONG_ANSWER)
        await user.sees("Later work", without=["▶ 1.1"])
        await user.press("ctrl+g", "[")
        await user.sees("Earlier work", "Later work")


async def test_an_executor_says_how_long_its_model_has_been_silent(app):
    async with app() as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        task.emit(ModelSilent(span_id="main", since=user.clock.now()))
        user.clock.jump(seconds=45)
        await user.sees("◇ nothing from the model for 0:45")


async def test_a_live_task_says_what_its_wire_leaves_out_even_before_any_call(app):
    async with app(origin=LIVE, size=(80, 24)) as user:
        await user.send("Work")
        await user.sees("Duale AI reports only Tool Calls · its Dashboard has the rest", without=["Main work"])


async def test_two_live_tasks_at_80x24_show_their_latest_calls_and_say_once_what_is_left_out(app):
    async with app(origin=LIVE, size=(80, 24)) as user:
        for name in ("parent", "branch"):
            task = await user.send(name)
            for number in range(5):
                task.call(f"c{number}", f"{name}_tool_{number}")
            task.write("A long answer.\n\n" * 30)
        await user.sees("parent_tool_4", "branch_tool_4", "preview", without=["parent_tool_3", "branch_tool_3"])
        assert user.screen.count("reports only Tool Calls") == 1
