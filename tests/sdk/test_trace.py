import weakref
from datetime import timedelta

import pytest

from duale_tui.sdk import events
from duale_tui.sdk import trace as trace_module
from duale_tui.sdk.trace import Trace
from duale_tui.wording import outcome_counts, seconds_text, span_label, stopwatch
from tests.clocks import START

LATER = START + timedelta(seconds=2)


def executor(span_id, parent=None):
    return events.ExecutorStarted(timestamp=START, span_id=span_id, parent_span_id=parent, name=span_id)


def call(span_id, parent="main"):
    return events.ToolCallStarted(timestamp=START, span_id=span_id, parent_span_id=parent, name=span_id, input={})


def use(span_id, due=None):
    return events.ToolUse(timestamp=START, tool_call_id=span_id, name=span_id, input={}, deadline_at=due)


def ended(span_id, outcome="succeeded", **fields):
    return events.ToolCallEnded(timestamp=LATER, span_id=span_id, outcome=outcome, **fields)


def turn(span_id, parent, *tokens):
    requests = [events.ProviderRequest(seconds=1, usage=events.Usage(input_tokens=count)) for count in tokens]
    return events.ModelTurnEnded(
        timestamp=LATER, span_id=span_id, parent_span_id=parent, started_at=START, number=1, requests=requests
    )


def trace_of(*history):
    trace = Trace()
    for event in history:
        trace.apply(event)
    return trace


def outline(spans):
    return {span.span_id: outline(span.children) for span in spans}


def test_delegated_work_hangs_under_the_call_that_handed_it_over():
    trace = trace_of(executor("main"), call("delegate"), executor("research", "delegate"), call("read", "research"))
    assert outline(trace.roots) == {"main": {"delegate": {"research": {"read": {}}}}}


def test_a_span_with_an_unknown_parent_is_kept_as_a_root():
    assert outline(trace_of(call("read", "never-reported")).roots) == {"read": {}}


def test_tool_use_adds_no_second_span_but_is_news_once():
    trace = trace_of(executor("main"), call("pay"))
    assert [trace.apply(use("pay")), trace.apply(use("pay"))] == [True, False]
    assert outline(trace.roots) == {"main": {"pay": {}}}


def test_the_first_outcome_of_a_call_stands():
    trace = trace_of(call("pay"), ended("pay", "unknown"))
    assert not any(map(trace.apply, [ended("pay"), call("pay"), ended("never-started")]))
    assert (trace.span("pay").ended_at, trace.open, trace.unsuccessful) == (LATER, {}, [trace.span("pay")])
    assert outcome_counts(trace) == [("? 1 Outcome unknown", "doubt")]


def test_an_end_of_the_wrong_kind_is_ignored():
    trace = trace_of(executor("main"), ended("main"))
    assert list(trace.open) == ["main"]


def test_usage_is_counted_once_for_its_executor_and_the_task():
    first = turn("main.1", "main", 10, 5)
    trace = trace_of(executor("main"), executor("other"), executor("silent"), first, first, turn("o.1", "other", 7))
    assert (trace.span("main").usage.input_tokens, trace.usage.input_tokens) == (15, 22)
    assert trace.span("silent").usage is None


def test_spans_past_the_limit_are_left_out_and_that_is_known(monkeypatch):
    monkeypatch.setattr(trace_module, "MAX_SPANS", 2)
    trace = trace_of(call("a"), call("b"))
    assert not trace.truncated
    assert not any(map(trace.apply, [call("c"), use("d")]))
    assert (len(trace.spans), trace.truncated) == (2, True)


@pytest.mark.parametrize(
    ("history", "watching", "word"),
    [
        ([call("x")], True, "Running"),
        ([call("x")], False, "Not reported"),
        ([use("x")], True, "Not reported"),
        ([use("x", due=LATER)], True, "Running"),
        ([call("x"), ended("x", "blocked")], False, "Blocked"),
        ([call("x"), ended("x", "unknown", timed_out=True)], True, "Timed out"),
        ([executor("x")], False, "Not reported"),
        ([executor("x"), events.ExecutorEnded(timestamp=LATER, span_id="x", ending="cut_short")], True, "Cut short"),
    ],
)
def test_a_label_claims_only_what_was_reported(history, watching, word):
    assert span_label(trace_of(*history).span("x"), watching=watching).word == word


@pytest.mark.parametrize(
    ("seconds", "watch", "text"),
    [
        (-1, "0:00", "0ms"),
        (0.012, "0:00", "12ms"),
        (59.96, "0:59", "60.0s"),
        (3723, "1:02:03", "1:02:03"),
        (76 * 3600, "3d 4h", "3d 4h"),
    ],
)
def test_durations_are_worded_at_each_scale(seconds, watch, text):
    assert (stopwatch(timedelta(seconds=seconds)), seconds_text(timedelta(seconds=seconds))) == (watch, text)


def test_a_trace_is_freed_without_a_garbage_collection():
    trace = trace_of(executor("main"), call("search"))
    assert trace.span("search").parent is trace.span("main")
    spans = [weakref.ref(span) for span in trace.spans]
    del trace
    assert [span() for span in spans] == [None, None]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([call("lookup").model_copy(update={"read_only": True}), use("lookup", LATER), ended("lookup")], False),
        ([call("pay").model_copy(update={"read_only": False})], True),
        ([call("pay").model_copy(update={"read_only": False}), ended("pay", "failed")], True),
        ([call("pay").model_copy(update={"read_only": False}), ended("pay", "blocked")], False),
        ([call("library_search"), use("library_search"), ended("library_search")], False),
        ([call("data_query"), use("data_query", LATER), ended("data_query")], True),
        ([call("mail__send"), use("mail__send"), ended("mail__send", "unknown")], True),
        ([use("context_grep")], False),
    ],
)
def test_a_call_may_have_had_an_effect_unless_it_is_known_to_be_read_only_or_was_blocked(history, expected):
    (made,) = trace_of(*history).spans
    assert made.may_have_had_effect is expected
