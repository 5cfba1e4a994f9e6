"""Search, export, forget, copy and run again, from the app."""

import errno
import json

from duale_tui.sdk.state import TaskState
from duale_tui.workspace.archive import PAGE_SIZE
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.ui.driving import LIVE, MOCK


async def test_search_finds_a_task_by_its_answer(app):
    async with app() as user:
        (await user.send("Dull title")).complete("It mentions zeppelins.")
        (await user.start("Another")).complete("Nothing here.")
        await user.sees("zeppelins", "Nothing here.")
    async with app() as user:
        await user.press("ctrl+f", *'"zepp', "enter")
        await user.sees("1 Dull title", "It mentions zeppelins.")


async def test_export_suggests_a_new_name_from_the_title_each_time(app, tmp_path):
    async with app() as user:
        (await user.send("Notice: how/when?")).complete("The answer.")
        await user.sees("Completed")
        await user.press("ctrl+g", "e", "enter")
        await user.sees("Exported to")
        for keys in ([], ["up"]):
            await user.press("e", *keys, "enter")
            await eventually(lambda: user.app.screen is user.app.main)
        assert "The answer." in (tmp_path / "notice-how-when-2.md").read_text()
        assert json.loads((tmp_path / "notice-how-when.json").read_text())["tasks"][0]["answer"] == "The answer."


async def test_a_conversation_is_exported_under_its_first_question_and_an_answer_under_its_own(app):
    async with app() as user:
        (await user.send("First question")).complete("One.")
        await user.sees("Reply to")
        (await user.send("Shorter please")).complete("Two.")
        await user.sees("Two.")
        await user.press("ctrl+g", "e")
        await user.sees("first-question.md")
        await user.press("up")
        await user.sees("shorter-please.html")


async def test_export_names_a_bad_place_and_replaces_a_file_only_when_asked_twice(app, tmp_path):
    (page := tmp_path / "mine.html").write_text("Mine")
    async with app() as user:
        (await user.send("First question")).complete("One.")
        await user.sees("Reply to")
        (await user.send("Second question")).complete("Two.")
        await user.sees("Two.")
        await user.press("ctrl+g", "e", "tab", *"no/such.md", "enter")
        await user.sees("Cannot write no/such.md: No such file or directory.")
        await user.press("ctrl+u", *"mine.html", "enter")
        await user.sees("mine.html exists.")
        assert page.read_text() == "Mine"
        await user.press("enter")
        await user.sees("Exported to")
        assert all(text in page.read_text() for text in ("<html", "First question", "One.", "Two."))


async def test_a_replacement_that_cannot_be_written_leaves_the_old_file(app, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "mine.md").write_text("Mine")
    async with app() as user:
        (await user.send("Question")).complete("One.")
        await user.sees("Reply to")
        await user.press("ctrl+g", "e", "tab", *"mine.md", "enter")
        await user.sees("mine.md exists.")
        monkeypatch.setattr("duale_tui.files.os.fsync", full_disk)
        await user.press("enter")
        await user.sees("Cannot write mine.md: No space left")
    assert (tmp_path / "mine.md").read_text() == "Mine"


async def test_forget_takes_an_ended_chain_and_opens_on_cancel(app):
    async with app(origin=LIVE) as user:
        parent, branch = await user.send("Secret parent"), await user.send("Secret branch")
        parent.complete("One")
        await user.press("ctrl+g", "1", "delete")
        await user.sees("has not ended")
        branch.complete("Two")
        await user.sees("Two")
        await user.press("delete")
        await user.sees("2 Tasks", "Nothing is erased on Duale AI")
        await user.press("enter")
        assert user.backend.forgotten == []
        await user.press("delete", "tab", "enter")
        await user.sees("Forgot 2 Tasks", "Start Task", without=["Secret"])
        assert await user.workspace._journal.tasks.newest() == []


async def test_copying_gives_the_source_and_claims_only_to_have_sent_it(app):
    answer = "**" + "long " * 60 + "**\ufeff\ufe01"
    async with app() as user:
        task = await user.send("Work")
        task.complete(answer)
        await user.sees("Completed")
        await user.press("ctrl+g", "y")
        await user.sees("Sent the answer to the terminal", without=["Copied"])
        assert user.app.clipboard == answer
        await user.press("Y")
        assert user.app.clipboard == task.task_id


async def test_run_again_starts_a_new_task_with_the_same_request(app):
    async with app() as user:
        (await user.send("Work")).complete("Done.")
        await user.sees("Completed")
        await user.press("ctrl+g", "R", "enter")
        await user.sees("2 Work")
        await eventually(lambda: len(user.backend.requests) == 2)
        first, second = user.backend.requests
        assert (second.instruction, second.parent_task_id) == ("Work", None)
        assert second.task_id != first.task_id


async def test_the_list_starts_with_the_newest_and_pages_in_the_rest(app):
    async with app() as user:
        for number in range(PAGE_SIZE + 20):
            request = Draft(f"Task {number}.").request(user.clock.now())
            state = TaskState(request.task_id, MOCK, user.clock.now(), request)
            await user.workspace._journal.tasks.add(state)
        await user.workspace._journal.database.change("UPDATE tasks SET ending = 'stopped'")
    async with app() as user:
        await user.sees(f"Task {PAGE_SIZE + 19}.")
        assert len(user.workspace.tasks.entries) == PAGE_SIZE
        await user.press("ctrl+l", "G")
        await eventually(lambda: len(user.workspace.tasks.entries) == PAGE_SIZE + 20)
        await eventually(lambda: user.app.main.stage.task_list.row_count > PAGE_SIZE + 20)
        await user.press("G")
        await user.sees("Task 0.")


async def test_a_task_left_running_is_shown_in_a_pane_on_reopening(app):
    async with app(origin=LIVE) as user:
        task = await user.send("Long job")
        task.write("So far")
        await user.sees("So far")
    async with app(origin=LIVE) as user:
        await user.sees("1 Long job", "So far", "Reconnecting")
        user.backend.feeds[task.task_id].complete("All done")
        await user.sees("Completed", "All done")
        assert user.backend.requests == []


async def test_a_selection_is_copied_and_quoted(app):
    async with app() as user:
        (await user.send("Work")).write("Keep **these words** and drop the rest")
        await user.select("these words")
        await user.press("ctrl+c")
        assert user.app.clipboard == "these words"
        await user.press(">")
        assert user.draft == "> these words\n\n"
