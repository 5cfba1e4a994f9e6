import gc
import sqlite3
import subprocess
import sys
import weakref
from contextlib import closing

import anyio
import pytest

from duale_tui.sdk.errors import RefusedError, UnconfirmedError
from duale_tui.sdk.problems import Problem
from duale_tui.toolhost.host import serve_tools
from duale_tui.toolhost.tools import tool
from duale_tui.toolhost.toolset import ToolSet
from tests.clocks import eventually
from tests.toolhost.stage import TASK, FedBackend, following, request

PROBLEM = Problem(title="Down", status=503, detail="No reply.", error_code="SERVICE_UNAVAILABLE")


class Slow:
    def __init__(self):
        self.runs, self.release = 0, anyio.Event()

        async def slow() -> str:
            """Take a while."""
            self.runs += 1
            await self.release.wait()
            return "done"

        self.tool = tool(slow)


async def test_tools_are_published_once_before_the_first_request(backend, pay):
    async with serve_tools(backend, ToolSet([pay]), data_dir=None, clock=backend.clock, approve=None) as served:
        await served.submit(request())
        await served.submit(request())
    assert backend.requests == [["pay"], "submit", "submit"]


async def test_without_tools_nothing_is_published_or_stored(backend, tmp_path):
    async with following(backend, data_dir=tmp_path) as follower:
        backend.call("pay", amount=1)
        backend.end()
        await eventually(lambda: len(follower.seen) == 2)
    assert (backend.requests, backend.answers, list(tmp_path.iterdir())) == (["follow"], [], [])


async def test_a_failed_publication_refuses_a_submission_but_not_a_follow(backend, pay):
    backend.faults["publish"] = [UnconfirmedError(PROBLEM)] * 2
    async with following(backend, pay) as follower:
        await eventually(lambda: follower.notices and "follow" in backend.requests)
        with pytest.raises(RefusedError):
            await follower.served.submit(request())
        await follower.served.submit(request())
    assert backend.requests == ["follow", ["pay"], "submit"]


@pytest.mark.parametrize(("name", "traced"), [("live", [("call-1", "succeeded", "Paid 5")]), ("local", [])])
async def test_the_outcome_is_traced_only_where_the_backend_reports_none(pay, name, traced):
    backend = FedBackend(name)
    async with following(backend, pay) as follower:
        backend.call("pay", amount=5)
        assert (await backend.answer()).output == "Paid 5"
    assert follower.seen[0].type == "tool.use"
    assert [(event.span_id, event.outcome, event.result) for event in follower.endings] == traced


async def test_calls_that_are_not_ours_or_are_overdue_are_only_passed_on(backend, pay, paid):
    async with following(backend, pay) as follower:
        backend.call("pay", "the-service's", None, amount=1)
        backend.call("pay", "overdue", -1, amount=2)
        backend.call("refund", "another-host's", amount=3)
        backend.call("pay", "ours", amount=4)
        await backend.answer()
    assert paid == [4]
    assert [event.span_id for event in follower.endings] == ["ours"]
    assert ["already due" in notice for notice in follower.notices] == [True]


async def test_redelivery_and_replay_resend_the_result_without_running_again(backend, pay, paid, tmp_path):
    async with following(backend, pay, data_dir=tmp_path):
        backend.call("pay", amount=5)
        await backend.answer()
        backend.call("pay", amount=5)
        await backend.answer(2)
    async with following(backend, pay, data_dir=tmp_path):
        await backend.answer(4)
    assert paid == [5]
    assert {answer.output for answer in backend.answers} == {"Paid 5"}


async def test_two_hosts_run_a_call_once_and_both_see_its_outcome(backend, tmp_path):
    slow = Slow()
    async with (
        following(backend, slow.tool, data_dir=tmp_path) as one,
        following(backend, slow.tool, data_dir=tmp_path) as other,
    ):
        backend.call("slow")
        await eventually(lambda: one.seen and other.seen)
        slow.release.set()
        await eventually(lambda: one.endings and other.endings)
    assert (slow.runs, one.endings[0].outcome, other.endings[0].outcome) == (1, "succeeded", "succeeded")


async def test_a_call_that_outlives_its_task_still_reports(backend):
    slow = Slow()
    async with following(backend, slow.tool) as follower:
        backend.call("slow")
        await eventually(lambda: slow.runs)
        backend.end()
        await eventually(lambda: len(follower.seen) == 2)
        slow.release.set()
        assert (await eventually(lambda: follower.endings))[0].outcome == "succeeded"


async def test_a_call_cut_short_by_a_crash_is_unknown_and_not_run_again(backend, pay, paid, tmp_path):
    crash = """
import os, pathlib, sys, anyio
from duale_tui.toolhost.tools import tool
from tests.toolhost.stage import request, FedBackend, following
@tool
def pay(amount: int):
    "Pay."
    os._exit(9)
async def main():
    backend = FedBackend()
    backend.call("pay", amount=5)
    async with following(backend, pay, data_dir=pathlib.Path(sys.argv[1])):
        await anyio.sleep(60)
anyio.run(main)
"""
    assert subprocess.run([sys.executable, "-c", crash, tmp_path]).returncode == 9
    backend.call("pay", amount=5)
    async with following(backend, pay, data_dir=tmp_path, after="1") as follower:
        result = await backend.answer()
        backend.call("pay", amount=5)
        assert await backend.answer(2) == result
    assert (result.outcome, follower.endings[0].outcome, paid) == ("unknown", "unknown", [])


async def test_a_call_cut_short_by_quitting_is_unknown(backend, tmp_path):
    slow = Slow()
    async with following(backend, slow.tool, data_dir=tmp_path):
        backend.call("slow")
        await eventually(lambda: slow.runs)
    async with following(backend, data_dir=tmp_path, after="1"):
        assert (await backend.answer()).outcome == "unknown"


async def test_a_result_whose_reply_was_lost_is_sent_again(backend, pay):
    backend.faults["answer"] = [UnconfirmedError(PROBLEM)]
    async with following(backend, pay):
        backend.call("pay", amount=5)
        await eventually(lambda: not backend.faults["answer"] and backend.clock.alarms)
        backend.clock.jump(seconds=1)
        assert (await backend.answer()).output == "Paid 5"


async def test_a_refused_result_is_noticed_and_sent_by_the_next_follow(backend, pay, paid, tmp_path):
    backend.faults["answer"] = [RefusedError(PROBLEM)]
    async with following(backend, pay, data_dir=tmp_path) as follower:
        backend.call("pay", amount=5)
        assert "may not have reached" in (await eventually(lambda: follower.notices))[0]
    async with following(backend, pay, data_dir=tmp_path, after="1"):
        assert ((await backend.answer()).output, paid) == ("Paid 5", [5])


async def test_a_stop_from_a_host_without_tools_blocks_new_calls_elsewhere(backend, pay, paid, tmp_path):
    async with serve_tools(backend, ToolSet(), data_dir=tmp_path, clock=backend.clock, approve=None) as served:
        await served.stop(TASK, "Enough")
    async with following(backend, pay, data_dir=tmp_path):
        backend.call("pay", amount=5)
        result = await backend.answer()
    assert (result.outcome, paid) == ("blocked", [])
    assert "Stop" in result.output


async def test_a_damaged_file_runs_no_call_but_lets_the_task_be_followed_and_stopped(backend, pay, paid, tmp_path):
    (tmp_path / "tool-calls.db").write_text("not a database " * 100)
    async with following(backend, pay, data_dir=tmp_path) as follower:
        backend.call("pay", amount=5)
        (notice,) = await eventually(lambda: follower.notices)
        await follower.served.stop(TASK, "Enough")
        backend.end()
        await eventually(lambda: follower.seen[-1].type == "task.stopped")
    assert "damaged" in notice
    assert (paid, backend.answers, backend.requests[-1]) == ([], [], "stop")


async def test_a_locked_file_does_not_hold_back_a_stop(backend, tmp_path, monkeypatch):
    async with serve_tools(backend, ToolSet(), data_dir=tmp_path, clock=backend.clock, approve=None) as served:
        await served._claims.record_stop("an-earlier-task")
        monkeypatch.setattr("duale_tui.toolhost.host.HEAD_START_SECONDS", 0.01)
        with closing(sqlite3.connect(tmp_path / "tool-calls.db")) as other_program:
            other_program.execute("BEGIN IMMEDIATE")
            await served.stop(TASK, "Enough")
            assert backend.requests == ["stop"]
    with closing(sqlite3.connect(tmp_path / "tool-calls.db")) as db:
        assert (TASK,) in db.execute("SELECT task_id FROM stops").fetchall()


async def test_forgetting_a_task_erases_its_results(backend, pay, tmp_path):
    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.glob("tool-calls.db*"))

    async with following(backend, pay, data_dir=tmp_path) as follower:
        backend.call("pay", amount=98765)
        await backend.answer()
        await follower.served.stop(TASK, "Enough")
        assert b"Paid 98765" in stored()
        await follower.served.forget([TASK])
    assert b"Paid 98765" not in stored()
    assert TASK.encode() not in stored()
    assert backend.requests[-1] == "forget"


async def test_nothing_of_an_ended_task_is_held_in_memory(backend, pay):
    class TaskId(str):
        """Unlike a plain string, it can be referred to weakly."""

    async def deliver(envelope):
        pass

    task_id = TaskId(TASK)
    held = weakref.ref(task_id)
    backend.call("pay", amount=5)
    backend.end()
    async with serve_tools(backend, ToolSet([pay]), data_dir=None, clock=backend.clock, approve=None) as served:
        await served.stop(task_id, "Enough")
        await served.follow(task_id, deliver, until=backend.clock.now())
        del task_id
        await backend.answer()
        assert await eventually(lambda: gc.collect() >= 0 and held() is None)
