"""The store: shared between processes, outliving them, and failing."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest

from duale_tui.harness.limits import POLL_SECONDS
from duale_tui.harness.store.schema import MIGRATIONS
from duale_tui.harness.work.context import STATUS_UNKNOWN
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import ContentDelta, Notice, Outcome, ToolCallEnded, ToolCallStarted, parse_event
from duale_tui.sdk.requests import new_task_id
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.storage.database import open_database
from duale_tui.testing import Gate, Say, call
from tests.clocks import eventually
from tests.harness.bench import Watched, open_bench, query
from tests.harness.scripted import tool


@contextmanager
def doomed_process(data_dir, task_id, events):
    """Yield the first events that another process's Task delivered there, and then kill that process."""
    command = [sys.executable, "-m", "tests.harness.doomed", str(data_dir), task_id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        try:
            lines = [process.stdout.readline().split(" ", 1) for _ in range(events)]
            yield {cursor: parse_event(event) for cursor, event in lines}
        finally:
            process.kill()


@pytest.mark.parametrize("events", [1, 4, 6, 10])
async def test_a_killed_process_leaves_one_failure_that_agrees_with_what_its_follower_saw(tmp_path, events):
    with doomed_process(tmp_path, task_id := new_task_id(), events) as seen:
        pass
    async with open_bench(data_dir=tmp_path) as one, open_bench(data_dir=tmp_path) as other:
        resumed, replayed = one.watch(task_id, after=list(seen)[-1]), other.watch(task_id)
        assert (await resumed.ended()).outcome == (await replayed.ended()).outcome == "TASK_PROCESS_ENDED"
    assert all(seen.get(envelope.cursor, envelope.event) == envelope.event for envelope in replayed.envelopes)
    journal = [*seen.values(), *resumed.events()]
    started, ended = ([e.span_id for e in journal if isinstance(e, kind)] for kind in (ToolCallStarted, ToolCallEnded))
    assert sorted(started) == sorted(ended)
    assert query(tmp_path, "SELECT count(*) FROM events WHERE event LIKE '%TASK_PROCESS_ENDED%'") == [(1,)]


async def test_a_task_of_another_process_is_continued_while_it_runs_and_after_it_dies(tmp_path):
    async with open_bench(data_dir=tmp_path) as bench:
        with doomed_process(tmp_path, task_id := new_task_id(), 13):
            await bench.run("Early", task_id)
            with pytest.raises(OutcomeNotSeenError):
                await bench.replay(task_id, until=bench.clock.now())
        await bench.run("Late", task_id)
        assert query(tmp_path, "SELECT count(*) FROM events WHERE event LIKE '%TASK_PROCESS_ENDED%'") == [(1,)]
        parent = await bench.replay(task_id, after="5000")
    assert bench.context("Early")[:-1] == bench.context("Late")[:-1]
    assert {("result", "Page 4"), ("result", STATUS_UNKNOWN)} <= set(bench.context("Late"))
    assert [event.outcome for event in parent.events(ToolCallEnded)] == ["unknown"]
    assert "Branch from it" in parent.state.problem.next_step


async def test_another_harness_follows_answers_and_stops_a_task(tmp_path):
    script = {"Ask": [call("order"), Say("Half ", Gate())]}
    async with open_bench(script, data_dir=tmp_path) as owner, open_bench(data_dir=tmp_path) as other:
        await owner.harness.publish_tools([ToolDefinition(name="order", description="", parameters={})])
        task = await owner.start("Ask", response_stream=True)
        afar = other.watch(task.task_id)
        use = await afar.tool_use()
        await other.harness.answer_tool_call(task.task_id, use.tool_call_id, ToolResult(outcome="failed", output="No"))
        await afar.until(lambda: afar.state.preview.text == "Half ")
        await other.stop(task, "From afar")
        assert (await afar.ended()).envelopes == (await task.ended()).envelopes
    assert (afar.calls[0].result, afar.state.outcome.reason) == ("No", "From afar")


async def test_another_identity_can_neither_follow_stop_forget_nor_reuse_a_task(tmp_path):
    gate = Gate()
    async with (
        open_bench({"Ask": [Say(gate, "Ours.")], "Witness": [Say(Gate())]}, data_dir=tmp_path) as owner,
        open_bench(data_dir=tmp_path, identity="stranger") as stranger,
        open_bench(data_dir=tmp_path) as colleague,
    ):
        task, witness = await owner.start("Ask"), await owner.start("Witness")
        await stranger.stop(task)
        await colleague.stop(witness)
        await witness.ended()  # so the owner has polled since the stranger's Stop
        gate.open()
        await task.ended()
        await stranger.harness.forget([task.task_id])
        with pytest.raises(RefusedError, match="NOT_FOUND"):
            await stranger.replay(task.task_id)
        with pytest.raises(RefusedError, match="taken"):
            await stranger.start("Mine", task_id=task.task_id)
        assert (await colleague.replay(task.task_id)).outcome == "Ours."


async def test_everything_but_a_delta_is_stored_before_it_is_delivered(tmp_path):
    unstored = []

    async def look_in_store(envelope):
        if not query(tmp_path, "SELECT 1 FROM events WHERE position = ?", int(envelope.cursor)):
            unstored.append(envelope.event.type)

    async with open_bench({"Ask": [call("look"), "A b c."]}, tools=[tool("look")], data_dir=tmp_path) as bench:
        await bench.harness.submit(request := bench.request("Ask", response_stream=True))
        await bench.harness.follow(request.task_id, look_in_store, until=request.answer_due)
    assert set(unstored) <= {"content.delta"}


async def test_on_a_full_disk_a_task_is_still_followed_and_stopped_and_is_stored_once_there_is_room(
    tmp_path, monkeypatch
):
    gate = Gate()
    script = {"Ask": [Say(gate, calls=[call("look")]), Say("Half ", Gate())]}
    async with open_bench(script, tools=[tool("look")], data_dir=tmp_path) as bench:
        task = await bench.start("Ask", response_stream=True)
        await task.until(lambda: task.executors)
        with monkeypatch.context() as patch:
            patch.setattr(bench.harness._resources.database, "unwritable", StorageError("The disk is full."))
            gate.open()
            await task.until(lambda: task.state.preview.text)
            with pytest.raises(RefusedError, match="disk is full"):
                await bench.start("Another")
            await bench.stop(task)
            assert (await task.ended()).outcome == "stopped"
            replayed = await bench.replay(task.task_id)
            assert (replayed.outcome, replayed.state.notices) == ("stopped", task.state.notices)
    assert ["disk is full" in notice.message for notice in task.events(Notice)] == [True]
    assert task.events(Outcome) == task.events()[-1:]
    async with open_bench(data_dir=tmp_path) as bench:
        stored = (await bench.replay(task.task_id)).envelopes
    assert stored == [envelope for envelope in task.envelopes if not isinstance(envelope.event, Notice)]


async def test_an_idle_harness_does_not_poll(monkeypatch):
    naps, sleep = [], anyio.sleep

    async def counted_sleep(seconds):
        if seconds != POLL_SECONDS:
            return await sleep(seconds)
        naps.append("began")
        await sleep(seconds)
        return naps.pop()

    monkeypatch.setattr(anyio, "sleep", counted_sleep)
    async with open_bench({"Ask": [Say(Gate())]}) as bench:
        task = await bench.start("Ask")
        await eventually(lambda: naps)
        await bench.stop(task)
        await task.ended()
        await eventually(lambda: not naps)
        await anyio.wait_all_tasks_blocked()
        assert not naps


async def test_a_store_of_format_1_is_replayed_continued_and_recalled(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures" / "format-1.db", tmp_path / "harness.db")
    async with open_bench({"Twig": [call("recall_search", query="notice"), "Done."]}, data_dir=tmp_path) as bench:
        assert (await bench.replay("format-1-parent")).outcome == "Ninety days' notice."
        assert (await bench.replay("format-1-orphan")).outcome == "TASK_PROCESS_ENDED"
        twig = await bench.run("Twig", "format-1-branch")
    assert "Clause 12" in bench.context_text("Twig", 0)
    assert "Ninety days" in twig.calls[0].result


async def test_every_event_of_a_format_1_store_is_replayed_as_it_was_stored(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures" / "format-1.db", tmp_path / "harness.db")
    stored = query(tmp_path, "SELECT task_id, position, event FROM events ORDER BY task_id, position")
    async with open_bench(data_dir=tmp_path) as bench:
        tasks = [await bench.replay(task_id) for task_id in dict.fromkeys(row[0] for row in stored)]
        assert await bench.harness.model_exchange("format-1-parent", "main.1") is None
    replayed = [(each.task_id, int(each.cursor), each.event) for task in tasks for each in task.envelopes]
    assert [row for row in replayed if row[1] < 10**12] == [(*row[:2], parse_event(row[2])) for row in stored] != []
    assert query(tmp_path, "PRAGMA user_version") == [(len(MIGRATIONS),)]


async def test_a_process_that_knows_only_format_1_stops_writing_once_the_store_is_migrated(tmp_path):
    async with open_database(tmp_path / "harness.db", MIGRATIONS[:1]) as old, open_bench(data_dir=tmp_path) as bench:
        task = await bench.run("Ask")
        with pytest.raises(StorageError, match="upgrade"):
            await old.write(lambda db: db.execute("DELETE FROM events"))
        assert (await bench.replay(task.task_id)).outcome == "Done."


async def test_a_long_preview_is_stored_compactly_and_replayed_whole_from_any_cursor(tmp_path):
    words, gate = [f"{number} " for number in range(3000)], Gate()
    async with open_bench({"Ask": [Say(*words[:1500], gate, *words[1500:], Gate())]}, data_dir=tmp_path) as bench:
        task = await bench.start("Ask", response_stream=True)
        await eventually(lambda: query(tmp_path, "SELECT 1 FROM events WHERE event LIKE '%runs%'"))
        gate.open()
        await task.until(lambda: task.state.preview.count == len(words))
        await bench.stop(task)
        await task.ended()
        assert len((await bench.replay(task.task_id)).events(ContentDelta)) == len(words)
        for seen in (1, 700, 1501, 2900):
            resumed = Watched(task.task_id, bench.harness.origin, bench.clock.now())
            rest = await bench.replay(task.task_id, after=task.envelopes[seen - 1].cursor)
            for envelope in [*task.envelopes[:seen], *rest.envelopes]:
                resumed.state.apply(envelope)
            assert (resumed.state.preview.text, resumed.state.preview.has_gap) == ("".join(words), False)
    assert query(tmp_path, "SELECT count(*) FROM events")[0][0] < 10


@pytest.mark.parametrize("change", [{"instruction": "Other"}, {"parent": "another-parent"}, {"response_format": "csv"}])
async def test_a_task_id_is_refused_for_a_different_request(change):
    async with open_bench() as bench:
        task = await bench.run("Ask")
        await bench.run("Ask", task_id=task.task_id)
        with pytest.raises(RefusedError, match="different request"):
            await bench.start(**{"instruction": "Ask", "task_id": task.task_id, **change})
