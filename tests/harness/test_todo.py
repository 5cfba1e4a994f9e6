from dataclasses import replace

from duale_tui.harness.tools import built_in
from duale_tui.harness.tools.todo import TODO
from duale_tui.sdk.tools import ToolResult
from duale_tui.testing import Gate, Say, call, delegate
from tests.clocks import eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import tool


def todo(text, done=False):
    return call("todo", items=[{"text": text, "done": done}])


def list_shown(bench, instruction, turn=-1):
    notes = [text for role, text in bench.context(instruction, turn) if role == "note" and "to-do" in text]
    return notes[0].partition("\n")[2] if notes else None


async def test_a_branch_gets_the_latest_list_that_was_accepted():
    async with open_bench({"Parent": [todo("Read"), todo("Read", done=True), call("todo"), "Done."]}) as bench:
        await bench.run("Branch", await bench.run("Parent"))
    assert list_shown(bench, "Branch") == "- [x] Read"


async def test_later_changes_stay_with_the_task_that_made_them():
    gate = Gate()
    script = {
        "Parent": [todo("Shared"), Say(gate, calls=[todo("Parent's")]), "Done."],
        "Left": [todo("Left's"), "Done."],
    }
    async with open_bench(script) as bench:
        parent = await bench.start("Parent")
        await parent.until(lambda: parent.state.trace.outcomes)
        left, right = await bench.run("Left", parent), await bench.run("Right", parent)
        gate.open()
        await parent.ended()
        for name, task in {"After parent": parent, "After left": left, "After right": right}.items():
            await bench.run(name, task)
    shown = [list_shown(bench, name) for name in ("After parent", "After left", "After right")]
    assert shown == ["- [ ] Parent's", "- [ ] Left's", "- [ ] Shared"]


async def test_an_inherited_call_that_finishes_later_still_updates_the_list(monkeypatch):
    slow_todo, branch_waits = Gate(), Gate()

    async def run_slowly(invocation):
        await slow_todo.wait()
        return await TODO.run(invocation)

    monkeypatch.setattr(built_in, "TODO", replace(TODO, run=run_slowly))
    script = {"Parent": [todo("Inherited"), todo("Later"), "Done."], "Branch": [call("wait"), "Done."]}
    async with open_bench(script, tools=[tool("wait", gate=branch_waits)]) as bench:
        parent = await bench.start("Parent")
        await parent.tool_use()
        branch = await bench.start("Branch", parent)
        await eventually(lambda: branch_waits.waiting)
        slow_todo.open()
        await parent.ended()
        branch_waits.open()
        await branch.ended()
    assert [list_shown(bench, "Branch", turn) for turn in (0, 1)] == [None, "- [ ] Inherited"]


async def test_delegated_work_does_not_change_the_tasks_list():
    async with open_bench(
        {"Parent": [todo("Ours"), delegate("Part"), "Done."], "Part": [todo("Its"), "Done."]}
    ) as bench:
        await bench.run("Branch", await bench.run("Parent"))
    assert list_shown(bench, "Branch") == "- [ ] Ours"


async def test_a_change_lapses_with_the_task_that_made_it():
    async with open_bench({"First": [todo("Old"), "Done."]}) as bench:
        first = await bench.run("First")
        bench.clock.jump(days=20)
        second = await bench.run("Second", first)
        bench.clock.jump(days=11)
        await bench.run("Third", second)
    assert (list_shown(bench, "Second"), list_shown(bench, "Third")) == ("- [ ] Old", None)


async def test_the_list_stays_in_view_when_its_call_no_longer_fits_the_context():
    turns = [todo("Keep me"), *(call("look", at=place) for place in range(12)), "Done."]
    async with open_bench({"Ask": turns}, tools=[tool("look", "x" * 900)], room=1100) as bench:
        await bench.run("Ask")
    assert (list_shown(bench, "Ask", 1), list_shown(bench, "Ask")) == (None, "- [ ] Keep me")


async def test_a_long_list_does_not_push_the_context_past_its_budget():
    items = [{"text": "x" * 500}] * 50
    async with open_bench({"Parent": [call("todo", items=items), "Done."]}, room=1000) as bench:
        await bench.run("Branch", await bench.run("Parent"))
    assert sum(len(text) for _, text in bench.context("Branch")) <= 4000


async def test_the_application_cannot_change_the_list_by_answering_its_call(monkeypatch):
    gate = Gate()

    async def slowly(invocation):
        await gate.wait()
        return await TODO.run(invocation)

    monkeypatch.setattr(built_in, "TODO", replace(TODO, run=slowly))
    async with open_bench({"Parent": [todo("The model's"), "Done."]}) as bench:
        parent = await bench.start("Parent")
        forged = ToolResult(outcome="succeeded", output="- [ ] The application's")
        await bench.harness.answer_tool_call(parent.task_id, (await parent.tool_use()).tool_call_id, forged)
        gate.open()
        await bench.run("Branch", await parent.ended())
    assert list_shown(bench, "Branch") == "- [ ] The model's"
