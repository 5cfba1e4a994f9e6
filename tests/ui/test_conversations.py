"""A conversation in one pane, what surrounds an answer, finding and comparing."""

from datetime import timedelta

from duale_tui.config.settings import Profile
from duale_tui.sdk import events
from duale_tui.sdk.origin import Origin
from duale_tui.ui.panes.difference import MAX_WORDS, counterpart, difference
from duale_tui.ui.panes.transcript import MAX_LOADED, READ_AHEAD
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually

LOCAL = Origin(
    backend="local", identity="default", endpoint="http://127.0.0.1:1/v1", model="small", profile="p", library="/sample"
)
SOURCE = events.Source(document="acme.md", place="9.2 Notice", start=0, end=9, version="1")


def lines(word, count=80):
    return "".join(f"- {word} {number}.\n" for number in range(1, count + 1))


def spent(clock, reasoning=""):
    request = events.ProviderRequest(seconds=1, usage=events.Usage(input_tokens=2000, output_tokens=500))
    now = clock.now()
    return events.AnswerTurnEnded(timestamp=now, turn_id="a", started_at=now, requests=[request], reasoning=reasoning)


async def test_a_reply_stays_in_its_pane_and_keys_belong_to_the_selected_task(app):
    async with app(size=(120, 36)) as user:
        first = await user.send("First question")
        first.complete("First answer.")
        await user.sees("Reply to 1")
        second = await user.send("Shorter")
        second.executor("main", "Main work")
        await user.sees("▎1.2 Shorter", " 1.1 First question", "First answer.", "1.2 ● Running", "▼ 1.2 Shorter", "› ●")
        await user.press("ctrl+g", "[", "y")
        await user.sees("▎1.1 First question", "1.1 ✓ Completed")
        assert user.app.clipboard == "First answer."
        await user.click("1.2 Shorter")
        await user.sees("1.2 ● Running")
        await user.press("s")
        await user.sees("Stop Task 1.2?", second.task_id)
        await user.press("escape", "[", "b")
        await user.send("Another way")
        await user.sees("2 ↳1.1 Another way", "└ ● Another way")


async def test_hints_the_lists_cursor_and_its_footer_follow_the_selected_task_and_the_focus(app):
    async with app(size=(120, 36), origin=LOCAL) as user:
        first = await user.send("First")
        first.call("c", "library_search")
        first.end("c", sources=(SOURCE,))
        first.complete("One.")
        await user.sees("▸ 1 source · ctrl+g i more", "Reply to 1")
        await user.send("Shorter")
        await user.sees("▌› ● Shorter", "No work reported yet", without=["i more", "A branch waits"])
        await user.press("ctrl+g", "[")
        await user.sees("▌✓ First", "▸ 1 source · i more")
        user.workspace.home = LOCAL.model_copy(update={"model": "large"})
        await user.press("ctrl+l")
        await user.sees("small · sample", "enter Open", without=["s Stop"])
        assert user.screen.count("small · sample") == 1
        await user.press("j")
        await user.sees("s Stop")


async def test_a_notice_scrolls_with_the_answer_and_the_border_counts_it(app):
    async with app(size=(80, 24)) as user:
        task = await user.send("Work")
        task.emit(events.Notice(message="Two files could not be read."))
        task.write(lines("line"))
        await user.sees("line 80.", "▸ Two files could not be read.")
        task.complete(lines("line"))
        await user.press("ctrl+home")
        await user.sees("line 1.", "1 notice", without=["Two files"])


async def test_a_long_conversation_loads_only_the_tasks_near_the_view(app):
    async with app(size=(80, 24)) as user:
        parent_id = None
        for number in range(MAX_LOADED + 12):
            draft = Draft(f"Question {number}", parent_id, reply=bool(parent_id))
            user.backend.feeds[parent_id := draft.task_id].complete(lines(f"answer {number} row", 20))
            await user.workspace.wait(await user.workspace.start(draft))
        await user.press("ctrl+g", "G", "enter")
        await user.sees(f"Question {MAX_LOADED + 11}", f"answer {MAX_LOADED + 11} row 1.")
        pane = user.app.main.stage.deck.current

        def loaded():
            return sum(turn.state is not None for turn in pane.transcript.turns)

        assert loaded() <= 3 + READ_AHEAD
        await user.press("pageup")
        await user.sees(f"answer {MAX_LOADED + 10} row 20.", f"1.{MAX_LOADED + 11} ✓ Completed")
        await user.press("f", *"ANSWER 3 row 7")
        await user.sees("1 of 1", "answer 3 row 7.", "1.4 ✓ Completed")
        await user.press("escape", "g", "g")
        await user.sees("1.1 Question 0", "answer 0 row 1.", without=["1 of 1"])
        assert loaded() <= MAX_LOADED + 3


async def test_a_tall_answer_says_there_is_more_above_and_the_composer_pages_it(app):
    async with app(size=(80, 24)) as user:
        task = await user.send("Work")
        task.write(lines("line"))
        await user.sees("line 80.", "▐")
        task.complete(lines("line"))
        await user.sees("↑ more above ctrl+home")
        await user.press("pageup")
        await user.sees("line 60.", without=["line 80."])
        await user.press("ctrl+home")
        await user.sees("line 1.", without=["more above"])
        assert user.app.focused is user.app.main.composer


async def test_a_retry_reasoning_quotations_and_cost_surround_an_answer_and_are_no_part_of_it(app, monkeypatch):
    profile = Profile(input_price=1, output_price=4)
    async with app(size=(120, 36), origin=LOCAL, profiles={"p": profile}) as user:
        task, now = await user.send("Work"), user.clock.now()
        task.emit(events.ModelRetrying(timestamp=now, reason="Busy (503).", attempt=2, retry_at=now + timedelta(0, 4)))
        await user.sees("Retrying: attempt 2 in 0:04.", "Busy (503).")
        task.emit(events.ReasoningDelta(delta="Let me ponder", generation=1, sequence=0))
        await user.sees("▾ Thinking", "Let me ponder", without=["Retrying"])
        task.write("It says")
        await user.sees("▸ Reasoning", "It says", without=["ponder"])
        task.call("c", "library_search")
        task.end("c", sources=(SOURCE,))
        quotations = events.Quotation(text="ninety days", source=SOURCE), events.Quotation(text="a year")
        task.emit(spent(user.clock, "Let me ponder"), events.QuotationsChecked(quotations=quotations))
        task.complete("It says so.")
        await user.sees("▸ 2 quotations: 1 not found · 1 source · about 0.0040 USD", without=["quotation not found"])
        await user.press("ctrl+g", "i")
        await user.sees("“ninety days” found in acme.md, 9.2 Notice", "“a year” not found in the Library")
        await user.sees(
            "1 source in 1 document · o lists them", "2,000 tokens in, 500 out", "estimated cost 0.0040 USD"
        )
        await user.press("z", "y")
        await user.sees("Let me ponder", without=["erified"])
        user.app.main.stage.deck.current.answer.text_select_all()
        assert user.app.clipboard == user.app.main.get_selected_text() == "It says so."

        opened = []

        async def open_source(_app, _workspace, _state, source):
            opened.append(source)

        user.app.main.clear_selection()
        monkeypatch.setattr("duale_tui.ui.screen.main.open_source", open_source)
        await user.click("found in acme.md")
        await eventually(lambda: opened == [SOURCE])
        user.workspace.home = LOCAL.model_copy(update={"model": "large"})
        user.workspace.tasks.notify_changed()
        await user.sees("small · Library sample", "small · sample")


async def test_compared_panes_mark_their_differences_and_scroll_together(app):
    async with app(size=(160, 30)) as user:
        (await user.send("Work")).complete(lines("the same words in row"))
        await user.sees("Completed")
        await user.press("ctrl+g", "R", "enter")
        await eventually(lambda: len(user.backend.requests) == 2)
        again = user.backend.feeds[user.backend.requests[1].task_id]
        again.emit(spent(user.clock))
        await user.press("=")
        await user.sees("needs both answers")
        again.complete("A new preface.\n\n" * 30 + lines("the same words in row"))
        await user.sees(" 0 words only here", " 90 words only here", "2,000 tokens in, 500 out", "0 sources")
        await user.press("1", "pagedown", "pagedown")
        await eventually(lambda: user.screen.count("row 35.") == 2)
        await user.press("=")
        await user.sees(without=["only here"])


def test_a_difference_is_in_words_as_they_read_whatever_the_markup():
    left, right = difference(
        ("Give **90** days' notice.\n\n契約は終了", None), ("Give *30* days' notice.\n\n契約は継続", None)
    )
    assert {piece: [mark[:2] for mark in marks] for piece, marks in left.marks.items()} == {0: [(5, 7)], 1: [(3, 5)]}
    assert (left.words_only_here, right.words_only_here) == (3, 3)
    assert [side.words_only_here for side in difference(("a b " * 990, None), ("a c " * 990, None))] == [990, 990]
    assert difference(("a " * (MAX_WORDS + 1), None), ("a", None)) is None
    assert counterpart(15, [0, 10, 20], [0, 100, 120]) == 110


async def test_the_list_has_dates_names_stars_filters_and_marks_all_read(app):
    async with app(size=(120, 36)) as user:
        old = await user.send("Old one")
        user.clock.jump(days=1)
        await user.press("ctrl+g", "x")
        await user.start("New one")
        old.complete("Signed contracts.")
        await user.sees("Today ─", "Yesterday ─", "1 unread")
        await user.command("Mark all as read")
        await user.press("ctrl+l", "j", "*", "f2", *"Keeper", "enter", "f")
        await user.sees("Starred Tasks", "✓ Keeper", "★", without=["● New one", "1 unread"])
        await user.press("f")
        await user.sees("Running Tasks", "● New one", without=["✓ Keeper"])
        await user.press("/", *"signing ")
        await user.sees("Keeper", "Signed contracts.")


async def test_one_key_resumes_a_task_after_showing_its_calls_of_unknown_outcome(app):
    async with app() as user:
        task = await user.send("Pay")
        task.emit(
            events.ToolUse(
                timestamp=user.clock.now(),
                tool_call_id="c",
                name="refund",
                input={"sum": 40},
                deadline_at=user.clock.now(),
            )
        )
        await user.sees("refund")
        await user.workspace.lifetime.wind_down()
        await user.sees("Press f5 to resume it")
        await user.press("ctrl+g")
        await user.sees("f5 Resume")
        await user.press("f5")
        await user.sees("Resume it?", "? refund", "sum: 40")
        assert len(user.backend.requests) == 1
        await user.press("tab", "enter")
        await user.sees("2 ↳1 Pay")
        await eventually(lambda: len(user.backend.requests) == 2)
        await user.press("ctrl+g", "1", "f5")
        await user.sees("resumed already")
