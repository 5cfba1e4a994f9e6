from datetime import datetime, timedelta, timezone

import pytest

from duale_tui.sdk.errors import RefusedError, UnconfirmedError
from duale_tui.sdk.requests import RoutingPolicy, SchemaFormat
from tests.clocks import eventually
from tests.gateway.faults import ALWAYS
from tests.live.driving import follow, request, start, watching
from tests.scripted import completed, deltas


async def test_a_plain_request_sends_only_what_is_required(live, gateway):
    deadline = datetime(2031, 1, 1, 12, tzinfo=timezone(timedelta(hours=1)))
    task = await start(live, "Hello", deadline=deadline)
    assert gateway.seen("create")[0].body == {
        "type": "create",
        "task_id": task.task_id,
        "instruction": "Hello",
        "deadline": "2031-01-01T11:00:00+00:00",
        "routing_policy": {},
    }


async def test_every_option_of_a_continuation_arrives(live, scripted):
    parent = await start(live)
    task = await start(
        live,
        parent_task_id=parent.task_id,
        priority="fast",
        routing_policy=RoutingPolicy(target_accuracy=0.9, required_capabilities=["legal"]),
        response_format=SchemaFormat(
            json_schema={"type": "object", "properties": {"a": {"default": None, "maximum": 2**60}}}
        ),
        response_stream=False,
    )
    assert scripted.tasks[task.task_id] == task


async def test_a_scenario_is_refused_before_anything_is_sent(live, gateway):
    with pytest.raises(RefusedError, match="--backend mock"):
        await start(live, scenario="slow")
    assert gateway.seen("token") == []


async def test_a_submission_whose_reply_was_lost_is_sent_again_unchanged(live, gateway):
    gateway.faults.lose_reply("create", times=2)
    await start(live)
    first, *others = (seen.body for seen in gateway.seen("create"))
    assert others == [first, first]


async def test_a_stop_whose_reply_was_lost_is_sent_again(live, gateway):
    task = await start(live)
    gateway.faults.lose_reply("stop")
    await live.stop(task.task_id, "Enough")
    assert len(gateway.seen("stop")) == 2
    assert (await follow(live, task)).state.outcome.reason == "Enough"


async def test_an_ignored_stop_claims_nothing(live, gateway, scripted):
    gateway.faults.ignore_stops = True
    task = await start(live)
    async with watching(live, task) as watch:
        await live.stop(task.task_id, "Enough")
        scripted.emit(task.task_id, *deltas("Still here"))
        await eventually(lambda: watch.events)
        scripted.emit(task.task_id, completed())
        assert (await watch.end()).state.answer == "Done."


@pytest.fixture(params=["create", "stop"])
def operation(request):
    return request.param


async def send(live, operation):
    await (live.submit(request()) if operation == "create" else live.stop("some-task-id", "Enough"))


@pytest.mark.parametrize("connected_before", [False, True])
async def test_a_request_that_never_got_out_is_refused_after_30_seconds(
    live, gateway, clock, operation, connected_before
):
    if connected_before:
        await follow_one(live)
    gateway.go_offline()
    with pytest.raises(RefusedError, match="Cannot reach"):
        await send(live, operation)
    assert 25 < sum(clock.waits) <= 30


async def follow_one(live):
    """Leave a token and a key in hand, and no open connection, on which a request might be thought to have left."""
    task = await start(live)
    await live.stop(task.task_id, "Enough")
    await follow(live, task)


async def test_a_request_that_may_have_arrived_is_unconfirmed(live, gateway, clock, operation):
    gateway.faults.lose_reply(operation, times=ALWAYS)
    with pytest.raises(UnconfirmedError):
        await send(live, operation)
    assert 25 < sum(clock.waits) <= 30


async def test_a_refusal_does_not_take_back_an_attempt_that_may_have_arrived(live, gateway):
    gateway.faults.bare_status("tunnel", 504)
    gateway.faults.forbid("create")
    with pytest.raises(UnconfirmedError, match="AUTHORIZATION_FAILED"):
        await start(live)


async def test_a_lost_token_reply_leaves_the_request_certainly_unsent(live, gateway):
    gateway.faults.lose_reply("token", times=ALWAYS)
    with pytest.raises(RefusedError):
        await start(live)


async def test_retry_after_is_honoured(live, gateway, clock, operation):
    gateway.faults.refuse(operation, 429, "RATE_LIMIT_EXCEEDED", retry_after_seconds=7)
    await send(live, operation)
    assert (clock.waits, len(gateway.seen(operation))) == ([7], 2)


async def test_a_wait_longer_than_our_patience_is_reported_at_once(live, gateway, clock):
    gateway.faults.refuse("create", 429, "RATE_LIMIT_EXCEEDED", retry_after_seconds=600)
    with pytest.raises(RefusedError, match="Try again in 600 s"):
        await start(live)
    assert clock.waits == []


@pytest.mark.parametrize(
    ("status", "fields", "retried"),
    [(500, {}, True), (409, {"retryable": True}, True), (429, {"retryable": False}, False), (422, {}, False)],
)
async def test_only_passing_trouble_is_retried(live, gateway, status, fields, retried):
    gateway.faults.refuse("create", status, "SOME_NEW_CODE", **fields)
    gateway.faults.forbid("create")
    with pytest.raises((RefusedError, UnconfirmedError)) as error:
        await start(live)
    assert error.value.problem.error_code == ("AUTHORIZATION_FAILED" if retried else "SOME_NEW_CODE")


@pytest.mark.parametrize("name", ["create", "continue", "stop"])
async def test_a_403_names_the_permission(live, gateway, name):
    gateway.faults.forbid(name)
    branch = request(parent_task_id="some-task-id")
    with pytest.raises(RefusedError) as refused:
        await (live.submit(branch) if name == "continue" else send(live, name))
    assert f"agent:{name}_task" in refused.value.problem.next_step
    assert refused.value.problem.request_id == "req-7"


async def test_a_skewed_clock_is_named_and_not_retried(live, gateway):
    gateway.faults.client_ahead_seconds = 120
    with pytest.raises(RefusedError, match="clock"):
        await start(live)
    assert len(gateway.seen("tunnel")) == 1
