import json

import pytest

from duale_tui.harness import retention
from duale_tui.harness.limits import Patience
from duale_tui.sdk.errors import RefusedError, UsageError
from duale_tui.sdk.requests import new_task_id
from duale_tui.testing import FakeClock, Gate, Say, call
from tests.clocks import START, eventually
from tests.harness.bench import on_disk, open_bench, query
from tests.harness.scripted import tool

SECRETS = ["qzasked", "qzlooked", "qzanswered", "qzattached"]


async def open_and_close(**options):
    async with open_bench(**options):
        pass


async def leave_secrets(bench, tmp_path):
    bench.model.script["qzasked"] = [call("look"), "qzanswered"]
    (tmp_path / "plan.txt").write_text("qzattached")
    attachment = await bench.harness.upload(task_id := new_task_id(), tmp_path / "plan.txt", print)
    task = await bench.run("qzasked", task_id=task_id, attachments=[attachment], response_stream=True)
    assert all(on_disk(tmp_path / "data", secret) for secret in SECRETS)
    return task


@pytest.mark.parametrize(("seconds", "outcome"), [(0, "Done."), (1, "PARENT_TASK_NOT_FOUND")])
async def test_a_task_can_be_continued_for_thirty_days(seconds, outcome):
    async with open_bench() as bench:
        parent = await bench.run("Parent")
        bench.clock.jump(days=30, seconds=seconds)
        assert (await bench.run("Branch", parent)).outcome == outcome


async def test_context_drops_even_the_chains_first_instruction():
    async with open_bench() as bench:
        first = await bench.run("Always answer in French")
        bench.clock.jump(days=20)
        second = await bench.run("Second", first)
        bench.clock.jump(days=20)
        await bench.run("Third", second)
    assert bench.context("Third") == [("instruction", "Second"), ("instruction", "Third")]


async def test_inherited_history_lapses_while_a_branch_runs():
    gate = Gate()
    async with open_bench({"Branch": [Say(gate, calls=[call("look")]), "Done."]}, tools=[tool("look")]) as bench:
        parent = await bench.run("Parent")
        bench.clock.jump(days=30, seconds=-10)
        branch = await bench.start("Branch", parent)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=20)
        gate.open()
        await branch.ended()
    assert ["Parent" in bench.context_text("Branch", turn) for turn in (0, 1)] == [True, False]


async def test_a_chain_is_spent_ninety_days_after_its_first_task():
    async with open_bench() as bench:
        task, outcomes = await bench.run("First"), []
        for days in (29, 29, 29, 3, 1):
            bench.clock.jump(days=days)
            task = await bench.run("Next", task)
            outcomes.append(task.outcome)
    assert outcomes == ["Done."] * 4 + ["CONTINUATION_UNAVAILABLE"]
    assert "Start a new Task" in task.state.problem.next_step


@pytest.mark.parametrize("when", ["idle", "closing"])
async def test_expired_history_is_really_removed(tmp_path, monkeypatch, when):
    if when == "idle":
        monkeypatch.setattr(retention, "SWEEP_SECONDS", 0.01)
    options = {"data_dir": tmp_path / "data", "clock": FakeClock(START), "tools": [tool("look", "qzlooked")]}
    async with open_bench(**options) as bench:
        task = await leave_secrets(bench, tmp_path)
        await bench.harness.upload(new_task_id(), tmp_path / "plan.txt", print)  # for a Task that never comes
        bench.clock.jump(days=32)
        if when == "closing":
            await open_and_close(**options, identity="another")
        await eventually(lambda: not any(tmp_path.glob("data/attachments/*")))
        await eventually(lambda: not any(on_disk(tmp_path / "data", secret) for secret in SECRETS))
        with pytest.raises(RefusedError):
            await bench.replay(task.task_id)


async def test_no_submission_waits_for_erasing_and_what_is_left_meanwhile_is_out_of_reach(tmp_path):
    async with open_bench(data_dir=tmp_path / "data", tools=[tool("look", "qzlooked")]) as bench:
        old = await leave_secrets(bench, tmp_path)
        bench.clock.jump(days=20)
        recent = await bench.run("Recent", old)
        bench.clock.jump(days=12)
        bench.model.script["Recollect"] = [
            [call("recall_search", query=" ".join(SECRETS)), call("recall_read", reference=old.task_id)],
            "Done.",
        ]
        search, read = (await bench.run("Recollect", recent)).calls
        assert (json.loads(search.result)["matches"], read.outcome) == ([], "failed")
        assert "qz" not in bench.context_text("Recollect")
        assert (await bench.run("Branch", old)).outcome == "PARENT_TASK_NOT_FOUND"
        assert all(on_disk(tmp_path / "data", secret) for secret in SECRETS)


async def test_tasks_that_expire_all_day_long_are_erased_once_a_day(tmp_path):
    options, erased = {"data_dir": tmp_path, "clock": FakeClock(START)}, []
    async with open_bench(**options) as bench:
        for _ in range(8):
            await bench.run("Ask")
            bench.clock.jump(hours=8)
    bench.clock.jump(days=30, hours=-64, minutes=1)
    for _ in range(8):
        await open_and_close(**options)
        erased += query(tmp_path, "SELECT sum(expired) FROM tasks")[0]
        bench.clock.jump(hours=8)
    assert erased == [0, 0, 0, 4, 4, 4, 4, 8]


async def test_a_task_that_still_runs_does_not_expire(tmp_path):
    gate = Gate()
    async with open_bench({"Long": [Say(gate, "At last.")]}, data_dir=tmp_path) as bench:
        task = await bench.start("Long", seconds=60 * 86400)
        bench.clock.jump(days=32)
        await open_and_close(data_dir=tmp_path, clock=bench.clock)
        gate.open()
        await task.ended()
        assert (await bench.replay(task.task_id)).outcome == "At last."


async def test_forgetting_erases_every_trace_of_a_task_and_nothing_of_another(tmp_path):
    async with open_bench(data_dir=tmp_path / "data", tools=[tool("look", "qzlooked")]) as bench:
        task, kept = await leave_secrets(bench, tmp_path), await bench.run("Keep")
        await bench.harness.forget([task.task_id])
        assert not any(on_disk(tmp_path / "data", secret) for secret in [*SECRETS, task.task_id])
        assert (await bench.replay(kept.task_id)).outcome == "Done."
        branch = await bench.start("Branch", task)
        bench.clock.jump(seconds=Patience().unknown_parent.total_seconds())
        assert (await branch.ended()).outcome == "PARENT_TASK_UNAVAILABLE"


async def test_a_chain_with_an_erased_ancestor_cannot_be_continued():
    async with open_bench() as bench:
        first = await bench.run("First")
        second = await bench.run("Second", first)
        await bench.harness.forget([first.task_id])
        assert (await bench.run("Third", second)).outcome == "CONTINUATION_UNAVAILABLE"


@pytest.mark.parametrize(("identity", "seconds"), [("default", 1), ("another", 0)])
async def test_a_task_that_takes_an_erased_ancestors_id_is_no_part_of_the_chain(tmp_path, identity, seconds):
    async with open_bench(data_dir=tmp_path) as bench:
        first = await bench.run("First")
        second = await bench.run("Second", first)
        await bench.harness.forget([first.task_id])
        bench.clock.jump(seconds=seconds)
        async with open_bench(data_dir=tmp_path, clock=bench.clock, identity=identity) as other:
            await other.run("Unrelated", task_id=first.task_id)
        assert (await bench.run("Third", second)).outcome == "CONTINUATION_UNAVAILABLE"


async def test_a_task_cannot_become_its_own_ancestor():
    async with open_bench() as bench:
        first = await bench.run("First")
        second = await bench.run("Second", first)
        await bench.harness.forget([first.task_id])
        bench.clock.jump(seconds=1)
        assert (await bench.run("Again", second, task_id=first.task_id)).outcome == "CONTINUATION_UNAVAILABLE"


async def test_nothing_is_forgotten_while_one_of_the_tasks_runs():
    async with open_bench({"Running": [Say(Gate())]}) as bench:
        ended, running = await bench.run("Ended"), await bench.start("Running")
        with pytest.raises(UsageError, match="still running"):
            await bench.harness.forget([ended.task_id, running.task_id])
        assert (await bench.replay(ended.task_id)).outcome == "Done."
