"""Faults and races that must cost no draft, crash nothing, and never turn a key on another Task."""

import asyncio
import os

import pytest
from textual.content import Content
from textual.widgets import Button
from textual.widgets._toast import Toast

from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.ui.dialogs.dialog import Choice
from duale_tui.ui.input.intents import in_background
from tests.clocks import eventually
from tests.ui.driving import LIVE, problem


async def test_recalling_an_instruction_costs_no_draft(app):
    async with app() as user:
        await user.send("Earlier")
        await user.press(*"mine", "up", "enter")
        assert user.draft == "mine"
        await user.press("up")
        assert user.draft == "Earlier"
    async with app() as user:
        assert user.draft == "mine"


async def test_a_refused_request_comes_back_with_its_attachments_and_schema(app, tmp_path):
    (tmp_path / "notes.md").write_text("Notes")
    (tmp_path / "shape.json").write_text('{"type": "object"}')
    async with app() as user:
        user.backend.submit_error = RefusedError(problem())
        await user.press("ctrl+t", *"notes", "enter", "ctrl+o", "tab", "tab", *"shape.json", "enter", *"Read", "enter")
        await user.sees("Not sent", "schema · 1 attachment")
        user.backend.submit_error = None
        await user.send(" it")
        (request,) = user.backend.requests
        assert (request.instruction, request.response_format.json_schema) == ("Read it", {"type": "object"})
        assert [file.filename for file in request.attachments] == ["notes.md"]


async def test_a_follow_up_to_a_refused_task_does_not_become_a_task_of_its_own(app, monkeypatch):
    async with app() as user:
        refuse = asyncio.Event()

        async def submit(_):
            await refuse.wait()
            raise RefusedError(problem())

        monkeypatch.setattr(user.backend, "submit", submit)
        await user.press(*"Write", "enter", *"now shorten it")
        refuse.set()
        await user.sees("⊘ Not sent")
        await user.press("enter")
        await user.sees("nothing to branch from")
        assert user.draft == "now shorten it"


async def test_a_slow_journal_does_not_move_focus_to_the_task_just_sent(app, monkeypatch):
    async with app() as user:
        first = await user.send("First")
        add, landed = user.workspace._journal.tasks.add, asyncio.Event()

        async def slow(*arguments):
            await landed.wait()
            return await add(*arguments)

        monkeypatch.setattr(user.workspace._journal.tasks, "add", slow)
        await user.press(*"Second", "enter", "ctrl+g")
        landed.set()
        await user.sees("2 ↳1 Second", "━ 1 First")
        assert user.focused_task == first.task_id


async def test_a_stop_button_does_not_move_away_under_the_mouse(app):
    async with app(size=(80, 24)) as user:
        _, middle, _ = await user.send("A"), await user.send("B"), await user.send("C")
        await eventually(lambda: any(row.count("Stop") == 2 for row in user.screen.splitlines()))
        await user.click("Stop")
        await user.sees("Stop Task 1?", middle.task_id)


async def test_a_journal_fault_is_a_message_and_not_a_crash(app, monkeypatch):
    async with app() as user:
        await user.send("Work")

        async def broken(*_, **__):
            raise StorageError("It is damaged.")

        user.workspace.archive.has_older = True
        monkeypatch.setattr(user.workspace.archive, "list_older", broken)
        monkeypatch.setattr(user.workspace.archive, "find", broken)
        await user.press("ctrl+l", "j", "/", "enter")
        await eventually(lambda: user.screen.count("It is damaged.") == 2)


async def test_odd_files_do_not_break_the_picker(app, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    try:
        (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("Menu")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    async with app() as user:
        await user.press("ctrl+t", *"caf", "enter")
        await user.sees("Rename it to attach it.")
        await user.press("ctrl+u", *"loop/")
        await user.sees("Too many levels of symbolic links")


async def test_a_paste_into_a_dialog_is_cleaned_and_keeps_every_line(app):
    async with app() as user:
        await user.send("Work")
        await user.press("ctrl+g", "s", "tab")
        await user.paste("one\rtwo\x1b[2J")
        await user.sees("one two␛[2J")


async def test_quitting_from_a_dialog_warns_of_a_live_task_whose_outcome_was_not_seen(app):
    async with app(origin=LIVE) as user:
        (await user.send("Work")).emit(OutcomeNotSeenError("The token was refused."))
        await user.sees("Outcome not seen")
        await user.press("f1", "ctrl+q")
        await user.sees("1 Task on Duale AI will go on")


async def test_an_outcome_stays_unread_while_the_terminal_is_in_the_background(app):
    async with app() as user:
        task = await user.send("Work")
        user.app.app_focus = False
        task.complete("Done.")
        await eventually(lambda: user.app.title == "(1 unread) duale-tui")
        user.app.app_focus = True
        await eventually(lambda: user.app.title == "duale-tui")


async def test_a_toast_whose_time_runs_out_as_it_is_built_goes_and_freezes_nothing(app, monkeypatch):
    build, built = Toast.__init__, []

    def build_slowly(toast, notification):
        notification.raised_at -= notification.timeout + 1
        build(toast, notification)
        built.append(toast)

    monkeypatch.setattr(Toast, "__init__", build_slowly)
    async with app() as user:
        await user.press("ctrl+c")
        await eventually(lambda: built and not user.app.screen.query(Toast))
        await user.press(*"still here")
        assert user.draft == "still here"


async def test_a_turns_request_that_arrives_as_its_dialog_closes_crashes_nothing(app, monkeypatch):
    asked, widgets_gone = asyncio.Event(), asyncio.Event()

    async def model_exchange(*_):
        asked.set()
        await widgets_gone.wait()

    async def unmount_slowly(_):
        widgets_gone.set()
        await asyncio.sleep(0.05)

    monkeypatch.setattr(Button, "on_unmount", unmount_slowly, raising=False)
    async with app() as user:
        monkeypatch.setattr(user.workspace.backends, "model_exchange", model_exchange)
        task = await user.send("Work")
        task.executor("main", "Main work")
        task.turn("main", 1)
        await user.sees("Main work")
        await user.press("ctrl+g", "t", "z", "enter")
        await eventually(asked.is_set)
        await user.press("ctrl+g")
        await eventually(lambda: widgets_gone.is_set() and not user.app.workers)
        assert not user.app.crashed


async def test_no_background_work_runs_for_a_dialog_that_is_closing(app):
    resumed = []

    async def work():
        while user.app.screen is dialog or dialog.query("Static"):
            await asyncio.sleep(0)
        resumed.append(True)

    async with app() as user:
        dialog = Choice("Anything", Content("Text"))
        await user.app.push_screen(dialog)
        in_background(dialog, work)
        await user.press("escape")
        await eventually(lambda: not dialog.is_attached)
        in_background(dialog, work)
        await eventually(lambda: not user.app.workers)
        assert not resumed
