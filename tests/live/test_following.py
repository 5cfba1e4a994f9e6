from datetime import UTC, datetime, timedelta

import anyio
import httpx
import pytest

from duale_tui.live import following, session
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, UsageError
from duale_tui.sdk.events import ContentReset
from duale_tui.testing import FakeClock
from tests.clocks import eventually
from tests.gateway import streams
from tests.gateway.faults import ALWAYS, CUTS, PROVENANCE_MARK
from tests.live.driving import follow, request, start, watching
from tests.scripted import completed, deltas

WORDS = deltas(*"abcdefghij")


@pytest.fixture
def finished(gateway, scripted):
    """A function that starts a Task which has already said everything, and returns it with its events."""

    def submit(*events):
        task, events = request(), [*(events or WORDS), completed()]
        scripted.emit(task.task_id, *events)
        gateway.submit(task)
        return task, events

    return submit


@pytest.mark.parametrize("kind", CUTS)
async def test_a_cut_stream_resumes_at_once_with_no_gap_or_repeat(live, gateway, clock, finished, kind):
    gateway.faults.cut_stream(kind, after=3)
    task, events = finished()
    watch = await follow(live, task)
    assert watch.events == events
    assert watch.connection == ["reconnecting", "connected"]
    assert [seen.headers.get("last-event-id") for seen in gateway.seen("stream")] == [None, "3:1"]
    assert clock.waits == []


async def test_progress_refills_the_retry_budget(live, gateway, clock, finished):
    gateway.faults.cut_stream("truncate", after=1, times=ALWAYS)
    task, events = finished()
    assert (await follow(live, task)).events == events
    assert (len(gateway.seen("stream")), clock.waits) == (len(events), [])


async def test_retries_without_progress_back_off_up_to_a_limit(live, gateway, clock, finished):
    gateway.faults.refuse("stream", 503, "SERVICE_UNAVAILABLE", times=9)
    watch = await follow(live, finished()[0])
    for wait, most in zip(clock.waits, [0.5, 1, 2, 4, 8, 15, 15, 15], strict=True):
        assert most / 2 <= wait <= most
    assert watch.connection == ["reconnecting", "connected"]


async def test_retry_after_is_honoured_on_a_stream(live, gateway, clock, finished):
    gateway.faults.refuse("stream", 429, "RATE_LIMIT_EXCEEDED", retry_after_seconds=90)
    assert (await follow(live, finished()[0])).state.outcome
    assert clock.waits == [90]


async def test_a_service_that_replays_from_the_start_causes_no_repeat(live, gateway, finished):
    gateway.faults.ignore_cursor = True
    gateway.faults.cut_stream("end", after=4)
    task, events = finished()
    assert (await follow(live, task)).events == events


async def test_a_stream_that_falls_silent_is_opened_again(live, gateway, scripted, monkeypatch):
    monkeypatch.setattr(session, "STREAM_TIMEOUT", httpx.Timeout(10, read=0.2))
    monkeypatch.setattr(streams, "HEARTBEAT_SECONDS", 60)
    task = await start(live)
    async with watching(live, task) as watch:
        await eventually(lambda: watch.connection)
        scripted.emit(task.task_id, completed())
        await watch.end()
    assert "did not answer in time" in next(change.detail for change in watch.of("connection.changed") if change.detail)


async def test_an_outage_is_shown_and_what_happened_meanwhile_is_read(gateway, scripted):
    clock = FakeClock(datetime.now(UTC))
    async with gateway.connect(clock=clock) as live, watching(live, task := await start(live)) as watch:
        scripted.emit(task.task_id, *WORDS[:2])
        await eventually(lambda: len(watch.events) == 2)
        gateway.go_offline()
        await eventually(lambda: len(clock.alarms) == 2)
        assert watch.state.connection.detail.startswith("Cannot reach 127.0.0.1")
        scripted.emit(task.task_id, *WORDS[2:], outcome := completed())
        gateway.come_back()
        clock.jump(seconds=1)
        assert (await watch.end()).events == [*WORDS, outcome]
    assert watch.connection[-1] == "connected"


async def test_trying_goes_on_until_the_answer_window_has_passed(live, gateway, clock):
    task = await start(live, deadline=clock.now() + timedelta(minutes=1))
    gateway.go_offline()
    with pytest.raises(OutcomeNotSeenError, match="Cannot reach"):
        await follow(live, task)
    assert clock.now() == task.answer_due


@pytest.mark.usefixtures("short_grace")
async def test_heartbeats_do_not_keep_the_wait_alive(live, gateway, clock, monkeypatch):
    monkeypatch.setattr(streams, "HEARTBEAT_SECONDS", 0.01)
    gateway.faults.silent_on_unknown_task = True
    async with watching(live, request(), until=clock.now() + timedelta(minutes=1)) as watch:
        await eventually(lambda: gateway.open_streams)
        clock.jump(minutes=1)
        with pytest.raises(OutcomeNotSeenError):
            await watch.end()
    assert len(gateway.seen("stream")) == 1


async def test_a_stream_that_is_delivering_is_not_cut_when_the_time_is_up(live, clock, finished, monkeypatch):
    monkeypatch.setattr(following, "GRACE_SECONDS", 1)
    task, events = finished()
    seen = []

    async def deliver_slowly(envelope):
        if envelope.cursor is None:
            return
        if not seen:
            clock.jump(minutes=1)
            await anyio.sleep(1.2)
        seen.append(envelope.event)

    await live.follow(task.task_id, deliver_slowly, until=clock.now() + timedelta(minutes=1))
    assert seen == events


async def test_a_late_replay_survives_a_cut(live, gateway, clock, finished):
    gateway.faults.cut_stream("reset", after=3, times=2)
    task, events = finished()
    assert (await follow(live, task, until=clock.now() - timedelta(days=1))).events == events


async def test_waking_from_suspend_takes_one_more_look(live, gateway, scripted, clock, monkeypatch):
    task = await start(live)
    with monkeypatch.context() as patch:
        patch.setattr(following, "GRACE_SECONDS", 0)
        async with watching(live, task) as watch:
            scripted.emit(task.task_id, WORDS[0])
            await eventually(lambda: watch.events)
            patch.undo()
            clock.jump(hours=8)
            await eventually(lambda: len(gateway.seen("stream")) == 2)
            scripted.emit(task.task_id, completed())
            assert (await watch.end()).state.outcome


async def test_a_forbidden_stream_names_the_permission(live, gateway, finished):
    gateway.faults.forbid("stream")
    with pytest.raises(RefusedError, match=r"request req-7.*agent:read_task"):
        await follow(live, finished()[0])
    assert len(gateway.seen("stream")) == 1


@pytest.mark.parametrize("operation", ["token", "key", "tunnel"])
async def test_a_404_from_something_on_the_way_does_not_pass_for_an_unknown_task(live, gateway, finished, operation):
    gateway.faults.bare_status(operation, 404)
    with pytest.raises(RefusedError) as refused:
        await follow(live, finished()[0])
    assert refused.value.problem.status != 404


async def test_an_error_in_deliver_is_not_taken_for_connection_trouble(live, gateway, finished):
    task, _ = finished()

    async def deliver(_envelope):
        raise httpx.ReadError("the caller's own")

    with pytest.raises(httpx.ReadError, match="the caller's own"):
        await live.follow(task.task_id, deliver, until=task.answer_due)
    assert len(gateway.seen("stream")) == 1


async def test_a_task_id_cannot_name_another_route(live, gateway, clock):
    with pytest.raises(UsageError):
        await live.follow("../agent/heartbeat", None, until=clock.now())
    with pytest.raises(UsageError):
        await live.stop("../../../../tasks?x=", "No")
    assert gateway.seen("tunnel") == []


async def test_disordered_deltas_and_a_late_reset_give_the_right_preview(live, gateway, scripted):
    gateway.faults.disorder = True
    task = await start(live)
    newer = deltas(*"wxyz", generation=2)
    scripted.emit(task.task_id, *WORDS[:4], *newer[:2], ContentReset(generation=2), *newer[2:])
    async with watching(live, task) as watch:
        await eventually(lambda: len(watch.events) == 9)
    assert [event.sequence for event in watch.events[:4]] == [1, 0, 3, 2]
    assert watch.state.preview.text == "wxyz"


async def test_unknown_events_and_fields_and_folded_data_are_accepted(live, gateway, finished):
    gateway.faults.unknown_fields = gateway.faults.fold_data = True
    gateway.faults.insert_unknown_event(after=2)
    watch = await follow(live, finished()[0])
    assert "".join(event.delta for event in watch.events[:-1]) == "abcdefghij"
    assert (watch.state.answer, watch.state.notices) == ("Done.", [])


async def test_the_provenance_mark_is_kept_exactly(live, gateway, finished):
    gateway.faults.mark_answers = True
    assert (await follow(live, finished()[0])).state.answer == "Done." + PROVENANCE_MARK


@pytest.mark.parametrize(("fault", "cause"), [("malformed", "cannot be read"), ("oversized", "larger than 8 MiB")])
async def test_a_bad_event_is_noticed_once_and_troubles_only_its_task(live, gateway, finished, fault, cause):
    getattr(gateway.faults, f"insert_{fault}_event")(after=2)
    gateway.faults.cut_stream("end", after=3)
    (troubled, events), (other, _) = finished(), finished()
    watch = await follow(live, troubled)
    assert watch.events[:2] + watch.events[3:] == events
    assert cause in watch.events[2].message
    assert gateway.seen("stream")[1].headers["last-event-id"] == "3:1"
    assert (await follow(live, other)).state.notices == []


async def test_an_unreadable_outcome_ends_the_wait(live, gateway):
    gateway.faults.insert("task.completed", {"type": "task.completed", "result": 7})
    gateway.faults.cut_stream("end", after=1)
    with pytest.raises(OutcomeNotSeenError, match="cannot be read"):
        await follow(live, await start(live))
