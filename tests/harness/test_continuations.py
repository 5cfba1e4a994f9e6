import pytest

from duale_tui.harness.limits import Patience
from duale_tui.harness.work.context import STATUS_UNKNOWN
from duale_tui.sdk.events import ContentDelta
from duale_tui.sdk.requests import new_task_id
from duale_tui.testing import FakeClock, Gate, Say, call, delegate
from tests.clocks import START, eventually
from tests.harness.bench import open_bench, query
from tests.harness.scripted import tool

LOOKED = [("instruction", "Parent"), ("reply", ""), ("result", "Page 4")]


async def test_a_branch_inherits_the_work_and_not_the_answer():
    async with open_bench({"Parent": [call("look"), "The verdict."]}, tools=[tool("look", "Page 4")]) as bench:
        parent = await bench.run("Parent")
        branch = await bench.run("Branch", parent)
    assert bench.context("Branch") == [*LOOKED, ("instruction", "Branch")]
    assert (branch.outcome, branch.calls) == ("Done.", [])


@pytest.mark.parametrize("ending", ["stopped", "INTERNAL_ERROR"])
async def test_a_stopped_or_failed_parent_can_be_continued(ending):
    gate = Gate()
    last_turn = Say("Half an answer", gate) if ending == "stopped" else KeyError()
    async with open_bench({"Parent": [call("look"), last_turn]}, tools=[tool("look", "Page 4")]) as bench:
        parent = await bench.start("Parent")
        if ending == "stopped":
            await eventually(lambda: gate.waiting)
            await bench.stop(parent)
        assert (await parent.ended()).outcome == ending
        await bench.run("Branch", parent)
    assert bench.context("Branch") == [*LOOKED, ("instruction", "Branch")]


async def test_a_branch_inherits_what_delegated_work_reported_and_not_its_steps():
    script = {"Parent": [delegate("Dig"), "Done."], "Dig": [call("look"), "Page 4"]}
    async with open_bench(script, tools=[tool("look", "Raw notes")]) as bench:
        await bench.run("Branch", await bench.run("Parent"))
    assert bench.context("Branch") == [*LOOKED, ("instruction", "Branch")]


async def test_an_open_call_is_inherited_as_unknown_and_later_work_stays_out_of_the_whole_line():
    gate = Gate()
    script = {"Parent": [[call("look"), call("pay")], call("later"), "Done."]}
    tools = [tool("look", "Page 4"), tool("pay", "Paid", gate=gate), tool("later", "Later work")]
    async with open_bench(script, tools=tools) as bench:
        parent = await bench.start("Parent")
        await parent.until(lambda: parent.state.trace.outcomes)
        branch = await bench.run("Branch", parent)
        assert parent.outcome is None
        gate.open()
        await parent.ended()
        await bench.run("Twig", branch)
    inherited = [*LOOKED, ("result", STATUS_UNKNOWN), ("instruction", "Branch")]
    assert bench.context("Branch") == inherited
    assert bench.context("Twig") == [*inherited, ("instruction", "Twig")]
    unknown = bench.model.turns_for("Branch")[0].messages[3]
    assert (unknown.call_id, unknown.outcome) == (parent.calls[1].span_id, "unknown")
    assert "Branch" not in bench.context_text("Parent")


async def test_a_parent_that_ended_without_usable_work_hands_on_its_request():
    async with open_bench() as bench:
        await bench.stop(parent_id := new_task_id())
        assert (await bench.run("Parent", task_id=parent_id)).outcome == "stopped"
        await bench.run("Branch", parent_id)
    assert bench.context("Branch") == [("instruction", "Parent"), ("instruction", "Branch")]


async def test_a_branch_is_accepted_at_once_and_waits_for_its_parents_first_reply():
    thinking = Gate()
    script = {"Parent": [Say(thinking, "I will look.", calls=[call("slow")])]}
    async with open_bench(script, tools=[tool("slow", gate=Gate())]) as bench:
        parent = await bench.start("Parent")
        branch = await bench.start("Branch", parent)
        await bench.run("Bystander")
        thinking.open()
        await branch.ended()
    assert ("reply", "I will look.") in bench.context("Branch")


async def test_a_branch_may_arrive_a_little_ahead_of_its_parent():
    async with open_bench() as bench:
        branch = await bench.start("Branch", parent_id := new_task_id())
        await bench.run("Parent", task_id=parent_id)
        assert (await branch.ended()).outcome == "Done."


async def test_a_branch_gives_up_on_a_silent_parent_before_its_own_deadline():
    async with open_bench({"Parent": [Say(Gate())]}) as bench:
        parent = await bench.start("Parent")
        branch = await bench.start("Branch", parent, seconds=100)
        bench.clock.jump(seconds=90)
        assert (await branch.ended()).outcome == "PARENT_TASK_UNAVAILABLE"
        assert parent.outcome is None


async def test_a_parent_of_another_identity_is_an_unknown_parent(tmp_path):
    clock = FakeClock(START)
    async with open_bench(data_dir=tmp_path, clock=clock, identity="acme") as bench:
        theirs = await bench.run("Parent")
    async with open_bench(data_dir=tmp_path, clock=clock, identity="globex") as bench:
        branches = {parent_id: await bench.start("Branch", parent_id) for parent_id in (theirs.task_id, new_task_id())}
        clock.jump(seconds=Patience().unknown_parent.total_seconds())
        told = {str((await task.ended()).state.problem).replace(parent, "ID") for parent, task in branches.items()}
    (problem,) = told
    assert problem.startswith("PARENT_TASK_UNAVAILABLE")
    assert "Check the parent's Task ID" in problem


async def test_a_branch_inherits_the_format_and_streaming_that_it_leaves_out():
    async with open_bench({"Parent": ["{}"], "Same": ["[]"]}) as bench:
        parent = await bench.run("Parent", response_format="json", response_stream=True)
        same = await bench.run("Same", parent)
        prose = await bench.run("Prose", same, response_format="text")
        quiet = await bench.run("Quiet", prose, response_stream=False)
    assert [turn.response_format for turn in bench.model.turns] == ["json", "json", "text", "text"]
    assert [bool(task.events(ContentDelta)) for task in (same, prose, quiet)] == [False, True, False]


async def test_branches_share_their_ancestors_history_and_do_not_copy_it(tmp_path):
    async with open_bench(
        {"Parent": [call("look"), "Done."]}, tools=[tool("look", "Page 4")], data_dir=tmp_path
    ) as bench:
        task = await bench.run("Parent")
        for _ in range(3):
            task = await bench.run("Branch", task)
    assert "Page 4" in bench.context_text("Branch")
    assert query(tmp_path, "SELECT count(*) FROM history WHERE entry LIKE '%Page 4%'") == [(1,)]
