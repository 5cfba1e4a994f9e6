"""What follows an answer: one line of notes, and in a conversation each Task's own ending."""

from duale_tui.sdk import events
from tests.ui.driving import MOCK, problem
from tests.ui.test_conversations import SOURCE, lines

SKIPPED = "1 file could not be read: scan.pdf (it has no text)."


async def test_two_answers_with_many_quotations_stay_in_view_with_one_line_of_notes_each(app):
    async with app(size=(120, 36)) as user:
        found = [events.Quotation(text=f"clause {number}", source=SOURCE) for number in range(20)]
        cut = events.Quotation(text="shall … liable", source=SOURCE, left_out="not be")
        for task in (await user.send("Parent"), await user.send("Branch")):
            task.emit(events.QuotationsChecked(quotations=(*found, cut)))
            task.complete(lines("line"))
        await user.sees("21 quotations: 1 to check", without=["Running"])
        await user.settles()
        assert (user.screen.count("line 70."), user.screen.count("▸ 21 quotations: 1 to check")) == (2, 2)
        assert "clause" not in user.screen

        await user.click("21 quotations")
        await user.sees("▾ Notes", "“not be”", "17 more quotations found")
        await user.press("i")
        await user.sees(without=["▾ Notes"])


async def test_each_task_of_a_conversation_shows_its_own_ending(app):
    async with app(size=(120, 36)) as user:
        (await user.send("First")).complete("One.")
        await user.sees("Reply to 1")
        reply = await user.send("Second")
        await user.press("ctrl+g", "[")
        reply.write("Half an")
        reply.fail(problem("MODEL_UNAVAILABLE", "The server is down."))
        await user.sees("1.1 ✓ Completed", "✗ Failed  MODEL_UNAVAILABLE", "The server is down.", "not an answer")
        await user.press("]")
        await user.sees("1.2 ✗ Failed")
        assert user.screen.count("The server is down.") == 1


async def test_skipped_files_are_told_of_once_and_any_other_notice_each_time(app):
    async with app(size=(200, 50)) as user:
        for instruction in ("First", "Second", "Third"):
            task = await user.send(instruction)
            task.emit(events.Notice(message=SKIPPED, about_files=True))
            if instruction != "First":
                task.emit(events.Notice(message="The mail server did not start."))
            task.complete(f"{instruction} answer.")
            await user.sees(f"{instruction} answer.", "Reply to 1")
        assert (user.screen.count(SKIPPED), user.screen.count("The mail server did not start.")) == (1, 2)
        await user.press("ctrl+g", "i")
        await user.sees(f"! {SKIPPED}")


async def test_a_silent_model_and_a_document_read_in_part_are_told_of(app):
    async with app(size=(120, 36)) as user:
        task = await user.send("Work")
        task.emit(events.ModelSilent(span_id="main", since=user.clock.now()))
        user.clock.jump(seconds=20)
        await user.sees("The model has sent nothing for 0:20.")
        task.emit(
            events.DocumentsCovered(
                documents=[events.DocumentCoverage(document="a.pdf", characters=100, characters_read=40)]
            )
        )
        task.complete("Not found.")
        await user.sees("▸ read 40%", without=["sent nothing"])
        await user.press("ctrl+g", "i")
        await user.sees("The model read 40% of a.pdf.")


async def test_the_screen_names_an_identity_and_a_deadline_only_if_they_are_not_the_defaults(app):
    async with app() as user:
        await user.sees("Start Task", without=["identity", "deadline", "Start Task ·"])
    async with app(origin=MOCK.model_copy(update={"identity": "acme"}), deadline="10m") as user:
        await user.sees("identity acme", "deadline 10 min")


async def test_a_pane_names_only_what_the_header_does_not(app):
    async with app() as user:
        user.backend.origin = MOCK.model_copy(update={"identity": "acme"})
        await user.send("Work")
        await user.sees("│ identity acme", without=["Library sample"])
