from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.sdk import events
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.preview import Preview
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import MAX_NOTICES, Status, TaskState
from tests.clocks import START

ORIGIN = Origin(backend="live")
REQUEST = TaskRequest(instruction="Summarize", deadline=START + timedelta(minutes=30))
PROBLEM = Problem(title="No", status=400, detail="No.", error_code="NO")


def delta(text, sequence, generation=1):
    return events.ContentDelta(delta=text, generation=generation, sequence=sequence)


EVENTS = {
    "queued": events.TaskQueued(),
    "sending": events.TaskSending(),
    "accepted": events.TaskAccepted(origin=ORIGIN),
    "refused": events.TaskNotSent(problem=PROBLEM),
    "stop": events.StopRequested(reason="Enough"),
    "stop-lost": events.StopUndelivered(problem=PROBLEM),
    "cut": events.ConnectionChanged(state="reconnecting"),
    "connected": events.ConnectionChanged(state="connected"),
    "given-up": events.ConnectionChanged(state="given_up"),
    "notice": events.Notice(message="Odd"),
    "delta": delta("draft", 0),
    "reset": events.ContentReset(generation=2),
    "use": events.ToolUse(timestamp=START, tool_call_id="call", name="pay", input={}, deadline_at=START),
    "completed": events.TaskCompleted(timestamp=START, result=events.Answer(completion="final")),
    "failed": events.TaskFailed(timestamp=START, data=PROBLEM),
    "stopped": events.TaskStopped(timestamp=START, reason="Enough"),
}
histories = st.lists(st.sampled_from(list(EVENTS)), max_size=10)


def apply(state, event):
    event = EVENTS[event] if isinstance(event, str) else event
    cursor = None if isinstance(event, events.LocalEvent) else event.type
    return state.apply(Envelope(state.task_id, cursor, START, event))


def after(*history):
    state = TaskState(REQUEST.task_id, ORIGIN, START, REQUEST)
    for event in history:
        apply(state, event)
    return state


def visible(state):
    return vars(state) | {"preview": state.preview.text, "trace": len(state.trace.spans), "notices": [*state.notices]}


@pytest.mark.parametrize(
    ("history", "minutes", "status"),
    [
        ("", 0, Status.SUBMITTING),
        ("", 31, Status.SUBMITTING),
        ("queued", 0, Status.QUEUED),
        ("queued stop", 0, Status.QUEUED),
        ("queued sending", 0, Status.SUBMITTING),
        ("queued refused", 0, Status.NOT_SENT),
        ("stop refused sending", 0, Status.SUBMITTING),
        ("given-up", 0, Status.OUTCOME_NOT_SEEN),
        ("given-up sending", 0, Status.SUBMITTING),
        ("delta", 0, Status.RUNNING),
        ("refused delta", 0, Status.RUNNING),
        ("accepted", 29, Status.RUNNING),
        ("accepted", 30, Status.PAST_DEADLINE),
        ("accepted", 10_000, Status.PAST_DEADLINE),
        ("accepted refused", 0, Status.RUNNING),
        ("accepted queued", 0, Status.RUNNING),
        ("accepted stop", 31, Status.STOP_REQUESTED),
        ("accepted stop delta", 0, Status.STOP_REQUESTED),
        ("accepted stop stop-lost", 0, Status.RUNNING),
        ("accepted stop stop-lost stop", 0, Status.STOP_REQUESTED),
        ("accepted stop cut", 0, Status.RECONNECTING),
        ("accepted stop cut connected", 0, Status.STOP_REQUESTED),
        ("accepted cut given-up", 0, Status.OUTCOME_NOT_SEEN),
        ("accepted given-up completed", 0, Status.COMPLETED),
        ("accepted stop completed", 0, Status.COMPLETED),
        ("accepted failed", 31, Status.FAILED),
        ("accepted stopped", 0, Status.STOPPED),
    ],
)
def test_the_status_follows_from_the_events_and_the_time(history, minutes, status):
    assert after(*history.split()).status(START + timedelta(minutes=minutes)) is status


@given(histories, st.sampled_from(list(EVENTS)))
def test_a_repeat_changes_nothing(history, event):
    state = after(*history, event)
    before = visible(state)
    apply(state, event)
    assert visible(state) == before


@pytest.mark.parametrize("event", ["accepted", "stop", "stop-lost", "cut", "notice", "delta", "reset", "use", "failed"])
def test_only_the_first_of_a_repeat_is_news(event):
    state = after()
    assert [apply(state, event), apply(state, event)] == [True, False]


@given(st.sampled_from(["completed", "failed", "stopped"]), histories)
def test_nothing_changes_an_outcome(outcome, later):
    state = after("accepted", "delta", outcome)
    before = visible(state)
    assert not any([apply(state, event) for event in later])  # noqa: C419 - every event is to be applied
    assert visible(state) == before
    assert state.outcome is EVENTS[outcome]


@given(st.lists(st.sampled_from([name for name in EVENTS if not isinstance(EVENTS[name], events.Outcome)])))
def test_no_outcome_is_claimed_unless_one_was_reported(history):
    assert after(*history).status(START + timedelta(days=9)) not in (Status.COMPLETED, Status.FAILED, Status.STOPPED)


def test_a_call_that_ends_after_its_task_still_reaches_the_trace():
    state = after("use", "stopped")
    assert apply(state, events.ToolCallEnded(timestamp=START, span_id="call", outcome="succeeded"))
    assert (state.trace.span("call").outcome, state.status(START)) == ("succeeded", Status.STOPPED)


def test_the_answer_replaces_the_preview_but_a_failure_keeps_it():
    completed, failed = after("delta", "completed"), after("delta", "failed")
    assert (completed.answer, completed.preview.text) == ("final", "")
    assert (failed.answer, failed.preview.text, failed.problem) == (None, "draft", PROBLEM)


TWO_GENERATIONS = [
    *(delta(text, n, 1) for n, text in enumerate("older")),
    events.ContentReset(generation=2),
    *(delta(text, n, 2) for n, text in enumerate("new")),
]


@given(st.permutations(TWO_GENERATIONS * 2))
def test_deltas_in_any_order_and_repeated_give_the_highest_generation(history):
    preview = after(*history).preview
    assert (preview.text, preview.settled, preview.has_gap) == ("new", ["n", "e", "w"], False)


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 6), st.integers(1, 4)), max_size=6))
def test_joined_deltas_have_the_effect_of_each_in_turn(runs):
    by_runs, by_deltas = Preview(), Preview()
    for generation, first, size in runs:
        texts = [str(sequence) * (sequence % 3) for sequence in range(first, first + size)]
        by_runs.add_run(generation, first, texts)
        for sequence, text in enumerate(texts, first):
            by_deltas.add(generation, sequence, text)
    ours, theirs = ((each.text, "".join(each.settled), each.count, each.has_gap) for each in (by_runs, by_deltas))
    assert ours == theirs


def test_text_after_a_gap_is_shown_but_not_settled():
    preview = after(delta("a", 0), delta("d", 3), delta("c", 2)).preview
    assert (preview.text, preview.settled, preview.has_gap) == ("acd", ["a"], True)


def test_notices_are_bounded():
    assert len(after(*(events.Notice(message=str(n)) for n in range(100))).notices) == MAX_NOTICES


@pytest.mark.parametrize("event", EVENTS.values(), ids=list(EVENTS))
def test_an_event_survives_storage_with_fields_that_are_not_known(event):
    stored = event.model_copy(update={"added_later": [1]}).model_dump_json()
    assert events.parse_event(stored).model_dump() == event.model_dump() | {"added_later": [1]}
