import math
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from duale_tui.live.bodies import config_hash, manifest
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import ToolCallOutcome, ToolUse
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from tests.clocks import eventually
from tests.live.driving import follow, start
from tests.scripted import completed

PARAMETERS = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "required": ["text"],
    "additionalProperties": False,
}
ECHO = ToolDefinition(name="echo", description="Écho", parameters=PARAMETERS, timeout_seconds=30, read_only=True)
ASK = ToolDefinition(name="ask", description="Ask", parameters=PARAMETERS, read_only=True)
TASK = "some-task-id"


async def next_heartbeat(clock):
    (alarm,) = await eventually(lambda: clock.alarms)
    clock.jump(seconds=(alarm - clock.now()).total_seconds())
    await eventually(lambda: clock.alarms and clock.alarms != [alarm])


def gaps(gateway, operation):
    times = [datetime.fromisoformat(seen.body["time"]) for seen in gateway.seen(operation)]
    return [(later - earlier).total_seconds() for earlier, later in pairwise(times)]


def test_the_vendors_config_hash_vector():
    assert config_hash(manifest([ECHO])) == "3d71172d6853b2ecfce4e37424da525702b52cb09a987bf0a3be24cd8ec3e00c"


async def test_tools_are_registered_once_and_withdrawn_at_close(gateway, scripted, clock):
    async with gateway.connect(clock=clock) as live:
        await live.publish_tools([ECHO, ASK])
        await live.at(Origin(backend="live", identity="agent:reviewer")).publish_tools([ASK, ECHO])
        assert (scripted.tools, gateway.seen("deregistration")) == ([ASK, ECHO], [])
    bodies = [seen.body for name in ("registration", "heartbeat", "deregistration") for seen in gateway.seen(name)]
    assert [body["agent_id"] for body in bodies] == ["reviewer"] * 3
    assert len({body["process_id"] for body in bodies}) == 1


async def test_with_no_tools_nothing_is_sent(gateway):
    async with gateway.connect() as live:
        await live.publish_tools([])
    assert gateway.seen("token") == []


async def test_heartbeats_and_registrations_keep_their_rhythm(live, gateway, clock):
    await live.publish_tools([ECHO])
    while len(gateway.seen("registration")) < 3:
        await next_heartbeat(clock)
    assert all(45 <= gap <= 75 for gap in gaps(gateway, "heartbeat"))
    assert all(540 <= gap <= 660 for gap in gaps(gateway, "registration"))


async def test_a_failed_heartbeat_shows_and_is_followed_by_a_new_registration(live, gateway, clock):
    await live.publish_tools([ECHO])
    gateway.faults.refuse("heartbeat", 403, "AUTHORIZATION_FAILED")
    await next_heartbeat(clock)
    assert "Tools may be unavailable" in live.summary()
    await next_heartbeat(clock)
    assert ("Tools" in live.summary(), len(gateway.seen("registration"))) == (False, 2)


async def test_a_retry_reuses_its_publication_id(live, gateway):
    gateway.faults.lose_reply("registration")
    await live.publish_tools([ECHO])
    first, second = gateway.seen("registration")
    assert first.body == second.body


async def test_a_refused_registration_can_be_tried_again(live, gateway, scripted):
    gateway.faults.refuse("registration", 403, "AUTHORIZATION_FAILED")
    with pytest.raises(RefusedError, match="agent:register_tools"):
        await live.publish_tools([ECHO])
    await live.publish_tools([ECHO])
    assert scripted.tools == [ECHO]


async def test_closing_while_offline_raises_nothing(gateway, clock):
    async with gateway.connect(clock=clock) as live:
        await live.publish_tools([ECHO])
        gateway.go_offline()
    assert gateway.seen("deregistration") == []


async def test_a_persons_token_needs_an_agent_id(live, gateway):
    gateway.identity = "user:42"
    with pytest.raises(RefusedError, match="Set DUALEAI_AGENT_ID"):
        await live.publish_tools([ECHO])
    async with gateway.connect(agent_id="buyer") as named:
        await named.publish_tools([ECHO])
    assert gateway.seen("registration")[0].body["agent_id"] == "buyer"


async def test_a_result_outlasts_a_longer_outage_than_a_submission(live, gateway, scripted, clock):
    gateway.faults.refuse("tool_results", 503, "SERVICE_UNAVAILABLE", retry_after_seconds=60)
    gateway.faults.lose_reply("tool_results")
    await live.answer_tool_call(TASK, "c1", result := ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output={"n": 1}))
    assert (scripted.results[TASK, "c1"], len(gateway.seen("tool_results"))) == (result, 3)


@pytest.mark.parametrize(
    ("outcome", "output", "sent"),
    [
        ("succeeded", {"a\0": ["\udc80", math.nan, 2**60]}, {"a\ufffd": ["\ufffd", None, str(2**60)]}),
        ("failed", "x" * 3000, "x" * 2048),
        ("blocked", {"why": "policy"}, '{"why": "policy"}'),
        ("unknown", "Timed out.", "Outcome unknown: the call may have had its effect. Timed out."),
    ],
    ids=["unsendable values", "long", "object", "unknown"],
)
async def test_every_result_is_made_to_fit_the_wire(live, scripted, outcome, output, sent):
    await live.answer_tool_call(TASK, "c1", ToolResult(outcome=outcome, output=output))
    arrived = scripted.results[TASK, "c1"]
    assert (arrived.outcome, arrived.output) == ("succeeded" if outcome == "succeeded" else "failed", sent)


@pytest.mark.parametrize(("ahead", "heartbeat"), [(25, True), (-300, True), (25, False)])
async def test_a_tool_deadline_is_read_on_the_servers_clock(gateway, scripted, ahead, heartbeat):
    gateway.faults.client_ahead_seconds = ahead
    due = datetime.now(UTC) + timedelta(seconds=10)
    scripted.emit(
        TASK, ToolUse(timestamp=due, tool_call_id="call", name="echo", input={}, deadline_at=due), completed()
    )
    async with gateway.connect() as live:
        await live.publish_tools([ECHO] if heartbeat else [])
        use, _ = (await follow(live, await start(live, task_id=TASK))).events
    assert abs(use.deadline_at - due) < timedelta(seconds=5)


async def test_refused_tool_results_name_their_permission(live, gateway):
    gateway.faults.refuse("tool_results", 403, "SOME_NEW_CODE")
    with pytest.raises(RefusedError, match="agent:continue_task"):
        await live.answer_tool_call(TASK, "call", ToolResult(outcome=ToolCallOutcome.SUCCEEDED, output="Done"))
