from datetime import timedelta

from duale_tui.sdk.errors import RefusedError, StorageError
from duale_tui.sdk.origin import Origin
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.ui.driving import LIVE, problem


async def test_the_empty_app_says_what_to_try_and_that_the_mock_is_no_language_model(app):
    async with app() as user:
        await user.sees("Summarize the supplier contract.", "The mock is no language model", "enter Start Task")
        assert user.app.focused is user.app.main.composer


async def test_a_second_line_branches_from_the_first_even_when_typed_in_one_burst(app):
    async with app() as user:
        await user.press(*"One", "enter", *"Two", "enter", "ctrl+n", *"Three", "enter")
        await eventually(lambda: len(user.backend.requests) == 3)
        one, two, three = sorted(user.backend.requests, key=lambda r: ["One", "Two", "Three"].index(r.instruction))
        assert (one.parent_task_id, two.parent_task_id, three.parent_task_id) == (None, one.task_id, None)
        await user.sees("1 ↳ Two", "2 Three", "enter Branch from 2", "inherits its work, not its answer")
        assert one.response_stream


async def test_only_the_aiming_keys_change_a_drafts_target_and_they_keep_its_text(app):
    async with app() as user:
        first, _ = await user.send("First"), await user.start("Second")
        await user.press(*"draft", "ctrl+g", "1")
        await user.sees("Branch from 2")
        await user.press("b")
        await user.sees("enter Branch from 1")
        await user.press("ctrl+g", "n")
        await user.sees("enter Start Task")
        await user.press("ctrl+g", "1", "b", "enter")
        await eventually(lambda: len(user.backend.requests) == 3)
        assert (user.backend.requests[-1].instruction, user.backend.requests[-1].parent_task_id) == (
            "draft",
            first.task_id,
        )


async def test_quoting_puts_the_answer_in_a_branchs_draft(app):
    async with app() as user:
        (await user.send("Ask")).complete("Line one\nLine two")
        await user.sees("Completed")
        await user.press("ctrl+n", "ctrl+g", ">")
        assert user.draft == "> Line one\n> Line two\n\n"
        await user.sees("Branch from 1")


async def test_bad_instructions_get_one_line_and_keep_the_draft(app):
    async with app() as user:
        await user.press(" ", "enter")
        await user.sees("The instruction is blank.")
        await user.paste("word " * 20_001)
        await user.sees(without=["is blank"])
        await user.press("enter")
        await user.sees("the limit is 100,000")
        assert (len(user.draft), user.backend.requests) == (100_006, [])


async def test_a_paste_is_one_draft_and_ctrl_j_adds_a_line(app):
    async with app() as user:
        await user.paste("a\r\nb\rc\x1b[2J")
        await user.press("ctrl+j", "d")
        assert (user.draft, user.backend.requests) == ("a\nb\nc␛[2J\nd", [])


async def test_a_refused_task_is_not_sent_and_its_instruction_comes_back(app):
    async with app() as user:
        user.backend.submit_error = RefusedError(problem("BILLING_LIMIT_EXCEEDED", "No credit.", request_id="req-7"))
        await user.press(*"Costly", "enter")
        await user.sees(
            "Not sent", "BILLING_LIMIT_EXCEEDED", "No credit.", "req-7", "billing limit", "enter Start Task"
        )
        assert user.draft == "Costly"
        user.backend.submit_error = None
        await user.press("ctrl+g", "R", "enter")
        await user.sees("Running", without=["Not sent"])
        assert [request.task_id for request in user.backend.requests] == [user.focused_task]


async def test_an_instruction_that_cannot_be_recorded_is_not_sent(app, monkeypatch):
    async with app() as user:

        async def full(*_):
            raise StorageError("The disk is full.")

        monkeypatch.setattr(user.workspace._journal.tasks, "add", full)
        await user.press(*"Keep me", "enter")
        await user.sees("Not sent. The disk is full.", "enter Start Task")
        assert (user.draft, user.backend.requests) == ("Keep me", [])


async def test_up_and_down_walk_earlier_instructions_and_keep_the_draft(app):
    async with app() as user:
        await user.send("First")
        await user.send("Second")
        seen = []
        await user.press(*"now")
        for key in ("up", "up", "up", "down", "down"):
            await user.press(key)
            seen.append(user.draft)
        assert seen == ["Second", "First", "First", "Second", "now"]


async def test_r_puts_an_instruction_back_aimed_at_its_parent(app):
    async with app() as user:
        await user.send("Parent")
        await user.send("Branch")
        await user.press("ctrl+g", "r")
        await user.sees("enter Branch from 1")
        assert user.draft == "Branch"


async def test_options_reach_the_request_and_only_the_deadline_outlasts_it(app, tmp_path):
    (tmp_path / "shape.json").write_text('{"type": "object"}')
    (tmp_path / "[b]notes.md").write_text("Notes")
    async with app() as user:
        await user.press("ctrl+o", *"soon", "enter")
        await user.sees("Cannot read the deadline")
        await user.press("ctrl+u", *"90m", "tab", "tab", *"shape.json", "tab", "tab", "tab", "enter", "down", "enter")
        await user.press("tab", *"0.9", "tab", "tab", "tab", "tab", *"legal, math", "enter", "ctrl+t", *"notes")
        await user.sees("[b]notes.md")
        await user.press("enter")
        await user.sees("deadline 1 h 30 min · schema · fast · routing · 1 attachment")
        await user.send("With options")
        await user.send("Without")
        first, second = user.backend.requests
        assert first.deadline == second.deadline == user.clock.now() + timedelta(minutes=90)
        assert (first.response_format.json_schema, first.priority) == ({"type": "object"}, "fast")
        assert first.routing_policy.model_dump(exclude_none=True) == {
            "target_accuracy": 0.9,
            "required_capabilities": ["legal", "math"],
        }
        assert [file.filename for file in first.attachments] == ["[b]notes.md"]
        assert (second.response_format, second.priority, second.attachments) == (None, None, None)


async def test_a_priority_that_a_local_model_cannot_obey_is_refused(app):
    async with app(origin=Origin(backend="local", model="smol", identity="default")) as user:
        await user.press("ctrl+o", *["tab"] * 5, "enter", "down", "enter", "tab", "enter", *"Hurry", "enter")
        await user.sees("Priority and routing are for Duale AI")
        assert (user.draft, user.backend.requests) == ("Hurry", [])


async def test_the_options_of_a_scripts_task_open_when_it_named_the_standard_priority(app):
    async with app() as user:
        state = await user.workspace.start(Draft("Work", priority="standard"))
        await user.app.main.stage.open(state.task_id, focus=True)
        await user.press("r", "ctrl+o")
        await user.sees("Task options", "standard")
        assert not user.app.crashed


async def test_live_is_marked_and_a_short_deadline_is_warned_of(app):
    async with app(origin=LIVE, deadline="5m") as user:
        await user.sees("live  costs money", "Start Task live", "may leave no time for research")


async def test_the_unsent_draft_and_its_target_are_there_on_reopening(app):
    async with app() as user:
        (await user.send("Parent")).complete("The answer.")
        await user.sees("Completed")
        await user.press(*"unsent")
    async with app() as user:
        await user.sees("enter Reply to 1", "The answer.")
        assert user.draft == "unsent"
