import pytest

from duale_tui.sdk.errors import RefusedError
from duale_tui.ui.dialogs.stopping import Quit
from tests.clocks import eventually
from tests.ui.driving import LIVE, MOCK, problem


async def test_stopping_a_parent_leaves_its_branches_to_complete(app):
    async with app(size=(220, 48)) as user:
        parent, first = await user.send("Parent"), await user.send("First")
        await user.press("ctrl+g", "1", "b")
        second = await user.send("Second")
        await user.press("ctrl+g", "1", "s")
        await user.sees("Stop Task 1?", parent.task_id, "Its 2 running branches will go on.")
        await user.press("enter")
        first.complete("First answer")
        second.complete("Second answer")
        await user.sees("■ Stopped", "First answer", "Second answer")
        assert user.backend.stops == [(parent.task_id, "Stopped by the user")]


async def test_the_dialog_takes_a_reason_and_can_send_each_branch_its_own_stop(app):
    async with app() as user:
        parent, branch = await user.send("Parent"), await user.send("Branch")
        await user.press("ctrl+g", "1", "s", "tab", *"[/x] wrong", "tab", "space", "tab", "tab", "enter")
        await user.sees("Reason: [/x] wrong")
        assert sorted(user.backend.stops) == sorted((task.task_id, "[/x] wrong") for task in (parent, branch))


async def test_each_pane_has_its_own_stop_button(app):
    async with app() as user:
        _, branch = await user.send("Parent"), await user.send("Branch")
        await user.press("ctrl+g", "1")
        await eventually(lambda: any(row.count("Stop") == 2 for row in user.screen.splitlines()))
        await user.click("Stop", last=True)
        await user.sees("Stop Task 2?")
        await user.pilot.click("StopDialog #stop")
        await user.sees("■ Stopped", "● Running")
        assert [task_id for task_id, _ in user.backend.stops] == [branch.task_id]


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("sentence", ["sounds good", "what is next", "Really", "ok s", "export it"])
async def test_a_sentence_typed_into_a_pane_stops_sends_and_forgets_nothing(app, tmp_path, sentence, ended):
    async with app() as user:
        task = await user.send("Work")
        if ended:
            task.complete("Done.")
            await user.sees("Completed")
        await user.press("ctrl+g", *sentence, "enter")
        await user.pilot.pause()
        assert user.app.screen is user.app.main
        assert (user.backend.stops, len(user.backend.requests), user.backend.forgotten) == ([], 1, [])
        assert (user.draft, list(tmp_path.glob("*.md"))) == ("", [])


async def test_escape_closes_a_tool_call_and_never_stops_the_task(app):
    async with app() as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        task.call("c", "lookup", part="6204")
        await user.sees("lookup")
        await user.press("ctrl+g", "t", "enter")
        await user.sees("part: 6204", "Close")
        await user.press("escape", "escape", "escape")
        assert (user.focused_task, user.backend.stops) == (task.task_id, [])


async def test_an_ignored_stop_stays_requested_and_can_be_sent_again(app):
    async with app() as user:
        user.backend.obeys_stops = False
        task = await user.send("Work")
        await user.press("ctrl+g", "s", "enter")
        await user.sees("Stop requested", without=["Stopped", "send it again"])
        user.clock.jump(seconds=6)
        await user.sees("Stop requested", "Press s to send it again.", without=["Stopped"])
        await user.press("s", "enter")
        await eventually(lambda: len(user.backend.stops) == 2)
        task.complete("It finished anyway.")
        await user.sees("Completed", "It finished anyway.", without=["Stop requested"])


async def test_a_refused_stop_is_not_shown_as_requested(app):
    async with app() as user:
        user.backend.stop_error = RefusedError(problem("AUTHORIZATION_FAILED", "It needs agent:stop_task."))
        await user.send("Work")
        await user.press("ctrl+g", "s", "enter")
        await user.sees("● Running", "The Stop was not confirmed.", "agent:stop_task", without=["Stop requested"])


async def test_stopping_a_queued_task_sends_nothing(app):
    async with app(max_running=1) as user:
        await user.send("Running one")
        await user.press("ctrl+n", *"Waiting one", "enter")
        await user.sees("○ Queued", "1 queued")
        await user.press("ctrl+g", "s")
        await user.sees("withdrawn and nothing is sent")
        await user.press("enter")
        await user.sees("Not sent")
        assert (len(user.backend.requests), user.backend.stops) == (1, [])


async def test_quitting_with_a_task_running_asks_first_and_ctrl_c_does_not_quit(app):
    async with app() as user:
        await user.send("Work")
        await user.press("ctrl+c")
        await user.sees("To quit, press ctrl+q")
        await user.press("ctrl+q", "ctrl+q")
        await user.sees("1 Task running on this machine")
        await user.press("escape")
        assert (user.app.screen, user.app.return_value) == (user.app.main, None)
        await user.press("ctrl+q", "enter")
        await eventually(lambda: user.app.return_value is Quit.LEAVE)


async def test_the_quit_dialog_counts_down_as_tasks_end(app):
    async with app() as user:
        first, second = await user.send("One"), await user.start("Two")
        await user.press("ctrl+q")
        await user.sees("2 Tasks running on this machine")
        first.complete("Done.")
        await user.sees("1 Task running on this machine")
        second.complete("Done.")
        await user.sees("Nothing is running any more")
        await user.press("enter")
        await eventually(lambda: user.app.return_value is Quit.LEAVE)


@pytest.mark.parametrize(("keys", "choice"), [(["enter"], Quit.LEAVE), (["tab", "enter"], Quit.STOP)])
@pytest.mark.parametrize(("origin", "told"), [(LIVE, "on Duale AI will go on"), (MOCK, "running on this machine")])
async def test_tasks_can_be_left_or_stopped_on_quitting(app, keys, choice, origin, told):
    async with app(origin=origin) as user:
        await user.send("Work")
        await user.press("ctrl+q")
        await user.sees(told)
        await user.press(*keys)
        await eventually(lambda: user.app.return_value is not None)
        assert user.app.return_value is choice
