import asyncio
import gc
from datetime import timedelta

import pytest
from rich.cells import cell_len

from duale_tui.sdk.errors import OutcomeNotSeenError
from duale_tui.sdk.events import ConnectionChanged, ContentDelta
from duale_tui.sdk.tools import ApprovalRequest
from tests.clocks import eventually
from tests.ui.driving import LIVE, problem

LINES = "".join(f"- line {number}\n" for number in range(1, 101))


async def test_a_pane_shows_activity_then_a_preview_then_the_answer(app):
    async with app() as user:
        task = await user.send("Work")
        task.executor("main", "Main work")
        task.call("c", "library_search", query="notice period")
        user.clock.jump(seconds=12)
        await user.sees("Running 0:12 · 29:48 left", "● library_search  notice period")
        task.write("A first ", "guess")
        await user.sees("A first guess", "preview")
        task.complete("The real answer\ufeff\ufe00\U000e0101")
        await user.sees("Completed", "The real answer ", without=["guess", "preview", "\ufe00"])


async def test_disordered_deltas_and_new_generations_show_in_order(app):
    async with app() as user:
        task = await user.send("Work")
        for sequence, text, expected in [(0, "one ", "one"), (2, "three", "one three"), (1, "two ", "one two three")]:
            task.emit(ContentDelta(delta=text, generation=1, sequence=sequence))
            await user.sees(expected)
        task.emit(ContentDelta(delta="afresh", generation=2, sequence=0))
        await user.sees("afresh", without=["three"])


async def test_a_failure_shows_its_code_detail_and_next_step_and_keeps_the_preview_as_one(app):
    async with app() as user:
        task = await user.send("Work")
        task.write("Half an")
        task.fail(problem("CONTINUATION_UNAVAILABLE", "The history has expired."))
        await user.sees("✗ Failed", "CONTINUATION_UNAVAILABLE", "The history has expired.", "Start a new Task.")
        await user.sees("Half an", "preview, not an answer")


async def test_past_its_deadline_a_task_says_when_the_answer_is_due(app):
    async with app() as user:
        await user.send("Work")
        user.clock.jump(minutes=31)
        await user.sees("Past deadline", "Answer due by 09:35:00", without=["Failed"])


async def test_a_lost_connection_is_not_a_failure_and_can_be_tried_again(app):
    async with app(origin=LIVE) as user:
        task = await user.send("Work")
        task.emit(ConnectionChanged(state="reconnecting", detail="The stream was cut."))
        await user.sees("Reconnecting", "The stream was cut.", without=["Running", "Failed"])
        task.emit(OutcomeNotSeenError("Time ran out."))
        await user.sees("Outcome not seen", "Press ctrl+g R to try again.", without=["Failed"])
        task.complete("It had finished.")
        await user.press("ctrl+g", "R")
        await user.sees("Completed", "It had finished.")
        assert len(user.backend.requests) == 1


async def test_a_structured_answer_is_shown_as_json(app):
    async with app() as user:
        (await user.send("Work")).complete(data={"notice": "**90** days"})
        await user.sees('"notice": "**90** days"')


async def test_paging_up_holds_the_view_through_completion_and_end_follows_again(app):
    async with app() as user:
        task = await user.send("Work")
        task.write(LINES)
        await user.sees("line 100")
        await user.press("ctrl+g", "pageup")
        await user.sees("line 50", without=["line 100"])
        task.write("- more\n")
        task.complete(LINES + "- more\n- last\n")
        await user.sees("Completed", "line 50", without=["line 100"])
        await user.press("G")
        await user.sees("• last")


async def test_a_stored_answer_opens_at_its_start(app):
    async with app() as user:
        (await user.send("Work")).complete(LINES)
        await user.sees("Completed")
    async with app() as user:
        await user.sees("✓ Work")
        await user.press("ctrl+g", "enter")
        await user.sees("line 1 ", without=["line 100"])


async def test_outside_text_is_shown_as_typed_everywhere(app):
    odd = "[/INST] x [/ [id=7,state=CLOSED]"
    async with app() as user:
        task = await user.send(odd)
        task.executor("main", "Main work")
        task.call("c", "[/b]", **{"[/k]": "[red]\x1b[2J"})
        await user.sees(f"1 {odd}", "● [/INST] x [/ [id=7", "“[/INST] x", "[/b]  [red]␛[2J", f"▼ 1 {odd}")
        await user.press("ctrl+g", "t")
        await user.sees("[/k]: [red]␛[2J")
        await user.press("ctrl+g", "s")
        await eventually(lambda: "Stop Task" in user.screen and user.screen.count(odd) == 4)
        await user.press("escape", "/")
        await user.sees(f"09:00  {odd}")
        await user.press("escape", "x")
        task.fail(problem("[/CODE]", "[/detail]"))
        await eventually(lambda: "✗ Failed" in user.screen and odd in user.screen)
        await user.press("u")
        await user.sees("[/CODE]", "[/detail]")


async def test_wide_characters_keep_every_row_the_same_width(app):
    async with app(size=(120, 36)) as user:
        (await user.send("契約 ⚠️ 👩‍💻 é " * 12)).write("契約 ⚠️ 👩‍💻 é")
        await user.sees("preview")
        assert {cell_len(row) for row in user.screen.splitlines()} == {120}


async def test_two_panes_remain_at_80_by_24_and_keys_show_the_list_or_fold_the_executors(app):
    async with app(size=(80, 24)) as user:
        await user.send("Parent")
        await user.send("Branch")
        await user.sees("1 Parent", "2 ↳1 Branch", "─ Executors", without=["─ Tasks"])
        await user.press("ctrl+g", "t")
        await user.sees("━ Executors", "─ 1 Parent")
        await user.press("t", "L")
        await user.sees("━ Tasks", without=[" Executors ─"])
        await user.press("L")
        await user.sees("1 Parent", "2 ↳1 Branch", without=[" Tasks "])


async def test_at_40_by_10_stop_is_reachable_and_the_draft_survives_the_resize(app):
    async with app() as user:
        await user.send("Parent")
        (await user.send("Branch")).write("word " * 60 + "last")
        await user.press(*"draft")
        await user.pilot.resize_terminal(40, 10)
        await user.sees("Running", "Stop", "last", "draft")
        await user.press("ctrl+g", "s")
        await user.sees("Stop Task 2?", "Cancel")
        await user.press("escape")
        await user.pilot.resize_terminal(160, 48)
        await user.sees("1 Parent", "2 ↳1 Branch", "word " * 10, "draft")


async def test_pin_zoom_and_close(app):
    async with app(size=(80, 24)) as user:
        await user.send("Pinned")
        await user.press("ctrl+g", "p")
        await user.start("Passing")
        await user.start("Newest")
        await user.sees("1 pinned · Pinned", "2 Newest", without=["Passing"])
        await user.press("ctrl+g", "+")
        await user.sees("2 Newest", without=["Pinned"])
        await user.press("+", "x")
        await user.sees("1 pinned · Pinned", "2 Passing", "3 running")


async def test_an_outcome_off_screen_is_announced_and_moves_no_focus(app, monkeypatch):
    async with app(size=(60, 24)) as user:
        bells = []
        monkeypatch.setattr(user.app, "bell", lambda: bells.append(True))
        hidden, _ = await user.send("Hidden"), await user.start("Shown")
        hidden.complete("Surprise")
        await user.sees("✓ Completed", "1 unread", without=["Surprise"])
        assert (user.app.focused, user.app.title, bells) == (user.app.main.composer, "(1 unread) duale-tui", [True])
        await user.press("ctrl+g", "u")
        await user.sees("Surprise", without=["1 unread"])
        await eventually(lambda: user.app.title == "duale-tui")


async def test_an_ended_task_that_leaves_the_screen_is_not_held(app):
    async with app(size=(60, 24)) as user:
        first = await user.send("First")
        first.complete("Done.")
        await user.sees("Completed")
        await user.start("Second")
        await eventually(lambda: gc.collect() >= 0 and user.workspace.tasks.state(first.task_id) is None, seconds=10)


async def test_an_approval_takes_no_keystroke_and_needs_a_deliberate_yes(app):
    async with app() as user:
        task = await user.send("Work")
        request = ApprovalRequest(task.task_id, "c", "refund", {"amount": 40}, user.clock.now() + timedelta(minutes=5))
        decision = asyncio.ensure_future(user.workspace.approvals.ask(request))
        task.call("c", "refund", amount=40)
        await user.sees("Approval needed: refund", "1 to approve", "Needs approval")
        await user.sees("Press ctrl+g a to review it.", "│ ○ refund", without=["● refund"])
        await user.press(*"a yes")
        assert user.draft == "a yes"
        await user.press("ctrl+g", "a")
        await user.sees("Run refund?", "amount: 40")
        await user.press("enter")
        assert not decision.done()
        await user.press("a", "left", "enter")
        assert await decision is True
        await user.sees(without=["Approval needed"])


@pytest.mark.parametrize("width", [121, 222])
async def test_a_long_title_fills_its_border_when_the_panes_differ_in_width(app, width):
    async with app(size=(width, 28)) as user:
        for letter in "abc":
            await user.start(letter * 200)
        await user.settles()
        assert user.screen.splitlines()[1].count("… ─╮") == len(user.app.main.stage.deck.panes) > 1
