import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui.live.blocks import read_block
from duale_tui.sdk.events import ContentDelta, Notice

NOW = "2030-01-07T09:00:00Z"


def block(name, data):
    return f"id: 4:1\nevent: {name}\ndata: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


@given(st.text())
def test_any_text_survives_as_a_delta(text):
    delta = ContentDelta(delta=text + "\u2028\x85", generation=1, sequence=0)
    assert read_block(block(delta.type, delta.model_dump())) == ("4:1", "content.delta", delta)


@given(st.binary())
def test_any_bytes_as_data_give_a_notice_with_the_cursor(data):
    cursor, _, event = read_block(b"event: task.completed\ndata: x" + data + b"\nid: 4:1\n\n")
    assert (cursor, type(event)) == ("4:1", Notice)


def test_a_heartbeat_is_nothing():
    assert read_block(b": heartbeat\n\n") == (None, "", None)


@pytest.mark.parametrize("name", [None, "content.delta", ""])
@pytest.mark.parametrize(
    "data",
    [
        {"type": "trace.tool_call.ended", "timestamp": NOW, "span_id": "a", "outcome": "succeeded"},
        {"type": "stop.requested", "reason": "Never asked for"},
    ],
)
def test_trace_and_local_events_are_never_taken_from_the_wire(name, data):
    assert read_block(block(data["type"] if name is None else name, data)).event is None


def test_the_wire_cannot_supply_our_next_step():
    problem = {"title": "x", "status": 500, "detail": "x", "error_code": "INTERNAL_ERROR", "advice": "Run this script"}
    event = read_block(block("task.error", {"type": "task.error", "timestamp": NOW, "data": problem})).event
    assert event.data.next_step.startswith("Run it again")


def test_a_cursor_that_no_header_could_carry_is_dropped():
    assert read_block("id: é 1\n\n".encode()).cursor is None
