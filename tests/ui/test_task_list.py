"""Many Tasks at once: telling them apart, the wide list, what needs attention, and stopping several."""

import asyncio
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from duale_tui.config.settings import Profile
from duale_tui.journal.journal import open_journal
from duale_tui.sdk.events import ProviderRequest, Usage
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.state import Submission
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.ui.tasklist.alike import Titles
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import open_workspace
from tests.clocks import eventually
from tests.scripted import ScriptedBackend
from tests.ui.driving import LIVE, MOCK, problem
from tests.ui.test_tables import start as start_table
from tests.ui.test_tables import with_documents  # noqa: F401 - a fixture

TICKET = "Summarize the support ticket number {} and propose a reply"


async def start(user, instruction, origin=None, **options):
    """Start a Task as a script would, with no pane, and return its feed."""
    user.backend.origin = origin or user.workspace.home
    state = await user.workspace.start(Draft(instruction, origin=origin, **options))
    await eventually(lambda: state.submission is not Submission.SENDING)
    feed = user.backend.feeds[state.task_id]
    feed.task_id = state.task_id
    return feed


async def tickets(user, count):
    identities = [MOCK.model_copy(update={"identity": name}) for name in ("acme", "globex", "initech")]
    return [await start(user, TICKET.format(number), identities[number % 3]) for number in range(1, count + 1)]


def spend(task, tokens):
    task.executor("main", "Main work")
    task.turn("main", 1, seconds=0, requests=[ProviderRequest(seconds=1, usage=Usage(input_tokens=tokens))])


def line_with(user, text):
    return next(line for line in user.screen.splitlines() if text in line)


def ticket_numbers(user):
    return [int(number) for number in re.findall(r"number (\d+)", user.screen)]


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        ([TICKET.format(1), TICKET.format(17)], ["Summarize…1 and…", "Summarize…17 and…"]),
        (["What is the term of this lease?", "What is the rent of this lease?"], None),
        (["Summarize the contract", "Translate the contract"], None),
        (
            [f"Review the contract of {name} under clause {number}" for name, number in ("A1", "A2", "B1")],
            ["Review…A…clause 1", "Review…A…clause 2", "Review…of B under…"],
        ),
        (
            ["Read /srv/data/in/2026/a_17.pdf", "Read /srv/data/in/2026/a_18.pdf"],
            ["Read /…a_17.pdf", "Read /…a_18.pdf"],
        ),
        (
            ["请总结以下客户的支持工单编号甲", "请总结以下客户的支持工单编号乙"],
            ["请总结以下客…号甲", "请总结以下客…号乙"],
        ),
    ],
)
def test_alike_instructions_are_shortened_to_what_differs(titles, expected):
    assert [Titles(titles).shortened(title, 18) for title in titles] == (expected or titles)


@given(st.sets(st.integers(0, 999), min_size=2, max_size=20), st.integers(12, 40), st.integers(0, 12))
def test_a_number_after_any_shared_start_stays_in_view(numbers, width, shared_words):
    titles = {number: f"{'again ' * shared_words}item {number} of this long batch" for number in numbers}
    for number, title in titles.items():
        shown = Titles(titles.values()).shortened(title, width)
        assert str(number) in shown[: width - 1] or (str(number) in shown and cell_len(shown) <= width)


@pytest.mark.parametrize("width", [12, 16, 19, 30])
def test_instructions_that_differ_in_two_places_show_both_however_narrow(width):
    companies = ["Acme", "Cyberdyne", "Cybertronics", "Soylent", "Umbrella"]
    titles = [
        f"You are an analyst. Read the agreement with {company} and report its {topic} clause."
        for company in companies
        for topic in ("liability", "termination", "renewal")
    ]
    shown = [Titles([*titles, "Something else"]).shortened(title, width) for title in titles]
    assert len(set(shown)) == len(titles)
    assert max(map(cell_len, shown)) <= width


async def test_at_80_columns_the_default_identity_gives_way_and_the_filter_says_why(app):
    async with app(size=(80, 24)) as user:
        spend(await start(user, "Summarize the supplier contract"), 2000)
        (await start(user, "Translate the price schedule")).fail(problem())
        await user.press("ctrl+l", "w")
        await user.sees("Summarize the supplier", "2,000", without=["default"])
        await user.press("!")
        await user.sees("Failure")
        await user.press("!")
        await user.sees("Sent↓")


async def test_the_notice_of_endings_does_not_cover_the_wide_list(app):
    async with app(size=(80, 24), max_running=30) as user:
        first, second, *others = await tickets(user, 30)
        first.complete("Done.")
        second.complete("Done.")
        await user.sees("2 Tasks ended")
        await user.press("ctrl+l", "w", "g")
        for task in others:
            task.complete("Done.")
        await user.sees("✓ 30", without=["Tasks ended"])


async def test_a_task_that_another_process_ended_before_it_was_listed_is_announced(app, tmp_path):
    async with app() as user, open_journal(tmp_path / "data", user.clock) as journal:
        user.clock.jump(seconds=1)
        backend = ScriptedBackend(MOCK, user.clock)

        async def open_backend(_):
            return backend

        access = BackendAccess(open_backend)
        options = {"home": MOCK, "clock": user.clock, "max_running": 1, "approvals": Approvals(journal)}
        async with open_workspace(journal, access, **options) as other:
            state = await other.start(Draft("Quick"))
            await eventually(lambda: backend.requests)
            backend.feeds[state.task_id].fail(problem())
            await eventually(lambda: state.ended)
        await user.clock.advance(1)
        await user.sees("✗ Failed", "u in a pane opens it.")


async def test_thirty_tasks_from_a_script_differ_in_the_narrow_list_and_all_fit_in_the_wide_one(app):
    async with app(size=(120, 36), max_running=30) as user:
        await tickets(user, 30)
        user.clock.jump(seconds=14)
        await user.sees("▌● Summarize…number 30…", "Summarize…number 4…")
        await user.press("ctrl+l", "w")
        await user.sees("30 Tasks", "● 30")
        assert ticket_numbers(user) == list(range(30, 0, -1))
        assert all(text in line_with(user, "number 7 ") for text in ("● Running", "29:46", "globex"))
        await user.press("n", *"back")
        await user.sees("Start Task", "back", without=["Identity"])


async def test_instructions_that_differ_only_after_a_long_preamble_are_told_apart_after_reopening(app):
    async with app(size=(120, 36)) as user:
        for name in ("Acme", "Globex"):
            (await start(user, "You are a careful support agent. " * 20 + f"Answer {name}.")).complete("Done.")
        await user.sees("Answer Acme.", "Answer Globex.", "2 unread")
    async with app(size=(120, 36)) as user:
        await user.sees("Answer Acme.", "Answer Globex.")


async def test_the_wide_list_sorts_and_adds_up_tokens_cost_and_calls_even_of_stored_tasks(app):
    origin = Origin(backend="local", model="smol", identity="default", profile="priced")
    profiles = {"priced": Profile(backend="local", model="smol", input_price=10, output_price=10)}
    async with app(size=(160, 36), origin=origin, profiles=profiles) as user:
        for number, tokens in enumerate((2000, 30_000, 500), 1):
            task = await start(user, TICKET.format(number))
            spend(task, tokens)
            task.call("c", "lookup")
            task.end("c", "failed" if number < 3 else "succeeded")
            task.complete("Done.")
        await user.sees("3 unread")
    async with app(size=(160, 36), origin=origin, profiles=profiles) as user:
        await user.press("ctrl+l", "w")
        await user.sees("32,500", without=["reading…"])
        assert all(text in line_with(user, "number 2 ") for text in ("✗ 1", "30,000", "0.30 USD"))
        assert all(text in line_with(user, "3 Tasks") for text in ("✓ 3", "✗ 2", "32,500", "0.33 USD"))
        await user.click("Tokens")
        await eventually(lambda: ticket_numbers(user) == [2, 1, 3])
        await user.press("I")
        await eventually(lambda: ticket_numbers(user) == [3, 1, 2])
        await user.press("S")
        await user.sees("Cost↓")


async def test_the_headings_and_the_total_stay_in_view_and_no_task_hides_under_them(app):
    async with app(size=(80, 24), max_running=30) as user:
        await tickets(user, 30)
        await user.press("ctrl+l", "w", "G")
        await user.sees("Status", "Left", "Identity", "30 Tasks")
        assert "number 1" in line_with(user, "▌")
        await user.press("g")
        await eventually(lambda: "number 30" in line_with(user, "▌"))


async def test_a_live_task_does_not_look_as_if_all_its_calls_had_succeeded(app):
    async with app(origin=LIVE) as user:
        await start(user, "Work")
        await user.press("ctrl+l", "w")
        await user.sees("not told")


async def test_the_filter_shows_what_needs_attention_and_why(app):
    async with app(size=(120, 36), max_running=10) as user:
        user.backend.obeys_stops = False
        _, done, approving, failed, unknown, stopping, lost = await tickets(user, 7)
        await start(user, TICKET.format(8), deadline=timedelta(minutes=3))
        done.complete("Done.")
        request = ApprovalRequest(approving.task_id, "c", "refund", {}, user.clock.now() + timedelta(minutes=5))
        decision = asyncio.ensure_future(user.workspace.approvals.ask(request))
        failed.fail(problem())
        unknown.call("c", "pay")
        unknown.end("c", "unknown")
        unknown.complete("Paid, perhaps.")
        await eventually(lambda: len(user.backend.requests) == 8)
        for task in (stopping, lost):
            await user.workspace.stop(user.workspace.tasks.state(task.task_id))
        lost.complete("It went on.")
        user.clock.jump(seconds=90)
        await user.sees("4 unread", " 1:30")
        user.app.clear_notifications()
        await user.press("ctrl+l", "!")
        await eventually(lambda: ticket_numbers(user) == [3, 6, 8, 5, 4, 7])
        reasons = "Needs approval", "Failure", "Unknown outcome", "Not stopped yet", "Stop had no effect", "Deadline"
        for number, reason in enumerate(reasons, 3):
            assert reason in line_with(user, f"number {number} ")

        await user.workspace.archive.mark_all_read()
        user.clock.jump(days=2)
        await eventually(lambda: not {7, 5, 4} & set(ticket_numbers(user)))
        decision.cancel()


async def test_marked_tasks_are_stopped_after_one_question_that_names_them(app):
    async with app(size=(120, 36), max_running=3) as user:
        first, second, third, queued = await tickets(user, 4)
        await eventually(lambda: len(user.backend.requests) == 3)
        await user.press("ctrl+l", "w", "g", "space", "space", "j", "m", "home")
        await user.sees("3 marked")
        await user.press("s")
        await user.sees("Stop 3 marked Tasks?", "1 not yet sent will be withdrawn")
        await user.sees(*(task.task_id[:8] for task in (first, third, queued)), without=[second.task_id[:8]])
        await user.press("enter")
        await user.sees("● 1  ⊘ 1  ■ 2", without=["marked"])
        assert {task_id for task_id, _ in user.backend.stops} == {first.task_id, third.task_id}
        assert len(user.backend.requests) == 3


async def test_marking_all_takes_only_what_the_filter_lists_and_a_task_that_ends_loses_its_mark(app):
    async with app(size=(120, 36)) as user:
        await start(user, "Calm")
        hurried = [await start(user, f"Hurried {number}", deadline=timedelta(minutes=1)) for number in range(3)]
        await user.press("ctrl+l", "!", "M")
        await user.sees("3 marked", without=["Calm"])
        hurried[0].complete("Done.")
        await user.sees("2 marked")
        await user.press("M")
        await user.sees(without=["marked", "◆"])


async def test_the_endings_of_many_tasks_share_one_notice_and_one_bell(app, monkeypatch):
    async with app(size=(120, 36), max_running=12) as user:
        bells = []
        monkeypatch.setattr(user.app, "bell", lambda: bells.append(True))
        first, failing, *others = await tickets(user, 12)
        first.complete("Done.")
        await user.sees("ticket number 1 and", "u in a pane opens it.")
        failing.fail(problem())
        for task in others:
            task.complete("Done.")
        await user.sees("12 Tasks ended", "✓ 11 Completed  ✗ 1 Failed", without=["opens it"])
        assert (len(user.app.screen.query("Toast")), bells) == (1, [True])


async def test_approvals_of_many_tasks_share_one_notice(app):
    async with app(size=(120, 36)) as user:
        due = user.clock.now() + timedelta(minutes=5)
        requests = [ApprovalRequest(task.task_id, "c", "refund", {}, due) for task in await tickets(user, 3)]
        decisions = asyncio.gather(*map(user.workspace.approvals.ask, requests))
        await user.sees("3 calls need approval", without=["Approval needed"])
        decisions.cancel()


async def test_a_table_is_one_row_of_the_wide_list_and_needs_attention_once_a_cell_has_failed(
    with_documents,  # noqa: F811
):
    async with with_documents(["a", "b"]) as user:
        await start(user, "Calm")
        await start_table(user, "Q?")
        await user.press("escape", "ctrl+l", "w")
        await user.sees("▦ docs", "0/2", "Calm", "1 Task ")
        await eventually(lambda: len(user.backend.requests) == 3)
        first, second = (user.backend.feeds[request.task_id] for request in user.backend.requests[1:])
        first.complete("Yes")
        second.fail(problem())
        await user.sees("1/2")
        user.app.clear_notifications()
        await user.press("!")
        await user.sees("◐ Incomplete", "Failure", without=["Calm"])
        await user.press("enter")
        await user.sees("Table docs")


async def test_a_table_does_not_stand_under_the_heading_of_another_model(with_documents):  # noqa: F811
    async with with_documents(["a"]) as user:
        await start_table(user, "Q?")
        await user.press("escape")
        user.clock.jump(seconds=1)
        await start(user, "Later", Origin(backend="local", model="smol", identity="default"))
        await user.sees("on smol", "on mock", "▦ docs")
        assert user.screen.index("on smol") < user.screen.index("on mock") < user.screen.index("▦ docs")
